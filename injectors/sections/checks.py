"""`checks`: the latest outcome of each test, lint, type-check or build command, and the edits since."""

import re
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.changes import changes_of, may_change_files
from injectors.events import Event, ModelReplied, ToolAnswered, UserSaid
from injectors.places import directory_of, is_scratch, relative, working_directory
from injectors.polls import FORGOTTEN_AFTER, exit_code_of, job_asked_after, job_started, news_of
from injectors.runners.covering import Run, covers
from injectors.runners.judging import judge
from injectors.runners.output import MAX_NAMES, Shown, read
from injectors.runners.scripts import Link, links_in, may_check
from injectors.shell import script_of
from injectors.values import counted

_MAX_RUNS = 12
_MAX_AWAITED = 4
_REDS_SHOWN = 2
_NAMES_SHOWN = 3
_GREEN_SHOWN_FOR = 30  # Steps.
_COMMAND_CHARS = 60
_SWAPS_THE_TREE = re.compile(
    r"\bgit (?:-C \S+ )?(?:pull|merge |rebase|cherry-pick|revert|restore (?!--staged)|reset --hard|stash(?! list| show)"
    r"|(?:checkout|switch) (?!-[bBcC] ))"
)


class Awaited(Struct, omit_defaults=True):
    """A script whose checks run in the background."""

    links: list[Link]
    shown: Shown
    heard_at: int


class Runs(Struct, omit_defaults=True):
    runs: list[Run] = []
    """Oldest first."""
    awaited: dict[str, Awaited] = {}
    """By job."""
    red_call: str = ""
    """The digest of the call just answered, if it showed a failed check with the names of its tests."""
    asked_at: int = 0
    """The step at which the user last spoke after a check."""
    swapped_at: int = 0
    """The step at which git last put other code in the place of what was checked."""


def names_its_failures(event: ToolAnswered, view: View) -> bool:
    """Whether this answer showed a failed check, and which tests failed. For sections that observe after `checks`."""
    mine = view.slices.get(Checks.name)
    return isinstance(mine, Runs) and bool(mine.red_call) and mine.red_call == event.call.digest


class Checks(Injector[Runs]):
    name = "checks"
    stored_as = "built-in checks"
    slice_type = Runs

    def observe(self, mine: Runs, event: Event, view: View) -> Runs:
        if isinstance(event, ToolAnswered):
            mine.red_call = ""
            if mine.runs and may_change_files(event):
                self._count_edit(mine, event, view)
            if mine.runs and event.outcome != "declined" and _SWAPS_THE_TREE.search(script_of(event.call)):
                mine.swapped_at = view.step
            if mine.awaited and (job := job_asked_after(event.call)) in mine.awaited:
                _follow(mine, job, event, view)
            elif event.outcome != "declined" and may_check(script := script_of(event.call), self.options):
                start = directory_of(event.call, working_directory(self.options, view))
                if links := links_in(script, start, self.options):
                    _begin(mine, links, event, view)
        elif isinstance(event, ModelReplied):
            for job in [job for job, each in mine.awaited.items() if view.step - each.heard_at > FORGOTTEN_AFTER]:
                _give_up(mine, job)
        elif isinstance(event, UserSaid) and mine.runs:
            mine.asked_at = view.step
        return mine

    def render(self, mine: Runs, view: View) -> list[Line]:
        reds = [run for run in reversed(mine.runs) if run.outcome == "failed"]
        shown = [*reds[:_REDS_SHOWN], *_green_worth_showing(mine, view)]
        if not shown:
            return []
        cwd = working_directory(self.options, view)
        parts = [_described(run, cwd, view) for run in shown]
        if more := len(reds[_REDS_SHOWN:]):
            parts.append(f"{more} more failed")
        gist = [(run.check.text, run.failing) if run.outcome == "failed" else bool(run.edits) for run in shown]
        urgency = Urgency.IMPORTANT if reds else Urgency.NORMAL
        return [Line("checks: " + "; ".join(parts), urgency, repr(gist), quotes=True)]

    def report(self, mine: Runs, view: View) -> dict[str, Any]:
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

    def _count_edit(self, mine: Runs, event: ToolAnswered, view: View) -> None:
        cwd = working_directory(self.options, view)
        changes = changes_of(event, cwd)
        for run in mine.runs:
            run.edits += any(not is_scratch(change.path, cwd, run.check.directory) for change in changes)


