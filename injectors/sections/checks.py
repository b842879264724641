"""`checks`: the latest outcome of each test, lint, type-check or build command, and the edits since."""

from posixpath import splitext
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.checks import MAX_NAMES, Check, CheckRun, Evidence, ScriptCheck, covers
from injectors.events import Event, ModelReplied, UserSaid
from injectors.results import Result
from injectors.sections.jobs import FORGOTTEN_AFTER
from injectors.shell import is_literal, is_scratch, relative
from injectors.text import counted

_MAX_RUNS = 12
_MAX_AWAITED = 4
_REDS_SHOWN = 2
_NAMES_SHOWN = 3
_GREEN_SHOWN_FOR = 30  # Steps.
_COMMAND_CHARS = 60


class Awaited(Struct, omit_defaults=True):
    """A script whose checks run in the background."""

    links: list[ScriptCheck]
    shown: Evidence
    heard_at: int


class CheckRuns(Struct, omit_defaults=True):
    runs: list[CheckRun] = []
    """Oldest first."""
    awaited: dict[str, Awaited] = {}
    """By job."""
    red_call: str = ""
    """The digest of the call just answered, if it showed a failed check with the names of its tests."""
    asked_at: int = 0
    """The step at which the user last spoke after a check."""
    swapped_at: int = 0
    """The step at which git last replaced the working tree, as `git pull` does."""


def names_its_failures(result: Result, view: View) -> bool:
    """Whether this result showed a failed check, and which tests failed. For sections that observe after `checks`."""
    mine = Checks.slice_in(view)
    return bool(mine and mine.red_call and mine.red_call == result.call.digest)


class Checks(Injector[CheckRuns]):
    name = "checks"
    stored_as = "built-in checks"
    slice_type = CheckRuns
    observed_events = (ModelReplied, Result, UserSaid)

    def observe(self, mine: CheckRuns, event: Event, view: View) -> CheckRuns:
        if isinstance(event, Result):
            _take_result(mine, event, view)
        elif isinstance(event, ModelReplied):
            for job in [job for job, each in mine.awaited.items() if view.step - each.heard_at > FORGOTTEN_AFTER]:
                _give_up(mine, job)
        elif isinstance(event, UserSaid) and mine.runs:
            mine.asked_at = view.step
        return mine

    def render(self, mine: CheckRuns, view: View) -> list[Line]:
        reds = [run for run in reversed(mine.runs) if run.outcome == "failed"]
        shown = [*reds[:_REDS_SHOWN], *_green_worth_showing(mine, view)]
        if not shown:
            return []
        cwd = view.cwd
        parts = [_described(run, cwd, view) for run in shown]
        if more := len(reds[_REDS_SHOWN:]):
            parts.append(f"{more} more failed")
        gist = [(run.check.text, run.failing) if run.outcome == "failed" else bool(run.edits) for run in shown]
        urgency = Urgency.IMPORTANT if reds else Urgency.NORMAL
        return [Line("checks: " + "; ".join(parts), urgency, repr(gist), quotes=True)]

    def report(self, mine: CheckRuns, view: View) -> dict[str, Any]:
        return {
            "checks": [
                {
                    "command": view.excerpt(run.check.text, 200),
                    "outcome": run.outcome,
                    "step": run.step,
                    "edits_since": run.edits,
                    "failing": [view.excerpt(name, 80) for name in run.failing[:MAX_NAMES]],
                    "directory": view.excerpt(run.check.directory, 200) or None,
                }
                for run in reversed(mine.runs)
            ]
        }


def _take_result(mine: CheckRuns, result: Result, view: View) -> None:
    mine.red_call = ""
    if mine.runs and result.changes:
        paths = [change.path for change in result.changes if not change.clears or _is_a_file(change.path)]
        for run in mine.runs:
            run.edits += any(not is_scratch(path, result.cwd, run.check.directory) for path in paths)
    if mine.runs and not result.is_declined and result.call.swaps_the_tree:
        mine.swapped_at = view.step
    if mine.awaited and result.call.job in mine.awaited:
        _follow(mine, result.call.job, result, view)
    elif result.checks:
        _begin(mine, result.checks, result, view)


def _is_a_file(path: str) -> bool:
    """As far as a name tells. Removing `dist` or `.cache` outdates no check."""
    return is_literal(path) and bool(splitext(path)[1])


def _begin(mine: CheckRuns, checks: list[ScriptCheck], result: Result, view: View) -> None:
    evidence = result.evidence_of(checks)
    if job := result.job_started:
        _give_up(mine, job)
        if len(mine.awaited) >= _MAX_AWAITED:
            _give_up(mine, next(iter(mine.awaited)))
        mine.awaited[job] = Awaited(checks, evidence, view.step)
        for placed in checks:
            _record(mine, CheckRun(placed.check, "running", view.step - 1, job=job))
    else:
        _conclude(mine, checks, evidence, result, view, view.step - 1, edits=0)


