/* Storing the chain's result in a thread cache, and the cases that consult one limiter. */
#include "core/fast_path.h"

#include "core/chain/limiter_binding.h"
#include "core/node/reservation.h"

void sen_cache_chain_result(struct sen_entry_context *context, bool has_passed)
{
    struct sen_thread_cache *cache = context->cache;
    const bool has_reserved =
        has_passed && !context->occupies_next_bucket &&
        sen_reserve_permits(cache, &context->effective_limits, context->now_ns,
                            context->request.permit_count, &context->plan);
    if (!has_reserved) {
        if (context->is_cache_valid && !context->plan.has_cached_block)
            return;
        /* Later rules may not have been checked, so the new version must not cover old permits. */
        if (sen_load_relaxed(&cache->reservation) & SEN_RESERVED_PERMITS_MASK)
            sen_revoke_reservation(cache);
    }

    const bool is_switching = sen_load_acquire(&context->request.engine->rules.is_switching);
    cache->valid_until_ns = is_switching ? 0 : sen_get_tick(context->now_ns) * SEN_TICK_NS;
    cache->version = context->cache_version;
    cache->rule_set_generation = context->rule_set_generation;
    cache->plan = context->plan;
    cache->single_limiter = context->per_call_check_count == 1 ? context->single_limiter : nullptr;
    if (context->plan.has_cached_block) {
        cache->cached_block = context->cached_block;
        cache->cached_block.verdict = context->verdict;
    }
}

SEN_INLINE sen_verdict_t block_call(sen_engine_t *engine, struct sen_thread_cache *cache,
                                    sen_verdict_t verdict, bool is_rate_limited,
                                    uint64_t permit_count, const struct sen_rule_result *result,
                                    struct sen_entry_impl *entry)
{
    sen_reset_entry(entry);
    entry->flags = is_rate_limited ? SEN_ENTRY_RATE_LIMITED : 0;
    sen_set_deciding_rule(entry, &engine->nodes, cache->rule_set_generation, verdict, result);
    sen_count_verdict(&cache->counters, SEN_EXCLUSIVE, verdict, is_rate_limited, permit_count);
    return verdict;
}

void sen_report_fast_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                           sen_arg_t resource_name, const sen_call_t *call,
                           const struct sen_entry_impl *entry)
{
    const sen_rule_t *definition = entry->deciding_rule.rule->definition;
    struct sen_event event;
    event.type = SEN_BLOCK_EVENT;
    event.block = (sen_block_event_t){
        .verdict = entry->deciding_rule.verdict,
        .rule = definition,
        .resource = resource_name,
        .origin = sen_make_path_key(&engine->nodes, call).names[SEN_ORIGIN_NODE],
        .detail = cache->plan.has_cached_block
                      ? sen_arg_from_string(cache->cached_block.detail)
                      : sen_limiter_get_key(cache->single_limiter, call, SEN_EMPTY_ARG),
        .count = sen_get_permit_count(call),
        .retry_after_ms = entry->retry_after_ms,
    };
    sen_retain_rule(definition);
    sen_end_read_section(cache->thread);
    sen_notify_listeners(&engine->listeners, &event);
    sen_release_rule(definition);
}

sen_verdict_t sen_try_cached_window_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                                          const sen_call_t *call, uint64_t now_ns,
                                          struct sen_entry_impl *entry)
{
    const struct sen_cached_block *block = &cache->cached_block;
    const sen_atomic_pair_t *leap_array = block->node->leap_array;
    const sen_token_limit_t limit = sen_make_node_limit(block->capacity);
    const struct sen_acquire_request request = { .now_ns = now_ns,
                                                 .permit_count = sen_get_permit_count(call) };
    struct sen_rule_result result = { .rule = block->rule, .threshold = block->threshold };
    if (call->prioritized || request.permit_count > sen_max(1, limit.capacity) ||
        atomic_load(&block->node->permit_reservation_count) != 0 ||
        sen_leap_array_evaluate(leap_array, &limit, sen_pair_load(leap_array), &request,
                                &result.answer))
        return SEN_VERDICT_UNDECIDED;
    sen_add_clock_lag(&engine->clock, 2 * SEN_TICK_NS, &result.answer);
    return block_call(engine, cache, block->verdict, false, request.permit_count, &result, entry);
}

sen_verdict_t sen_try_cached_deadline_block(sen_engine_t *engine, struct sen_thread_cache *cache,
                                            const sen_call_t *call, uint64_t now_ns,
                                            struct sen_entry_impl *entry)
{
    const struct sen_cached_block *block = &cache->cached_block;
    if (now_ns + SEN_DEADLINE_MARGIN_NS >= block->deadline_ns)
        return SEN_VERDICT_UNDECIDED;
    const uint64_t wait_ns = block->deadline_ns - now_ns;
    const struct sen_rule_result result = { block->rule,
                                            block->threshold,
                                            { .wait_ns = wait_ns, .reset_ns = wait_ns } };
    return block_call(engine, cache, block->verdict, false, sen_get_permit_count(call), &result,
                      entry);
}

