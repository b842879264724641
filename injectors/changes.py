"""Which files a call changed: by an edit tool, a patch, or a shell write whose path is certain."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from posixpath import splitext
from typing import Any, NamedTuple

from injectors.call_kinds import name_words
from injectors.events import ToolAnswered, ToolCalled
from injectors.places import directory_of, is_literal, located, resolved
from injectors.removals import MAY_REMOVE, removed_by
from injectors.shell import Command, commands_in, script_of

_MAX_CHANGES = 500
_MAX_PATH_CHARS = 300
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
_MAY_WRITE = re.compile(r"(?<!2)>(?!&| ?/dev/)|\b(?:tee|rm|mv|g?sed|perl|apply_?patch|patch|git apply)\b")
_IN_PLACE = re.compile(r"-[nErsp0]*i|--in-place")
_DID_NOT_WRITE = re.compile(
    r"^(?:g?sed|tee|mkdir|rm|mv):|^(?:cat|cd|\(eval\)|(?:/\w+)*/?(?:ba|z|da)?sh):.{0,300}"
    r"(?:o such file|denied|not permitted|Read-only|can't cd|cannot create|syntax error|parse error|unexpected EOF)",
    re.M,
)
_RARELY_FAILS = frozenset(("cd", "mkdir", "cat", "echo", "printf", "tee", "sed", "gsed"))


class Change(NamedTuple):
    path: str
    deleted: bool = False
    clears: bool = False
    """No change by itself: whatever was written at or under the path, which may be a pattern, is gone."""


def may_change_files(event: ToolAnswered) -> bool:
    """A cheap first look, true wherever `changes_of` could find one."""
    if _is_edit_tool(event.call.name[:128]):
        return event.outcome not in ("declined", "unknown", "running", "failed") and not event.failure
    if event.outcome == "declined" or (event.failure and (event.exit_code or 0) <= 0):
        return False
    script = script_of(event.call)
    return bool(MAY_REMOVE.search(script) or (_has_ended(event) and _MAY_WRITE.search(script)))


def changes_of(event: ToolAnswered, cwd: str) -> list[Change]:
    directory = directory_of(event.call, cwd)
    if _is_edit_tool(event.call.name[:128]):
        found = [Change(resolved(change.path, directory), change.deleted) for change in _by_tool(event.call)]
    elif _DID_NOT_WRITE.search(event.output[:2000]):
        return []
    else:
        found = list(_by_shell(event, directory))
    return [change for change in found[:_MAX_CHANGES] if 0 < len(change.path) <= _MAX_PATH_CHARS]


def _has_ended(event: ToolAnswered) -> bool:
    return event.outcome not in ("unknown", "running")


@lru_cache(maxsize=256)
def _is_edit_tool(name: str) -> bool:
    words = set(name_words(name))
    edits = words & _EDITS or {"apply", "diff"} <= words or ("file" in words and words & _EDITS_A_FILE)
    return bool(edits) and not words & _LOOKS and ("file" in words or not words & _NO_FILES)


def _by_tool(call: ToolCalled) -> list[Change]:
    arguments: dict[str, Any] = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    if _changes_nothing(arguments):
        return []
    source, destination = arguments.get("source"), arguments.get("destination")
    if isinstance(source, str) and isinstance(destination, str):
        return [Change(source, deleted=True), Change(destination)]
    members = [each for value in arguments.values() if isinstance(value, list) for each in value[:_MAX_CHANGES]]
    for holders in ([arguments], [*members, arguments.get("operation")]):
        if named := [Change(path, _deletes(call, each)) for each in holders if (path := _path_in(each))]:
            return named
    return [change for value in arguments.values() if isinstance(value, str) for change in _by_patch(value)]


def _changes_nothing(arguments: dict[str, Any]) -> bool:
    looks = any(arguments.get(key) in ("view", "read", "list") for key in ("command", "action", "mode", "operation"))
    return looks or bool(arguments.get("dryRun") or arguments.get("dry_run"))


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


def _by_shell(event: ToolAnswered, start: str) -> Iterator[Change]:
    """A write must be certain. A removal need not be, since it only takes a name off the list."""
    script = script_of(event.call)
    before, commands = "", commands_in(script)
    surely_ran = len(commands) if _has_ended(event) else 0
    if event.failure:  # Only the plain writes with which it opens, as in `sed -i … && pytest`.
        surely_ran = len(list(takewhile(lambda command: command.program in _RARELY_FAILS, commands[:-1])))
    for at, (command, directory) in enumerate(located(commands, start)):
        is_certain = at < surely_ran and not command.masked and before != "||"
        before = command.then
        if command.elsewhere:
            continue
        for change in _by_command(command, script) if is_certain else ():
            if is_literal(whole := resolved(change.path, directory)):
                yield Change(whole, change.deleted)
        if not event.failure or at <= surely_ran:
            yield from (Change(resolved(path, directory), clears=True) for path in removed_by(command))


def _by_command(command: Command, script: str) -> list[Change]:
    program, arguments = command.program, command.words[1:]
    if program in ("apply_patch", "applypatch", "patch") or command.words[:2] == ("git", "apply"):
        only_tries = {"--check", "--dry-run", "--stat", "--cached"}.intersection(arguments)
        return [] if only_tries else _by_patch(script.replace("*** Begin Patch", "\n"))
    if program == "mv" or command.words[:2] == ("git", "mv"):  # A last word without a suffix may be a folder.
        is_renamed = len(removed_by(command)) == 1 and splitext(arguments[-1])[1]
        return [Change(arguments[-1])] if is_renamed else []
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
