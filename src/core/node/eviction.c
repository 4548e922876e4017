/*
 * The evicting thread marks a path dead and then checks that it is unused. A call marks its path
 * used and then checks that it is not dead. At least one of the two sees the other, and backs off.
 */
#include "core/node/eviction.h"

#include "core/node/call_path_table.h"
#include "core/node/reservation.h"
#include "core/node/thread_state.h"

/* After this many ticks without a call, a node's window holds nothing that a rule reads. */
#define IDLE_TICKS 4

/* How far a table may exceed its cap and still accept a new item in exchange for an evicted one. */
#define MAX_EXCESS_ITEMS 1024

static bool is_unused(struct sen_call_path *path, uint64_t now_ns)
{
    const uint32_t last_tick = atomic_load(&path->last_used_tick);
    return last_tick == 0 || (int32_t)((uint32_t)sen_get_tick(now_ns) - last_tick) > IDLE_TICKS;
}

static void unmark_dead(struct sen_call_path *path)
{
    atomic_fetch_sub(&path->pin_count, SEN_PATH_DEAD);
}

/* A blocked call holds nothing, so only its read section shows that it may still count itself. */
static bool may_be_counting(const struct sen_thread_cache *cache)
{
    return cache->thread != sen_current_thread && sen_load_acquire(&cache->thread->epoch) != 0;
}

static bool close_caches(struct sen_call_path *path)
{
    SEN_FOR_EACH_THREAD_CACHE (cache, path)
        if (may_be_counting(cache) || !sen_close_thread_cache(cache))
            return false;
    return true;
}

/* If `path` is idle, excludes further calls from it and closes its thread caches. */
static bool try_mark_dead(struct sen_call_path *path, uint64_t now_ns)
{
    int32_t expected = 0;
    if (!is_unused(path, now_ns) ||
        !atomic_compare_exchange_strong(&path->pin_count, &expected, SEN_PATH_DEAD))
        return false;
    if (is_unused(path, now_ns) && sen_revoke_path_reservations(path) && close_caches(path))
        return true;
    unmark_dead(path);
    return false;
}

static bool try_evict_path(struct sen_call_path *path, uint64_t now_ns)
{
    sen_resource_t *resource = sen_get_path_resource(path);
    struct sen_node_registry *registry = resource->registry;
    if (!try_mark_dead(path, now_ns))
        return false;
    if (!sen_load_relaxed(&resource->evicted_counters))
        sen_store_relaxed(&resource->evicted_counters, calloc(1, sizeof(struct sen_counters)));
    struct sen_counters *totals = sen_load_relaxed(&resource->evicted_counters);
    if (!totals) {
        unmark_dead(path);
        return false;
    }
    sen_counters_merge(totals, SEN_EXCLUSIVE, &path->counters);
    if (path->nodes[SEN_INBOUND_NODE])
        sen_counters_merge(&registry->evicted_inbound_counters, SEN_EXCLUSIVE, &path->counters);
    sen_remove_call_path(path);
    sen_fetch_add_relaxed(&registry->eviction_count, 1);
    return true;
}

struct eviction_search {
    const sen_resource_t *excluded;
    uint64_t now_ns;
};

/*
 * Overflow items are created beyond the cap. If each new key could replace one of them, which would
 * then be created again, sustained high-cardinality input would grow the table without bound.
 */
static bool evict_below_cap(struct sen_hash_table *table, struct sen_eviction_cursor *cursor,
                            size_t max_count, bool (*try_evict)(const uint64_t *item, void *search),
                            struct eviction_search search)
{
    const uint64_t tick = sen_get_tick(search.now_ns);
    for (int i = 0; i < 4 && sen_hash_table_evict(table, cursor, tick, try_evict, &search); i++)
        if (table->count < max_count + MAX_EXCESS_ITEMS)
            return true;
    return false;
}

static bool try_evict_path_item(const uint64_t *item, void *search)
{
    return try_evict_path(sen_container_of(item, struct sen_call_path, hash),
                          ((struct eviction_search *)search)->now_ns);
}

bool sen_evict_call_path(struct sen_node_registry *registry, uint64_t now_ns)
{
    return evict_below_cap(&registry->call_paths, &registry->call_path_cursor,
                           registry->max_call_paths, try_evict_path_item,
                           (struct eviction_search){ .now_ns = now_ns });
}

static bool is_idle(sen_resource_t *resource, uint64_t now_ns)
{
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE)
        if (!is_unused(path, now_ns) || sen_count_path_in_flight(path) > 0)
            return false;
    return resource->registry->resource_ops->has_idle_rules(resource, 0, now_ns);
}

/* Every overflow call marks the root path, so a busy resource skips the linear is_idle. */
bool sen_overflow_counts_have_expired(sen_resource_t *resource, uint64_t idle_ticks,
                                      uint64_t now_ns)
{
    if (idle_ticks > IDLE_TICKS && atomic_load(&resource->node.overflow_pin_count) == 0 &&
        resource->registry->resource_ops->has_idle_rules(resource, (idle_ticks - 2) * SEN_TICK_NS,
                                                         now_ns))
        return true;
    return is_unused(&resource->root_path, now_ns) && is_idle(resource, now_ns);
}

static bool try_evict_resource_item(const uint64_t *item, void *user)
{
    const struct eviction_search *search = user;
    sen_resource_t *resource = sen_container_of(item, sen_resource_t, hash);
    struct sen_node_registry *registry = resource->registry;
    if (resource == search->excluded || resource == registry->default_overflow_resource ||
        sen_load_relaxed(&resource->is_declared) ||
        registry->resource_ops->is_named_by_rule(resource) || !is_idle(resource, search->now_ns))
        return false;
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE)
        if (path != &resource->root_path && !try_evict_path(path, search->now_ns))
            return false;
    if (!try_mark_dead(&resource->root_path, search->now_ns))
        return false;
    sen_remove_resource(resource);
    sen_fetch_add_relaxed(&registry->eviction_count, 1);
    return true;
}

bool sen_evict_resource(struct sen_node_registry *registry, size_t max_count, uint64_t now_ns,
                        const sen_resource_t *excluded)
{
    return !registry->is_eviction_paused &&
           evict_below_cap(&registry->resources, &registry->resource_cursor, max_count,
                           try_evict_resource_item, (struct eviction_search){ excluded, now_ns });
}
