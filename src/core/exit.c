/* sen_exit: measuring the response time, and running the chain's on_exit hooks. */
#include "core/chain/exit_context.h"
#include "core/node/thread_state.h"
#include "core/shared_state.h"

SEN_INLINE void measure_response(struct sen_exit_context *context)
{
    const struct sen_entry_impl *entry = context->entry;
    if (sen_likely(!(entry->flags & (SEN_ENTRY_PRECISE_END | SEN_ENTRY_CALLER_WAITS)))) {
        context->response_ns =
            sen_compute_response_ns(entry, entry->coarse_start_ns, context->now_ns);
        return;
    }
    const uint64_t end_ns = sen_get_precise_exit_ns(context);
    context->response_ns = sen_compute_response_ns(entry, entry->precise_start_ns, end_ns);
    /* A caller that exits before its wait is over has not done the work. */
    if (entry->flags & SEN_ENTRY_CALLER_WAITS && end_ns < entry->precise_start_ns + entry->wait_ns)
        context->outcome = SEN_CANCELLED;
}

SEN_INLINE void run_exit_slots(const struct sen_slot_chain *chain, unsigned slot_mask,
                               struct sen_exit_context *context)
{
    while (slot_mask) {
        const struct sen_slot_type *slot = sen_pop_slot(chain, &slot_mask);
        slot->on_exit(chain->instances[slot->rule_kind], context);
    }
}

/* A callback may exit the entry again or free it, so it is not used once the first one runs. */
static SEN_NOINLINE void run_callbacks(sen_engine_t *engine, struct sen_exit_context *context,
                                       uint32_t flags)
{
    struct sen_custom_slot_states states;
    if (flags & SEN_ENTRY_CUSTOM_SLOTS)
        states = context->entry->custom_slots;
    sen_deliver_events(&engine->listeners, &context->events);
    if (flags & SEN_ENTRY_CUSTOM_SLOTS)
        sen_load_acquire(&engine->custom_slots)
            ->run_exit(engine, &states,
                       (sen_slot_exit_t){ .outcome = context->outcome,
                                          .response_ns = context->response_ns });
}

static SEN_NOINLINE void exit_through_chain(struct sen_entry_impl *entry, sen_outcome_t outcome,
                                            uint64_t now_ns)
{
    sen_engine_t *engine = sen_get_engine(entry->registry);
    struct sen_exit_context context;
    context.entry = entry;
    context.resource = sen_get_path_resource(entry->path);
    context.clock = &engine->clock;
    context.outcome = outcome;
    context.now_ns = now_ns;
    context.precise_ns = 0;
    sen_event_queue_init(&context.events);
    measure_response(&context);

    const struct sen_rule_set *rule_set;
    context.thread = sen_begin_read_section();
    context.cache = sen_get_thread_cache(entry->path, context.thread);
    const struct sen_slot_chain *chain =
        sen_load_chain(&engine->rules, context.resource, &rule_set);
    /* The statistic slot releases the call's path, so the checking slots must use it first. */
    run_exit_slots(chain, chain->checking_exit_slots, &context);
    run_exit_slots(chain, chain->bookkeeping_exit_slots, &context);
    sen_end_read_section(context.thread);

    const uint32_t flags = entry->flags;
    entry->flags &= SEN_ENTRY_HAS_RULE;
    if (sen_unlikely(flags & SEN_ENTRY_CUSTOM_SLOTS || !sen_event_queue_is_empty(&context.events)))
        run_callbacks(engine, &context, flags);
}

/* Returns whether only the statistic slot has work to do, and only on the thread's own cache. */
SEN_INLINE bool can_exit_on_fast_path(const struct sen_entry_impl *entry, sen_outcome_t outcome)
{
    const uint32_t ignored_flags =
        SEN_ENTRY_HAS_RULE | SEN_ENTRY_PRECISE_START | SEN_ENTRY_SHARED_COUNTERS;
    return (entry->flags & ~ignored_flags) == (SEN_ENTRY_IN_FLIGHT | SEN_ENTRY_RESERVED) &&
           entry->cache->thread == sen_current_thread && outcome != SEN_CANCELLED &&
           !sen_load_relaxed(&sen_get_path_resource(entry->path)->has_exit_checks);
}

void sen_exit(sen_entry_t *public_entry, sen_outcome_t outcome)
{
    struct sen_entry_impl *entry = sen_get_entry_impl(public_entry);
    if (!sen_is_entry_in_flight(entry))
        return;
    const uint64_t now_ns = sen_clock_read_coarse(&sen_get_engine(entry->registry)->clock);
    if (!can_exit_on_fast_path(entry, outcome)) {
        exit_through_chain(entry, outcome, now_ns);
        return;
    }

    /* A call in flight keeps its cache and its path allocated, so this needs no read section. */
    struct sen_thread_cache *cache = entry->cache;
    const uint64_t response_ns = sen_compute_response_ns(entry, entry->coarse_start_ns, now_ns);
    sen_count_completion(&cache->counters, SEN_EXCLUSIVE, outcome, entry->permit_count,
                         response_ns);
    if (sen_unlikely(entry->flags & SEN_ENTRY_SHARED_COUNTERS))
        sen_count_shared_exit(entry, outcome, response_ns);
    if (entry->path->nodes[SEN_INBOUND_NODE])
        sen_record_inbound_response(cache->thread_state, now_ns, entry->permit_count, response_ns);
    entry->flags &= SEN_ENTRY_HAS_RULE;
    sen_cache_release_unit(cache);
}
