-- The token bucket of param rules, which the first passing call after each period refills.

---@param state number[] { time of the last refill, tokens left }
---@param now number
---@param period number
---@param _ number
---@param capacity number
---@param refill number
---@return Limiter
return function(state, now, period, _, capacity, refill)
    ---@param time number
    ---@return boolean
    local function is_refill_due(time)
        return not state[1] or time - state[1] > period
    end
    ---@param time number
    ---@return number
    local function get_tokens(time)
        if refill == 0 or not state[1] then
            return refill == 0 and 0 or capacity
        end
        local added = is_refill_due(time) and math.floor((time - state[1]) * refill / period) or 0
        return math.min(capacity, state[2] + added)
    end
    ---@param permits number
    ---@return number
    local function get_wait(permits)
        if permits > capacity or refill == 0 then
            return math.huge
        elseif permits <= get_tokens(now) then
            return 0
        end
        local refill_time = math.ceil((permits - state[2]) * period / refill)
        return state[1] + math.max(period + 1, refill_time) - now
    end

    return {
        recovery_time = refill > 0 and capacity * period / refill or 0,
        get_available = function()
            return get_tokens(now)
        end,
        spend = function(permits, time)
            local tokens = math.max(0, get_tokens(time) - permits)
            state[1], state[2] = is_refill_due(time) and time or state[1], tokens
        end,
        refund = make_refund(state, capacity),
        get_wait = get_wait,
        get_reset = function()
            return refill > 0 and get_wait(capacity) or 0
        end,
    }
end
