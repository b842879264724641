"""Every command that a script may run, for guards. Sections use `commands_in`, which costs less and reads less."""

import re
from itertools import chain, dropwhile, pairwise, product
from math import prod

from msgspec import Struct

from injectors.shell.effects import is_read_only
from injectors.shell.parse import (
    CONTAINERS,
    MAX_CHARS,
    SHELLS,
    Command,
    Commands,
    command_of,
    phrases_in,
    writes_a_file,
)
from injectors.shell.tokens import ASSIGNMENT, Phrase, Piece, Tokens, UnreadableError, decoded, is_quoted, unquoted
from injectors.shell.wrappers import Words, program_of

_MAX_DEPTH = 16
_MAX_WORK = 10 * MAX_CHARS  # Characters read, or made by expanding.
_MAX_BRACE_WORDS = 256

# Programs that start another: their one-letter options that take a value, and how many words of their own follow.
_STARTERS = {
    "command": ("", 0), "builtin": ("", 0), "eval": ("", 0), "exec": ("a", 0), "nohup": ("", 0), "setsid": ("", 0),
    "env": ("uCSa", 0), "sudo": ("ugCDhpRrTtU", 0), "doas": ("uC", 0), "time": ("fo", 0), "timeout": ("sk", 1),
    "nice": ("n", 0), "ionice": ("cn", 0), "stdbuf": ("ioe", 0), "taskset": ("", 1), "flock": ("wE", 1),
    "chroot": ("", 1), "strace": ("eops", 0), "busybox": ("", 0), "xargs": ("adEILnPs", 0), "watch": ("nq", 0),
    "ssh": ("BbcDEeFIiJLlmOoPpQRSWw", 1), "caffeinate": ("tw", 0), "arch": ("", 0), "xcrun": ("", 0), "wsl": ("du", 0),
    "parallel": ("jnNPa", 0), "screen": ("S", 0),
}  # fmt: skip
# After any other program, as in `pdm run` and `pyenv exec`, these words are followed by a command.
_RUN_THEIR_OWN = frozenset("npm pnpm yarn bun deno cargo go dotnet swift bazel gh git make just python node".split())
_LONG_WITH_A_VALUE = frozenset(
    "--user --group --chdir --unset --signal --kill-after --adjustment --interval --max-args --max-procs --delimiter "
    "--arg-file --format --output --timeout --rcfile --init-file".split()
)
_TAKE_A_SCRIPT = SHELLS | {"su", "runuser", "script", "flock", "fish", "nix-shell", "cmd"}
_SCRIPT_OPTION = re.compile(r"-(?=[a-zA-Z]*c)[a-zA-Z]+|-Command|--command|--run|/[cC]")
_ECHO_OPTION = re.compile(r"-[neE]+")
_SPLIT_OPTION = re.compile(r"-[iv]*S|--split-string=?")
_SETTERS = frozenset("read mapfile readarray getopts printf let unset declare typeset local readonly export".split())
_SET_ANYTHING = frozenset(("eval", "source", ".", "trap"))
_PLAIN_WORDS = re.compile(r"[\w./=:,@%+-]+")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")

# While a word is expanded, noncharacters stand for what is not quoted, and mark what quotes and expansions leave.
_OPEN, _COMMA, _CLOSE, _SPLIT, _QUOTED, _UNKNOWN = map(chr, range(0xFDD0, 0xFDD6))
_MARK = str.maketrans({"{": _OPEN, ",": _COMMA, "}": _CLOSE, "*": "*" + _UNKNOWN, "?": "?" + _UNKNOWN})
_MARK_VALUE = str.maketrans({**dict.fromkeys(" \t\n", _SPLIT), **{each: each + _UNKNOWN for each in "*?["}})
_UNMARK = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}", _QUOTED + _UNKNOWN)
_BRACE_LIST = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*+{_COMMA}[^{_OPEN}{_CLOSE}]*+){_CLOSE}")


