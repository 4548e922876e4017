/*
 * The node selector slot selects the call's path, which is its position in the call tree, and keeps
 * that path from being evicted during the call. It gives a thread that is busy on the path a thread
 * cache. If the path does not exist yet, the cluster builder creates it.
 */
#include "core/chain/entry_context.h"
#include "core/node/thread_state.h"
#include "slots/default_chain.h"

/* Every this many calls without a thread cache in one tick, the calling thread gets a cache. */
#define CALLS_PER_NEW_CACHE 16

/* A load may have added a rule that needs unnamed callers to have a node, which `path` lacks. */
static bool has_required_nodes(const struct sen_call_path *path, sen_resource_t *resource)
{
    const unsigned mask = sen_load_relaxed(&resource->unnamed_node_mask);
    return (!(mask & 1U << SEN_ORIGIN_NODE) || path->nodes[SEN_ORIGIN_NODE]) &&
           (!(mask & 1U << SEN_ENTRANCE_NODE) || path->nodes[SEN_ENTRANCE_NODE]);
}

/* The path is marked before pin_count is read, and eviction does the reverse. */
static bool try_mark_used(struct sen_call_path *path, uint64_t now_ns)
{
    sen_mark_path_used(path, now_ns);
    return atomic_load(&path->pin_count) >= 0;
}

/* The count is only a heuristic, so concurrent calls may overwrite each other's increments. */
static void create_cache_if_busy(struct sen_entry_context *context)
{
    struct sen_call_path *path = context->path;
    const uint32_t call_count = sen_load_relaxed(&path->uncached_call_count) + 1;
    sen_store_relaxed(&path->uncached_call_count, call_count % CALLS_PER_NEW_CACHE);
    if (call_count < CALLS_PER_NEW_CACHE || !context->thread || path->is_overflow)
        return;
    context->cache = sen_try_create_thread_cache(path, context->thread);
    if (context->cache)
        sen_store_release(&context->resource->cached_path, path);
}

/* Returns false if the call cannot use context->path. */
static bool try_select_path(struct sen_entry_context *context)
{
    struct sen_call_path *path = context->path;
    if (!has_required_nodes(path, context->resource) || !try_mark_used(path, context->now_ns))
        return false;
    context->cache = sen_get_thread_cache(path, context->thread);
    if (context->cache)
        return true;
    if (!sen_pin_call_path(context))
        return false;
    create_cache_if_busy(context);
    return true;
}

static enum sen_check_result select_call_path(const void *, struct sen_entry_context *context)
{
    /* After a restart, a call that had no capacity keeps the overflow path that it has pinned. */
    if (sen_unlikely(context->is_overflow_path))
        return SEN_CHECK_PASS;

    /* The fast path has usually looked up the path already. The cluster builder finds the paths of
     * an overflow resource, because it must recheck the resource's name afterwards. */
    if (!context->path && !context->resource->is_overflow)
        context->path = sen_find_call_path(context->resource, &context->request.key);
    if (context->path && !try_select_path(context))
        sen_drop_call_path(context);
    return SEN_CHECK_PASS;
}

const struct sen_slot_type sen_node_selector_slot = {
    .flags = SEN_SLOT_BOOKKEEPING | SEN_SLOT_CACHEABLE,
    .on_entry = select_call_path,
};
