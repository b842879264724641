"""Every path that a script may read, write or remove. For guards, which need more of them than the block names."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from posixpath import basename, join
from typing import Literal, NamedTuple

from injectors.calls.edits import changes_by_patch
from injectors.shell import (
    Command,
    Commands,
    UnknownWord,
    Words,
    applies_a_patch,
    located,
    read_by,
    removed_by,
    resolved,
    swaps_the_tree,
    written_by,
)

How = Literal["reads", "writes", "removes"]

_REMOVING = frozenset(("rm", "rmdir", "unlink", "shred", "trash", "trash-put", "rimraf", "del", "Remove-Item"))
_WRITING = frozenset(("touch", "truncate", "sponge", "ed", "ex", "vi", "vim", "nano"))
_COPYING = frozenset(("cp", "mv", "install", "ln", "rsync"))
_READING = frozenset("source . base64 xxd od hexdump strings tac sort uniq cut diff".split())
_SEARCHING = frozenset(("grep", "egrep", "rg", "awk", "jq"))
_OUTPUT_OPTION = {
    "curl": re.compile(r"-[a-zA-Z]*o|--output"),
    "wget": re.compile(r"-[a-zA-Z]*O"),
    "sort": re.compile("-o"),
}


class Touch(NamedTuple):
    path: str
    """From the agent's directory. It may hold the shell's patterns and expansions."""
    how: How


def touched_by(script: str, commands: Commands) -> Iterator[Touch]:
    found: list[str] = []
    for command, directory in located(commands, ""):
        if command.elsewhere:
            continue
        if command.words[:2] == ("git", "-C"):
            directory = "" if swaps_the_tree(command) else resolved("".join(command.words[2:3]), directory)
        operands = _operands(command.arguments)
        if command.program == "find":
            found = _found_by(command.arguments)
        removed = [each for path in _removed(command, operands, found) for each in _filled(path, found)]
        touched: dict[How, list[str]] = {
            "reads": _read(command, operands),
            "writes": [each for path in _written(command, operands, script) for each in _filled(path, found)],
            "removes": removed,
        }
        yield from (Touch(resolved(path, directory), how) for how, paths in touched.items() for path in paths)
        if command.program not in ("find", "xargs", "sudo", "grep", "sort", "head") and not removed:
            found = []


def _operands(words: Words) -> list[str]:
    end = words.index("--") if "--" in words else len(words)
    return [word for word in (*(w for w in words[:end] if not w.startswith("-")), *words[end + 1 :]) if word]


def _found_by(arguments: Words) -> list[str]:
    """A pattern for what `find` lists."""
    arguments = tuple(word for word in arguments if word not in ("-H", "-L", "-P"))
    names = [name for test, name in pairwise(arguments) if test in ("-name", "-iname")]
    folders = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments)) or ["."]
    return [join(folder, name) for folder in folders[:20] for name in names[:20] or ["*"]]


def _filled(path: str, found: list[str]) -> list[str]:
    """What `xargs` and `-exec` put in."""
    return found if found and isinstance(path, UnknownWord) and path in ("{}", "…") else [path]


def _removed(command: Command, operands: list[str], found: list[str]) -> list[str]:
    if command.program in _REMOVING:
        return operands
    if command.program == "find":
        return found if "-delete" in command.words else []
    if command.program == "rsync":
        return operands[-1:] if any(word.startswith("--del") for word in command.words) else []
    if command.bare[:2] == ("git", "clean"):
        return [] if {"-n", "--dry-run"} & set(command.words) else operands[1:] or ["*"]
    if command.bare[:2] == ("git", "worktree"):  # Git refuses to remove one that holds work.
        return []
    return removed_by(Command(command.bare, command.bare, command.program))


def _written(command: Command, operands: list[str], script: str) -> list[str]:
    paths, program, words = [*command.writes_to, *written_by(command)], command.program, command.arguments
    if program in _WRITING:
        paths += operands
    elif program in _COPYING and operands[1:]:
        target = words[words.index("-t") + 1] if "-t" in words[:-1] else operands[-1]
        paths += [target, *(join(target, basename(each)) for each in operands if each != target)]
    elif program == "dd":
        paths += [word[3:] for word in words if word.startswith("of=")]
    elif option := _OUTPUT_OPTION.get(program):
        paths += [path for word, path in pairwise(words) if option.fullmatch(word)]
    elif applies_a_patch(command):
        paths += [change.path for change in changes_by_patch(script.replace("*** Begin Patch", "\n"))]
    return [path for path in paths if not path.startswith("/dev/")]


def _read(command: Command, operands: list[str]) -> list[str]:
    paths = [*command.reads_from, *read_by(command)]
    if command.program in _READING:
        return paths + operands
    return paths + (operands[1:] if command.program in _SEARCHING else operands[:-1] * (command.program in _COPYING))
