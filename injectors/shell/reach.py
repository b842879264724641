"""Every command that a script may run, for guards. Sections use `commands_in`, which costs less and reads less."""

import re
from itertools import chain, product
from math import prod

from msgspec import Struct

from injectors.shell.parse import CONTAINERS, MAX_CHARS, Command, Commands, command_of, phrases_in, writes_a_file
from injectors.shell.programs import UnknownWord, configured_by, filled, joined, printed_by, started_by, values_of
from injectors.shell.tokens import ASSIGNMENT, Phrase, Piece, Tokens, UnreadableError, is_quoted, unquoted
from injectors.shell.wrappers import Words, program_of

_MAX_DEPTH = 16
_MAX_WORK = 10 * MAX_CHARS  # Characters read, or made by expanding.
_MAX_BRACE_WORDS = 256

_SETTERS = frozenset("read mapfile readarray getopts printf let unset declare typeset local readonly export".split())
_SET_ANYTHING = frozenset(("eval", "source", ".", "trap"))
_HERE = re.compile(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`|\$\(git rev-parse --show-toplevel\)(?!.*\.\.))(?=/|$)")
_WINDOWS_PATH = re.compile(r"(?:\.\.|[A-Za-z]:)\\[\w\\.-]*")
_PLAIN_WORDS = re.compile(r"[\w./=:,@%+-]+")
_PLAIN_PATTERN = re.compile(r"[\w./*?-]+")
_VARIABLE = re.compile(r"^\$(\w+)$|^\$\{(\w+)\}$")
_QUOTED_VARIABLE = re.compile(r'"\$(?:\w+|\{\w+(?::-[\w./]+)?\})"')

# While a word is expanded, noncharacters stand for what is not quoted, and mark what quotes and expansions leave.
_OPEN, _COMMA, _CLOSE, _SPLIT, _QUOTED, _UNKNOWN = map(chr, range(0xFDD0, 0xFDD6))
_MARK = str.maketrans({"{": _OPEN, ",": _COMMA, "}": _CLOSE, "*": "*" + _UNKNOWN, "?": "?" + _UNKNOWN})
_MARK_VALUE = str.maketrans({**dict.fromkeys(" \t\n", _SPLIT), **{each: each + _UNKNOWN for each in "*?["}})
_UNMARK = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}", _QUOTED + _UNKNOWN)
_BRACE_LIST = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*+{_COMMA}[^{_OPEN}{_CLOSE}]*+){_CLOSE}")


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
            is_trap, visible = phrase.words[:1] == ["trap"], {} if "IFS" in set_once else dict(known)
            if at.masked or is_trap:
                visible = {
                    k: v for k, v in visible.items() if set_once.get(k, True) and (k not in unstable or values_of(v))
                }
            words, output = self._phrase(phrase, visible, piped, depth)
            for name in names:
                known.pop(name, None)
            if names and not at.is_grouped and before in (";", "&", "&&") and at.then != "|":
                values = self._assigned(phrase, visible)
                known.update({name: value for name, value in values.items() if name not in unstable})
                conditional += values if before == "&&" else ()
            elif names and set_once[names[-1]] and (listed := _values_in_turn(phrase, words, piped)):
                known[names[-1]] = filled("…", "…", listed)
            sets_anything = not _SET_ANYTHING.isdisjoint(words[:2]) and not (is_trap and words[-1] == "EXIT")
            if sets_anything or words[:2] in (("declare", "-n"), ("local", "-n")):
                known.clear()
            if at.then not in ("&&", "|"):
                for name in list(known) if at.then == "&" else conditional:
                    known.pop(name, None)
                conditional = []
            before, piped = at.then, output if at.then == "|" and not at.is_grouped else None
        is_one_pipe = all(at.then == "|" for _, at in phrases[:-1]) and not any(at.is_grouped for _, at in phrases)
        return output if is_whole and is_one_pipe else None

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
            for script in configured_by([" ".join(each) for each in expanded[: phrase.assignments]]):
                self.script(script, {}, depth)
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
        if (phrase.is_command and words) or writes_to or reads_from:
            command = self._command(words if phrase.is_command else (), stdin, known, depth)
            if (writes_to or reads_from) and command.elsewhere and not self._elsewhere:  # `ssh a b > f` writes here.
                self.commands.append(command := Command((), subshells=self._subshells))
            command.writes_to, command.reads_from = tuple(writes_to), tuple(reads_from)
        return words, printed_by(words, stdin) if phrase.is_command and not writes_to else None

    def _expanded(self, word: str, known: dict[str, str], depth: int) -> list[str]:
        if _PLAIN_WORDS.fullmatch(word) or _WINDOWS_PATH.fullmatch(word):
            return [word.replace("\\", "/")]
        if _PLAIN_PATTERN.fullmatch(word):
            return [UnknownWord(word)]
        fields = self._fields(self._pieces(word, known, depth), known)
        if _QUOTED_VARIABLE.fullmatch(word) and isinstance(fields[0], UnknownWord):
            fields[0].is_one_word = True
        return [UnknownWord(_HERE.sub(".", each)) if _HERE.match(each) else each for each in fields]

    def _pieces(self, text: str, known: dict[str, str], depth: int, is_document: bool = False) -> list[Piece]:
        tokens = Tokens(text)
        try:
            pieces = tokens.quoted() if is_document else tokens.word()
        except UnreadableError:
            self.is_whole, pieces = False, [("expansion", text)]
        for script in tokens.substitutions:
            output = self.script(script, known, depth)
            if output is not None and (type(output) is str or values_of(output)):
                known[f"$({script})"] = known[f"`{script}`"] = output if values_of(output) else output.rstrip("\n")
        return pieces

    def _joined(self, pieces: list[Piece], known: dict[str, str]) -> str:
        quoted: list[Piece] = [("quoted expansion" if "expansion" in kind else "quoted", text) for kind, text in pieces]
        return joined(self._fields(quoted, known))

    def _fields(self, pieces: list[Piece], known: dict[str, str]) -> list[str]:
        """The words that bash makes of one."""
        marked: list[str] = []
        placeholder, listed = "", values_of(None)
        for kind, text in pieces:
            if kind == "bare":
                is_pattern = (text.startswith("~") and not marked) or ("[" in text and text not in ("[", "[["))
                marked.append(text.translate(_MARK) + _UNKNOWN * is_pattern)
            elif kind == "quoted":
                marked.append(_QUOTED + text)
            elif type(value := known.get(_VARIABLE.sub(r"\1\2", text))) is str:
                self._spend(len(value))
                marked.append(value.translate(_MARK_VALUE) if kind == "expansion" else _QUOTED + value)
            else:
                marked.append(_UNKNOWN + text)
                placeholder, listed = (text, values_of(value)) if value else (placeholder, listed)
        word = "".join(marked)
        self._spend(len(word))
        fields = (self._without_braces(word) if _OPEN in word else word).split(_SPLIT)
        words = [(UnknownWord if _UNKNOWN in field else str)(field.translate(_UNMARK)) for field in fields if field]
        if not listed:
            return words
        self._spend(len(words) * sum(len(word) + len(value) for value in listed))
        return [filled(each, placeholder, listed) for each in words]

    def _without_braces(self, word: str) -> str:
        """The words that `a{b,c}` stands for, with `_SPLIT` between them."""
        parts = _BRACE_LIST.split(word)
        choices = [part.split(_COMMA) if at % 2 else [part] for at, part in enumerate(parts)]
        rest = "".join(parts[::2]).partition(_OPEN)[2].rpartition(_CLOSE)[0]
        if _COMMA in rest or ".." in rest or prod(map(len, choices)) > _MAX_BRACE_WORDS:
            return _UNKNOWN + word
        self._spend(len(word) * prod(map(len, choices)))
        return _SPLIT.join(map("".join, product(*choices)))

    def _command(self, words: Words, stdin: str | None, known: dict[str, str], depth: int) -> Command:
        self._spend(len(words))
        if depth > _MAX_DEPTH:
            raise UnreadableError
        self.commands.append(command := command_of(words))
        command.subshells, was_elsewhere = self._subshells, self._elsewhere
        self._elsewhere = was_elsewhere or program_of(words) in (*CONTAINERS, "ssh")
        command.elsewhere = was_elsewhere or (self._elsewhere and command.program not in CONTAINERS)
        try:
            for script in configured_by(words) if command.program in ("git", "export") else ():
                self.script(script, {}, depth)
            for started in started_by(command, stdin):
                command.starts_another = True
                if isinstance(started, str):
                    is_inline = words[0] == "eval"
                    self.script(started, known if words[0] in ("eval", "trap") else {}, depth, is_inline=is_inline)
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
    return [name for name in names if name != "IFS"] if "read" in words[1:2] else names


def _values_in_turn(phrase: Phrase, words: Words, stdin: str | None) -> list[str]:
    """Those that `for`, or a `read` after a list of files, gives its variable."""
    if phrase.is_loop:
        return [value for word in words[1:] for value in values_of(word) or [word]]
    return [*values_of(stdin)] if words[:-1] in (("read",), ("read", "-r"), ("read", "-r", "-d", "")) else []
