---@meta
-- Declarations for the type checker: the globals that Redis and script.c provide.

---@class Limiter
---@field get_available fun(): number              unspent permits, including leased ones
---@field spend fun(permits: number, time: number)
---@field refund fun(permits: number, time: number) `time` is when they were spent; 0 for the newest
---@field get_wait fun(permits: number): number    until they are available; math.huge if never
---@field get_reset fun(): number                  until the limit has fully recovered
---@field get_retention? fun(): number             how long to keep the state after that
---@field recovery_time number                     the longest time that a spent permit counts
---@field is_concurrency boolean?                  a grant is one unit, which joins the lease
---@field has_queue boolean?                       a call may be granted with a wait

---@type fun(state: number[], now: number, period: number, buckets: number, capacity: number,
---refill: number): Limiter
new_limiter = nil

---@type fun(state: number[], capacity: number): fun(permits: number, time: number)
make_refund = nil

--- The value of a counter's key: its creation time (the epoch), the time of its last write, the
--- permits restored after a data loss, the leased permits by expiry, and the limiter's state.
---@alias State [number, number, number, table<number, number>, number[]]

---@type string[]
KEYS = {}
---@type string[]
ARGV = {}

redis = {}

--- The seconds and microseconds of TIME are strings, which arithmetic converts to numbers.
---@overload fun(command: 'TIME'): [number, number]
---@overload fun(command: 'GET', key: string): string|false
---@overload fun(command: 'PTTL'|'ZCARD', key: string): number
---@overload fun(command: 'ZRANK', key: string, member: string): number|false
---@overload fun(command: 'ZRANGEBYSCORE', key: string, ...: string|number): string[]
---@param command 'SET'|'SETRANGE'|'PEXPIRE'|'ZADD'|'ZREM'
---@param key string
---@param ... string|number
function redis.call(command, key, ...) end

struct = {}

---@param format string
---@param ... number
---@return string
function struct.pack(format, ...) end

---@param format string
---@param bytes string
---@param from? number
---@return number ... the numbers, and then the position after them
function struct.unpack(format, bytes, from) end

cmsgpack = {}

---@param state State
---@return string
function cmsgpack.pack(state) end

---@param bytes string
---@return State
function cmsgpack.unpack(bytes) end
