"""What the Redis store runs on the server, each script atomically.

A scope's hash holds its records, a field `\\nKEY` for each pointer and `\\n\\nTAG` for each tag. A pointer's field is
empty where it has a key of its own. The field `\\n` holds the time, in milliseconds, at which those keys expire.
"""

# The shebang makes a full server refuse the whole script; without one it could apply half.
WRITE = """#!lua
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
FIND = """#!lua flags=no-writes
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
LIST = """#!lua flags=no-writes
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
ERASE = """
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
