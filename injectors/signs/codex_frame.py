"""The header that Codex, and the tools modelled on it, put before a command's output."""

import re
from typing import NamedTuple

_FRAME = re.compile(
    r"(?:(?:Chunk ID: \w+|Wall time: [^\n]{1,40}|(?:Original token count|Total output lines): \d+"
    r"|(?:Process exited with code|Exit code:) (?P<code>-?\d{1,10})"
    r"|Process running with session ID (?P<job>[\w-]{1,60}))\n){1,6}Output:(?:\n|\Z)"
)


class Frame(NamedTuple):
    output: str
    exit_code: int | None
    job: str


def frame_of(text: str) -> Frame | None:
    if not (found := _FRAME.match(text)):
        return None
    return Frame(text[found.end() :].strip("\n"), int(found["code"]) if found["code"] else None, found["job"] or "")
