"""Turns a shell script into the simple commands that it runs. It never guesses at expansions."""

import re
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from injectors.shell.tokens import Phrase, Redirection, Tokens, UnreadableError, unquoted
from injectors.shell.wrappers import Words, program_of, unwrapped

MAX_CHARS = 100_000
_MAX_INNER_SHELLS = 3
_BASH = Language(tree_sitter_bash.language())

_JOINTS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&"}
_GROUPS = frozenset(("subshell", "compound_statement"))
_MASKING = frozenset((
    "if_statement", "for_statement", "while_statement", "case_statement", "negated_command", "function_definition",
))  # fmt: skip

_WINDOWS_PATH = re.compile(r"(?=.*[.:])[\w.:-]++(?:\\\.?\w[\w.-]++)++")
SHELLS = frozenset(("bash", "sh", "zsh", "dash", "ksh", "ash", "powershell", "pwsh"))
_RUNS_A_SCRIPT = re.compile(r"-[a-z]*c|-Command")
_ERREXIT = re.compile(r"-[ceilouvx]*e[ceilouvx]*")  # PowerShell's `-noprofile` has an `e` too.
CONTAINERS = frozenset(("docker", "docker-compose", "podman", "kubectl"))


class Place(NamedTuple):
    outline: str
    offset: int


class Command(Struct, gc=False):
    """One simple command."""

    words: Words
    """As written, without quotes, from the program's name on."""
    bare: Words = ()
    """The same without wrappers such as `sudo` and `timeout 5`, and without git's options before its subcommand."""
    program: str = ""
    """The name of the program in `bare`."""
    writes_to: tuple[str, ...] = ()
    """The files that its output is redirected to."""
    then: str = ";"
    """What follows it: `&&`, `||`, `|`, `&`, `;`, or nothing."""
    masked: bool = False
    """It is in a condition, a loop or a piped group, so the script's exit code says nothing of it."""
    subshells: int = 0
    """How many brackets and inner shells it lies in."""
    elsewhere: bool = False
    """It runs in a container, so its paths are not this machine's."""
    reads_from: tuple[str, ...] = ()
    """The files that its input is redirected from. Only `reach_of` fills in this and the next."""
    starts_another: bool = False
    places: tuple[Place, ...] = ()
    """In the script, and then in each inner shell. Only `commands_in` fills this in."""

    @property
    def arguments(self) -> Words:
        return self.bare[1:]


Commands = tuple[Command, ...]


class Position(Struct, gc=False):
    """Where a phrase stands in its script. `Command` explains the fields."""

    masked: bool = True
    subshells: int = 0
    is_grouped: bool = True
    """It lies in braces, brackets, a condition or a loop."""
    places: tuple[Place, ...] = ()
    then: str = ";"
    opens_from: int | None = None
    """Where it is the first in a subshell, how many subshells lie around that one."""


def command_of(words: Words) -> Command:
    bare = unwrapped(words)
    return Command(words, bare, program_of(bare))


def commands_in(script: str) -> Commands:
    """In order, with those inside `bash -c`. Text in a string or a here-document is no command.

    What is not valid bash, or lies past a limit, stands as one unknown command at the end.
    """
    return _parse(script[: MAX_CHARS + 1], 0) if script else ()


@lru_cache(maxsize=64)
def _parse(script: str, depth: int) -> Commands:
    commands: list[Command] = []
    for command in _simple_commands(script):
        command.bare = unwrapped(command.words)
        command.program = program_of(command.bare)
        if command.bare is not command.words and command.program not in CONTAINERS:
            command.elsewhere = program_of(command.words) in CONTAINERS
        inner_script = _inner_script(command.bare) if command.program in SHELLS and depth < _MAX_INNER_SHELLS else ""
        inner = _parse(inner_script, depth + 1) if inner_script else ()
        commands += _inside(command, inner) if inner else [command]
    if commands and commands[-1].then == ";":
        commands[-1].then = ""
    return tuple(commands)


