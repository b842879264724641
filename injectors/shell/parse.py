"""Turns a shell script into the simple commands that it runs. It never guesses at expansions."""

import re
from functools import lru_cache

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from injectors.shell.wrappers import Words, program_of, unwrapped

# The rest of a script past any of these limits stands as one unknown command.
_MAX_CHARS = 100_000
_MAX_PARTS = 1000  # Commands and redirections.
_MAX_PIPES = 1000  # A pipeline with a syntax error costs tree-sitter the square of its length, in time and in memory.
_BYTES_PER_READ = 256
_MAX_PASSES = 32  # Over the text. At each token of `a=(a=(a=(`, the grammar's scanner reads on to the end.
_MAX_INNER_SHELLS = 3
_BASH = Language(tree_sitter_bash.language())

_SIMPLE_COMMANDS = frozenset(("command", "declaration_command", "unset_command", "test_command"))
_JOINTS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&"}
_GROUPS = frozenset(("subshell", "compound_statement"))
_MASKING = frozenset((
    "if_statement", "for_statement", "c_style_for_statement", "while_statement", "case_statement", "negated_command",
    "function_definition",
))  # fmt: skip
_WORDS = frozenset((
    "word", "number", "string", "raw_string", "ansi_c_string", "translated_string", "concatenation", "expansion",
    "simple_expansion", "command_substitution", "process_substitution", "arithmetic_expansion",
))  # fmt: skip
_HOLDS_NO_COMMAND = _WORDS | {"variable_assignment", "comment", "heredoc_body", "herestring_redirect"}

_PLAIN_WORDS = re.compile(r"[\w./-]++(?: [\w./:,=@%+ -]*+)?")
_ESCAPED = re.compile(r"\\(?:\n|(.))")
_ESCAPED_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_WINDOWS_PATH = re.compile(r"(?=.*[.:])[\w.:-]++(?:\\\.?\w[\w.-]++)++")
_SHELLS = frozenset(("bash", "sh", "zsh", "dash", "powershell", "pwsh"))
_RUNS_A_SCRIPT = re.compile(r"-[a-z]*c|-Command")
_CONTAINERS = frozenset(("docker", "docker-compose", "podman", "kubectl"))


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

    @property
    def arguments(self) -> Words:
        return self.bare[1:]


Commands = tuple[Command, ...]


def commands_in(script: str) -> Commands:
    """In order, with those inside `bash -c`. Text in a string or a here-document is no command."""
    return _parse(script[: _MAX_CHARS + 1], 0) if script else ()


@lru_cache(maxsize=64)
def _parse(script: str, depth: int) -> Commands:
    commands: list[Command] = []
    for command in _Walk(script).commands():
        command.bare = unwrapped(command.words)
        command.program = program_of(command.bare)
        if command.bare is not command.words and command.program not in _CONTAINERS:
            command.elsewhere = program_of(command.words) in _CONTAINERS
        inner_script = _inner_script(command.bare) if command.program in _SHELLS and depth < _MAX_INNER_SHELLS else ""
        inner = _parse(inner_script, depth + 1) if inner_script else ()
        commands += _inside(command, inner) if inner else [command]
    if commands and commands[-1].then == ";":
        commands[-1].then = ""
    return tuple(commands)


