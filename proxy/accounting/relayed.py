"""The usage in a reply that is only relayed. Providers put it last, so a reply of any size is read from its end."""

import json
import re

from proxy.dialects.usage import Usage, passes_of
from proxy.transport.response import MAX_REPLY_BYTES
from proxy.wire.compression import Decompressor, TooLargeError
from proxy.wire.slices import UnreadableError

_KEPT_BYTES = 4096
_USAGE = re.compile(r'.*"(usage|usageMetadata)"\s*:\s*(?=\{)', re.S)


class ReplyEnd:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.lower().removeprefix("identity")
        self._decompressor: Decompressor | None = None
        self._end: bytes | None = b""
        """None once the reply has proved unreadable."""

    def feed(self, chunk: bytes) -> None:
        if self._end is None:
            return
        try:
            if self._encoding:
                self._decompressor = self._decompressor or Decompressor(self._encoding)
                chunk = self._decompressor.feed(chunk, MAX_REPLY_BYTES)
            self._end = (self._end + chunk[-_KEPT_BYTES:])[-_KEPT_BYTES:]
        except (UnreadableError, TooLargeError):
            self._end = None

    def usage(self, stated_cost: float | None) -> list[Usage]:
        text = (self._end or b"").decode(errors="replace")
        try:
            found = _USAGE.match(text)
            return passes_of(
                {found[1]: json.JSONDecoder().raw_decode(text, found.end())[0]} if found else {}, stated_cost
            )
        except (ValueError, RecursionError):
            return []
