/* The limiter for calls in flight. The state's value is the gauge. */
#include "limit/gauge.h"

bool sen_gauge_evaluate(uint64_t in_flight_count, uint64_t capacity, uint64_t required_count,
                        sen_token_answer_t *answer)
{
    const bool granted = in_flight_count + required_count <= capacity;
    const uint64_t count_after = in_flight_count + (granted && required_count > 0);
    const uint64_t retry_ns = required_count > capacity ? SEN_NEVER : SEN_GAUGE_RETRY_NS;

    answer->wait_ns = granted ? 0 : retry_ns;
    answer->remaining = sen_saturating_sub(capacity, count_after);
    answer->reset_ns = count_after ? SEN_GAUGE_RETRY_NS : 0;
    return granted;
}

bool sen_gauge_apply(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                     const struct sen_acquire_request *request, sen_token_mode_t mode,
                     sen_token_answer_t *answer)
{
    uint64_t *gauge = &state->value;
    if (mode == SEN_TOKEN_REFUND) {
        sen_gauge_release(gauge, 1);
        return true;
    }

    const uint64_t capacity = mode == SEN_TOKEN_CHARGE ? SEN_UNLIMITED : limit->capacity;
    for (;;) {
        const bool granted = sen_gauge_evaluate(sen_gauge_read(gauge), limit->capacity,
                                                request->permit_count, answer);
        if (mode == SEN_TOKEN_PEEK || (mode == SEN_TOKEN_TAKE && !granted) ||
            sen_gauge_acquire(gauge, capacity, request->permit_count, 1))
            return granted;
    }
}
