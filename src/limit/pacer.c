/*
 * Pacing: calls are due at even intervals. The state's value is 1 + the due time of the last call,
 * and its key is the time until which the state must be retained. A receipt holds the value that
 * the call wrote and the value that it replaced.
 */
#include "limit/limit.h"

/* A first call may ask for any number of permits, which must not pin the state indefinitely. */
#define MAX_RETENTION_NS (3600 * SEN_NS_PER_SECOND)

static uint64_t compute_spacing_ns(const sen_token_limit_t *limit, uint64_t permit_count)
{
    const double max_ns = 0x1p61;
    double rounded = (double)limit->period_ns * (double)(int64_t)permit_count / limit->rate + 0.5;
    return (uint64_t)(int64_t)(rounded < max_ns ? rounded : max_ns);
}

/* Returns how many more one-permit calls fit in the queue, if the next is due in `next_due_ns`. */
static uint64_t count_queue_positions(uint64_t next_due_ns, uint64_t max_wait_ns, uint64_t step_ns)
{
    return next_due_ns > max_wait_ns ? 0 : 1 + (max_wait_ns - next_due_ns) / sen_max(step_ns, 1);
}

bool sen_pacer_apply(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                     const struct sen_acquire_request *request, sen_token_mode_t mode,
                     sen_token_answer_t *answer)
{
    uint64_t *tail = &state->value;
    if (mode == SEN_TOKEN_REFUND) {
        /* Only the last call in the queue can be refunded: later calls have their due times. */
        uint64_t expected = answer->receipt[0];
        return __atomic_compare_exchange_n(tail, &expected, answer->receipt[1], false,
                                           __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
    if (limit->rate <= 0) {
        *answer = (sen_token_answer_t){ .wait_ns = SEN_NEVER };
        return false;
    }

    const uint64_t now_ns = request->now_ns;
    const uint64_t spacing_ns = compute_spacing_ns(limit, request->permit_count);
    const uint64_t step_ns = request->permit_count == 1 ? spacing_ns : compute_spacing_ns(limit, 1);
    const uint64_t max_wait_ns = sen_min(limit->max_queue_ns, request->max_wait_ns);
    for (;; sen_spin_pause()) {
        uint64_t observed = __atomic_load_n(tail, __ATOMIC_SEQ_CST);
        const uint64_t due_ns = observed ? sen_max(now_ns, observed - 1 + spacing_ns) : now_ns;
        const bool granted = due_ns - now_ns <= max_wait_ns;
        const uint64_t tail_after = granted && request->permit_count > 0 ? due_ns + 1 : observed;

        answer->wait_ns = granted ? due_ns - now_ns : due_ns - now_ns - max_wait_ns;
        answer->reset_ns = tail_after ? sen_saturating_sub(tail_after - 1 + step_ns, now_ns) : 0;
        if (!request->skip_details || !granted || due_ns > now_ns)
            answer->remaining = count_queue_positions(answer->reset_ns, max_wait_ns, step_ns);
        answer->receipt[0] = due_ns + 1;
        answer->receipt[1] = observed;
        if (mode == SEN_TOKEN_PEEK || (mode == SEN_TOKEN_TAKE && !granted) ||
            __atomic_compare_exchange_n(tail, &observed, due_ns + 1, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST))
            return granted;
    }
}

uint64_t sen_pacer_get_retention_ns(const sen_token_limit_t *limit, uint64_t permit_count)
{
    return sen_min(compute_spacing_ns(limit, permit_count), MAX_RETENTION_NS);
}

void sen_pacer_retain(sen_atomic_pair_t *state, uint64_t until_ns)
{
    uint64_t observed = __atomic_load_n(&state->key, __ATOMIC_SEQ_CST);
    while (observed < until_ns &&
           !__atomic_compare_exchange_n(&state->key, &observed, until_ns, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST)) {
    }
}