static SEN_NOINLINE sen_verdict_t block_by_limiter(sen_engine_t *engine,
                                                   struct sen_thread_cache *cache,
                                                   struct sen_limiter_binding *binding,
                                                   struct sen_entry_impl *entry)
{
    const struct sen_rule_limiter *limiter = binding->limiter;
    const uint64_t permit_count = binding->request.permit_count;
    if (!limiter->uses_precise_clock)
        sen_add_clock_lag(&engine->clock, sen_get_limit_span_ns(binding->limit),
                          &binding->result.answer);
    sen_count_key_block(binding, permit_count);
    return block_call(engine, cache, limiter->verdict, limiter->counts_rate_limited, permit_count,
                      &binding->result, entry);
}

/* Assigned field by field: GCC copies a struct with loads too wide for store forwarding. */
SEN_INLINE void set_request(struct sen_limiter_binding *binding, const sen_call_t *call,
                            uint64_t now_ns)
{
    binding->request.now_ns = now_ns;
    binding->request.permit_count = sen_get_permit_count(call);
    binding->request.max_wait_ns = sen_get_max_wait_ns(call);
    binding->request.bucket_choice = SEN_CURRENT_BUCKET;
    binding->result.answer.wait_ns = 0;
    /* sen_entry_explain can query the limiter later, unless that needs the call's arguments. */
    binding->request.skip_details = binding->limiter->key_source != SEN_KEYED_BY_ARGUMENT;
}

sen_verdict_t sen_try_single_limiter(sen_engine_t *engine, struct sen_thread_cache *cache,
                                     uint64_t reservation, const sen_call_t *call, uint64_t now_ns,
                                     struct sen_entry_impl *entry, bool is_async)
{
    const struct sen_rule_limiter *limiter = cache->single_limiter;
    sen_arg_t key = SEN_EMPTY_ARG;
    if (limiter->key_source != SEN_UNKEYED) {
        key = limiter->key_source == SEN_KEYED_BY_ORIGIN
                  ? sen_get_path_name(cache->path, SEN_ORIGIN_NODE)
                  : sen_limiter_get_key(limiter, call, SEN_EMPTY_ARG);
        /* Keys that come and go leave memory to reclaim, which only the slow path does. */
        if (!key.data || key.size > SEN_MAX_KEY_SIZE ||
            sen_retire_list_is_due(&engine->nodes.retire_list))
            return SEN_VERDICT_UNDECIDED;
    }
    if (call->prioritized)
        return SEN_VERDICT_UNDECIDED;

    struct sen_limiter_binding binding;
    const uint64_t precise_ns =
        limiter->uses_precise_clock ? sen_clock_read_precise(&engine->clock, now_ns) : 0;
    sen_bind_key(&binding, limiter, key, now_ns);
    set_request(&binding, call, limiter->uses_precise_clock ? precise_ns : now_ns);

    /* The local `apply` is inlined. Only a remote limiter has a cached block, and so peeks. */
    const sen_token_result_t result =
        limiter->ops == &sen_local_limiter_ops
            ? sen_apply_locally(&binding, SEN_TOKEN_TAKE)
            : limiter->ops->apply(&binding, reservation ? SEN_TOKEN_TAKE : SEN_TOKEN_PEEK,
                                  !call->no_sleep || is_async);
    if (result == SEN_TOKEN_REFUSED)
        return block_by_limiter(engine, cache, &binding, entry);
    if (result != SEN_TOKEN_GRANTED || !reservation)
        return SEN_VERDICT_UNDECIDED;
    if (!sen_cache_try_acquire(cache, reservation, binding.request.permit_count)) {
        limiter->ops->apply(&binding, SEN_TOKEN_REFUND, false);
        return SEN_VERDICT_UNDECIDED;
    }

    const uint64_t wait_ns = binding.result.answer.wait_ns;
    sen_reset_entry(entry);
    if (wait_ns > 0 || !binding.request.skip_details)
        sen_set_deciding_rule(entry, &engine->nodes, cache->rule_set_generation, SEN_PASS,
                              &binding.result);
    sen_pass_reserved_call(engine, cache->path, cache, binding.request.permit_count, now_ns,
                           precise_ns, sen_set_entry_wait(entry, call, wait_ns), entry);
    if (wait_ns > 0)
        sen_sleep_for_entry(entry, &engine->clock);
    return SEN_PASS;
}
