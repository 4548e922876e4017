-- Pacing: calls are due at even intervals.

local MAX_RETENTION = 3600000000 -- as in limit/pacer.c, which explains the retention

-- The due time is stored as two numbers, because a Unix time in microseconds leaves a double too
-- few digits for a short interval.
---@param state number[] { time when the queue was last empty, the last call's due time relative to
---that, the last call's permits }
---@param now number
---@param period number
---@param _ number
---@param rate number
---@return Limiter
return function(state, now, period, _, _, rate)
    ---@param permits number
    ---@param time? number
    ---@return number
    local function get_wait(permits, time)
        if rate <= 0 then
            return math.huge
        elseif not state[1] then
            return 0
        end
        return math.max(0, state[1] - (time or now) + state[2] + permits * period / rate)
    end

    return {
        has_queue = true,
        recovery_time = 0,
        get_available = function()
            return get_wait(1) == 0 and 1 or 0
        end,
        spend = function(permits, time)
            if get_wait(permits, time) == 0 then
                state[1], state[2] = time, 0
            elseif rate > 0 then
                state[2] = state[2] + permits * period / rate
            end
            state[3] = permits
        end,
        -- Only the last call in the queue can be refunded: later calls keep their due times.
        refund = function(permits, due)
            if state[1] and rate > 0 and (due == 0 or math.abs(state[1] + state[2] - due) < 1) then
                state[2] = state[2] - permits * period / rate
            end
        end,
        get_wait = get_wait,
        get_reset = function()
            return rate > 0 and get_wait(1) or 0
        end,
        get_retention = function()
            return rate > 0 and math.min(((state[3] or 1) - 1) * period / rate, MAX_RETENTION) or 0
        end,
    }
end
