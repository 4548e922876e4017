/* What a process may pass while its backend is unavailable. `outage` is the backend's answer. */
#ifndef SEN_CLUSTER_FALLBACK_H
#define SEN_CLUSTER_FALLBACK_H

#include "limit/limit.h"

/* Returns this member's share of `total`. The shares of all members add up to `total`. */
uint64_t sen_compute_share(uint64_t total, const sen_token_answer_t *outage);

/* Reduces `limit`, which applies to all members together, to this member's share. */
void sen_divide_limit(sen_token_limit_t *limit, const sen_token_answer_t *outage);

/* Changes `limit`, which its rule states as `old_threshold`, to one of `new_threshold`. */
void sen_change_threshold(sen_token_limit_t *limit, double old_threshold, double new_threshold);

/*
 * Once in each outage, charges the local `state` until it has no more permits left than this
 * member's share of what was last known to remain. The key of `marker` records that it has.
 */
void sen_start_fallback(sen_atomic_pair_t *state, sen_atomic_pair_t *marker,
                        const sen_token_limit_t *share, uint64_t now_ns,
                        const sen_token_answer_t *outage);

#endif
