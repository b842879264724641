"""Ends connections that stall where no request can see it: before a head, and with a reply left unread."""

import asyncio
from collections.abc import Callable

from proxy.cli.http import Protocol

KEEP_ALIVE_SECONDS = 75  # Longer than load balancers', so that they close first.
_CHECKS = 4  # Within the time that a stall may last.


class _Watchful(Protocol):
    idle_seconds: Callable[[], float]
    _check: asyncio.TimerHandle | None = None
    _progress = 0
    """Counts heads that came and waits for the reader that ended."""
    _last_seen: tuple[int, int] | None = None
    _since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._check:
            self._check.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        self._progress += 1
        super().on_headers_complete()

    def resume_writing(self) -> None:
        self._progress += 1
        super().resume_writing()

    def _look(self) -> None:
        idle, now, unsent = self.idle_seconds(), self.loop.time(), self.transport.get_write_buffer_size()
        for_a_head = min(idle, KEEP_ALIVE_SECONDS)
        is_between_requests = self.cycle is None or self.cycle.response_complete
        # uvicorn times the quiet after a reply, but only until it is given a byte.
        awaits_head = is_between_requests and (self._held is not None or not self.timeout_keep_alive_task)
        seen = (self._progress, unsent) if unsent or awaits_head else None
        if seen is None or seen != self._last_seen:
            self._last_seen, self._since = seen, now
        elif now - self._since >= (idle if unsent else for_a_head):
            self.transport.abort()  # A plain close would wait for what is unsent to be read.
            return
        self._check = self.loop.call_later(for_a_head / _CHECKS, self._look)


def watchful_protocol(idle_seconds: Callable[[], float]) -> type[Protocol]:
    """The HTTP protocol, for a server whose `idle_timeout` is whatever `idle_seconds` gives at the time."""
    return type("Watchful", (_Watchful,), {"idle_seconds": staticmethod(idle_seconds)})
