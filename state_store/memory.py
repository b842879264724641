"""A store that lasts as long as its process."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from state_store.protocol import Batch, Scope, Target

DEFAULT_MAX_BYTES = 256 << 20
_ENTRY_BYTES = 200  # What Python spends on a key and its slot, so that many tiny records still fill the cap.
_SCOPE_BYTES = 600


@dataclass(slots=True)
class _Contents:
    written_at: float = 0.0
    size: int = _SCOPE_BYTES
    records: dict[str, bytes] = field(default_factory=dict)
    pointers: set[str] = field(default_factory=set)


class MemoryStore:
    """Past `max_bytes`, the scopes written longest ago are dropped."""

    def __init__(self, retention: float, clock: Callable[[], float], max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._retention = retention
        self._clock = clock
        self._max_bytes = max_bytes
        self._size = 0
        self._scopes: OrderedDict[Scope, _Contents] = OrderedDict()
        self._pointers: dict[tuple[str, str], Target] = {}

    async def get(self, scope: Scope, keys: Sequence[str]) -> Mapping[str, bytes]:
        records = self._records(scope)
        return {key: records[key] for key in keys if key in records}

    async def scan(self, scope: Scope, prefix: str) -> Mapping[str, bytes]:
        return {key: value for key, value in self._records(scope).items() if key.startswith(prefix)}

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        self._evict()
        return {key: self._pointers[tenant, key] for key in pointers if (tenant, key) in self._pointers}

    async def write(self, scope: Scope, batch: Batch) -> bool:
        if batch.only_if and batch.only_if not in self._records(scope):
            return False
        self._evict()
        if scope not in self._scopes:
            self._size += _SCOPE_BYTES
        contents = self._scopes.setdefault(scope, _Contents())
        self._scopes.move_to_end(scope)
        contents.written_at = self._clock()
        changes = {key: value for key, value in batch.add.items() if key not in contents.records} | batch.put
        won = batch.swap is None or contents.records.get(batch.swap.key) == batch.swap.expected
        if batch.swap and won:
            changes[batch.swap.key] = batch.swap.value
        growth = _ENTRY_BYTES * len(batch.pointers.keys() - contents.pointers)
        for key, value in changes.items():
            growth += len(value) + (-len(contents.records[key]) if key in contents.records else _ENTRY_BYTES)
        contents.records.update(changes)
        contents.pointers.update(batch.pointers)
        for key, target in batch.pointers.items():
            self._pointers[scope.tenant, key] = Target(scope.name, target)
        contents.size += growth
        self._size += growth
        return won

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        self._evict()
        names = (scope.name for scope in reversed(self._scopes) if scope.tenant == tenant)
        return list(islice(names, offset, offset + limit))

    async def erase(self, scope: Scope) -> None:
        if scope in self._scopes:
            self._drop(scope)

    async def maintain(self) -> None:
        self._evict()

    async def close(self) -> None:
        return None

    def _records(self, scope: Scope) -> dict[str, bytes]:
        self._evict()
        return self._scopes[scope].records if scope in self._scopes else {}

    def _evict(self) -> None:
        cutoff = self._clock() - self._retention
        while self._scopes:
            scope, contents = next(iter(self._scopes.items()))
            if contents.written_at > cutoff and self._size <= self._max_bytes:
                return
            self._drop(scope)

    def _drop(self, scope: Scope) -> None:
        contents = self._scopes.pop(scope)
        self._size -= contents.size
        for key in contents.pointers:
            target = self._pointers.get((scope.tenant, key))
            if target and target.scope_name == scope.name:
                del self._pointers[scope.tenant, key]
