/*
 * The statistic slot wraps the checking slots. On entry it runs them, acquires what they have
 * recorded if they all pass, and counts the verdict. On exit it counts the completion, and releases
 * what the call held. The fast path makes the same counter updates inline.
 */
#include "core/chain/exit_context.h"
#include "core/node/reservation.h"
#include "core/node/thread_state.h"
#include "core/shared_state.h"
#include "slots/default_chain.h"

/* Commits all the pending acquisitions, or none. */
SEN_INLINE bool commit_pending_acquires(struct sen_entry_context *context)
{
    *context->acquires_tail = context->final_acquires;
    for (struct sen_pending_acquire *next = context->acquires; next; next = next->next) {
        if (sen_likely(next->commit(next, context)))
            continue;
        for (struct sen_pending_acquire *done = context->acquires; done != next; done = done->next)
            done->roll_back(done);
        return false;
    }
    return true;
}

static bool acquire_from_reservation(struct sen_entry_context *context)
{
    const uint64_t permit_count = context->request.permit_count;
    if (!sen_cache_try_acquire(context->cache, context->reservation, permit_count))
        return false;
    if (sen_likely(commit_pending_acquires(context)))
        return true;
    sen_refund_reserved_permits(context->cache, permit_count);
    sen_cache_release_unit(context->cache);
    return false;
}

static bool acquire_from_nodes(struct sen_entry_context *context)
{
    const struct sen_effective_limits *limits = &context->effective_limits;
    const struct sen_acquire_request request = {
        .now_ns = context->now_ns,
        .permit_count = context->request.permit_count,
        .bucket_choice = context->occupies_next_bucket ? SEN_NEXT_BUCKET : SEN_CURRENT_BUCKET,
    };
    if (!sen_pin_call_path(context) ||
        !sen_nodes_acquire_concurrency(context->nodes, limits->concurrency, request.permit_count,
                                       1))
        return false;

    uint64_t ticks[SEN_NODE_TYPE_COUNT];
    if (sen_nodes_acquire_permits(context->nodes, limits->permits, &request, ticks)) {
        if (commit_pending_acquires(context))
            return true;
        sen_nodes_refund_permits(context->nodes, ticks, request.permit_count);
    }
    sen_nodes_release_concurrency(context->nodes, 1);
    return false;
}

static void mark_in_flight(struct sen_entry_context *context)
{
    struct sen_entry_impl *entry = context->entry;
    sen_init_entry(entry, context->registry, context->path, context->request.permit_count,
                   context->now_ns);
    unsigned timing = sen_set_entry_wait(entry, context->request.call, context->wait_ns);
    if (context->is_reserved) {
        timing |= context->cache->plan.timing;
        entry->flags |= SEN_ENTRY_RESERVED;
        entry->cache = context->cache;
    } else {
        timing |= context->plan.timing;
        entry->flags |= context->nodes != context->path->nodes ? SEN_ENTRY_INBOUND_WITHOUT_NODE : 0;
        context->is_path_pinned = false; /* the entry now owns the pin */
    }
    if (timing)
        sen_set_precise_start(entry, timing, sen_get_precise_ns(context));
}

/* For a call that every check has passed. */
static SEN_NOINLINE enum sen_check_result acquire_permits(struct sen_entry_context *context)
{
    if (sen_unlikely(context->is_overflow_path))
        context->out_of_memory |=
            !sen_copy_names_to_entry(context->entry, context->request.key.names);
    if (sen_likely(!context->out_of_memory) &&
        (context->is_reserved ? acquire_from_reservation(context) : acquire_from_nodes(context))) {
        mark_in_flight(context);
        return SEN_CHECK_PASS;
    }

    sen_free_entry_allocations(context->entry);
    sen_event_queue_clear(&context->events);
    if (!context->out_of_memory)
        return SEN_CHECK_RESTART;
    sen_event_queue_init(&context->events);
    sen_reset_entry(context->entry);
    return sen_block_without_rule(context, &sen_out_of_memory_block);
}

static SEN_NOINLINE void count_shared_verdict(struct sen_entry_context *context,
                                              struct sen_shared_state *shared)
{
    const uint64_t permit_count = context->request.permit_count;
    struct sen_shared_counters *counters =
        sen_get_shared_counters(shared, context->path, context->cache, context->thread);
    sen_count_shared_entry(counters, context->entry, context->verdict, permit_count);
    if (context->is_shadow_blocked)
        sen_counters_add(&counters->counters, SEN_CONCURRENT, SEN_SHADOW_BLOCKS, permit_count);
}

