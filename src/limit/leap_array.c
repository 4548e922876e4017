/* The write side of the LeapArray: acquiring, refunding and rolling over. */
#include "limit/leap_array.h"

static bool try_write_head(sen_atomic_pair_t *state, sen_atomic_pair_t expected,
                           struct sen_leap_array_head head)
{
    const uint64_t occupied = sen_min(head.occupied, SEN_MAX_OCCUPIED);
    return sen_pair_compare_exchange(state, expected,
                                     head.tick << 24 | (occupied >> 14) << 1 | head.is_sealed,
                                     occupied << 50 | sen_min(head.count, SEN_MAX_PERMITS));
}

static sen_atomic_pair_t *get_ring_bucket(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                                          uint64_t tick)
{
    return &state[1 + (tick & limit->ring_mask)];
}

/*
 * Does the next step of the rollover to `tick`: seal the head, or copy it to the ring and open the
 * next. Any thread can repeat or finish any step, so no thread waits for the one that started it.
 */
static void advance_rollover(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                             sen_atomic_pair_t head_word, uint64_t tick)
{
    struct sen_leap_array_head head = sen_leap_array_unpack_head(head_word);
    if (!head.is_sealed) {
        head.is_sealed = true;
        try_write_head(state, head_word, head);
        return;
    }

    sen_atomic_pair_t *bucket = get_ring_bucket(state, limit, head.tick);
    for (sen_atomic_pair_t observed; (observed = sen_pair_load(bucket)).key < head.tick;)
        sen_pair_compare_exchange(bucket, observed, head.tick, head.count);

    /* Occupied permits belong to the bucket directly after the head, so it cannot be skipped. */
    const struct sen_leap_array_head next = { .tick = head.occupied ? head.tick + 1 : tick,
                                              .count = head.occupied };
    try_write_head(state, head_word, next);
}

void sen_leap_array_refund(sen_atomic_pair_t *state, const sen_token_limit_t *limit, uint64_t tick,
                           uint64_t permit_count)
{
    for (;;) {
        const sen_atomic_pair_t head_word = sen_pair_load(state);
        struct sen_leap_array_head head = sen_leap_array_unpack_head(head_word);
        if (head.tick > tick)
            break;
        if (head.is_sealed) {
            advance_rollover(state, limit, head_word, head.tick + 1);
            continue;
        }
        uint64_t *count = head.tick == tick ? &head.count : &head.occupied;
        *count = sen_saturating_sub(*count, permit_count);
        if (try_write_head(state, head_word, head))
            return;
    }

    sen_atomic_pair_t *bucket = get_ring_bucket(state, limit, tick);
    for (sen_atomic_pair_t observed; (observed = sen_pair_load(bucket)).key == tick;)
        if (sen_pair_compare_exchange(bucket, observed, tick,
                                      sen_saturating_sub(observed.value, permit_count)))
            return;
}

bool sen_leap_array_apply(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                          const struct sen_acquire_request *request, sen_token_mode_t mode,
                          sen_token_answer_t *answer)
{
    if (mode == SEN_TOKEN_REFUND) {
        sen_leap_array_refund(state, limit, answer->receipt[0], request->permit_count);
        return true;
    }

    for (;;) {
        const sen_atomic_pair_t head_word = sen_pair_load(state);
        const bool granted = sen_leap_array_evaluate(state, limit, head_word, request, answer);
        if (mode == SEN_TOKEN_PEEK || (mode == SEN_TOKEN_TAKE && !granted))
            return granted;

        struct sen_leap_array_head head = sen_leap_array_unpack_head(head_word);
        const bool occupies_next = granted && answer->wait_ns > 0;
        const uint64_t tick = answer->receipt[0] - occupies_next;
        if (tick > head.tick) {
            advance_rollover(state, limit, head_word, tick);
            continue;
        }
        *(occupies_next ? &head.occupied : &head.count) += request->permit_count;
        if (try_write_head(state, head_word, head))
            return granted;
        sen_spin_pause();
    }
}

static SEN_NOINLINE uint64_t sum_past_buckets(const sen_atomic_pair_t *state,
                                              const sen_token_limit_t *limit,
                                              sen_atomic_pair_t head_word)
{
    const struct sen_leap_array_head head = sen_leap_array_unpack_head(head_word);
    uint64_t sum = 0;
    for (uint64_t age = 1; age < limit->buckets; age++)
        sum += sen_leap_array_read_bucket(state, limit, &head, head.tick - age);
    return sum;
}

bool sen_leap_array_try_acquire(sen_atomic_pair_t *state, sen_atomic_pair_t *past_bucket_sum,
                                const sen_token_limit_t *limit,
                                const struct sen_acquire_request *request,
                                sen_token_answer_t *answer)
{
    const sen_atomic_pair_t head_word = sen_pair_load(state);
    const sen_atomic_pair_t past = sen_pair_load(past_bucket_sum);
    const struct sen_leap_array_head head = sen_leap_array_unpack_head(head_word);
    if (past.key < head.tick) {
        sen_pair_compare_exchange(past_bucket_sum, past, head.tick,
                                  sum_past_buckets(state, limit, head_word));
        return false;
    }
    const uint64_t end_ns = head.tick * limit->period_ns;
    const uint64_t sum = past.value + head.count + request->permit_count;
    if (past.key != head.tick || head.is_sealed || head.occupied || request->now_ns >= end_ns ||
        sum > sen_min(limit->capacity, SEN_MAX_PERMITS) ||
        !sen_pair_compare_exchange(state, head_word, head_word.key,
                                   head_word.value + request->permit_count))
        return false;
    answer->wait_ns = 0;
    answer->remaining = limit->capacity - sum;
    answer->reset_ns = sen_min(end_ns - request->now_ns, limit->period_ns) +
                       (limit->buckets - 1U) * limit->period_ns;
    answer->receipt[0] = head.tick;
    return true;
}

void sen_leap_array_clear(sen_atomic_pair_t *state, const sen_token_limit_t *limit)
{
    const uint64_t newest_tick = sen_leap_array_unpack_head(sen_pair_load(state)).tick;
    for (uint64_t age = 0; age < limit->buckets && age < newest_tick; age++)
        sen_leap_array_refund(state, limit, newest_tick - age, SEN_MAX_PERMITS);
}

sen_token_limit_t sen_make_window_limit(uint64_t interval_ns, uint32_t sample_count, bool is_strict,
                                        uint64_t capacity)
{
    const uint32_t bucket_count = sample_count + is_strict;
    uint32_t ring_size = 1;
    while (ring_size + 1 < bucket_count)
        ring_size *= 2;
    return (sen_token_limit_t){
        .shape = SEN_SHAPE_WINDOW,
        .buckets = bucket_count,
        .ring_mask = (uint16_t)(ring_size - 1),
        .period_ns = interval_ns / sample_count,
        .capacity = capacity,
    };
}
