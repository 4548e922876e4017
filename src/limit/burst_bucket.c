/*
 * The token bucket of Sentinel's param rules, which is refilled only by the first call that passes
 * after a period has ended. The state's key is 1 + the time of the last refill; its value is the
 * number of tokens.
 */
#include "limit/limit.h"

static bool is_refill_due(uint64_t key, const sen_token_limit_t *limit, uint64_t now_ns)
{
    return key == 0 || now_ns > key - 1 + limit->period_ns;
}

static uint64_t count_tokens_after_refill(sen_atomic_pair_t observed,
                                          const sen_token_limit_t *limit, uint64_t now_ns)
{
    if (observed.key == 0)
        return limit->capacity;
    const sen_u128 elapsed_ns = now_ns - (observed.key - 1);
    return observed.value + sen_saturating_divide(elapsed_ns * limit->refill, limit->period_ns);
}

/* Returns the time from `now_ns` until a refill would add `token_count` tokens. */
SEN_INLINE uint64_t compute_refill_wait_ns(uint64_t key, const sen_token_limit_t *limit,
                                           uint64_t token_count, uint64_t now_ns)
{
    uint64_t elapsed_ns = limit->period_ns + 1;
    if (token_count > limit->refill)
        elapsed_ns = sen_saturating_divide(
            (sen_u128)token_count * limit->period_ns + limit->refill - 1, limit->refill);
    return sen_saturating_sub(key - 1 + elapsed_ns, now_ns);
}

SEN_INLINE uint64_t compute_reset_ns(uint64_t key, uint64_t tokens, const sen_token_limit_t *limit,
                                     uint64_t now_ns)
{
    const uint64_t missing_tokens = sen_saturating_sub(limit->capacity, tokens);
    return key ? compute_refill_wait_ns(key, limit, missing_tokens, now_ns) : 0;
}

bool sen_burst_bucket_apply(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                            const struct sen_acquire_request *request, sen_token_mode_t mode,
                            sen_token_answer_t *answer)
{
    const uint64_t permit_count = request->permit_count;
    if (mode == SEN_TOKEN_REFUND) {
        sen_pair_add_if_key(state, answer->receipt[0], permit_count);
        return true;
    }
    if (limit->refill == 0) {
        *answer = (sen_token_answer_t){ .wait_ns = SEN_NEVER };
        return false;
    }

    const uint64_t now_ns = request->now_ns;
    for (;; sen_spin_pause()) {
        const sen_atomic_pair_t observed = sen_pair_load(state);
        const bool refills = is_refill_due(observed.key, limit, now_ns);
        const uint64_t tokens =
            sen_min(refills ? count_tokens_after_refill(observed, limit, now_ns) : observed.value,
                    limit->capacity);
        const bool granted = tokens >= permit_count;
        const uint64_t new_key = refills ? now_ns + 1 : observed.key;
        const uint64_t new_tokens = sen_saturating_sub(tokens, permit_count);

        if (granted)
            answer->wait_ns = 0;
        else if (permit_count > limit->capacity)
            answer->wait_ns = SEN_NEVER;
        else
            answer->wait_ns =
                compute_refill_wait_ns(observed.key, limit, permit_count - observed.value, now_ns);
        answer->remaining = granted ? new_tokens : tokens;
        answer->reset_ns = granted && permit_count > 0
                               ? compute_reset_ns(new_key, new_tokens, limit, now_ns)
                               : compute_reset_ns(observed.key, observed.value, limit, now_ns);
        answer->receipt[0] = new_key;
        if (mode == SEN_TOKEN_PEEK || (mode == SEN_TOKEN_TAKE && !granted) ||
            sen_pair_compare_exchange(state, observed, new_key, new_tokens))
            return granted;
    }
}
