"""The files that an edit tool's arguments, a patch or a shell script say are changed."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from injectors.shell import (
    Command,
    Commands,
    applies_a_patch,
    is_literal,
    located,
    removed_by,
    resolved,
    spells_out_its_text,
    written_by,
)

MAX_CHANGES = 500
_PATH_KEYS = (
    "file_path", "filePath", "filepath", "path", "notebook_path", "target_file", "relative_path", "absolute_path",
    "filename", "file_name", "file",
)  # fmt: skip
_PATCH_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): ([^\n]+)", re.M)
_DIFF_HEADER = re.compile(r"^--- (?:a/)?([^\t\n]++).*\n\+\+\+ (?:b/)?([^\t\n]+)", re.M)
_WRITES_A_FILE = re.compile(r"write_text\(|(?:write|append)FileSync\(|open\([^()\n]{1,200}, ?['\"][wa]['\"]")
_READS_A_FILE = re.compile(r"\.read(?:_text|lines|FileSync)?\(")
_QUOTED_FILE = re.compile(r"""['"]([\w./-]{1,200}\.[a-z]{1,5}|\.env)['"]""")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.[a-z]{1,5}(?![\w(])")
_SAYS_CHANGED = re.compile(r"\b(?:changed|edited|updated|modified|fixed|rewrote|refactored|added|created)\b", re.I)
_NEGATES = re.compile(r"\b(?:no|not|never|nothing|should|be)\b|n't", re.I)
_REPORT_CHARS = 20_000
_RARELY_FAILS = frozenset(("cd", "mkdir", "cat", "echo", "printf", "tee", "sed", "gsed"))


class Change(NamedTuple):
    path: str
    deleted: bool = False
    clears: bool = False
    """No change by itself: whatever was written at or under the path, which may be a pattern, is gone."""
    is_unseen: bool = False
    """The call does not spell the new text out, as `cp` and `sed -i` do not."""


def path_in(holder: Any) -> str:
    return text_under(_PATH_KEYS, holder) if isinstance(holder, dict) else ""


def text_under(keys: tuple[str, ...], holder: dict[str, Any]) -> str:
    for key in keys:
        if key in holder and isinstance(value := holder[key], str):
            return value
    return ""


def only_views(arguments: dict[str, Any]) -> bool:
    """An edit tool is asked to show a file, or to try an edit without making it."""
    looks = any(arguments.get(key) in ("view", "read", "list") for key in ("command", "action", "mode", "operation"))
    return looks or bool(arguments.get("dryRun") or arguments.get("dry_run"))


def changes_by_tool(name: str, given: Any) -> list[Change]:
    arguments: dict[str, Any] = given if isinstance(given, dict) else {"input": given}
    source, destination = arguments.get("source"), arguments.get("destination")
    if isinstance(source, str) and isinstance(destination, str):
        return [Change(source, deleted=True), Change(destination)]
    members = [each for value in arguments.values() if isinstance(value, list) for each in value[:MAX_CHANGES]]
    deletes = name.lower().endswith(("delete_file", "remove_file"))
    for holders in ([arguments], [*members, arguments.get("operation")]):
        if named := [(path, each) for each in holders if each and (path := path_in(each))]:
            return [Change(path, deletes or holder.get("type") == "delete_file") for path, holder in named]
    return [change for value in arguments.values() if isinstance(value, str) for change in changes_by_patch(value)]


def changes_by_shell(script: str, commands: Commands, start: str, *, ended: bool, failed: bool) -> Iterator[Change]:
    """A write must be certain. A removal need not be, since it only takes a name off the list."""
    surely_ran = len(commands) if ended else 0
    if failed:  # Only the plain writes with which it opens, as in `sed -i … && pytest`.
        surely_ran = len(list(takewhile(lambda command: command.program in _RARELY_FAILS, commands[:-1])))
    joint_before, is_spelled_out = "", False
    for at, (command, directory) in enumerate(located(commands, start)):
        is_certain = at < surely_ran and not command.masked and joint_before != "||"
        if command.program != "tee" or joint_before != "|":
            is_spelled_out = command.program == "tee" or spells_out_its_text(command)
        joint_before = command.then
        if command.elsewhere:
            continue
        if is_certain:
            patched = changes_by_patch(script) if applies_a_patch(command) else []
            for change in (*patched, *(Change(path, is_unseen=not is_spelled_out) for path in written_by(command))):
                if is_literal(whole := resolved(change.path, directory)):
                    yield change._replace(path=whole)
        if not failed or at <= surely_ran:
            yield from (Change(resolved(path, directory), clears=True) for path in removed_by(command))


def is_inline_program(command: Command) -> bool:
    """Its code stands in the script, as that of `python -c` and `node <<END` does."""
    return command.bare in (("python",), ("node",)) or command.bare[:2] == ("node", "-e")


def files_of_inline_program(script: str, *, reading: bool = False) -> list[str]:
    """The file that a program such as `python -c` writes or reads, where it names only one."""
    use = _READS_A_FILE if reading else _WRITES_A_FILE
    named = set(_QUOTED_FILE.findall(script)) if use.search(script) else set()
    return list(named) if len(named) == 1 else []


def files_reported_changed(report: str) -> list[str]:
    """Those that a sub-agent names beside a word such as "changed", or in a list under one."""
    found, is_change = [], False
    for line in filter(None, map(str.strip, report[:_REPORT_CHARS].splitlines())):
        is_change = bool(_SAYS_CHANGED.search(line) and not _NEGATES.search(line)) or (
            is_change and line[0] in "-*123456789"
        )
        if is_change:
            found += _FILE_NAME.findall(line)
    return found


def changes_by_patch(patch: str) -> list[Change]:
    changes: list[Change] = []
    for action, path in _PATCH_HEADER.findall(patch.replace("*** Begin Patch", "\n")):
        if action == "Move to" and changes:
            changes[-1] = changes[-1]._replace(deleted=True)
        changes.append(Change(path.strip(), action == "Delete File"))
    return changes or [
        Change(old, deleted=True) if new == "/dev/null" else Change(new) for old, new in _DIFF_HEADER.findall(patch)
    ]