def _follow(mine: CheckRuns, job: str, result: Result, view: View) -> None:
    if not (status := result.job_status):
        return
    awaited = mine.awaited[job]
    awaited.shown = awaited.shown.followed_by(result.evidence_of(awaited.links))
    awaited.heard_at = view.step
    if status == "exited":
        began = next((run for run in mine.runs if run.job == job), None)
        mine.runs = [run for run in mine.runs if run.job != job]
        del mine.awaited[job]
        if began:  # Otherwise a later run has overtaken it.
            _conclude(mine, awaited.links, awaited.shown, result, view, began.step, began.edits)
    elif status != "running":
        _give_up(mine, job)


def _give_up(mine: CheckRuns, job: str) -> None:
    mine.awaited.pop(job, None)
    for run in mine.runs:
        if run.job == job:
            run.outcome, run.job = "unknown", ""


def _conclude(
    mine: CheckRuns, checks: list[ScriptCheck], evidence: Evidence, result: Result, view: View, step: int, edits: int
) -> None:
    conclusions = result.conclusions_of(checks, evidence)
    red_families = [name for each in conclusions if each and each.outcome == "failed" for name in each.families]
    for placed, conclusion in zip(checks, conclusions, strict=True):
        if not conclusion:
            continue
        outcome = "unknown" if not result.has_ended and conclusion.outcome == "passed" else conclusion.outcome
        run = CheckRun(placed.check, outcome, step, edits, families=conclusion.families)
        run.inner = _echoed_by(placed, evidence)
        if outcome == "failed":
            run.failing = _failing(conclusion.families, red_families, evidence)
            mine.red_call = result.call.digest if run.failing else mine.red_call
        elif outcome == "unknown":
            _drop_reds_seen_to_pass(mine, run, result)
        _record(mine, run)


def _echoed_by(placed: ScriptCheck, evidence: Evidence) -> list[Check]:
    if not placed.check.task:
        return []
    return [check for check in evidence.echoed if placed.alone or check.kind == placed.check.kind]


def _failing(families: tuple[str, ...], red_families: list[str], evidence: Evidence) -> list[str]:
    """The failed tests. Where two red checks of a script share a runner, a name could be either's and is left out."""
    only_its = [family for family in families if red_families.count(family) == 1]
    names = (name for family in only_its for name in evidence.failing.get(family, ()))
    return list(dict.fromkeys(names))[: MAX_NAMES + 1]


def _drop_reds_seen_to_pass(mine: CheckRuns, rerun: CheckRun, result: Result) -> None:
    """A filter may hide the summary, and still show the tests that were red."""
    mine.runs = [old for old in mine.runs if not (result.shows_passing(old.failing) and covers(rerun, old))]


def _record(mine: CheckRuns, new: CheckRun) -> None:
    kept = []
    for old in mine.runs:
        if (old.job and old.job == new.job) or not covers(new, old) or _may_have_stopped_before(new, old):
            kept.append(old)
        elif old.outcome == "failed" and new.outcome in ("unknown", "running"):
            old.rerun_at = new.step
            kept.append(old)
    if not (new.outcome == "unknown" and any(old.check == new.check for old in kept)):
        kept.append(new)
    if len(kept) > _MAX_RUNS:
        kept.remove(next((run for run in kept[:-1] if run.outcome not in ("failed", "running")), kept[0]))
    mine.runs = kept


def _may_have_stopped_before(wider: CheckRun, old: CheckRun) -> bool:
    return wider.outcome == old.outcome == "failed" and wider.check.kind not in (old.check.kind, "test")


def _green_worth_showing(mine: CheckRuns, view: View) -> list[CheckRun]:
    """The latest test run, or else the latest check if edits have followed it."""
    tests = [run for run in mine.runs if run.check.kind in ("test", "any")]
    for run in tests[-1:] or [run for run in mine.runs[-1:] if run.edits]:
        is_current = run.edits or (run.step >= mine.asked_at and view.step - run.step <= _GREEN_SHOWN_FOR)
        if run.outcome == "passed" and is_current and run.step + 1 >= mine.swapped_at:
            return [run]
    return []


def _described(run: CheckRun, cwd: str, view: View) -> str:
    text = view.quote(run.check.text, _COMMAND_CHARS)
    if cwd and run.check.directory not in ("", cwd):
        place = relative(run.check.directory, cwd)
        text += f" in {view.excerpt(place if len(place) <= 30 else '…/' + place.rpartition('/')[2], 40)}"
    text += f" {run.outcome} {_when(run.step, view)}"
    if run.failing:
        names = [view.excerpt(name, 50) for name in run.failing[:_NAMES_SHOWN]]
        while len(names) > 1 and sum(map(len, names)) > 70:
            names.pop()
        text += f" ({', '.join(names)}{' and more' * (len(names) < len(run.failing))})"
    if run.edits:
        text += f", {counted(run.edits, 'edit')} since"
    if run.rerun_at:
        text += f", rerun {_when(run.rerun_at, view)} unconfirmed"
    return text


def _when(step: int, view: View) -> str:
    """Where earlier turns are hidden, a step's number would be false."""
    return f"{counted(view.step - step, 'step')} ago" if view.partial else f"at step {step}"
