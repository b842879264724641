"""Where a command runs, and what its paths point to. A directory that is not known at all is empty."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from injectors.shell.parse import Command

_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:/")
_EXPANDS = re.compile(r"[$`*?{]")
_TEMPORARY = re.compile(r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev/shm)/|.*/AppData/Local/Temp/")
_MAX_WILDCARDS = 4
_OWN_TEMPORARY = ("tmp/", ".tmp/", "temp/", ".temp/")
_BY_PRODUCT = re.compile(r"\.(?:log|out|tmp|pid|bak|backup|orig)$|(?:^|/)(?:\.git|\.claude/(?:plans|projects))/")
_NO_CODE = re.compile(
    r"\.(?:md|rst|adoc|txt|png|jpe?g|gif|pdf|diff|patch)$"
    r"|(?:^|/)(?:README|LICENSE|CHANGELOG|NOTICE|\.gitignore|(?:repro(?:duce)?|scratch)(?:_\w+)?\.\w+)$"
    r"|(?:^|/)\.?scratch/[^/]+$"
)
_CODE_AS_TEXT = re.compile(r"(?:requirements|constraints|CMakeLists)[^/]*\.txt$")


def located(commands: Iterable[Command], start: str) -> Iterator[tuple[Command, str]]:
    """Each command with the directory that the `cd`s before it lead to, which may hold an expansion."""
    shells = [(start, "$OLDPWD")]  # For each subshell, where it is and where it was.
    for command in commands:
        shells = (shells + shells[-1:] * command.subshells)[: command.subshells + 1]
        here, before = shells[-1]
        yield command, here
        if command.program in ("cd", "pushd", "popd"):
            goes_back = command.program == "popd" or command.words[-1] == "-"
            target = command.words[-1] if command.words[1:] else "~"
            shells[-1] = (before if goes_back else resolved(target, here), here)


@lru_cache(maxsize=16)  # Every step asks for the same few directories.
def resolved(path: str, directory: str) -> str:
    path = path.replace("\\", "/")
    joined = path if is_absolute(path) else posixpath.join(directory, path)
    normal = posixpath.normpath(joined)
    if "$" in joined and "$" not in normal:  # What lies above a folder that is not known is not known either.
        return f"$PARENT/{normal}"
    return "" if normal == "." else normal


def is_absolute(path: str) -> bool:
    return bool(_ABSOLUTE.match(path))


def is_literal(path: str) -> bool:
    return not _EXPANDS.search(path)


def is_within(path: str, directory: str) -> bool:
    if not directory:
        return not is_absolute(path) and not path.startswith("..")
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def is_by_product(path: str) -> bool:
    return bool(_BY_PRODUCT.search(path))


def is_scratch(path: str, *projects: str) -> bool:
    """A log, or a temporary file. A project may itself lie in a temporary directory."""
    if is_by_product(path) or any(relative(path, project).startswith(_OWN_TEMPORARY) for project in projects):
        return True
    return bool(_TEMPORARY.match(path)) and not any(
        _TEMPORARY.match(project) and is_within(path, project) for project in projects
    )


@lru_cache(maxsize=16)
def is_code(path: str, *projects: str) -> bool:
    """A change to it can alter how a check ends, as one to docs or to a scratch file does not."""
    return (not _NO_CODE.search(path) or bool(_CODE_AS_TEXT.search(path))) and not is_scratch(path, *projects)


def relative(path: str, cwd: str) -> str:
    return path.removeprefix(cwd.rstrip("/") + "/") if cwd else path


def lies_under(path: str, pattern: str) -> bool:
    """Whether the path is that file, lies in that folder, or matches it as the shell would."""
    if is_within(path, pattern):
        return True
    wanted, parts = pattern.split("/"), path.split("/")
    if not 0 < pattern.count("*") <= _MAX_WILDCARDS or len(parts) < len(wanted):
        return False
    return all(map(fnmatchcase, parts, wanted))
