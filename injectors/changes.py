"""Which files a call changed: by an edit tool, a patch, or a shell write whose path is certain."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from injectors.events import ToolAnswered, ToolCalled
from injectors.places import directory_of, is_literal, located, resolved
from injectors.shell import Command, commands_in, script_of

_MAX_CHANGES = 500
_MAX_PATH_CHARS = 300
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_EDITS = frozenset(("edit", "editor", "multiedit", "write", "patch", "replace", "insert"))
_EDITS_A_FILE = frozenset(("create", "save", "append", "update", "modify", "overwrite", "delete", "remove", "move"))
_LOOKS = frozenset(("read", "get", "view", "list", "show", "preview", "stdin", "memory"))
_NO_FILES = frozenset(("http", "api", "request", "query", "vault", "secret"))  # Their `path` is another kind.
_PATH_KEYS = (
    "file_path", "filePath", "filepath", "path", "notebook_path", "target_file", "relative_path", "absolute_path",
    "filename", "file_name", "file",
)  # fmt: skip
_PATCH_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): ([^\n]+)", re.M)
_DIFF_HEADER = re.compile(r"^--- (?:a/)?([^\t\n]++).*\n\+\+\+ (?:b/)?([^\t\n]+)", re.M)
_MAY_WRITE = re.compile(r"(?<!2)>(?!&| ?/dev/)|\b(?:tee|rm|g?sed|perl|apply_?patch|patch|git apply)\b")
_IN_PLACE = re.compile(r"-[nErsp0]*i|--in-place")
_DID_NOT_WRITE = re.compile(
    r"^(?:g?sed|tee|mkdir|rm):|^(?:cat|cd|\(eval\)|(?:/\w+)*/?(?:ba|z|da)?sh):.{0,300}"
    r"(?:o such file|denied|not permitted|Read-only|can't cd|cannot create|syntax error|parse error|unexpected EOF)",
    re.M,
)
_RARELY_FAILS = frozenset(("cd", "mkdir", "cat", "echo", "printf", "tee", "sed", "gsed"))


class Change(NamedTuple):
    path: str
    deleted: bool = False


def may_change_files(event: ToolAnswered) -> bool:
    """A cheap first look, true wherever `changes_of` could find one."""
    if event.outcome in ("declined", "unknown", "running"):
        return False
    if _is_edit_tool(event.call.name[:128]):
        return event.outcome != "failed" and not event.failure
    ran = not event.failure or (event.exit_code or 0) > 0
    return ran and bool(_MAY_WRITE.search(script_of(event.call)))


def changes_of(event: ToolAnswered, cwd: str) -> list[Change]:
    directory = directory_of(event.call, cwd)
    if _is_edit_tool(event.call.name[:128]):
        found = [Change(resolved(path, directory), deleted) for path, deleted in _by_tool(event.call)]
    elif _DID_NOT_WRITE.search(event.output[:2000]):
        return []
    else:
        found = list(_by_shell(script_of(event.call), directory, bool(event.failure)))
    return [change for change in found[:_MAX_CHANGES] if 0 < len(change.path) <= _MAX_PATH_CHARS]


@lru_cache(maxsize=256)
def _is_edit_tool(name: str) -> bool:
    words = {word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2])}
    edits = words & _EDITS or {"apply", "diff"} <= words or ("file" in words and words & _EDITS_A_FILE)
    return bool(edits) and not words & _LOOKS and ("file" in words or not words & _NO_FILES)


def _by_tool(call: ToolCalled) -> list[Change]:
    arguments: dict[str, Any] = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    looks = any(arguments.get(key) in ("view", "read", "list") for key in ("command", "action", "mode", "operation"))
    if looks or arguments.get("dryRun") or arguments.get("dry_run"):
        return []
    source, destination = arguments.get("source"), arguments.get("destination")
    if isinstance(source, str) and isinstance(destination, str):
        return [Change(source, deleted=True), Change(destination)]
    members = [each for value in arguments.values() if isinstance(value, list) for each in value[:_MAX_CHANGES]]
    for holders in ([arguments], [*members, arguments.get("operation")]):
        if named := [Change(path, _deletes(call, each)) for each in holders if (path := _path_in(each))]:
            return named
    return [change for value in arguments.values() if isinstance(value, str) for change in _by_patch(value)]


def _path_in(holder: Any) -> str:
    keys = _PATH_KEYS if isinstance(holder, dict) else ()
    return next((value for key in keys if isinstance(value := holder.get(key), str)), "")


def _deletes(call: ToolCalled, holder: Any) -> bool:
    return holder.get("type") == "delete_file" or call.name.lower().endswith(("delete_file", "remove_file"))


def _by_patch(patch: str) -> list[Change]:
    changes: list[Change] = []
    for action, path in _PATCH_HEADER.findall(patch):
        if action == "Move to" and changes:
            changes[-1] = changes[-1]._replace(deleted=True)
        changes.append(Change(path.strip(), action == "Delete File"))
    return changes or [
        Change(old, deleted=True) if new == "/dev/null" else Change(new) for old, new in _DIFF_HEADER.findall(patch)
    ]


def _by_shell(script: str, start: str, failed: bool) -> Iterator[Change]:
    before, commands = "", commands_in(script)
    if failed:  # Only the plain writes with which it opens surely ran, as in `sed -i … && pytest`.
        commands = tuple(takewhile(lambda command: command.program in _RARELY_FAILS, commands[:-1]))
    for command, directory in located(commands, start):
        if not command.masked and before != "||":
            for path, deleted in _by_command(command, script):
                if is_literal(whole := resolved(path, directory)):
                    yield Change(whole, deleted)
        before = command.then


def _by_command(command: Command, script: str) -> list[Change]:
    program, arguments = command.program, command.words[1:]
    if program in ("apply_patch", "applypatch", "patch") or command.words[:2] == ("git", "apply"):
        only_tries = {"--check", "--dry-run", "--stat", "--cached"}.intersection(arguments)
        return [] if only_tries else _by_patch(script.replace("*** Begin Patch", "\n"))
    if program == "rm" and not any(word.startswith("-") for word in arguments):  # With `-f` there may have been none.
        return [Change(word, deleted=True) for word in arguments]
    return [Change(path) for path in _written_by(command)]


def _written_by(command: Command) -> list[str]:
    program, arguments = command.program, command.words[1:]
    if program in ("cat", "echo", "printf"):
        return list(command.writes_to)
    if program == "tee":
        return [word for word in arguments if not word.startswith(("-", "/dev/"))]
    if program in ("sed", "gsed", "perl") and any(_IN_PLACE.match(word) for word in arguments):
        return _edited_in_place(arguments)
    return []


def _edited_in_place(arguments: tuple[str, ...]) -> list[str]:
    """The operands of sed or perl, without the script and the suffix for a backup."""
    operands, has_script = [], False
    words = iter(arguments)
    for word in words:
        if re.fullmatch(r"-[a-zE0]*[ef]|--expression|--file", word):
            has_script = bool(next(words, ""))
        elif word.startswith("-"):
            has_script = has_script or word.startswith("--expression=")
        elif word not in ("", "''", ".bak"):
            operands.append(word)
    return operands if has_script else operands[1:]
