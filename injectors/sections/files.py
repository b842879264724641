"""`files`: what successful edit, write and patch calls changed."""

from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.changes import changes_of, may_change_files
from injectors.events import Event, ToolAnswered
from injectors.places import is_scratch, is_within, relative, working_directory
from injectors.quoting import excerpt
from injectors.values import short_digest

_MAX_PATHS = 64
_MAX_OLDER = 1000
_PATH_CHARS = 300
_NAMES_CHARS = 56
_WHOLE_NAME_CHARS = 24


class Changed(Struct, omit_defaults=True):
    paths: dict[str, bool] = {}
    """Oldest first, each with whether it was deleted."""
    older: list[str] = []
    """Digests of the paths that no longer fit, so that each is counted once."""
    first_step: int = 0

    @property
    def total(self) -> int:
        return len(self.paths) + len(self.older)


class Files(Injector[Changed]):
    name = "files"
    stored_as = "built-in files"
    slice_type = Changed

    def observe(self, mine: Changed, event: Event, view: View) -> Changed:
        if isinstance(event, ToolAnswered) and may_change_files(event):
            for path, deleted in changes_of(event, working_directory(self.options, view)):
                _note(mine, excerpt(path, _PATH_CHARS), deleted)
                mine.first_step = mine.first_step or view.step
        return mine

    def render(self, mine: Changed, view: View) -> list[Line]:
        if not mine.paths or mine.first_step == view.step:  # The last results say it all.
            return []
        cwd = working_directory(self.options, view)
        names: list[str] = []
        for path in reversed(mine.paths):
            if not is_scratch(path, cwd):
                name = view.excerpt(_short_name(path, mine, cwd), 80) + " (deleted)" * mine.paths[path]
                if names and len(", ".join([*names, name])) > _NAMES_CHARS:
                    break
                names.append(name)
        if not names:
            return []
        is_floor = view.partial or len(mine.older) == _MAX_OLDER
        more = f" and {'at least ' * is_floor}{rest} more" if (rest := mine.total - len(names)) else ""
        return [Line(f"files: changed {', '.join(names)}{more}", Urgency.DETAIL, gist="", quotes=True)]

    def report(self, mine: Changed, view: View) -> dict[str, Any]:
        return {"files": [view.excerpt(path, _PATH_CHARS) for path in reversed(mine.paths)], "files_total": mine.total}


def _note(mine: Changed, path: str, deleted: bool) -> None:
    # While the directory is unknown, one file can come by a relative path and by an absolute one.
    if namesake := next(
        (other for other in mine.paths if _is_short_for(path, other) or _is_short_for(other, path)), ""
    ):
        del mine.paths[namesake]
        path = max(path, namesake, key=len)
    if mine.paths.pop(path, None) is None and mine.older and _digest(path) in mine.older:
        mine.older.remove(_digest(path))
    mine.paths[path] = deleted
    if len(mine.paths) > _MAX_PATHS:
        del mine.paths[oldest := next(iter(mine.paths))]
        mine.older = [*mine.older, _digest(oldest)][-_MAX_OLDER:]


def _is_short_for(short: str, whole: str) -> bool:
    return whole.startswith("/") and whole.endswith(f"/{short}")


def _digest(path: str) -> str:
    return short_digest(path)[:8]


def _short_name(path: str, mine: Changed, cwd: str) -> str:
    """The path from the working directory. A long one keeps only enough of its end to differ from the others."""
    name = relative(path, cwd)
    parts = name.split("/")
    if len(name) > _WHOLE_NAME_CHARS:
        for length in range(1 if is_within(path, cwd) else 2, len(parts) - 1):
            end = "/" + "/".join(parts[-length:])
            if not any(other != path and f"/{other}".endswith(end) for other in mine.paths):
                return "…" + end
    return name
