"""Server-sent events, cut from a stream of bytes that may break anywhere."""

import re
from typing import Any

from proxy.wire.slices import write

MAX_EVENT_BYTES = 16 << 20  # A reply's last event can hold whole images. Past this we stop reading the stream.
EVENT_ENDS = (b"\n\n", b"\r\n\r\n")
_END = re.compile(rb"\n\n|\n\r\n?|\r\n\n|\r\n?\r\n?")  # Two line ends. `re` skips ahead only to plain first bytes.


class EventSplitter:
    def __init__(self) -> None:
        self.rest = bytearray()
        """The start of an event that has not ended yet."""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes, each with its closing blank line."""
        if not self.rest and chunk.find(b"\n\n") == len(chunk) - 2 >= 0 and b"\r" not in chunk:
            return [chunk]
        searched = max(0, len(self.rest) - 3)
        self.rest += chunk
        events, start = [], 0
        for end in [found.end() for found in _END.finditer(self.rest, searched)]:
            events.append(bytes(self.rest[start:end]))
            start = end
        del self.rest[:start]
        # A keep-alive may come without its blank line, and must not wait for the next event.
        while self.rest.startswith(b":") and (end := self.rest.find(b"\n") + 1):
            events.append(bytes(self.rest[:end]))
            del self.rest[:end]
        return events


def data_of(event: bytes) -> bytes:
    lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
    return b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()


def even_if_escaped(pattern: bytes) -> re.Pattern[bytes]:
    """Finds the events that have `pattern`, and those that could hide it by writing a letter as a JSON escape."""
    return re.compile(pattern + rb"|\\u00(?:[4-7]|2[eE])")


def frame(data: Any, name: str = "") -> bytes:
    return b"%bdata: %b\n\n" % (b"event: %b\n" % name.encode() if name else b"", write(data))
