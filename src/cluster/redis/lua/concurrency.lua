-- Calls in flight. Every unit in use is part of some process's lease, so nothing is ever spent. The
-- units of a process that stops renewing its lease are freed when the lease expires.

---@param _ number
---@param capacity number
---@return Limiter
return function(_, _, _, _, capacity)
    ---@return number
    local function return_zero()
        return 0
    end

    return {
        is_concurrency = true,
        recovery_time = 0,
        get_available = function()
            return capacity
        end,
        spend = return_zero,
        refund = return_zero,
        get_wait = function(permits)
            return permits > capacity and math.huge or 0
        end,
        get_reset = return_zero,
    }
end
