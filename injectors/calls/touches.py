"""Every path that a script may read, write or remove. For guards, which need more of them than the block names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from posixpath import basename, join
from typing import Literal, NamedTuple

from injectors.calls.edits import changes_by_patch, files_of_inline_program, is_inline_program
from injectors.shell import (
    Command,
    Commands,
    UnknownWord,
    Words,
    applies_a_patch,
    command_of,
    is_read_only,
    located,
    may_change_files,
    read_by,
    removed_by,
    resolved,
    rewritten_by,
    swaps_the_tree,
    written_by,
)

How = Literal["reads", "writes", "removes"]

_REMOVING = frozenset("rm rmdir unlink shred srm trash trash-put rimraf del del-cli rd Remove-Item".split())
_COMPRESSING = frozenset(("gzip", "bzip2", "xz"))  # They remove what they have packed.
_MAY_REMOVE = _REMOVING | _COMPRESSING | {"find", "rsync", "mv", "git"}
_WRITING = frozenset("touch truncate sponge ed ex vi vim nvim nano dos2unix Set-Content Add-Content Out-File".split())
_COPYING = frozenset(("cp", "mv", "install", "ln", "rsync", "scp"))
_EDITING_IN_PLACE = frozenset(("awk", "gawk", "yq", "ruby"))  # With `-i`.
# All their operands are files. Of any other program's, only those that look like a path are taken for one.
_READING = frozenset("source . base64 xxd od hexdump strings tac sort uniq cut diff wc tar zip 7z".split())
_SEARCHING = frozenset(("grep", "egrep", "rg", "ag", "awk", "jq", "yq"))
_READING_NOTHING = _REMOVING | frozenset(
    "ls stat test [ [[ echo printf cd pushd find fd du tree which basename dirname realpath readlink mkdir chmod chown "
    "export local declare unset touch truncate tee sponge sed".split()
)
_READING_GIT = frozenset("show diff log blame grep cat-file archive".split())
_LOOKS_LIKE_A_PATH = re.compile(r"(?!.*://)(?:[^/\s]*[=@:])?([^\s./]*[./]\S*)")  # Also in `f=@a.txt` and `HEAD:a.txt`.
_LEAVES_OUT = ("--exclude", "--exclude-dir", "--ignore")
_NAMES_THE_OUTPUT = re.compile(r"-o|--?out(?:put)?(?:-?file|-document)?")
_OWN_OUTPUT_OPTION = {
    "curl": re.compile(r"-[a-zA-Z]*o|--output"),
    "wget": re.compile(r"-[a-zA-Z]*O|--output-document"),
    "sort": _NAMES_THE_OUTPUT,
    "unzip": re.compile("-d"),
}
_LOOP = re.compile(r"\bfor (\w{1,40}) in ([\w ./*?~+-]{1,2000})[;\n]")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_HERE = re.compile(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_MAX_VALUES = 20
_MAX_PATHS = 2000
_MAX_PATH_CHARS = 300


class Touch(NamedTuple):
    path: str
    """From the agent's directory. It may hold the shell's patterns and expansions."""
    how: How


class _Arguments(NamedTuple):
    operands: list[str]
    values: list[str]
    """Those of options that are written as `--name=value`."""
    outputs: list[str]


def with_directories(commands: Commands, start: str) -> Iterator[tuple[Command, str]]:
    """As `located`, and with the directory that a command is told to work in."""
    for command, directory in located(commands, start):
        words = command.words
        if "-C" in words[:-1] and (words[:2] in (("git", "-C"), ("env", "-C")) or command.program == "tar"):
            directory = resolved(words[words.index("-C") + 1], directory)
        yield command, directory


def names_all_it_touches(command: Command) -> bool:
    """False where it may take a folder with all that is in it."""
    return command.program not in _MAY_REMOVE or is_read_only(command)


def touched_by(script: str, commands: Commands, start: str) -> list[Touch]:
    """Past a limit, the rest stands as the removal of a path that is not known."""
    touched = list(islice(_touched_by(script, commands, start), _MAX_PATHS + 1))
    return touched if len(touched) <= _MAX_PATHS else [*touched, Touch("$MORE", "removes")]


def _touched_by(script: str, commands: Commands, start: str) -> Iterator[Touch]:
    found: list[str] = []
    values = _loop_values(script) if "for " in script else {}
    for command, directory in with_directories(commands, start):
        if command.elsewhere:
            continue
        arguments = _arguments(command)
        if command.program == "find":
            found = _found_by(command.arguments)
        removed = _removed(command, arguments.operands, found)
        touched: dict[How, list[str]] = {
            "reads": _read(command, arguments),
            "writes": _written(command, arguments, script),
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


def _arguments(command: Command) -> _Arguments:
    words, arguments = command.arguments, _Arguments([], [], [])
    if command.program == "zip" and "-x" in words:  # What follows is left out.
        words = words[: words.index("-x")]
    end = words.index("--") if "--" in words else len(words)
    output = _OWN_OUTPUT_OPTION.get(command.program) or (None if is_read_only(command) else _NAMES_THE_OUTPUT)
    for option, word in pairwise(("", *words[:end])):
        kept_in = arguments.operands
        if word.startswith("-"):
            option, _, value = word.partition("=")
            word, kept_in = type(word)(value), arguments.values
        if word and option not in _LEAVES_OUT:
            (arguments.outputs if output and output.fullmatch(option) else kept_in).append(word)
    arguments.operands.extend(filter(None, words[end + 1 :]))
    return arguments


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
    program, words = command.program, command.arguments
    if program in _REMOVING:
        return operands
    if program in _COMPRESSING:
        return [] if any(re.match(r"-\w*[ckltd]|--(?:keep|stdout)", word) for word in words) else operands
    if program == "find":
        return found if "-delete" in words else []
    if program == "rsync":
        sources = operands[:-1] if "--remove-source-files" in words else []
        return sources + (operands[-1:] if any(word.startswith("--del") for word in words) else [])
    if command.bare[:2] == ("git", "clean"):
        return _cleaned(words, operands[1:])
    is_moved = program == "mv" or command.bare[:2] in (("git", "mv"), ("git", "rm"))
    return removed_by(command_of(command.bare)) if is_moved else []


def _cleaned(words: Words, paths: list[str]) -> list[str]:
    """With `-x`, git clears away the files that it ignores too, such as `.env`."""
    letters = "".join(word for word in words if re.fullmatch(r"-\w+", word))
    if "n" in letters or "--dry-run" in words:
        return []
    kept = [path for option, path in pairwise(words) if option == "-e"]
    keeps_any = kept or any(word.startswith("--exclude") for word in words)
    return [path for path in paths if path not in kept] or ["." if "x" in letters.lower() and not keeps_any else "*"]


def _written(command: Command, arguments: _Arguments, script: str) -> list[str]:
    program, words, operands = command.program, command.arguments, arguments.operands
    paths = [*command.writes_to, *(written_by(command) if may_change_files(command) else ())]
    paths += (path for path in arguments.outputs if program in _OWN_OUTPUT_OPTION or _LOOKS_LIKE_A_PATH.match(path))
    if program in _WRITING:
        paths += operands
    elif program == "sd" or (program in _EDITING_IN_PLACE and "-i" in words):
        paths += operands[-1:]
    elif program in _COPYING and operands[1:]:
        target = words[words.index("-t") + 1] if "-t" in words[:-1] else operands[-1]
        may_be_a_folder = operands[2:] or target.endswith(("/", ".", "~")) or "-t" in words
        paths += [target, *(join(target, basename(each)) for each in operands if may_be_a_folder and each != target)]
    elif swaps_the_tree(command):
        paths += rewritten_by(command)
    elif program == "dd":
        paths += [word[3:] for word in words if word.startswith("of=")]
    elif is_inline_program(command) or applies_a_patch(command):
        paths += _files_in(script, is_patch=applies_a_patch(command))
    return [path for path in paths if not path.startswith("/dev/")]


@lru_cache(maxsize=2)  # Each of a script's many commands may ask.
def _files_in(script: str, is_patch: bool) -> list[str]:
    return [each.path for each in changes_by_patch(script)] if is_patch else files_of_inline_program(script)


def _read(command: Command, arguments: _Arguments) -> list[str]:
    program, operands, values = command.program, arguments.operands, arguments.values
    if printed := read_by(command):
        return [*command.reads_from, *printed]
    if program in _READING:
        certain = operands
    elif program in _SEARCHING:
        certain = [word for word in operands if not word.isdigit()][1:]
    elif program in _COPYING:
        certain = operands[:-1]
    elif program in _READING_NOTHING or command.starts_another or (program == "git" and not _git_reads(command)):
        certain = values = []
    else:
        certain, values = [], values + operands
    named = [type(word)(path[1]) for word in values if (path := _LOOKS_LIKE_A_PATH.fullmatch(word[:_MAX_PATH_CHARS]))]
    return [*command.reads_from, *certain, *named]


def _git_reads(command: Command) -> bool:
    return not _READING_GIT.isdisjoint(command.arguments[:1])
