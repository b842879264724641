"""Decides how each check of a script ended, from the exit code and from what the output shows."""

import re
from typing import Literal, NamedTuple

from injectors.checks.commands import Check
from injectors.checks.output import Evidence
from injectors.checks.runners import FAMILIES, PROGRAMS, RUNNERS
from injectors.checks.runners.record import NEVER
from injectors.checks.scripts import ScriptCheck

CheckOutcome = Literal["passed", "failed", "running", "unknown"]

_NOT_STARTED = (126, 127)
_INTERRUPTED = (124, 130, 137, 143)


class Conclusion(NamedTuple):
    outcome: CheckOutcome
    families: tuple[str, ...] = ()
    """The runners whose red or green lines showed it."""


def conclusions_of(
    checks: list[ScriptCheck], evidence: Evidence, code: int | None, output: str
) -> list[Conclusion | None]:
    """One for each check. None where the check is not known to have run."""
    conclusions = [_conclusion(placed, checks, evidence, code, output) for placed in checks]
    for placed, conclusion in zip(checks, list(conclusions), strict=True):
        if conclusion and conclusion.outcome != "unknown":  # It ran, so the checks before it in its `&&` chain passed.
            for needed in placed.needs:
                if (earlier := conclusions[needed]) is None or earlier.outcome == "unknown":
                    conclusions[needed] = Conclusion("passed")
                elif earlier.outcome == conclusion.outcome == "failed":  # The red lines were the later one's.
                    conclusions[needed] = Conclusion("unknown")
    return [
        conclusion if conclusion and (conclusion.outcome != "unknown" or _ran(placed, conclusions, code)) else None
        for placed, conclusion in zip(checks, conclusions, strict=True)
    ]


def _ran(placed: ScriptCheck, conclusions: list[Conclusion | None], code: int | None) -> bool:
    needed = [conclusions[index] for index in placed.needs]
    return placed.surely_ran or (not code and all(each and each.outcome != "failed" for each in needed))


def _conclusion(
    placed: ScriptCheck, checks: list[ScriptCheck], evidence: Evidence, code: int | None, output: str
) -> Conclusion | None:
    check = placed.check
    signs = _signs_of(placed, checks, evidence)
    red, green = _red_and_green(placed, signs, evidence)
    own = 0 if _passed_in_silence(placed, evidence, code) else _own_code(placed, code, output)
    if (not signs and _never_started(own, evidence)) or (evidence.wrong_path and own != 0 and not green):
        return None
    if check.kind == "test" and evidence.nothing_tested and not signs:
        return Conclusion("unknown")
    if own == 0:
        return _after_exit_0(signs, red)
    if red or _is_named_as_failed(placed, checks, evidence):
        return Conclusion("failed", red)
    # A task may go on after its runner, so in a script that failed a green summary does not clear it.
    may_have_failed_later = not check.family and (code or "" in evidence.failed_tasks)
    return _without_a_red_line(
        own, () if may_have_failed_later else green, may_not_have_run=check.doubtful and not signs
    )


