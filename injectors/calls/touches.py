"""Every path that a script may read, write or remove. For guards, which need more of them than the block names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise
from posixpath import basename, join
from typing import Literal, NamedTuple

from injectors.calls.edits import changes_by_patch, files_of_inline_program, is_inline_program
from injectors.shell import (
    Command,
    Commands,
    Reach,
    applies_a_patch,
    found_by,
    is_read_only,
    located,
    read_by,
    resolved,
    rewritten_by,
    swaps_the_tree,
    values_of,
    written_by,
)

How = Literal["reads", "writes", "removes"]

_REMOVING = frozenset("rm rmdir unlink shred srm trash trash-put rimraf del del-cli rd Remove-Item".split())
_RM = re.compile(r"(?<![\w-])rm ")
_COMPRESSING = ("gzip", "bzip2", "xz")  # They remove what they have packed.
_REMOVING_OPTION = {"tar": "--remove-files", "zip": r"-\w*m\w*", "rsync": "--remove-source-files"}
MAY_REMOVE = _REMOVING.union(_COMPRESSING, _REMOVING_OPTION, ("find", "mv", "git"))
"""These may take a folder with all that is in it, and so touch paths that they do not name."""
_WRITING = frozenset("touch truncate sponge ed ex vi vim nvim nano dos2unix Set-Content Add-Content Out-File".split())
_COPYING = frozenset(("cp", "mv", "install", "ln", "rsync", "scp"))
_EDITING_IN_PLACE = ("awk", "gawk", "yq", "ruby", "sops")  # With `-i`.
# All their operands are files. Of any other program's, only those that look like a path are taken for one.
_READING = frozenset("source . base64 xxd od hexdump strings tac sort uniq cut diff wc tar zip 7z".split())
_SEARCHING = frozenset(("grep", "egrep", "rg", "ag", "awk", "jq", "yq"))
_READING_NOTHING = _REMOVING | frozenset(
    "ls stat test [ [[ echo printf cd pushd find fd du tree which basename dirname realpath readlink mkdir chmod chown "
    "export local declare unset touch truncate tee sponge sed git".split()
)
_READING_GIT = frozenset("show diff blame grep cat-file archive -p".split())
_LOOKS_LIKE_A_PATH = re.compile(r"(?!.*://)(?:[^/\s]*[=@:])?([^\s./]*[./]\S*)")  # Also in `f=@a.txt` and `HEAD:a.txt`.
_LEAVES_OUT = ("--exclude", "--exclude-dir", "--ignore", "--glob")
_NAMES_THE_DIRECTORY = ("-C", "-D", "--chdir", "--directory", "--work-tree")
_OUTPUT_OPTION = re.compile(r"-o|--?out(?:put)?(?:-?file)?")
_OWN_OUTPUT_OPTION = {
    "curl": re.compile(r"-[a-zA-Z]*o|--output"),
    "wget": re.compile(r"-[a-zA-Z]*O|--output-document"),
    "sort": _OUTPUT_OPTION,
    "unzip": re.compile("-d"),
    **dict.fromkeys(("cp", "mv", "install", "ln"), re.compile("-t|--target-directory")),
}
SET_VARIABLES = frozenset(("dotenv", "dotenvx", "artisan", "vercel"))
"""These may write `.env`, or Vercel's `.env.local`, without naming it."""
_SETS_VARIABLES = re.compile(
    r"dotenvx?(?:@\S+)?(?: --?\w\S*(?: \S+)?){,4} (?:set|unset|encrypt|decrypt)\b"
    r"|artisan key:generate(?!.* --show)|vercel(?:@\S+)? env (pull)"
)
_MAX_PATHS = 2000
_MAX_PATH_CHARS = 300
_MAX_OPTION_CHARS = 32
_MAX_OWN_WORDS = 32


class Touch(NamedTuple):
    path: str
    """From the agent's directory. It may hold the shell's patterns and expansions."""
    how: How


