"""Tells which rules a call need not be put to. Among many rules, that is nearly all."""

import re
from collections.abc import Sequence

from injectors.base import View
from injectors.calls import MAY_REMOVE, SET_VARIABLES, Call
from injectors.guards.commands import QUOTES, RENAMED, forms_by_program
from injectors.guards.rule import GuardState, Rule
from injectors.guards.scripts import UnknownArgumentError
from injectors.guards.written import WrittenRule, directory_after
from injectors.shell import ADD_WORDS, CURRENT_BRANCH

_NOT_LITERAL = re.compile(r"[$`*?{[(…~\\]")
_NAME = re.compile(r"(?<![\w.])[A-Za-z][\w-]*")
_PLAIN_GIT = re.compile(r"\bgit (?=(?:status|diff|log|show|add|commit|push|fetch|branch)\b)")
_SAY_MORE_THAN_IS_WRITTEN = ADD_WORDS | MAY_REMOVE | SET_VARIABLES | RENAMED
_WILDCARD = re.compile(r"[*?\[\]]")


class Clues:
    def __init__(self, rules: Sequence[WrittenRule]) -> None:
        globs = (glob for rule in rules for globs in rule.on.globs.values() for glob in globs)
        self._names = list({glob.name_with_clue for glob in globs})

    def narrowed(
        self, rules: list[Rule], call: Call, state: GuardState, view: View, earlier: Sequence[Call]
    ) -> list[Rule]:
        """Those whose clue the call has, and those on a subject of which it leaves something open."""
        try:
            found = _read(call) if call.name and not call.is_garbled else None
        except UnknownArgumentError:
            found = None
        if not found:
            return rules
        words, paths, in_doubt = found
        path = "/".join((*paths, state.first_directory, view.cwd, directory_after(earlier, view))).lower()
        text = " ".join([words.lower(), path, *self._names_meant_by(path)])
        return [rule for rule in rules if rule.clue.search(text) or not in_doubt.isdisjoint(rule.subjects)]

    def _names_meant_by(self, path: str) -> set[str]:
        """Those in globs that the shell's patterns in it may stand for, going by their ends."""
        names: set[str] = set()
        for pattern in filter(_WILDCARD.search, path.split("/")):
            start, *_, end = _WILDCARD.split(pattern)
            names.update([name for name in self._names if name.startswith(start) and name.endswith(end)])
        return names


def _read(call: Call) -> tuple[str, list[str], set[str]] | None:
    """A call's commands, its paths, and the subjects in doubt. None where it could run anything.

    A plain script is not parsed, which would cost more than all else that a guard does.
    """
    if call.typed and not _NOT_LITERAL.search(text := f"{call.typed} {call.directory}"):
        text = text.translate(QUOTES)
        if _SAY_MORE_THAN_IS_WRITTEN.isdisjoint(_NAME.findall(_PLAIN_GIT.sub("", text))):
            return text, [], set()
    words, in_doubt = "", set[str]()
    if call.typed:
        forms = forms_by_program(call)
        if "?" in forms or not call.reach.is_whole:
            return None
        words = " ".join([form.text for form in forms[""]])
        for form in forms[""]:
            if form.known is not None or CURRENT_BRANCH in form.text:
                in_doubt.update(("", form.words[0]))
    in_doubt.update([how for _, how in call.touches if how == "removes"])
    return words, [path for path, _ in call.touches], in_doubt
