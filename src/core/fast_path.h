/*
 * The fast path decides a call from the result that the slot chain last left in the thread's cache.
 * There are three cases:
 *
 *   1. The reservation satisfies every rule.
 *   2. It satisfies every rule except the cache's single_limiter.
 *   3. The cached block still holds.
 *
 * Any other call runs the chain.
 */
#ifndef SEN_CORE_FAST_PATH_H
#define SEN_CORE_FAST_PATH_H

#include "core/engine_impl.h"

/* Not a sen_verdict_t: the fast path has changed nothing, and the chain must run. */
#define SEN_VERDICT_UNDECIDED ((sen_verdict_t)SEN_VERDICT_COUNT)

/* After the chain, for a call that has a cache and did not use its reservation. */
void sen_cache_chain_result(struct sen_entry_context *context, bool has_passed);

/* Completes a call that has acquired from the reservation, and ends the read section. */
SEN_INLINE void sen_pass_reserved_call(sen_engine_t *engine, struct sen_call_path *path,
                                       struct sen_thread_cache *cache, uint64_t permit_count,
                                       uint64_t now_ns, uint64_t precise_ns, unsigned timing,
                                       struct sen_entry_impl *entry)
{
    sen_end_read_section(cache->thread);
    sen_count_verdict(&cache->counters, SEN_EXCLUSIVE, SEN_PASS, false, permit_count);
    entry->flags |= SEN_ENTRY_RESERVED;
    entry->cache = cache;
    sen_init_entry(entry, &engine->nodes, path, permit_count, now_ns);
    timing |= cache->plan.timing;
    if (timing)
        sen_set_precise_start(entry, timing,
                              precise_ns ? precise_ns
                                         : sen_clock_read_precise(&engine->clock, now_ns));
}

/* Case 2; or case 3, with a `reservation` of 0, for SEN_WHILE_LIMITER_IS_FULL. */
sen_verdict_t sen_try_single_limiter(sen_engine_t *engine, struct sen_thread_cache *cache,
                                     uint64_t reservation, const sen_call_t *call, uint64_t now_ns,
                                     struct sen_entry_impl *entry, bool is_async);

/* Case 3, for the other two conditions. Both either block the call or leave it undecided. */
sen_verdict_t sen_try_cached_window_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                                          const sen_call_t *call, uint64_t now_ns,
                                          struct sen_entry_impl *entry);
sen_verdict_t sen_try_cached_deadline_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                                            const sen_call_t *call, uint64_t now_ns,
                                            struct sen_entry_impl *entry);

/*
 * In a read section. A pass ends the section, and sleeps if the call is queued. After a block, the
 * caller must call sen_finish_fast_block.
 */
SEN_INLINE sen_verdict_t sen_try_fast_path(sen_engine_t *engine, sen_resource_t *resource,
                                           struct sen_call_path *path,
                                           struct sen_thread_cache *cache, const sen_call_t *call,
                                           uint64_t now_ns, struct sen_entry_impl *entry,
                                           bool is_async)
{
    const uint64_t permit_count = sen_get_permit_count(call);
    const uint32_t version = sen_get_cache_version(&engine->nodes, resource);
    const uint64_t reservation = sen_load_relaxed(&cache->reservation);
    if (!sen_cache_is_valid(cache, now_ns, version))
        return SEN_VERDICT_UNDECIDED;
    if (!sen_reservation_covers(cache, reservation, permit_count)) {
        if (!cache->plan.has_cached_block)
            return SEN_VERDICT_UNDECIDED;
        if (cache->cached_block.condition == SEN_WHILE_NODE_IS_FULL)
            return sen_try_cached_window_block(engine, cache, call, now_ns, entry);
        if (cache->cached_block.condition == SEN_UNTIL_DEADLINE)
            return sen_try_cached_deadline_block(engine, cache, call, now_ns, entry);
        return sen_try_single_limiter(engine, cache, 0, call, now_ns, entry, is_async);
    }
    if (cache->plan.per_call_slots)
        return cache->single_limiter ? sen_try_single_limiter(engine, cache, reservation, call,
                                                              now_ns, entry, is_async)
                                     : SEN_VERDICT_UNDECIDED;
    if (!sen_cache_try_acquire(cache, reservation, permit_count))
        return SEN_VERDICT_UNDECIDED;
    sen_reset_entry(entry);
    sen_pass_reserved_call(engine, path, cache, permit_count, now_ns, 0, 0, entry);
    return SEN_PASS;
}

/* The out-of-line part of sen_finish_fast_block. */
void sen_report_fast_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                           sen_arg_t resource_name, const sen_call_t *call,
                           const struct sen_entry_impl *entry);

/* Ends the read section, and notifies any block listeners. */
SEN_INLINE void sen_finish_fast_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                                      sen_arg_t resource_name, const sen_call_t *call,
                                      const struct sen_entry_impl *entry)
{
    if (sen_load_relaxed(&engine->listeners.block_listener_count))
        sen_report_fast_block(engine, cache, resource_name, call, entry);
    else
        sen_end_read_section(cache->thread);
}

#endif
