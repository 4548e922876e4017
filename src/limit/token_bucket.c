/*
 * The token bucket that refills continuously.
 *
 * The state's key is the anchor: 1 + the time when the bucket was last full. Its value is the
 * balance: the tokens at that time, less all that were acquired since. The level is recomputed from
 * the two in whole token-nanoseconds, so rounding errors do not accumulate.
 */
#include "limit/limit.h"

static sen_i128 to_token_ns(const sen_token_limit_t *limit, uint64_t tokens)
{
    return (sen_i128)(int64_t)tokens * (int64_t)limit->period_ns;
}

static sen_i128 compute_level(sen_atomic_pair_t observed, const sen_token_limit_t *limit,
                              uint64_t now_ns)
{
    const sen_i128 full_level = to_token_ns(limit, limit->capacity);
    if (observed.key == 0)
        return full_level;
    const sen_u128 elapsed_ns = sen_saturating_sub(now_ns, observed.key - 1);
    const sen_i128 level =
        to_token_ns(limit, observed.value) + (sen_i128)(elapsed_ns * limit->refill);
    return level < full_level ? level : full_level;
}

static uint64_t compute_refill_wait_ns(const sen_token_limit_t *limit, sen_i128 missing_level)
{
    return sen_saturating_divide((sen_u128)missing_level + limit->refill - 1, limit->refill);
}

static void fill_details(const sen_token_limit_t *limit, sen_i128 level, sen_i128 cost,
                         sen_token_answer_t *answer)
{
    const sen_i128 full_level = to_token_ns(limit, limit->capacity);
    if (level >= cost)
        level -= cost;
    else
        answer->wait_ns =
            cost > full_level ? SEN_NEVER : compute_refill_wait_ns(limit, cost - level);
    answer->remaining = level > 0 ? sen_saturating_divide((sen_u128)level, limit->period_ns) : 0;
    answer->reset_ns = compute_refill_wait_ns(limit, full_level - level);
}

bool sen_token_bucket_apply(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                            const struct sen_acquire_request *request, sen_token_mode_t mode,
                            sen_token_answer_t *answer)
{
    if (mode == SEN_TOKEN_REFUND) {
        /* A later anchor means that the bucket has been full since, so no refund is due. */
        sen_pair_add_if_key(state, answer->receipt[0], request->permit_count);
        return true;
    }

    const sen_i128 full_level = to_token_ns(limit, limit->capacity);
    const sen_i128 cost = to_token_ns(limit, request->permit_count);
    for (;; sen_spin_pause()) {
        const sen_atomic_pair_t observed = sen_pair_load(state);
        const sen_i128 level = compute_level(observed, limit, request->now_ns);
        const bool granted = level >= cost;
        const bool is_full = level == full_level;
        const uint64_t anchor = is_full ? sen_max(observed.key, request->now_ns + 1) : observed.key;

        answer->wait_ns = 0;
        if (!granted || !request->skip_details)
            fill_details(limit, level, cost, answer);
        answer->receipt[0] = anchor;
        if (mode == SEN_TOKEN_PEEK || (mode == SEN_TOKEN_TAKE && !granted))
            return granted;

        const uint64_t balance = is_full ? limit->capacity : observed.value;
        const uint64_t acquired = granted ? request->permit_count : answer->remaining;
        if (sen_pair_compare_exchange(state, observed, anchor, balance - acquired))
            return granted;
    }
}

void sen_token_bucket_change_rate(sen_atomic_pair_t *state, const sen_token_limit_t *from,
                                  const sen_token_limit_t *to, uint64_t now_ns)
{
    for (sen_atomic_pair_t observed; (observed = sen_pair_load(state)).key != 0;) {
        const uint64_t change_ns = sen_max(now_ns, observed.key - 1);
        const sen_i128 signed_level = compute_level(observed, from, change_ns);
        const sen_u128 level = signed_level > 0 ? (sen_u128)signed_level : 0;
        /* A fraction of a token moves the anchor back by the time it takes at the new rate. */
        const sen_u128 fraction = level % from->period_ns * to->period_ns / from->period_ns;
        const uint64_t offset_ns = sen_min(sen_saturating_divide(fraction, to->refill), change_ns);
        if (sen_pair_compare_exchange(state, observed, change_ns - offset_ns + 1,
                                      sen_saturating_divide(level, from->period_ns)))
            return;
    }
}
