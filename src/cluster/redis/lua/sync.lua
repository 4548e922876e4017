-- One process's sync of one counter: it reports the usage of its lease, gets answers to its
-- requests, and takes a new lease. script.c prepends a shape's file as `new_limiter`, and script.h
-- describes the input and the output. Times are microseconds on this server's clock.
--
-- Leased permits are stored apart from spent ones. They count against the limit until their holder
-- reports when it spent them, so no later use of a lease can overfill a window. A lease that is
-- never reported counts as spent when it expires.

local PEEK, CHARGE, REFUND = 0, 2, 3
local EXPIRY_STEP = 250000 -- rounding expiries up to this bounds the size of the state
local LEASE_RETRY_DELAY = 20000
local min, max, floor = math.min, math.max, math.floor

local input = ARGV[1]
local period, buckets, capacity, refill, member_count, lifetime, epoch, expiry, recorded, kept,
    requested, min_lease, needed, last_spent, last_spent_at, slice_count, cursor =
    struct.unpack('<dddddddddddddddd', input)

local time = redis.call('TIME')
local clock = time[1] * 1000000 + time[2]
local stored = redis.call('GET', KEYS[1])
-- The fields are { epoch, last write, restored permits, leases by expiry, limiter state }.
---@type State
local state = stored and cmsgpack.unpack(stored) or { clock, clock, 0, {}, {} }
local now = max(clock, state[2]) -- a clock that steps back must not free any permits
local leases = state[4]
local limiter = new_limiter(state[5], now, period, buckets, capacity, refill)
local is_changed = recorded > 0 or slice_count > 0

local leased, last_expiry = 0, 0
for lease_expiry, permits in pairs(leases) do
    if lease_expiry > now then
        leased, last_expiry = leased + permits, max(last_expiry, lease_expiry)
    else
        leases[lease_expiry] = nil
        limiter.spend(permits, lease_expiry)
    end
end

local already_spent = 0 -- the part of the reported usage that was counted when its lease expired
if epoch ~= state[1] then
    -- The server has lost the key. Restore the largest count that any process last saw.
    if last_spent > state[3] then
        limiter.spend(last_spent - state[3], min(last_spent_at, now))
        state[3], is_changed = last_spent, true
    end
elseif leases[expiry] then
    recorded = min(recorded, leases[expiry])
    leased = leased - recorded
    leases[expiry] = leases[expiry] > recorded and leases[expiry] - recorded or nil
elseif expiry <= now then
    already_spent = recorded
end

for _ = 1, slice_count do
    local spent_at, permits
    spent_at, permits, cursor = struct.unpack('<dd', input, cursor)
    if permits > already_spent then
        spent_at = spent_at > 0 and min(spent_at, now) or now + spent_at
        limiter.spend(permits - already_spent, spent_at)
    end
    already_spent = max(0, already_spent - permits)
end

---@return number
local function get_unleased()
    return limiter.get_available() - leased - kept
end

-- If only leases block the permits, the delay is short, because leases are often returned early.
---@param permits number
---@return number
local function get_retry_delay(permits)
    local wait = limiter.get_wait(permits)
    return wait > 0 and wait or min(LEASE_RETRY_DELAY, limiter.get_wait(permits + leased + kept))
end

local output = { '' }
while cursor <= #input do
    local mode, permits, argument -- the maximum wait or, for a refund, the receipt
    mode, permits, argument, cursor = struct.unpack('<ddd', input, cursor)
    local is_granted, wait, remaining = true, 0, get_unleased()
    if mode == REFUND then
        limiter.refund(permits, argument)
        is_changed = true
    else
        if limiter.has_queue then
            wait = limiter.get_wait(permits)
            is_granted = wait <= argument
            wait = is_granted and wait or wait - argument
        elseif permits > remaining then
            is_granted, wait = false, get_retry_delay(permits)
        end
        -- In every mode, `remaining` is what a take would leave.
        if is_granted then
            remaining = remaining - (limiter.is_concurrency and min(permits, 1) or permits)
        end
        if permits > 0 and mode ~= PEEK and (is_granted or mode == CHARGE) then
            limiter.spend(permits, now)
            kept = kept + (limiter.is_concurrency and 1 or 0)
            is_changed = true
        end
    end
    output[#output + 1] =
        struct.pack('<dddd', is_granted and 1 or 0, wait, remaining, limiter.get_reset())
end

-- Half of the remaining permits stay unleased, so leases shrink to zero close to the limit.
local available = get_unleased()
local unused = limiter.is_concurrency and 0 or kept
local max_lease = available < 0 and 0
    or max(floor((available + unused) / (2 * member_count)), min_lease, needed)
local added = max(0, min(available, requested, max_lease - unused))
local wait = 0
if needed > 0 and needed > available + unused then
    wait = get_retry_delay(needed - unused)
elseif needed > 0 then
    added = max(added, needed - unused)
end

kept = kept + added
expiry = 0
if kept > 0 then
    expiry = math.ceil((now + lifetime) / EXPIRY_STEP) * EXPIRY_STEP
    leases[expiry] = (leases[expiry] or 0) + kept
    last_expiry, is_changed = max(last_expiry, expiry), true
end

local reset = limiter.get_reset()
if is_changed then
    local retention = limiter.get_retention and limiter.get_retention() or 0
    local lease_ttl = leased + kept > 0 and last_expiry - now + limiter.recovery_time or 0
    local ttl_ms = floor(min(max(reset + retention, lease_ttl), 2 ^ 52) / 1000) + 1000
    state[2] = now
    redis.call('SET', KEYS[1], cmsgpack.pack(state), 'PX', ttl_ms)
end
output[1] = struct.pack('<ddddddddd', now, state[1], expiry, added, max_lease, available - added,
    capacity - limiter.get_available(), reset, wait)
return table.concat(output)