class UnknownWord(str):
    """A word with an expansion whose value is not known, which stays as written: `$dir/x`, `*.py`, `~`.

    When the script runs, it may be any number of words.
    """

    __slots__ = ()


_ANY_SCRIPT = UnknownWord("$SCRIPT")
CURRENT_BRANCH = "current-git-branch"
"""Stands for the name that git prints, which is one word and no option."""
_PRINT_THE_BRANCH = ("git branch --show-current", "git rev-parse --abbrev-ref HEAD", "git symbolic-ref --short HEAD")


class Reach(Struct, frozen=True):
    commands: Commands
    """A command that starts another, as `xargs rm` does, is followed by that one. They have no `then` or `masked`."""
    is_whole: bool
    """False if the script may run more: it is invalid or past a limit, or gives a shell text that is not known."""


def reach_of(script: str) -> Reach:
    """A program's own files, such as that of `bash build.sh`, are not read."""
    search = _Search()
    search.script(script, {}, 0)
    return Reach(tuple(search.commands), search.is_whole)


class _Search:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.is_whole = True
        self._work = 0
        self._subshells, self._elsewhere = 0, False

    def _spend(self, characters: int) -> None:
        self._work += characters
        if self._work > _MAX_WORK:
            raise UnreadableError

    def script(self, text: str, inherited: dict[str, str], depth: int, *, is_inline: bool = False) -> str | None:
        """What it prints, if that is known."""
        outer = self._subshells
        self._subshells += bool(depth) and not is_inline
        try:
            self._spend(len(text) + len(inherited) + 20)
            return self._read(text, dict(inherited), depth + 1)
        except UnreadableError:
            self.is_whole = False
            return None
        finally:
            self._subshells = outer

    def _read(self, text: str, known: dict[str, str], depth: int) -> str | None:
        if depth > _MAX_DEPTH:
            raise UnreadableError
        phrases, is_whole = phrases_in(text)
        self.is_whole &= is_whole and not isinstance(text, UnknownWord)
        names_set = [_names_set(phrase) if "$" in text else [] for phrase, _ in phrases]
        set_once: dict[str, bool] = {}
        unstable: set[str] = set()
        for (_, at), names in zip(phrases, names_set, strict=True):
            for name in names:
                set_once[name] = name not in set_once
            unstable.update(names if at.is_grouped else ())
        conditional: list[str] = []
        before, piped, output, subshells = ";", None, None, self._subshells
        for (phrase, at), names in zip(phrases, names_set, strict=True):
            self._subshells = subshells + at.subshells
            if at.opens_from is not None and self.commands:  # So that a `cd` in one subshell ends before the next.
                self.commands.append(Command((), subshells=subshells + at.opens_from))
            # A loop or a function may run after a later assignment.
            self._spend(len(known))
            visible = {k: v for k, v in known.items() if not at.masked or (set_once.get(k, True) and k not in unstable)}
            visible = {} if "IFS" in set_once else visible
            words, output = self._phrase(phrase, visible, piped, depth)
            for name in names:
                known.pop(name, None)
            if names and not at.is_grouped and before in (";", "&", "&&") and at.then != "|":
                values = self._assigned(phrase, visible)
                known.update({name: value for name, value in values.items() if name not in unstable})
                conditional += values if before == "&&" else ()
            if not _SET_ANYTHING.isdisjoint(words[:2]) or words[:2] in (("declare", "-n"), ("local", "-n")):
                known.clear()
            if at.then not in ("&&", "|"):
                for name in list(known) if at.then == "&" else conditional:
                    known.pop(name, None)
                conditional = []
            before, piped = at.then, output if at.then == "|" and not at.is_grouped else None
        return output if len(phrases) == 1 and is_whole and not phrases[0][1].is_grouped else None

    def _assigned(self, phrase: Phrase, known: dict[str, str]) -> dict[str, str]:
        """The values that `a=b` or `export a=b` gives for certain."""
        values = {}
        if phrase.assignments == len(phrase.words) or phrase.words[0] in ("export", "readonly"):
            for word in phrase.words:
                name, _, value = word.partition("=")
                if name.isidentifier() and name != "_" and value and not value.startswith(("~", "(")):
                    is_current = len(phrase.words) == 1 or phrase.words[0] in ("export", "readonly")
                    values[name] = self._joined(Tokens(value).word(), known if is_current else {})
        return {name: value for name, value in values.items() if not isinstance(value, UnknownWord)}

    def _phrase(self, phrase: Phrase, known: dict[str, str], stdin: str | None, depth: int) -> tuple[Words, str | None]:
        """Its words, and what it prints if that is known."""
        if phrase.assignments or not _PLAIN_WORDS.fullmatch("".join(phrase.words)):
            expanded = [self._expanded(word, known, depth) for word in phrase.words]
            words = tuple(chain(*expanded[phrase.assignments :]))
        else:
            words = tuple(phrase.words)
        writes_to: list[str] = []
        reads_from: list[str] = []
        for each in phrase.redirections:
            text: str | None = None
            if each.operator == "<<<":
                text = self._joined(self._pieces(each.target, known, depth), known)
            elif each.operator.startswith("<<"):
                pieces = None if is_quoted(each.target) else self._pieces(each.document, known, depth, True)
                text = self._joined(pieces, known) if pieces else each.document
            else:
                targets = self._expanded(each.target, known, depth)
                writes_to += targets if writes_a_file(each) else ()
                reads_from += targets if each.operator == "<" else ()
            if each.operator.startswith("<") and each.descriptor in ("", "0"):
                stdin = text
        words = words if phrase.is_command else ()
        if words or writes_to or reads_from:
            command = self._command(words, stdin, known, depth)
            if (writes_to or reads_from) and command.elsewhere and not self._elsewhere:  # `ssh a b > f` writes here.
                self.commands.append(command := Command((), subshells=self._subshells))
            command.writes_to, command.reads_from = tuple(writes_to), tuple(reads_from)
        return words, None if writes_to else _printed(words, stdin)

    def _expanded(self, word: str, known: dict[str, str], depth: int) -> list[str]:
        return [word] if _PLAIN_WORDS.fullmatch(word) else self._fields(self._pieces(word, known, depth), known)

    def _pieces(self, text: str, known: dict[str, str], depth: int, is_document: bool = False) -> list[Piece]:
        tokens = Tokens(text)
        try:
            pieces = tokens.quoted() if is_document else tokens.word()
        except UnreadableError:
            self.is_whole, pieces = False, [("expansion", text)]
        for script in tokens.substitutions:
            if type(output := self.script(script, known, depth)) is str:
                known[f"$({script})"] = known[f"`{script}`"] = output.rstrip("\n")
        return pieces

    def _joined(self, pieces: list[Piece], known: dict[str, str]) -> str:
        quoted: list[Piece] = [("quoted expansion" if "expansion" in kind else "quoted", text) for kind, text in pieces]
        return _join(self._fields(quoted, known))

    def _fields(self, pieces: list[Piece], known: dict[str, str]) -> list[str]:
        """The words that bash makes of one."""
        marked: list[str] = []
        for kind, text in pieces:
            if kind == "bare":
                is_pattern = (text.startswith("~") and not marked) or ("[" in text and text not in ("[", "[["))
                marked.append(text.translate(_MARK) + _UNKNOWN * is_pattern)
            elif kind == "quoted":
                marked.append(_QUOTED + text)
            elif (name := variable[1] or variable[2] if (variable := _VARIABLE.fullmatch(text)) else text) in known:
                self._spend(len(known[name]))
                marked.append(known[name].translate(_MARK_VALUE) if kind == "expansion" else _QUOTED + known[name])
            else:
                marked.append(_UNKNOWN + text)
        word = "".join(marked)
        parts = _BRACE_LIST.split(word)
        choices = [part.split(_COMMA) if at % 2 else [part] for at, part in enumerate(parts)]
        rest = "".join(parts[::2]).partition(_OPEN)[2].rpartition(_CLOSE)[0]
        if _COMMA in rest or ".." in rest or prod(map(len, choices)) > _MAX_BRACE_WORDS:
            choices = [[_UNKNOWN + word]]
        self._spend(len(word) * prod(map(len, choices)))
        fields = [field for each in product(*choices) for field in "".join(each).split(_SPLIT) if field]
        return [(UnknownWord if _UNKNOWN in field else str)(field.translate(_UNMARK)) for field in fields]

    def _command(self, words: Words, stdin: str | None, known: dict[str, str], depth: int) -> Command:
        self._spend(len(words))
        if depth > _MAX_DEPTH:
            raise UnreadableError
        self.commands.append(command := command_of(words))
        command.subshells, was_elsewhere = self._subshells, self._elsewhere
        command.elsewhere = self._elsewhere = was_elsewhere or program_of(words) in (*CONTAINERS, "ssh")
        try:
            for started in _started(command, stdin):
                command.starts_another = True
                if isinstance(started, str):
                    is_inline = words[0] == "eval"
                    self.script(started, known if is_inline else {}, depth, is_inline=is_inline)
                elif started:
                    self._command(started, stdin, known, depth + 1)
        finally:
            self._elsewhere = was_elsewhere
        return command


