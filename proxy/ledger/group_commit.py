"""Lets the writers of one record go in groups, so that a process never races itself for it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from state_store import Batch

T = TypeVar("T")
_Waiting = list[tuple[T, "asyncio.Future[None]"]]


class Groups(Generic[T]):
    """For each key, one piece of work is under way at a time. The items that come meanwhile go together next."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, _Waiting[T]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def join(self, key: Hashable, item: T, work: Callable[[list[T]], Awaitable[None]]) -> None:
        """Returns once `work`, or that of an earlier caller, has run on a group that holds the item."""
        if key in self._waiting:
            self._waiting[key].append((item, done := asyncio.get_running_loop().create_future()))
            await done
            return
        self._waiting[key] = []
        try:
            await work([item])
        finally:
            if self._waiting[key]:  # In a task of its own, since this caller has a request to get on with.
                self._tasks.add(task := asyncio.create_task(self._serve(key, work)))
                task.add_done_callback(self._tasks.discard)
            else:
                del self._waiting[key]

    async def _serve(self, key: Hashable, work: Callable[[list[T]], Awaitable[None]]) -> None:
        try:
            while group := [(item, done) for item, done in self._waiting[key] if not done.cancelled()]:
                self._waiting[key], failure = [], None
                try:
                    await work([item for item, _ in group])
                except Exception as error:
                    failure = error
                for done in (done for _, done in group if not done.cancelled()):
                    if failure:
                        done.set_exception(failure)
                    else:
                        done.set_result(None)
        finally:
            del self._waiting[key]


@dataclass(slots=True)
class PendingEdit(Generic[T]):
    """A change to a record that several writers share. A group of them becomes one write."""

    edit: Callable[[T], T]
    batch: Batch
    """What is written along with it."""
    result: T | Exception | None = None
    """The record as `edit` left it, or what that raised."""


def edited(record: T, changes: list[PendingEdit[T]]) -> T:
    """The record after each change in turn. One that raises is left out, and holds up no other."""
    for change in changes:
        try:
            change.result = record = change.edit(record)
        except Exception as error:
            change.result = error
    return record


def joined(changes: list[PendingEdit[T]]) -> Batch:
    batch = Batch()
    for change in changes:
        if not isinstance(change.result, Exception):
            batch.add |= change.batch.add
            batch.put |= change.batch.put
            batch.pointers |= change.batch.pointers
            batch.tags |= change.batch.tags
    return batch