SEN_INLINE void add_verdict(struct sen_counters *counters, enum sen_counter_access access,
                            const struct sen_entry_context *context)
{
    const uint64_t permit_count = context->request.permit_count;
    sen_count_verdict(counters, access, context->verdict,
                      context->entry->flags & SEN_ENTRY_RATE_LIMITED, permit_count);
    if (sen_unlikely(context->is_shadow_blocked))
        sen_counters_add(counters, access, SEN_SHADOW_BLOCKS, permit_count);
}

SEN_INLINE void count_verdict(struct sen_entry_context *context)
{
    if (context->cache)
        add_verdict(&context->cache->counters, SEN_EXCLUSIVE, context);
    else
        add_verdict(&context->path->counters, SEN_CONCURRENT, context);
    struct sen_shared_state *shared = sen_load_acquire(&context->request.engine->shared_state);
    if (sen_unlikely(shared))
        count_shared_verdict(context, shared);
}

static enum sen_check_result check_and_count(const void *, struct sen_entry_context *context)
{
    enum sen_check_result result = sen_run_next_slots(context);
    const struct sen_partial_check *partial_check = context->request.partial_check;
    if (result != SEN_CHECK_BLOCK) {
        if (sen_unlikely(partial_check) && partial_check->verdict == SEN_PASS)
            return SEN_CHECK_PASS;
        if (sen_unlikely(partial_check))
            result = sen_block_without_rule(context, partial_check);
        else if (result == SEN_CHECK_PASS || context->out_of_memory)
            result = acquire_permits(context);
    }
    if (result == SEN_CHECK_PASS || result == SEN_CHECK_BLOCK)
        count_verdict(context);
    return result;
}

static void count_completion(struct sen_exit_context *context)
{
    const struct sen_entry_impl *entry = context->entry;
    struct sen_thread_cache *cache = context->cache;
    if (cache)
        sen_count_completion(&cache->counters, SEN_EXCLUSIVE, context->outcome, entry->permit_count,
                             context->response_ns);
    else
        sen_count_completion(&entry->path->counters, SEN_CONCURRENT, context->outcome,
                             entry->permit_count, context->response_ns);
    if (!sen_is_entry_inbound(entry))
        return;
    struct sen_thread_state *state =
        cache ? cache->thread_state
              : sen_get_or_create_thread_state(entry->registry, context->thread);
    if (state)
        sen_record_inbound_response(state, context->now_ns, entry->permit_count,
                                    context->response_ns);
}

static SEN_NOINLINE void release_held_permits(struct sen_entry_impl *entry)
{
    size_t count;
    const struct sen_held_permit *permits = sen_get_held_permits(entry, &count);
    for (size_t i = 0; i < count; i++)
        if (permits[i].release)
            permits[i].release(permits[i].owner, permits[i].value);
    sen_free_entry_allocations(entry);
}

/* After this the entry's path and cache may be evicted. */
static void release_concurrency_unit(struct sen_exit_context *context)
{
    const struct sen_entry_impl *entry = context->entry;
    if (!(entry->flags & SEN_ENTRY_RESERVED)) {
        struct sen_statistic_node *buffer[SEN_NODE_TYPE_COUNT];
        const bool lacks_node = entry->flags & SEN_ENTRY_INBOUND_WITHOUT_NODE;
        sen_nodes_release_concurrency(sen_get_call_nodes(entry->path, lacks_node, buffer), 1);
        sen_unpin_path(entry->path);
    } else if (entry->cache == context->cache) {
        sen_cache_release_unit(entry->cache);
    } else {
        atomic_fetch_add_explicit(&entry->cache->foreign_exit_count, 1, memory_order_release);
    }
}

static void count_and_release(const void *, struct sen_exit_context *context)
{
    struct sen_entry_impl *entry = context->entry;
    if (sen_unlikely(entry->flags & SEN_ENTRY_SHARED_COUNTERS))
        sen_count_shared_exit(entry, context->outcome, context->response_ns);
    if (context->outcome != SEN_CANCELLED)
        count_completion(context);
    if (sen_unlikely(entry->flags & (SEN_ENTRY_HOLDS_PERMITS | SEN_ENTRY_OWNS_NAMES)))
        release_held_permits(entry);
    release_concurrency_unit(context);
}

const struct sen_slot_type sen_statistic_slot = {
    .flags = SEN_SLOT_BOOKKEEPING,
    .on_entry = check_and_count,
    .on_exit = count_and_release,
};
