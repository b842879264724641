"""What one shell command does: whether it only looks, and which files it writes or removes."""

import re
from posixpath import splitext
from typing import Literal

from injectors.shell.parse import Command
from injectors.shell.paths import is_by_product, resolved

Effect = Literal["looks", "edits", "acts"]

PRINTERS = frozenset("cat head tail nl less more bat sed awk grep egrep rg jq zcat".split())
"""Programs whose output is a file's text."""

_READERS = PRINTERS | frozenset(
    "cd ls wc pwd tree which find fd echo printf sleep sort uniq cut tr stat file du df ps pgrep diff cmp test [ true "
    "set export date ping curl".split()
)
_READING_GIT = frozenset("status diff log show grep blame ls-files rev-parse".split())
_CHANGING = frozenset("tee mv rm unlink trash git sed gsed perl patch apply_patch applypatch".split())
_IN_PLACE = re.compile(r"-[nErspuzlw0]*i|--in-place")
# With one of these options, a program that reads does more than that.
_WRITING_OPTION = {
    "sed": _IN_PLACE,
    "find": re.compile(r"-(?:exec|delete)"),
    "curl": re.compile(r"-[a-zA-Z]*[XdFToO]|--(?:request|data|json|form|upload|output)"),
}
_TAKES_A_SCRIPT = re.compile(r"-[a-zE0]*[ef]|--expression|--file")
_ONLY_TRIES = frozenset(("--check", "--dry-run", "--stat", "--cached"))
_SWAPPING_GIT = frozenset(("pull", "merge", "rebase", "cherry-pick", "revert"))


def effect_of(command: Command) -> Effect:
    return "looks" if is_read_only(command) else "edits" if is_edit(command) else "acts"


def is_edit(command: Command) -> bool:
    """It changes files in a way that the command spells out. Writing a log is no edit."""
    if not may_change_files(command):
        return False
    paths = [*written_by(command), *removed_by(command)]
    return applies_a_patch(command) or _edits_in_place(command) or not all(map(is_by_product, paths))


def may_change_files(command: Command) -> bool:
    """False where no function below would find a path or a patch in it."""
    return bool(command.writes_to) or (command.program in _CHANGING and not is_read_only(command))


def is_read_only(command: Command) -> bool:
    program = command.program
    if command.writes_to or (
        program in _WRITING_OPTION and any(map(_WRITING_OPTION[program].match, command.arguments))
    ):
        return False
    if program == "test":  # `bin/test` is a project's test runner.
        return command.bare[0] in ("test", "/usr/bin/test")
    return program in _READERS or (program == "git" and not _READING_GIT.isdisjoint(command.arguments[:1]))


def applies_a_patch(command: Command) -> bool:
    is_patch = command.program in ("apply_patch", "applypatch", "patch") or command.bare[:2] == ("git", "apply")
    return is_patch and _ONLY_TRIES.isdisjoint(command.arguments)


def written_by(command: Command) -> list[str]:
    """The files that get content from the command's own words, from the directory in which it runs."""
    program, arguments = command.program, command.arguments
    if program in ("cat", "echo", "printf"):
        return list(command.writes_to)
    if program == "tee":
        return [word for word in arguments if not word.startswith(("-", "/dev/"))]
    if program == "mv" or command.bare[:2] == ("git", "mv"):  # A last word without a suffix may be a folder.
        is_renamed = len(removed_by(command)) == 1 and splitext(arguments[-1])[1]
        return [arguments[-1]] if is_renamed else []
    return _edited_in_place(arguments) if _edits_in_place(command) else []


def _edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "gsed", "perl") and any(map(_IN_PLACE.match, command.arguments))


def _edited_in_place(arguments: tuple[str, ...]) -> list[str]:
    """The operands of sed or perl, without the script and the suffix for a backup."""
    operands, has_script = [], False
    words = iter(arguments)
    for word in words:
        if _TAKES_A_SCRIPT.fullmatch(word):
            has_script = bool(next(words, ""))
        elif word.startswith("-"):
            has_script = has_script or word.startswith("--expression=")
        elif word not in ("", "''", ".bak"):
            operands.append(word)
    return operands if has_script else operands[1:]


def removed_by(command: Command) -> list[str]:
    """The files, folders and patterns that it clears away, or puts back as git has them."""
    if command.program not in ("git", "rm", "unlink", "trash", "mv"):
        return []
    start = "".join(command.words[2:3]) if command.words[:2] == ("git", "-C") else ""
    return [resolved(path, start) or "." for path in _operands_removed(command)]


def _operands_removed(command: Command) -> list[str]:
    words = command.arguments if command.program == "git" else (command.program, *command.arguments)
    operands = [word for word in words if not word.startswith("-")]
    if "-n" in words or not _ONLY_TRIES.isdisjoint(words):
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


def swaps_the_tree(command: Command) -> bool:
    """Whether git replaces the working tree's code, as a checkout or a pull does."""
    match command.arguments if command.program == "git" else ():
        case ("restore", "--staged", *_) | ("stash", "list" | "show", *_):
            return False
        case ("checkout" | "switch", "-b" | "-B" | "-c" | "-C", *_):
            return False
        case ("restore" | "checkout" | "switch", _, *_) | ("reset", "--hard", *_) | ("stash", *_):
            return True
        case (subcommand, *_):
            return subcommand in _SWAPPING_GIT
    return False
