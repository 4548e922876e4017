/*
 * The node registry: an engine's resources, call paths, named nodes and thread states.
 *
 * Lookups are lock-free, in a read section. Insertions and removals take `lock`, which a call needs
 * only when it is the first with its name, origin or thread.
 */
#ifndef SEN_CORE_NODE_REGISTRY_H
#define SEN_CORE_NODE_REGISTRY_H

#include "base/hash.h"
#include "base/hash_table.h"
#include "base/per_thread_array.h"
#include "core/node/counters.h"
#include "core/node/statistic_node.h"

struct sen_node_registry;

/* What the registry needs from the layer that compiles a resource's rules into its slot chains. */
struct sen_resource_ops {
    /* Runs under the registry lock for a new resource. Returns false if memory ran out. */
    bool (*compile_chains)(sen_resource_t *resource, uint64_t now_ns);
    void (*free_chains)(sen_resource_t *resource);
    bool (*is_named_by_rule)(sen_resource_t *resource);
    /* See sen_slot_chain_is_idle. */
    bool (*has_idle_rules)(sen_resource_t *resource, uint64_t idle_ns, uint64_t now_ns);
};

struct sen_node_registry {
    /* Read by every call, and seldom written. */
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint32_t cache_version; /* see sen_get_cache_version */
    uint32_t fork_count;          /* an entry from before a fork is not in flight in the child */
    _Atomic uint64_t latest_tick; /* the newest that any call has seen */
    sen_per_thread_array_t thread_states;
    struct sen_hash_secret secret;
    const struct sen_resource_ops *resource_ops;
    void *rules; /* the state of the layer that supplies resource_ops */
    size_t max_call_paths;
    size_t max_thread_caches;

    alignas(SEN_CACHE_LINE_SIZE) struct sen_hash_table resources;
    struct sen_hash_table call_paths;
    struct sen_hash_table named_nodes;

    /* The lock guards writes to the tables above and to the fields of this group. */
    alignas(SEN_CACHE_LINE_SIZE) pthread_mutex_t lock;
    struct sen_eviction_cursor resource_cursor, call_path_cursor;
    size_t declared_resource_count;
    size_t sharded_resource_count; /* those in SEN_OVERFLOW_SHARDED mode */
    _Atomic size_t thread_cache_count;
    _Atomic uint32_t success_counter_moves; /* odd while a success counter is being moved */
    bool is_eviction_paused;
    struct sen_counters evicted_inbound_counters;
    sen_resource_t *default_overflow_resource; /* for names without capacity or a pattern */
    uint32_t *overflow_ticks;                  /* see core/overflow.c; may be NULL */
    _Atomic uint32_t sequence_number;
    _Atomic uint64_t eviction_count, overflow_count;

    alignas(SEN_CACHE_LINE_SIZE) struct sen_statistic_node inbound_node;

    /* Small objects, which calls reclaim through sen_reclaim_if_due. */
    alignas(SEN_CACHE_LINE_SIZE) struct sen_retire_list retire_list;
};

/* Invalidates every thread cache, so that each thread's next call runs the whole chain. */
static inline void sen_invalidate_caches(struct sen_node_registry *registry)
{
    atomic_fetch_add(&registry->cache_version, 1);
}

/* Returns a number that the engine has not returned recently; never 0. */
static inline uint32_t sen_next_sequence_number(struct sen_node_registry *registry)
{
    uint32_t number;
    do
        number = sen_fetch_add_relaxed(&registry->sequence_number, 1);
    while (number == 0);
    return number;
}

/* Call it outside a read section. */
SEN_INLINE void sen_reclaim_if_due(struct sen_node_registry *registry)
{
    if (sen_unlikely(sen_retire_list_is_due(&registry->retire_list)))
        sen_retire_list_reclaim(&registry->retire_list);
}

#endif
