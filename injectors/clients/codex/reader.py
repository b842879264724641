"""The calls that a script surely made, and what it printed of their results. It gives up on any that is not plain."""

import json
import re
from collections import ChainMap
from dataclasses import dataclass
from typing import Any, NamedTuple

from tree_sitter import Node

from injectors.clients.codex.reach import (
    Function,
    OneOf,
    Scope,
    Search,
    Tool,
    UnreadableError,
    children,
    parsed,
    text_of,
)
from injectors.clients.profile import UNKNOWN

_MAX_CHARS = 200_000
_MAX_STEPS = 256
_STATEMENTS = frozenset(
    "statement_block expression_statement empty_statement lexical_declaration variable_declaration variable_declarator "
    "for_in_statement".split()
)
_COUNTS_UP = re.compile(r"for\s*\(\s*(?:let|var)\s+(\w+)\s*=\s*0\s*;\s*\1\s*<[^=<;][^;]*;\s*\1\+\+\s*\)")
_TOOLS = re.compile(rb"\btools\b")
_PRINT, _ALL, _ALL_SETTLED = object(), object(), object()
_BUILT_IN = {"text": _PRINT, "Promise": {"all": _ALL, "allSettled": _ALL_SETTLED}}


@dataclass(eq=False)
class ScriptCall:
    name: str
    arguments: Any
    is_awaited: bool = False
    is_parallel: bool = False
    is_settled: bool = False
    """Its failure does not end the script."""


class Returned(NamedTuple):
    """What a call gave, or the member of it that `path` leads to."""

    call: ScriptCall
    path: tuple[str, ...] = ()


class Printed(NamedTuple):
    value: Any
    """Plain data, a `Returned`, a `Text`, or a list or an object that holds them."""


class Text(NamedTuple):
    """Strings and results, joined."""

    pieces: tuple[Any, ...]


class Script(NamedTuple):
    steps: list[ScriptCall | Printed]
    prints_more: bool
    """It ends in code that calls no tool, and of whose output nothing is known."""


class _Together(NamedTuple):
    """What `Promise.all` gives until it is awaited."""

    results: list[Returned]


def read_script(source: str) -> Script | None:
    try:
        _require(len(source) <= _MAX_CHARS)
        script = _Reader().script(parsed(source))
    except (UnreadableError, RecursionError):
        return None
    return script if all(step.is_awaited for step in script.steps if isinstance(step, ScriptCall)) else None


class _Reader(Search):
    """Where a search would take every branch, or go on with a value that is not known, this raises UnreadableError."""

    max_work = 10_000

    def script(self, root: Node) -> Script:
        self._steps: list[ScriptCall | Printed] = []
        scope: Scope = ChainMap(dict(_BUILT_IN))
        for statement in children(root):
            known = len(self._steps)
            try:
                self._value(statement, scope)
            except UnreadableError:
                _require(not _TOOLS.search(root.text or b"", statement.start_byte - root.start_byte))
                _require(not any(map(_leads_to_a_tool, scope.values())))
                return Script(self._steps[:known], prints_more=True)
        return Script(self._steps, prints_more=False)

    def _held(self, node: Node | None, scope: Scope) -> Any:
        kind = node.type if node else ""
        if node and kind == "for_statement":
            return self._count_up(node, scope)
        if node and kind == "for_in_statement":  # Without `const` or `let`, it assigns to what is there.
            _require(bool(node.child_by_field_name("kind")))
        value = super()._held(node, scope)
        _require(kind in _STATEMENTS or not (value is UNKNOWN or isinstance(value, OneOf)))
        if kind == "await_expression" and isinstance(value, Returned | _Together):
            for result in [value] if isinstance(value, Returned) else value.results:
                result.call.is_awaited = True
            return value if isinstance(value, Returned) else value.results
        return value

    def _count_up(self, loop: Node, scope: Scope) -> None:
        header, condition = _COUNTS_UP.match(text_of(loop)[:200]), loop.child_by_field_name("condition")
        length = self._value(condition.child_by_field_name("right"), scope) if header and condition else None
        if not header or type(length) is not int:
            raise UnreadableError
        for number in range(length):
            self._value(loop.child_by_field_name("body"), scope.new_child({header[1]: number}))

    def _let_go(self, value: Any) -> Any:
        _require(not isinstance(value, Function | Tool))
        return value

    def _member(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Returned):
            _require(owner.call.is_awaited and isinstance(key, str))
            return Returned(owner.call, (*owner.path, key))
        return len(owner) if isinstance(owner, list) and key == "length" else super()._member(owner, key)

    def _spread(self, value: Any) -> Any:
        return {"...": value} if isinstance(value, Returned) else value

    def _operation(self, operator: str, left: Any, right: Any) -> Any:
        if operator == "+":
            return left + right if type(left) is type(right) is int else self._joined([left, right])
        return left if operator in ("??", "||") and isinstance(left, Returned) and right == "" else UNKNOWN

    def _joined(self, pieces: list[Any]) -> Any:
        pieces = [each for piece in pieces for each in (piece.pieces if isinstance(piece, Text) else [piece])]
        if _is_data(pieces):
            return super()._joined(pieces)
        _require(all(type(piece) in (str, int, Returned) for piece in pieces))
        self._spend(len(pieces))
        return Text(tuple(piece if isinstance(piece, Returned) else str(piece) for piece in pieces))

    def _built_in(self, name: str, value: Any) -> Any:
        if name != "JSON.stringify":
            return super()._built_in(name, value)
        [value] = self._variants(value)
        return self._joined([json.dumps(value)]) if _is_data(value) else value

    def _invoke(self, function: Any, given: list[Any] | None) -> Any:
        _require(not self._open_loops and len(self._steps) < _MAX_STEPS)
        if isinstance(function, Function):
            _require(function.node.children[0].type != "async")  # Its steps may come between those of another.
            return super()._invoke(function, given)
        first: Any = given[0] if given else {}
        if function is _PRINT:
            _require(not isinstance(first, _Together) and (not isinstance(first, Returned) or first.call.is_awaited))
            self._steps.append(Printed(first))
            return ""
        if function is _ALL or function is _ALL_SETTLED:
            _require(isinstance(first, list) and all(isinstance(each, Returned) and not each.path for each in first))
            for result in first:
                result.call.is_parallel, result.call.is_settled = len(first) > 1, function is _ALL_SETTLED
            return _Together(first)
        [arguments] = self._variants(first)
        _require(isinstance(function, Tool) and bool(function.name) and _is_data(arguments))
        self._steps.append(call := ScriptCall(function.name, arguments))
        return Returned(call)


def _require(holds: bool) -> None:
    if not holds:
        raise UnreadableError


def _leads_to_a_tool(value: Any) -> bool:
    return isinstance(value, Tool) or (isinstance(value, Function) and bool(_TOOLS.search(value.node.text or b"")))


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)
