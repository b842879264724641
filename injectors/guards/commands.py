"""`Bash(PATTERN)`: whether a script would run such a command."""

import re
import shlex
from collections.abc import Iterator
from fnmatch import translate
from itertools import pairwise
from typing import NamedTuple

from injectors.calls import Call
from injectors.shell import CURRENT_BRANCH, Command, UnknownWord, Words, command_of, is_read_only, program_of

_CLUSTER = re.compile(r"-[a-zA-Z0-9]{2,12}")
_OPTION = re.compile(r"--?[a-zA-Z][\w-]*")
_LONGEST_CLUSTER = 4  # In a pattern, `-rf` is two options, and `-delete` is one.
_VERSION = "0123456789."  # As in `pip3` and `python3.12`.
_MAX_LEADING_WORDS = 16
_MAX_INNER_START = 8
_JOINTS = frozenset(("|", "||", "&&", ";", "&", ">", ">>", "<"))
_EXPANSION = re.compile(r"[$`{…]|<\(")
_FILE_PATTERN = re.compile(r"[*?\[~]")
_PLAIN_NAME = re.compile(r"[\w.+-]+")
QUOTES = str.maketrans("", "", "'\"")
_START_NO_OTHER = frozenset(("git", "man", "tldr", "help", "type"))
_USUAL_NAMES = {
    "rm": {"-R": "-r", "--recursive": "-r", "--force": "-f"},
    **{manager: {"i": "install", "add": "install"} for manager in ("npm", "pnpm", "bun")},
}
RENAMED = frozenset((*_USUAL_NAMES, "compose", "py", "pypy", "pypy3"))
"""With these words, a command matches a pattern that has others."""


class Form(NamedTuple):
    """One way to write a command: with or without its wrappers, and its program with or without a folder."""

    words: Words
    text: str
    known: str | None
    """The text before the first value that is not known. None if all are."""
    is_inner: bool = False
    """It is the end of another program's arguments, as `pip install x` is in `uv pip install x`."""


class CommandPattern:
    """`*` is any text. The options in a pattern that ends in ` *` match in any order and place, and run together."""

    def __init__(self, pattern: str) -> None:
        """Raises ValueError."""
        try:
            words = shlex.split(re.sub(r":\*$", " *", pattern))
        except ValueError:
            raise ValueError("a quote in it is not closed") from None
        if not words or not _JOINTS.isdisjoint(words):
            raise ValueError("a pattern is matched with one command at a time, without its pipes and redirections")
        self._pieces = [piece for word in words for piece in word.split("*")]
        self._branches = [name for name in re.split(r"[\s*:]", pattern) if name[:1].isalnum()]
        self._branches = [name for name in self._branches if CURRENT_BRANCH not in name]
        self._whole = _compiled(words)
        is_open = words[-1] == "*" and "*" not in words[0]
        options = [word for word in words if is_open and _OPTION.fullmatch(word)]
        self._options = {
            each for word in options for each in (_split(word) if len(word) <= _LONGEST_CLUSTER else [word])
        }
        without_options = [word for word in words if word not in options]
        self._rest = _compiled(without_options)
        self._start = " ".join(without_options).partition("*")[0].removesuffix(" ")
        program, *rest = self._start.split(" ")
        self.program = program if rest or (program == words[0] and "*" not in program) else ""
        """Empty where it has a wildcard."""
        self._subcommand = rest[0] if rest and rest[0][:1].isalpha() else ""
        """Only with one is it looked for among arguments: `npm rm x` is no `rm x`."""
        self.clue = max(re.split(r"""[ *'"]""", " ".join(without_options).lower()), key=len)
        """In every plain command that it matches."""

    def is_in(self, call: Call) -> bool | None:
        """None where it could be, in a part of the script that cannot be read."""
        found: bool | None = False
        program, by_program = self.program, forms_by_program(call)
        for form in (*by_program.get(program, ()), *by_program.get("?", ())) if program else by_program[""]:
            if (verdict := self._matches(form)) is not False:
                if verdict:
                    return True
                found = None
        if not call.reach.is_whole:
            text = call.typed.translate(QUOTES).replace("\\", "")
            return None if all(piece in text for piece in self._pieces) else found
        return found

    def matches(self, command: Command) -> bool:
        return any(self._matches(form) is not False for form in _forms(command))

    def _matches(self, form: Form) -> bool | None:
        if form.is_inner and not self._subcommand:
            return False
        if form.known == "" and self._subcommand and _runs_a_module(form) and f" {self._subcommand}" not in form.text:
            return False
        if self._whole.match(form.text):
            return True
        if CURRENT_BRANCH in form.text and any(self._matches(_on_branch(form, name)) for name in self._branches):
            return None
        text, known = form.text, form.known
        if self._options and text.startswith(self.program):
            given = {each for word in form.words for each in (word.partition("=")[0], *_split(word))}
            given |= {usual for name, usual in _USUAL_NAMES.get(form.words[0], {}).items() if name in given}
            text = " ".join(word for word in form.words if not word.startswith("-"))
            if self._options <= given and self._rest.match(text):
                return True
            known = known and re.sub(r" -\S*", "", known)
        return None if known is not None and self._start.startswith(known[: len(self._start)]) else False


