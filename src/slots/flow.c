/* The flow slot: limits on the rate of calls, and on the number of calls in flight. */
#include "slots/flow.h"

#include "core/chain/active_rules.h"
#include "core/chain/node_check.h"
#include "core/node/reservation.h"
#include "limit/gauge.h"
#include "slots/default_chain.h"

SEN_INLINE bool matches_entrance(const struct sen_flow_rule *flow, sen_arg_t entrance)
{
    return flow->node_type != SEN_ENTRANCE_NODE ||
           sen_bytes_equal(entrance, flow->rule->definition->ref_resource, flow->entrance_length);
}

/* Returns the first rule that names `origin`, or NULL. */
SEN_INLINE const struct sen_flow_rule *find_origin_rule(const struct sen_flow_instance *instance,
                                                        const sen_resource_t *resource,
                                                        sen_arg_t origin)
{
    if (instance->one_origin_count == 0)
        return nullptr;
    const uint64_t hash = sen_hash_bytes(&resource->registry->secret, origin);
    size_t low = 0;
    for (size_t high = instance->one_origin_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (instance->rules[middle].origin_hash < hash)
            low = middle + 1;
        else
            high = middle;
    }
    const struct sen_flow_rule *flow = &instance->rules[low];
    return low < instance->one_origin_count &&
                   sen_bytes_equal(origin, flow->rule->definition->limit_app, flow->origin_length)
               ? flow
               : nullptr;
}

/* `origin_rule` is the result of find_origin_rule for the call. */
SEN_INLINE bool applies_to_origin(const struct sen_flow_rule *flow,
                                  const struct sen_flow_rule *origin_rule)
{
    if (flow->origins == SEN_ONE_ORIGIN)
        return origin_rule && flow->origin_hash == origin_rule->origin_hash;
    return flow->origins == SEN_ALL_ORIGINS || !origin_rule || !origin_rule->exempts_from_other;
}

SEN_INLINE struct sen_node_ref get_rule_node(const struct sen_flow_rule *flow,
                                             const struct sen_entry_context *context)
{
    if (flow->reads_other_resource)
        return (struct sen_node_ref){ &flow->rule->related_resource->node, SEN_RESOURCE_NODE };
    return sen_get_call_node(context, flow->node_type);
}

static SEN_NOINLINE bool check_concurrency(const struct sen_flow_rule *flow,
                                           struct sen_entry_context *context,
                                           struct sen_rule_result *result)
{
    const struct sen_node_ref target = get_rule_node(flow, context);
    uint64_t required_units = context->request.permit_count;
    /* The node of unnamed callers does not count those that entered before it existed. */
    if (target.type < SEN_NAMED_NODE_TYPE_COUNT &&
        context->request.key.names[target.type].size == 0) {
        const uint64_t presplit_count =
            sen_count_presplit_in_flight(context->resource, target.type);
        if (presplit_count > 0)
            sen_require_per_call_check(context);
        required_units += presplit_count;
    }
    if (sen_check_node_concurrency(context, target, flow->capacity, required_units, result))
        return true;
    if (context->request.permit_count <= flow->capacity)
        result->answer.wait_ns = SEN_GAUGE_RETRY_NS;
    return false;
}

SEN_INLINE enum sen_check_result check_node(const struct sen_flow_rule *flow,
                                            struct sen_entry_context *context)
{
    struct sen_rule_result result;
    result.rule = flow->rule;
    result.threshold = sen_number(flow->rule->definition->count);
    const bool granted = flow->limits_concurrency
                             ? check_concurrency(flow, context, &result)
                             : sen_check_node_permits(context, get_rule_node(flow, context),
                                                      flow->capacity, true, &result);
    return granted ? SEN_CHECK_PASS
                   : sen_block_call(context, SEN_BLOCK_FLOW, &result, SEN_EMPTY_ARG);
}

