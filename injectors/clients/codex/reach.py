"""Every call that a script may make, for guards. Nothing is run.

It takes every branch, and follows constants, lists and the script's own functions. All else is `UNKNOWN`.
"""

import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from injectors.clients.profile import UNKNOWN, PossibleCall
from injectors.text import as_text

_JAVASCRIPT = Language(tree_sitter_javascript.language())
_MAX_CHARS = 1 << 20
_MAX_VARIANTS = 256
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_FUNCTIONS = ("arrow_function", "function_expression", "generator_function", "method_definition")
_DECLARED_FUNCTIONS = ("function_declaration", "generator_function_declaration")
_NAMES = ("identifier", "shorthand_property_identifier_pattern")
_MEMBERS = ("member_expression", "subscript_expression")
_LOOPS = ("for_statement", "while_statement", "do_statement")
_WITHOUT_A_SCOPE = ("export_statement", "switch_case", "switch_default")
_CHANGING_METHODS = frozenset(
    "push pop shift unshift splice sort reverse fill copyWithin assign defineProperty defineProperties set".split()
)
_WAYS_TO_TOOLS = ("globalThis", "eval", "Function")
_MENTION = re.compile(rf"\b(?:tools\b(?:\.([\w$]+))?|{'|'.join(_WAYS_TO_TOOLS)})")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4}|\{0*(?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4}})|x([0-9a-fA-F]{2})|(.))", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_ASSIGNED = Query(
    _JAVASCRIPT,
    """[(assignment_expression left: (_) @it) (augmented_assignment_expression left: (_) @it)
    (update_expression argument: (_) @it) (unary_expression "delete" argument: (_) @it)
    (variable_declaration (variable_declarator name: (_) @it)) (for_in_statement !kind left: (_) @it)
    (catch_clause parameter: (_) @it)]""",
)

Scope = ChainMap[str, Any]
_SCRATCH = object()
"""A list or object that begins empty. Nothing is known of it, so filling it changes nothing that is known."""
_NOT_YET = object()
"""What a name holds before its declaration."""


class UnreadableError(Exception):
    pass


class OneOf(NamedTuple):
    values: list[Any]


class Function(NamedTuple):
    node: Node
    scope: Scope


class Tool(NamedTuple):
    name: str = ""
    """Empty for `tools` itself, and for a member of it whose name is not known."""
    is_all: bool = False


def possible_calls(source: str) -> list[PossibleCall]:
    if not _MENTION.search(source) and "\\u" not in source:
        return []
    with suppress(UnreadableError, RecursionError):
        root = parsed(source)
        assigned = {each for left in QueryCursor(_ASSIGNED).captures(root).get("it", ()) for each in _targets(left)}
        for trusts_objects in (True, False):
            (search := Search(assigned, trusts_objects=trusts_objects)).run(root)
            if not (trusts_objects and search.has_changed_an_object):
                return search.calls
    return [PossibleCall(name, UNKNOWN, may_repeat=True) for name in dict.fromkeys(_MENTION.findall(source))]


def parsed(source: str) -> Node:
    """Raises UnreadableError."""
    text = source.replace("\r\n", "\n").encode(errors="replace")  # JavaScript does so too, even in a template.
    root = Parser(_JAVASCRIPT).parse(text).root_node if len(source) <= _MAX_CHARS else None
    if not root or root.has_error:
        raise UnreadableError
    return root


