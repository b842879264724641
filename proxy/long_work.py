"""Runs long computations beside the event loop, so that other requests and streams go on."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

LONG_WORK_BYTES = 256 << 10
"""From this much history that is new, reading it is long work."""


class LongWork:
    """One thread, and one job at a time: more would only take the interpreter from the loop more often."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "agentbar-long-work")
        self._turn = asyncio.Lock()  # The executor's own queue would keep the body of a request that has gone.

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    async def run(self, job: Callable[[], T], *, is_long: bool = True) -> T:
        """The job's result. A short job runs at once. A long one may share only what is safe between threads."""
        if not is_long:
            return job()
        async with self._turn:
            return await asyncio.get_running_loop().run_in_executor(self._thread, job)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
