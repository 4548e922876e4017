/*
 * No rule names a resource for which there is no capacity, so only patterns can limit it. It shares
 * an overflow resource with other names that match the same patterns.
 */
#include "core/overflow.h"

#include "core/limiter/rule_limiter.h"
#include "core/node/eviction.h"

#include <inttypes.h>
#include <stdio.h>

/* The number of overflow resources for the names that match one set of patterns. */
#define OVERFLOW_SHARD_COUNT 256

/* Overlapping patterns can have too many combinations for each to get its own. */
#define MAX_OVERFLOW_RESOURCES 32768

bool sen_create_default_overflow_resource(sen_engine_t *engine)
{
    engine->nodes.default_overflow_resource = sen_create_resource(
        &engine->nodes, sen_arg_from_string("(overflow)"), &(struct sen_pattern_matches){ 0 }, 0);
    return engine->nodes.default_overflow_resource != nullptr;
}

/* Returns false if memory ran out. The caller frees `matches->keys`. */
static bool match_patterns(const sen_engine_t *engine, const struct sen_rule_set *rule_set,
                           sen_arg_t name, struct sen_pattern_matches *matches)
{
    bool out_of_memory = false;
    for (size_t i = 0; i < rule_set->pattern_count; i++) {
        const struct sen_pattern_rule *candidate = rule_set->pattern_rules[i];
        if (!sen_pattern_matches(candidate->pattern, name.data, name.size, &out_of_memory))
            continue;
        if (!matches->keys && !(matches->keys = calloc(rule_set->pattern_count, sizeof(uint64_t))))
            return false;
        matches->keys[matches->count++] = candidate->key;
        matches->hash = sen_hash_combine(&engine->nodes.secret, matches->hash, candidate->key);
    }
    return !out_of_memory;
}

/* max_resources excludes the default overflow resource, and declared or named resources. */
static size_t get_max_resource_count(sen_engine_t *engine)
{
    return engine->config.max_resources + 1 + engine->nodes.declared_resource_count +
           sen_load_relaxed(&engine->rules.current)->named_resource_count;
}

static bool ensure_capacity(sen_engine_t *engine, size_t extra_count,
                            const sen_resource_t *excluded, uint64_t now_ns)
{
    const size_t max_count = get_max_resource_count(engine) + extra_count;
    return engine->nodes.resources.count < max_count ||
           sen_evict_resource(&engine->nodes, max_count, now_ns, excluded);
}

void sen_trim_resources(sen_engine_t *engine, uint64_t now_ns)
{
    struct sen_node_registry *registry = &engine->nodes;
    for (bool has_evicted = true; has_evicted;) {
        pthread_mutex_lock(&registry->lock);
        has_evicted = registry->resources.count > get_max_resource_count(engine) &&
                      sen_evict_resource(registry, registry->resources.count, now_ns, nullptr);
        pthread_mutex_unlock(&registry->lock);
    }
}

/*
 * Returns where the last tick is stored in which a name with a similar `hash` used overflow, or
 * NULL if memory ran out. Without it every new name would have to join those in overflow, which
 * would then never end.
 */
static uint32_t *get_overflow_tick(sen_engine_t *engine, uint64_t hash, uint64_t now_ns)
{
    uint32_t **ticks = &engine->nodes.overflow_ticks;
    const size_t count = sen_min(1024 + 8 * (size_t)engine->config.max_resources, 1 << 22);
    if (!*ticks && (*ticks = malloc(count * sizeof **ticks)))
        for (size_t i = 0; i < count; i++)
            (*ticks)[i] = (uint32_t)sen_get_tick(now_ns);
    return *ticks ? &(*ticks)[(hash >> 32) % count] : nullptr;
}

/* While `overflow` may still count a name's calls, its own resource would reset its limits. */
static bool may_leave_overflow(sen_engine_t *engine, sen_resource_t *overflow, uint64_t hash,
                               uint64_t now_ns)
{
    const uint32_t *last_tick = get_overflow_tick(engine, hash, now_ns);
    const uint64_t idle_ticks =
        last_tick ? sen_saturating_sub((uint32_t)sen_get_tick(now_ns), *last_tick) : 0;
    return sen_overflow_counts_have_expired(overflow, idle_ticks, now_ns);
}

