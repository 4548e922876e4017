/*
 * Warm-up: a rate that starts at full_rate / cold_factor, and rises to full_rate as traffic uses up
 * stored tokens. The state's key is 1 + the second of its last update; its value is the tokens.
 */
#ifndef SEN_LIMIT_WARM_UP_H
#define SEN_LIMIT_WARM_UP_H

#include "limit/limit.h"

struct sen_warm_up_curve {
    double full_rate;
    double slope;
    uint64_t warning_tokens; /* with fewer stored tokens, the service is warm */
    uint64_t max_tokens;
    uint64_t cool_down_rate; /* a second with fewer passes adds tokens */
};

struct sen_warm_up_curve sen_make_warm_up_curve(double full_rate, uint32_t period_sec,
                                                uint32_t cold_factor);

/* Returns whether sen_warm_up_update must run before the rate is valid for `now_ns`. */
static inline bool sen_warm_up_is_stale(const sen_atomic_pair_t *state, uint64_t now_ns)
{
    return sen_pair_load(state).key <= now_ns / SEN_NS_PER_SECOND;
}

/* Advances `state` to the second of `now_ns`, once. `pass_count` is that of the second before. */
void sen_warm_up_update(sen_atomic_pair_t *state, const struct sen_warm_up_curve *curve,
                        uint64_t now_ns, uint64_t pass_count);

double sen_warm_up_get_rate(const sen_atomic_pair_t *state, const struct sen_warm_up_curve *curve);

/* Returns whether `state` has been unused for so long that it is as cold as a new one. */
bool sen_warm_up_is_idle(const sen_atomic_pair_t *state, const struct sen_warm_up_curve *curve,
                         uint64_t now_ns);

#endif
