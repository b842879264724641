"""Runs long computations beside the event loop, so that other requests and streams go on."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

LONG_WORK_BYTES = 256 << 10
"""From this much history that is new, reading it is long work."""
_MAX_AT_ONCE = 3  # Each job that runs takes the interpreter from the loop in its turn.


class _Queue:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "agentbar-long-work")
        self.turn = asyncio.Lock()  # The executor's own queue would keep the body of a request that has gone.


class LongWork:
    """One job at a time for each tenant. The interpreter runs those of several tenants a slice each in turn."""

    def __init__(self) -> None:
        self._queues: defaultdict[str | None, _Queue] = defaultdict(_Queue)
        self._room = asyncio.Semaphore(_MAX_AT_ONCE)
        self._jobs = 0

    @property
    def is_busy(self) -> bool:
        """A job is running, or waits to."""
        return self._jobs > 0

    async def run(self, job: Callable[[], T], *, is_long: bool = True, tenant: str | None = None) -> T:
        """The job's result. A short job runs at once. A long one may share only what is safe between threads.

        The admin API names no tenant, and so has a queue of its own.
        """
        if not is_long:
            return job()
        queue = self._queues[tenant]
        self._jobs += 1
        try:
            async with queue.turn, self._room:
                return await asyncio.get_running_loop().run_in_executor(queue.thread, job)
        finally:
            self._jobs -= 1

    def close(self) -> None:
        for queue in self._queues.values():
            queue.thread.shutdown(wait=False, cancel_futures=True)
