"""A store for several replicas, on Redis or Valkey. A scope is one hash, so it expires as one."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from state_store.protocol import Batch, Scope, StoreError, Target

_MAX_CONNECTIONS = 64
_SOCKET_SECONDS = 5.0
_POINTER_FIELD = "\n"  # Prefix of the fields in which a scope lists its pointers, so that erasing finds them.

# The shebang makes a full server refuse the whole script; without one it could apply half.
_WRITE = """#!lua
local name, now, ttl = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local won = 1
for i = 4, #ARGV, 4 do
  local action, key, value, extra = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  if action == 'add' then
    redis.call('HSETNX', KEYS[1], key, value)
  elseif action == 'put' then
    redis.call('HSET', KEYS[1], key, value)
  elseif action == 'point' then
    redis.call('SET', key, value, 'PX', ttl)
    redis.call('HSET', KEYS[1], extra, '')
  elseif redis.call('HGET', KEYS[1], key) == (action == 'swap' and extra) then
    redis.call('HSET', KEYS[1], key, value)
  else
    won = 0
  end
end
redis.call('PEXPIRE', KEYS[1], ttl)
redis.call('ZADD', KEYS[2], now, name)
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - ttl / 1000)
redis.call('PEXPIRE', KEYS[2], ttl)
return won
"""
_ERASE = """
local owner = ARGV[1] .. '\\n'
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field:sub(1, 1) == '\\n' then
    local pointer = ARGV[2] .. field:sub(2)
    local target = redis.call('GET', pointer)
    if target and target:sub(1, #owner) == owner then redis.call('DEL', pointer) end
  end
end
redis.call('DEL', KEYS[1])
redis.call('ZREM', KEYS[2], ARGV[1])
"""


class RedisStore:
    def __init__(self, url: str, retention: float, clock: Callable[[], float]) -> None:
        self._retention = retention
        self._clock = clock
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=_MAX_CONNECTIONS,
            socket_timeout=_SOCKET_SECONDS,
            socket_connect_timeout=_SOCKET_SECONDS,
            # One retry replaces a pooled connection that a restart of the server has closed.
            retry=Retry(NoBackoff(), 1, (RedisConnectionError,)),
        )
        self._redis: Any = Redis.from_pool(pool)
        self._write = self._redis.register_script(_WRITE)
        self._erase = self._redis.register_script(_ERASE)

    async def get(self, scope: Scope, keys: Sequence[str]) -> Mapping[str, bytes]:
        values = await _ask(self._redis.hmget(_hash(scope), keys)) if keys else []
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    async def scan(self, scope: Scope, prefix: str) -> Mapping[str, bytes]:
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"
        found: dict[str, bytes] = {}
        cursor = None
        while cursor != 0:
            cursor, page = await _ask(self._redis.hscan(_hash(scope), cursor or 0, match=pattern, count=1000))
            found.update((key.decode(), value) for key, value in page.items())
        return {key: value for key, value in found.items() if not key.startswith(_POINTER_FIELD)}

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        values = await _ask(self._redis.mget([_pointer(tenant, key) for key in pointers])) if pointers else []
        pairs = zip(pointers, values, strict=True)
        return {key: Target(*value.decode().rsplit("\n", 1)) for key, value in pairs if value is not None}

    async def write(self, scope: Scope, batch: Batch) -> bool:
        arguments: list[str | bytes | float] = [scope.name, self._clock(), max(1, round(self._retention * 1000))]
        for action, records in (("add", batch.add), ("put", batch.put)):
            for key, value in records.items():
                arguments += (action, key, value, "")
        for key, target in batch.pointers.items():
            arguments += ("point", _pointer(scope.tenant, key), f"{scope.name}\n{target}", _POINTER_FIELD + key)
        if swap := batch.swap:
            arguments += ("create" if swap.expected is None else "swap", swap.key, swap.value, swap.expected or "")
        return bool(await _ask(self._write([_hash(scope), _listing(scope.tenant)], arguments)))

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        cutoff = f"({self._clock() - self._retention}"
        names = await _ask(self._redis.zrevrangebyscore(_listing(tenant), "+inf", cutoff, start=offset, num=limit))
        return [name.decode() for name in names]

    async def erase(self, scope: Scope) -> None:
        await _ask(self._erase([_hash(scope), _listing(scope.tenant)], [scope.name, _pointer(scope.tenant, "")]))

    async def maintain(self) -> None:
        """The server expires keys itself."""

    async def close(self) -> None:
        await self._redis.aclose()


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
