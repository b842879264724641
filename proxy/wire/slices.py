"""JSON opened one level at a time, so that whatever we do not edit goes on as the bytes that came.

msgspec does the work. It refuses a lone surrogate and NaN, which real clients send, so those go through the
slower standard library.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

Json = dict[str, Any]

_BOM = b"\xef\xbb\xbf"
_GAP = Raw(b"\0")  # JSON holds no bare NUL, and one byte is the quickest to find.
_MAX_VALUES = 250_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S)
_SPACE = re.compile(r"[ \t\r\n]*")
_ESCAPES = re.compile(r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)")

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode
_value = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_skip = json.JSONDecoder().raw_decode


class UnreadableError(ValueError):
    """Not JSON, not of the shape asked for, or nested too deeply."""


class TooComplexError(UnreadableError):
    """More pieces than any model's context holds. Reading them would stall every other request."""


def check_complexity(data: bytes) -> None:
    """Counts values without making them, since each costs a hundred times its bytes."""
    if len(data) > _MAX_VALUES and data.count(b",") > _MAX_VALUES:
        bare, strings = _STRING.subn(b"", data, count=2 * _MAX_VALUES)
        if strings == 2 * _MAX_VALUES or bare.count(b",") > _MAX_VALUES:
            raise TooComplexError


def check_count(count: int, most: int) -> None:
    if count > most:
        raise TooComplexError


def slice_object(data: bytes | Raw) -> dict[str, Raw]:
    try:
        return _members(data)
    except (ValueError, RecursionError):
        return dict(_slice_slowly(data, "{}"))


def slice_array(data: bytes | Raw) -> list[Raw]:
    try:
        return _elements(data)
    except (ValueError, RecursionError):
        return [value for _, value in _slice_slowly(data, "[]")]


def slice_list(value: Raw | None) -> list[Raw]:
    """An array's elements, or a lone object as a list of one. Empty for anything else."""
    if value and opens_with(value, b"["):
        return slice_array(value)
    return [value] if value and opens_with(value, b"{") else []


def opens_with(value: Raw | None, character: bytes) -> bool:
    return value is not None and memoryview(value)[:1] == character


def decode(data: bytes | Raw | str) -> Any:
    """The value, fit to be stored: a lone surrogate becomes U+FFFD, and a number that is not finite a string."""
    try:
        return _value(data)
    except (ValueError, RecursionError):
        text = data if isinstance(data, str) else bytes(data).removeprefix(_BOM).decode(errors="replace")
    try:
        text = _ESCAPES.sub(lambda found: "\ufffd" if found[1] else found[0], text)
        return json.loads(text, parse_constant=str, parse_float=_finite, strict=False)
    except (ValueError, RecursionError) as error:
        raise UnreadableError("not JSON, or nested too deeply") from error


def decode_object(data: bytes | Raw | None) -> Json:
    """Empty for anything that is not an object."""
    try:
        return as_object(decode(data)) if data else {}
    except UnreadableError:
        return {}


def write(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # A key that holds a lone surrogate.
        if isinstance(value, dict):
            return b"{%b}" % b",".join(json.dumps(key).encode() + b":" + write(each) for key, each in value.items())
        if isinstance(value, list):
            return b"[%b]" % b",".join(map(write, value))
        return json.dumps(value).encode()


def write_around(fields: dict[str, Raw], key: str, items: list[Raw]) -> bytes:
    """`fields` with `items` as the array under `key`. Joined at its final size, since a history can be megabytes."""
    if not items and key not in fields:
        return write(fields)
    before, _, after = write(fields | {key: _GAP}).partition(_GAP)
    pieces = [piece for item in items for piece in (b",", item)]
    return b"".join([before, b"[", *pieces[1:], b"]", after])


def raw(value: Any) -> Raw:
    return Raw(write(value))


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _finite(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _slice_slowly(data: bytes | Raw, brackets: str) -> Iterator[tuple[str, Raw]]:
    def past(position: int, punctuation: str = "") -> int:
        if not text.startswith(punctuation, position):
            raise ValueError(f"expected {punctuation}")
        return _SPACE.match(text, position + len(punctuation)).end()  # type: ignore[union-attr]

    try:
        text = bytes(data).removeprefix(_BOM).decode()
        first = at = past(past(0), brackets[0])
        while not text.startswith(brackets[1], at):
            key, at = "", at if at == first else past(at, ",")
            if brackets == "{}":
                key, at = _skip(text, at)
                if not isinstance(key, str):
                    raise ValueError("expected a key")
                at = past(past(at), ":")
            end = _skip(text, at)[1]
            yield key, Raw(text[at:end].encode())
            at = past(end)
        if past(at, brackets[1]) < len(text):
            raise ValueError("text after the end")
    except (ValueError, RecursionError) as error:
        raise UnreadableError("not JSON of the expected shape, or nested too deeply") from error
