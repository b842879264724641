"""`files`: those that have changed since the model read them, one that it reads again unchanged, and all changed."""

import re
from posixpath import basename, splitext
from typing import Any
from zlib import crc32

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, HistoryCompacted, UserSaid
from injectors.results import Result
from injectors.sections.timing import in_opening
from injectors.shell import is_scratch, is_within, lies_under, relative, resolved
from injectors.text import excerpt, short_digest

_MAX_PATHS = 64
_MAX_OLDER = 1000
_PATH_CHARS = 300
_NAMES_CHARS = 56
_WHOLE_NAME_CHARS = 24
_MAX_READINGS = 32
_OUTDATED_SHOWN = 3
# In steps, by whether the change is sure: once it has left the last few messages, and not for long.
_LISTED_AT_AGES = {True: range(2, 8), False: range(2, 3)}
_SEARCHED_CHARS = 20_000
_SHORT_RESULT_CHARS = 300


class Reading(Struct, array_like=True):
    step: int
    digest: str
    """Of what the model saw. Empty once the file has been edited."""
    changed_at: int = 0
    is_sure: bool = False
    named_at: int = 0
    """The step at which a message last named the file, once it had changed."""


class ChangedFiles(Struct, omit_defaults=True):
    paths: dict[str, bool] = {}
    """Oldest first, each with whether it was deleted."""
    older: list[str] = []
    """Digests of the paths that no longer fit, so that each is counted once."""
    first_step: int = 0
    stashed: dict[str, bool] = {}
    """The `paths` that `git stash` has put aside."""
    readings: dict[str, Reading] = {}
    """Oldest first, by the path from `root`."""
    root: str = ""
    """The directory at the first reading. It keeps the stored paths short."""
    reread: tuple[str, int] | None = None
    """The file that the last result showed again unchanged, and the step of that result."""
    asked_at: int = 0
    """The step at which the user last spoke. For a new request it is sound to read a file afresh."""

    @property
    def outdated(self) -> dict[str, Reading]:
        return {key: reading for key, reading in self.readings.items() if reading.changed_at}


class Files(Injector[ChangedFiles]):
    name = "files"
    stored_as = "built-in files"
    slice_type = ChangedFiles
    observed_events = (Result, UserSaid, HistoryCompacted)

    def observe(self, mine: ChangedFiles, event: Event, view: View) -> ChangedFiles:
        if isinstance(event, Result) and not event.is_declined:
            if mine.readings:
                _outdate_readings(mine, event, view.step)
                _note_mentions(mine, event, view.step)
            _note_readings(mine, event, view.step)
            _note_changes(mine, event, view.step)
        elif isinstance(event, UserSaid):
            mine.asked_at = view.step
            for key, reading in mine.outdated.items():
                if _names(event.text, key, by_stem=True):
                    reading.named_at = view.step
        elif isinstance(event, HistoryCompacted):  # What the model had read is gone, so it does well to read again.
            mine.readings = mine.outdated
        return mine

    def render(self, mine: ChangedFiles, view: View) -> list[Line]:
        lines = self._outdated_line(mine, view)
        if mine.reread and mine.reread[1] == view.step and (reading := mine.readings.get(mine.reread[0])):
            when = "before" if view.partial else f"at step {reading.step}"
            text = f"files: you read this text of {_shown(mine.reread[0], mine, view)} {when}, and it is unchanged"
            lines.append(Line(text, gist="", quotes=True))
        return lines + self._changed_line(mine, view) if self.options.whole_bar else lines

    def _outdated_line(self, mine: ChangedFiles, view: View) -> list[Line]:
        """A small model acts on a file that is named when it matters. A list of all at that moment misleads it."""
        outdated = mine.outdated
        named = [key for key, each in outdated.items() if each.named_at == view.step]
        listed = [key for key, each in outdated.items() if view.step - each.changed_at in _LISTED_AT_AGES[each.is_sure]]
        if not (keys := (named or (list(outdated) if self.options.whole_bar else listed))[-_OUTDATED_SHOWN:]):
            return []
        has, it = ("have", "them") if keys[1:] else ("has", "it")
        paths = ", ".join(_shown(key, mine, view) for key in keys)
        is_sure = all(outdated[key].is_sure for key in keys)
        if named:  # Told that a file "has changed", a small model uses its old text all the same.
            text = f"you {'have not' if is_sure else 'may not have'} read the current {paths}. Read {it} first."
        else:
            text = f"{paths} {has if is_sure else 'may have'} changed since you read {it}"
        return [Line(f"files: {text}", quotes=True, pointed=bool(named))]

    def _changed_line(self, mine: ChangedFiles, view: View) -> list[Line]:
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
        paths = [view.excerpt(path, _PATH_CHARS) for path in reversed(mine.paths)]
        return {"files": paths, "files_total": len(paths) + len(mine.older)}


