-- A token bucket that refills continuously. The level is computed from the last time that the
-- bucket was full, so rounding errors do not accumulate.

---@param state number[] { time when last full, capacity less all spent since, time of last spend }
---@param now number
---@param period number
---@param _ number
---@param capacity number
---@param refill number
---@return Limiter
return function(state, now, period, _, capacity, refill)
    ---@param time number
    ---@return number
    local function get_level(time)
        return state[1] and math.min(capacity, state[2] + (time - state[1]) * refill / period)
            or capacity
    end
    ---@param permits number
    ---@return number
    local function get_wait(permits)
        local missing = permits - get_level(now)
        if permits > capacity then
            return math.huge
        end
        return missing > 0 and math.ceil(missing * period / refill) or 0
    end

    return {
        recovery_time = refill > 0 and capacity * period / refill or math.huge,
        get_available = function()
            return math.floor(get_level(now))
        end,
        spend = function(permits, time)
            time = math.max(time, state[3] or 0)
            local tokens = get_level(time)
            if tokens == capacity then
                state[1], state[2] = time, capacity
            end
            state[2] = state[2] - math.min(permits, math.max(0, math.floor(tokens)))
            state[3] = time
        end,
        refund = make_refund(state, capacity),
        get_wait = get_wait,
        get_reset = function()
            return get_wait(capacity)
        end,
    }
end