def _begin(mine: Runs, links: list[Link], event: ToolAnswered, view: View) -> None:
    shown = read(event.output, [link.check for link in links])
    if job := job_started(event):
        _give_up(mine, job)
        if len(mine.awaited) >= _MAX_AWAITED:
            _give_up(mine, next(iter(mine.awaited)))
        mine.awaited[job] = Awaited(links, shown, view.step)
        for link in links:
            _record(mine, Run(link.check, "running", view.step - 1, job=job))
    else:
        _conclude(mine, links, shown, event, view, view.step - 1, edits=0)


def _follow(mine: Runs, job: str, event: ToolAnswered, view: View) -> None:
    if not (news := news_of(event)):
        return
    awaited = mine.awaited[job]
    awaited.shown = awaited.shown.followed_by(read(event.output, [link.check for link in awaited.links]))
    awaited.heard_at = view.step
    if news == "exited":
        began = next((run for run in mine.runs if run.job == job), None)
        mine.runs = [run for run in mine.runs if run.job != job]
        del mine.awaited[job]
        if began:  # Otherwise a later run has overtaken it.
            _conclude(mine, awaited.links, awaited.shown, event, view, began.step, began.edits)
    elif news != "running":
        _give_up(mine, job)


def _give_up(mine: Runs, job: str) -> None:
    mine.awaited.pop(job, None)
    for run in mine.runs:
        if run.job == job:
            run.outcome, run.job = "unknown", ""


def _conclude(
    mine: Runs, links: list[Link], shown: Shown, event: ToolAnswered, view: View, step: int, edits: int
) -> None:
    cut_short = event.outcome in ("unknown", "running")
    code = None if cut_short else exit_code_of(event, view.phrases)
    endings = judge(links, shown, code, f"{event.output[-2000:]}\n{event.text[-2000:]}")
    red_families = [name for each in endings if each and each.outcome == "failed" for name in each.families]
    for link, ending in zip(links, endings, strict=True):
        if not ending:
            continue
        outcome = "unknown" if cut_short and ending.outcome == "passed" else ending.outcome
        run = Run(link.check, outcome, step, edits, families=ending.families)
        if link.check.task:
            run.inner = [check for check in shown.echoed if link.alone or check.kind == link.check.kind]
        if outcome == "failed":
            only_its = [family for family in ending.families if red_families.count(family) == 1]
            names = (name for family in only_its for name in shown.failing.get(family, ()))
            run.failing = list(dict.fromkeys(names))[: MAX_NAMES + 1]
            mine.red_call = event.call.digest if run.failing else mine.red_call
        _record(mine, run)


def _record(mine: Runs, new: Run) -> None:
    kept = []
    for old in mine.runs:
        if (old.job and old.job == new.job) or not covers(new, old):
            kept.append(old)
        elif old.outcome == "failed" and new.outcome in ("unknown", "running"):
            old.rerun_at = new.step
            kept.append(old)
        elif old.outcome == "failed" and new.outcome == "failed" and old.check.kind != new.check.kind:
            kept += [] if new.check.kind == "test" else [old]  # The wider one may have stopped before it.
    if not (new.outcome == "unknown" and any(old.check == new.check for old in kept)):
        kept.append(new)
    if len(kept) > _MAX_RUNS:
        kept.remove(next((run for run in kept[:-1] if run.outcome not in ("failed", "running")), kept[0]))
    mine.runs = kept


def _green_worth_showing(mine: Runs, view: View) -> list[Run]:
    """The latest word on the tests, or else the latest check if edits have followed it."""
    tests = [run for run in mine.runs if run.check.kind in ("test", "any")]
    for run in tests[-1:] or [run for run in mine.runs[-1:] if run.edits]:
        is_current = run.edits or (run.step >= mine.asked_at and view.step - run.step <= _GREEN_SHOWN_FOR)
        if run.outcome == "passed" and is_current and run.step + 1 >= mine.swapped_at:
            return [run]
    return []


def _described(run: Run, cwd: str, view: View) -> str:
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