class Search:
    max_work = 100_000

    def __init__(self, assigned: Collection[Node] = (), *, trusts_objects: bool = True) -> None:
        self.calls: list[PossibleCall] = []
        self.has_changed_an_object = False
        """Any name may stand for that object, so none can be trusted to hold what it was given."""
        self._trusts_objects = trusts_objects
        self._assigned = assigned
        self._unstable = {name for target in self._assigned for name in _names_bound(target)}
        self._under_way: set[tuple[Node, bool]] = set()
        self._open_loops = self._work = 0

    def run(self, root: Node) -> None:
        self._value(root, ChainMap())

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > self.max_work:
            raise UnreadableError

    def _value(self, node: Node | None, scope: Scope) -> Any:
        return self._let_go(self._held(node, scope))

    def _let_go(self, value: Any) -> Any:
        """A function or tool that goes where we do not follow may be called with anything, any number of times."""
        if not isinstance(value, Function | Tool):
            return value
        self._open_loops += 1
        self._invoke(value, None)
        self._open_loops -= 1
        return UNKNOWN

    def _held(self, node: Node | None, scope: Scope) -> Any:
        """As `_value`, where the caller keeps track of a function or a tool."""
        self._spend(1)
        if node is None:
            return UNKNOWN
        field = node.child_by_field_name
        match node.type:
            case "identifier" | "shorthand_property_identifier":
                return self._named(text_of(node), scope)
            case "string" | "template_string" if "${" not in (text := text_of(node)):
                return self._joined([_unescaped(text[1:-1])])
            case "string" | "template_string":
                return self._joined([self._piece(each, scope) for each in children(node)])
            case "number" if re.fullmatch(r"\d{1,15}(?:\.\d+)?", digits := text_of(node).replace("_", "")):
                return float(digits) if "." in digits else int(digits)
            case kind if kind in _CONSTANTS:
                return _CONSTANTS[kind]
            case "array":
                return self._list(node, scope)
            case "object":
                return self._object(node, scope)
            case "parenthesized_expression" | "await_expression" | "template_substitution" | "computed_property_name":
                return self._held(children(node)[0], scope)
            case "ternary_expression":
                self._value(field("condition"), scope)
                return OneOf([self._value(field("consequence"), scope), self._value(field("alternative"), scope)])
            case "binary_expression":
                left, right = self._value(field("left"), scope), self._value(field("right"), scope)
                return self._operation(text_of(field("operator")), left, right)
            case "unary_expression" if node.children[0].type == "typeof":
                self._held(field("argument"), scope)
            case kind if kind in _MEMBERS:
                owner = self._held(field("object"), scope)
                self.has_changed_an_object |= node in self._assigned and owner is not _SCRATCH
                return self._member(owner, self._key(field("property") or field("index"), scope))
            case "call_expression":
                return self._call(node, scope)
            case "variable_declarator":
                value = self._held(field("value"), scope)
                self._bind(field("name"), _SCRATCH if value in ([], {}) else value, scope)
            case "for_in_statement":
                self._for_each(node, scope)
            case kind if kind in _FUNCTIONS:
                return Function(node, scope)
            case kind if kind not in _DECLARED_FUNCTIONS:
                self._block(node, scope)
        return UNKNOWN

    def _block(self, node: Node, outer: Scope) -> None:
        """Any node that is not understood. What it declares holds from its start."""
        inner = [*_statements(node)]
        declarators = (each for child in inner if child.type == "lexical_declaration" for each in children(child))
        names = [name for each in declarators for name in _names_bound(each.child_by_field_name("name"))]
        functions = [child for child in inner if child.type in _DECLARED_FUNCTIONS]
        scope = outer.new_child(dict.fromkeys(names, _NOT_YET)) if names or functions else outer
        for function in functions:
            self._bind(function.child_by_field_name("name"), Function(function, scope), scope)
        self._open_loops += node.type in _LOOPS
        for child in inner:
            self._value(child, scope)
        self._open_loops -= node.type in _LOOPS

    def _named(self, name: str, scope: Scope) -> Any:
        if name not in scope:
            return Tool(is_all=name == "tools") if name in ("tools", *_WAYS_TO_TOOLS) else UNKNOWN
        if (value := scope[name]) is _NOT_YET:  # The function that names it runs later, and may call it with anything.
            self._unstable.add(name)
            return UNKNOWN
        return UNKNOWN if isinstance(value, list | dict | OneOf) and not self._trusts_objects else value

    def _bind(self, target: Node | None, value: Any, scope: Scope) -> None:
        if target is None:
            return
        field = target.child_by_field_name
        match target.type:
            case "identifier" if text_of(target) not in self._unstable:
                scope[text_of(target)] = value
            case "shorthand_property_identifier_pattern" if text_of(target) not in self._unstable:
                scope[text_of(target)] = self._member(value, text_of(target))
            case "pair_pattern":
                self._bind(field("value"), self._member(value, self._key(field("key"), scope)), scope)
            case "object_pattern":
                for each in children(target):
                    self._bind(each, value, scope)
            case "array_pattern":
                for index, each in _numbered(target):
                    self._bind(each, self._member(value, index), scope)
            case _:
                self._let_go(value)
                self._value(target if target.type in _MEMBERS else field("right"), scope)
                self._bind(field("left"), UNKNOWN, scope)
                scope.update(dict.fromkeys(_names_bound(target), UNKNOWN))

    def _key(self, node: Node | None, scope: Scope) -> Any:
        return text_of(node) if node and node.type == "property_identifier" else self._value(node, scope)

    def _member(self, owner: Any, key: Any) -> Any:
        self.has_changed_an_object |= isinstance(key, str) and key in _CHANGING_METHODS and owner is not _SCRATCH
        if isinstance(owner, Tool) and owner.is_all:
            return Tool(key if isinstance(key, str) else "")
        if isinstance(owner, OneOf):
            self._spend(len(owner.values))
            return OneOf([self._member(each, key) for each in owner.values])
        if isinstance(owner, list) and not isinstance(key, str):
            return owner[key] if type(key) is int and key < len(owner) else OneOf(owner or [UNKNOWN])
        if isinstance(owner, dict):
            return owner.get(key, UNKNOWN) if isinstance(key, str) else OneOf([*owner.values()] or [UNKNOWN])
        self._let_go(owner)
        return UNKNOWN

    def _piece(self, node: Node, scope: Scope) -> Any:
        return self._value(node, scope) if node.type == "template_substitution" else _unescaped(text_of(node))

    def _operation(self, operator: str, left: Any, right: Any) -> Any:
        if operator in ("||", "??", "&&"):
            return OneOf([left, right])
        return self._joined([left, right]) if operator == "+" and str in (type(left), type(right)) else UNKNOWN

    def _spread(self, value: Any) -> Any:
        """The members that it gives an object."""
        return value

    def _joined(self, pieces: list[Any]) -> Any:
        texts: list[Any] = []
        for variant in self._variants(pieces):
            is_known = all(type(piece) in (str, int) for piece in variant)
            texts.append("".join(map(str, variant)) if is_known else UNKNOWN)
            self._spend(len(texts[-1]) // 100 if is_known else 0)
        return texts[0] if len(texts) == 1 else OneOf(texts)

    def _variants(self, value: Any) -> list[Any]:
        """The plain values that it may be."""
        self._spend(1)
        variants: Iterator[Any]
        if isinstance(value, OneOf):
            variants = (variant for each in value.values for variant in self._variants(each))
        elif isinstance(value, list):
            variants = map(list, product(*map(self._variants, value)))
        elif isinstance(value, dict):
            variants = (dict(zip(value, each, strict=False)) for each in self._variants([*value.values()]))
        else:
            return [UNKNOWN if value is _SCRATCH else value]
        found = list(islice(variants, _MAX_VARIANTS + 1))
        self._spend(len(found) if len(found) <= _MAX_VARIANTS else self.max_work)
        return found

    def _list(self, node: Node, scope: Scope) -> Any:
        values, is_known = [], True
        for index, child in _numbered(node):
            is_spread = child.type == "spread_element"
            value = self._value(children(child)[0] if is_spread else child, scope)
            values.append(value if is_spread else [value])
            is_known = is_known and isinstance(values[-1], list) and index == len(values) - 1
        self._spend(sum(map(len, values)) if is_known else 0)
        return [each for run in values for each in run] if is_known else UNKNOWN

    def _object(self, node: Node, scope: Scope) -> Any:
        members: dict[str, Any] = {}
        is_known = True
        for child in children(node):
            if child.type == "spread_element":
                more = self._spread(self._value(children(child)[0], scope))
            elif child.type == "pair":
                key = self._key(child.child_by_field_name("key"), scope)
                value = self._value(child.child_by_field_name("value"), scope)
                more = {key: value} if isinstance(key, str) and key != "__proto__" else UNKNOWN
            else:
                value = self._value(child, scope)
                more = UNKNOWN if child.type == "method_definition" else {text_of(child): value}
            is_known = is_known and isinstance(more, dict)
            members |= more if is_known else {}
        self._spend(len(members))
        return members if is_known else UNKNOWN

    def _for_each(self, node: Node, scope: Scope) -> None:
        field = node.child_by_field_name
        values = self._value(field("right"), scope)
        is_known = isinstance(values, list) and text_of(field("operator")) == "of"
        self._open_loops += not is_known
        for value in values if is_known else [UNKNOWN]:
            self._bind(field("left"), value, inner := scope.new_child())
            self._value(field("body"), inner)
        self._open_loops -= not is_known

    def _call(self, node: Node, scope: Scope) -> Any:
        callee, listed = node.child_by_field_name("function"), node.children[-1]
        name, given = text_of(callee) if callee and callee.end_byte - callee.start_byte < 20 else "", children(listed)
        if name == "String.raw" and listed.type == "template_string":
            is_text = ("string_fragment", "escape_sequence")
            return self._joined([text_of(each) if each.type in is_text else self._value(each, scope) for each in given])
        if listed.type != "arguments" or any(each.type == "spread_element" for each in given):
            self._block(node, scope)
            return UNKNOWN
        if name in ("JSON.stringify", "Object.keys", "Object.entries", "Object.values") and len(given) == 1:
            return self._built_in(name, self._held(given[0], scope))
        if callee and callee.type == "member_expression":
            owner = self._held(callee.child_by_field_name("object"), scope)
            method = text_of(callee.child_by_field_name("property"))
            function = self._member(owner, method)
            if isinstance(owner, list):
                return self._of_list(owner, method, [self._held(each, scope) for each in given])
        else:
            function = self._held(callee, scope)
        return self._invoke(function, [self._value(each, scope) for each in given])

    def _built_in(self, name: str, value: Any) -> Any:
        if name == "JSON.stringify" and isinstance(value, str):
            return self._joined([as_text([value])[1:-1]])
        if name == "Object.keys":
            return UNKNOWN
        if name != "JSON.stringify" and isinstance(value, dict):
            return [*map(list, value.items())] if name == "Object.entries" else [*value.values()]
        self._let_go(value)
        return UNKNOWN

    def _of_list(self, values: list[Any], method: str, given: list[Any]) -> Any:
        if method in ("map", "forEach") and given:
            return [self._invoke(given[0], [value, index]) for index, value in enumerate(values)]
        if method == "join" and given:
            return self._joined([piece for value in values for piece in (self._let_go(given[0]), value)][1:])
        for each in given:
            self._let_go(each)
        return UNKNOWN

    def _invoke(self, function: Any, given: list[Any] | None) -> Any:
        """`given` is None where the arguments are not known."""
        if isinstance(function, Tool):
            variants = self._variants(UNKNOWN if given is None else given[0] if given else {})
            self.calls += (PossibleCall(function.name, each, self._open_loops > 0) for each in variants)
        if not isinstance(function, Function):
            return UNKNOWN
        if (mark := (function.node, given is None)) in self._under_way:
            # It calls itself. One more pass, which assumes nothing, covers all the others.
            return UNKNOWN if given is None else self._let_go(function)
        field, scope = function.node.child_by_field_name, function.scope.new_child()
        self._under_way.add(mark)
        if function.node.type == "function_expression":
            self._bind(field("name"), function, scope)
        parameters = children(listed) if (listed := field("parameters")) else [field("parameter")]
        for index, parameter in enumerate(parameters):
            self._bind(parameter, given[index] if given and index < len(given) else UNKNOWN, scope)
        result = self._value(field("body"), scope)
        self._under_way.discard(mark)
        return result


def text_of(node: Node | None) -> str:
    text = ((node and node.text) or b"").decode()
    return _unescaped(text) if node and node.type.endswith("identifier") and "\\" in text else text


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        return _ESCAPED.get(found[3], found[3]) if found[3] else chr(int((found[1] or found[2]).strip("{}"), 16))

    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def children(node: Node) -> Sequence[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _statements(block: Node) -> Iterator[Node]:
    for child in children(block):
        yield from children(child) if child.type in _WITHOUT_A_SCOPE else [child]


def _numbered(node: Node) -> Iterator[tuple[int, Node]]:
    """The members of a list or its pattern, which may have holes."""
    index = 0
    for child in node.children:
        index += child.type == ","
        if child.is_named and child.type != "comment":
            yield index, child


def _targets(node: Node | None) -> Iterator[Node]:
    """The names and members that a pattern assigns to."""
    if node and node.type in (*_NAMES, *_MEMBERS):
        yield node
    elif node:
        left = node.child_by_field_name("left")
        for child in [left] if left else node.named_children:
            yield from _targets(child)


def _names_bound(pattern: Node | None) -> Iterator[str]:
    return (text_of(each) for each in _targets(pattern) if each.type in _NAMES)
