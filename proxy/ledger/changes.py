"""Changes to a record that several writers share, and how a group of them becomes one write."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from state_store import Batch

T = TypeVar("T")


@dataclass(slots=True)
class Change(Generic[T]):
    edit: Callable[[T], T]
    batch: Batch
    """What is written along with it."""
    result: T | Exception | None = None
    """The record as `edit` left it, or what that raised."""


def edited(record: T, changes: list[Change[T]]) -> T:
    """The record after each change in turn. One that raises is left out, and holds up no other."""
    for change in changes:
        try:
            change.result = record = change.edit(record)
        except Exception as error:
            change.result = error
    return record


def joined(changes: list[Change[T]]) -> Batch:
    batch = Batch()
    for change in changes:
        if not isinstance(change.result, Exception):
            batch.add |= change.batch.add
            batch.put |= change.batch.put
            batch.pointers |= change.batch.pointers
            batch.tags |= change.batch.tags
    return batch
