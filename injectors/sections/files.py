"""`files`: what successful edit, write and patch calls changed."""

from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event
from injectors.results import Result
from injectors.shell import is_scratch, is_within, lies_under, relative
from injectors.text import excerpt, short_digest

_MAX_PATHS = 64
_MAX_OLDER = 1000
_PATH_CHARS = 300
_NAMES_CHARS = 56
_WHOLE_NAME_CHARS = 24


class ChangedFiles(Struct, omit_defaults=True):
    paths: dict[str, bool] = {}
    """Oldest first, each with whether it was deleted."""
    older: list[str] = []
    """Digests of the paths that no longer fit, so that each is counted once."""
    first_step: int = 0

    @property
    def total(self) -> int:
        return len(self.paths) + len(self.older)


class Files(Injector[ChangedFiles]):
    name = "files"
    stored_as = "built-in files"
    slice_type = ChangedFiles
    observed_events = (Result,)

    def observe(self, mine: ChangedFiles, event: Event, view: View) -> ChangedFiles:
        if isinstance(event, Result):
            for change in event.changes:
                path = excerpt(change.path, _PATH_CHARS)
                if change.clears:
                    _forget(mine, path)
                else:
                    _note(mine, path, change.deleted, event.cwd)
                    mine.first_step = mine.first_step or view.step
        return mine

    def render(self, mine: ChangedFiles, view: View) -> list[Line]:
        if not mine.paths or mine.first_step == view.step:  # The model has just seen these edits' results.
            return []
        cwd = view.cwd
        names: list[str] = []
        lasting = [path for path in reversed(mine.paths) if not is_scratch(path, cwd)]
        for path in lasting:
            name = view.excerpt(_short_name(path, mine, cwd), 80) + " (deleted)" * mine.paths[path]
            if names and len(", ".join([*names, name])) > _NAMES_CHARS:
                break
            names.append(name)
        if not names:
            return []
        is_floor = view.partial or len(mine.older) == _MAX_OLDER
        rest = len(lasting) + len(mine.older) - len(names)
        more = f" and {'at least ' * is_floor}{rest} more" if rest else ""
        return [Line(f"files: changed {', '.join(names)}{more}", Urgency.DETAIL, gist="", quotes=True)]

    def report(self, mine: ChangedFiles, view: View) -> dict[str, Any]:
        return {"files": [view.excerpt(path, _PATH_CHARS) for path in reversed(mine.paths)], "files_total": mine.total}


def _forget(mine: ChangedFiles, removed: str) -> None:
    for path in [path for path in mine.paths if lies_under(path, removed) or _is_short_for(removed, path)]:
        del mine.paths[path]
    if _digest(removed) in mine.older:
        mine.older.remove(_digest(removed))


def _note(mine: ChangedFiles, path: str, deleted: bool, cwd: str) -> None:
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
        if not is_scratch(oldest, cwd):
            mine.older = [*mine.older, _digest(oldest)][-_MAX_OLDER:]


def _is_short_for(short: str, whole: str) -> bool:
    return whole.startswith("/") and whole.endswith(f"/{short}")


def _digest(path: str) -> str:
    return short_digest(path)[:8]


def _short_name(path: str, mine: ChangedFiles, cwd: str) -> str:
    """The path from the working directory. A long one keeps only enough of its end to differ from the others."""
    name = relative(path, cwd)
    parts = name.split("/")
    if len(name) > _WHOLE_NAME_CHARS:
        for length in range(1 if is_within(path, cwd) else 2, len(parts) - 1):
            end = "/" + "/".join(parts[-length:])
            if not any(other != path and f"/{other}".endswith(end) for other in mine.paths):
                return "…" + end
    return name