class _Arguments(NamedTuple):
    program: str
    """`git mv` and `docker cp` do what `mv` and `cp` do."""
    options: list[str]
    operands: list[str]
    values: list[str]
    """Those of options that are written as `--name=value`."""
    outputs: list[str]

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, option) for option in self.options)


def with_directories(commands: Commands, start: str) -> Iterator[tuple[Command, str]]:
    """As `located`, and with the directory that tar, git or a wrapper is told to work in."""
    for command, directory in located(commands, start):
        own = len(command.words) - (0 if command.program == "tar" else len(command.arguments))
        for option, word in _after_their_options(command.words[1:own][:_MAX_OWN_WORDS]):
            directory = resolved(word, directory) if option in _NAMES_THE_DIRECTORY else directory
        yield command, directory


def touched_by(script: str, reach: Reach, start: str) -> list[Touch]:
    """What lies past a limit, or could remove in a part that was not read, stands as the removal of any path."""
    touched = list(islice(_touched_by(script, reach.commands, start), _MAX_PATHS + 1))
    hides_rm = not reach.is_whole and len(_RM.findall(script)) > sum(each.program == "rm" for each in reach.commands)
    return [*touched, Touch("$MORE", "removes")] if hides_rm or len(touched) > _MAX_PATHS else touched


def _touched_by(script: str, commands: Commands, start: str) -> Iterator[Touch]:
    for command, directory in with_directories(commands, start):
        if command.elsewhere or (_names_no_file(command) and not (command.writes_to or command.reads_from)):
            continue
        arguments = _arguments(command)
        touched: dict[How, list[str]] = {
            "reads": [*command.reads_from, *_read(command, arguments, script)],
            "writes": [path for path in _written(command, arguments, script) if not path.startswith("/dev/")],
            "removes": _removed(command, arguments),
        }
        for how, paths in touched.items():
            yield from (Touch(resolved(each, directory), how) for path in paths for each in values_of(path) or [path])


def _names_no_file(command: Command) -> bool:
    return command.program in ("cd", "echo", "ls", "pwd") or command.bare[:2] in (
        ("git", "status"),
        ("git", "rev-parse"),
    )


