-- Keeps the member `id` registered for `ttl_ms`, or removes it if that is 0. Returns the number of
-- members and the rank of `id` among them, in an order that heartbeats do not change.

local id, ttl_ms = struct.unpack('<dd', ARGV[1])
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local key = KEYS[1]

-- One sorted set holds two orders: by id, with negative scores, and by expiry, with positive ones.
local name = string.format('%.0f', id)
redis.call('ZADD', key, -id, 'id:' .. name, now_ms + ttl_ms, name)
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', key, 0, now_ms, 'LIMIT', 0, 1000)) do
    redis.call('ZREM', key, expired, 'id:' .. expired)
end
if redis.call('PTTL', key) < ttl_ms then
    redis.call('PEXPIRE', key, math.max(ttl_ms, 1))
end
local rank = redis.call('ZRANK', key, 'id:' .. name) or 0
return struct.pack('<dd', redis.call('ZCARD', key) / 2, rank)
