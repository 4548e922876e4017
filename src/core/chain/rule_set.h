/* A rule set: one rule group for each source. It is immutable once it is active. */
#ifndef SEN_CORE_CHAIN_RULE_SET_H
#define SEN_CORE_CHAIN_RULE_SET_H

#include "core/chain/slot_chain.h"

struct sen_rule_set {
    struct sen_retired_object retired;
    uint32_t generation;
    struct sen_slot_chain *common_chain;       /* of resources without rules of their own */
    struct sen_remote_factory *remote_factory; /* NULL until a token backend is attached */
    struct sen_rule_group **groups;
    size_t group_count;
    const struct sen_pattern_rule **pattern_rules;
    size_t pattern_count;
    size_t rule_count;
    sen_resource_t **named_resources; /* those that its rules name, in document order */
    size_t named_resource_count;
};

/*
 * Returns the successor of `previous`, in which `group` replaces the group of the same source. It
 * has no chains yet. Both arguments may be NULL. Returns NULL if memory ran out.
 */
struct sen_rule_set *sen_rule_set_new(const struct sen_rule_set *previous,
                                      struct sen_rule_group *group);
void sen_rule_set_free(struct sen_rule_set *rule_set);

/* Initialize `rule_set` and leave the rest zero. */
struct sen_rule_iterator {
    const struct sen_rule_set *rule_set;
    size_t group_index, rule_index;
};

/* Returns the rules in order, and then NULL. */
const struct sen_resolved_rule *sen_next_rule(struct sen_rule_iterator *iterator);

#endif
