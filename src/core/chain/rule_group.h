/* A rule group: the rules that one source loaded, with their references resolved. Immutable. */
#ifndef SEN_CORE_CHAIN_RULE_GROUP_H
#define SEN_CORE_CHAIN_RULE_GROUP_H

#include "base/epoch.h"
#include "base/hash.h"
#include "base/retire_list.h"
#include "rules/pattern.h"

#include <sentinel/engine.h>

struct sen_runtime_switch {
    uint64_t hash;
    _Atomic(sen_switch_t) position;
    char key[];
};

struct sen_resolved_rule {
    const sen_rule_t *definition;
    struct sen_runtime_switch *runtime_switch; /* NULL if the rule has no runtime key */
    sen_resource_t *related_resource;          /* whose counts the rule reads, or NULL */
    uint64_t fingerprint;
};

struct sen_pattern_rule {
    const struct sen_resolved_rule *rule;
    struct sen_pattern *pattern;
    uint64_t key; /* equal for equal patterns; never 0 */
};

struct sen_rule_group {
    struct {
        alignas(SEN_CACHE_LINE_SIZE) _Atomic int32_t count;
    } reference_counts[SEN_STRIPES]; /* of sen_retain_rule */
    struct sen_retired_object retired;
    struct sen_retire_list *retire_list;
    _Atomic size_t owner_count; /* its creator, and the rule sets that include it */
    sen_rules_t *definitions;
    struct sen_resolved_rule *rules;
    size_t rule_count;
    struct sen_pattern_rule *pattern_rules;
    size_t pattern_count;
    char source[];
};

/* A slot must skip a rule for which this is false. */
SEN_INLINE bool sen_is_rule_enabled(const struct sen_resolved_rule *rule)
{
    if (sen_likely(!rule->runtime_switch))
        return true;
    const sen_switch_t position = sen_load_relaxed(&rule->runtime_switch->position);
    return position == SEN_SWITCH_DEFAULT ? !rule->definition->runtime_off
                                          : position == SEN_SWITCH_ON;
}

/*
 * Creates a group with one owner, and compiles its patterns. The rule manager resolves the other
 * references. Returns NULL on failure.
 *
 * Ownership: takes `definitions`, on failure too.
 */
struct sen_rule_group *sen_rule_group_new(const char *source, sen_rules_t *definitions,
                                          const struct sen_hash_secret *secret,
                                          struct sen_retire_list *retire_list, sen_error_t *error);
void sen_rule_group_unref(struct sen_rule_group *group);

/* In a read section: keeps an active rule allocated beyond the section, until it is released. */
void sen_retain_rule(const sen_rule_t *definition);
void sen_release_rule(const sen_rule_t *definition);

#endif
