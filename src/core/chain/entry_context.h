/*
 * The entry context: what the slots work with while they decide one call.
 *
 * A decision has two phases. First each checking slot checks the call without changing any limiter.
 * It calls sen_block_call to block it, and otherwise records what a pass will need: effective
 * limits on the call's nodes (node_check.h), and pending acquisitions from its own state
 * (limiter_binding.h, or sen_add_pending_acquire). Then the statistic slot acquires all of that. If
 * a concurrent call got there first, it rolls back and the chain restarts.
 */
#ifndef SEN_CORE_CHAIN_ENTRY_CONTEXT_H
#define SEN_CORE_CHAIN_ENTRY_CONTEXT_H

#include "core/chain/entry_impl.h"
#include "core/chain/event_queue.h"
#include "core/chain/slot_chain.h"

/* Runs only some checking slots and acquires nothing. */
struct sen_partial_check {
    unsigned slots;
    sen_verdict_t verdict; /* the call's verdict if those slots pass it */
    uint32_t retry_after_ms;
    const char *detail; /* for listeners */
};

/* Blocks a call for which memory ran out. */
extern const struct sen_partial_check sen_out_of_memory_block;

/* A call before any slot has seen it. It stays valid outside a read section. */
struct sen_entry_request {
    sen_engine_t *engine;
    const sen_call_t *call; /* never NULL */
    sen_arg_t resource_name;
    sen_resource_t *declared_resource; /* NULL if the resource is to be found by name */
    uint64_t permit_count;
    struct sen_call_path_key key;
    const struct sen_partial_check *partial_check; /* NULL for a complete decision */
    struct sen_pending_entry *pending_entry;       /* NULL until the call waits for a backend */
    bool is_async;                                 /* from sen_entry_async */
};

/* A slot embeds this in its own record of something that a pass must acquire. */
struct sen_pending_acquire {
    /* Returns false if the call lost a race, or if it sets out_of_memory. */
    bool (*commit)(struct sen_pending_acquire *acquire, struct sen_entry_context *context);
    void (*roll_back)(struct sen_pending_acquire *acquire);
    struct sen_pending_acquire *next;
};

/* A backend's result for an acquisition that failed. The next check uses it in place of a peek. */
struct sen_failed_acquire {
    uint32_t failure_count; /* the other fields are set only if this is not 0 */
    uint64_t counter_hash;
    sen_token_result_t result;
    sen_token_answer_t answer;
};

struct sen_entry_context {
    struct sen_entry_request request;
    struct sen_entry_impl *entry;
    struct sen_node_registry *registry;
    const struct sen_clock *clock;
    struct sen_thread_record *thread;
    uint64_t now_ns;     /* coarse */
    uint64_t precise_ns; /* 0 until sen_get_precise_ns has read it */
    uint32_t block_listener_count;
    bool is_inspection; /* there is no call: sen_entry_explain is asking what remains */

    /* Set by the core before each run of the chain. */
    sen_resource_t *resource;
    const struct sen_slot_chain *chain;
    uint32_t rule_set_generation;
    uint32_t cache_version;
    uint64_t reservation; /* of `cache`, if is_reserved */
    bool is_cache_valid;
    bool is_reserved; /* the reservation covers the call, so every effective limit is satisfied */
    unsigned remaining_slots;
    unsigned current_slot; /* its bit */

    /* Set by the node selector and the cluster builder. */
    struct sen_call_path *path;
    struct sen_thread_cache *cache; /* may be NULL, and then the path is pinned */
    struct sen_statistic_node *const *nodes;
    struct sen_statistic_node *node_buffer[SEN_NODE_TYPE_COUNT];
    bool is_path_pinned;
    bool is_overflow_path; /* there was no capacity for the call's own path */

