"""The deadline on a store across the network, which counts the store's own slowness and not ours.

A wall clock would blame the store for our queue: in a burst its answer lies in the socket while we work on other
requests. So an operation's time runs only once it has a connection, and only while this process is idle.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from state_store import StoreError

T = TypeVar("T")

_MAX_AT_ONCE = 64  # As many as the Redis store has connections.
_TICK_SECONDS = 0.02
_LEAST_SHARE = 0.05  # Of a tick counts even when we were busy, so that a dead store does time out.
_TOO_SLOW = "the store did not answer within the deadline"


class Deadlines:
    """One process's operations on the store."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_MAX_AT_ONCE)
        self._seconds_left: dict[asyncio.Timeout, float] = {}
        self._ticking_on: asyncio.AbstractEventLoop | None = None
        self._answers = 0
        self._timeouts = 0

    async def run(self, operation: Callable[[], Awaitable[T]], seconds: float) -> T:
        """Awaits an operation when its turn comes. Raises StoreError if the store takes longer than `seconds`."""
        answers, timeouts = self._answers, self._timeouts
        async with self._turns:
            if self._timeouts > timeouts and self._answers == answers:
                raise StoreError(_TOO_SLOW)  # Every operation ahead timed out, so this one does not wait too.
            try:
                async with asyncio.timeout(None) as timeout:
                    self._watch(timeout, seconds)
                    try:
                        result = await operation()
                    finally:
                        self._seconds_left.pop(timeout, None)
            except TimeoutError as error:
                self._timeouts += 1
                raise StoreError(_TOO_SLOW) from error
        self._answers += 1
        return result

    def _watch(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._seconds_left[timeout] = seconds + _TICK_SECONDS  # The tick under way began before it did.
        if self._ticking_on is not (loop := asyncio.get_running_loop()):
            self._ticking_on = loop
            loop.call_later(_TICK_SECONDS, self._tick, loop, time.monotonic(), time.process_time())

    def _tick(self, loop: asyncio.AbstractEventLoop, wall_before: float, cpu_before: float) -> None:
        wall, cpu = time.monotonic(), time.process_time()
        late = max(0.0, wall - wall_before - _TICK_SECONDS)  # We were busy, or the machine was.
        idle = max(_LEAST_SHARE * _TICK_SECONDS, _TICK_SECONDS - late - (cpu - cpu_before))
        for timeout, left in list(self._seconds_left.items()):
            if left > idle:
                self._seconds_left[timeout] = left - idle
            else:
                del self._seconds_left[timeout]
                timeout.reschedule(0)
        if self._seconds_left:
            loop.call_later(_TICK_SECONDS, self._tick, loop, wall, cpu)
        else:
            self._ticking_on = None
