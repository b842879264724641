"""Which of a script's commands must have succeeded for another to run, going by `&&`, `if`, `exit` and `set -e`."""

import re
from contextlib import suppress

from tree_sitter import Node

from injectors.shell.parse import Command, Commands, Place, tree_of
from injectors.shell.tokens import FUNCTION

Known = frozenset[int | str]
"""What holds on every way to a point: the indexes of the commands that have succeeded, and the options that are on."""
Ways = tuple[Known | None, Known | None]
"""With an exit code of 0, and with any other. None where no way leads."""

REPEATS = "repeats"
"""Is known in a loop or a function, where any command of the script may have come before."""

_OPTIONS = {"errexit": r"(?:[a-zA-Z]*e|[a-zA-Z]*o errexit)", "pipefail": r"[a-zA-Z]*o pipefail"}
_TESTS_THE_CODE = re.compile(r"(?:\[\[?|test) \$\? (?:-eq|==?|(-ne|-gt|!=)) 0(?: \]\]?)?")
_IN_ANY_ORDER = ("for_statement", "while_statement", "case_statement", "function_definition")
_MAY_END_WITH_0 = frozenset(("exit", "exec", "trap"))


def known_before(commands: Commands, *, obeys_errexit: bool) -> list[Known]:
    """For each of `commands_in` a script."""
    walk = _Walk(commands)
    if all(command.places for command in commands):  # It is valid bash.
        with suppress(RecursionError):
            walk.shell((), frozenset(), obeys_errexit)
    return walk.known + [frozenset([REPEATS])] * (len(commands) - len(walk.known))


class _Walk:
    """`exits` is false where a failure is tested, as after `if` or before `&&`, so that `set -e` does nothing."""

    def __init__(self, commands: Commands) -> None:
        self.known: list[Known] = []
        self._commands = commands
        self._outer: tuple[Place, ...] = ()
        self._outline = ""

    def shell(self, places: tuple[Place, ...], known: Known, exits: bool) -> Known:
        around = self._outer, self._outline
        self._outer, self._outline = places, self._commands[len(self.known)].places[len(places)].outline
        passed = self._subshell(tree_of(self._outline).children, known, exits and FUNCTION not in self._outline)
        self._outer, self._outline = around
        return passed

    def _sequence(self, nodes: list[Node], ways: Ways, exits: bool) -> Ways:
        before = ways
        for node in nodes:
            if node.type == "&":
                ways = _either(*before), None
            elif node.is_named:
                before, ways = ways, self._chain(_flattened(node), ways, exits)
        return ways

    def _chain(self, nodes: list[Node], ways: Ways, exits: bool) -> Ways:
        if joint := next((at for at in reversed(range(len(nodes))) if nodes[at].type in ("&&", "||")), 0):
            passed, failed = self._chain(nodes[:joint], ways, False)
            if nodes[joint].type == "&&":
                return _merged(self._chain(nodes[joint + 1 :], (passed, None), exits), (None, failed))
            return _merged(self._chain(nodes[joint + 1 :], (None, failed), exits), (passed, None))
        if nodes[0].type == "!":
            return self._chain(nodes[1:], ways, False)[::-1]
        known = _either(*ways) or frozenset()
        if len(nodes) > 1:
            parts = [self._subshell([each], known, exits) for each in nodes if each.is_named]
            passed = known.union(*(parts if "pipefail" in known else parts[-1:]))
        elif nodes[0].type == "subshell":
            passed = self._subshell(nodes[0].children, known, exits)
        else:
            return self._statement(nodes[0], ways, known, exits)
        return passed, _after_failure(known, exits)

    def _statement(self, node: Node, ways: Ways, known: Known, exits: bool) -> Ways:
        if node.type == "command":
            passed, failed = self._command(node, ways, known)
            return passed, _after_failure(failed, exits)
        if node.type == "if_statement":
            return self._if(node.children, ways, exits)
        if node.type not in _IN_ANY_ORDER:
            return self._sequence(node.children, ways, exits)
        start, inside = len(self.known), known.difference(_OPTIONS) | {REPEATS}
        for each in node.children:
            self._sequence([each], (inside, inside), False)
        known = known.intersection(*(_with_options(each, known) for each in self._since(start)))
        return known, known

    def _if(self, nodes: list[Node], ways: Ways, exits: bool) -> Ways:
        then = [each.type for each in nodes].index("then")
        end = next(at for at, each in enumerate(nodes) if each.type in ("elif_clause", "else_clause", "fi"))
        passed, failed = self._sequence(nodes[:then], ways, False)
        taken = self._sequence(nodes[then:end], (passed, None), exits)
        if nodes[end].type == "elif_clause":
            return _merged(taken, self._if(nodes[end].children + nodes[end + 1 :], (None, failed), exits))
        if nodes[end].type == "else_clause":
            return _merged(taken, self._sequence(nodes[end].children, (None, failed), exits))
        return _merged(taken, (failed, None))

    def _subshell(self, nodes: list[Node], known: Known, exits: bool) -> Known:
        """What is known if it succeeds."""
        start = len(self.known)
        passed, _ = self._sequence(nodes, (known, known), exits)
        if passed is None or any(_MAY_END_WITH_0.intersection(each.words[:1]) for each in self._since(start)):
            return known
        return known | passed.difference(_OPTIONS)

    def _command(self, node: Node, ways: Ways, known: Known) -> Ways:
        at, places = len(self.known), (*self._outer, Place(self._outline, node.start_byte))
        if at == len(self._commands) or (command := self._commands[at]).places[: len(places)] != places:
            return known, known  # It only sets variables.
        if command.places != places:
            return known | self.shell(places, known.difference(_OPTIONS), True), known
        self.known.append(known)
        # In `bash -c "..."`, the outer shell fills in `$?` beforehand.
        if not self._outer and (test := _TESTS_THE_CODE.fullmatch(" ".join(command.words))):
            return ways[::-1] if test[1] else ways
        known = _with_options(command, known)
        return (None, None) if command.words[:1] == ("exit",) else (known | {at}, known)

    def _since(self, start: int) -> Commands:
        return self._commands[start : len(self.known)]


def _flattened(node: Node) -> list[Node]:
    """A chain's commands and operators. The grammar groups them otherwise than bash, as in `! a | b | c && d`."""
    if node.type not in ("list", "pipeline", "negated_command"):
        return [node]
    return [each for child in node.children for each in _flattened(child)]


def _after_failure(known: Known | None, exits: bool) -> Known | None:
    return None if exits and known and "errexit" in known else known


def _with_options(command: Command, known: Known) -> Known:
    text = " ".join(command.words)
    for option, spelling in _OPTIONS.items() if "set" in text.split() else ():
        if re.search(rf" \+{spelling}|^set \$", text):
            known -= {option}
        elif re.match(rf"set(?: -[a-zA-Z]+| (?<=o )\w+)* -{spelling}", text):
            known |= {option}
    return known


def _either(one: Known | None, other: Known | None) -> Known | None:
    return other if one is None else one if other is None else one & other


def _merged(one: Ways, other: Ways) -> Ways:
    return _either(one[0], other[0]), _either(one[1], other[1])
