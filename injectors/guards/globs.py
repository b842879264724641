"""`Edit(GLOB)` and `Read(GLOB)`: whether a path is such a one."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from injectors.shell import is_absolute, resolved

_HOME = re.compile(r"(?:/home/[^/]+|/Users/[^/]+|/root|[A-Za-z]:/Users/[^/]+|~)(?=/|$)")
_OWN_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})(?=/|$)")
_TEMPORARY = re.compile(r"^(?:\$TMPDIR|\$\{TMPDIR(?::?-/tmp)?\}|/private/tmp)(?=/|$)")
_EXPANSION = re.compile(r"[$`…]|\{.*\}")
_WILDCARD = re.compile(r"[*?\[]")
_NO_CLUE = re.compile(r"""[*?'"]|\[.*""")  # A script is searched for clues without its quotes.
_MAX_CHARS = 4096  # No system has a longer path.

Parts = tuple[str, ...]


class Place(NamedTuple):
    """A path in the forms that globs are written in."""

    relative: Parts | None
    """From the run's first directory. None where that cannot be told."""
    whole: Parts
    from_home: Parts
    is_certain: bool
    """It holds no value that is known only when the script runs."""


@lru_cache(maxsize=1024)
def place_of(path: str, cwd: str, root: str) -> Place:
    """`root` is the run's first directory. Either directory is empty where it is not known."""
    path = _TEMPORARY.sub("/tmp", path[:_MAX_CHARS], 1)
    home = _HOME.match(root)
    if own := _OWN_HOME.match(path):
        path = (home[0] if home else "~") + path[own.end() :]
    is_certain = not _EXPANSION.search(path)
    whole, root = resolved(path, _TEMPORARY.sub("/tmp", cwd or root, 1)), _TEMPORARY.sub("/tmp", root, 1)
    relative: Parts | None = None
    if not is_absolute(whole):
        relative = _parts(whole)
    elif root and not whole.startswith("$"):
        relative = _parts(posixpath.relpath(f"/./{whole}".lower(), f"/./{root}".lower()))
    in_home = _HOME.match(whole)
    return Place(relative, _parts(whole), _parts("~" + whole[in_home.end() :]) if in_home else (), is_certain)


class PathGlob:
    """As in .gitignore: a name alone matches at any depth, and a folder matches all that is in it."""

    def __init__(self, glob: str) -> None:
        """Raises ValueError."""
        if not glob or _EXPANSION.search(glob):
            raise ValueError("expected a path, with * and ** but no variables or braces; write one entry for each")
        is_a_name = "/" not in glob.rstrip("/") and glob not in (".", "..", "~", "/")
        self._is_anywhere = is_a_name or glob.startswith("**/")
        self._start = "~" if glob.startswith("~") else "/" if is_absolute(glob) else "."
        self._parts = _parts(resolved(f"**/{glob}" if self._is_anywhere else glob, ""))
        names = [part for part in self._parts if part not in ("..", "~", "/")]
        clues = ((piece, name) for name in names for piece in _NO_CLUE.split(name))
        self.clue, self.name_with_clue = max(clues, key=lambda each: len(each[0]), default=("", ""))
        """A path that it matches has the clue, or is the shell's pattern for that name."""

    def matches(self, place: Place, *, with_contents: bool = False, surely: bool = False) -> bool | None:
        """None where it cannot be told. `with_contents` is for a removal, which takes all that lies below.

        A path may be the shell's own pattern. One file of it is enough, unless it must match `surely`.
        """
        if not with_contents and self.clue not in (whole := "/".join(place.whole)) and not _WILDCARD.search(whole):
            return None if place.relative is None and self._parts[:1] == ("..",) else False
        if surely:
            place = Place(place.relative and _tamed(place.relative), _tamed(place.whole), _tamed(place.from_home), True)
        if self._is_anywhere:
            parts = place.whole if place.relative is None or place.relative[:1] == ("..",) else place.relative
            is_all = with_contents and place.relative is not None and set(place.relative) <= {".."}
            return is_all or _fits(self._parts, parts, with_contents=False)
        if self._start != ".":
            return _fits(self._parts, place.from_home or ("/",) if self._start == "~" else place.whole, with_contents)
        if place.relative is None:
            return None if self._parts[:1] == ("..",) or _fits(("**", *self._parts), place.whole, False) else False
        if (place.relative[:1] == ("..",)) != (self._parts[:1] == ("..",)):
            return with_contents and set(place.relative) == {".."}
        return _fits(self._parts, place.relative, with_contents)


def _parts(path: str) -> Parts:
    """In lower case, since macOS and Windows take `.ENV` for `.env`."""
    return ("/",) * path.startswith("/") + tuple(part for part in path.lower().split("/") if part not in ("", "."))


def _tamed(parts: Parts) -> Parts:
    return tuple(_WILDCARD.sub("\0", each) for each in parts)


def _fits(glob: Parts, path: Parts, with_contents: bool) -> bool:
    """`reached` has how many parts of the glob the path so far may have used up."""
    reached = {0}
    for number, part in enumerate((*path, None), 1):
        for at in range(len(glob)):
            if at in reached and glob[at] == "**":
                reached.add(at + 1)
        if len(glob) in reached or not reached or part is None:
            break
        fitting = (at for at in reached if glob[at] == "**" or _part_fits(glob[at], part, number == len(path)))
        reached = {at + (glob[at] != "**") for at in fitting}
    return len(glob) in reached or (with_contents and bool(reached))


def _part_fits(glob: str, name: str, is_last: bool) -> bool:
    """The name may be the shell's own pattern, whose wildcards leave hidden files out."""
    if fnmatchcase(name, glob):
        return True
    if not is_last and glob.startswith("*."):  # No folder in `*/package.json` is taken for a `*.pem`.
        return False
    is_pattern = _WILDCARD.search(name) and glob != ".." and glob.startswith(".") == name.startswith(".")
    return bool(is_pattern and fnmatchcase(glob, name))
