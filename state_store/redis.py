"""A store for several replicas, on Redis 7 or Valkey. A scope is one hash, so it expires as one.

A pointer is a key of its own, and counts only while its scope's hash lists it. Renewing every pointer at every write
would cost more as a conversation grows, so they outlive their scope by a tenth of the retention, and are renewed
together once that tenth has passed.
"""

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
_SCAN_FIELDS = 20_000  # About 2,500 steps in one round trip, and a few milliseconds of the server's time.
_POINTER_FIELD = "\n"  # Prefix of the fields that list a scope's pointers. Alone, it says how long they last.

# The shebang makes a full server refuse the whole script; without one it could apply half.
_WRITE = """#!lua
local name, now, ttl, pointers = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
if ARGV[5] ~= '' and redis.call('HEXISTS', KEYS[1], ARGV[5]) == 0 then return 0 end
local slack, won = math.floor(ttl / 10), 1
local lasting = tonumber(redis.call('HGET', KEYS[1], '\\n')) or 0
local clock = redis.call('TIME')
local moment = clock[1] * 1000 + math.floor(clock[2] / 1000)
if moment + ttl > lasting then
  for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    if field:sub(1, 1) == '\\n' then redis.call('PEXPIRE', pointers .. field:sub(2), ttl + slack) end
  end
  redis.call('HSET', KEYS[1], '\\n', string.format('%d', moment + ttl + slack))
end
for i = 6, #ARGV, 4 do
  local action, key, value, extra = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  if action == 'add' then
    redis.call('HSETNX', KEYS[1], key, value)
  elseif action == 'put' then
    redis.call('HSET', KEYS[1], key, value)
  elseif action == 'point' then
    redis.call('SET', pointers .. key, name .. '\\n' .. value, 'PX', ttl + slack)
    redis.call('HSET', KEYS[1], '\\n' .. key, '')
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
_FIND = """#!lua flags=no-writes
local found = {}
for i, key in ipairs(KEYS) do
  local target = redis.call('GET', key)
  local scope = target and ARGV[1] .. target:match('^(.*)\\n')
  found[i] = target and redis.call('HEXISTS', scope, '\\n' .. key:sub(#ARGV[2] + 1)) == 1 and target
end
return found
"""
# No shebang, so that a full server can still be emptied.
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
        pool.make_connection()  # type: ignore[no-untyped-call]  # Connects nowhere, and refuses a mistyped option.
        self._redis: Any = Redis.from_pool(pool)
        self._find = self._redis.register_script(_FIND)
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
            cursor, page = await _ask(self._redis.hscan(_hash(scope), cursor or 0, match=pattern, count=_SCAN_FIELDS))
            found.update((key.decode(), value) for key, value in page.items())
        return {key: value for key, value in found.items() if not key.startswith(_POINTER_FIELD)}

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        keys, prefixes = [_pointer(tenant, key) for key in pointers], [_hash(Scope(tenant, "")), _pointer(tenant, "")]
        values = await _ask(self._find(keys, prefixes)) if pointers else []
        pairs = zip(pointers, values, strict=True)
        return {key: Target(*value.decode().rsplit("\n", 1)) for key, value in pairs if value is not None}

    async def write(self, scope: Scope, batch: Batch) -> bool:
        milliseconds = max(1, round(self._retention * 1000))
        arguments: list[str | bytes | float] = [scope.name, self._clock(), milliseconds, _pointer(scope.tenant, "")]
        arguments.append(batch.only_if)
        for action, records in (("add", batch.add), ("put", batch.put)):
            for key, value in records.items():
                arguments += (action, key, value, "")
        for key, target in batch.pointers.items():
            arguments += ("point", key, target, "")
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
