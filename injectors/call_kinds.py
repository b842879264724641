"""Whether a call evidently only looks, or evidently edits, going by its tool's name or its shell command."""

import re
from functools import lru_cache

from injectors.events import ToolCalled

_MAX_COMMAND_CHARS = 400  # Less than a stored call keeps, so that a call reads the same after a checkpoint.
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = {
    "get", "find", "look", "lookup", "search", "list", "fetch", "read", "query", "retrieve", "view", "show", "describe",
    "load", "track", "poll", "wait", "check", "inspect", "status", "details", "info",
}  # fmt: skip
_EDITING = {"edit", "editor", "multiedit", "write", "patch", "replace", "diff", "insert"}
_ACTING = {
    *_EDITING, "set", "update", "change", "create", "add", "delete", "remove", "send", "submit", "issue", "pay", "and",
    "or", "in", "out",
}  # fmt: skip
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_SEPARATOR = re.compile(r"&&|[;|\n]")
_LOOKING_COMMAND = re.compile(
    r"\s*+(?:$|(?:cd|ls|cat|head|tail|nl|wc|pwd|tree|grep|rg|which|sed -n|find(?!.* -(?:exec|delete))"
    r"|git (?:status|diff|log|show))(?:\s|$))"
)
_EDITING_COMMAND = re.compile(
    r"(?:^|[;&|]) {0,4}(?:sed -i|perl -p?i|(?:apply_)?patch\b|git apply|(?:cat|echo|printf)\b[^;&|>\n]{0,200}(?<!2)>>?+"
    r"(?! ?/dev/|&))",
    re.M,
)


@lru_cache(maxsize=256)
def _words(tool: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _NAME_WORD.findall(tool.rpartition("__")[2]))


def is_lookup(tool: str) -> bool:
    """The first verb decides: `get_issue` looks, and `update_status` does not. Nor does `check_out`."""
    words = _words(tool[:128])
    verb = next((word for word in words if word in _LOOKING or word in _ACTING), "")
    return verb in _LOOKING and not {"and", "or", *(("in", "out") if verb == "check" else ())}.intersection(words)


def command_of(call: ToolCalled) -> str:
    """The start of a shell tool's command, or nothing."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    command = arguments.get("command") or arguments.get("cmd")
    if not command and len(arguments) == 1 and {"bash", "shell", "terminal"}.intersection(_words(call.name[:128])):
        [command] = arguments.values()
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = " ".join(command[2:] if command[1:2] in (["-c"], ["-lc"]) else command)
    return command[:_MAX_COMMAND_CHARS] if isinstance(command, str) else ""


def only_looks(command: str) -> bool:
    if not 0 < len(command) < _MAX_COMMAND_CHARS:
        return False
    return all(_LOOKING_COMMAND.match(part) for part in _SEPARATOR.split(_QUOTED.sub("''", command)))


def edits(call: ToolCalled) -> bool:
    words, command = _words(call.name[:128]), command_of(call)
    if _EDITING.isdisjoint(words):
        return bool(command and _EDITING_COMMAND.search(_QUOTED.sub("''", command)))
    only_diffs = "diff" in words and "apply" not in words
    return not (only_diffs or command == "view" or is_lookup(call.name) or {"todo", "todos", "stdin"} & set(words))