/* Returns NULL if a concurrent reload has removed the rule. */
static const struct sen_rule_limiter *find_related_limiter(const struct sen_flow_rule *flow)
{
    sen_resource_t *related = flow->rule->related_resource;
    const struct sen_flow_instance *instance = sen_get_slot_instance(related, SEN_KIND_FLOW);
    const uint64_t identity =
        sen_hash_count_only_identity(&related->registry->secret, flow->rule->definition);
    for (size_t i = 0; instance && i < instance->count_only_count; i++) {
        const struct sen_count_only_limiter *candidate = &instance->count_only_limiters[i];
        if (!candidate->flow && candidate->identity == identity)
            return candidate->limiter;
    }
    return nullptr;
}

static SEN_NOINLINE enum sen_check_result check_related_limiter(const struct sen_flow_rule *flow,
                                                                struct sen_entry_context *context)
{
    const struct sen_rule_limiter *limiter = find_related_limiter(flow);
    struct sen_limiter_binding *binding = limiter ? sen_bind_call(limiter, context) : nullptr;
    if (!binding)
        return SEN_CHECK_PASS;
    sen_adjust_limit(binding)->capacity = flow->capacity;
    binding->result.rule = flow->rule;
    binding->result.threshold = sen_number(flow->rule->definition->count);
    const enum sen_check_result result = sen_check_limiter(
        binding, context, sen_make_acquire_request(context, true), SEN_TOKEN_PEEK);
    return result == SEN_CHECK_BLOCK
               ? sen_block_call(context, SEN_BLOCK_FLOW, &binding->result, SEN_EMPTY_ARG)
               : result;
}

/* Lowers the binding's limit to the current rate of its warm-up curve. */
static void apply_warm_up(const struct sen_flow_rule *flow, struct sen_entry_context *context,
                          struct sen_limiter_binding *binding)
{
    const struct sen_rule_limiter *limiter = flow->limiter;
    sen_atomic_pair_t *state = sen_get_warm_up_state(binding);
    const uint64_t now_ns = context->now_ns;
    if (sen_warm_up_is_stale(state, now_ns)) {
        const struct sen_node_ref target = get_rule_node(flow, context);
        const uint64_t first_tick = sen_get_tick(now_ns - now_ns % SEN_NS_PER_SECOND);
        const uint64_t local_count =
            sen_count_node_passes(target.node, target.type, first_tick - 2) +
            sen_count_node_passes(target.node, target.type, first_tick - 1);
        sen_warm_up_update(state, &limiter->warm_up_curve, now_ns,
                           limiter->ops->count_passes(binding, now_ns, local_count));
    }
    const double rate = sen_warm_up_get_rate(state, &limiter->warm_up_curve);
    binding->result.threshold = rate;
    if (limiter->limit.shape == SEN_SHAPE_PACER)
        sen_adjust_limit(binding)->rate = rate;
    else
        sen_adjust_limit(binding)->capacity = (uint64_t)rate;
}

static SEN_NOINLINE enum sen_check_result check_limiter(const struct sen_flow_rule *flow,
                                                        struct sen_entry_context *context)
{
    const struct sen_rule_limiter *limiter = flow->limiter;
    if (flow->counter == SEN_COUNTED_IN_LIMITER)
        sen_require_limiter_check(context, limiter);
    struct sen_limiter_binding *binding = sen_bind_call(limiter, context);
    if (!binding)
        return SEN_CHECK_PASS;
    if (limiter->has_warm_up)
        apply_warm_up(flow, context, binding);

    if (flow->counter == SEN_COUNTED_IN_LIMITER) {
        const enum sen_check_result result = sen_check_limiter(
            binding, context, sen_make_acquire_request(context, !limiter->has_warm_up),
            SEN_TOKEN_TAKE);
        if (result != SEN_CHECK_BLOCK)
            return result;
    } else if (sen_check_node_permits(context, get_rule_node(flow, context),
                                      binding->limit->capacity, false, &binding->result)) {
        return SEN_CHECK_PASS;
    }

    /* A call that is too large for a cold service may fit once it is warmer. */
    if (limiter->has_warm_up && binding->result.answer.wait_ns == SEN_NEVER &&
        context->request.permit_count <= flow->capacity)
        binding->result.answer.wait_ns = SEN_NS_PER_SECOND;
    return sen_block_by_limiter(binding, context);
}