def _red_and_green(
    placed: ScriptCheck, signs: dict[str, str], evidence: Evidence
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The families whose lines show that the check failed, and those whose lines show that it passed."""
    end_is_seen = placed.end_is_seen or evidence.lines + 1 < placed.head  # A client may trim a blank line.
    green = tuple(
        family for family in signs if "r" not in signs[family] and _proves_a_pass(family, placed.check, end_is_seen)
    )
    if placed.check.family in green:  # Its runner passed, so any compiler error was printed by a test.
        return (), green
    return tuple(family for family, marks in signs.items() if "r" in marks), green


def _never_started(own_code: int | None, evidence: Evidence) -> bool:
    return own_code in _NOT_STARTED or (evidence.never_started and own_code != 0)


def _after_exit_0(signs: dict[str, str], red: tuple[str, ...]) -> Conclusion:
    red_tests = tuple(family for family in red if RUNNERS[family].kind == "test" and signs[family].endswith("r"))
    return Conclusion("failed", red_tests) if red_tests else Conclusion("passed", tuple(signs))


def _without_a_red_line(own_code: int | None, green: tuple[str, ...], *, may_not_have_run: bool) -> Conclusion | None:
    if own_code is not None and (own_code < 0 or own_code in _INTERRUPTED):
        return Conclusion("unknown")
    if may_not_have_run:
        return None
    if own_code is not None:
        return Conclusion("failed")
    return Conclusion("passed", green) if green else Conclusion("unknown")


def _passed_in_silence(placed: ScriptCheck, evidence: Evidence, code: int | None) -> bool:
    """`tsc | head` exits 0 either way, but tsc never fails without a word."""
    return code == 0 and placed.silence_is_its and not evidence.printed and placed.check.program.silent


def _own_code(placed: ScriptCheck, code: int | None, output: str) -> int | None:
    """The check's own exit code, where that is known."""
    if placed.status_echo:
        before, after = map(re.escape, placed.status_echo)
        printed = set(re.findall(rf"^{before}(\d{{1,3}}){after}\r?$", output, re.M))
        if len(printed) == 1:
            return int(printed.pop())
    if placed.success_echo and placed.success_echo in output.splitlines():
        return 0
    return code if (placed.zero_is_its if code == 0 else placed.error_is_its) else None


def _signs_of(placed: ScriptCheck, checks: list[ScriptCheck], evidence: Evidence) -> dict[str, str]:
    """The red and green lines that can only be this check's."""
    signs = {}
    for family, marks in evidence.signs.items():
        sources = _sources(family, placed, checks)
        place = next((at for at, each in enumerate(sources) if each is placed), None)
        if place is None:
            continue
        if len(sources) == 1:
            signs[family] = marks
        elif placed.check.family and place < len(marks) and _each_sums_up_once(family, marks, sources, checks):
            signs[family] = marks[place]
    return signs


def _sources(family: str, placed: ScriptCheck, checks: list[ScriptCheck]) -> list[ScriptCheck]:
    """The checks that could have printed this family's lines."""
    sources = [each for each in checks if _prints(each.check, family)]
    if not sources and placed.alone and not placed.check.family and placed.check.kind != "test":
        return [placed]
    # `cargo test` builds too, and may fail where `cargo build` has passed.
    is_shared = _reports_each_build(family)
    return [each for each in sources if each.check.family == family or (is_shared and each.check.family)] or sources


def _reports_each_build(family: str) -> bool:
    return RUNNERS[family].kind == "build" and RUNNERS[family].green != NEVER


def _each_sums_up_once(family: str, marks: str, sources: list[ScriptCheck], checks: list[ScriptCheck]) -> bool:
    """Whether each run left one mark, so that the nth mark is the nth run's. An `&&` chain may stop early."""
    if _reports_each_build(family):
        return len(marks) == len(sources) or not ("r" in marks[:-1] or any(each.may_be_quiet for each in sources))
    if RUNNERS[family].per_package or RUNNERS[family].kind != "test":
        return False
    chained = all(checks.index(sources[0]) in each.needs for each in sources[1:])
    return len(marks) == len(sources) or (chained and len(marks) < len(sources))


def _prints(check: Check, family: str) -> bool:
    if check.family:
        return family in check.families
    if task_runner := PROGRAMS.get(check.runner.partition(" ")[0]):
        return family == FAMILIES[task_runner] or RUNNERS[family].kind == check.kind
    return check.kind in ("any", RUNNERS[family].kind) or RUNNERS[family].kind == "any"


def _proves_a_pass(family: str, check: Check, end_is_seen: bool) -> bool:
    """Whether a green line of this family proves that the whole check passed."""
    runner = RUNNERS[family]
    if check.family:
        return family == check.family and (end_is_seen or not runner.per_package)
    return end_is_seen and (runner.kind in (check.kind, "any") or check.kind == "any")


def _is_named_as_failed(placed: ScriptCheck, checks: list[ScriptCheck], evidence: Evidence) -> bool:
    if placed.check.family or not evidence.failed_tasks:
        return False
    task = placed.check.task.lstrip(":")
    named = any(name.lstrip(":") == task or name.startswith(task + ":") for name in evidence.failed_tasks)
    return placed.alone or (named and sum(each.check.task == placed.check.task for each in checks) == 1)
