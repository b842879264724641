"""What guards know of programs: the commands and scripts that one starts, and what it prints."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise, takewhile
from posixpath import join

from injectors.shell.effects import is_read_only
from injectors.shell.parse import SHELLS, Command
from injectors.shell.tokens import ASSIGNMENT, decoded
from injectors.shell.wrappers import Words, program_of

CURRENT_BRANCH = "current-git-branch"
"""Stands for the name that git prints, which is one word and no option."""

_MAX_VALUES = 50
# Programs that start another: their one-letter options that take a value, and how many words of their own follow.
_STARTERS = {
    **dict.fromkeys("command builtin eval nohup setsid busybox arch xcrun shx gio".split(), ("", 0)),
    "env": ("uCSa", 0), "sudo": ("ugCDhpRrTtU", 0), "doas": ("uC", 0), "time": ("fo", 0), "timeout": ("sk", 1),
    "nice": ("n", 0), "ionice": ("cn", 0), "stdbuf": ("ioe", 0), "taskset": ("", 1), "flock": ("wE", 1),
    "chroot": ("", 1), "strace": ("eops", 0), "exec": ("a", 0), "xargs": ("adEILnPs", 0), "watch": ("nq", 0),
    "ssh": ("BbcDEeFIiJLlmOoPpQRSWw", 1), "caffeinate": ("tw", 0), "wsl": ("du", 0), "parallel": ("jnNPa", 0),
}  # fmt: skip
# After any other program, as in `pdm run` and `pyenv exec`, `run` and `exec` are followed by a command.
_RUN_THEIR_OWN = frozenset("npm pnpm yarn bun deno cargo go dotnet swift bazel gh git make just python node".split())
_LONG_WITH_A_VALUE = frozenset(
    "--user --group --chdir --unset --signal --kill-after --adjustment --interval --max-args --max-procs --delimiter "
    "--arg-file --format --output --timeout --rcfile --init-file --package".split()
)
_TAKE_A_SCRIPT = SHELLS | {"su", "runuser", "script", "flock", "fish", "nix-shell", "cmd"}
ADD_WORDS = _TAKE_A_SCRIPT.union("ssh sudo env xargs parallel find fd stdin".split())
"""With one of these words, a script may run words that it does not have, though nothing in it expands."""
_SCRIPT_OPTION = re.compile(r"-(?=[a-zA-Z]*c)[a-zA-Z]+|-Command|--command|--run|/[cC]")
_SPLIT_OPTION = re.compile(r"-[iv]*S|--split-string=?")
_NAMES_A_FILE = re.compile(r"/[\w.*+-]+$")  # So it is no `-c`, whatever its folder is.
_GIT_ALIAS = re.compile(r"(?:--config-env=)?alias\.([^=]+)=(.*)", re.I | re.S)
# Variables, and git's settings and options, whose value is a command.
_HOLDS_A_COMMAND = re.compile(
    r"\w*(?:PAGER|EDITOR|ASKPASS)|VISUAL|GIT_(?:SSH_COMMAND|EXTERNAL_DIFF)|--(?:exec|extcmd|\w+-filter(?<!diff-filter))"
    r"|(?i:core\.(?:pager|editor|askpass|sshcommand|fsmonitor)|sequence\.editor|diff\.external|(?:pager|alias)\..+"
    r"|(?:credential|diff|merge|filter|difftool|mergetool)\.(?:.+\.)?(?:helper|cmd|command|driver|textconv|clean|smudge))"
)
_ECHO_OPTION = re.compile(r"-[neE]+")
_PRINT_THE_BRANCH = ("git branch --show-current", "git rev-parse --abbrev-ref HEAD", "git symbolic-ref --short HEAD")
_SETS_UP_A_SHELL = re.compile(
    r"ssh-agent(?: -s)?$|(?:(?:py|rb|nod|dir)env|conda|mamba|micromamba|fnm|mise|brew|opam) "
    r"(?:init|env|shellenv|hook|export|activate|shell)\b"
)
_LISTS_FILES = re.compile(r"find |(?:ls|git ls-files|git diff --name-only)(?: -[1dtrmz]+| [^- ]\S*)*+$")
_PICKS_LINES = re.compile(r"sort(?: -\w+)*|(?:head|tail)(?: -n)?(?: -?\d+)?|grep(?: -[vEiF]+)* [^- ]\S*")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


class UnknownWord(str):
    """A word with an expansion whose value is not known, which stays as written: `$dir/x`, `*.py`, `~`.

    When the script runs, it may be any number of words.
    """

    values: Sequence[str] = ()
    """Where a loop or a list of files gives its value: the paths or patterns that it may be."""
    is_one_word = False
    """It is in double quotes."""


_ANY_SCRIPT = UnknownWord("$SCRIPT")


def values_of(word: str | None) -> Sequence[str]:
    return word.values if isinstance(word, UnknownWord) else ()


def filled(word: str, placeholder: str, values: Sequence[str]) -> str:
    if placeholder not in word:
        return word
    unknown = UnknownWord(word)
    if len(values) * word.count(placeholder) <= _MAX_VALUES:
        unknown.values = [word.replace(placeholder, value) for value in values]
    return unknown


def joined(words: Sequence[str], separator: str = " ") -> str:
    return (UnknownWord if any(isinstance(word, UnknownWord) for word in words) else str)(separator.join(words))


def started_by(command: Command, stdin: str | None) -> list[Words | str]:
    """The commands and the scripts."""
    words, program = command.words, program_of(command.words)
    unknown_input = _ANY_SCRIPT if stdin is None else stdin
    if program in _TAKE_A_SCRIPT:
        for at, word in enumerate(words):
            if _SCRIPT_OPTION.fullmatch(word):
                rest = _operands(words[at:], "oO") if word.startswith("-") else words[at + 1 :]
                return [joined(rest if word in ("-Command", "/c", "/C") else rest[:1])]
    if program in SHELLS or program in ("source", ".", "su"):
        file = joined(_operands(words[1:], "oO")[:1])
        may_be_an_option = isinstance(file, UnknownWord) and not _NAMES_A_FILE.search(file)
        if file.startswith(("<(", "/dev/fd/")) or (may_be_an_option and len(words) > 2):
            return [_ANY_SCRIPT]
        reads_its_input = program == "su" or (program in SHELLS and (not file or "-s" in words))
        return [unknown_input] if reads_its_input or file == "/dev/stdin" else []
    if program in _STARTERS:
        return _started_by_starter(program, words[1:], unknown_input)
    if started := _started_in_its_own_way(program, command):
        return started
    if is_read_only(command):
        return []
    if words[1:2] in (("run",), ("exec",)) and command.bare == words and program not in _RUN_THEIR_OWN:
        return [words[words.index("--") + 1 :] if "--" in words else _operands(words[2:], "")]
    # Behind a wrapper, such as `uv run`, any starter counts. Behind a program that is not known, only `bash -c`.
    own = len(words) - len(command.bare)
    for at in range(1, len(words)):
        name = program_of(words[at : at + 1])
        is_wrapped = at <= own and name not in ("exec", "command")
        if is_wrapped and (name in _STARTERS or name in _TAKE_A_SCRIPT or name == "find"):
            return [words[at:]]
        if name in SHELLS and any(map(_SCRIPT_OPTION.fullmatch, words[at : at + 8])):
            return [words[at:]]
    return []


def _started_by_starter(program: str, arguments: Words, stdin: str) -> list[Words | str]:
    valued, own = _STARTERS[program]
    rest = _operands(arguments, valued)
    options = arguments[: len(arguments) - len(rest)]
    rest = _operands(rest[own:], valued) if own else rest
    if program == "env":
        for at, word in enumerate(options):
            if split := _SPLIT_OPTION.match(word):
                return [joined(("env", type(word)(word[split.end() :]), *arguments[at + 1 :]))]
    if program in ("env", "sudo", "time"):
        rest = tuple(dropwhile(ASSIGNMENT.match, rest))
    if program in ("xargs", "parallel"):
        given = [word[2:] or value for word, value in zip(options, arguments[1:], strict=False) if word[:2] == "-I"]
        values = () if "-a" in options or program == "parallel" else values_of(stdin)
        words = (filled(word, given[0] if given else "{}", values) for word in rest or ("echo",))
        return [(*words, *([] if given else [filled("…", "…", values)]))]
    if not rest and (program == "ssh" or (program == "sudo" and not {"-s", "-i"}.isdisjoint(options))):
        return [stdin]
    if program == "command" and not {"-v", "-V"}.isdisjoint(options):
        return []
    is_script = program in ("eval", "ssh") or (program == "watch" and "-x" not in options)
    return [joined(rest) if is_script and (len(rest) != 1 or rest[0] not in SHELLS) else rest]


def _started_in_its_own_way(program: str, command: Command) -> list[Words | str]:
    words = command.arguments if program == "git" else command.words[1:]
    match program, *words:
        case ("trap", *_):
            return [joined(_operands(words, "")[:1])]
        case ("alias", *_):
            return [type(word)(word.partition("=")[2]) for word in _operands(words, "")]
        case ("tmux", _, *_):
            return [joined(_operands(words[1:], "stnc")[:1])]
        case ("find", *_):
            return [*_find_actions(words)]
        case ("fd", *_):
            starts = [at for at, word in enumerate(words, 1) if word in ("-x", "-X", "--exec", "--exec-batch")]
            return [(*words[at:], UnknownWord("…")) for at in starts[:1]]
        case ("git", "submodule", "foreach", *_) | ("git", "bisect", "run", *_):
            return [joined(_operands(words[2:], ""))]
        case ("git", "rebase" | "difftool", *_):
            return [script for option, script in pairwise(words) if option == "-x"]
        case ("git", _, *_) if command.words[1] != words[0]:
            return [*_git_aliases(command.words[: -len(words)], words)]
        case ("npx" | "pnpx", *rest) | ("npm" | "pnpm", "exec" | "x" | "dlx", *rest):
            return [*_npx_script(tuple(rest))]
        case ("pnpm", "-c" | "--shell-mode", "exec" | "dlx", *rest) | ("yarn", "exec", *rest):
            return [joined(rest)]
    return []


def configured_by(words: Sequence[str]) -> Iterator[str]:
    """The scripts that assignments, `export` or git's arguments spell out for git or another program to run."""
    is_config = "config" in words
    for word, following in pairwise((*words, "")):
        name, has_value, value = word.partition("=")
        script = value if has_value else following if is_config or name.startswith("--") else ""
        is_alias = name.lower().startswith("alias.")  # One that `-c` gives is left to `_git_aliases`.
        if script and _HOLDS_A_COMMAND.fullmatch(name) and not (has_value and is_alias):
            script = script[1:] if script.startswith("!") else f"git {script}" if is_alias else script
            yield f"{script} host git-upload-pack" if "ssh" in name.lower() else str(script)