SEN_INLINE enum sen_check_result check_rule(const struct sen_flow_rule *flow,
                                            struct sen_entry_context *context)
{
    if (!sen_is_rule_enabled(flow->rule) ||
        !matches_entrance(flow, context->request.key.names[SEN_ENTRANCE_NODE]))
        return SEN_CHECK_PASS;
    /* Unchecked calls can fill the counter at any time, so no reservation satisfies such a rule. */
    if (flow->counts_unchecked_calls)
        sen_require_per_call_check(context);
    else if (context->is_reserved && flow->counter == SEN_COUNTED_IN_NODE &&
             !flow->limits_concurrency)
        return SEN_CHECK_PASS;

    if (flow->counter == SEN_COUNTED_IN_RELATED_LIMITER)
        return check_related_limiter(flow, context);
    return flow->limiter ? check_limiter(flow, context) : check_node(flow, context);
}

static SEN_NOINLINE void charge_count_only_limiters(const struct sen_flow_instance *instance,
                                                    const struct sen_flow_rule *origin_rule,
                                                    struct sen_entry_context *context)
{
    const sen_arg_t entrance = context->request.key.names[SEN_ENTRANCE_NODE];
    for (size_t i = 0; i < instance->count_only_count; i++) {
        const struct sen_flow_rule *flow = instance->count_only_limiters[i].flow;
        const struct sen_rule_limiter *limiter = instance->count_only_limiters[i].limiter;
        if (!sen_is_rule_enabled(limiter->rule) ||
            (flow && (applies_to_origin(flow, origin_rule) || !matches_entrance(flow, entrance))))
            continue;
        sen_require_per_call_check(context);
        struct sen_limiter_binding *binding = sen_bind_call(limiter, context);
        if (binding)
            sen_check_limiter(binding, context, sen_make_acquire_request(context, false),
                              SEN_TOKEN_CHARGE);
    }
}

static enum sen_check_result check_call(const void *compiled, struct sen_entry_context *context)
{
    const struct sen_flow_instance *instance = compiled;
    const struct sen_flow_rule *origin_rule =
        find_origin_rule(instance, context->resource, context->request.key.names[SEN_ORIGIN_NODE]);
    const struct sen_flow_rule *general_rules = instance->rules + instance->one_origin_count;
    enum sen_check_result result = SEN_CHECK_PASS;

    for (const struct sen_flow_rule *flow = origin_rule ? origin_rule : general_rules;
         flow < instance->rules + instance->rule_count; flow++) {
        if (applies_to_origin(flow, origin_rule)) {
            if (sen_merge_result(&result, check_rule(flow, context)))
                return result;
        } else if (flow < general_rules) {
            flow = general_rules - 1; /* skips the rules of the other named origins */
        }
    }
    if (instance->count_only_count > 0)
        charge_count_only_limiters(instance, origin_rule, context);
    return result;
}

static const char *get_related_resource(const sen_rule_t *rule)
{
    return rule->strategy == SEN_STRATEGY_RELATE ? rule->ref_resource : nullptr;
}

static bool has_rule_for_name(const void *compiled, const sen_resource_t *resource,
                              enum sen_node_type type, sen_arg_t name)
{
    const struct sen_flow_instance *instance = compiled;
    if (type == SEN_ORIGIN_NODE)
        return find_origin_rule(instance, resource, name) != nullptr;
    for (size_t i = 0; i < instance->rule_count; i++)
        if (instance->rules[i].node_type == SEN_ENTRANCE_NODE &&
            matches_entrance(&instance->rules[i], name))
            return true;
    return false;
}

const struct sen_slot_type sen_flow_slot = {
    .rule_kind = SEN_KIND_FLOW,
    .flags = SEN_SLOT_CACHEABLE,
    .compile = sen_compile_flow_rules,
    .destroy = sen_destroy_flow_instance,
    .on_entry = check_call,
    .get_related_resource = get_related_resource,
    .has_rule_for_name = has_rule_for_name,
};