def _compiled(words: list[str]) -> re.Pattern[str]:
    """As in Claude Code, a last ` *` also matches nothing."""
    text = " ".join(words).replace("[", "[[]").replace("?", "[?]")
    return re.compile("|".join(map(translate, {text, text.removesuffix(" *")})))


def _runs_a_module(form: Form) -> bool:
    """As `"$PYTHON" -m pytest`. Without its quotes the program could be several words, such as `git commit`."""
    match form.words:
        case (UnknownWord(is_one_word=True), "-m", module, *_):
            return bool(_PLAIN_NAME.fullmatch(module)) and module[0].isalpha()
    return False


def _on_branch(form: Form, name: str) -> Form:
    words = tuple(word.replace(CURRENT_BRANCH, name) for word in form.words)
    return Form(words, " ".join(words), None)


def _split(word: str) -> list[str]:
    return [f"-{letter}" for letter in word[1:]] if _CLUSTER.fullmatch(word) else [word]


def forms_by_program(call: Call) -> dict[str, list[Form]]:
    """Worked out once for all rules. "" has every form, and "?" those whose program is not known."""
    if (table := vars(call).get("forms")) is None:
        table = vars(call)["forms"] = {"": [form for each in call.reach.commands for form in _forms(each)]}
        for form in table[""]:
            table.setdefault("?" if form.known == "" else form.words[0] or " ", []).append(form)
    return table


def _spellings(command: Command) -> list[Words]:
    """As it is written, and then without its wrappers and with the usual names of its options."""
    found = [command.words] if command.bare == command.words else [command.words, command.bare]
    if usual := _USUAL_NAMES.get(command.program):
        found.append(tuple(usual.get(word, word) for word in command.bare))
    return found


def _forms(command: Command) -> Iterator[Form]:
    if command.program == "git" and command.arguments[1:] in (("--help",), ("-h",)):
        return
    yield from _own_forms(command)
    if command.program not in _START_NO_OTHER and not is_read_only(command):
        for at, word in enumerate(command.bare[1:-1][:_MAX_INNER_START], 1):
            if word[:1].isalpha() and _PLAIN_NAME.fullmatch(word):
                inner = _own_forms(command_of(command.bare[at:]))
                yield from (form._replace(is_inner=True) for form in inner if form.known != "")


def _own_forms(command: Command) -> Iterator[Form]:
    """The value of a wrapper's option, as in `git -C $dir status`, is taken for one word."""
    for words in filter(None, _spellings(command)):
        first, program, is_wrapped = words[0], program_of(words), words == command.words != command.bare
        if isinstance(first, UnknownWord) and not ("/" in first and _PLAIN_NAME.fullmatch(program)):
            yield Form(words, " ".join(words), "")
            continue
        for name in {str(first), program, program.lower(), program.rstrip(_VERSION) or program}:
            named = (name, *words[1:])
            yield Form(named, " ".join(named), None if is_wrapped and name == command.program else _known_start(named))
            if not is_wrapped:
                yield from (Form(each, " ".join(each), None) for each in _without_leading_options(named))


def _without_leading_options(words: Words) -> Iterator[Words]:
    """`docker --context a rm b` is `docker rm b`. Which options take a value is not known, so each may."""
    for at, (before, word) in enumerate(pairwise(words[:_MAX_LEADING_WORDS]), 1):
        if not word.startswith("-"):
            if at > 1:
                yield (words[0], *words[at:])
            if not before.startswith("-") or "=" in before:
                return


def _known_start(words: Words) -> str | None:
    """A pattern of files counts as it is written."""
    for at, word in enumerate(words):
        if isinstance(word, UnknownWord) and ((found := _EXPANSION.search(word)) or not _FILE_PATTERN.search(word)):
            return " ".join((*words[:at], word[: found.start()] if found else ""))
    return None
