/* Recording the results of rules in an entry context. */
#include "core/chain/entry_context.h"

const struct sen_partial_check sen_out_of_memory_block = { .verdict = SEN_BLOCK_SYSTEM,
                                                           .retry_after_ms = 1000,
                                                           .detail = "memory" };

static SEN_NOINLINE void enqueue_block(struct sen_entry_context *context, sen_verdict_t verdict,
                                       const struct sen_rule_result *result, sen_arg_t detail)
{
    const sen_rule_t *definition = result->rule ? result->rule->definition : nullptr;
    const sen_block_event_t event = {
        .verdict = verdict,
        .shadow = definition && definition->shadow,
        .rule = definition,
        .resource = context->request.resource_name,
        .origin = context->request.key.names[SEN_ORIGIN_NODE],
        .detail = detail,
        .count = context->request.permit_count,
        .retry_after_ms = sen_compute_retry_after_ms(result->answer.wait_ns),
    };
    sen_enqueue_block_event(&context->events, &event);
}

/* The inspected call has passed, so a limit that is now exceeded simply has no permits left. */
static SEN_NOINLINE void record_exhausted_limit(struct sen_entry_context *context,
                                                const struct sen_rule_result *result)
{
    const struct sen_rule_result exhausted = { .rule = result->rule,
                                               .threshold = result->threshold,
                                               .answer.reset_ns = result->answer.reset_ns };
    if (result->answer.reset_ns > 0)
        sen_record_rule_pass(context, &exhausted);
}

enum sen_check_result sen_block_call(struct sen_entry_context *context, sen_verdict_t verdict,
                                     const struct sen_rule_result *result, sen_arg_t detail)
{
    if (sen_unlikely(context->is_inspection)) {
        record_exhausted_limit(context, result);
        return SEN_CHECK_PASS;
    }
    if (sen_unlikely(context->block_listener_count > 0))
        enqueue_block(context, verdict, result, detail);
    if (result->rule && result->rule->definition->shadow) {
        context->is_shadow_blocked = true;
        sen_require_per_call_check(context);
        return SEN_CHECK_PASS;
    }
    sen_set_deciding_rule(context->entry, context->registry, context->rule_set_generation, verdict,
                          result);
    context->verdict = verdict;
    context->cached_block.detail = detail.data;
    return SEN_CHECK_BLOCK;
}

enum sen_check_result sen_block_without_rule(struct sen_entry_context *context,
                                             const struct sen_partial_check *block)
{
    const uint64_t wait_ns = block->retry_after_ms == SEN_RETRY_NEVER
                                 ? SEN_NEVER
                                 : block->retry_after_ms * SEN_NS_PER_MS;
    return sen_block_call(context, block->verdict,
                          &(struct sen_rule_result){ .answer.wait_ns = wait_ns },
                          sen_arg_from_string(block->detail));
}

void sen_record_rule_pass(struct sen_entry_context *context, const struct sen_rule_result *result)
{
    if (result->rule->definition->shadow)
        return;
    const struct sen_deciding_rule *current = &context->entry->deciding_rule;
    const bool has_longest_wait = result->answer.wait_ns > context->wait_ns;
    if (has_longest_wait)
        context->wait_ns = result->answer.wait_ns;
    if (has_longest_wait || !(context->entry->flags & SEN_ENTRY_HAS_RULE) ||
        (!current->has_wait && result->answer.remaining < current->remaining))
        sen_set_deciding_rule(context->entry, context->registry, context->rule_set_generation,
                              SEN_PASS, result);
}
