-- The refund of both kinds of token bucket. script.c prepends this file to them as `make_refund`.

---@param state number[] { time of the last refill, tokens left }
---@param capacity number
---@return fun(permits: number, time: number)
return function(state, capacity)
    return function(permits, time)
        -- A refill after `time` has already restored the tokens.
        if state[1] and (time == 0 or time >= state[1]) then
            state[2] = math.min(capacity, state[2] + permits)
        end
    end
end
