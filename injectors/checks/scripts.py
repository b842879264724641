"""Finds the checks in a shell script, and how much the script's exit code and output can tell of each."""

import re

from msgspec import Struct

from injectors.checks.commands import Check, checks_of
from injectors.shell import Command, Commands, located
from injectors.text import excerpt

_MAX_CHECKS = 8
_MAX_COMMANDS = 60
_HARMLESS = frozenset(("cd", "pushd", "popd", "export", "echo", "printf", "set", "true", "source", ".", "sleep", "pwd"))
_KEEPS_THE_END = _HARMLESS | {"tail", "tee", "cat"}
_NOISE = re.compile(r"\^(?:\\s\*)?\$|\^?\\?\?|.{0,2}no test files.{0,2}|\^?=== RUN")  # What `grep -v` may safely drop.
_HEAD = re.compile(r"head(?: -(?:n ?)?(\d{1,6}))?")
_MAY_MUTE = re.compile(r">(?!&1)|(?<![&>])&(?!&)|timeout|tail .*\+|--output|\s-o\s")
_QUIETS = re.compile(r"(?:/dev/null|\s-q\b|--quiet).{0,300}(?:&&|;|\n)")
_STATUS = re.compile(r"\$\?|\$\{(?:PIPESTATUS\[0\]|pipestatus\[1\])\}")


class ScriptCheck(Struct, omit_defaults=True):
    """One check in a script, and what the script's exit code and output can prove about it."""

    check: Check
    needs: list[int] = []
    """The indexes of the earlier checks that must have passed for it to run."""
    surely_ran: bool = False
    """No command that is likely to fail precedes it in its `&&` chain."""
    zero_is_its: bool = False
    """If the script exits 0, this check passed."""
    error_is_its: bool = False
    """If the script exits with another code, this check failed."""
    alone: bool = False
    """No other command of the script could print a runner's lines."""
    end_is_seen: bool = False
    """No filter cuts off the end of its output."""
    may_be_quiet: bool = False
    """It may pass without a word, so that a later check's lines look like its own."""
    silence_is_its: bool = False
    """If the script prints nothing, this check printed nothing."""
    head: int = 0
    """The number of lines that `head` lets through, where that is its only filter."""
    status_echo: tuple[str, str] | None = None
    """The text before and after its exit code, where the script prints that, as in `echo "rc=$?"`."""
    success_echo: str = ""
    """What the script prints only if it passed, as in `&& echo fine`."""


def checks_in(script: str, commands: Commands, start: str, patterns: tuple[re.Pattern[str], ...]) -> list[ScriptCheck]:
    if not any(checks_of(command, "", patterns) for command in commands[:_MAX_COMMANDS]):
        return []  # Most scripts have none, and are spared the cost of following directories.
    found: list[tuple[int, Check]] = []
    stashed = False
    for at, (command, directory) in enumerate(located(commands[:_MAX_COMMANDS], start)):
        if command.bare[:2] == ("git", "stash"):  # What runs meanwhile checks other code than the agent's.
            stashed = not {"pop", "apply", "list", "show", "drop"}.intersection(command.words)
        elif not stashed:
            found += [(at, check) for check in checks_of(command, excerpt(directory, 200), patterns)]
    places = [at for at, _ in found[:_MAX_CHECKS]]
    checks = [_in_script(check, index, places, commands) for index, (_, check) in enumerate(found[:_MAX_CHECKS])]
    for placed in checks[:-1]:
        placed.may_be_quiet = not placed.end_is_seen or bool(_QUIETS.search(script))
    if len(checks) == 1 and checks[0].surely_ran and "2>&1" in script and not _MAY_MUTE.search(script):
        others = (*commands[: places[0]], *commands[places[0] + 1 :])
        checks[0].silence_is_its = all(each.program in ("cd", "head", "tail", "cat", "tee") for each in others)
    return checks


def _in_script(check: Check, index: int, places: list[int], commands: Commands) -> ScriptCheck:
    at = places[index]
    first, end = _span(commands, at)
    command, before, filters, after = commands[at], commands[first:at], commands[at + 1 : end + 1], commands[end + 1 :]
    certain = not command.masked and all(each.then != "||" for each in before)
    keeps_code = certain and _keeps_the_code(filters, commands[:at])
    is_shared, then = places.count(at) > 1, commands[end].then
    placed = ScriptCheck(check, head=_head(filters))
    if certain:
        placed.needs = _needs(places[:index], first, at, commands)
        placed.surely_ran = at not in places[:index] and _harmless(before)
    placed.zero_is_its = keeps_code and _stops_at_a_failure(then, after)
    placed.end_is_seen = then != "&" and all(map(_keeps_the_end, (*filters, *after) if command.writes_to else filters))
    if not is_shared:
        placed.error_is_its = placed.zero_is_its and placed.surely_ran and _harmless(after)
        placed.alone = _harmless((*commands[:at], *after))
        _note_echo(placed, then, after, keeps_code)
    return placed


def _span(commands: Commands, at: int) -> tuple[int, int]:
    """Where a command's chain begins, and where its pipe ends."""
    first = end = at
    while first and commands[first - 1].then in ("&&", "||", "|"):
        first -= 1
    while commands[end].then == "|" and end + 1 < len(commands):
        end += 1
    return first, end


def _needs(earlier: list[int], first: int, at: int, commands: Commands) -> list[int]:
    return [
        index
        for index, place in enumerate(earlier)
        if place >= first and (place == at or (commands[place].then == "&&" and not commands[place].masked))
    ]


def _keeps_the_code(filters: Commands, earlier: Commands) -> bool:
    pipefail = any(each.program == "set" and "pipefail" in each.words for each in earlier)
    return not filters or (pipefail and all(map(_keeps_the_end, filters)))


def _stops_at_a_failure(then: str, after: Commands) -> bool:
    return then in ("&&", "") and all(each.then in ("&&", "|", "") for each in after)


def _head(filters: Commands) -> int:
    if not filters or filters[-1].writes_to or not all(map(_keeps_the_end, filters[:-1])):
        return 0
    head = _HEAD.fullmatch(" ".join(filters[-1].words))
    return int(head[1] or 10) if head else 0


def _note_echo(placed: ScriptCheck, then: str, after: Commands, keeps_code: bool) -> None:
    if not after or after[0].program != "echo" or after[0].writes_to:
        return
    said = excerpt(" ".join(after[0].words[1:]), 80)
    status = _STATUS.search(said)
    if status and then in (";", "||") and placed.surely_ran and (keeps_code or status[0] != "$?"):
        placed.status_echo = (said[: status.start()], said[status.end() :])
    elif keeps_code and then == "&&" and not status:
        placed.success_echo = said


def _harmless(commands: Commands) -> bool:
    return all(command.program in _HARMLESS for command in commands)


def _keeps_the_end(command: Command) -> bool:
    if command.program not in ("grep", "egrep", "rg"):
        return command.program in _KEEPS_THE_END
    if "-v" in command.words:
        return all(_NOISE.fullmatch(word) for word in command.words[1:] if word not in ("-v", "-E", "-e"))
    return any(map(_names_failures, command.words))


def _names_failures(pattern: str) -> bool:
    return bool(re.search(r"(?:^|[|(^])(?:FAIL|test result)(?:$|\\?[|)])", pattern))
