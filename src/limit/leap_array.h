/*
 * The LeapArray: a lock-free sliding window of counted buckets.
 *
 * The state is a head followed by a ring. The head holds the newest bucket: its number (its tick),
 * its count, and the permits that waiting calls have occupied in the next bucket. The ring holds
 * past buckets. Each acquisition is one compare-and-swap of the head, and the ring gains a bucket
 * only while the head is sealed. A successful swap therefore proves that the sum which allowed it
 * was still an upper bound.
 *
 * The read side is inline, so that a caller with a constant limit gets constant divisions.
 */
#ifndef SEN_LIMIT_LEAP_ARRAY_H
#define SEN_LIMIT_LEAP_ARRAY_H

#include "limit/limit.h"

/* A call may occupy permits of the next bucket only if that bucket starts sooner than this. */
#define SEN_MAX_OCCUPY_WAIT_NS (500 * SEN_NS_PER_MS)

#define SEN_MAX_OCCUPIED ((UINT64_C(1) << 37) - 1)

struct sen_leap_array_head {
    uint64_t tick;
    uint64_t count;
    uint64_t occupied;
    bool is_sealed;
};

/* Key: tick (40 bits), high bits of occupied (23), seal (1). Value: its low 14 bits, count (50). */
static inline struct sen_leap_array_head sen_leap_array_unpack_head(sen_atomic_pair_t word)
{
    return (struct sen_leap_array_head){
        .tick = word.key >> 24,
        .count = word.value & SEN_MAX_PERMITS,
        .occupied = (word.key & 0xfffffe) << 13 | word.value >> 50,
        .is_sealed = word.key & 1,
    };
}

/* Ticks start at 1, so that zeroed state precedes all of them. */
static inline uint64_t sen_leap_array_get_tick(const sen_token_limit_t *limit, uint64_t now_ns)
{
    return now_ns / limit->period_ns + 1;
}

/* Returns the count of bucket `tick` as of `head`; 0 if the ring no longer holds that bucket. */
static inline uint64_t sen_leap_array_read_bucket(const sen_atomic_pair_t *state,
                                                  const sen_token_limit_t *limit,
                                                  const struct sen_leap_array_head *head,
                                                  uint64_t tick)
{
    if (tick == head->tick)
        return head->count;
    if (tick == head->tick + 1)
        return head->occupied;
    const sen_atomic_pair_t bucket = sen_pair_load(&state[1 + (tick & limit->ring_mask)]);
    return bucket.key == tick ? bucket.value : 0;
}

/* Returns the current count of bucket `tick`. */
static inline uint64_t sen_leap_array_get_count(const sen_atomic_pair_t *state,
                                                const sen_token_limit_t *limit, uint64_t tick)
{
    const struct sen_leap_array_head head = sen_leap_array_unpack_head(sen_pair_load(state));
    return sen_leap_array_read_bucket(state, limit, &head, tick);
}

/* Returns how long it takes for enough buckets after `oldest_tick` to expire that `sum` fits. */
SEN_INLINE uint64_t sen_leap_array_compute_expiry_ns(const sen_atomic_pair_t *state,
                                                     const sen_token_limit_t *limit,
                                                     const struct sen_leap_array_head *head,
                                                     uint64_t oldest_tick, uint64_t sum)
{
    uint64_t expired_count = 0;
    while (expired_count < limit->buckets && sum > limit->capacity)
        sum = sen_saturating_sub(
            sum, sen_leap_array_read_bucket(state, limit, head, oldest_tick + ++expired_count));
    return expired_count * limit->period_ns;
}

/*
 * Answers `request` from one read of the head, `head_word`, and writes nothing. The receipt is the
 * tick to count the request in, which is never older than the head, however stale `now_ns` is.
 */
