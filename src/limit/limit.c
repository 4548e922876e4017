/* Queries that apply to a limiter of any shape. */
#include "limit/limit.h"

#include <math.h>

static sen_token_answer_t peek_state(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                                     uint64_t now_ns)
{
    sen_token_answer_t answer;
    sen_limit_apply(state, limit, &(struct sen_acquire_request){ .now_ns = now_ns }, SEN_TOKEN_PEEK,
                    &answer);
    return answer;
}

bool sen_limit_is_idle(sen_atomic_pair_t *state, const sen_token_limit_t *limit, uint64_t now_ns)
{
    return peek_state(state, limit, now_ns).reset_ns == 0 &&
           (limit->shape != SEN_SHAPE_PACER || sen_pair_load(state).key <= now_ns);
}

uint64_t sen_limit_get_retention_ns(const sen_token_limit_t *limit)
{
    switch (limit->shape) {
    case SEN_SHAPE_CONCURRENCY:
        return 0;
    case SEN_SHAPE_WINDOW:
        return limit->period_ns * (limit->buckets + 1U);
    case SEN_SHAPE_PACER:
        if (limit->rate <= 0)
            return 0;
        return limit->max_queue_ns + SEN_PACER_RETENTION_MARGIN_NS +
               (uint64_t)fmin((double)limit->period_ns / limit->rate, 0x1p61);
    default:
        if (limit->refill == 0)
            return 0;
        return limit->period_ns +
               sen_saturating_divide((sen_u128)limit->capacity * limit->period_ns, limit->refill);
    }
}

uint64_t sen_limit_get_usage(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                             uint64_t now_ns)
{
    const sen_token_answer_t answer = peek_state(state, limit, now_ns);
    if (limit->shape != SEN_SHAPE_PACER)
        return sen_saturating_sub(limit->capacity, answer.remaining);

    const double queued_count = (double)answer.reset_ns * limit->rate / (double)limit->period_ns;
    return answer.reset_ns ? sen_max(1, (uint64_t)queued_count) : 0;
}
