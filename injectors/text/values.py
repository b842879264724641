"""Small readings of JSON values, times and text that several sections share."""

import hashlib
import json
import re
from _json import encode_basestring_ascii, make_encoder
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import jmespath
import msgspec

K = TypeVar("K")
V = TypeVar("V")

NO_OUTPUT = re.compile(r"(?:\(.{0,30}no (?:output|content)\))?")
"""Nothing, or what a client puts in its place."""

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_MAX_PARSED_CHARS = 2 << 20  # Parsed, it could take thirty times the memory. No model is given a longer result.


def parsed(text: str) -> Any:
    """The JSON value of `text`, or None."""
    try:
        return msgspec.json.decode(text) if len(text) <= _MAX_PARSED_CHARS else None
    except (ValueError, RecursionError):
        return None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def sorted_json(comma: str, colon: str) -> Callable[[Any], str]:
    """`json.dumps` with sorted keys, whose encoder is made once: that takes longer than writing a small value."""
    encode = make_encoder(
        markers=None, default=json.JSONEncoder().default, encoder=encode_basestring_ascii, indent=None,
        key_separator=colon, item_separator=comma, sort_keys=True, skipkeys=False, allow_nan=True,
    )  # fmt: skip
    return lambda value: "".join(encode(value, 0))


def pick(path: str, value: Any) -> Any:
    """What a JMESPath expression finds. Most are one name, which needs no interpreter."""
    if path.isidentifier():
        return value.get(path) if isinstance(value, dict) else None
    try:
        return jmespath.search(path, value)
    except ValueError:  # A function in the path met a value of the wrong type.
        return None


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def remember(table: dict[K, V], key: K, value: V, limit: int) -> None:
    """Keep `table` ordered by recency and no longer than `limit`."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    if minutes:
        return f"{minutes}m {seconds}s" if seconds and minutes < 5 else f"{minutes}m"
    return f"{seconds}s"


def iso_time(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text
