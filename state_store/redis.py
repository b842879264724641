"""A store for several replicas, on Redis 7 or Valkey. A scope is one hash, so it expires as one.

A pointer that names its scope is a field of that hash. Any other is a key of its own, and is valid only while its
scope's hash lists it. Renewing each of those at every write would cost more as a conversation grows, so they outlive
their scope by a tenth of the retention, and are renewed together once that tenth has passed. A tag is a sorted set of
scopes' names, and follows the same rules.
"""

import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import MasterDownError, NoScriptError, ReadOnlyError, RedisError

from state_store import redis_scripts
from state_store.protocol import Batch, Retention, Scope, StoreError, Target

_MAX_CONNECTIONS = 64
_SOCKET_SECONDS = 5.0
_SCAN_FIELDS = 20_000  # About 2,500 steps in one round trip, and a few milliseconds of the server's time.
_PAGE_NAMES = 1000
_POINTER_FIELD = "\n"  # Begins the fields of a scope's hash that list its pointers and tags.


class _Pool(BlockingConnectionPool):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.since_failover: set[object] = set()
        """The connections opened since the last failover. Any other is opened again before it is used."""

    async def ensure_connection(self, connection: Any) -> None:
        if connection not in self.since_failover:
            self.since_failover.add(connection)
            await connection.disconnect()
        await super().ensure_connection(connection)


class _Redis(Redis):
    connection_pool: _Pool

    async def execute_command(self, *command: Any, **options: Any) -> Any:
        """A demoted primary keeps its connections open and refuses writes, while its address leads to the new one."""
        try:
            return await super().execute_command(*command, **options)  # type: ignore[no-untyped-call]
        except (ReadOnlyError, MasterDownError):
            self.connection_pool.since_failover.clear()
            return await super().execute_command(*command, **options)  # type: ignore[no-untyped-call]

    def script(self, source: str) -> Callable[[Sequence[str], Sequence[Any]], Awaitable[Any]]:
        """redis-py's `register_script` loads and runs in two commands, which a failover can send to two servers."""
        digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()

        async def run(keys: Sequence[str], arguments: Sequence[Any]) -> Any:
            try:
                return await self.execute_command("EVALSHA", digest, len(keys), *keys, *arguments)
            except NoScriptError:
                return await self.execute_command("EVAL", source, len(keys), *keys, *arguments)

        return run


