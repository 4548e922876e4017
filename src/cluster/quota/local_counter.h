/* A quota, and its counters in this process. */
#ifndef SEN_CLUSTER_QUOTA_LOCAL_COUNTER_H
#define SEN_CLUSTER_QUOTA_LOCAL_COUNTER_H

#include "core/limiter/keyed_state.h"

#include <sentinel/backend.h>
#include <sentinel/quota.h>

/* A key's state: a window of one bucket, and then the backend's last count (key: its window). */
enum { SEN_QUOTA_BACKEND_COUNT_INDEX = 2, SEN_QUOTA_PAIR_COUNT };

struct sen_quota {
    sen_engine_t *engine;
    sen_quota_config_t config;
    sen_token_limit_t window; /* one bucket; each call supplies the capacity */
    /* Key: the newest window number. Value: how many windows the wall clock has been set back. */
    sen_atomic_pair_t clock_state;
    struct sen_keyed_state keys;
    sen_token_limit_t active_key_window; /* two buckets */
    sen_atomic_pair_t active_keys[2];    /* counts the keys that were used in that window */
    sen_token_counter_t counter;         /* for a backend; each call supplies the value */
    char name[64];
};

/* A call of 0 permits, or with an unknown mode, only peeks. */
static inline sen_token_mode_t sen_get_token_mode(const sen_quota_call_t *call)
{
    static const sen_token_mode_t modes[] = { [SEN_QUOTA_TAKE] = SEN_TOKEN_TAKE,
                                              [SEN_QUOTA_PEEK] = SEN_TOKEN_PEEK,
                                              [SEN_QUOTA_CHARGE] = SEN_TOKEN_CHARGE,
                                              [SEN_QUOTA_REFUND] = SEN_TOKEN_REFUND };
    return call->n > 0 && call->mode <= SEN_QUOTA_REFUND ? modes[call->mode] : SEN_TOKEN_PEEK;
}

/* Returns the Unix time that the quota's windows use. It may run the application's clock. */
uint64_t sen_read_quota_clock(sen_quota_t *quota);

/*
 * Answers `call` from the local counter. If `outage` is not NULL, that allows only this member's
 * share of what the backend last reported as remaining.
 */
void sen_count_quota_locally(sen_quota_t *quota, sen_quota_call_t *call, uint64_t now_ns,
                             const sen_token_answer_t *outage);

/* Answers `call` from the backend's answer, and stores the count for use in an outage. */
void sen_apply_backend_answer(sen_quota_t *quota, sen_quota_call_t *call, uint64_t now_ns,
                              bool granted, uint64_t remaining);

#endif
