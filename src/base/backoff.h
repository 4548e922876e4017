/* Exponential backoff. */
#ifndef SEN_BASE_BACKOFF_H
#define SEN_BASE_BACKOFF_H

#include "base/integer.h"

#include <unistd.h>

/* Returns twice `delay`, at least `min_delay` and at most `max_delay`, all in the same unit. */
static inline uint64_t sen_double_delay(uint64_t delay, uint64_t min_delay, uint64_t max_delay)
{
    return sen_min(max_delay, sen_max(2 * delay, min_delay));
}

/* The retry delay of one operation. Starts zeroed. */
struct sen_backoff {
    uint64_t delay_ms; /* before jitter */
    int64_t retry_at_ms;
};

/*
 * Records a failure at `now_ms`, and returns the time until the retry. A success does not reset the
 * delay; twice `max_ms` without a failure does. `min_ms` must be at least 2.
 */
static inline int64_t sen_backoff_record_failure(struct sen_backoff *backoff, int64_t now_ms,
                                                 uint32_t min_ms, uint32_t max_ms)
{
    const bool is_reset = now_ms - backoff->retry_at_ms > 2 * (int64_t)max_ms;
    backoff->delay_ms = sen_double_delay(is_reset ? 0 : backoff->delay_ms, min_ms, max_ms);

    /* Jitter of up to half the delay keeps processes from reconnecting all at once. */
    const int64_t delay_ms = (int64_t)backoff->delay_ms;
    const int64_t jitter_ms = (now_ms + INT64_C(7919) * getpid()) % (delay_ms / 2);
    backoff->retry_at_ms = now_ms + delay_ms - jitter_ms;
    return delay_ms - jitter_ms;
}

#endif
