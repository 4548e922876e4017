-- The sync of a one-bucket window that is never leased. It specializes sync.lua and window.lua for
-- that case, because a rate limit service runs it for every request.

local PEEK, CHARGE, REFUND = 0, 2, 3
local input, key = ARGV[1], KEYS[1]
local period, _, capacity = struct.unpack('<ddd', input)
local last_spent, last_spent_at, slice_count, cursor = struct.unpack('<ddd', input, 105)

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local stored = redis.call('GET', key)
local start, used, epoch, restored = 0, 0, now, 0
if stored then
    start, used, epoch, restored = struct.unpack('<dddd', stored)
end
local is_new_window = now >= start + period
if is_new_window then
    start, used, restored = now - now % period, 0, 0
end

local previously_used = used
if last_spent > restored and last_spent_at >= start and epoch ~= struct.unpack('<d', input, 49) then
    used, restored = used + last_spent - restored, last_spent
end
for _ = 1, slice_count do
    local spent_at, permits
    spent_at, permits, cursor = struct.unpack('<dd', input, cursor)
    used = used + ((spent_at > 0 and spent_at or now + spent_at) >= start and permits or 0)
end

local time_left = start + period - now
local answers = ''
while cursor <= #input do
    local mode, permits, receipt
    mode, permits, receipt, cursor = struct.unpack('<ddd', input, cursor)
    local is_granted = mode == REFUND or used + permits <= capacity
    local remaining = capacity - used - (is_granted and permits or 0)
    if mode == REFUND then
        used = (receipt == 0 or receipt >= start) and math.max(0, used - permits) or used
    elseif mode == CHARGE or (is_granted and mode ~= PEEK) then
        used = used + permits < 2 ^ 52 and used + permits or 2 ^ 52
    end
    local wait = is_granted and 0 or permits > capacity and math.huge or time_left
    answers = answers
        .. struct.pack('<dddd', is_granted and 1 or 0, wait, remaining, used > 0 and time_left or 0)
end

if used ~= previously_used then
    local state = struct.pack('<dddd', start, used, epoch, restored)
    if is_new_window then
        redis.call('SET', key, state, 'PX', math.floor(time_left / 1000) + 1000)
    else
        redis.call('SETRANGE', key, '0', state)
    end
end
return struct.pack('<ddddddddd', now, epoch, 0, 0, 0, capacity - used, used,
    used > 0 and time_left or 0, 0) .. answers