def _names_set(phrase: Phrase) -> list[str]:
    """The variables that it may change."""
    words = phrase.words
    names = [found[1] for word in words[: phrase.assignments] if (found := ASSIGNMENT.match(word))]
    if not phrase.is_command:
        names += words[:1]
    is_setter = not _SETTERS.isdisjoint(words[: phrase.assignments + 2]) and ("printf" not in words or "-v" in words)
    for word in words:
        if is_setter or "((" in word or ("${" in word and "=" in word.partition("${")[2]):
            names += re.findall(r"(?<![\w$])\w+", unquoted(word))
    return names


def _started(command: Command, stdin: str | None) -> list[Words | str]:
    """The commands and the scripts that it starts."""
    words, program = command.words, program_of(command.words)
    unknown_input = _ANY_SCRIPT if stdin is None else stdin
    if program in _TAKE_A_SCRIPT:
        for at, word in enumerate(words):
            if _SCRIPT_OPTION.fullmatch(word):
                rest = _operands(words[at:], "oO")
                return [_join(rest) if word in ("-Command", "/c", "/C") else _join(rest[:1])]
    if program in SHELLS or program in ("source", ".", "su"):
        file = _join(_operands(words[1:], "oO")[:1])
        if file.startswith(("<(", "/dev/fd/")) or (isinstance(file, UnknownWord) and len(words) > 2):
            return [_ANY_SCRIPT]
        return [unknown_input] if file in ("", "/dev/stdin") or "-s" in words or program == "su" else []
    if program in ("trap", "alias"):
        operands = _operands(words[1:], "")
        return [_join(operands[:1])] if program == "trap" else [type(w)(w.partition("=")[2]) for w in operands]
    if program == "find":
        return list(_find_actions(words))
    if program == "git" and (scripts := _scripts_of_git(command)):
        return scripts
    if program in _STARTERS:
        return _started_by(program, words[1:], unknown_input)
    if is_read_only(command):
        return []
    if words[1:2] in (("run",), ("exec",)) and command.bare == words and program not in _RUN_THEIR_OWN:
        return [words[words.index("--") + 1 :] if "--" in words else _operands(words[2:], "")]
    if program == "tmux":
        return [_join(_operands(words[2:], "stnc")[:1])]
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