    /* Set by the checking slots. */
    sen_verdict_t verdict;
    uint64_t wait_ns;
    bool occupies_next_bucket;
    bool is_shadow_blocked;  /* a shadow rule would have blocked the call */
    bool out_of_memory;      /* the call will be blocked */
    bool has_stateful_check; /* one that could block a later call, so a later block is not cached */
    uint32_t per_call_check_count;
    struct sen_check_plan plan;
    /* The last per-call check, if it can be cached. Set only if per_call_check_count is not 0. */
    const struct sen_rule_limiter *single_limiter;
    bool is_first_stateful;               /* no stateful check preceded single_limiter */
    struct sen_cached_block cached_block; /* set if plan.has_cached_block */
    struct sen_pending_acquire *acquires, **acquires_tail;
    struct sen_pending_acquire *final_acquires; /* those that are not SEN_REFUNDABLE */
    struct sen_backend_request *backend_requests;
    struct sen_effective_limits effective_limits;
    struct sen_failed_acquire last_failed_acquire;
    struct sen_event_queue events;
};

/* Pins the call's path unless it is pinned already. Returns false if it is being evicted. */
SEN_INLINE bool sen_pin_call_path(struct sen_entry_context *context)
{
    context->is_path_pinned = context->is_path_pinned || sen_pin_path(context->path);
    return context->is_path_pinned;
}

static inline void sen_drop_call_path(struct sen_entry_context *context)
{
    if (context->path && context->is_path_pinned)
        sen_unpin_path(context->path);
    context->is_path_pinned = context->is_overflow_path = false;
    context->path = nullptr;
    context->cache = nullptr;
}

/* Clears what the checking slots set. */
SEN_INLINE void sen_reset_checks(struct sen_entry_context *context)
{
    context->verdict = SEN_PASS;
    context->wait_ns = 0;
    context->occupies_next_bucket = context->is_shadow_blocked = false;
    context->out_of_memory = context->has_stateful_check = false;
    context->per_call_check_count = 0;
    context->plan = (struct sen_check_plan){ 0 };
    context->acquires = context->final_acquires = nullptr;
    context->acquires_tail = &context->acquires;
    context->backend_requests = nullptr;
    memset(&context->effective_limits, 0xff, sizeof context->effective_limits);
    sen_event_queue_init(&context->events);
    sen_reset_entry(context->entry);
}

/*
 * Runs remaining_slots in order, until one blocks or restarts the call. As with Sentinel's
 * fireEntry, a slot may call this to run the slots after it, and then act on their result.
 */
SEN_INLINE enum sen_check_result sen_run_next_slots(struct sen_entry_context *context)
{
    const struct sen_slot_chain *chain = context->chain;
    enum sen_check_result result = SEN_CHECK_PASS;
    while (result < SEN_CHECK_BLOCK && context->remaining_slots) {
        context->current_slot = context->remaining_slots & -context->remaining_slots;
        const struct sen_slot_type *slot = sen_pop_slot(chain, &context->remaining_slots);
        const enum sen_check_result next =
            slot->on_entry(chain->instances[slot->rule_kind], context);
        result = next > result ? next : result;
    }
    return result;
}

/* Adds one rule's result to a slot's `*result`. Returns whether the slot must now return it. */
SEN_INLINE bool sen_merge_result(enum sen_check_result *result, enum sen_check_result rule_result)
{
    *result = rule_result > *result ? rule_result : *result;
    return *result >= SEN_CHECK_BLOCK;
}

/*
 * Records that `result->rule` blocks the call with `verdict`, and queues the listeners' event.
 * Returns SEN_CHECK_BLOCK; or SEN_CHECK_PASS for a shadow rule or an inspection. `detail` is for
 * the event. If the check has also set cached_block, `detail` must be a static string.
 */
enum sen_check_result sen_block_call(struct sen_entry_context *context, sen_verdict_t verdict,
                                     const struct sen_rule_result *result, sen_arg_t detail);

/* Blocks the call with the verdict of `block`. */
enum sen_check_result sen_block_without_rule(struct sen_entry_context *context,
                                             const struct sen_partial_check *block);

/* Records that a rule passes the call, with any wait that it imposes. */
void sen_record_rule_pass(struct sen_entry_context *context, const struct sen_rule_result *result);

