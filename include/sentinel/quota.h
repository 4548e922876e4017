/*
 * Quotas, which are counters by key in fixed windows of the wall clock. They need no rules, because
 * each call supplies its own limit. If the engine has a token backend, the counters are stored
 * there.
 */
#ifndef SENTINEL_QUOTA_H
#define SENTINEL_QUOTA_H

#include <sentinel/entry.h>

SEN_BEGIN_DECLS

typedef struct sen_quota sen_quota_t;

/* A larger limit is reduced to this value. A counter saturates at SEN_QUOTA_MAX + 1. */
#define SEN_QUOTA_MAX ((UINT64_C(1) << 50) - 2)

typedef struct sen_quota_config {
    /* The length of a window, from 1 second (the default) to ten years. Windows start at multiples
     * of this length since 1970. */
    uint32_t window_s;
    /* The maximum number of keys that have their own counter in this process. Default 1,000,000. At
     * the maximum, a key that has not been counted in the current window is evicted. If there is no
     * such key, new keys share counters that are selected by hash. Such a key may be blocked early,
     * but never exceeds its limit. */
    uint32_t max_keys;
    /* Replaces the wall clock. It must not call the library. */
    uint64_t (*unix_ns)(void *user);
    void *clock_user;
    uint64_t reserved[6];
} sen_quota_config_t;

/*
 * Creates a set of counters. `config` may be NULL. In a token backend, all quotas with the same app
 * and the same `window_s` share one set.
 *
 * Ownership: the caller frees the result with sen_quota_free, before `engine` is freed.
 * Failure:   returns NULL.
 */
SEN_API sen_quota_t *sen_quota_new(sen_engine_t *engine, const sen_quota_config_t *config,
                                   sen_error_t *error);

/*
 * Frees `quota`, which may be NULL.
 *
 * Threads:   no call on the quota may be running or waiting for its result.
 */
SEN_API void sen_quota_free(sen_quota_t *quota);

typedef enum sen_quota_mode {
    SEN_QUOTA_TAKE,   /* count n if that stays within the limit */
    SEN_QUOTA_PEEK,   /* return the result of SEN_QUOTA_TAKE, but count nothing */
    SEN_QUOTA_CHARGE, /* count n even if that exceeds the limit */
    SEN_QUOTA_REFUND  /* subtract n in the current window, down to 0; always granted */
} sen_quota_mode_t;

typedef struct sen_quota_call sen_quota_call_t;

struct sen_quota_call {
    /* May contain any bytes. A key of more than 256 bytes is stored as its prefix and a 128-bit
     * digest of the whole key. */
    sen_arg_t key;
    uint64_t limit;
    /* The number of permits. With 0, the call is granted unless the count already exceeds the
     * limit. */
    uint64_t n;
    sen_quota_mode_t mode;
    /* Receives a result that is not available immediately. It is called once, on any thread,
     * possibly before sen_quota_count returns, and must not block. If it is NULL, sen_quota_count
     * waits for the result, which requires a backend that has a thread. */
    void (*done)(sen_quota_call_t *call);
    void *user;

    /* The result. */
    bool granted;
    bool degraded;      /* the backend failed, so this process enforced its share of the limit */
    uint64_t excess;    /* the part of n that exceeded the limit */
    uint64_t remaining; /* the permits that remain after this call */
    uint64_t reset_ms;  /* the time until the window ends; at least 1 */

    uint64_t reserved[4];
    uint64_t opaque[40];
};

/*
 * Fills in the result of `call` and returns true, or returns false if `call->done` will receive the
 * result.
 *
 * Ownership: borrows `call` and its key until the result is delivered.
 * Threads:   any. Without a backend, it locks and allocates only for a key that it has not seen.
 * Failure:   none. If not even a shared counter can be allocated, the call is not granted.
 */
SEN_API bool sen_quota_count(sen_quota_t *quota, sen_quota_call_t *call);

/* Returns the number of keys that have a counter in this process. */
SEN_API size_t sen_quota_keys(sen_quota_t *quota);

SEN_END_DECLS

#endif
