/* The param flow slot: a separate limit for each value of one of the call's arguments. */
#include "slots/param_flow.h"

#include "core/chain/limiter_binding.h"
#include "slots/default_chain.h"
#include "slots/rule_limits.h"

static sen_token_limit_t make_limit(const sen_rule_t *rule, double count)
{
    const uint64_t duration_ns = (uint64_t)rule->duration_in_sec * SEN_NS_PER_SECOND;
    if (rule->grade == SEN_GRADE_CONCURRENCY)
        return sen_make_concurrency_limit(count);
    if (rule->control_behavior == SEN_BEHAVIOR_PACING)
        return sen_make_pacer_limit(rule, count, duration_ns);
    if (rule->stat_interval_ms)
        return sen_make_rate_limit(rule, count);
    const uint64_t refill = sen_to_uint64(count);
    return (sen_token_limit_t){
        .shape = SEN_SHAPE_BURST,
        .period_ns = duration_ns,
        .capacity = sen_min(refill + sen_to_uint64((double)rule->burst_count), SEN_MAX_PERMITS),
        .refill = refill,
    };
}

/* Returns the first item whose limit has a different shape than the rule's, or NULL. */
static const sen_param_item_t *find_mixed_algorithm_item(const sen_rule_t *rule)
{
    const sen_shape_t shape = make_limit(rule, sen_number(rule->count)).shape;
    for (size_t i = 0; i < rule->item_count; i++)
        if (make_limit(rule, sen_number(rule->items[i].count)).shape != shape)
            return &rule->items[i];
    return nullptr;
}

/* Adds a limiter for `threshold`, with an override for each item that has the same shape. */
static bool add_limiter(struct sen_compile_context *context,
                        struct sen_param_flow_instance *instance,
                        const struct sen_resolved_rule *rule, double threshold)
{
    const sen_rule_t *definition = rule->definition;
    struct sen_rule_limiter *limiter = &instance->limiters[instance->limiter_count++];
    limiter->rule = rule;
    limiter->verdict = SEN_BLOCK_PARAM;
    limiter->key_source = SEN_KEYED_BY_ARGUMENT;
    limiter->argument_index = (int64_t)sen_number(definition->param_idx);
    limiter->threshold = threshold;
    limiter->limit = make_limit(definition, threshold);
    limiter->uses_precise_clock = sen_needs_precise_clock(definition, &limiter->limit);
    limiter->max_keys = (uint32_t)definition->max_values;
    bool is_new;
    if (!sen_open_rule_limiter(limiter, context,
                               sen_hash_rule_identity(context->secret, definition), &is_new))
        return false;

    for (size_t i = 0; i < definition->item_count; i++) {
        const sen_param_item_t *item = &definition->items[i];
        const sen_token_limit_t limit = make_limit(definition, sen_number(item->count));
        if (limit.shape == limiter->limit.shape &&
            !sen_limiter_add_override(limiter, sen_arg_from_string(item->object),
                                      sen_number(item->count), limit))
            return false;
    }
    return true;
}

static bool compile_rules(struct sen_compile_context *context, void **output)
{
    size_t limiter_count = context->rules.count;
    for (size_t i = 0; i < context->rules.count; i++)
        limiter_count += find_mixed_algorithm_item(context->rules.items[i]->definition) != nullptr;
    struct sen_param_flow_instance *instance =
        calloc(1, sizeof *instance + limiter_count * sizeof(struct sen_rule_limiter));
    *output = instance;
    for (size_t i = 0; instance && i < context->rules.count; i++) {
        const struct sen_resolved_rule *rule = context->rules.items[i];
        const sen_param_item_t *item = find_mixed_algorithm_item(rule->definition);
        if (!add_limiter(context, instance, rule, sen_number(rule->definition->count)) ||
            (item && !add_limiter(context, instance, rule, sen_number(item->count))))
            return false;
    }
    return instance != nullptr;
}

static void destroy_instance(void *compiled)
{
    struct sen_param_flow_instance *instance = compiled;
    for (size_t i = 0; i < instance->limiter_count; i++)
        sen_limiter_close(&instance->limiters[i]);
}

/* Returns whichever of a rule's two limiters counts the call's value. */
static const struct sen_rule_limiter *choose_limiter(const struct sen_rule_limiter limiters[2],
                                                     struct sen_entry_context *context)
{
    const sen_arg_t value = sen_limiter_get_key(limiters, context->request.call, SEN_EMPTY_ARG);
    sen_require_per_call_check(context); /* so that neither is cached as the single limiter */
    return &limiters[value.data && sen_limiter_has_override(&limiters[1], value)];
}

static enum sen_check_result check_limiter(const struct sen_rule_limiter *limiter,
                                           struct sen_entry_context *context)
{
    sen_require_limiter_check(context, limiter);
    struct sen_limiter_binding *binding = sen_bind_call(limiter, context);
    if (!binding)
        return SEN_CHECK_PASS;
    struct sen_acquire_request request = sen_make_acquire_request(context, false);
    if (limiter->limit.shape == SEN_SHAPE_CONCURRENCY)
        request.permit_count = 1;
    const enum sen_check_result result =
        sen_check_limiter(binding, context, request, SEN_TOKEN_TAKE);
    return result == SEN_CHECK_BLOCK ? sen_block_by_limiter(binding, context) : result;
}

static enum sen_check_result check_call(const void *compiled, struct sen_entry_context *context)
{
    const struct sen_param_flow_instance *instance = compiled;
    const struct sen_rule_limiter *end = instance->limiters + instance->limiter_count;
    enum sen_check_result result = SEN_CHECK_PASS;
    for (const struct sen_rule_limiter *next = instance->limiters; next < end;) {
        const struct sen_rule_limiter *limiter = next++;
        if (!sen_is_rule_enabled(limiter->rule))
            continue;
        if (next < end && next->rule == limiter->rule) {
            limiter = choose_limiter(limiter, context);
            next++;
        }
        if (sen_merge_result(&result, check_limiter(limiter, context)))
            break;
    }
    return result;
}

const struct sen_slot_type sen_param_flow_slot = {
    .rule_kind = SEN_KIND_PARAM,
    .flags = SEN_SLOT_CACHEABLE,
    .compile = compile_rules,
    .destroy = destroy_instance,
    .on_entry = check_call,
};