def _git_aliases(options: Words, words: Words) -> list[str]:
    """Where the subcommand is an alias, all that the options define, since one may lead to another."""
    aliases = {found[1].lower(): found[2] for found in map(_GIT_ALIAS.match, options) if found}
    if words[0].lower() not in aliases:
        return []
    if any(option.startswith("--config-env") for option in options):
        return [_ANY_SCRIPT]
    arguments = [word if isinstance(word, UnknownWord) else shlex.quote(word) for word in words[1:]]
    return [joined((each[1:] if each.startswith("!") else f"git {each}", *arguments)) for each in aliases.values()]


def _npx_script(words: Words) -> list[str]:
    rest = _operands(words, "p")
    options = words[: len(words) - len(rest)]
    if {"-c", "--call", "--shell-mode"}.intersection(options):
        return [joined(rest)]
    return [type(word)(word.partition("=")[2]) for word in options if word.startswith("--call=")]


def _find_actions(words: Words) -> list[Words]:
    actions, start, found = [], 0, found_by(words)
    for at, word in enumerate((*words, ";")):
        if not start and word in _FIND_ACTIONS:
            start = at + 1
        elif start and (word == ";" or (word == "+" and words[at - 1] == "{}")):
            actions.append(tuple(filled(each, "{}", found) for each in words[start:at]))
            start = 0
    return actions


