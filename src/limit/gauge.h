/* A gauge counts concurrency units, which calls hold while they are in flight. */
#ifndef SEN_LIMIT_GAUGE_H
#define SEN_LIMIT_GAUGE_H

#include "limit/limit.h"

/* The retry time of a blocked call. It is an estimate: no unit has a known release time. */
#define SEN_GAUGE_RETRY_NS (10 * SEN_NS_PER_MS)

static inline uint64_t sen_gauge_read(const uint64_t *gauge)
{
    return __atomic_load_n(gauge, __ATOMIC_SEQ_CST);
}

/* Adds `unit_count` if `required_count` more units would fit under `capacity`. */
static inline bool sen_gauge_acquire(uint64_t *gauge, uint64_t capacity, uint64_t required_count,
                                     uint64_t unit_count)
{
    uint64_t observed = sen_gauge_read(gauge);
    do {
        if (observed + required_count > capacity)
            return false;
    } while (!__atomic_compare_exchange_n(gauge, &observed, observed + unit_count, true,
                                          __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    return true;
}

/* Release order lets the next holder of a unit see the writes of the previous one. */
// NOLINTNEXTLINE(readability-non-const-parameter): the check does not see atomic writes
static inline void sen_gauge_release(uint64_t *gauge, uint64_t unit_count)
{
    __atomic_fetch_sub(gauge, unit_count, __ATOMIC_RELEASE);
}

/* A call needs `required_count` free units to pass, and then holds one. */
bool sen_gauge_evaluate(uint64_t in_flight_count, uint64_t capacity, uint64_t required_count,
                        sen_token_answer_t *answer);

#endif
