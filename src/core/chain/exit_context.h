/* The exit context: what a slot's on_exit works with. */
#ifndef SEN_CORE_CHAIN_EXIT_CONTEXT_H
#define SEN_CORE_CHAIN_EXIT_CONTEXT_H

#include "core/chain/entry_impl.h"
#include "core/chain/event_queue.h"

struct sen_exit_context {
    struct sen_entry_impl *entry;
    sen_resource_t *resource;
    struct sen_thread_record *thread;
    struct sen_thread_cache *cache; /* that of the exiting thread, or NULL */
    const struct sen_clock *clock;
    sen_outcome_t outcome;
    uint64_t now_ns;     /* coarse */
    uint64_t precise_ns; /* 0 until sen_get_precise_exit_ns has read it */
    uint64_t response_ns;
    struct sen_event_queue events;
};

SEN_INLINE uint64_t sen_get_precise_exit_ns(struct sen_exit_context *context)
{
    if (context->precise_ns == 0)
        context->precise_ns = sen_clock_read_precise(context->clock, context->now_ns);
    return context->precise_ns;
}

/* Excludes the queueing time, rounded up: timers fire on whole milliseconds. */
SEN_INLINE uint64_t sen_compute_response_ns(const struct sen_entry_impl *entry, uint64_t start_ns,
                                            uint64_t end_ns)
{
    if (sen_unlikely(entry->wait_ns))
        start_ns += sen_round_up_to_ms(entry->wait_ns) * SEN_NS_PER_MS;
    return sen_saturating_sub(end_ns, start_ns);
}

/* Reads the precise clock only if the coarse response time is close to `limit_ns` or above it. */
SEN_INLINE bool sen_is_response_slower_than(struct sen_exit_context *context, uint64_t limit_ns)
{
    const struct sen_entry_impl *entry = context->entry;
    if (!(entry->flags & SEN_ENTRY_PRECISE_START) ||
        context->response_ns + SEN_DEADLINE_MARGIN_NS < limit_ns)
        return context->response_ns > limit_ns;
    return sen_compute_response_ns(entry, entry->precise_start_ns,
                                   sen_get_precise_exit_ns(context)) > limit_ns;
}

#endif
