"""Carries a streamed reply to the client as it arrives, and reads a copy on the way."""

import re
from collections.abc import AsyncIterator, Callable

from proxy.dialects.base import Dialect
from proxy.dialects.streams import Merger
from proxy.transport.client import ClientConnection
from proxy.transport.response import MAX_REPLY_BYTES
from proxy.transport.round_trip import MAX_UNREAD, Shortcut
from proxy.wire.slices import Json
from proxy.wire.sse import EVENT_ENDS, MAX_EVENT_BYTES, EventSplitter, data_of

# A guard's cap on a reply's size does not see the bytes that take the shortcut, so the shortcut ends well below it.
_SHORTCUT_BYTES = MAX_EVENT_BYTES // 2


class StreamRelay:
    """One round of a streamed reply. After a fault in reading it, the rest goes on as it comes."""

    def __init__(
        self, dialect: Dialect, hides_usage: bool, merger: Merger | None, on_fault: Callable[[Exception], None]
    ) -> None:
        self._watcher = dialect.watcher()
        self._dialect = dialect
        self._hides_usage = hides_usage
        self._merger = merger
        self._on_fault = on_fault
        self._filters = hides_usage or merger is not None
        self._splitter: EventSplitter | None = EventSplitter()
        self._unread: list[bytes] = []
        self._bytes_read = 0
        self._has_faulted = False
        self._is_only_round: Callable[[Json], bool] | None = None
        self._urgent = None if merger else dialect.notable
        """Matches an event that must be read before it is relayed. None while every event must be."""

    def merge_until(self, is_only_round: Callable[[Json], bool]) -> None:
        """Drops the merger once the reply so far shows that no round will follow, since merging parses every event."""
        self._is_only_round = is_only_round

    async def until_end(self, client: ClientConnection, chunks: AsyncIterator[bytes]) -> bytes:
        """Relay up to the event that ends the reply. Gives what is held back, from that event on."""
        async for chunk in chunks:
            if self._can_read_later(chunk):
                self._unread.append(chunk)
                await client.send(chunk)
                continue
            passed = self._pass(chunk)
            self._urgent = self._what_is_urgent()
            if self._watcher.ended:
                return passed
            await client.send(passed)
        if self._splitter and (rest := self._splitter.rest):  # A last event that lacks its blank line.
            event, self._splitter = bytes(rest), None
            passed = self._read_event(event)
            return passed if self._filters else b""
        return b""

    def shortcut(self, client: ClientConnection) -> Shortcut | None:
        if self._urgent and client.server and self._bytes_read < _SHORTCUT_BYTES:
            return Shortcut(self._urgent, client.server.send_at_once, self._unread)
        return None

    @property
    def is_whole(self) -> bool:
        return self._watcher.is_whole and not self._has_faulted

    def has_relayed_all(self) -> bool:
        """The client has the reply's last word. A merger would hold that back until the stream had ended."""
        self._catch_up()
        return self.is_whole and not self._merger

    def body(self) -> Json:
        """The reply so far, in the shape that it would have had unstreamed."""
        self._catch_up()
        return self._watcher.body()

    def next_round(self) -> bytes:
        """Gives the words that the merger was holding with this round's end."""
        return self._merger.next_round() if self._merger else b""

    def closing(self, merged: Json | None, words: str = "") -> bytes:
        """The last events, which the merger has held back: rewritten to match `merged` if given, else as they came.

        `words` is text of our own at the end of `merged`, which the client has not been sent yet.
        """
        if not self._merger:
            return b""
        try:
            if merged is None:
                return self._merger.give_up()
            return (self._merger.say(words, merged) if words else b"") + self._merger.close(merged)
        except Exception as error:
            return self._give_up(error)

    def rest(self) -> bytes:
        """The start of an event that has not been passed on."""
        return bytes(self._splitter.rest) if self._splitter and self._filters else b""

    def _can_read_later(self, chunk: bytes) -> bool:
        """Whether the chunk may be relayed first and parsed later in a batch, which takes far less CPU."""
        if not self._urgent or len(self._unread) >= MAX_UNREAD:
            return False
        return chunk.endswith(EVENT_ENDS) and not self._urgent.search(chunk)

    def _what_is_urgent(self) -> re.Pattern[bytes] | None:
        if self._watcher.ended or not self._splitter or self._splitter.rest:
            return None
        if not (merger := self._merger):
            return self._dialect.notable
        passes_words = merger.intact and not merger.closing and self._is_only_round is None
        return self._dialect.beyond_words if passes_words else None

    def _catch_up(self) -> None:
        splitter = EventSplitter()
        for chunk in self._unread:
            self._bytes_read += len(chunk)
            for event in splitter.feed(chunk):
                self._read_event(event, has_passed=True)
        self._unread.clear()

    def _pass(self, chunk: bytes) -> bytes:
        if self._splitter is None:
            return chunk
        self._catch_up()
        passed = b"".join([self._read_event(event) for event in self._splitter.feed(chunk)])
        self._bytes_read += len(chunk)
        if len(self._splitter.rest) > MAX_EVENT_BYTES or self._bytes_read > MAX_REPLY_BYTES:
            passed, self._splitter = passed + self.rest(), None
        return passed if self._filters else chunk

    def _read_event(self, sent: bytes, *, has_passed: bool = False) -> bytes:
        """What the client gets for one event."""
        if self._has_faulted:
            return sent
        try:
            data = data_of(sent)
            event = self._watcher.see_data(data)
            if has_passed and not (self._merger and self._merger.counts_every_event):
                return b""
            if self._hides_usage and self._dialect.is_usage_only(event):
                return b""
            if self._merger and self._is_only_round and self._is_only_round(self._watcher.body()):
                merger, self._merger = self._merger, None
                return merger.give_up() + sent
            return self._merger.pass_on(event, sent, self._watcher) if self._merger and data else sent
        except Exception as error:
            held = self._give_up(error)
            return held if held.endswith(sent) else held + sent

    def _give_up(self, error: Exception) -> bytes:
        """Stops reading. Gives the events that the merger was holding."""
        self._on_fault(error)
        merger, self._merger, self._has_faulted = self._merger, None, True
        return merger.give_up() if merger else b""
