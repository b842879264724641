"""A search that found nothing, and a command whose exit code 1 is an answer."""

import re
from typing import Any

from injectors.calls import Call
from injectors.results.json_value import inner_object, normalised, value_of
from injectors.results.signs import EDGE
from injectors.shell import Command, is_read_only
from injectors.text import NO_OUTPUT, languages

_MAX_CHARS = 400
_MAX_DEPTH = 2
_NOTHING_FOUND = re.compile(rf"\W{{0,3}}(?:{languages.NOTHING_FOUND})", re.I)
_COUNT_KEYS = {"count", "total", "totalcount", "totalresults", "totalhits", "numresults", "numfound", "matches", "hits"}
_ASIDES = {
    "query", "q", "pattern", "path", "status", "success", "ok", "code", "errcode", "msg", "errmsg", "message", "page",
    "pagesize", "perpage", "limit", "offset", "took", "requestid", "object", "responsetime",
}  # fmt: skip
_NOT_HITS = {"errors", "warnings"}

_GREPS = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "findstr", "pgrep", "pidof"}
_ANSWERING = {*_GREPS, "diff", "cmp", "[", "[[", "which", "type", "lsof", "printenv"}
_ANSWERING_GIT = {"grep", "check-ignore"}
_ANSWERING_GIT_FLAGS = {
    "diff": {"--exit-code", "--quiet", "--no-index"},
    "diff-index": {"--exit-code", "--quiet"},
    "merge-base": {"--is-ancestor"},
    "show-ref": {"--quiet", "-q"},
    "rev-parse": {"--quiet", "-q"},
    "config": {"--get", "--get-all", "--get-regexp", "get"},
}
_COMPLAINT = re.compile(
    r"^(?:(?:\S*/)?-?(?:(?:ba|z|da)?sh|\(eval\)|cd|fatal|error):(?!.* type: )|Traceback \(|usage: "
    r"|[\w./-]{1,60}: .*(?:No such file or directory|Permission denied|not found$(?<!: not found)))",
    re.M | re.I,
)


def found_nothing(output: str) -> bool:
    """Whether the whole result of a search says that it has no hits."""
    if len(output) > _MAX_CHARS:
        return False
    if output.startswith(("{", "[")) and (value := value_of(output)) is not None:
        return _holds_nothing(inner_object(value) or value)
    return "\n" not in output and bool(_NOTHING_FOUND.match(output))


def _holds_nothing(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, dict) or depth > _MAX_DEPTH:
        return bool(value == [])
    fields = {key: member for key, member in normalised(value).items() if key not in _ASIDES}
    none = {
        key
        for key, member in fields.items()
        if (key in _COUNT_KEYS and member == 0) or (key not in _NOT_HITS and _holds_nothing(member, depth + 1))
    }
    return bool(none) and not any(member for key, member in fields.items() if key not in none)


def exit_1_is_an_answer(call: Call, output: str) -> bool:
    """Whether the code came from grep, diff or their like, and not from a command before it that went wrong."""
    deciding = _deciding(call)
    answering = [index for index, command in enumerate(deciding) if _answers(command)]
    if not answering or _COMPLAINT.search(f"{output[:EDGE]}\n{output[-EDGE:]}"):
        return False
    # With no output, what follows the first question evidently never ran.
    suspects = deciding if output.strip() else deciding[: answering[0]]
    return all(_answers(command) or is_read_only(command) for command in suspects)


def grep_printed_nothing(call: Call, output: str) -> bool:
    """For the clients that give no exit code, or hide grep's."""
    if len(output) > _MAX_CHARS or not NO_OUTPUT.fullmatch(output) or not (deciding := _deciding(call)):
        return False
    last = deciding[-1]
    is_silenced = (
        last.writes_to or "/dev/null" in call.script or any(re.match(r"-\w*q|--q", word) for word in last.bare)
    )
    return last.program in _GREPS and not is_silenced and all(map(is_read_only, deciding))


def _deciding(call: Call) -> list[Command]:
    """The commands whose exit code can be the script's."""
    if call.script.endswith("…"):  # It was cut for storage.
        return []
    commands = call.commands
    flags = " ".join(word for command in commands if command.program == "set" for word in command.words)
    stops_early = flags and re.search(r" -[a-z]*e|errexit", flags)
    deciding: list[Command] = []
    for command in commands:
        if command.then in (";", "||", "&") and not stops_early:
            deciding = []
        elif command.then != "|" or "pipefail" in flags:
            deciding.append(command)
    return deciding


def _answers(command: Command) -> bool:
    name, *rest = command.arguments or ("",)
    if command.program == "test":
        return is_read_only(command)
    if command.program != "git":
        return command.program in _ANSWERING or (command.program == "command" and name in ("-v", "-V"))
    reads_a_setting = name == "config" and len([word for word in rest if word not in ("--global", "--local")]) == 1
    return name in _ANSWERING_GIT or reads_a_setting or not _ANSWERING_GIT_FLAGS.get(name, set()).isdisjoint(rest)
