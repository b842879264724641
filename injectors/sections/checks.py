"""`checks`: the latest outcome of each test, lint, type-check or build command, and the edits since."""

import re
from posixpath import basename, splitext
from typing import Any

from msgspec import Struct

from injectors.base import IN_SIGHT_STEPS, Injector, Line, Urgency, View
from injectors.checks import MAX_NAMES, CheckRun, Evidence, ScriptCheck, covers, may_cover, settles
from injectors.events import Event, HistoryCompacted, ModelReplied, UserSaid
from injectors.results import Result
from injectors.sections.jobs import FORGOTTEN_AFTER
from injectors.sections.timing import brings_up, in_opening
from injectors.sections.todos.section import Todos
from injectors.shell import is_code, is_literal, relative
from injectors.text import Deferred, counted

_MAX_RUNS = 12
_MAX_AWAITED = 4
_CHECKS_SHOWN = 2
_NAMES_SHOWN = 3
_SHOWN_FOR = 30  # Steps.
_COMMAND_CHARS = 60
_MAX_LEADS = 24
_SEARCHED_CHARS = 4000
_FILE_AT_LINE = r"[\w.-]{1,60}\.[a-z]{1,4}(?=[:(]\d|::)"
_NAME_IN_CODE = r"[A-Za-z][a-z]{1,20}(?:[A-Z_][a-z]{1,20}){1,8}(?![A-Za-z/])(?<!Error)(?<!Exception)"
_LEAD = re.compile(rf"(?<![A-Za-z\d-])(?:{_FILE_AT_LINE}|{_NAME_IN_CODE})")
_PIPELINE = re.compile(r"(?:\.github/workflows/|\.circleci/|\.gitlab-ci)[^/]*\.ya?ml$")
_SUBJECT = "test lint build typecheck pass fail green"
_NO_LEADS: Deferred[list[str]] = Deferred.known([])
_NEVER = Deferred.known(0)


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
    """The step at which git, a program, a sub-agent or a call whose result we missed may last have outdated runs."""
    edited: list[str] = []
    """The names of the files last edited."""
    blamed: Deferred[list[str]] = _NO_LEADS
    """The files and the names in code that the last red check pointed at."""
    worked_at: Deferred[int] = _NEVER
    """The step at which the model last edited code after a check, or went back to one of those."""
    edited_at: int = 0
    """The step of the last edit of code, other than to a CI pipeline, which local checks seldom cover."""
    miscounted_at: int = 0
    """The step of the last edit that was not of one file of code. A count that spans it would be open to dispute."""
    recalled_at: int = 0

    @property
    def is_green(self) -> bool:
        """A check has passed since the last edit of code, and none is red."""
        has_passed = any(
            run.outcome == "passed" and not (run.edits or run.rerun_at) and self.is_on_this_tree(run)
            for run in self.runs
        )
        return has_passed and all(run.outcome != "failed" for run in self.runs)

    def is_on_this_tree(self, run: CheckRun) -> bool:
        return run.step + 1 >= self.swapped_at

    def is_outdated(self, run: CheckRun) -> bool:
        return run.edits > 0 and run.step < self.edited_at


def names_its_failures(result: Result, view: View) -> bool:
    """Whether this result showed a failed check, and which tests failed. For sections that observe after `checks`."""
    mine = Checks.slice_in(view)
    return bool(mine and mine.red_call and mine.red_call == result.call.digest)


