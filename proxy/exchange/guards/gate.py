"""Holds a stream's events from the start of a guarded call until it is judged, so that the merger knows its fate."""

import re
import time
from collections.abc import AsyncIterator

from proxy.dialects.base import Dialect
from proxy.dialects.parts import Part
from proxy.exchange.guards.guard import Guard, cannot_guard
from proxy.transport.response import MAX_REPLY_BYTES
from proxy.transport.round_trip import Shortcut
from proxy.wire.slices import decode_object
from proxy.wire.sse import MAX_EVENT_BYTES, EventSplitter, data_of

KEEP_ALIVE_SECONDS = 5.0
_JUDGED_SINGLY = 16  # Then the calls go in batches that double, so that the store is written only a few times.
_BATCH_SECONDS = 1.0
# In any API, what may end a call or the reply: the last brace of Chat's arguments, the next call, or a word for an end.
# An event that it misses is only read later.
_MAY_END_A_CALL = re.compile(rb'\}(?:\\[nrt]| )*".*\]|"name"|_stop|item\.done|DONE|"response"|eason":\s*"|"error"')


class Gate:
    """For one round."""

    def __init__(self, guard: Guard, dialect: Dialect) -> None:
        self._guard, self._dialect = guard, dialect
        self._watcher = dialect.watcher()
        self._splitter = EventSplitter()
        self._held: list[bytes] = []
        self._passed: list[bytes] = []
        self._settled = 0
        """How many calls are whole, or have begun to pass without being judged."""
        self._shown = 0
        """How many the guard has been shown, or is about to be."""
        self._batch: dict[int, Part] = {}
        """Those that it is about to be shown, as they were when they became whole."""
        self._due_at_call, self._due_at_time = 0, 0.0
        self._heard_at = time.monotonic()
        """When the client last got anything."""
        self._unread: list[bytes] = []

    @property
    def is_empty(self) -> bool:
        """It holds nothing back, so events that are only words may go round it."""
        return not (self._held or self._splitter.rest)

    def shortcut(self) -> Shortcut | None:
        """Events that would only be held are read many at a time, which takes far less CPU."""
        urgent = self._dialect.notable if self._batch else _MAY_END_A_CALL
        return None if self._splitter.rest else Shortcut(urgent, self._can_wait, self._unread)

    def _can_wait(self, _: bytes) -> bool:
        return not self._is_silent() and not (self._batch and time.monotonic() >= self._due_at_time)

    def _is_silent(self) -> bool:
        return time.monotonic() - self._heard_at >= KEEP_ALIVE_SECONDS

    async def _after_unread(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            unread, self._unread = self._unread, []
            yield b"".join((*unread, chunk))
        yield b"".join(self._unread)

    async def passing(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Whole events, up to the one that ends the reply. If the stream is cut, what was held is dropped."""
        splitter, size = self._splitter, 0
        async for chunk in self._after_unread(chunks):
            was_holding = bool(self._held)
            for event in splitter.feed(chunk):
                if self._see(event) and self._is_due():
                    await self._pass()
                if self._watcher.has_revised:  # A withdrawn call's number goes to the next, so the merger sees it now.
                    self._watcher.has_revised = False
                    yield self._take()
            if self._passed or not was_holding or self._is_silent():
                self._heard_at = time.monotonic()
                if passed := self._take() or (self._dialect.keep_alive if was_holding else b""):
                    yield passed
            if (size := size + len(chunk)) > MAX_REPLY_BYTES - MAX_EVENT_BYTES or len(splitter.rest) > MAX_EVENT_BYTES:
                raise cannot_guard(502, "the upstream's reply is too large to read")
        last = data_of(rest := bytes(splitter.rest))  # It lacks its blank line, or is half an event.
        if last and (last[:1] != b"{" or decode_object(last)):
            self._see(rest)
        if self._advance():
            await self._pass()
        elif self._watcher.body().get("error"):  # Half a call is dropped, but not the event that says why.
            self._passed += [event for event in self._held if b"error" in event][-1:]
        if self._passed:
            yield self._take()

    def _take(self) -> bytes:
        passed, self._passed = self._passed, []
        return b"".join(passed)

    def _see(self, sent: bytes) -> bool:
        """Holds the event, unless it is only words behind nothing held. True if all that is held can be judged."""
        watcher = self._watcher
        if watcher.ended:
            return False
        if not self._dialect.beyond_words.search(sent):
            (self._held if self._held else self._passed).append(sent)
            return bool(self._batch) and self._advance()
        data = data_of(sent)
        if event := watcher.see_data(data):
            self._guard.check_form(event)
        elif data[:1] == b"{" and data != b"{}":
            raise cannot_guard(502, "an event of the upstream's stream could not be read")
        self._held.append(sent)
        if watcher.has_revised:
            self._check_passed_calls()
        return self._advance()

    def _check_passed_calls(self) -> None:
        self._settled = min(self._settled, self._watcher.call_count)
        unjudged = set(range(self._settled)).difference(self._guard.is_released, self._batch)
        if any(self._guard.covers(self._watcher.call(number).name) for number in unjudged):
            raise cannot_guard(502, "the upstream renamed a call that had begun to pass")

    def _advance(self) -> bool:
        """Adds the guarded calls that are whole to the batch. False while one is being written."""
        watcher = self._watcher
        while self._settled < watcher.call_count:
            call = watcher.call(self._settled)
            if call.may_grow or self._guard.covers(call.name):
                if call.is_whole:
                    for number in range(self._shown, self._settled + 1):
                        if number == self._settled or watcher.call(number).is_whole:
                            self._batch[number] = self._whole(number)
                    self._shown = self._settled + 1
                elif not watcher.ended:
                    return False
            self._settled += 1
        return True

    def _is_due(self) -> bool:
        is_full = self._settled >= self._due_at_call or time.monotonic() >= self._due_at_time
        return is_full or not self._batch or self._watcher.is_whole or self._watcher.has_revised

    async def _pass(self) -> None:
        if self._batch:
            await self._guard.judge(self._batch)
            self._batch, self._due_at_time = {}, time.monotonic() + _BATCH_SECONDS
            self._due_at_call = 2 * self._settled if self._settled >= _JUDGED_SINGLY else 0
        self._passed += self._held
        self._held = []

    def _whole(self, number: int) -> Part:
        parts = self._dialect.parse_item(self._watcher.whole_call(number)).parts
        return next(part for part in parts if part.kind == "call")
