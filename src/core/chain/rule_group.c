/* Creating rule groups, and counting the references to them. */
#include "core/chain/rule_group.h"

#include "base/error.h"
#include "rules/list.h"

/* No rule set has the group, so its references can only fall. While it has any, it is retired. */
static void destroy_group(struct sen_retired_object *retired)
{
    struct sen_rule_group *group = sen_container_of(retired, struct sen_rule_group, retired);
    int64_t reference_count = 0;
    for (size_t i = 0; i < SEN_STRIPES; i++)
        reference_count += atomic_load(&group->reference_counts[i].count);
    if (reference_count > 0 && !group->retire_list->is_draining) {
        sen_retire_object(group->retire_list, retired, destroy_group, 0);
        return;
    }

    for (size_t i = 0; i < group->pattern_count; i++)
        sen_pattern_free(group->pattern_rules[i].pattern);
    free(group->pattern_rules);
    free(group->rules);
    sen_rules_free(group->definitions);
    free(group);
}

void sen_rule_group_unref(struct sen_rule_group *group)
{
    if (atomic_fetch_sub(&group->owner_count, 1) == 1)
        destroy_group(&group->retired);
}

static void add_references(const sen_rule_t *definition, int32_t delta)
{
    /* The `source` of an active rule points into its group. */
    struct sen_rule_group *group =
        sen_container_of(definition->source, struct sen_rule_group, source);
    const size_t stripe = sen_get_stripe();
    sen_stripe_add(&group->reference_counts[stripe].count, stripe, delta);
}

void sen_retain_rule(const sen_rule_t *definition)
{
    add_references(definition, 1);
}

void sen_release_rule(const sen_rule_t *definition)
{
    add_references(definition, -1);
}

static int index_rules(struct sen_rule_group *group, const struct sen_hash_secret *secret,
                       sen_error_t *error)
{
    const sen_rule_t *definitions = sen_rules_array(group->definitions);
    size_t pattern_count = 0;
    for (size_t i = 0; i < group->rule_count; i++)
        pattern_count += definitions[i].regex;
    group->rules = calloc(group->rule_count + 1, sizeof *group->rules);
    group->pattern_rules = calloc(pattern_count + 1, sizeof *group->pattern_rules);
    if (!group->rules || !group->pattern_rules)
        return sen_set_out_of_memory(error);

    for (size_t i = 0; i < group->rule_count; i++) {
        const sen_rule_t *definition = &definitions[i];
        group->rules[i].definition = definition;
        group->rules[i].fingerprint = sen_compute_rule_fingerprint(definition);
        if (!definition->regex)
            continue;
        struct sen_pattern *pattern = sen_pattern_new(definition, error);
        if (!pattern)
            return -1;
        const uint64_t hash = sen_hash_bytes(secret, sen_arg_from_string(definition->resource));
        group->pattern_rules[group->pattern_count++] = (struct sen_pattern_rule){
            &group->rules[i], pattern, sen_hash_combine(secret, hash, definition->partial_match) | 1
        };
    }
    return 0;
}

struct sen_rule_group *sen_rule_group_new(const char *source, sen_rules_t *definitions,
                                          const struct sen_hash_secret *secret,
                                          struct sen_retire_list *retire_list, sen_error_t *error)
{
    const size_t source_size = strlen(source) + 1;
    struct sen_rule_group *group = sen_alloc_cache_aligned(sizeof *group + source_size);
    if (!group) {
        sen_rules_free(definitions);
        sen_set_out_of_memory(error);
        return nullptr;
    }
    memcpy(group->source, source, source_size);
    sen_rules_set_source(definitions, group->source);
    sen_store_relaxed(&group->owner_count, 1);
    group->retire_list = retire_list;
    group->definitions = definitions;
    group->rule_count = sen_rules_count(definitions);
    if (index_rules(group, secret, error) == 0)
        return group;
    sen_rule_group_unref(group);
    return nullptr;
}