class _Walk:
    """Visits a syntax tree in the order of the script.

    The grammar hangs a redirection on all that precedes it, as in `(a && b) > file` for `a && b > file`. So joints and
    redirections are not read from the tree's shape: each applies to the command or the group that has just ended.
    """

    def __init__(self, script: str) -> None:
        start = "|".join(script[:_MAX_CHARS].split("|", _MAX_PIPES)[:_MAX_PIPES])
        self._is_cut = len(start) < len(script)
        self._source = start.encode() + b"\n"
        self._reads_left = _MAX_PASSES * (len(self._source) // _BYTES_PER_READ + 8)
        self._commands: list[Command] = []
        self._group_start: int | None = None
        """Where the group began that has just ended. None after a simple command."""

    def commands(self) -> list[Command]:
        is_short = len(self._source) <= _BYTES_PER_READ
        root = (Parser(_BASH).parse(self._source) if is_short else Parser(_BASH).parse(self._read)).root_node
        # A stack, since a chain of `&&` is as deep as it is long. A number on it is the start of a group that ends.
        stack: list[tuple[Node | int, bool, int]] = [(root, False, 0)]
        parts = 0
        while stack and parts < _MAX_PARTS:
            node, masked, subshells = stack.pop()
            if isinstance(node, int):
                self._group_start = node
            elif (kind := node.type) in _SIMPLE_COMMANDS:
                parts += 1
                self._add(node, masked, subshells)
            elif kind in _JOINTS:
                self._join(_JOINTS[kind])
            elif kind == "file_redirect":
                parts += 1
                self._redirect(node)
            elif kind not in _HOLDS_NO_COMMAND:
                if kind in _GROUPS or (kind in _MASKING and kind != "negated_command"):
                    stack.append((len(self._commands), masked, subshells))
                if kind == "heredoc_redirect":
                    self._extend(node.children_by_field_name("argument"))
                elif kind == "redirected_statement" and not node.child_by_field_name("body"):  # As in `> file`.
                    self._add(None, masked, subshells)
                masked, subshells = masked or kind in _MASKING, subshells + (kind == "subshell")
                stack += [(child, masked, subshells) for child in reversed(node.children)]
        if stack or self._is_cut or self._reads_left < 0:
            self._commands.append(Command(("…",)))
        return self._commands

    def _read(self, offset: int, _: object) -> bytes:
        """tree-sitter's source of text. Reads are counted, and not timed, so that a script always parses alike."""
        self._reads_left -= 1
        return self._source[offset : offset + _BYTES_PER_READ] if self._reads_left >= 0 else b""

    def _add(self, node: Node | None, masked: bool, subshells: int) -> None:
        command = Command((), masked=masked, subshells=subshells)
        self._commands.append(command)
        self._group_start = None
        if node and (_PLAIN_WORDS.fullmatch(text := self._text(node)) or node.type == "test_command"):
            command.words = tuple(text.split())
        elif node:
            words: list[str] = []
            end = 0
            for child in node.children:
                if (kind := child.type) == "file_redirect":
                    self._redirect(child)
                elif kind not in ("herestring_redirect", "comment") and (words or kind != "variable_assignment"):
                    # The grammar cuts some words in two, as `"a"\b` and one that goes on in the next line.
                    goes_on = words and self._source[end : child.start_byte] in (b"", b"\\\n")
                    words.append((words.pop() if goes_on else "") + self._unquoted(child))
                    end = child.end_byte
            command.words = tuple(words)

    def _join(self, joint: str) -> None:
        if not self._commands:
            return
        self._commands[-1].then = joint
        if joint in ("|", "&") and self._group_start is not None:
            for command in self._commands[self._group_start :]:
                command.masked = True

    def _redirect(self, node: Node) -> None:
        destinations = node.children_by_field_name("destination")
        if not (self._commands and destinations):
            return
        target = self._unquoted(destinations[0])
        is_output = any(child.type in (">", ">>", "&>", "&>>", ">|") for child in node.children)
        if is_output and not target.startswith(("/dev/", ">(")):
            self._commands[-1].writes_to += (target,)
        self._extend(destinations[1:])

    def _extend(self, arguments: list[Node]) -> None:
        """Arguments can follow a redirection, as in `echo > file hello`."""
        if arguments and self._commands:
            self._commands[-1].words += tuple(map(self._unquoted, arguments))

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def _unquoted(self, node: Node) -> str:
        kind, text = node.type, self._text(node)
        if "\\" not in text and "'" not in text and '"' not in text:
            return text
        if kind in ("command_name", "concatenation"):
            return "".join(map(self._unquoted, node.children))
        if kind == "word":
            return text.replace("\\", "/") if _WINDOWS_PATH.fullmatch(text) else _ESCAPED.sub(r"\1", text)
        if kind == "string":
            return _ESCAPED_IN_QUOTES.sub(r"\1", text[1:-1]) if "\\" in text else text[1:-1]
        if kind == "raw_string":
            return text[1:-1]
        return text[2:-1] if kind == "ansi_c_string" else text


def _inner_script(words: Words) -> str:
    """What `bash -c` is given."""
    for at, word in enumerate(words[1:-1], 1):
        if _RUNS_A_SCRIPT.fullmatch(word):
            return f"set -o pipefail; {words[at + 1]}" if "pipefail" in words[:at] else words[at + 1]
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
        )
        for each in inner
    ]
    nested[-1].then = shell.then
    return nested
