"""What one shell command does: whether it only looks, and which files it reads, writes or removes."""

import re
from posixpath import basename, join, splitext
from typing import Literal

from injectors.shell.parse import Command
from injectors.shell.paths import is_by_product, is_code, resolved

Effect = Literal["looks", "edits", "acts"]

PRINTERS = frozenset("cat head tail nl less more bat sed awk grep egrep rg jq zcat".split())
"""Programs whose output is a file's text."""

_READERS = PRINTERS | frozenset(
    "cd ls wc pwd tree which find fd echo printf sleep sort uniq cut tr stat file du df ps pgrep diff cmp test [ true "
    "set export date ping curl".split()
)
_READING_GIT = frozenset("status diff log show grep blame ls-files rev-parse".split())
_CHANGING = frozenset("tee cp mv rm unlink trash git sed gsed perl patch apply_patch applypatch".split())
_COPY_TEXT = ("cat", "echo", "printf")
_IN_PLACE = re.compile(r"-[nErspuzlw0]*i|--in-place")
# With one of these options, a program that reads does more than that.
_WRITING_OPTION = {
    "sed": _IN_PLACE,
    "find": re.compile(r"-(?:exec|delete)"),
    "curl": re.compile(r"-[a-zA-Z]*[XdFToO]|--(?:request|data|json|form|upload|output)"),
}
_TAKES_A_SCRIPT = re.compile(r"-[a-zE0]*[ef]|--expression|--file")
_ONLY_TRIES = frozenset(("--check", "--dry-run", "--stat", "--cached", "--diff"))
_SWAPPING_GIT = frozenset(("pull", "merge", "rebase", "cherry-pick", "revert"))
_COUNT_OR_RANGE = re.compile(r"[+\d][\d,;$pq ]*")
_FORMATS = re.compile(
    r"(?:black|isort|rustfmt|ruff format|(?:cargo|go|deno|terraform|dotnet|mix|dart) (?:fmt|format))(?!\S)"
    r"|(?:make|just|task|mise|npm|pnpm|yarn|bun) (?:run )?(?:fmt|format|lint:fix)(?!\S)"
    r"|(?:gofmt|gofumpt|goimports|prettier|clang-format|autopep8|yapf|shfmt) (?:.* )?-[wi](?!\S)"
    r"|.* --(?:fix|write)(?!\S)"
)


def effect_of(command: Command) -> Effect:
    return "looks" if is_read_only(command) else "edits" if is_edit(command) else "acts"


def is_edit(command: Command) -> bool:
    """It changes files in a way that the command spells out. To write a log or a program's output is no edit."""
    if not may_change_files(command) or not (command.program in _CHANGING or command.program in _COPY_TEXT):
        return False
    paths = [*written_by(command), *removed_by(command)]
    return applies_a_patch(command) or _edits_in_place(command) or not all(map(is_by_product, paths))


def changes_code(command: Command, *projects: str) -> bool:
    """A check that ran before it is out of date. Removing `dist` or `.cache` outdates none."""
    if swaps_the_tree(command) or applies_a_patch(command):
        return True
    paths = [*written_by(command), *(path for path in removed_by(command) if splitext(path)[1])]
    return is_edit(command) and any(is_code(path, *projects) for path in paths)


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


def spells_out_its_text(command: Command) -> bool:
    """What it writes stands in the script, as with `cat > a.py <<END`."""
    return command.program in ("echo", "printf") or (command.program == "cat" and not _operands(command))


def read_by(command: Command) -> list[str]:
    """The files whose text it prints, whole or in part."""
    if command.program == "sed":
        return [] if _edits_in_place(command) else _files_after_script(command.arguments)
    if command.program in ("cat", "head", "tail", "nl", "less", "more", "bat") or command.words[:2] == ("rtk", "read"):
        return [word for word in _operands(command) if not _COUNT_OR_RANGE.fullmatch(word)]
    return []