def _after_their_options(words: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each word that is no option, after the word before it. `--name=value` is two words."""
    for before, word in pairwise(("", *words)):
        option, _, value = word.partition("=")
        if not word.startswith("-"):
            yield before, word
        elif value:
            yield option, value


def _arguments(command: Command) -> _Arguments:
    program, words = command.program, command.arguments
    if program in ("git", "docker", "podman", "kubectl") and words[:1] in (("mv",), ("cp",)):
        program, words = words[0], words[1:]
    if program == "zip" and "-x" in words:  # What follows is left out.
        words = words[: words.index("-x")]
    end = words.index("--") if "--" in words else len(words)
    output = _OWN_OUTPUT_OPTION.get(program) or (None if is_read_only(command) else _OUTPUT_OPTION)
    arguments = _Arguments(program, [word[:_MAX_OPTION_CHARS] for word in words[:end] if word[:1] == "-"], [], [], [])
    given = set(words)
    for option, word in _after_their_options(words[:end]):
        if output and output.fullmatch(option):
            arguments.outputs.append(word)
        elif word and option not in _LEAVES_OUT and not (program == "rg" and option == "-g"):
            (arguments.values if f"{option}={word}" in given else arguments.operands).append(word)
    arguments.operands.extend(filter(None, words[end + 1 :]))
    return arguments


def _removed(command: Command, arguments: _Arguments) -> list[str]:
    program, operands = arguments.program, arguments.operands
    if program in _REMOVING or (program in _COMPRESSING and not arguments.has(r"-\w*[ckltd]\w*|--keep|--stdout")):
        return operands
    if program == "find":
        return found_by(command.arguments) if arguments.has("-delete") else []
    if program == "rsync" and arguments.has("--del.*"):
        return operands[-1:]
    if program == "mv" or (program in _REMOVING_OPTION and arguments.has(_REMOVING_OPTION[program])):
        return operands if arguments.outputs or program in ("tar", "zip") else operands[:-1]
    if command.bare[:2] not in (("git", "clean"), ("git", "rm")) or arguments.has(r"-\w*n\w*|--dry-run|--cached"):
        return []
    kept = {path for option, path in pairwise(command.arguments) if option == "-e"}
    takes_ignored_files = arguments.has(r"-\w*[xX]\w*") and not arguments.has("-e|--exclude.*")  # Such as `.env`.
    return [path for path in operands[1:] if path not in kept] or ["." if takes_ignored_files else "*"]


def _written(command: Command, arguments: _Arguments, script: str) -> list[str]:
    program, operands, outputs = arguments.program, arguments.operands, arguments.outputs
    paths = [*command.writes_to, *written_by(command)]
    paths += (
        path for path in outputs if program in _OWN_OUTPUT_OPTION or _LOOKS_LIKE_A_PATH.match(path[:_MAX_PATH_CHARS])
    )
    if program in _WRITING:
        paths += operands
    elif program in ("sd", "patch") or (program in _EDITING_IN_PLACE and arguments.has("-i|--in-?place")):
        paths += operands[-1:]
    elif program == "unzip" or (program == "tar" and re.match(r"-?[a-z]*x|--extract", "".join(command.arguments[:1]))):
        paths += operands[1:] if program == "unzip" or arguments.options else operands[2:]
    elif program in _COPYING and (operands + outputs)[1:]:
        *sources, target = operands + outputs
        may_be_a_folder = sources[1:] or outputs or target.endswith(("/", ".", "~"))
        paths += [target, *(join(target, basename(each)) for each in sources if may_be_a_folder)]
    elif swaps_the_tree(command):
        paths += rewritten_by(command)
    elif program == "dd":
        paths += [word[3:] for word in operands if word.startswith("of=")]
    elif program == "set" or not is_read_only(command):  # `dotenv` is taken for a wrapper.
        paths += _env_files(command.words[:_MAX_OWN_WORDS])
    if applies_a_patch(command):
        paths += _named_in(script, "patch")
    elif is_inline_program(command):
        paths += _named_in(script, "writes")
    return paths


def _env_files(words: tuple[str, ...]) -> list[str]:
    if not (found := _SETS_VARIABLES.search(" ".join(word[:_MAX_PATH_CHARS] for word in words if " " not in word))):
        return []
    named = [word for before, word in _after_their_options(words) if before in ("-f", "--file", "--env-file", "pull")]
    return named or [".env.local" if found[1] else ".env"]


def _read(command: Command, arguments: _Arguments, script: str) -> list[str]:
    program, certain, possible = arguments.program, arguments.operands, arguments.values
    if printed := (_named_in(script, "reads") if is_inline_program(command) else read_by(command)):
        return printed
    if program in _SEARCHING:
        certain = [word for word in certain if not word.isdigit()][1:]
    elif program in _COPYING:
        certain = certain if arguments.outputs else certain[:-1]
    elif program == "git" and not _READING_GIT.isdisjoint(command.arguments[:2]):
        certain, possible = [], certain
    elif program in _READING_NOTHING or command.starts_another:
        return []
    elif program not in _READING:
        certain, possible = [], possible + certain
    paths = (
        _LOOKS_LIKE_A_PATH.fullmatch(each[:_MAX_PATH_CHARS]) for word in possible for each in values_of(word) or [word]
    )
    return certain + [path[1] for path in paths if path]


@lru_cache(maxsize=3)  # Each of a script's many commands may ask.
def _named_in(script: str, what: Literal["patch", "reads", "writes"]) -> list[str]:
    if what == "patch":
        return [each.path for each in changes_by_patch(script)]
    return files_of_inline_program(script, reading=what == "reads")
