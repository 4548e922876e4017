/*
 * A call path (Sentinel's DefaultNode) is one combination of resource, origin, entrance, parent and
 * direction. It lists the statistic nodes that its calls count in, and holds their lifetime totals.
 */
#ifndef SEN_CORE_NODE_CALL_PATH_H
#define SEN_CORE_NODE_CALL_PATH_H

#include "base/per_thread_array.h"
#include "core/node/counters.h"
#include "core/node/statistic_node.h"

/* Added to a path's pin_count when its eviction starts. */
#define SEN_PATH_DEAD INT32_MIN

struct sen_call_path {
    struct sen_retired_object retired;
    struct sen_counters counters; /* of the calls that had no thread cache */
    struct {
        _Atomic(struct sen_call_path *) next;
        struct sen_call_path *previous;
    } links[SEN_NODE_TYPE_COUNT]; /* in the list of each node's paths */
    _Atomic int32_t pin_count;    /* calls that keep it alive without a thread cache */
    _Atomic uint32_t last_used_tick;
    _Atomic uint32_t uncached_call_count; /* in last_used_tick */
    bool is_overflow;                     /* of an overflow resource */
    uint64_t hash;
    uint64_t parent_hash;                                  /* of the parent call's resource, or 0 */
    struct sen_statistic_node *nodes[SEN_NODE_TYPE_COUNT]; /* NULL for a type that it lacks */
    sen_per_thread_array_t thread_caches;
};

/* Iterates the paths of `node`, of type `type`, in a read section or under the registry lock. */
#define SEN_FOR_EACH_CALL_PATH(path, node, type)                                                   \
    for (struct sen_call_path * (path) = sen_load_acquire(&(node)->first_path); (path);            \
         (path) = sen_load_acquire(&(path)->links[type].next))

/* Keeps `path` from being evicted. Returns false if its eviction has started. */
static inline bool sen_pin_path(struct sen_call_path *path)
{
    if (sen_unlikely(atomic_fetch_add(&path->pin_count, 1) < 0)) {
        atomic_fetch_sub(&path->pin_count, 1);
        return false;
    }
    if (sen_unlikely(path->is_overflow))
        atomic_fetch_add(&path->nodes[SEN_RESOURCE_NODE]->overflow_pin_count, 1);
    return true;
}

static inline void sen_unpin_path(struct sen_call_path *path)
{
    if (sen_unlikely(path->is_overflow))
        atomic_fetch_sub(&path->nodes[SEN_RESOURCE_NODE]->overflow_pin_count, 1);
    atomic_fetch_sub_explicit(&path->pin_count, 1, memory_order_release);
}

/* Never moves last_used_tick back: a stalled call must not make a busy path look idle. */
SEN_INLINE void sen_mark_path_used(struct sen_call_path *path, uint64_t now_ns)
{
    const uint32_t tick = (uint32_t)sen_get_tick(now_ns);
    uint32_t last_tick = atomic_load(&path->last_used_tick);
    while (sen_unlikely(last_tick != tick) && (last_tick == 0 || (int32_t)(tick - last_tick) > 0)) {
        sen_store_relaxed(&path->uncached_call_count, 0);
        if (atomic_compare_exchange_weak(&path->last_used_tick, &last_tick, tick))
            return;
    }
}

#endif
