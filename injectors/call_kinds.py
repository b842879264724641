"""Whether a call evidently only looks, or evidently edits, going by its tool's name or its shell command."""

import re
from functools import lru_cache

from injectors.events import ToolCalled
from injectors.runners import wrappers
from injectors.shell import Command, commands_in, script_of

_MAX_COMMAND_CHARS = 400  # Less than a stored call keeps, so that a call reads the same after a checkpoint.
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = {
    "get", "find", "look", "lookup", "search", "list", "fetch", "read", "query", "retrieve", "view", "show", "describe",
    "load", "track", "poll", "wait", "check", "inspect", "status", "details", "info", "grep", "glob",
    "ls",
}  # fmt: skip
_SEARCHING = {"search", "find", "list", "grep", "glob", "ls", "query", "lookup", "retrieve"}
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
_PRINTING = {"cat", "head", "tail", "nl", "less", "more", "bat", "sed", "awk", "grep", "egrep", "rg", "jq", "zcat"}
_READING = {
    *_PRINTING, "cd", "ls", "wc", "pwd", "tree", "which", "find", "fd", "echo", "printf", "sleep", "sort", "uniq",
    "cut", "tr", "stat", "file", "du", "df", "ps", "pgrep", "diff", "cmp", "test", "[", "true", "set", "export",
    "date", "ping",
}  # fmt: skip
_MAY_NAME_A_LOG = re.compile(r"log|err|\.out")
_LOG = re.compile(r"[._](?:log|err|out)(?:\.\d+)?$|(?:^|/)logs?/")
_CTRL_C = re.compile(r"(?:\x03|\^C|C-c|\\u0003|\\x03)+\s*")
_READING_GIT = {"status", "diff", "log", "show", "grep", "blame", "ls-files", "rev-parse"}
_WRITING_FLAG = {
    "sed": re.compile(r"-[a-zA-Z]*i|--in-place"),
    "find": re.compile(r"-(?:exec|delete)"),
    "curl": re.compile(r"-[a-zA-Z]*[XdFToO]|--(?:request|data|json|form|upload|output)"),
}
_CHECKING = re.compile(
    r"(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|tsc|mypy|pyright|eslint|ruff|golangci-lint"
    r"|tests?|build|compile|lint|check|typecheck|vet|clippy|nextest)(?:[:_-].*)?"
)
_RUNS_EVERY_TARGET = re.compile(r"make|mvnw?|gradlew?")
_RUNNERS = re.compile(
    r"python[\d.]*|uv|poetry|npm|pnpm|yarn|bun|deno|go|cargo|dotnet|mvnw?|gradlew?|make|just|mise|bundle|mix|docker"
)


@lru_cache(maxsize=256)
def _words(tool: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _NAME_WORD.findall(tool.rpartition("__")[2]))


def is_lookup(tool: str) -> bool:
    """The first verb decides: `get_issue` looks, and `update_status` does not. Nor does `check_out`."""
    return _is_lookup(_words(tool[:128]))


@lru_cache(maxsize=256)
def _is_lookup(words: tuple[str, ...]) -> bool:
    verb = next((word for word in words if word in _LOOKING or word in _ACTING), "")
    return verb in _LOOKING and not {"and", "or", *(("in", "out") if verb == "check" else ())}.intersection(words)


def name_words(tool: str) -> tuple[str, ...]:
    return _words(tool[:128])


def searches(tool: str) -> bool:
    """Whether the tool searches or lists, so that it can come back with nothing."""
    return is_lookup(tool) and not _SEARCHING.isdisjoint(name_words(tool))


def unwrapped(command: Command) -> Command:
    """The command without `sudo`, `timeout 5` and their like, and without git's options before its subcommand."""
    command = command._replace(words=wrappers.unwrapped(command.words))
    while command.program == "git" and len(command.words) > 1 and command.words[1].startswith("-"):
        command = command._replace(words=("git", *command.words[3 if command.words[1] in ("-C", "-c") else 2 :]))
    return command


def is_read_only(command: Command) -> bool:
    program, arguments = command.program, command.words[1:]
    if command.writes_to or (program in _WRITING_FLAG and any(map(_WRITING_FLAG[program].match, arguments))):
        return False
    return program in _READING or program == "curl" or (program == "git" and not _READING_GIT.isdisjoint(arguments[:1]))


def only_prints(script: str) -> bool:
    """Whether a script merely shows files or history, so that what it prints is not about its own fate."""
    commands = list(map(unwrapped, commands_in(script)))
    return bool(commands) and all(
        (is_read_only(command) and command.program != "curl")
        or not {"logs", "--log", "--log-failed"}.isdisjoint(command.words)
        for command in commands
    )


def logs_shown(script: str) -> list[str]:
    """The names of the log files that a script prints, where it does nothing else."""
    if not _MAY_NAME_A_LOG.search(script) or not only_prints(script):
        return []
    printed = (word for each in map(unwrapped, commands_in(script)) if each.program in _PRINTING for word in each.words)
    return [word.rpartition("/")[2] for word in printed if _LOG.search(word)]


def interrupts(call: ToolCalled) -> bool:
    """Whether the call types Ctrl-C into a terminal."""
    values = call.arguments.values() if isinstance(call.arguments, dict) else ()
    return any(isinstance(value, str) and _CTRL_C.fullmatch(value) for value in values)


def may_have_changed_something(call: ToolCalled) -> bool:
    """False for a lookup, a read-only command, a test and a build: those are safe to repeat."""
    if script := script_of(call):
        return not all(is_read_only(each) or _checks(each) for each in map(unwrapped, commands_in(script)))
    method = call.arguments.get("method") if isinstance(call.arguments, dict) else None
    words = name_words(call.name)
    checks = _ACTING.isdisjoint(words) and any(map(_CHECKING.fullmatch, words[-1:]))
    return not (is_lookup(call.name) or checks or method in ("GET", "get", "HEAD"))


def _checks(command: Command) -> bool:
    if command.words == ("make",) or _CHECKING.fullmatch(command.program):
        return True
    targets = [word for word in command.words[1:] if not word.startswith("-") and word not in ("run", "exec")]
    if _RUNS_EVERY_TARGET.fullmatch(command.program):
        targets = [word for word in targets if "=" not in word and word != "clean" and not word.isdigit()]
    else:
        targets = targets[:1]
    return bool(_RUNNERS.fullmatch(command.program) and targets and all(map(_CHECKING.fullmatch, targets)))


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
