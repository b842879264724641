"""Reads a shell command far enough to tell which programs it runs. It never guesses at expansions."""

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from injectors.events import ToolCalled
from injectors.runners.wrappers import program_of, unwrapped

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
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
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

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""


def script_of(call: ToolCalled) -> str:
    """A shell tool's whole command, or nothing."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    script = arguments.get("command") or arguments.get("cmd")
    if not script and _SHELL_TOOL.search(call.name[:128]):
        script = arguments.get("commands") or (next(iter(arguments.values())) if len(arguments) == 1 else None)
        if isinstance(script, list) and all(isinstance(line, str) for line in script):
            return "\n".join(script)
    if isinstance(script, list) and all(isinstance(word, str) for word in script):
        if script[1:2] in (["-c"], ["-lc"]):
            return " ".join(script[2:])
        return script[0] if len(script) == 1 else shlex.join(script)
    return script if isinstance(script, str) else ""


def commands_in(script: str) -> tuple[Command, ...]:
    """The simple commands, in order, also those inside `bash -c`. Here-documents are left out."""
    return _commands(_HERE_DOCUMENT.sub(r"\3", script[:_MAX_CHARS]).replace("\\\n", " "), 0)


@lru_cache(maxsize=64)
def _commands(script: str, depth: int) -> tuple[Command, ...]:
    commands: list[Command] = []
    words: list[str] = []
    files: list[str] = []
    groups: list[int] = []  # Where each open bracket or block began.
    closed, redirect, negated = 0, "", False
    blocks = subshells = 0
    for token in _TOKEN.finditer(script + "\n"):
        if token["redirect"]:
            redirect = token["redirect"]
        elif token["word"]:
            word = _unquoted(token["word"])
            if redirect.endswith(">") and not word.startswith("/dev/"):
                files.append(word)
            elif not redirect:
                if not words:
                    blocks = max(0, blocks + (word in _OPENS_A_BLOCK) - (word in _ENDS_A_BLOCK))
                    negated = negated or word == "!"
                    if word == "{":
                        groups.append(len(commands))
                    elif word == "}" and groups:
                        closed = groups.pop()
                if words or not (word in _KEYWORDS or _ASSIGNMENT.match(word)):
                    words.append(word)
            redirect = ""
        elif joint := token["joint"]:
            then = ";" if joint in "\n()" else joint.replace("|&", "|")
            if words or files:
                command = Command(tuple(words), tuple(files), then, negated or blocks > 0, subshells)
                commands += _unwrapped(command, depth)
                closed = len(commands)
            elif commands and then != ";":  # It follows a bracket.
                commands[closed:] = _followed_by(commands[closed:], then)
                commands[-1] = commands[-1]._replace(then=then)
                closed = len(commands)
            if joint == "(":
                groups.append(len(commands))
                subshells += 1
            elif joint == ")" and groups:
                closed, subshells = groups.pop(), max(0, subshells - 1)
            words, files, redirect, negated = [], [], "", False
    if commands and commands[-1].then == ";":
        commands[-1] = commands[-1]._replace(then="")
    return tuple(commands)


def _unquoted(word: str) -> str:
    if _WINDOWS_PATH.fullmatch(word):
        return word.replace("\\", "/")
    return _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], word)


def _unwrapped(command: Command, depth: int) -> list[Command]:
    if depth >= _MAX_DEPTH or not (script := _inner_script(command)) or not (inner := _commands(script, depth + 1)):
        return [command]
    nested = [
        each._replace(masked=each.masked or command.masked, subshells=each.subshells + command.subshells + 1)
        for each in inner
    ]
    return _followed_by([*nested[:-1], nested[-1]._replace(then=command.then)], command.then)


def _inner_script(command: Command) -> str:
    """What `bash -c` is given, also behind `timeout` and its like, but not on another machine or in a container."""
    words = command.words
    if _ELSEWHERE.isdisjoint(words):
        words = unwrapped(words)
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
