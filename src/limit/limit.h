/*
 * The limiters. Each is a function of pointer-free state, a limit, a request and a mode, so one
 * implementation serves both a process and shared memory. The limit, the mode and the answer are
 * the types of the public backend interface.
 *
 * Zeroed state is a limiter that has seen no call. All limiters are lock-free, and a request that
 * is not granted writes nothing.
 */
#ifndef SEN_LIMIT_LIMIT_H
#define SEN_LIMIT_LIMIT_H

#include "base/atomic_pair.h"
#include "platform/clock.h"

#include <sentinel/backend.h>

#define SEN_UNLIMITED UINT64_MAX

/* More permits than any rule allows. Larger requests are truncated to it. */
#define SEN_MAX_PERMITS ((UINT64_C(1) << 50) - 1)

/* Which bucket of a window a request may be counted in. */
enum sen_bucket_choice {
    SEN_CURRENT_BUCKET,
    SEN_CURRENT_OR_NEXT_BUCKET, /* a prioritized call waits for the next if the current is full */
    SEN_NEXT_BUCKET             /* another limit already makes the call wait for the next */
};

struct sen_acquire_request {
    uint64_t now_ns;
    uint64_t permit_count;
    uint64_t max_wait_ns;
    enum sen_bucket_choice bucket_choice;
    bool skip_details; /* a grant without a wait may leave `remaining` and `reset_ns` unset */
};

/*
 * Returns whether `limit` allows `request`, and sets the answer's wait_ns, remaining, reset_ns and
 * receipt. SEN_TOKEN_REFUND reads the receipt instead. `mode` is never SEN_TOKEN_REPORT.
 */
typedef bool sen_limiter_fn(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                            const struct sen_acquire_request *request, sen_token_mode_t mode,
                            sen_token_answer_t *answer);

sen_limiter_fn sen_gauge_apply, sen_leap_array_apply, sen_pacer_apply, sen_token_bucket_apply,
    sen_burst_bucket_apply;

/* Calls the limiter that has the shape of `limit`. */
static inline bool sen_limit_apply(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                                   const struct sen_acquire_request *request, sen_token_mode_t mode,
                                   sen_token_answer_t *answer)
{
    switch (limit->shape) {
    case SEN_SHAPE_CONCURRENCY:
        return sen_gauge_apply(state, limit, request, mode, answer);
    case SEN_SHAPE_WINDOW:
        return sen_leap_array_apply(state, limit, request, mode, answer);
    case SEN_SHAPE_PACER:
        return sen_pacer_apply(state, limit, request, mode, answer);
    case SEN_SHAPE_BUCKET:
        return sen_token_bucket_apply(state, limit, request, mode, answer);
    default:
        return sen_burst_bucket_apply(state, limit, request, mode, answer);
    }
}

/* Returns the size of the limiter's state, in pairs. */
static inline size_t sen_limit_get_pair_count(const sen_token_limit_t *limit)
{
    return limit->shape == SEN_SHAPE_WINDOW ? 2 + (size_t)limit->ring_mask : 1;
}

/* Returns whether zeroing `state` would grant nothing that `state` blocks. */
bool sen_limit_is_idle(sen_atomic_pair_t *state, const sen_token_limit_t *limit, uint64_t now_ns);

/* A pacer's retention includes this margin, for short multi-permit calls and for a cold warm-up. */
#define SEN_PACER_RETENTION_MARGIN_NS SEN_NS_PER_SECOND

/* Returns the longest time from the exit of the last call until the limiter is idle. */
uint64_t sen_limit_get_retention_ns(const sen_token_limit_t *limit);

/* Returns the number of permits that have been acquired and are not yet available again. */
uint64_t sen_limit_get_usage(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                             uint64_t now_ns);

/* A window over `interval_ns` in `sample_count` buckets. A strict window sums one more bucket. */
sen_token_limit_t sen_make_window_limit(uint64_t interval_ns, uint32_t sample_count, bool is_strict,
                                        uint64_t capacity);

/*
 * A paced call waits for its permits before it starts, except the first call. So a pacer that has
 * granted `permit_count` permits must be retained for the returned time after the call is due.
 */
uint64_t sen_pacer_get_retention_ns(const sen_token_limit_t *limit, uint64_t permit_count);

/* Keeps a pacer from being idle before `until_ns`. */
void sen_pacer_retain(sen_atomic_pair_t *state, uint64_t until_ns);

/* Converts `state` from the refill rate of `from` to that of `to`, keeping its current tokens. */
void sen_token_bucket_change_rate(sen_atomic_pair_t *state, const sen_token_limit_t *from,
                                  const sen_token_limit_t *to, uint64_t now_ns);

#endif
