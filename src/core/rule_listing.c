/* Copying the active rules for the application. */
#include "base/error.h"
#include "core/engine_impl.h"
#include "rules/list.h"

#include <sentinel/load.h>

struct rule_query {
    sen_engine_t *engine;
    const struct sen_rule_set *rule_set;
    const char *source;
    bool out_of_memory;
};

typedef bool rule_filter_fn(struct rule_query *query, const struct sen_resolved_rule *rule);

static sen_rules_t *copy_rules(struct rule_query query, rule_filter_fn *is_selected,
                               sen_error_t *error)
{
    struct sen_thread_record *thread = sen_begin_read_section();
    query.rule_set = sen_load_acquire(&query.engine->rules.current);
    const sen_rule_t **selected = malloc((query.rule_set->rule_count + 1) * sizeof(sen_rule_t *));
    size_t count = 0;
    struct sen_rule_iterator iterator = { .rule_set = query.rule_set };
    for (const struct sen_resolved_rule *rule; selected && (rule = sen_next_rule(&iterator));)
        if (is_selected(&query, rule))
            selected[count++] = rule->definition;
    sen_rules_t *copy =
        selected && !query.out_of_memory ? sen_rules_gather(selected, count) : nullptr;
    sen_end_read_section(thread);

    free(selected);
    sen_reclaim_memory(query.engine);
    if (!copy)
        sen_set_out_of_memory(error);
    return copy;
}

static bool is_from_source(struct rule_query *query, const struct sen_resolved_rule *rule)
{
    return !query->source || strcmp(rule->definition->source, query->source) == 0;
}

sen_rules_t *sen_rules_get(sen_engine_t *engine, const char *source, sen_error_t *error)
{
    return copy_rules((struct rule_query){ .engine = engine, .source = source }, is_from_source,
                      error);
}

/* A resource may also exist only because a rule names it. */
static bool is_declared_or_called(sen_resource_t *resource)
{
    return resource && !resource->is_overflow &&
           (sen_load_relaxed(&resource->is_declared) ||
            sen_load_relaxed(&resource->root_path.last_used_tick) != 0 ||
            sen_load_relaxed(&resource->node.first_path) != &resource->root_path ||
            sen_load_relaxed(&resource->evicted_counters) != nullptr);
}

static bool matches_any_resource(struct rule_query *query, const struct sen_pattern *pattern)
{
    struct sen_resource_iterator iterator = sen_iterate_resources(&query->engine->nodes, nullptr);
    for (sen_resource_t *resource; (resource = sen_next_resource(&iterator));)
        if (is_declared_or_called(resource) &&
            sen_pattern_matches(pattern, resource->name, resource->name_length,
                                &query->out_of_memory))
            return true;
    return false;
}

static bool is_unmatched(struct rule_query *query, const struct sen_resolved_rule *rule)
{
    const char *name = rule->definition->resource;
    if (!rule->definition->regex)
        return name && !is_declared_or_called(
                           sen_find_resource(&query->engine->nodes, sen_arg_from_string(name)));
    for (size_t i = 0; i < query->rule_set->pattern_count; i++)
        if (query->rule_set->pattern_rules[i]->rule == rule)
            return !matches_any_resource(query, query->rule_set->pattern_rules[i]->pattern);
    return false;
}

sen_rules_t *sen_rules_unmatched(sen_engine_t *engine, sen_error_t *error)
{
    return copy_rules((struct rule_query){ .engine = engine }, is_unmatched, error);
}
