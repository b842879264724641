"""Tells a random call id, which no other conversation has by chance, from a counter, a time or a placeholder."""

import re

_TAIL = re.compile(r"[A-Za-z0-9]{16,}$|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_HEX = re.compile(r"[0-9A-Fa-f-]+")
_TIME = re.compile(r"[0-9]{,19}")  # Down to nanoseconds.
_MIN_SYMBOLS = 10
_MIN_HEX_SYMBOLS = 6  # With only 16 to draw from, a random id often has fewer than ten.


def is_random(call_id: str) -> bool:
    if not (found := _TAIL.search(call_id[-64:])) or _TIME.fullmatch(found[0]):
        return False
    tail, symbols = found[0], set(found[0])
    if len(symbols) >= _MIN_SYMBOLS:
        return True
    if len(symbols) < _MIN_HEX_SYMBOLS or not _HEX.fullmatch(tail):
        return False
    is_padded = 2 * max(map(tail.count, symbols)) > len(tail)
    return not is_padded