class RedisStore:
    def __init__(self, url: str, retention: Retention, clock: Callable[[], float]) -> None:
        self._retention = retention
        self._clock = clock
        pool = _Pool.from_url(
            url,
            max_connections=_MAX_CONNECTIONS,
            socket_timeout=_SOCKET_SECONDS,
            socket_connect_timeout=_SOCKET_SECONDS,
            # One retry replaces a pooled connection that a restart of the server has closed.
            retry=Retry(NoBackoff(), 1, (RedisConnectionError,)),
        )
        pool.make_connection()  # type: ignore[no-untyped-call]  # Connects nowhere, and refuses a mistyped option.
        self._redis: Any = _Redis(connection_pool=pool)
        self._find = self._redis.script(redis_scripts.FIND)
        self._write = self._redis.script(redis_scripts.WRITE)
        self._erase = self._redis.script(redis_scripts.ERASE)
        self._list = self._redis.script(redis_scripts.LIST)

    async def get(self, scope: Scope, keys: Sequence[str]) -> Mapping[str, bytes]:
        values = await _ask(self._redis.hmget(_hash(scope), keys)) if keys else []
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    async def scan(self, scope: Scope, prefix: str) -> Mapping[str, bytes]:
        pattern = f"{_literal(prefix)}*"
        found: dict[str, bytes] = {}
        cursor = None
        while cursor != 0:
            cursor, page = await _ask(self._redis.hscan(_hash(scope), cursor or 0, match=pattern, count=_SCAN_FIELDS))
            found.update((key.decode(), value) for key, value in page.items())
        return {key: value for key, value in found.items() if not key.startswith(_POINTER_FIELD)}

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        prefixes = _hash(Scope(tenant, "")), _pointer(tenant, "")
        values = await _ask(self._find([], [*prefixes, *pointers])) if pointers else []
        pairs = zip(pointers, values, strict=True)
        return {key: Target(*value.decode().rsplit("\n", 1)) for key, value in pairs if value is not None}

    async def write(self, scope: Scope, batch: Batch) -> bool:
        tenant, milliseconds = scope.tenant, max(1, round(self._retention.of(scope.tenant) * 1000))
        is_default = self._retention.kind(tenant) in self._retention.defaults
        renewal = "" if batch.keeps_age else "extend" if is_default else "renew"
        arguments: list[str | bytes | float] = [scope.name, self._clock(), milliseconds]
        arguments += (_pointer(tenant, ""), _tagged(tenant, ""), batch.only_if, renewal)
        for action, records in (("add", batch.add), ("put", batch.put)):
            for key, value in records.items():
                arguments += (action, key, value, "")
        for pointer, target in batch.pointers.items():
            home, _, key = pointer.rpartition("\n")
            arguments += ("put", _POINTER_FIELD + key, target, "") if home else ("point", key, target, "")
        for key in batch.remove:
            arguments += ("remove", key, "", "")
        for tag, is_given in batch.tags.items():
            arguments += ("tag" if is_given else "untag", tag, "", "")
        if swap := batch.swap:
            arguments += ("create" if swap.expected is None else "swap", swap.key, swap.value, swap.expected or "")
        return bool(await _ask(self._write([_hash(scope), _listing(scope.tenant)], arguments)))

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        cutoff = f"({self._cutoff(tenant)}"
        names = await _ask(self._redis.zrevrangebyscore(_listing(tenant), "+inf", cutoff, start=offset, num=limit))
        return [name.decode() for name in names]

    async def count(self, tenant: str, since: float) -> int:
        cutoff = self._cutoff(tenant)
        return int(await _ask(self._redis.zcount(_listing(tenant), since if since > cutoff else f"({cutoff}", "+inf")))

    async def listing(self, tenant: str, tag: str = "", part: str = "") -> AsyncIterator[Mapping[str, float]]:
        keys = [_tagged(tenant, tag) if tag else _listing(tenant), _listing(tenant)]
        # The server's patterns match bytes, so it can fold the case of ASCII alone.
        pattern = re.sub("[a-z]", lambda it: f"[{it[0]}{it[0].upper()}]", _literal(part := part.lower()))
        pattern = f"*{pattern}*" if part.isascii() else "*"
        arguments: list[str | int] = [pattern, _PAGE_NAMES, _hash(Scope(tenant, "")), tag]
        # A tagged scope is listed for as long as it exists, which after a change of retention can be longer.
        cursor, cutoff = None, -1 if tag else self._cutoff(tenant)
        while cursor != b"0":
            cursor, page = await _ask(self._list(keys, [cursor or 0, *arguments]))
            pairs = (line.split(" ", 1) for line in page.decode().split("\n") if line)
            yield {name: float(at) for at, name in pairs if float(at) > cutoff and part in name.lower()}

    async def tenants(self) -> Sequence[str]:
        found: set[str] = set()
        cursor = None
        while cursor != 0:
            cursor, keys = await _ask(self._redis.scan(cursor or 0, match=_listing("*"), count=_SCAN_FIELDS))
            found.update(
                named[1] for key in keys if (named := re.fullmatch(r"agentbar:{([^}]*)}:recent", key.decode()))
            )
        return sorted(found)

    async def erase(self, scope: Scope) -> None:
        prefixes = _pointer(scope.tenant, ""), _tagged(scope.tenant, "")
        await _ask(self._erase([_hash(scope), _listing(scope.tenant)], [scope.name, *prefixes]))

    async def maintain(self) -> None:
        """The server expires keys itself."""

    async def close(self) -> None:
        await self._redis.aclose(close_connection_pool=True)

    def _cutoff(self, tenant: str) -> float:
        return self._clock() - self._retention.of(tenant)


async def _ask(command: Awaitable[Any]) -> Any:
    try:
        return await command
    except (RedisError, OSError) as error:
        raise StoreError(f"the Redis store failed: {error}") from error


def _hash(scope: Scope) -> str:
    return f"agentbar:{{{scope.tenant}}}:scope:{scope.name}"


def _pointer(tenant: str, key: str) -> str:
    return f"agentbar:{{{tenant}}}:pointer:{key}"


def _listing(tenant: str) -> str:
    return f"agentbar:{{{tenant}}}:recent"


def _tagged(tenant: str, tag: str) -> str:
    return f"agentbar:{{{tenant}}}:tag:{tag}"


def _literal(text: str) -> str:
    """As a pattern that matches nothing else."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", text)