/* For a cacheable slot: this result can change from call to call, so the slot must see each one. */
SEN_INLINE void sen_require_per_call_check(struct sen_entry_context *context)
{
    context->plan.per_call_slots |= (sen_slot_mask_t)context->current_slot;
    context->per_call_check_count++;
    context->single_limiter = nullptr;
    context->has_stateful_check = true;
}

/* Returns memory that lasts for this run of the chain. If it returns NULL, the call is blocked. */
SEN_INLINE void *sen_alloc_for_call(struct sen_entry_context *context, size_t size)
{
    void *memory = sen_arena_alloc(&context->events.arena, size);
    context->out_of_memory |= !memory;
    return memory;
}

/* Acquisitions are committed in this order, so that a lost race can usually be rolled back. */
enum sen_acquire_order { SEN_REFUNDABLE, SEN_SOMETIMES_REFUNDABLE, SEN_NOT_REFUNDABLE };

SEN_INLINE void sen_add_pending_acquire(struct sen_entry_context *context,
                                        struct sen_pending_acquire *acquire,
                                        enum sen_acquire_order order)
{
    struct sen_pending_acquire **link =
        order == SEN_REFUNDABLE ? context->acquires_tail : &context->final_acquires;
    while (order == SEN_NOT_REFUNDABLE && *link)
        link = &(*link)->next;
    acquire->next = *link;
    *link = acquire;
    if (order == SEN_REFUNDABLE)
        context->acquires_tail = &acquire->next;
}

SEN_INLINE uint64_t sen_get_precise_ns(struct sen_entry_context *context)
{
    if (context->precise_ns == 0)
        context->precise_ns = sen_clock_read_precise(context->clock, context->now_ns);
    return context->precise_ns;
}

SEN_INLINE uint64_t sen_get_permit_count(const sen_call_t *call)
{
    return call->count ? sen_min(call->count, SEN_MAX_PERMITS) : 1;
}

SEN_INLINE uint64_t sen_get_max_wait_ns(const sen_call_t *call)
{
    return call->max_wait_ns ? call->max_wait_ns : SEN_NEVER;
}

/* With `may_occupy`, a prioritized call may wait for the next bucket of a window. */
SEN_INLINE struct sen_acquire_request
sen_make_acquire_request(const struct sen_entry_context *context, bool may_occupy)
{
    const sen_call_t *call = context->request.call;
    return (struct sen_acquire_request){
        .now_ns = context->now_ns,
        .permit_count = context->request.permit_count,
        .max_wait_ns = sen_get_max_wait_ns(call),
        .bucket_choice =
            may_occupy && call->prioritized ? SEN_CURRENT_OR_NEXT_BUCKET : SEN_CURRENT_BUCKET,
    };
}

/*
 * Extends a retry time that was computed on the coarse clock by that clock's lag. It need not
 * exceed a `span_ns` of whole seconds: the clock's step divides a second, so both ends lag equally.
 */
SEN_INLINE void sen_add_clock_lag(const struct sen_clock *clock, uint64_t span_ns,
                                  sen_token_answer_t *answer)
{
    if (answer->wait_ns == SEN_NEVER || clock->read_ns)
        return;
    const bool is_capped = answer->wait_ns <= span_ns && span_ns % SEN_NS_PER_SECOND == 0;
    answer->wait_ns = sen_min(answer->wait_ns + SEN_COARSE_LAG_NS, is_capped ? span_ns : SEN_NEVER);
}

/* Corrects an answer from the coarse clock. A queued call has already waited for the lag. */
SEN_INLINE void sen_correct_for_clock_lag(struct sen_entry_context *context, bool granted,
                                          uint64_t span_ns, sen_token_answer_t *answer)
{
    if (!granted) {
        sen_add_clock_lag(context->clock, span_ns, answer);
    } else if (answer->wait_ns > 0) {
        const uint64_t lag_ns = sen_saturating_sub(sen_get_precise_ns(context), context->now_ns);
        answer->wait_ns = sen_max(1, sen_saturating_sub(answer->wait_ns, lag_ns));
    }
}

#endif