static sen_resource_t *create_resource_or_overflow(sen_engine_t *engine, sen_arg_t name,
                                                   const struct sen_pattern_matches *matches,
                                                   uint64_t now_ns)
{
    struct sen_node_registry *registry = &engine->nodes;
    const uint64_t hash = sen_hash_resource_name(registry, name, false);
    char text[48];
    sen_arg_t overflow_name = { text, 0 };
    sen_resource_t *overflow = registry->default_overflow_resource;
    if (matches->count > 0) {
        overflow_name.size =
            (size_t)snprintf(text, sizeof text, "(overflow %016" PRIx64 " %u)", matches->hash,
                             (unsigned)(hash % OVERFLOW_SHARD_COUNT));
        overflow = sen_get_item_resource(sen_hash_table_find(
            &registry->resources, sen_hash_resource_name(registry, overflow_name, true),
            sen_resource_has_name, &overflow_name));
    }

    sen_resource_t *resource = nullptr;
    if ((matches->count == 0 || !overflow || may_leave_overflow(engine, overflow, hash, now_ns)) &&
        name.size > 0 && name.size <= SEN_NAME_MAX &&
        ensure_capacity(engine, 0, overflow, now_ns) &&
        (resource = sen_create_resource(registry, name, nullptr, now_ns)))
        return resource;

    sen_fetch_add_relaxed(&registry->overflow_count, 1);
    uint32_t *last_tick = matches->count > 0 ? get_overflow_tick(engine, hash, now_ns) : nullptr;
    if (last_tick)
        *last_tick = (uint32_t)sen_max(*last_tick, (uint32_t)sen_get_tick(now_ns));
    if (overflow || !ensure_capacity(engine, MAX_OVERFLOW_RESOURCES, nullptr, now_ns))
        return overflow;
    return sen_create_resource(registry, overflow_name, matches, now_ns);
}

sen_resource_t *sen_get_resource_or_overflow(sen_engine_t *engine, sen_arg_t name, uint64_t now_ns)
{
    for (;;) {
        /* Matching can be slow, so it precedes the lock, and is repeated if a load intervenes. */
        const struct sen_rule_set *rule_set = sen_load_acquire(&engine->rules.current);
        struct sen_pattern_matches matches = { 0 };
        if (!match_patterns(engine, rule_set, name, &matches)) {
            free(matches.keys);
            return nullptr;
        }

        pthread_mutex_lock(&engine->nodes.lock);
        const bool is_current = rule_set == sen_load_relaxed(&engine->rules.current);
        sen_resource_t *resource = sen_find_resource(&engine->nodes, name);
        if (!resource && is_current &&
            (resource = create_resource_or_overflow(engine, name, &matches, now_ns)))
            sen_mark_path_used(&resource->root_path, now_ns);
        pthread_mutex_unlock(&engine->nodes.lock);
        free(matches.keys);
        if (resource || is_current)
            return resource;
    }
}

static bool try_shrink_limiters(const uint64_t *item, void *now_ns)
{
    const struct sen_slot_chain *chain = sen_get_chain(sen_get_item_resource(item));
    for (const struct sen_rule_limiter *limiter = sen_slot_chain_get_first_limiter(chain); limiter;
         limiter = limiter->next)
        if (sen_limiter_shrink(limiter, *(uint64_t *)now_ns))
            return true;
    return false;
}

/* One resource among thousands often has most idle keys, so the last one found is tried first. */
void sen_evict_pooled_key(struct sen_keyed_state_pool *pool, uint64_t now_ns)
{
    struct sen_node_registry *registry = &sen_container_of(pool, sen_engine_t, keyed_states)->nodes;
    pthread_mutex_lock(&registry->lock);
    const uint64_t *item =
        sen_hash_table_find(&registry->resources, pool->last_shrunk_hash, nullptr, nullptr);
    if (!item || !try_shrink_limiters(item, &now_ns))
        item = sen_hash_table_evict(&registry->resources, &pool->resource_cursor,
                                    sen_get_tick(now_ns), try_shrink_limiters, &now_ns);
    pool->last_shrunk_hash = item ? *item : 0;
    pthread_mutex_unlock(&registry->lock);
}