def written_by(command: Command) -> list[str]:
    """The files that it writes, from the directory in which it runs."""
    if command.program == "tee":
        return _operands(command)
    if command.program in ("cp", "mv") or command.bare[:2] == ("git", "mv"):
        return _destinations(command)
    return _files_after_script(command.arguments) if _edits_in_place(command) else list(command.writes_to)


def _destinations(command: Command) -> list[str]:
    """A last word without a suffix may be a file or a folder, so it is left out unless the command shows which."""
    *sources, last = _operands(command) or [""]
    if not sources or not {"-t", "-n", "--no-clobber"}.isdisjoint(command.arguments):
        return []
    if sources[1:] or last.endswith(("/", ".")):
        return [join(last, basename(source)) for source in sources if splitext(source)[1]]
    return [last] if splitext(last)[1] or basename(last).startswith(".") else []


def rewritten_by(command: Command) -> list[str]:
    """The files, folders and patterns that git, a formatter or a copy may rewrite. `*` is all of the directory."""
    if swaps_the_tree(command):
        return _restored(command) or ["*"]
    if command.program in ("cp", "mv", "rsync") and (operands := _operands(command)):
        return [] if _destinations(command) else [join(operands[-1], basename(operands[0])), operands[-1]]
    if formats(command):
        return [word.removesuffix("...") for word in _operands(command) if "/" in word or splitext(word)[1]] or ["*"]
    return written_by(command) if _edits_in_place(command) else []


def formats(command: Command) -> bool:
    """It is a formatter, or a linter that mends what it finds."""
    if is_read_only(command) or not _ONLY_TRIES.isdisjoint(command.arguments):
        return False
    return bool(_FORMATS.match(" ".join((command.program, *command.arguments[:20]))))


def _operands(command: Command) -> list[str]:
    words = command.arguments[1:] if command.program == "git" else command.arguments
    return [word for word in words if not word.startswith(("-", "/dev/", "<("))]


def _edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "gsed", "perl") and any(map(_IN_PLACE.match, command.arguments))


def _files_after_script(arguments: tuple[str, ...]) -> list[str]:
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
    if swaps_the_tree(command):
        is_from_another_commit = "--source" in "".join(words) or ("--" in words[2:] and words[1] != "HEAD")
        return ["*"] if "--hard" in words else [] if is_from_another_commit else _restored(command)
    match operands:
        case ["rm" | "unlink" | "trash", *paths] | ["worktree", "remove", *paths]:
            return paths
        case ["mv", *sources, _] if "-t" not in words:
            return sources
    return []


def _restored(command: Command) -> list[str]:
    """The paths that git puts back. Without `--`, a word that has no suffix is taken for a branch."""
    words = command.arguments
    if "--" in words:
        paths = list(words[words.index("--") + 1 :])
    elif words[0] == "checkout":
        paths = [word for word in _operands(command) if word.startswith(".") or splitext(word)[1][1:].isalpha()]
    else:
        paths = _operands(command) if words[0] == "restore" else []
    return ["*" if path == "." else path for path in paths]


def stashes(command: Command) -> int:
    """1 where git puts all changes aside, and -1 where it brings them back."""
    if command.bare[:2] != ("git", "stash") or "--" in command.words or not swaps_the_tree(command):
        return 0
    return 1 if {"pop", "apply"}.isdisjoint(command.words) else -1


def swaps_the_tree(command: Command) -> bool:
    """Whether git replaces the working tree's code, as a checkout or a pull does."""
    match command.arguments if command.program == "git" else ():
        case ("restore", "--staged", *_) | ("stash", "list" | "show" | "drop" | "clear", *_):
            return False
        case ("checkout" | "switch", "-b" | "-B" | "-c" | "-C", *_):
            return False
        case ("restore" | "checkout" | "switch", _, *_) | ("reset", "--hard", *_) | ("stash", *_):
            return True
        case (subcommand, *_):
            return subcommand in _SWAPPING_GIT
    return False
