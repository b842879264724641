"""A store that lasts as long as its process."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from state_store.protocol import Batch, Retention, Scope, Target

DEFAULT_MAX_BYTES = 256 << 20
_ENTRY_BYTES = 200  # What Python spends on a key and its slot, so that many tiny records still fill the cap.
_SCOPE_BYTES = 600
_PAGE = 2000


@dataclass(slots=True)
class _Contents:
    written_at: float = 0.0
    size: int = _SCOPE_BYTES
    records: dict[str, bytes] = field(default_factory=dict)
    pointers: set[str] = field(default_factory=set)
    tags: frozenset[str] = frozenset()

    def change(self, batch: Batch) -> bool:
        """False if its swap lost."""
        changes = {key: value for key, value in batch.add.items() if key not in self.records} | batch.put
        won = batch.swap is None or self.records.get(batch.swap.key) == batch.swap.expected
        if batch.swap and won:
            changes[batch.swap.key] = batch.swap.value
        for key, value in changes.items():
            self.size += len(value) + (-len(self.records[key]) if key in self.records else _ENTRY_BYTES)
        self.records.update(changes)
        for key in self.records.keys() & batch.remove:
            self.size -= len(self.records.pop(key)) + _ENTRY_BYTES
        entries = len(self.pointers) + len(self.tags)
        self.pointers.update(batch.pointers)
        self.tags = frozenset(tag for tag in (*self.tags, *batch.tags) if batch.tags.get(tag, True))
        self.size += _ENTRY_BYTES * (len(self.pointers) + len(self.tags) - entries)
        return won


class MemoryStore:
    """Past `max_bytes`, the scopes written longest ago are dropped, those with the usual retention first."""

    def __init__(self, retention: Retention, clock: Callable[[], float], max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._retention = retention
        self._clock = clock
        self._max_bytes = max_bytes
        self._size = 0
        self._by_kind = {kind: OrderedDict[Scope, _Contents]() for kind in retention.seconds_by_kind}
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
        scopes = self._scopes(scope.tenant)
        if scope not in scopes:
            if batch.keeps_age:
                return False
            scopes[scope] = _Contents()
            self._size += _SCOPE_BYTES
        contents = scopes[scope]
        if not batch.keeps_age:
            scopes.move_to_end(scope)
            contents.written_at = self._clock()
        size, won = contents.size, contents.change(batch)
        self._size += contents.size - size
        for key, target in batch.pointers.items():
            self._pointers[scope.tenant, key] = Target(scope.name, target)
        return won

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        self._evict()
        names = (scope.name for scope in reversed(self._scopes(tenant)) if scope.tenant == tenant)
        return list(islice(names, offset, offset + limit))

    async def count(self, tenant: str, since: float) -> int:
        self._evict()
        return sum(scope.tenant == tenant and each.written_at >= since for scope, each in self._scopes(tenant).items())

    async def listing(self, tenant: str, tag: str = "", part: str = "") -> AsyncIterator[Mapping[str, float]]:
        self._evict()
        scopes = list(self._scopes(tenant).items())
        for start in range(0, len(scopes), _PAGE):
            yield {
                scope.name: contents.written_at
                for scope, contents in scopes[start : start + _PAGE]
                if scope.tenant == tenant and part.lower() in scope.name.lower() and (not tag or tag in contents.tags)
            }

    async def tenants(self) -> Sequence[str]:
        self._evict()
        return sorted({scope.tenant for scopes in self._by_kind.values() for scope in scopes})

    async def erase(self, scope: Scope) -> None:
        if scope in self._scopes(scope.tenant):
            self._drop(scope)

    async def maintain(self) -> None:
        self._evict()

    async def close(self) -> None:
        return None

    def _scopes(self, tenant: str) -> OrderedDict[Scope, _Contents]:
        """All that have this tenant's retention, the oldest first."""
        return self._by_kind[self._retention.kind(tenant)]

    def _records(self, scope: Scope) -> dict[str, bytes]:
        self._evict()
        contents = self._scopes(scope.tenant).get(scope)
        return contents.records if contents else {}

    def _evict(self) -> None:
        for scopes in self._by_kind.values():
            while scopes:
                scope, contents = next(iter(scopes.items()))
                is_live = contents.written_at > self._clock() - self._retention.of(scope.tenant)
                if is_live and self._size <= self._max_bytes:
                    break
                self._drop(scope)

    def _drop(self, scope: Scope) -> None:
        contents = self._scopes(scope.tenant).pop(scope)
        self._size -= contents.size
        for key in contents.pointers:
            target = self._pointers.get((scope.tenant, key))
            if target and target.scope_name == scope.name:
                del self._pointers[scope.tenant, key]
