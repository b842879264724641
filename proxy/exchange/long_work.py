"""Runs long computations beside the event loop, so that other requests and streams go on."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from proxy.conversations.lineage import Lineage
from proxy.history.history import History

T = TypeVar("T")

LONG_WORK_BYTES = 256 << 10
"""From this much history that is new, reading it is long work."""
_PART_BYTES = 500  # A part costs about as much to fold as this much text.
# About 50 ms. A shorter fold is done on the spot, since each request that waits for the thread holds its whole history.
_LONG_FOLD_BYTES = 384 << 10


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


def is_long_fold(history: History, lineage: Lineage) -> bool:
    """Whether so much of the history is new to its thread that bringing the state up to date is long work."""
    if lineage.retry_of and not lineage.parent:
        return False
    after = lineage.parent.after if lineage.parent else None
    weight = 0
    for index in range(after.item + 1 if after else 0, len(history.items)):
        weight += len(history.items[index]) + _PART_BYTES * len(history.outlines[index].parts)
        if weight >= _LONG_FOLD_BYTES:
            return True
    return False
