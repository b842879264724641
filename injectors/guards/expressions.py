"""A rule's `when` and `require`: JMESPath in which a value can be unknown.

To JMESPath, what is missing is null, so `!results.get_order.refunded` would hold before any lookup. Here a part that
reads an unknown value is itself unknown, unless the other side of an `&&` or `||` settles it.
"""

import operator
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from injectors.text import (
    CHAINS,
    answer_in,
    as_text,
    is_true,
    parsed,
    reading_children,
    redact,
    short_digest,
    syntax_tree,
)

Node = dict[str, Any]
Path = tuple[str, ...]
Use = Literal["truth", "presence", "equality", "value"]
"""What the expression does with a part, and so how much of that part must be kept."""

_MEMBERS = {"args": (), "slots": (), "results": (), "calls": (), "checks": ("green",), "todos": ("open",)}
_LOGIC = {"and_expression": "both", "or_expression": "either", "not_expression": "negation"}
_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_MAX_KEPT_CHARS = 1000


class UnknownError(Exception):
    """Its arguments are the path of the value that is not known. There are none for a value of the wrong type."""


class Expression:
    def __init__(self, text: str, *, is_filter: bool = False) -> None:
        """In a filter, an argument that is left out equals nothing. Raises ValueError."""
        self.text = text
        self.parts_of_results: dict[str, Node] = {}
        """By a digest, each largest part that reads only one tool's result. Only their values are stored."""
        self._optional = ("truth", "presence", "equality") if is_filter else ("truth", "presence")
        tree = syntax_tree(text)
        self.paths = list(_paths(tree))
        _check(tree, self.paths)
        self._tree = self._rewritten(tree, "truth")

    def holds(self, scope: dict[str, Any]) -> bool:
        """`results` in the scope has what `kept` gave. Raises UnknownError."""
        return is_true(_INTERPRETER.value(self._tree, scope))

    def _rewritten(self, node: Node, use: Use, *, in_result: bool = False) -> Node:
        kind, children, paths = node["type"], node["children"], list(_paths(node))
        if not in_result and len({path[:2] for path in paths}) == 1 and paths[0][0] == "results":
            part = {"type": "kept", "paths": paths, "use": use, "tree": self._rewritten(node, use, in_result=True)}
            self.parts_of_results[key := short_digest(repr((node, use)))] = part
            return part | {"key": key}
        if path := _leading_names(node):
            is_optional = use == "presence" or (path[0] == "args" and use in self._optional)
            return {"type": "read", "path": path, "tree": node, "is_optional": is_optional}
        inner: Use = "value"
        if kind in _LOGIC and use == "truth":
            kind, inner = _LOGIC[kind], "truth"
        elif kind == "comparator":
            kind, inner = "comparison", "value" if node["value"] in _ORDERINGS else "equality"
            inner = (
                "presence" if any(each["type"] == "literal" and each["value"] is None for each in children) else inner
            )
        elif kind == "function_expression" and node["value"] == "not_null":
            return node | {"children": [self._with_default(each, in_result) for each in children]}
        reading = reading_children(node)
        rewritten = [self._rewritten(each, inner, in_result=in_result) for each in reading]
        return node | {"type": kind, "children": rewritten + children[len(reading) :]}

    def _with_default(self, node: Node, in_result: bool) -> Node:
        rewritten = self._rewritten(node, "value", in_result=in_result)
        return rewritten | {"is_optional": True}


def kept(part: Node, data: Any) -> Any:
    """The value of a part for this result, small and without secrets. Raises UnknownError."""
    value = _INTERPRETER.value(part["tree"], {"results": {part["paths"][0][1]: data}})
    if part["use"] == "truth":
        return is_true(value)
    if part["use"] == "presence":
        return None if value is None else True
    if part["use"] == "equality":
        return _fingerprint(value)
    if len(text := as_text(value)) > _MAX_KEPT_CHARS or redact(text) != text:
        raise UnknownError
    return value


