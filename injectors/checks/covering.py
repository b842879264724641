"""Tells whether a later run checked all that an earlier one did."""

import re
from functools import lru_cache
from posixpath import basename

from msgspec import Struct
from msgspec.structs import replace

from injectors.checks.commands import Check
from injectors.checks.outcomes import CheckOutcome
from injectors.checks.output import MAX_NAMES
from injectors.checks.runners import PROGRAMS, RUNNERS
from injectors.shell import is_absolute, is_within, resolved

_BY_NAME = frozenset(("-k", "-run", "-t", "--testNamePattern", "--test-name-pattern", "-g", "--grep", "-Dtest"))
_WHOLE_TASK = re.compile(r"(?:tests?|lint|type-?check|check|verify|ci)(?:[:_-](?:all|ci))?")
_FINDS_ITS_PROJECT = ("mise ", "just ", "task ", "rake ")  # From any folder of it.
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
    """The step of a later run whose outcome was not seen, or that may have checked something else."""
    red_files: list[str] = []


def covers(new: CheckRun, old: CheckRun) -> bool:
    ran = [new.check, *new.inner]
    if any(_includes(check, old.check) for check in ran):
        return True
    culprits = [check for check in old.inner if check.family in old.families] or old.inner
    if culprits and all(any(_includes(check, inner) for check in ran) for inner in culprits):
        return True
    return _shows_the_same_runner(new, old)


def settles(passed: CheckRun, red: CheckRun) -> bool:
    """Whether a pass shows that what was red is mended, although it may have checked less."""
    for check in (passed.check, *passed.inner):
        ours, theirs = _aligned(check, red.check)
        if check in passed.inner and theirs.directory and is_within(theirs.directory, ours.directory):
            ours = replace(ours, directory=theirs.directory)  # A task echoes its workspaces' commands as its own.
        if _includes(ours, theirs) or _has_compiled(ours, theirs, red):
            return True
        is_same_runner = not {ours.family, *passed.families}.isdisjoint(red.families)
        if is_same_runner and _are_nested(ours, theirs) and _reran_the_failures(ours, red):
            return True
    return False


def may_cover(passed: CheckRun, red: CheckRun) -> bool:
    """As a whole task that does not show what it ran, or the same command in a subfolder, which may be a project."""
    ours, theirs = _aligned(passed.check, red.check)
    if ours.text == theirs.text and ours.runner == theirs.runner:
        return _are_nested(ours, theirs)
    is_wider = ours.kind in ("any", theirs.kind) or (ours.kind, theirs.kind) == ("build", "types")
    is_opaque = ours.task and not (ours.filters or passed.inner or (passed.families and ours.kind != "build"))
    return bool(is_wider and is_opaque and theirs.family) and is_within(theirs.directory, ours.directory)


def _has_compiled(ours: Check, theirs: Check, red: CheckRun) -> bool:
    """Tests that have passed have compiled, whichever of them were picked."""
    compiler = RUNNERS[ours.family].compiler if ours.family and ours.kind == "test" else ""
    did_not_compile = compiler in red.families and not red.failing and theirs.kind in ("test", "build")
    return did_not_compile and _reaches(ours, theirs)


def _reran_the_failures(ours: Check, red: CheckRun) -> bool:
    """It picks each failed test by its name, or else each file in which one failed."""
    if not red.failing or not set(red.check.extras) <= set(ours.extras):
        return False
    options = [each.partition("=")[::2] for each in ours.filters]
    paths = [*ours.targets, *(value for key, value in options if not key)]
    if picks := [(key, value) for key, value in options if key]:
        alone = [(f"{key}={value}", f"{key}={test}") for key, value in picks for test in red.failing]
        return len(red.failing) <= MAX_NAMES and all(_admits(a, replace(ours, filters=(b,))) for a, b in alone)
    if len(red.failing) <= MAX_NAMES and {basename(path) for path in paths}.issuperset(red.failing):
        return True
    paths = [path.removesuffix("/*").removeprefix("./") for path in paths]
    is_listed = 0 < len(red.red_files) <= MAX_NAMES
    return is_listed and all(any(_is_same_path(path, file) for path in paths) for file in red.red_files)


def _is_same_path(one: str, other: str) -> bool:
    return f"/{one}".endswith(f"/{other}") or other.endswith(f"/{one}")


def _are_nested(one: Check, other: Check) -> bool:
    return is_within(one.directory, other.directory) or is_within(other.directory, one.directory)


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


@lru_cache(maxsize=256)  # Each run is held against every earlier one, and an agent repeats the same few.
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
    finds_its_project = new.runner.startswith(_FINDS_ITS_PROJECT) and new.runner == old.runner and _are_nested(new, old)
    if finds_its_project or (not new.directory and is_absolute(old.directory)):
        return replace(new, directory=old.directory), old
    if not old.directory and is_absolute(new.directory):
        return new, replace(old, directory=new.directory)
    return new, old


def _reaches(new: Check, old: Check) -> bool:
    if new.directory != old.directory and not (new.targets or old.program.recursive):
        return False
    ours, theirs = ([resolved(each, check.directory) for each in check.targets or (".",)] for check in (new, old))
    return all(any(_holds(wider, target) for wider in ours) for target in theirs)


def _holds(wider: str, target: str) -> bool:
    """Where the directory is not known, a relative path is taken for the end of an absolute one."""
    if is_absolute(wider) and not is_absolute(target):
        return any(wider.endswith(f"/{target[: end.start()]}") for end in re.finditer("/|$", target))
    if is_absolute(target) and not is_absolute(wider):
        return not wider or f"/{wider}/" in f"{target}/"
    return is_within(target, wider) or target.startswith(wider + "[")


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
