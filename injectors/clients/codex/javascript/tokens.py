"""The tokens of a script, taken one by one within a budget."""

import re
from collections.abc import Callable
from typing import Any

_MAX_TOKENS_READ = 20_000
_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|`(?:[^`\\]|\\.)*+`?"""
    r"|\d+\.\d+|[\w$]+|=>|\.\.\.|\+\+|\?\?|\|\||\?\.|.)",
    re.S,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4}|\{0*(?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4}})|x([0-9a-fA-F]{2})|(.))", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


class UnreadableError(Exception):
    pass


def unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        return _ESCAPED.get(found[3], found[3]) if found[3] else chr(int((found[1] or found[2]).strip("{}"), 16))

    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Cursor:
    def __init__(self, source: str) -> None:
        self._tokens = [token for token in _TOKEN.findall(source) if token]
        self._at = 0
        self._budget = _MAX_TOKENS_READ

    def _peek(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

    def _spend(self, amount: int) -> None:
        """Bounds the work, which loops and constants that are used twice would multiply."""
        self._budget -= amount
        self._require(self._budget > 0)

    def _next(self) -> str:
        token = self._peek()
        self._require(bool(token))
        self._spend(1 + len(token) // 100)
        self._at += 1
        return token

    def _take(self, *tokens: str) -> bool:
        if found := tuple(self._tokens[self._at : self._at + len(tokens)]) == tokens:
            self._at += len(tokens)
        return found

    def _expect(self, *tokens: str) -> None:
        self._require(self._take(*tokens))

    @staticmethod
    def _require(holds: bool) -> None:
        if not holds:
            raise UnreadableError

    def _listed(self, read: Callable[[], Any], end: str) -> list[Any]:
        values = []
        while not self._take(end):
            values.append(read())
            self._require(self._take(",") or self._peek() == end)
        return values
