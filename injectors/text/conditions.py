"""Conditions in JMESPath: a step's `when` and a flow's `cancel_when` over the slots, a requirement over a result."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

from injectors.text.yes_no import answer_in

_ORDERINGS = ("lt", "lte", "gt", "gte")
# In these, only the first child reads the slots. The others read what that one gave.
CHAINS = ("subexpression", "index_expression", "projection", "value_projection", "filter_projection", "flatten", "pipe")


class _Interpreter(TreeInterpreter):
    """Goes by `is_true` inside a condition too."""

    def visit_and_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        return self.visit(node["children"][1], value) if is_true(left) else left

    def visit_or_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        return left if is_true(left) else self.visit(node["children"][1], value)

    def visit_not_expression(self, node: Any, value: Any) -> Any:
        return not is_true(self.visit(node["children"][0], value))


_INTERPRETER = _Interpreter()


@lru_cache(maxsize=512)
def syntax_tree(condition: str) -> Any:
    """Raises ValueError."""
    return _with_whole_negations(jmespath.compile(condition).parsed)


def _with_whole_negations(node: Any) -> Any:
    """The library reads `!a.b` as `(!a).b`, which is always null."""
    if not isinstance(node, dict):
        return node
    children = [_with_whole_negations(each) for each in node["children"]]
    if node["type"] in CHAINS and node["type"] != "pipe" and children[0]["type"] == "not_expression":
        negated = node | {"children": children[0]["children"] + children[1:]}
        return children[0] | {"children": [_with_whole_negations(negated)]}
    return node | {"children": children}


@lru_cache(maxsize=512)
def names_in(condition: str | None) -> tuple[str, ...]:
    """The slots that a condition reads."""
    return tuple(dict.fromkeys(_names(syntax_tree(condition)))) if condition else ()


def holds(condition: str, values: Any) -> bool | None:
    """None where it cannot be told, as when an amount that it compares is not known, or is no number."""
    try:
        result = _INTERPRETER.visit(syntax_tree(condition), values)
    except (ValueError, TypeError):
        return None
    compared = _compared(condition) if isinstance(values, dict) else ()
    if result is None and any(type(values.get(name)) not in (int, float) for name in compared):
        return None
    return is_true(result)


def is_true(value: Any) -> bool:
    """Unlike in JMESPath, 0 is false, as a database's booleans are, and so is a no in words."""
    return bool(value) and value not in ("0", "None", "null") and answer_in(value) is not False


@lru_cache(maxsize=512)
def _compared(condition: str) -> tuple[str, ...]:
    return tuple(name for node in _orderings(syntax_tree(condition)) for name in _names(node))


def _orderings(node: Any) -> Iterator[Any]:
    if node["type"] == "comparator" and node["value"] in _ORDERINGS:
        yield node
    for child in reading_children(node):
        yield from _orderings(child)


def _names(node: Any) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    for child in reading_children(node):
        yield from _names(child)


def reading_children(node: Any) -> list[Any]:
    children: list[Any] = node["children"]
    return [] if node["type"] == "expref" else children[:1] if node["type"] in CHAINS else children
