"""Reads a shell command far enough to tell which programs it runs. It never guesses at expansions."""

import re
import shlex
from functools import lru_cache
from typing import NamedTuple, TypeGuard

from injectors.events import ToolCalled
from injectors.runners.wrappers import ASSIGNMENT, program_of, unwrapped

_MAX_CHARS = 20_000
_MAX_DEPTH = 3
_HERE_DOCUMENT = re.compile(r"""<<-?\s*(['"]?)(\w++)\1([^\n]{0,1000}+)(?:\n.*?(?:\n[ \t]*\2(?=\n|\Z)|\Z))""", re.S)
_TOKEN = re.compile(
    r"""(?P<redirect>\d?(?:&>>?|>>?&?|<<<|<))|(?P<joint>&&|\|\||\|&?|[;&\n()])|(?P<comment>(?<!\S)\#[^\n]*)"""
    r"""|(?P<word>(?:'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\$\((?:[^()]|\([^()]*+\))*+\)|\\.|[^\s'"\\;&|<>()])++)""",
    re.S,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", re.S)
_WINDOWS_PATH = re.compile(r"[\w.:-]++(?:\\\.?\w[\w.-]++)++")
_KEYWORDS = frozenset(("then", "do", "else", "if", "elif", "while", "until", "{", "}", "!", "fi", "done"))
_OPENS_A_BLOCK = frozenset(("if", "for", "while", "until", "case"))
_ENDS_A_BLOCK = frozenset(("fi", "done", "esac"))
_SHELLS = frozenset(("bash", "sh", "zsh", "dash", "powershell", "pwsh"))
_ELSEWHERE = frozenset(("docker", "docker-compose", "podman", "kubectl"))
_SHELL_TOOL = re.compile(r"bash|shell|terminal|command", re.I)


class Command(NamedTuple):
    """One simple command."""

    words: tuple[str, ...]
    """Unquoted, from the program's name on."""
    writes_to: tuple[str, ...]
    """The files that its output is redirected to."""
    then: str
    """What follows it: `&&`, `||`, `|`, `&`, `;`, or nothing."""
    masked: bool = False
    """It is in a condition, a loop or a piped group, so the script's exit code says nothing of it."""
    subshells: int = 0
    """How many brackets and inner shells it lies in."""
    elsewhere: bool = False
    """It runs in a container, so its paths are not this machine's."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""


def script_of(call: ToolCalled) -> str:
    """A shell tool's whole command, or nothing."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    script = arguments.get("command") or arguments.get("cmd")
    if not script and _SHELL_TOOL.search(call.name[:128]):
        script = arguments.get("commands") or (next(iter(arguments.values())) if len(arguments) == 1 else None)
        if _are_strings(script):
            return "\n".join(script)
    if _are_strings(script):
        if script[1:2] in (["-c"], ["-lc"]):
            return " ".join(script[2:])
        return script[0] if len(script) == 1 else shlex.join(script)
    return script if isinstance(script, str) else ""


def _are_strings(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(member, str) for member in value)


def commands_in(script: str) -> tuple[Command, ...]:
    """The simple commands, in order, also those inside `bash -c`. Here-documents are left out."""
    if not script:
        return ()
    return _commands(_HERE_DOCUMENT.sub(r"\3", script[:_MAX_CHARS]).replace("\\\n", " "), 0)


@lru_cache(maxsize=64)
def _commands(script: str, depth: int) -> tuple[Command, ...]:
    parser = _Parser(depth)
    for token in _TOKEN.finditer(script + "\n"):
        if token["redirect"]:
            parser.redirect = token["redirect"]
        elif token["word"]:
            parser.take_word(_unquoted(token["word"]))
        elif token["joint"]:
            parser.take_joint(token["joint"])
    commands = parser.commands
    if commands and commands[-1].then == ";":
        commands[-1] = commands[-1]._replace(then="")
    return tuple(commands)


class _Parser:
    """The commands so far, and the one that is being read."""

    def __init__(self, depth: int) -> None:
        self.commands: list[Command] = []
        self.redirect = ""
        self._depth = depth
        self._words: list[str] = []
        self._files: list[str] = []
        self._negated = False
        self._groups: list[int] = []  # Where each open bracket or block began.
        self._closed = 0  # Where the group that has just closed began.
        self._blocks = self._subshells = 0

    def take_word(self, word: str) -> None:
        if self.redirect.endswith(">") and not word.startswith("/dev/"):
            self._files.append(word)
        elif not self.redirect:
            if not self._words:
                self._take_keyword(word)
            if self._words or not (word in _KEYWORDS or ASSIGNMENT.match(word)):
                self._words.append(word)
        self.redirect = ""

    def take_joint(self, joint: str) -> None:
        commands, then = self.commands, ";" if joint in "\n()" else joint.replace("|&", "|")
        if self._words or self._files:
            masked = self._negated or self._blocks > 0
            command = Command(tuple(self._words), tuple(self._files), then, masked, self._subshells)
            commands += _unwrapped(command, self._depth)
            self._closed = len(commands)
        elif commands and then != ";":  # It follows a bracket.
            commands[self._closed :] = _followed_by(commands[self._closed :], then)
            commands[-1] = commands[-1]._replace(then=then)
            self._closed = len(commands)
        if joint == "(":
            self._groups.append(len(commands))
            self._subshells += 1
        elif joint == ")" and self._groups:
            self._closed, self._subshells = self._groups.pop(), max(0, self._subshells - 1)
        self._words, self._files, self.redirect, self._negated = [], [], "", False

    def _take_keyword(self, word: str) -> None:
        self._blocks = max(0, self._blocks + (word in _OPENS_A_BLOCK) - (word in _ENDS_A_BLOCK))
        self._negated = self._negated or word == "!"
        if word == "{":
            self._groups.append(len(self.commands))
        elif word == "}" and self._groups:
            self._closed = self._groups.pop()


def _unquoted(word: str) -> str:
    if _WINDOWS_PATH.fullmatch(word):
        return word.replace("\\", "/")
    return _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], word)


def _unwrapped(command: Command, depth: int) -> list[Command]:
    if depth >= _MAX_DEPTH or not (script := _inner_script(command)) or not (inner := _commands(script, depth + 1)):
        return [command]
    elsewhere = not _ELSEWHERE.isdisjoint(command.words)
    nested = [
        each._replace(
            masked=each.masked or command.masked,
            subshells=each.subshells + command.subshells + 1,
            elsewhere=each.elsewhere or elsewhere,
        )
        for each in inner
    ]
    return _followed_by([*nested[:-1], nested[-1]._replace(then=command.then)], command.then)


def _inner_script(command: Command) -> str:
    """What `bash -c` is given, also behind `timeout`, `docker run` and their like."""
    words = unwrapped(command.words)
    if program_of(words) not in _SHELLS:
        return ""
    for at, word in enumerate(words[1:-1], 1):
        if re.fullmatch(r"-[a-z]*c|-Command", word):
            return "set -o pipefail; " * ("pipefail" in words[:at]) + words[at + 1]
        if not word.startswith("-") and word != "pipefail":
            break
    return ""


def _followed_by(group: list[Command], then: str) -> list[Command]:
    return [each._replace(masked=True) for each in group] if then in ("|", "&") else group
