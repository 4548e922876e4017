/* Creating, iterating and freeing rule sets. */
#include "core/chain/rule_set.h"

static void add_group(struct sen_rule_set *rule_set, struct sen_rule_group *group)
{
    if (!group || group->rule_count == 0)
        return;
    sen_fetch_add_relaxed(&group->owner_count, 1);
    rule_set->groups[rule_set->group_count++] = group;
    rule_set->rule_count += group->rule_count;
    for (size_t i = 0; i < group->pattern_count; i++)
        rule_set->pattern_rules[rule_set->pattern_count++] = &group->pattern_rules[i];
}

struct sen_rule_set *sen_rule_set_new(const struct sen_rule_set *previous,
                                      struct sen_rule_group *group)
{
    static const struct sen_rule_set empty;
    previous = previous ? previous : &empty;

    struct sen_rule_set *rule_set = calloc(1, sizeof *rule_set);
    if (!rule_set)
        return nullptr;
    const size_t max_patterns = previous->pattern_count + (group ? group->pattern_count : 0);
    rule_set->generation = previous->generation + 1;
    rule_set->remote_factory = previous->remote_factory;
    rule_set->groups = calloc(previous->group_count + 1, sizeof(struct sen_rule_group *));
    rule_set->pattern_rules = calloc(max_patterns + 1, sizeof(struct sen_pattern_rule *));
    if (!rule_set->groups || !rule_set->pattern_rules) {
        sen_rule_set_free(rule_set);
        return nullptr;
    }

    for (size_t i = 0; i < previous->group_count; i++) {
        const bool is_replaced = group && strcmp(previous->groups[i]->source, group->source) == 0;
        add_group(rule_set, is_replaced ? group : previous->groups[i]);
        group = is_replaced ? nullptr : group;
    }
    add_group(rule_set, group);
    return rule_set;
}

void sen_rule_set_free(struct sen_rule_set *rule_set)
{
    if (!rule_set)
        return;
    sen_slot_chain_free(rule_set->common_chain);
    for (size_t i = 0; i < rule_set->group_count; i++)
        sen_rule_group_unref(rule_set->groups[i]);
    free(rule_set->named_resources);
    free(rule_set->groups);
    free(rule_set->pattern_rules);
    free(rule_set);
}

const struct sen_resolved_rule *sen_next_rule(struct sen_rule_iterator *iterator)
{
    for (; iterator->group_index < iterator->rule_set->group_count; iterator->group_index++) {
        const struct sen_rule_group *group = iterator->rule_set->groups[iterator->group_index];
        if (iterator->rule_index < group->rule_count)
            return &group->rules[iterator->rule_index++];
        iterator->rule_index = 0;
    }
    return nullptr;
}
