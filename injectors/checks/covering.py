"""Tells whether a later run checked all that an earlier one did."""

import re

from msgspec import Struct
from msgspec.structs import replace

from injectors.checks.commands import Check
from injectors.checks.outcomes import CheckOutcome
from injectors.checks.runners import PROGRAMS, RUNNERS
from injectors.shell import is_absolute, is_within, resolved

_BY_NAME = frozenset(("-k", "-run", "-t", "--testNamePattern", "--test-name-pattern", "-g", "--grep", "-Dtest"))
_WHOLE_TASK = re.compile(r"(?:tests?|lint|type-?check|check|verify|ci)(?:[:_-](?:all|ci))?")
_FIX_SUFFIX = re.compile(r"[:_-]fix$")
_WHOLE_SUFFIX = re.compile(r"[:_-](?:all|ci|cov|coverage|run)$")


class CheckRun(Struct, omit_defaults=True):
    check: Check
    outcome: CheckOutcome
    step: int
    edits: int = 0
    failing: list[str] = []
    families: tuple[str, ...] = ()
    """The runners whose red or green lines were in its output."""
    inner: list[Check] = []
    """The commands that a task echoed as it ran them."""
    job: str = ""
    rerun_at: int = 0
    """The step of a later run whose outcome was not seen."""


def covers(new: CheckRun, old: CheckRun) -> bool:
    ran = [new.check, *new.inner]
    if any(_includes(check, old.check) for check in ran):
        return True
    culprits = [check for check in old.inner if check.family in old.families] or old.inner
    if culprits and all(any(_includes(check, inner) for check in ran) for inner in culprits):
        return True
    return _shows_the_same_runner(new, old)


def _shows_the_same_runner(new: CheckRun, old: CheckRun) -> bool:
    """A task that echoes no command is known by its output: a `make test` with pytest's summary covers `pytest`."""
    ours, theirs = _aligned(new.check, old.check)
    seen = {ours.family, *new.families} - {""}
    seen |= {RUNNERS[family].compiler for family in seen if family in RUNNERS}
    wanted = {theirs.family} if theirs.family else set(old.families)
    if (ours.family and theirs.family) or not wanted or not wanted <= seen or ours.filters:
        return False
    if ours.family:
        return _runner_does_all_of_a_task(ours, theirs, old.inner)
    return not any(check.family in wanted for check in new.inner) and _task_does_all_of(ours, theirs)


def _runner_does_all_of_a_task(ours: Check, theirs: Check, inside_theirs: list[Check]) -> bool:
    is_whole = all(resolved(target, ours.directory) == ours.directory for target in ours.targets)
    is_plain = bool(_WHOLE_TASK.fullmatch(theirs.task)) and not any(check.family for check in inside_theirs)
    return is_whole and is_plain and ours.directory == theirs.directory


def _task_does_all_of(ours: Check, theirs: Check) -> bool:
    if not _WHOLE_TASK.fullmatch(ours.task):
        return False
    if theirs.family:
        is_wide = bool(_WHOLE_SUFFIX.search(ours.task)) or not theirs.extras
        return is_wide and theirs.kind != "build" and _reaches(ours, theirs)
    is_part = ours.task.endswith(("all", "ci")) or bool(_WHOLE_TASK.fullmatch(theirs.task))
    return is_part and ours.directory == theirs.directory


def _includes(new: Check, old: Check) -> bool:
    new, old = _aligned(new, old)
    ours, theirs = (_FIX_SUFFIX.sub("", check.runner) for check in (new, old))
    if ours.startswith("gradle ") and theirs.startswith("gradle "):
        ours, theirs = _without_projects(new.task, old.task)
    included = PROGRAMS[ours].includes.split(", ") if ours in PROGRAMS else []
    if theirs not in (ours, _WHOLE_SUFFIX.sub("", ours), *included):
        return False
    if not set(old.extras) <= set(new.extras) or not all(_admits(each, old) for each in new.filters):
        return False
    if new.family == "tsc" and new.filters != old.filters:  # tsc's `-p` names another project, not a part.
        return False
    return _reaches(new, old)


def _without_projects(new: str, old: str) -> tuple[str, str]:
    """Gradle runs a bare `test` in every project, and `:app:test` or `:test` in one."""
    (our_project, colon, ours), (their_project, named, theirs) = new.rpartition(":"), old.rpartition(":")
    if colon and (not named or our_project.lstrip(":") != their_project.lstrip(":")):
        ours, theirs = new, old
    return f"gradle {ours}", f"gradle {theirs}"


def _aligned(new: Check, old: Check) -> tuple[Check, Check]:
    """A shell whose directory is not known is taken to be where the other run was."""
    if not new.directory and is_absolute(old.directory):
        return replace(new, directory=old.directory), old
    if not old.directory and is_absolute(new.directory):
        return new, replace(old, directory=new.directory)
    return new, old


def _reaches(new: Check, old: Check) -> bool:
    if new.directory != old.directory and not (new.targets or old.program.recursive):
        return False
    ours, theirs = ([resolved(each, check.directory) for each in check.targets or (".",)] for check in (new, old))
    return all(any(is_within(target, wider) or target.startswith(wider + "[") for wider in ours) for target in theirs)


def _admits(narrowing: str, old: Check) -> bool:
    """Whether a filter lets through all that the old run's did, as `-run 'TestA|TestB'` does after `-run TestA`."""
    if narrowing in old.filters:
        return True
    option, _, value = narrowing.partition("=")
    if option not in _BY_NAME or re.search(r"\b(?:not|and)\b", value):
        return False
    picked = [each.partition("=")[2] for each in old.filters if each.startswith(option + "=")]
    picked = picked or [target.partition(".py/")[2] for target in old.targets]
    wanted = [part for each in picked for part in _alternatives(each)]
    return bool(wanted) and all(any(ours and ours in part for ours in _alternatives(value)) for part in wanted)


def _alternatives(pattern: str) -> list[str]:
    return re.split(r"\||,| or ", pattern)
