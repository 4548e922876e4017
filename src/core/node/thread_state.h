/* An engine's data for one thread: its thread caches, and its inbound response times. */
#ifndef SEN_CORE_NODE_THREAD_STATE_H
#define SEN_CORE_NODE_THREAD_STATE_H

#include "core/node/resource.h"
#include "core/node/thread_cache.h"

/* The inbound calls that one thread completed in one tick. */
struct sen_response_bucket {
    _Atomic uint64_t tick;
    _Atomic uint64_t completion_count;
    _Atomic uint64_t total_ns;
    _Atomic uint64_t min_ns;
};

/* It outlives its thread, and serves the next thread with the same index. */
struct sen_thread_state {
    alignas(SEN_CACHE_LINE_SIZE) struct sen_response_bucket responses[2]; /* by tick parity */
    struct sen_thread_cache *first_cache; /* under the registry lock */
    uint32_t thread_index;
};

/* In a read section. Returns NULL if `thread` is NULL or memory ran out. */
struct sen_thread_state *sen_get_or_create_thread_state(struct sen_node_registry *registry,
                                                        struct sen_thread_record *thread);

/* For the state's own thread. */
SEN_INLINE void sen_record_inbound_response(struct sen_thread_state *state, uint64_t now_ns,
                                            uint64_t permit_count, uint64_t response_ns)
{
    const uint64_t tick = sen_get_tick(now_ns);
    struct sen_response_bucket *bucket = &state->responses[tick & 1];
    const bool is_new = sen_load_relaxed(&bucket->tick) < tick;
    sen_store_relaxed(&bucket->completion_count,
                      (is_new ? 0 : sen_load_relaxed(&bucket->completion_count)) + permit_count);
    sen_store_relaxed(&bucket->total_ns,
                      (is_new ? 0 : sen_load_relaxed(&bucket->total_ns)) + response_ns);
    if (is_new || response_ns < sen_load_relaxed(&bucket->min_ns))
        sen_store_relaxed(&bucket->min_ns, response_ns);
    if (is_new)
        sen_store_release(&bucket->tick, tick);
}

/* The inbound calls that all threads completed in the current tick and the previous one. */
struct sen_response_summary {
    uint64_t completion_count;
    uint64_t max_completions_per_tick;
    uint64_t total_ns;
    uint64_t min_ns; /* SEN_NEVER if there were none */
};

struct sen_response_summary sen_sum_inbound_responses(struct sen_node_registry *registry,
                                                      uint64_t now_ns);

/*
 * Creates the cache of `thread` for `path`, which must be pinned. Returns NULL if the registry lock
 * is held, max_thread_caches is reached or memory ran out.
 */
struct sen_thread_cache *sen_try_create_thread_cache(struct sen_call_path *path,
                                                     struct sen_thread_record *thread);

/*
 * Under the registry lock: moves the counts of `cache` to its path, and retires it. The cache must
 * have no reservation and no call in flight. Returns false if memory ran out.
 */
bool sen_close_thread_cache(struct sen_thread_cache *cache);

/* Closes the caches of a thread that is ending. */
void sen_close_thread_caches(struct sen_node_registry *registry, struct sen_thread_record *thread);

#endif
