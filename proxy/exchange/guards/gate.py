"""Holds a stream's events from the start of a guarded call until it is judged, so that the merger knows its fate."""

from collections.abc import AsyncIterator

from proxy.dialects.base import BegunCall, Dialect
from proxy.dialects.parts import Part
from proxy.exchange.guards.guard import Guard, cannot_guard
from proxy.transport.response import MAX_REPLY_BYTES
from proxy.wire.slices import decode_object
from proxy.wire.sse import MAX_EVENT_BYTES, EventSplitter, data_of


class Gate:
    """For one round."""

    def __init__(self, guard: Guard, dialect: Dialect) -> None:
        self._guard, self._dialect = guard, dialect
        self._watcher = dialect.watcher()
        self._splitter = EventSplitter()
        self._held: list[bytes] = []
        self._unguarded: set[int] = set()
        """The calls that have begun to pass without being judged."""

    @property
    def is_empty(self) -> bool:
        """It holds nothing back, so events that are only words may go round it."""
        return not (self._held or self._splitter.rest)

    async def passing(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Whole events, up to the one that ends the reply. If the stream is cut, what was held is dropped."""
        splitter, size = self._splitter, 0
        async for chunk in chunks:
            for event in splitter.feed(chunk):
                if passed := await self._see(event):
                    yield passed
            if (size := size + len(chunk)) > MAX_REPLY_BYTES - MAX_EVENT_BYTES or len(splitter.rest) > MAX_EVENT_BYTES:
                raise cannot_guard(502, "the upstream's reply is too large to read")
        last = data_of(rest := bytes(splitter.rest))  # It lacks its blank line, or is half an event.
        if last and (last[:1] != b"{" or decode_object(last)) and (passed := await self._see(rest)):
            yield passed

    async def _see(self, sent: bytes) -> bytes:
        if self._watcher.ended:
            return b""
        data = data_of(sent)
        event = decode_object(data) if data[:1] == b"{" else {}
        if not data or event.get("type") == "ping":
            return sent
        if event:
            self._guard.check_form(event)
            self._watcher.see(event)
        elif data[:1] == b"{" and data != b"{}":
            raise cannot_guard(502, "an event of the upstream's stream could not be read")
        else:
            self._watcher.see_text(data)
        self._held.append(sent)
        if not await self._judge_whole_calls() and not self._watcher.ended:
            return b""
        held, self._held = self._held, []
        return b"".join(held)

    async def _judge_whole_calls(self) -> bool:
        """True once no call is left that has to be judged."""
        calls = self._watcher.calls()
        self._unguarded.intersection_update(range(len(calls)))  # A call that was withdrawn gives its number back.
        for number, call in enumerate(calls):
            if number in self._guard.is_released or not self._may_be_guarded(call):
                continue
            if number in self._unguarded:
                raise cannot_guard(502, "the upstream renamed a call that had begun to pass")
            if call.may_grow or not (whole := self._whole(number)):
                return False
            earlier = (self._whole(each) for each in range(number) if each not in self._guard.objections)
            await self._guard.judge(whole, number, list(filter(None, earlier)))
        self._unguarded.update(set(range(len(calls))) - self._guard.is_released.keys())
        return True

    def _may_be_guarded(self, call: BegunCall) -> bool:
        return call.may_grow or self._guard.covers(call.name)

    def _whole(self, number: int) -> Part | None:
        item = self._watcher.whole_call(number)
        return next(part for part in self._dialect.parse_item(item).parts if part.kind == "call") if item else None