def _simple_commands(script: str) -> list[Command]:
    phrases, is_whole = phrases_in(script)
    commands: list[Command] = []
    for phrase, at in phrases:
        words = phrase.words[phrase.assignments :]
        if phrase.is_command and (words or phrase.redirections):
            commands.append(Command(tuple(map(_text, words)), then=at.then, masked=at.masked, subshells=at.subshells))
            commands[-1].places = at.places
        if phrase.redirections and commands:  # Those of a group go to its last command.
            outputs = [each for each in phrase.redirections if each.descriptor in ("", "1")]
            commands[-1].writes_to += tuple(_text(each.target) for each in outputs if writes_a_file(each))
    return commands if is_whole else [*commands, Command(("…",))]


def writes_a_file(redirection: Redirection) -> bool:
    target = unquoted(redirection.target)
    is_descriptor = redirection.operator == ">&" and not target.strip("0123456789-")
    return ">" in redirection.operator and not is_descriptor and not target.startswith(("/dev/", ">("))


def _text(word: str) -> str:
    if "\\" not in word and "'" not in word and '"' not in word:
        return word
    return word.replace("\\", "/") if _WINDOWS_PATH.fullmatch(word) else unquoted(word)


def phrases_in(script: str) -> tuple[list[tuple[Phrase, Position]], bool]:
    """Also whether the whole script was read."""
    is_whole = len(script) <= MAX_CHARS
    if "\r" in script and script.count("\r\n") == script.count("\n"):
        script = re.sub(r"(?<!\\)\r\n", "\n", script)
    tokens = Tokens(script[:MAX_CHARS])
    try:
        tokens.script()
    except UnreadableError:
        is_whole = False
    positions, is_valid = _positions(" ".join(tokens.outline))
    each, unknown = iter(positions), Position()
    phrases = [(phrase, next(each, unknown) if phrase.is_command else unknown) for phrase in tokens.phrases]
    return phrases, is_whole and is_valid


def tree_of(outline: str) -> Node:
    return Parser(_BASH).parse(outline.encode() + b"\n").root_node


@lru_cache(maxsize=256)
def _positions(outline: str) -> tuple[list[Position], bool]:
    """Those of the outline's commands, and whether it is valid. A joint applies to what has just ended."""
    root = tree_of(outline)
    positions: list[Position] = []
    group_start: int | None = None
    opens_from: int | None = None
    # A stack, since a chain of `&&` is as deep as it is long. A number on it is the start of a group that ends.
    stack: list[tuple[Node | int, Position]] = [(root, Position(masked=False, is_grouped=False))]
    while stack:
        node, at = stack.pop()
        if isinstance(node, int):
            group_start = node
        elif (kind := node.type) in _JOINTS and positions:
            positions[-1].then = _JOINTS[kind]
            if positions[-1].then in ("|", "&") and group_start is not None:
                for each in positions[group_start:]:
                    each.masked = True
        elif outline[node.start_byte : node.end_byte] == "w":
            positions.append(replace(at, opens_from=opens_from, places=(Place(outline, node.start_byte),)))
            group_start = opens_from = None
        else:
            if kind == "subshell" and opens_from is None:
                opens_from = at.subshells
            if kind in _GROUPS or kind in _MASKING:
                stack.append((len(positions), at))
                at = Position(at.masked or kind in _MASKING, at.subshells + (kind == "subshell"))
            stack += [(child, at) for child in reversed(node.children)]
    return positions, not root.has_error


def _inner_script(words: Words) -> str:
    """What `bash -c` is given."""
    for at, word in enumerate(words[1:-1], 1):
        if _RUNS_A_SCRIPT.fullmatch(word):
            options = " -e" if any(map(_ERREXIT.fullmatch, words[1 : at + 1])) else ""
            options += " -o pipefail" if "pipefail" in words[:at] else ""
            return f"set{options}; {words[at + 1]}" if options else words[at + 1]
        if not word.startswith("-") and word != "pipefail":
            break
    return ""


def _inside(shell: Command, inner: Commands) -> list[Command]:
    """The commands of an inner shell, which replace the one that started it."""
    nested = [
        replace(
            each,
            masked=each.masked or shell.masked or shell.then in ("|", "&"),
            subshells=each.subshells + shell.subshells + 1,
            elsewhere=each.elsewhere or shell.elsewhere,
            places=each.places and shell.places + each.places,
        )
        for each in inner
    ]
    nested[-1].then = shell.then
    return nested
