/* The functions on rule lists that the public header does not have. */
#ifndef SEN_RULES_LIST_H
#define SEN_RULES_LIST_H

#include <sentinel/rules.h>

/* The maximum number of rules in one document or one array of structs. */
#define SEN_RULES_MAX 200000

/*
 * These copy valid rules, with their sources, into a new list without validating them again. They
 * return NULL if memory ran out.
 */
sen_rules_t *sen_rules_copy(const sen_rule_t *rules, size_t count);
sen_rules_t *sen_rules_gather(const sen_rule_t *const *rules, size_t count);

/* Returns an upper bound on the bytes that the items and text of `rule` take in a list. */
size_t sen_get_rule_payload_size(const sen_rule_t *rule);

/* These two change `rules`, so call them before it is shared. `source` must outlive the list. */
void sen_rules_add_kinds(sen_rules_t *rules, unsigned kind_mask);
void sen_rules_set_source(sen_rules_t *rules, const char *source);

/* Adds `word` to `hash`. It has no secret, because processes must agree on ids and revisions. */
static inline uint64_t sen_stable_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    hash = (hash ^ (hash >> 32)) * 0xD6E8FEB86659FD93U;
    return hash ^ (hash >> 32);
}

/* Returns a hash of the kind and every field of `rule`, which must be valid. */
uint64_t sen_compute_rule_fingerprint(const sen_rule_t *rule);

/* Returns a hash of the fields that select what `rule` limits. Its thresholds do not affect it. */
uint64_t sen_compute_rule_target_hash(const sen_rule_t *rule);

#endif