def found_by(arguments: Words) -> list[str]:
    """Patterns for what `find` lists."""
    arguments = tuple(word for word in arguments if word not in ("-H", "-L", "-P"))
    names = [name for test, name in pairwise(arguments) if test in ("-name", "-iname")] or ["*"]
    folders = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments)) or ["."]
    is_few = len(folders) * len(names) <= _MAX_VALUES
    return [join(folder, name) for folder in folders for name in names] if is_few else ["$MORE"]


def _operands(words: Words, valued: str) -> Words:
    at = 0
    while at < len(words) and (word := words[at]).startswith(("-", "+")):
        if word == "--":
            return words[at + 1 :]
        first_valued = next((place for place, letter in enumerate(word) if letter in valued), 0)
        at += 1 + (word in _LONG_WITH_A_VALUE if word.startswith("--") else 0 < first_valued == len(word) - 1)
    return words[at:]


def printed_by(words: Words, stdin: str | None) -> str | None:
    """None where that is not known."""
    if (line := " ".join(words)) in _PRINT_THE_BRANCH:
        return CURRENT_BRANCH
    if _SETS_UP_A_SHELL.match(line):
        return ""
    if _LISTS_FILES.match(line) and not {"-printf", *_FIND_ACTIONS}.intersection(words):
        named = [word for word in words[2 if words[0] == "git" else 1 :] if not word.startswith("-")]
        return filled("$FILES", "$FILES", found_by(words[1:]) if words[0] == "find" else ["*", *named])
    if values_of(stdin) and _PICKS_LINES.fullmatch(line):
        return stdin
    match words:
        case ("cat",) | ("cat", "-") | ("tee", *_):
            return stdin
        case ("which", name) | ("command", "-v", name):
            return f"/usr/bin/{name}"
        case ("echo", *_):
            text = joined(tuple(dropwhile(_ECHO_OPTION.fullmatch, words[1:])))
            return type(text)(decoded(text)) if words[1:2] in (("-e",), ("-ne",), ("-en",)) else text
        case ("mktemp", *rest):
            folder = next((value for option, value in pairwise(rest) if option == "-p"), "/tmp" * ("-t" in rest))
            return join(folder, rest[-1]) if rest and "XXX" in rest[-1] else join(folder or "/tmp", "tmp.XXXXXX")
        case ("printf", "%s\\n", *lines):
            return joined(lines, "\n")
        case ("printf", text) if "%" not in text:
            return type(text)(decoded(text))
    return None