def _started_by(program: str, arguments: Words, stdin: str) -> list[Words | str]:
    valued, own = _STARTERS[program]
    rest = _operands(arguments, valued)
    options = arguments[: len(arguments) - len(rest)]
    rest = _operands(rest[own:], valued) if own else rest
    if program == "env":
        for at, word in enumerate(arguments[: len(options)]):
            if split := _SPLIT_OPTION.match(word):
                return [_join(("env", type(word)(word[split.end() :]), *arguments[at + 1 :]))]
    if program in ("env", "sudo", "time"):
        rest = rest[next((at for at, word in enumerate(rest) if not ASSIGNMENT.match(word)), len(rest)) :]
    if program in ("xargs", "parallel"):
        given = [word[2:] or value for word, value in zip(options, arguments[1:], strict=False) if word[:2] == "-I"]
        placeholder = given[0] if given else "{}"
        return [(*_filled(rest or ("echo",), placeholder), *([] if given else [UnknownWord("…")]))]
    if not rest and (program == "ssh" or (program == "sudo" and not {"-s", "-i"}.isdisjoint(options))):
        return [stdin]
    if program == "command" and not {"-v", "-V"}.isdisjoint(options):
        return []
    is_script = program in ("eval", "ssh") or (program == "watch" and "-x" not in options)
    return [_join(rest) if is_script and (len(rest) != 1 or rest[0] not in SHELLS) else rest]