SEN_INLINE bool sen_leap_array_evaluate(const sen_atomic_pair_t *state,
                                        const sen_token_limit_t *limit, sen_atomic_pair_t head_word,
                                        const struct sen_acquire_request *request,
                                        sen_token_answer_t *answer)
{
    const struct sen_leap_array_head head = sen_leap_array_unpack_head(head_word);
    const uint64_t request_tick = sen_leap_array_get_tick(limit, request->now_ns);
    const uint64_t tick = sen_max(request_tick, head.tick + head.is_sealed);
    /* In the first window this wraps around, to ticks that no bucket has. */
    const uint64_t oldest_tick = tick + 1 - limit->buckets;
    const uint64_t rollover_ns =
        tick == request_tick ? tick * limit->period_ns - request->now_ns : limit->period_ns;
    const uint64_t permit_count = request->permit_count;

    const uint64_t oldest_count = sen_leap_array_read_bucket(state, limit, &head, oldest_tick);
    uint64_t sum = oldest_count;
    uint64_t rollovers_until_empty = oldest_count ? 1 : 0;
    for (uint64_t i = 1; i < limit->buckets; i++) {
        const uint64_t count = sen_leap_array_read_bucket(state, limit, &head, oldest_tick + i);
        sum += count;
        rollovers_until_empty = count ? i + 1 : rollovers_until_empty;
    }
    const uint64_t occupied = tick == head.tick ? head.occupied : 0;
    const uint64_t next_sum = sum - oldest_count + occupied;
    if (limit->buckets > 1)
        sum = sen_max(sum, next_sum); /* a permit acquired now counts in the next window too */

    const bool must_wait = request->bucket_choice == SEN_NEXT_BUCKET && tick == request_tick;
    const bool may_wait =
        must_wait || (request->bucket_choice == SEN_CURRENT_OR_NEXT_BUCKET &&
                      rollover_ns < SEN_MAX_OCCUPY_WAIT_NS && rollover_ns <= request->max_wait_ns);
    const bool fits_now = !must_wait && sum + permit_count <= limit->capacity;
    const bool fits_next =
        !fits_now && may_wait && next_sum + permit_count <= limit->capacity &&
        (occupied + permit_count <= SEN_MAX_OCCUPIED || limit->capacity == SEN_UNLIMITED);
    const bool granted = fits_now || fits_next;

    if (occupied || fits_next)
        rollovers_until_empty = limit->buckets + 1ULL;
    else if (fits_now && permit_count > 0)
        rollovers_until_empty = limit->buckets;
    answer->reset_ns =
        rollovers_until_empty ? rollover_ns + (rollovers_until_empty - 1) * limit->period_ns : 0;
    answer->receipt[0] = tick + fits_next;
    answer->remaining =
        sen_saturating_sub(limit->capacity, (fits_next ? next_sum : sum) + granted * permit_count);
    answer->wait_ns = fits_now ? 0 : rollover_ns;
    if (granted)
        return true;

    if (permit_count > limit->capacity)
        answer->wait_ns = SEN_NEVER;
    else
        answer->wait_ns += sen_leap_array_compute_expiry_ns(state, limit, &head, oldest_tick,
                                                            next_sum + permit_count);
    return false;
}

/*
 * Acquires in constant time, for a window of many buckets. `past_bucket_sum` is a pair, initially
 * zero, that caches the sum of the buckets before the head; that sum can only shrink. If this
 * returns false, it has acquired nothing and the caller must use sen_leap_array_apply.
 */
bool sen_leap_array_try_acquire(sen_atomic_pair_t *state, sen_atomic_pair_t *past_bucket_sum,
                                const sen_token_limit_t *limit,
                                const struct sen_acquire_request *request,
                                sen_token_answer_t *answer);

/* Counts `permit_count` permits at `now_ns`, whatever the capacity. */
static inline void sen_leap_array_add(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                                      uint64_t now_ns, uint64_t permit_count)
{
    const struct sen_acquire_request request = { .now_ns = now_ns, .permit_count = permit_count };
    if (permit_count > 0)
        sen_leap_array_apply(state, limit, &request, SEN_TOKEN_CHARGE, &(sen_token_answer_t){ 0 });
}

/* Subtracts `permit_count` from bucket `tick`, down to 0. */
void sen_leap_array_refund(sen_atomic_pair_t *state, const sen_token_limit_t *limit, uint64_t tick,
                           uint64_t permit_count);

/* Empties the window. A concurrent acquisition may survive. */
void sen_leap_array_clear(sen_atomic_pair_t *state, const sen_token_limit_t *limit);

#endif
