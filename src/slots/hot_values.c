/* sen_hot_values: the most used values of a resource's param rules. */
#include "core/chain/limiter_binding.h"
#include "core/process.h"
#include "slots/param_flow.h"

#include <sentinel/stats.h>

struct ranking {
    const struct sen_rule_limiter *limiter; /* the one being visited */
    uint64_t now_ns;
    sen_hot_value_t *values;
    size_t count, capacity;
    struct sen_arena arena;
};

static bool add_value(void *user, sen_atomic_pair_t *, struct sen_keyed_entry *entry)
{
    struct ranking *ranking = user;
    const struct sen_rule_limiter *limiter = ranking->limiter;
    if (!entry)
        return true;
    const sen_hot_value_t value = {
        .rule = limiter->rule->definition,
        .value = sen_get_entry_key(entry, limiter->state->keys.pair_count),
        .used = limiter->ops->get_usage(limiter, entry, ranking->now_ns),
        .blocks = sen_load_relaxed(&entry->block_count),
    };
    if (value.used == 0 && value.blocks == 0)
        return true;
    if (ranking->count == ranking->capacity) {
        const size_t capacity = 2 * ranking->capacity + 64;
        sen_hot_value_t *values = reallocarray(ranking->values, capacity, sizeof *values);
        if (!values)
            return false;
        ranking->values = values;
        ranking->capacity = capacity;
    }
    ranking->values[ranking->count++] = value;
    return true;
}

static int compare_hottest_first(const void *first, const void *second)
{
    const sen_hot_value_t *a = first;
    const sen_hot_value_t *b = second;
    if (a->used != b->used)
        return a->used > b->used ? -1 : 1;
    return (a->blocks < b->blocks) - (a->blocks > b->blocks);
}

/*
 * Appends the `max_count` hottest values of the rule of ranking->limiter, as copies that outlast
 * the read section, and advances ranking->limiter to the next rule.
 */
static bool rank_rule(struct ranking *ranking, const struct sen_rule_limiter *end, size_t max_count)
{
    const size_t first = ranking->count;
    const struct sen_resolved_rule *rule = ranking->limiter->rule;
    bool is_ranked = true;
    for (; ranking->limiter < end && ranking->limiter->rule == rule; ranking->limiter++)
        is_ranked = is_ranked &&
                    sen_keyed_state_for_each(&ranking->limiter->state->keys, add_value, ranking);
    const size_t found_count = ranking->count - first;
    if (found_count > 0)
        qsort(ranking->values + first, found_count, sizeof *ranking->values, compare_hottest_first);

    ranking->count = first + sen_min(found_count, max_count);
    for (size_t i = first; i < ranking->count; i++) {
        sen_arg_t *value = &ranking->values[i].value;
        if (value->size > SEN_MAX_KEY_SIZE)
            value->size = SEN_KEY_PREFIX_SIZE;
        value->data = sen_arena_copy(&ranking->arena, *value);
        sen_retain_rule(ranking->values[i].rule);
    }
    return is_ranked && !ranking->arena.out_of_memory;
}

int sen_hot_values(sen_engine_t *engine, const char *resource, size_t most,
                   void (*visit)(void *user, const sen_hot_value_t *value), void *user)
{
    struct ranking ranking = { .now_ns = sen_clock_read_coarse(&engine->clock) };
    bool is_ranked = true;

    struct sen_thread_record *thread = sen_begin_read_section();
    sen_recover_from_fork(engine);
    const struct sen_param_flow_instance *instance = sen_get_slot_instance(
        sen_find_resource(&engine->nodes, sen_arg_from_string(resource)), SEN_KIND_PARAM);
    if (instance) {
        const struct sen_rule_limiter *end = instance->limiters + instance->limiter_count;
        for (ranking.limiter = instance->limiters; is_ranked && ranking.limiter < end;)
            is_ranked = rank_rule(&ranking, end, most);
    }
    sen_end_read_section(thread);

    for (size_t i = 0; i < ranking.count; i++) {
        if (is_ranked)
            visit(user, &ranking.values[i]);
        sen_release_rule(ranking.values[i].rule);
    }
    free(ranking.values);
    sen_arena_free(&ranking.arena);
    return is_ranked ? 0 : -1;
}