class _Interpreter(TreeInterpreter):
    def value(self, node: Any, scope: Any) -> Any:
        try:
            return self.visit(node, scope)
        except (ValueError, TypeError, ArithmeticError, RecursionError):  # A function met a value of the wrong type.
            raise UnknownError from None

    def visit_read(self, node: Node, scope: dict[str, Any]) -> Any:
        if (value := self.visit(node["tree"], scope)) is not None:
            return value
        path, holder = node["path"], scope
        needed = 1 if path[0] == "args" else 2
        for name in path[:needed] if node["is_optional"] else path:
            if not isinstance(holder, dict) or name not in holder:
                raise UnknownError(*path)
            holder = holder[name]
        if holder is not None and not node["is_optional"]:
            raise UnknownError(*path)
        return None

    def visit_kept(self, node: Node, scope: dict[str, Any]) -> Any:
        if node["key"] not in scope["results"]:
            raise UnknownError(*node["paths"][0])
        return scope["results"][node["key"]]

    def visit_comparison(self, node: Node, scope: dict[str, Any]) -> bool:
        sides = [(each, self.visit(each, scope)) for each in node["children"]]
        if node["value"] not in _ORDERINGS:
            left, right = (
                value if each["type"] == "kept" and each["use"] == "equality" else _fingerprint(value)
                for each, value in sides
            )
            return bool((left == right) == (node["value"] == "eq"))
        left, right = (_as_number(value) for _, value in sides)
        if not {type(left), type(right)} <= {int, float} and not type(left) is type(right) is str:
            raise UnknownError
        return bool(_ORDERINGS[node["value"]](left, right))

    def visit_negation(self, node: Node, scope: dict[str, Any]) -> bool:
        return not is_true(self.visit(node["children"][0], scope))

    def visit_both(self, node: Node, scope: dict[str, Any]) -> bool:
        return self._settled_by(False, node, scope)

    def visit_either(self, node: Node, scope: dict[str, Any]) -> bool:
        return self._settled_by(True, node, scope)

    def _settled_by(self, decisive: bool, node: Node, scope: dict[str, Any]) -> bool:
        left, right = node["children"]
        try:
            is_settled = is_true(self.value(left, scope)) is decisive
        except UnknownError:
            with suppress(UnknownError):
                if is_true(self.value(right, scope)) is decisive:
                    return decisive
            raise
        return decisive if is_settled else is_true(self.value(right, scope))


_INTERPRETER = _Interpreter()


def _as_number(value: Any) -> Any:
    """Models and databases give "250" for 250, and the tool would take it so."""
    number = parsed(value) if isinstance(value, str) else None
    return number if type(number) in (int, float) else value


def _fingerprint(value: Any) -> str:
    """Equal for 5, 5.0 and "5", and for 1, true and "True"."""
    value = answer_in(value) if value in ("true", "false", "True", "False") else _as_number(value)
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return short_digest(as_text([int(value) if is_whole else value]))


def _leading_names(node: Node) -> Path:
    """`results.list_orders[0].id` has two."""
    if node["type"] == "field":
        return (node["value"],)
    if node["type"] not in CHAINS:
        return ()
    names: Path = ()
    for child in node["children"] if node["type"] == "subexpression" else node["children"][:1]:
        names += (found := _leading_names(child))
        if not found or any(each["type"] not in ("field", "subexpression") for each in _nodes(child)):
            break
    return names


def _paths(node: Node) -> Iterator[Path]:
    if (names := _leading_names(node)) or node["type"] in ("current", "identity"):
        yield names or ("@",)
    else:
        for child in reading_children(node):
            yield from _paths(child)


def _nodes(node: Any) -> Iterator[Node]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _check(tree: Node, paths: list[Path]) -> None:
    """Raises ValueError for what would be null or an error at every call."""
    if not paths:
        raise ValueError(f"reads none of {', '.join(_MEMBERS)}, so it is the same for every call")
    for root, *names in paths:
        if root not in _MEMBERS:
            advice = "text goes in single quotes, and a number, true or null in backticks"
            raise ValueError(f"there is no {root!r}, only {', '.join(_MEMBERS)}; {advice}")
        if root != "args" and (not names or names[0] not in (_MEMBERS[root] or names)):
            raise ValueError(f"write {root}.{''.join(_MEMBERS[root]) or 'NAME'}")
    for node in _nodes(tree):
        if node["type"] == "filter_projection" and any(path[0] in _MEMBERS for path in _paths(node["children"][2])):
            raise ValueError("inside [?…] only the list's own members can be read; use contains()")
        if node["type"] == "function_expression":
            if not (function := Functions.FUNCTION_TABLE.get(node["value"])):
                raise ValueError(f"JMESPath has no function {node['value']}()")
            taken = function["signature"]
            if len(node["children"]) != len(taken) and not taken[-1].get("variadic"):
                raise ValueError(f"{node['value']}() takes {len(taken)} in its brackets")
