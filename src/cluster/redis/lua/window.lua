-- A sliding window: at most `capacity` in the newest `buckets` buckets, aligned on the Unix epoch.

---@param counts table<number, number> by tick, which is a bucket's start time divided by `period`
---@param now number
---@param period number
---@param buckets number
---@param capacity number
---@return Limiter
return function(counts, now, period, buckets, capacity)
    local newest = math.floor(now / period)
    local oldest = newest - buckets + 1
    ---@type number, number
    local used, last_used_tick = 0, 0
    for tick, count in pairs(counts) do
        if tick < oldest then
            counts[tick] = nil
        else
            used, last_used_tick = used + count, math.max(last_used_tick, tick)
        end
    end

    return {
        recovery_time = period * buckets,
        get_available = function()
            return capacity - used
        end,
        ---@param permits number
        ---@param time number
        spend = function(permits, time)
            local tick = math.floor(time / period)
            if tick >= oldest then
                permits = math.min(permits, 2 ^ 52 - used) -- keeps the sum exact in a double
                counts[tick] = (counts[tick] or 0) + permits
                used, last_used_tick = used + permits, math.max(last_used_tick, tick)
            end
        end,
        ---@param permits number
        ---@param time number
        refund = function(permits, time)
            local first_tick = time > 0 and math.floor(time / period) or newest
            for tick = first_tick, time > 0 and first_tick or oldest, -1 do
                ---@type number
                local refunded = math.min(permits, counts[tick] or 0)
                if refunded > 0 then
                    counts[tick] = counts[tick] - refunded
                    used, permits = used - refunded, permits - refunded
                end
            end
        end,
        ---@param permits number
        ---@return number
        get_wait = function(permits)
            local excess, tick = used + permits - capacity, oldest - 1
            if permits > capacity then
                return math.huge
            end
            while excess > 0 and tick < newest do
                tick = tick + 1
                excess = excess - (counts[tick] or 0)
            end
            return math.max(0, (tick + buckets) * period - now)
        end,
        get_reset = function()
            return used > 0 and (last_used_tick + buckets) * period - now or 0
        end,
    }
end
