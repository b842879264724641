"""A store for several replicas, on Redis 7 or Valkey. A scope is one hash, so it expires as one.

A pointer that names its scope is a field of that hash. Any other is a key of its own, and is valid only while its
scope's hash lists it. Renewing each of those at every write would cost more as a conversation grows, so they outlive
their scope by a tenth of the retention, and are renewed together once that tenth has passed. A tag is a sorted set of
scopes' names, and follows the same rules.

The hash holds the records, a field `\\nKEY` for each pointer, empty if that has a key of its own, and `\\n\\nTAG` for
each tag. The field `\\n` holds the time, in milliseconds, at which those keys expire. Each script runs atomically.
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

from state_store.protocol import Batch, Retention, Scope, StoreError, Target

_MAX_CONNECTIONS = 64
_SOCKET_SECONDS = 5.0
_SCAN_FIELDS = 20_000  # About 2,500 steps in one round trip, and a few milliseconds of the server's time.
_PAGE_NAMES = 1000
_POINTER_FIELD = "\n"  # Begins the fields of a scope's hash that list its pointers and tags.

# The shebang makes a full server refuse the whole script; without one it could apply half.
_WRITE = """#!lua
local name, now, ttl, pointers, tags = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4], ARGV[5]
local needed, renews, only_extends = ARGV[6], ARGV[7] ~= '', ARGV[7] == 'extend'
local cutoff = now - ttl / 1000
if needed ~= '' and redis.call('HEXISTS', KEYS[1], needed) == 0 then return 0 end
if only_extends then
  ttl = math.max(ttl, redis.call('PTTL', KEYS[1]))
elseif not renews then
  local left = redis.call('PTTL', KEYS[1])
  if left == -2 then return 0 elseif left > 0 then ttl = left end
end
local slack, won = math.floor(ttl / 10), 1
local lasting = tonumber(redis.call('HGET', KEYS[1], '\\n')) or 0
local clock = redis.call('TIME')
local moment = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function list_under(tag)
  local key, deadline = tags .. tag, string.format('%d', lasting)
  if redis.call('ZADD', key, 'CH', deadline, name) == 0 then return end
  local ended = redis.call('ZRANGEBYSCORE', key, '-inf', moment, 'LIMIT', 0, 100)
  if #ended > 0 then redis.call('ZREM', key, unpack(ended)) end
  if redis.call('PEXPIRETIME', key) < lasting then redis.call('PEXPIREAT', key, deadline) end
end
if moment + ttl > lasting then
  lasting = moment + ttl + slack
  for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    if field:sub(1, 2) == '\\n\\n' then
      list_under(field:sub(3))
    elseif field:sub(1, 1) == '\\n' then
      redis.call('PEXPIRE', pointers .. field:sub(2), ttl + slack)
    end
  end
  redis.call('HSET', KEYS[1], '\\n', string.format('%d', lasting))
end
for i = 8, #ARGV, 4 do
  local action, key, value, extra = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  if action == 'add' then
    redis.call('HSETNX', KEYS[1], key, value)
  elseif action == 'put' then
    redis.call('HSET', KEYS[1], key, value)
  elseif action == 'remove' then
    redis.call('HDEL', KEYS[1], key)
  elseif action == 'point' then
    redis.call('SET', pointers .. key, name .. '\\n' .. value, 'PX', ttl + slack)
    redis.call('HSET', KEYS[1], '\\n' .. key, '')
  elseif action == 'tag' then
    redis.call('HSET', KEYS[1], '\\n\\n' .. key, '')
    list_under(key)
  elseif action == 'untag' then
    if redis.call('HDEL', KEYS[1], '\\n\\n' .. key) == 1 then redis.call('ZREM', tags .. key, name) end
  elseif redis.call('HGET', KEYS[1], key) == (action == 'swap' and extra) then
    redis.call('HSET', KEYS[1], key, value)
  else
    won = 0
  end
end
if renews then
  redis.call('PEXPIRE', KEYS[1], ttl)
  redis.call('ZADD', KEYS[2], now, name)
  if only_extends then
    ttl = math.max(ttl, redis.call('PTTL', KEYS[2]))
    local scopes = KEYS[1]:sub(1, #KEYS[1] - #name)
    for _, old in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', cutoff, 'LIMIT', 0, 8)) do
      if redis.call('EXISTS', scopes .. old) == 0 then redis.call('ZREM', KEYS[2], old) end
    end
  else
    redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', cutoff)
  end
  redis.call('PEXPIRE', KEYS[2], ttl)
end
return won
"""
_FIND = """#!lua flags=no-writes
local scopes, pointers, found = ARGV[1], ARGV[2], {}
for i = 3, #ARGV do
  local home, key = ARGV[i]:match('^(.-)\\n?([^\\n]*)$')
  local held = home ~= '' and redis.call('HGET', scopes .. home, '\\n' .. key)
  if held and held ~= '' then
    found[i - 2] = home .. '\\n' .. held
  else
    local target = redis.call('GET', pointers .. key)
    found[i - 2] = target and redis.call('HEXISTS', scopes .. target:match('^(.*)\\n'), '\\n' .. key) == 1 and target
  end
end
return found
"""
# One page of a sorted set of names, as one text, since the client takes longer over many small values.
_LIST = """#!lua flags=no-writes
local scopes, tag = ARGV[4], ARGV[5]
local page, found = redis.call('ZSCAN', KEYS[1], ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3]), {}
for i = 1, #page[2], 2 do
  local name, at = page[2][i], page[2][i + 1]
  if tag ~= '' then
    at = redis.call('HEXISTS', scopes .. name, '\\n\\n' .. tag) == 1 and (redis.call('ZSCORE', KEYS[2], name) or '0')
  end
  if at then found[#found + 1] = at .. ' ' .. name end
end
return {page[1], table.concat(found, '\\n')}
"""
# No shebang, so that a full server can still be emptied.
_ERASE = """
local owner = ARGV[1] .. '\\n'
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field:sub(1, 2) == '\\n\\n' then
    redis.call('ZREM', ARGV[3] .. field:sub(3), ARGV[1])
  elseif field:sub(1, 1) == '\\n' then
    local pointer = ARGV[2] .. field:sub(2)
    local target = redis.call('GET', pointer)
    if target and target:sub(1, #owner) == owner then redis.call('DEL', pointer) end
  end
end
redis.call('DEL', KEYS[1])
redis.call('ZREM', KEYS[2], ARGV[1])
"""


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
        self._find = self._redis.script(_FIND)
        self._write = self._redis.script(_WRITE)
        self._erase = self._redis.script(_ERASE)
        self._list = self._redis.script(_LIST)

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
