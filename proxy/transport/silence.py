"""Ends a reply that has fallen silent. aiohttp would set a timer anew for each chunk, at a tenth of a stream's cost."""

import asyncio

import aiohttp

from proxy.transport.tap import Tap

_LOOKS = 8  # Within the time that a silence may last.


class SilenceWatch:
    """Takes over from aiohttp's own read time-out, once a response's head has come."""

    def __init__(self, response: aiohttp.ClientResponse, tap: Tap, seconds: float) -> None:
        self._response, self._tap, self._pause = response, tap, seconds / _LOOKS
        self._arrivals_seen = self._silent_looks = 0
        self._next_look = asyncio.get_running_loop().call_later(self._pause, self._look)
        if response.connection and (protocol := response.connection.protocol) is not None:
            protocol.read_timeout = None
            protocol.start_timeout()  # Which now only cancels the timer that is running.

    def release(self) -> None:
        self._next_look.cancel()
        self._response.release()

    def _look(self) -> None:
        body, connection = self._response.content, self._response.connection
        if body.is_eof():
            return
        # After a malformed chunk aiohttp drops the connection, and tells the body nothing.
        transport = connection.transport if connection else None
        # While our client is behind we read nothing, and that is not the upstream's silence.
        is_silent = self._tap.arrivals == self._arrivals_seen and (transport is None or transport.is_reading())
        self._arrivals_seen, self._silent_looks = self._tap.arrivals, self._silent_looks + 1 if is_silent else 0
        if self._silent_looks < _LOOKS:
            self._next_look = asyncio.get_running_loop().call_later(self._pause, self._look)
        else:
            body.set_exception(aiohttp.SocketTimeoutError("the upstream has fallen silent"))
