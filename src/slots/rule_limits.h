/* Converting a rule's fields to a limit and an identity, for the slots that have limiters. */
#ifndef SEN_SLOTS_RULE_LIMITS_H
#define SEN_SLOTS_RULE_LIMITS_H

#include "core/chain/slot.h"

/* Truncates a numeric field of a rule, which may be SEN_ZERO. */
static inline uint64_t sen_to_uint64(double field)
{
    return (uint64_t)(int64_t)sen_number(field);
}

sen_token_limit_t sen_make_concurrency_limit(double count);
sen_token_limit_t sen_make_pacer_limit(const sen_rule_t *rule, double count, uint64_t period_ns);

/* A window over the rule's interval or, as a window cannot count a fraction, a pacer below 1. */
sen_token_limit_t sen_make_rate_limit(const sen_rule_t *rule, double count);

bool sen_needs_precise_clock(const sen_rule_t *rule, const sen_token_limit_t *limit);

/*
 * Returns a hash of what `rule` limits and how, for sen_get_rule_state. Thresholds, ids and sources
 * are left out, so a reload that changes only those keeps the rule's state.
 */
uint64_t sen_hash_rule_identity(const struct sen_hash_secret *secret, const sen_rule_t *rule);

#endif