def _scripts_of_git(command: Command) -> list[Words | str]:
    match command.arguments:
        case ("submodule", "foreach", *rest) | ("bisect", "run", *rest):
            return [_join(_operands(tuple(rest), ""))]
        case ("rebase", *rest):
            return [script for option, script in pairwise(rest) if option in ("-x", "--exec")]
        case (name, *rest):
            aliases = (word.partition("=")[2] for word in command.words if word.startswith(f"alias.{name}="))
            return [_join((each[1:] if each.startswith("!") else f"git {each}", *rest)) for each in aliases]
    return []


def _find_actions(words: Words) -> list[Words]:
    actions, start = [], 0
    for at, word in enumerate((*words, ";")):
        if not start and word in ("-exec", "-execdir", "-ok", "-okdir"):
            start = at + 1
        elif start and (word == ";" or (word == "+" and words[at - 1] == "{}")):
            actions.append(_filled(words[start:at], "{}"))
            start = 0
    return actions


def _filled(words: Words, placeholder: str) -> Words:
    return tuple(UnknownWord(word) if placeholder in word else word for word in words)


def _operands(words: Words, valued: str) -> Words:
    at = 0
    while at < len(words) and (word := words[at]).startswith(("-", "+")):
        if word == "--":
            return words[at + 1 :]
        first_valued = next((place for place, letter in enumerate(word) if letter in valued), 0)
        at += 1 + (word in _LONG_WITH_A_VALUE if word.startswith("--") else 0 < first_valued == len(word) - 1)
    return words[at:]


def _printed(words: Words, stdin: str | None) -> str | None:
    if " ".join(words) in _PRINT_THE_BRANCH:
        return CURRENT_BRANCH
    match words:
        case ("cat",) | ("cat", "-") | ("tee", *_):
            return stdin
        case ("echo", *_):
            text = _join(tuple(dropwhile(_ECHO_OPTION.fullmatch, words[1:])))
            return type(text)(decoded(text)) if words[1:2] in (("-e",), ("-ne",), ("-en",)) else text
        case ("mktemp", *rest) if set(rest[:-1]) <= {"-d", "-t"} and not any(
            type(each) is UnknownWord for each in rest
        ):
            return rest[-1] if rest and "XXX" in rest[-1] and "-t" not in rest else "/tmp/tmp.XXXXXX"
        case ("printf", "%s\\n", *lines):
            return _join(lines, "\n")
        case ("printf", text) if "%" not in text:
            return type(text)(decoded(text))
    return None


def _join(words: Words | list[str], separator: str = " ") -> str:
    return (UnknownWord if any(isinstance(word, UnknownWord) for word in words) else str)(separator.join(words))