def _note_readings(mine: ChangedFiles, result: Result, step: int) -> None:
    call = result.call
    for path in call.reads[:_MAX_READINGS]:
        mine.root = mine.root if mine.readings else result.cwd
        path = resolved(path, result.cwd)
        earlier = mine.readings.pop(key := _key(excerpt(path, _PATH_CHARS), mine), None)
        if result.failed or not result.output or is_scratch(path, result.cwd):
            continue
        digest = (
            f"{crc32(result.output.encode(errors='replace')):x}"
            if len(call.reads) == 1 and call.effect == "looks"
            else ""
        )
        if earlier and earlier.digest and (earlier.digest == digest or result.is_stub):
            mine.readings[key] = earlier
            if earlier.step >= mine.asked_at or in_opening(step):
                mine.reread = key, step
        else:
            mine.readings[key] = Reading(step - 1, digest)
        if len(mine.readings) > _MAX_READINGS:  # The oldest that has not changed goes first.
            del mine.readings[min(list(mine.readings)[:-1], key=lambda key: mine.readings[key].changed_at)]


def _outdate_readings(mine: ChangedFiles, result: Result, step: int) -> None:
    if result.possible_changes and not result.call.stashes:
        for key, reading in mine.readings.items():
            if _has_probably_changed(resolved(key, mine.root), mine, result):
                reading.digest, reading.changed_at = "", step
    for change in result.changes:
        key = _key(change.path, mine)
        if change.deleted or change.clears:  # The model knows what it has removed or put back.
            mine.readings = {other: each for other, each in mine.readings.items() if not lies_under(other, key)}
        elif known := mine.readings.get(key):
            # An exact edit that succeeds shows that the model knows the text.
            known.digest, known.changed_at, known.is_sure = "", step if change.is_unseen else 0, change.is_unseen


def _has_probably_changed(path: str, mine: ChangedFiles, result: Result) -> bool:
    """Of a whole folder, only the files that the output names."""
    if any(each == path or _is_short_for(each, path) for each in result.possible_changes):
        return True
    if not any(lies_under(path, each) for each in result.possible_changes):
        return False
    is_named = _names(result.output, _key(path, mine)) and not (result.failed or result.checks)
    return (is_named and "(unchanged)" not in result.output) or (result.call.edits and not result.changes)


def _note_mentions(mine: ChangedFiles, result: Result, step: int) -> None:
    """A result that names a changed file may lead the model to it. A diff or a search of it shows how it is now."""
    call = result.call
    for key, reading in mine.outdated.items():
        shown = f"{call.script}\n{result.output}" if call.runs_git("diff") else call.script if call.only_prints else ""
        is_short = len(result.output) <= _SHORT_RESULT_CHARS and not (call.script or call.path)
        if _names(shown, basename(key)):
            del mine.readings[key]
        elif result.failed or call.tool.searches or is_short:
            is_named = _names(f"{call.path}\n{result.output}", basename(key), by_stem=is_short)
            reading.named_at = step if is_named and step > reading.changed_at else reading.named_at


def _names(text: str, path: str, *, by_stem: bool = False) -> bool:
    """By its stem, "the port of Billing" names `conf/billing.yaml`."""
    name = splitext(basename(path))[0].lower() if by_stem else path
    text = text[:_SEARCHED_CHARS].lower() if by_stem else text[:_SEARCHED_CHARS]
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _key(path: str, mine: ChangedFiles) -> str:
    key = relative(path, mine.root)
    if mine.root or key in mine.readings:
        return key
    return next((other for other in mine.readings if _is_short_for(key, other) or _is_short_for(other, key)), key)


def _shown(key: str, mine: ChangedFiles, view: View) -> str:
    return view.excerpt(relative(resolved(key, mine.root), view.cwd), 120)


def _note_changes(mine: ChangedFiles, result: Result, step: int) -> None:
    if (stashes := result.call.stashes) > 0 and not result.failed:
        mine.paths, mine.stashed = {}, mine.paths or mine.stashed
    elif stashes < 0:
        mine.paths, mine.stashed = dict(list((mine.stashed | mine.paths).items())[-_MAX_PATHS:]), {}
    for change in result.changes:
        path = excerpt(change.path, _PATH_CHARS)
        if change.clears:
            _forget(mine, path)
        else:
            _note(mine, path, change.deleted, result.cwd)
            mine.first_step = mine.first_step or step


def _forget(mine: ChangedFiles, removed: str) -> None:
    for path in [path for path in mine.paths if lies_under(path, removed) or _is_short_for(removed, path)]:
        del mine.paths[path]
    if removed.endswith("*") and not mine.paths:
        mine.older = []
    elif _digest(removed) in mine.older:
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
