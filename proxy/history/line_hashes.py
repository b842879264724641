"""What is stored of each line of a system prompt, so that a later miss can be traced to it. It holds no text."""

import re
from typing import NamedTuple, Self

from xxhash import xxh32_hexdigest

_LINE_CHARS = 1000
_HASH_CHARS = 6
_CULPRITS = {
    "t": re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d|\b1\d{9}(?:\d{3})?\b"),
    "i": re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}|\b[0-9a-f]{16}", re.I),
}
_NAME = re.compile(r"[ \t*-]{0,8}[^\W\d](?:[^\W\d]|[ *-]){0,40}[:=\uff1a]")


class LineHash(NamedTuple):
    text: str = ""
    holds: str = ""
    """`t` for a time, or `i` for an id."""
    name: str = ""
    """The hash of `Name:`, where the line begins so."""

    @classmethod
    def parse(cls, stored: str) -> Self:
        first, _, name = stored.partition(":")
        return cls(first[:_HASH_CHARS], first[_HASH_CHARS:], name)


def hash_lines(lines: list[str]) -> tuple[str, dict[str, str]]:
    """The lines as they are stored, separated by spaces; and by its hash, each name that begins one."""
    stored, names = [], {}
    for line in lines:
        holds = next((letter for letter, pattern in _CULPRITS.items() if pattern.search(line, 0, _LINE_CHARS)), "")
        stored.append(_hash(line) + holds)
        if name := _NAME.match(line):
            names[_hash(name[0])] = name[0]
            stored[-1] += ":" + _hash(name[0])
    return " ".join(stored), names


def _hash(text: str) -> str:
    return xxh32_hexdigest(text.encode())[:_HASH_CHARS]
