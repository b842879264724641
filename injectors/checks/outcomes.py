"""Decides how each check of a script ended, from the exit code and from what the output shows."""

import re
from typing import Literal, NamedTuple

from injectors.checks.commands import Check
from injectors.checks.forms import COMPILERS, FORMS, SILENT_WHEN_GREEN
from injectors.checks.output import Shown
from injectors.checks.scripts import Link

CheckOutcome = Literal["passed", "failed", "running", "unknown"]

_NOT_STARTED = (126, 127)
_INTERRUPTED = (124, 130, 137, 143)
_OWN_FORMS = {"mvn": "maven", "gradle": "gradle", "tox": "tox", "nox": "tox"}


class Ending(NamedTuple):
    outcome: CheckOutcome
    families: tuple[str, ...] = ()
    """The runners whose words showed it."""


def endings_of(links: list[Link], shown: Shown, code: int | None, output: str) -> list[Ending | None]:
    """One for each link: None where it is not known to have run."""
    endings = [_ending(link, links, shown, code, output) for link in links]
    for link, ending in zip(links, list(endings), strict=True):
        if ending and ending.outcome != "unknown":  # It ran, so those that it waited for passed.
            for needed in link.needs:
                if (earlier := endings[needed]) is None or earlier.outcome == "unknown":
                    endings[needed] = Ending("passed")
    return [
        ending if ending and (ending.outcome != "unknown" or _ran(link, endings, code)) else None
        for link, ending in zip(links, endings, strict=True)
    ]


def _ran(link: Link, endings: list[Ending | None], code: int | None) -> bool:
    needed = [endings[index] for index in link.needs]
    return link.surely_ran or (not code and all(each and each.outcome != "failed" for each in needed))


def _ending(link: Link, links: list[Link], shown: Shown, code: int | None, output: str) -> Ending | None:
    check = link.check
    signs = _signs_of(link, links, shown)
    red, green = _red_and_green(link, signs, shown)
    own = 0 if _passed_in_silence(link, shown, code) else _own_code(link, code, output)
    if not signs and _never_started(own, shown):
        return None
    if check.kind == "test" and shown.nothing_tested and not red and not green:
        return Ending("unknown")
    if own == 0:
        return _after_exit_0(signs, red)
    if red or _is_named_as_failed(link, links, shown):
        return Ending("failed", red)
    # A task may go on after its runner, so in a script that failed a green summary does not clear it.
    may_have_failed_later = not check.family and (code or "" in shown.failed_tasks)
    return _without_a_red_line(
        own, () if may_have_failed_later else green, may_not_have_run=check.doubtful and not signs
    )


def _red_and_green(link: Link, signs: dict[str, str], shown: Shown) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The families whose lines speak against the check, and those whose lines vouch for it."""
    end_is_seen = link.end_is_seen or shown.lines + 1 < link.head  # A client may trim a blank line.
    green = tuple(family for family in signs if "r" not in signs[family] and _vouches(family, link.check, end_is_seen))
    if link.check.family in green:  # After a runner's own green summary, a compiler's words are what a test printed.
        return (), green
    return tuple(family for family, marks in signs.items() if "r" in marks), green


def _never_started(own_code: int | None, shown: Shown) -> bool:
    return own_code in _NOT_STARTED or (shown.never_started and own_code != 0)


def _after_exit_0(signs: dict[str, str], red: tuple[str, ...]) -> Ending:
    red_tests = tuple(family for family in red if FORMS[family].kind == "test" and signs[family].endswith("r"))
    return Ending("failed", red_tests) if red_tests else Ending("passed", tuple(signs))


def _without_a_red_line(own_code: int | None, green: tuple[str, ...], *, may_not_have_run: bool) -> Ending | None:
    if own_code is not None and (own_code < 0 or own_code in _INTERRUPTED):
        return Ending("unknown")
    if may_not_have_run:
        return None
    if own_code is not None:
        return Ending("failed")
    return Ending("passed", green) if green else Ending("unknown")


def _passed_in_silence(link: Link, shown: Shown, code: int | None) -> bool:
    """`tsc | head` exits 0 either way, but tsc never fails without a word."""
    return code == 0 and link.silence_is_its and not shown.printed and link.check.family in SILENT_WHEN_GREEN


def _own_code(link: Link, code: int | None, output: str) -> int | None:
    """The check's own exit code, where that is known."""
    if link.status_echo:
        before, after = map(re.escape, link.status_echo)
        printed = set(re.findall(rf"^{before}(\d{{1,3}}){after}\r?$", output, re.M))
        if len(printed) == 1:
            return int(printed.pop())
    if link.success_echo and link.success_echo in output.splitlines():
        return 0
    return code if (link.zero_is_its if code == 0 else link.error_is_its) else None


def _signs_of(link: Link, links: list[Link], shown: Shown) -> dict[str, str]:
    """The red and green lines that can only be this check's."""
    signs = {}
    for family, marks in shown.signs.items():
        sources = _sources(family, link, links)
        place = next((at for at, each in enumerate(sources) if each is link), None)
        if place is None:
            continue
        if len(sources) == 1:
            signs[family] = marks
        elif link.check.family and place < len(marks) and _each_sums_up_once(family, marks, sources, links):
            signs[family] = marks[place]
    return signs


def _sources(family: str, link: Link, links: list[Link]) -> list[Link]:
    """The checks that could have printed this family's lines."""
    sources = [each for each in links if _prints(each.check, family)]
    if not sources and link.alone and not link.check.family and link.check.kind != "test":
        return [link]
    return [each for each in sources if each.check.family == family] or sources


def _each_sums_up_once(family: str, marks: str, sources: list[Link], links: list[Link]) -> bool:
    """Then the marks are the runs', in order. A chain may have stopped before its last."""
    if FORMS[family].piecemeal or FORMS[family].kind != "test":
        return False
    chained = all(links.index(sources[0]) in each.needs for each in sources[1:])
    return len(marks) == len(sources) or (chained and len(marks) < len(sources))


def _prints(check: Check, family: str) -> bool:
    if check.family:
        return family in (check.family, COMPILERS.get(check.family))
    if own := _OWN_FORMS.get(check.runner.partition(" ")[0]):
        return family == own or FORMS[family].kind == check.kind
    return check.kind in ("any", FORMS[family].kind) or FORMS[family].kind == "any"


def _vouches(family: str, check: Check, end_is_seen: bool) -> bool:
    """Whether a green line of this family speaks for the whole check."""
    form = FORMS[family]
    if check.family:
        return family == check.family and (end_is_seen or not form.piecemeal)
    return end_is_seen and (form.kind in (check.kind, "any") or check.kind == "any")


def _is_named_as_failed(link: Link, links: list[Link], shown: Shown) -> bool:
    if link.check.family or not shown.failed_tasks:
        return False
    task = link.check.task.lstrip(":")
    named = any(name.lstrip(":") == task or name.startswith(task + ":") for name in shown.failed_tasks)
    return link.alone or (named and sum(each.check.task == link.check.task for each in links) == 1)
