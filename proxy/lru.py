"""The one in-process table: bounded by the weight of what it holds, and safe between threads."""

from collections import OrderedDict
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Lru(Generic[K, V]):
    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def discard(self, key: K) -> None:
        with self._lock:
            self._remove(key)

    def put(self, key: K, value: V, weight: int = 1) -> V:
        with self._lock:
            self._remove(key)
            self._entries[key] = (value, weight)
            self._room -= weight
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][1]
        return value

    def _remove(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._room += entry[1]
