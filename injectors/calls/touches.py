"""Every path that a script may read, write or remove. For guards, which need more of them than the block names."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise, takewhile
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
    rewritten_by,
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
_LOOP = re.compile(r"\bfor (\w{1,40}) in ([\w ./*?~+-]{1,2000})[;\n]")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_HERE = re.compile(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_MAX_VALUES = 20
_MAX_PATHS = 2000


class Touch(NamedTuple):
    path: str
    """From the agent's directory. It may hold the shell's patterns and expansions."""
    how: How


def with_directories(commands: Commands, start: str) -> Iterator[tuple[Command, str]]:
    """As `located`, and with the directory that a command is told to work in."""
    for command, directory in located(commands, start):
        if command.words[1:2] == ("-C",) and command.words[0] in ("git", "env"):
            directory = resolved("".join(command.words[2:3]), directory)
        yield command, directory


def touched_by(script: str, commands: Commands) -> list[Touch]:
    """Past a limit, the rest stands as the removal of a path that is not known."""
    touched = list(islice(_touched_by(script, commands), _MAX_PATHS + 1))
    return touched if len(touched) <= _MAX_PATHS else [*touched, Touch("$MORE", "removes")]


def _touched_by(script: str, commands: Commands) -> Iterator[Touch]:
    found: list[str] = []
    patched = cache(lambda: [each.path for each in changes_by_patch(script.replace("*** Begin Patch", "\n"))])
    values = _loop_values(script) if "for " in script else {}
    for command, directory in with_directories(commands, ""):
        if command.elsewhere:
            continue
        operands = _operands(command.arguments)
        if command.program == "find":
            found = _found_by(command.arguments)
        removed = _removed(command, operands, found)
        touched: dict[How, list[str]] = {
            "reads": _read(command, operands),
            "writes": _written(command, operands, patched),
            "removes": removed,
        }
        for how, paths in touched.items():
            for path in paths:
                yield from (Touch(resolved(each, directory), how) for each in _filled(path, found, values))
        if command.program not in ("find", "xargs", "sudo", "grep", "sort", "head") and not removed:
            found = []


def _loop_values(script: str) -> dict[str, list[str]]:
    """By variable, the plain words that its one `for` goes through."""
    loops = _LOOP.findall(script)[:_MAX_VALUES]
    return {
        name: words.split()
        for name, words in loops
        if len(words.split()) <= _MAX_VALUES
        and len(re.findall(rf"\b(?:for|read\b[^;\n]{{0,40}}) {name}\b|\b{name}=", script)) == 1
    }


def _operands(words: Words) -> list[str]:
    end = words.index("--") if "--" in words else len(words)
    return [word for word in (*(w for w in words[:end] if not w.startswith("-")), *words[end + 1 :]) if word]


def _found_by(arguments: Words) -> list[str]:
    """A pattern for what `find` lists."""
    arguments = tuple(word for word in arguments if word not in ("-H", "-L", "-P"))
    names = [name for test, name in pairwise(arguments) if test in ("-name", "-iname")]
    folders = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments)) or ["."]
    return [join(folder, name) for folder in folders[:_MAX_VALUES] for name in names[:_MAX_VALUES] or ["*"]]


def _filled(path: str, found: list[str], values: dict[str, list[str]]) -> list[str]:
    """With what `xargs`, `-exec` or a loop puts in."""
    if not isinstance(path, UnknownWord):
        return [path]
    if found and path in ("{}", "…"):
        return found
    if (variable := _VARIABLE.search(path)) and variable[1] in values:
        return [path.replace(variable[0], value) for value in values[variable[1]]]
    return [_HERE.sub(".", path)]


def _removed(command: Command, operands: list[str], found: list[str]) -> list[str]:
    if command.program in _REMOVING:
        return operands
    if command.program == "find":
        return found if "-delete" in command.words else []
    if command.program == "rsync":
        return operands[-1:] if any(word.startswith("--del") for word in command.words) else []
    if command.bare[:2] == ("git", "clean"):
        return [] if {"-n", "--dry-run"} & set(command.words) else operands[1:] or ["*"]
    is_moved = command.program == "mv" or command.bare[:2] in (("git", "mv"), ("git", "rm"))
    return removed_by(Command(command.bare, command.bare, command.program)) if is_moved else []


def _written(command: Command, operands: list[str], patched: Callable[[], list[str]]) -> list[str]:
    paths, program, words = [*command.writes_to, *written_by(command)], command.program, command.arguments
    if program in _WRITING:
        paths += operands
    elif program in _COPYING and operands[1:]:
        target = words[words.index("-t") + 1] if "-t" in words[:-1] else operands[-1]
        may_be_a_folder = operands[2:] or target.endswith(("/", ".", "~")) or "-t" in words
        paths += [target, *(join(target, basename(each)) for each in operands if may_be_a_folder and each != target)]
    elif swaps_the_tree(command):
        paths += rewritten_by(command)
    elif program == "dd":
        paths += [word[3:] for word in words if word.startswith("of=")]
    elif option := _OUTPUT_OPTION.get(program):
        paths += [path for word, path in pairwise(words) if option.fullmatch(word)]
    elif applies_a_patch(command):
        paths += patched()
    return [path for path in paths if not path.startswith("/dev/")]


def _read(command: Command, operands: list[str]) -> list[str]:
    paths = [*command.reads_from, *read_by(command)]
    if command.program in _READING:
        return paths + operands
    return paths + (operands[1:] if command.program in _SEARCHING else operands[:-1] * (command.program in _COPYING))