class Checks(Injector[CheckRuns]):
    name = "checks"
    stored_as = "built-in checks"
    slice_type = CheckRuns
    observed_events = (ModelReplied, Result, UserSaid, HistoryCompacted)

    def observe(self, mine: CheckRuns, event: Event, view: View) -> CheckRuns:
        if isinstance(event, Result):
            _take_result(mine, event, view)
        elif isinstance(event, ModelReplied):
            for job, each in list(mine.awaited.items()):
                if view.step - each.heard_at > FORGOTTEN_AFTER:
                    _give_up(mine, job)
        elif isinstance(event, HistoryCompacted):
            awaits = any(call.job in mine.awaited or call.delegates_work for call in event.unanswered)
            if awaits or any(call.edits or (call.script and call.effect != "looks") for call in event.unanswered):
                mine.swapped_at = view.step
            for call in event.unanswered:
                for placed in Result(call, "", None, self.options, cwd=view.cwd).checks:
                    _note_unseen_run(mine, placed, view.step - 1)
        elif isinstance(event, UserSaid):
            mine.asked_at = view.step
        if mine.runs and (brings_up(event, _SUBJECT) or _has_finished_its_plan(view)):
            mine.recalled_at = view.step
        return mine

    def render(self, mine: CheckRuns, view: View) -> list[Line]:
        reds = [run for run in reversed(mine.runs) if run.outcome == "failed"]
        if self.options.whole_bar:
            greens = [run for run in _latest_passes(mine) if run.edits or _is_fresh_test(run, mine, view)][:1]
        else:
            if mine.recalled_at != view.step:
                reds = [run for run in reds if run.step >= mine.asked_at or view.step - run.step <= _SHOWN_FOR]
            outdated = (run for run in _latest_passes(mine) if mine.is_outdated(run))
            by_kind = {run.check.kind: run for run in outdated if _is_due(run, mine, view)}
            greens = [] if reds else list(by_kind.values())[:_CHECKS_SHOWN]
            reds = [run for run in reds if _is_due(run, mine, view)]
        shown = [*reds[:_CHECKS_SHOWN], *greens]
        parts = [_described(run, mine, view) for run in shown]
        if more := len(reds[_CHECKS_SHOWN:]):
            parts.append(f"{more} more failed")
        gist = [(run.check.text, run.failing) if run.outcome == "failed" else bool(run.edits) for run in shown]
        urgency = Urgency.IMPORTANT if reds else Urgency.NORMAL
        return [Line("checks: " + "; ".join(parts), urgency, repr(gist), quotes=True)] if shown else []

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
    call, mine.red_call = result.call, ""
    if mine.runs and not in_opening(view.step):
        _note_work(mine, result, view.step)
    changes_last = bool(result.checks) and call.changes_code_after_its_checks
    if mine.runs and not (changes_last or result.is_declined):
        _take_changes(mine, result, view)
    if mine.awaited and call.job in mine.awaited:
        _follow(mine, call.job, result, view)
    elif result.checks:
        _begin(mine, result.checks, result, view)
    if changes_last:
        _take_changes(mine, result, view)
    has_crashed = result.failed and call.script and call.effect == "acts" and not (result.checks or brings_up(result))
    if has_crashed and any(name in result.output for name in mine.edited):  # An old pass would now mislead.
        for run in mine.runs:
            if run.outcome == "passed" and run.edits:
                run.rerun_at = view.step - 1


def _note_work(mine: CheckRuns, result: Result, step: int) -> None:
    call, edited, blamed, asked_at = result.call, mine.edited, mine.blamed, mine.asked_at
    red_steps = [run.step for run in mine.runs if run.outcome == "failed"]

    def goes_on_with_the_change() -> bool:
        """At a file that it edited, on the trail of a failure, or with nothing red after a search with hits."""
        seen = f"{call.path} {call.script[:_SEARCHED_CHARS]}"
        if not result.checks and any(name in seen for name in edited):
            return True
        if not red_steps:
            return (call.tool.searches or call.script.startswith(("grep ", "rg "))) and not result.found_nothing
        if call.effect == "looks" and red_steps[-1] >= asked_at:  # For a new request it may read the same code.
            seen += result.output[:_SEARCHED_CHARS]
        return any(lead in seen for lead in blamed.value)

    mine.worked_at = mine.worked_at.then(lambda before: step if goes_on_with_the_change() else before.value)


def _has_finished_its_plan(view: View) -> bool:
    plan = Todos.slice_in(view)
    return bool(plan and plan.updated_step == view.step and plan.finished)


def _take_changes(mine: CheckRuns, result: Result, view: View) -> None:
    call = result.call
    if not (result.changes or result.possible_changes or call.delegates_work):
        return
    follows_an_edit = all(run.step < mine.edited_at for run in mine.runs)
    may_undo = follows_an_edit and call.runs_git("restore", "checkout", "reset", "stash")
    # As far as a name tells a file from a folder: removing `dist` or `.cache` outdates no check.
    paths = [it.path for it in result.changes if not it.clears or (is_literal(it.path) and splitext(it.path)[1])]
    if call.delegates_work and not call.asks_for_a_review:
        paths += result.possible_changes  # A reviewer's report would name what others changed.
    mine.edited = [*mine.edited, *map(basename, filter(is_code, paths))][-_MAX_LEADS:]
    outdated = [run for run in mine.runs if any(is_code(path, result.cwd, run.check.directory) for path in paths)]
    for run in outdated:
        run.edits += 1
    if outdated:
        mine.worked_at = Deferred.known(view.step)
    if outdated and not all(map(_PIPELINE.search, paths)):
        mine.edited_at = view.step
    if (paths[1:] if outdated else paths) and any(run.edits for run in mine.runs):
        mine.miscounted_at = view.step
    is_delegated = call.delegates_work and not result.failed
    if is_delegated and not result.is_red:  # The sub-agent may have mended them, and its runs are not in this history.
        for run in mine.runs:
            run.outcome = "unknown" if run.outcome == "failed" else run.outcome
    is_rewritten = not (paths or call.only_formats) and any(map(is_code, result.possible_changes))
    if is_delegated or is_rewritten or (call.swaps_the_tree and result.possible_changes):
        follows_a_run_of_this_step = any(run.step + 1 == view.step for run in mine.runs)
        mine.swapped_at = view.step + follows_a_run_of_this_step
        if may_undo or (is_delegated and not outdated):
            mine.edited_at = 0  # Earlier edits may now be undone, or checked out of sight.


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
            _note_unseen_run(mine, placed, step)  # It may have run all the same.
            continue
        outcome = "unknown" if not result.has_ended and conclusion.outcome == "passed" else conclusion.outcome
        run = CheckRun(placed.check, outcome, step, edits, families=conclusion.families)
        if placed.check.task:
            run.inner = [check for check in evidence.echoed if placed.alone or check.kind == placed.check.kind]
        if outcome == "failed":
            run.failing = _failing(conclusion.families, red_families, evidence)
            run.red_files = evidence.red_files if run.failing else []
            mine.blamed = Deferred(lambda: _leads_in(view.excerpt(result.output[-_SEARCHED_CHARS:], _SEARCHED_CHARS)))
            mine.red_call = result.call.digest if run.failing else mine.red_call
        elif outcome == "unknown":  # A filter may hide the summary, and still show the tests that were red.
            mine.runs = [old for old in mine.runs if not (result.shows_passing(old.failing) and covers(run, old))]
        _record(mine, run)


