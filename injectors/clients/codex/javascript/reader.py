"""The statements and expressions that are understood."""

import json
import re
from collections.abc import Callable
from typing import Any

from injectors.clients.codex.javascript.steps import Printed, Returned, Script, ScriptCall, Text, is_data
from injectors.clients.codex.javascript.tokens import Cursor, UnreadableError, unescaped

_MAX_CHARS = 200_000
_MAX_CALLS = 64
_PLACEHOLDER = re.compile(r"\\.|\$\{([^{}]{0,200})(\}?)", re.S)
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_DECLARATIONS = ("const", "let", "var")


def read_script(source: str) -> Script | None:
    if len(source) > _MAX_CHARS:
        return None
    try:
        script = _Reader(source, {}).script()
    except (UnreadableError, RecursionError):
        return None
    return script if all(step.is_awaited for step in script.steps if isinstance(step, ScriptCall)) else None


class _Reader(Cursor):
    def __init__(self, source: str, names: dict[str, Any]) -> None:
        super().__init__(source)
        self._names = names
        self._steps: list[ScriptCall | Printed] = []

    def script(self) -> Script:
        while self._peek():
            start, known = self._at, len(self._steps)
            try:
                self._statement()
            except UnreadableError:
                if any(token == "tools" or (token[0] == "`" and "tools." in token) for token in self._tokens[start:]):
                    raise
                return Script(self._steps[:known], prints_more=True)
        return Script(self._steps, prints_more=False)

    def placeholder(self) -> Any:
        value = self._expression()
        self._require(not self._peek() and not self._steps)
        return value

    def _statement(self) -> None:
        if self._take("{"):
            outer = dict(self._names)
            while not self._take("}"):
                self._statement()
            self._names = outer
        elif self._take("for", "("):
            self._loop()
        elif self._peek() in _DECLARATIONS:
            self._next()
            target = self._target()
            self._expect("=")
            self._bind(target, self._expression())
        elif self._peek() != ";":
            self._expression()
        self._take(";")

    def _target(self) -> str | list[str]:
        return self._listed(self._next, "]") if self._take("[") else self._next()

    def _bind(self, target: str | list[str], value: Any) -> None:
        if isinstance(target, str):
            self._names[target] = value
        else:
            self._require(isinstance(value, list) and len(value) >= len(target))
            self._names.update(zip(target, value, strict=False))

    def _loop(self) -> None:
        self._require(self._next() in _DECLARATIONS)
        target = self._target()
        if counts := self._take("=", "0", ";", str(target), "<"):
            length = self._expression()
            self._expect(";", str(target), "++")
            self._require(isinstance(length, int) and length <= _MAX_CALLS)
        else:
            self._expect("of")
        values = list(range(length)) if counts else self._expression()
        self._expect(")")
        self._repeat([target], values, self._statement)

    def _repeat(self, targets: list[Any], values: Any, body: Callable[[], Any]) -> list[Any]:
        self._require(isinstance(values, list) and bool(values))
        start, outer, results = self._at, dict(self._names), []
        for index, value in enumerate(values):
            self._at = start
            for target, given in zip(targets, (value, index), strict=False):
                self._bind(target, given)
            results.append(body())
        self._names = outer
        return results

    def _expression(self) -> Any:
        value = self._awaited()
        while self._take("+"):
            value = self._sum(value, self._awaited())
        if isinstance(value, Returned) and (self._take("??") or self._take("||")):
            self._require(self._next() in ('""', "''"))
        self._require(self._peek() not in ("?", "&", "||", "??", "=", "!", ">", "<", "*", "-", "/"))
        return value

    def _sum(self, left: Any, right: Any) -> Any:
        return left + right if type(left) is type(right) is int else self._joined([left, right])

    def _joined(self, values: list[Any]) -> str | Text:
        pieces = [piece for each in values for piece in (each.pieces if isinstance(each, Text) else [each])]
        self._require(all(type(piece) in (str, int, Returned) for piece in pieces))
        self._spend(sum(1 + len(piece) // 100 if isinstance(piece, str) else 1 for piece in pieces))
        pieces = [piece if isinstance(piece, Returned) else str(piece) for piece in pieces]
        return "".join(pieces) if is_data(pieces) else Text(tuple(pieces))

    def _awaited(self) -> Any:
        awaits = self._take("await")
        value = self._primary()
        while self._peek() in (".", "?.", "["):
            value = self._member(value)
        if awaits and isinstance(value, Returned):
            value.call.is_awaited = True
        return value

    def _member(self, value: Any) -> Any:
        if self._next() == "[":
            key = self._expression()
            self._expect("]")
        else:
            key = self._next()
        if isinstance(value, list):
            return self._of_list(value, key)
        self._require(isinstance(key, str) and self._peek() != "(")
        if isinstance(value, Returned):
            self._require(value.call.is_awaited)
            return Returned(value.call, (*value.path, key))
        self._require(isinstance(value, dict) and key in value)
        return value[key]

    def _of_list(self, values: list[Any], key: Any) -> Any:
        if key == "length" or (isinstance(key, int) and 0 <= key < len(values)):
            return len(values) if key == "length" else values[key]
        self._expect("(")
        result: Any
        if key == "join":
            joint = self._expression()
            result = self._joined([piece for value in values for piece in (joint, value)][1:])
        else:
            self._require(key in ("map", "forEach"))
            result = [self._print(each) for each in values] if self._take("text") else self._each(values)
        self._expect(")")
        return result

    def _each(self, values: list[Any]) -> list[Any]:
        targets = self._listed(self._target, ")") if self._take("(") else [self._next()]
        self._expect("=>")
        return self._repeat(targets, values, self._statement if self._peek() == "{" else self._expression)

    def _primary(self) -> Any:
        token = self._next()
        if token[0] in "\"'`":
            return self._template(token[1:-1]) if token[0] == "`" else unescaped(token[1:-1])
        if re.fullmatch(r"\d[\d_]{0,15}(?:\.\d+)?", token, re.ASCII):
            return float(token.replace("_", "")) if "." in token else int(token.replace("_", ""))
        if token == "[":
            return self._listed(self._expression, "]")
        if token == "{":
            return dict(self._listed(self._property, "}"))
        if token == "(":
            return self._argument()
        return self._named(token)

    def _argument(self) -> Any:
        """The first of what stands before the closing bracket."""
        return next(iter(self._listed(self._expression, ")")), {})

    def _property(self) -> tuple[str, Any]:
        token = self._next()
        if token == "...":
            spread = self._expression()
            self._require(isinstance(spread, Returned))
            return token, spread
        key = unescaped(token[1:-1]) if token[0] in "\"'" else token
        return key, self._expression() if self._take(":") else self._named(token)

    def _template(self, source: str) -> str | Text:
        pieces, start = [], 0
        for found in _PLACEHOLDER.finditer(source):
            if found[1] is not None:
                self._require(bool(found[2]))
                inner = _Reader(found[1], self._names)
                inner._budget = self._budget
                pieces += [unescaped(source[start : found.start()]), inner.placeholder()]
                start, self._budget = found.end(), inner._budget
        return self._joined([*pieces, unescaped(source[start:])])

    def _named(self, name: str) -> Any:
        if name in self._names:
            self._spend(len(repr(self._names[name])) // 100)
            return self._names[name]
        if name == "tools" and self._take("."):
            return self._call()
        if name == "text" and self._take("("):
            return self._print(self._argument())
        if name == "JSON" and self._take(".", "stringify", "("):
            value = self._argument()
            return self._joined([json.dumps(value)]) if is_data(value) else value
        if name == "String" and self._take(".", "raw"):
            token = self._next()
            self._require(token[0] == "`" and "${" not in token)
            return token[1:-1]
        if name == "Promise" and self._take("."):
            return self._all()
        self._require(name in _CONSTANTS)
        return _CONSTANTS[name]

    def _call(self) -> Returned:
        name = self._next()
        self._expect("(")
        call = ScriptCall(name, self._argument())
        self._require(is_data(call.arguments) and len(self._steps) < 4 * _MAX_CALLS)
        self._steps.append(call)
        return Returned(call)

    def _print(self, value: Any) -> str:
        self._require(not isinstance(value, Returned) or value.call.is_awaited)
        self._steps.append(Printed(value))
        return ""

    def _all(self) -> list[Any]:
        is_awaited, method = self._tokens[max(0, self._at - 3)] == "await", self._next()
        self._expect("(")
        results: list[Any] = self._argument()
        self._require(is_awaited and method in ("all", "allSettled") and isinstance(results, list))
        for result in results:
            self._require(isinstance(result, Returned) and not result.path)
            result.call.is_awaited, result.call.is_parallel = True, len(results) > 1
            result.call.is_settled = method == "allSettled"
        return results
