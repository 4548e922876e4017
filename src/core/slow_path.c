/* Choosing the slots that must see a call, and running them until there is a result. */
#include "core/slow_path.h"

#include "core/fast_path.h"
#include "core/overflow.h"
#include "core/process.h"

/* A call that read the clock before a rollover counts after it. A new tick invalidates caches. */
SEN_INLINE void advance_tick(struct sen_entry_context *context)
{
    _Atomic uint64_t *latest_tick = &context->registry->latest_tick;
    const uint64_t tick = sen_get_tick(context->now_ns);
    uint64_t observed = sen_load_relaxed(latest_tick);
    while (observed < tick && !atomic_compare_exchange_weak(latest_tick, &observed, tick)) {
    }
    if (sen_unlikely(observed > tick))
        context->now_ns = (observed - 1) * SEN_TICK_NS;
}

SEN_INLINE void load_chain(struct sen_entry_context *context)
{
    struct sen_thread_cache *cache = context->cache;
    const struct sen_rule_set *rule_set;
    /* The version is read first: if a load intervenes, whatever is cached under it is invalid. */
    context->cache_version = sen_get_cache_version(context->registry, context->resource);
    context->chain = sen_load_chain(&context->request.engine->rules, context->resource, &rule_set);
    context->rule_set_generation = rule_set->generation;

    context->is_cache_valid =
        cache && sen_cache_is_valid(cache, context->now_ns, context->cache_version);
    context->is_reserved = false;
    if (context->is_cache_valid) {
        context->nodes = context->path->nodes;
        context->reservation = sen_load_relaxed(&cache->reservation);
        context->is_reserved =
            sen_reservation_covers(cache, context->reservation, context->request.permit_count);
    }
}

/* A valid cache replaces the cacheable bookkeeping, and a reservation the cacheable checks. */
SEN_INLINE void select_slots(struct sen_entry_context *context)
{
    const struct sen_slot_chain *chain = context->chain;
    const struct sen_partial_check *partial_check = context->request.partial_check;
    unsigned checking_slots =
        context->is_reserved ? context->cache->plan.per_call_slots : chain->checking_slots;
    if (sen_unlikely(partial_check))
        checking_slots &= partial_check->slots;
    if (sen_unlikely(sen_load_relaxed(&context->request.engine->is_disabled)))
        checking_slots = 0;
    context->remaining_slots =
        checking_slots |
        (chain->bookkeeping_slots & (context->is_cache_valid ? chain->uncacheable_slots : ~0U));

    context->current_slot = checking_slots & chain->uncacheable_slots;
    if (sen_unlikely(context->current_slot))
        sen_require_per_call_check(context);
}

SEN_INLINE enum sen_check_result run_attempt(struct sen_entry_context *context)
{
    sen_reset_checks(context);
    if (sen_unlikely(!context->resource)) {
        context->resource = sen_get_resource_or_overflow(
            context->request.engine, context->request.resource_name, context->now_ns);
        context->rule_set_generation = 0;
        if (!context->resource)
            return sen_block_without_rule(context, &sen_out_of_memory_block);
    }
    load_chain(context);
    select_slots(context);
    return sen_run_next_slots(context);
}

sen_verdict_t sen_run_chain(struct sen_entry_context *context)
{
    sen_engine_t *engine = context->request.engine;
    context->registry = &engine->nodes;
    context->clock = &engine->clock;
    context->precise_ns = 0;
    context->block_listener_count = sen_load_relaxed(&engine->listeners.block_listener_count);
    context->is_inspection = context->is_path_pinned = context->is_overflow_path = false;
    context->last_failed_acquire.failure_count = 0;
    sen_recover_from_fork(engine);
    advance_tick(context);

    enum sen_check_result result;
    while ((result = run_attempt(context)) == SEN_CHECK_RESTART)
        context->cache = nullptr; /* so that the node selector checks the path again */

    const bool has_passed = context->entry->flags & SEN_ENTRY_IN_FLIGHT;
    if (context->cache && !context->is_reserved &&
        (has_passed || !context->is_cache_valid || context->plan.has_cached_block))
        sen_cache_chain_result(context, has_passed);
    if (context->is_path_pinned)
        sen_unpin_path(context->path);
    sen_end_read_section(context->thread);
    if (sen_unlikely(result == SEN_CHECK_PENDING))
        return SEN_VERDICT_PENDING;

    if (sen_unlikely(!sen_event_queue_is_empty(&context->events))) {
        /* A partial check that passes has decided nothing, so its shadow events are dropped. */
        if (result == SEN_CHECK_BLOCK || has_passed)
            sen_deliver_events(&engine->listeners, &context->events);
        else
            sen_event_queue_clear(&context->events);
    }
    sen_reclaim_if_due(&engine->nodes);
    if (context->entry->wait_ns > 0)
        sen_sleep_for_entry(context->entry, &engine->clock);
    return context->verdict;
}

sen_verdict_t sen_restart_chain(struct sen_entry_context *context)
{
    const struct sen_entry_request *request = &context->request;
    context->now_ns = sen_clock_read_coarse(&request->engine->clock);
    context->thread = sen_begin_read_section();
    context->resource = request->declared_resource
                            ? request->declared_resource
                            : sen_find_resource(&request->engine->nodes, request->resource_name);
    context->path =
        context->resource ? sen_find_call_path(context->resource, &request->key) : nullptr;
    context->cache = context->path ? sen_get_thread_cache(context->path, context->thread) : nullptr;
    return sen_run_chain(context);
}
