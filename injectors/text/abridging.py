"""Shortens what a step hands on. JSON stays whole or loses whole fields, and prose ends with a sentence or a word."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from json import JSONDecoder
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from injectors.text.quoting import excerpt, passage
from injectors.text.secrets import REDACTED, is_secret_name
from injectors.text.values import as_text, counted, parsed

_MAX_JSON_CHARS = 400_000
_MAX_DEPTH = 32
_MAX_NAMED = 4
_MAX_TRIES = 20
_MAX_NOTE_CHARS = 120
_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.S | re.I)
_NOTE = "\nleft out: "
_OPENING = re.compile(r'\{\s*"|\[\s*[{"]')
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]|(?=\n)")  # noqa: RUF001

Field = tuple[tuple[str, ...], str]
"""Its path through nested objects, and its value as it was written."""


class Abridged(NamedTuple):
    text: str
    is_json: bool = False
    left_out: str = ""
    """Names the fields that JSON has lost."""


def abridge(text: str, limit: int) -> Abridged:
    """At most `limit` characters of the text, or an empty JSON value."""
    body, _, lost = text.rpartition(_NOTE) if _NOTE in text else (text, "", "")
    if (value := _json_in(body)) is None:
        return Abridged(text if len(text) <= limit else _prose(text, limit))
    kept, dropped = _fitted(value, limit)
    names = [excerpt(name, 24) for name in dropped[:_MAX_NAMED]]
    names += [counted(len(dropped) - _MAX_NAMED, "more field")] if len(dropped) > _MAX_NAMED else []
    return Abridged(kept, True, excerpt(", ".join(filter(None, [*names, lost])), _MAX_NOTE_CHARS))


def kept_answer(text: str, limit: int, secrets: Collection[str]) -> str:
    """An answer as it is stored: capped, and cleared of secrets in a way that leaves JSON valid."""
    body, _, lost = text.rpartition(_NOTE) if _NOTE in text else (text, "", "")
    if (value := _json_in(body)) is None:
        cleared = passage(text, min(len(text) * len(REDACTED), limit + _MAX_JSON_CHARS // 10) + 1, secrets)
        return cleared if len(cleared) <= limit else _prose(cleared, limit)
    if (clean := _cleared(original := parsed(value), secrets)) == original and len(text) <= limit and not lost:
        return text
    value = value if clean == original else as_text(clean)
    short = abridge(value + (_NOTE + passage(lost, _MAX_NOTE_CHARS, secrets) if lost else ""), limit)
    return short.text + (_NOTE + short.left_out if short.left_out else "")


def _json_in(text: str) -> str | None:
    """The object or array that is the whole text, fenced or not, on one line."""
    text = text.strip()
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    if not text.startswith(("{", "[")) or len(text) > _MAX_JSON_CHARS or parsed(text) is None:
        return None
    return msgspec.json.format(text, indent=0)


def _fitted(value: str, limit: int) -> tuple[str, list[str]]:
    """An object loses its longest fields, and an array its last items. Gives what is left, and what went."""
    if len(value) <= limit:
        return value, []
    if value.startswith("["):
        items = [bytes(item).decode() for item in msgspec.json.decode(value, type=list[Raw])]
        count = sum(length <= limit for length in accumulate(len(item) + 2 for item in items))
        return f"[{', '.join(items[:count])}]", [f"the last {counted(len(items) - count, 'item')}"]
    fields = list(_fields(value))
    longest_first = sorted(range(len(fields)), key=lambda index: -len(fields[index][1]))

    def without(count: int) -> str:
        return _joined(fields[index] for index in sorted(longest_first[count:]))

    count = bisect_left(range(len(fields)), True, key=lambda count: len(without(count)) <= limit)
    return without(count), [".".join(fields[index][0]) for index in longest_first[:count]]


def _fields(value: str, path: tuple[str, ...] = ()) -> Iterator[Field]:
    for name, raw in msgspec.json.decode(value, type=dict[str, Raw]).items():
        member = bytes(raw).decode()
        if member.startswith('{"') and len(path) < _MAX_DEPTH:
            yield from _fields(member, (*path, name))
        else:
            yield (*path, name), member


def _joined(fields: Iterable[Field]) -> str:
    whole: dict[str, Any] = {}
    for path, member in fields:
        holder = whole
        for name in path[:-1]:
            holder = holder.setdefault(name, {})
        holder[path[-1]] = Raw(member)
    return as_text(whole)


def _prose(text: str, limit: int) -> str:
    room, end = max(limit - 1, 0), 0
    for _ in range(_MAX_TRIES):
        if not (opening := _OPENING.search(text, end)) or opening.start() >= room:
            break
        try:
            end = JSONDecoder().raw_decode(text, opening.start())[1]
        except (ValueError, RecursionError):
            end = opening.end()
        if end > room:  # The cut would fall inside this JSON.
            value = _json_in(text[opening.start() : end])
            kept = _fitted(value, room - opening.start())[0] if value else ""
            return text[: opening.start()] + (kept if len(kept) > 2 else "") + "…"
    floor = max(end, room // 2)
    ends = [found.end() for found in _SENTENCE_END.finditer(text, floor, room + 1) if found.end() <= room]
    space = text.rfind(" ", floor, room + 1)
    return text[: ends[-1] if ends else space if space > 0 else end if end >= floor else room].rstrip() + "…"


def _cleared(value: Any, secrets: Collection[str], depth: int = 0) -> Any:
    if isinstance(value, dict | list) and depth >= _MAX_DEPTH:
        return REDACTED
    if isinstance(value, list):
        return [_cleared(member, secrets, depth + 1) for member in value]
    if isinstance(value, dict):
        return {
            _cleared(name, secrets): REDACTED if is_secret_name(name) else _cleared(member, secrets, depth + 1)
            for name, member in value.items()
        }
    text = as_text(value)
    clean = passage(text, _MAX_JSON_CHARS, secrets)
    return value if clean == text else clean