def _note_unseen_run(mine: CheckRuns, placed: ScriptCheck, step: int) -> None:
    for old in mine.runs:
        is_rerun = old.check == placed.check or (old.edits and old.check.kind == placed.check.kind)
        if old.outcome == "passed" and is_rerun:
            old.rerun_at = step


def _leads_in(output: str) -> list[str]:
    return list(dict.fromkeys(_LEAD.findall(output)))[-_MAX_LEADS:]


def _failing(families: tuple[str, ...], red_families: list[str], evidence: Evidence) -> list[str]:
    """The failed tests. Where two red checks of a script share a runner, a name could be either's and is left out."""
    only_its = [family for family in families if red_families.count(family) == 1]
    names = (name for family in only_its for name in evidence.failing.get(family, ()))
    return list(dict.fromkeys(names))[: MAX_NAMES + 1]


def _record(mine: CheckRuns, new: CheckRun) -> None:
    kept = []
    for old in mine.runs:
        if old.outcome == "failed" and new.outcome in ("passed", "unknown") and not covers(new, old):
            if not (is_settled := settles(new, old)) or new.outcome == "unknown":
                old.rerun_at = new.step if is_settled or may_cover(new, old) else old.rerun_at
                kept.append(old)
        elif (old.job and old.job == new.job) or not covers(new, old) or _may_have_stopped_before(new, old):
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


def _latest_passes(mine: CheckRuns) -> list[CheckRun]:
    """The last test run, the last that was not filtered, and the last of each other kind that no test stands for."""
    tests: dict[str, CheckRun] = {}
    others: dict[str, CheckRun] = {}
    for run in mine.runs:
        if run.check.kind not in ("test", "any"):
            if run.check.task and "types" in others and not others["types"].check.task:
                del others["types"]  # With no task of their own, types are often part of `make lint` or the build.
            others[run.check.kind] = run
            continue
        tests["last"] = run
        if not run.check.filters:
            tests["suite"] = run
        others = {kind: other for kind, other in others.items() if kind != "build" and run.check.kind != "any"}
    passes = (run for run in (*tests.values(), *others.values()) if run.outcome == "passed")
    return [run for run in passes if mine.is_on_this_tree(run) or mine.is_outdated(run)]


def _is_fresh_test(run: CheckRun, mine: CheckRuns, view: View) -> bool:
    return run.check.kind in ("test", "any") and run.step >= mine.asked_at and view.step - run.step <= _SHOWN_FOR


def _is_due(run: CheckRun, mine: CheckRuns, view: View) -> bool:
    """It is out of sight, nothing may have settled it, and the model may be about to leave it so."""
    age = view.step - run.step
    if age <= IN_SIGHT_STEPS or run.rerun_at or (run.outcome == "failed" and not mine.is_on_this_tree(run)):
        return False
    latest = mine.runs[-1]
    if view.step == mine.recalled_at or (latest.outcome == "passed" and latest.step + 1 == view.step):
        return True  # Another check's pass may be taken for the end of the work.
    if age > _SHOWN_FOR or not mine.is_on_this_tree(run):
        return False
    if latest.outcome == "failed" and view.step - latest.step <= IN_SIGHT_STEPS:
        return False  # It has a newer failure in hand.
    has_turned_away = in_opening(view.step) or view.step - mine.worked_at.value > IN_SIGHT_STEPS
    return has_turned_away and (run.outcome == "failed" or latest.edits > 0)


def _described(run: CheckRun, mine: CheckRuns, view: View) -> str:
    text, cwd = view.quote(run.check.text, _COMMAND_CHARS), view.cwd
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
        is_counted = mine.miscounted_at <= run.step and mine.is_on_this_tree(run)
        text += f", {counted(run.edits, 'edit')} since" if is_counted else ", code edited since"
    if run.rerun_at:
        text += f", rerun {_when(run.rerun_at, view)} unconfirmed"
    return text


def _when(step: int, view: View) -> str:
    """Where earlier turns are hidden, a step's number would be false."""
    return f"{counted(view.step - step, 'step')} ago" if view.partial else f"at step {step}"
