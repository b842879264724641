"""The paths that a shell command clears away, or puts back as git has them, if anything is there."""

import re
from fnmatch import fnmatchcase
from posixpath import splitext

from injectors.call_kinds import unwrapped
from injectors.places import is_within, resolved
from injectors.shell import Command

MAY_REMOVE = re.compile(r"\b(?:rm|mv|unlink|trash|worktree remove|restore|checkout(?= -- ))\b")

_ONLY_TRIES = frozenset(("--cached", "--dry-run", "-n"))
_MAX_WILDCARDS = 4


def removed_by(command: Command) -> list[str]:
    """Files, folders and patterns, from the directory in which the command starts."""
    start = "".join(command.words[2:3]) if command.words[:2] == ("git", "-C") else ""
    return [resolved(path, start) or "." for path in _operands_removed(unwrapped(command))]


def _operands_removed(command: Command) -> list[str]:
    words = command.words[1:] if command.program == "git" else (command.program, *command.words[1:])
    operands = [word for word in words if not word.startswith("-")]
    if not _ONLY_TRIES.isdisjoint(words):
        return []
    if command.program == "git" and (words[:2] == ("checkout", "--") or words[:1] == ("restore",)):
        # Only files, and from no other commit: a folder may also hold new ones, which stay.
        has_options = any(word.startswith("-") and word != "--" for word in words)
        return [] if has_options else [path for path in operands[1:] if splitext(path)[1]]
    match operands:
        case ["rm" | "unlink" | "trash", *paths] | ["worktree", "remove", *paths]:
            return paths
        case ["mv", *sources, _] if "-t" not in words:
            return sources
    return []


def takes_away(removed: str, path: str) -> bool:
    """Whether the path is what was removed, lies in it, or matches it as the shell would."""
    if is_within(path, removed):
        return True
    wanted, parts = removed.split("/"), path.split("/")
    if not 0 < removed.count("*") <= _MAX_WILDCARDS or len(parts) < len(wanted):
        return False
    return all(map(fnmatchcase, parts, wanted))
