/* Compiling flow rules: which calls each applies to, what it counts, and where. */
#include "core/node/reservation.h"
#include "slots/flow.h"
#include "slots/rule_limits.h"

/* Java Sentinel's name, which its dashboard shows, for the entrance of calls that have none. */
#define DEFAULT_ENTRANCE "sentinel_default_context"

static bool has_warm_up(const sen_rule_t *rule)
{
    return rule->grade == SEN_GRADE_QPS && sen_number(rule->count) >= 1 &&
           (rule->control_behavior == SEN_BEHAVIOR_WARM_UP ||
            rule->control_behavior == SEN_BEHAVIOR_WARM_UP_PACING);
}

static sen_token_limit_t make_limit(const sen_rule_t *rule)
{
    const double count = sen_number(rule->count);
    const sen_token_bucket_t *bucket = &rule->token_bucket;
    if (bucket->fill_interval_ns)
        return (sen_token_limit_t){ .shape = SEN_SHAPE_BUCKET,
                                    .period_ns = (uint64_t)bucket->fill_interval_ns,
                                    .capacity = sen_to_uint64((double)bucket->max_tokens),
                                    .refill = (uint64_t)bucket->tokens_per_fill };
    if (rule->grade == SEN_GRADE_CONCURRENCY)
        return sen_make_concurrency_limit(count);
    if (rule->control_behavior == SEN_BEHAVIOR_PACING ||
        rule->control_behavior == SEN_BEHAVIOR_WARM_UP_PACING)
        return sen_make_pacer_limit(rule, count, (uint64_t)rule->stat_interval_ms * SEN_NS_PER_MS);
    return sen_make_rate_limit(rule, count);
}

/* Returns whether the limiter only counts passes or calls in flight, as a node does. */
static bool is_plain_counter(const sen_token_limit_t *limit)
{
    return limit->shape == SEN_SHAPE_CONCURRENCY || limit->shape == SEN_SHAPE_WINDOW;
}

static enum sen_flow_counter choose_counter(const sen_rule_t *rule, bool reads_other_resource)
{
    const sen_token_limit_t limit = make_limit(rule);
    const sen_token_limit_t node_limit = sen_make_node_limit(0);
    const bool has_node_window = limit.shape == SEN_SHAPE_WINDOW && !rule->strict_window &&
                                 limit.buckets == node_limit.buckets &&
                                 limit.period_ns == node_limit.period_ns;
    const bool fits_node =
        (has_node_window || limit.shape == SEN_SHAPE_CONCURRENCY) && !rule->cluster_mode;
    if (reads_other_resource && is_plain_counter(&limit))
        return fits_node ? SEN_COUNTED_IN_NODE : SEN_COUNTED_IN_RELATED_LIMITER;
    /* A shadow rule must not count the calls that it would have blocked, and a node counts them. */
    return fits_node && !rule->shadow ? SEN_COUNTED_IN_NODE : SEN_COUNTED_IN_LIMITER;
}

/*
 * Adds to the new window of `key` what passed in the last two ticks: in `node` or, if that is NULL,
 * without a name of `type`. Each count gets the latest time it can have, so none expires early.
 */
static void seed_key(const struct sen_compile_context *context,
                     const struct sen_rule_limiter *limiter, sen_arg_t key,
                     struct sen_statistic_node *node, enum sen_node_type type)
{
    const uint64_t now_ns = context->now_ns;
    const uint64_t times_ns[] = { sen_saturating_sub(now_ns - now_ns % SEN_TICK_NS, 1), now_ns };
    for (size_t i = 0; i < 2; i++) {
        const uint64_t tick = sen_get_tick(now_ns) - 1 + i;
        const uint64_t pass_count = node ? sen_count_node_passes(node, type, tick)
                                         : sen_count_unnamed_passes(context->resource, type, tick);
        if (pass_count == 0)
            continue;
        unsigned char buffer[SEN_MAX_KEY_SIZE + 1];
        struct sen_limiter_binding binding;
        sen_bind_key(&binding, limiter, sen_shorten_key(limiter->pool, key, buffer), now_ns);
        sen_leap_array_add(binding.state, &limiter->limit, times_ns[i], pass_count);
    }
}

/* Starts a new window from the recent passes of the nodes that the rule counts. */
static void seed_limiter(const struct sen_compile_context *context,
                         const struct sen_flow_rule *flow)
{
    sen_resource_t *resource = context->resource;
    const enum sen_node_type type = flow->node_type;
    if (type == SEN_RESOURCE_NODE) {
        seed_key(context, flow->limiter, SEN_EMPTY_ARG, &resource->node, type);
        return;
    }

    const sen_rule_t *definition = flow->rule->definition;
    const bool is_keyed = flow->limiter->key_source != SEN_UNKEYED;
    const sen_arg_t rule_name =
        type == SEN_ORIGIN_NODE ? (sen_arg_t){ definition->limit_app, flow->origin_length }
                                : (sen_arg_t){ definition->ref_resource, flow->entrance_length };
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE) {
        const sen_arg_t name = sen_get_path_name(path, type);
        if (sen_is_first_path_of_name(path, type) &&
            (is_keyed || sen_bytes_equal(rule_name, name.data, name.size)))
            seed_key(context, flow->limiter, name, path->nodes[type], type);
    }
    if (is_keyed || rule_name.size == 0)
        seed_key(context, flow->limiter, SEN_EMPTY_ARG, nullptr, type);
}

/* Returns a limiter that is ready for sen_open_rule_limiter, or NULL if memory ran out. */
static struct sen_rule_limiter *create_limiter(const struct sen_resolved_rule *rule)
{
    struct sen_rule_limiter *limiter = calloc(1, sizeof *limiter);
    if (!limiter)
        return nullptr;
    const sen_rule_t *definition = rule->definition;
    limiter->rule = rule;
    limiter->verdict = SEN_BLOCK_FLOW;
    limiter->limit = make_limit(definition);
    limiter->counts_rate_limited = limiter->limit.shape == SEN_SHAPE_BUCKET;
    limiter->threshold = limiter->limit.shape == SEN_SHAPE_BUCKET ? (double)limiter->limit.capacity
                                                                  : sen_number(definition->count);
    limiter->uses_precise_clock = sen_needs_precise_clock(definition, &limiter->limit);
    limiter->has_warm_up = has_warm_up(definition);
    if (limiter->has_warm_up)
        limiter->warm_up_curve =
            sen_make_warm_up_curve(limiter->threshold, (uint32_t)definition->warm_up_period_sec,
                                   (uint32_t)definition->warm_up_cold_factor);
    return limiter;
}

static void classify_rule(const struct sen_compile_context *context, struct sen_flow_rule *flow)
{
    const sen_rule_t *definition = flow->rule->definition;
    const sen_arg_t origin = sen_arg_from_string(definition->limit_app);
    flow->origin_length = (uint16_t)origin.size;
    if (strcmp(origin.data, "default") == 0) {
        flow->origins = SEN_ALL_ORIGINS;
    } else if (strcmp(origin.data, "other") == 0) {
        flow->origins = SEN_OTHER_ORIGINS;
    } else {
        flow->origins = SEN_ONE_ORIGIN;
        flow->origin_hash = sen_hash_bytes(context->secret, origin);
    }

    flow->node_type = flow->origins == SEN_ALL_ORIGINS ? SEN_RESOURCE_NODE : SEN_ORIGIN_NODE;
    if (definition->strategy == SEN_STRATEGY_RELATE) {
        flow->node_type = SEN_RESOURCE_NODE;
    } else if (definition->strategy == SEN_STRATEGY_CHAIN) {
        flow->node_type = SEN_ENTRANCE_NODE;
        if (strcmp(definition->ref_resource, DEFAULT_ENTRANCE) != 0)
            flow->entrance_length = (uint16_t)strlen(definition->ref_resource);
    }
    const sen_resource_t *related = flow->rule->related_resource;
    flow->reads_other_resource = related && related != context->resource;
    flow->counts_unchecked_calls =
        flow->reads_other_resource ||
        (flow->node_type != SEN_ORIGIN_NODE && flow->origins != SEN_ALL_ORIGINS);
    flow->counter = choose_counter(definition, flow->reads_other_resource);
    const sen_token_limit_t limit = make_limit(definition);
    flow->limits_concurrency = limit.shape == SEN_SHAPE_CONCURRENCY;
    flow->capacity = limit.capacity;
}

/* For a rule that has a limiter: returns whether calls that it does not check must be charged. */
static bool needs_count_only_charges(const struct sen_flow_rule *flow)
{
    return flow->counts_unchecked_calls && flow->counter == SEN_COUNTED_IN_LIMITER &&
           is_plain_counter(&flow->limiter->limit);
}

static bool compile_rule(struct sen_compile_context *context, struct sen_flow_rule *flow)
{
    const sen_rule_t *definition = flow->rule->definition;
    classify_rule(context, flow);
    if ((flow->node_type == SEN_ORIGIN_NODE && flow->origins == SEN_OTHER_ORIGINS) ||
        (flow->node_type == SEN_ENTRANCE_NODE && flow->entrance_length == 0))
        atomic_fetch_or(&context->resource->unnamed_node_mask, (uint8_t)(1U << flow->node_type));
    if (flow->counter != SEN_COUNTED_IN_LIMITER && !has_warm_up(definition))
        return true;

    if (!(flow->limiter = create_limiter(flow->rule)))
        return false;
    const bool is_keyed = flow->origins == SEN_OTHER_ORIGINS && !needs_count_only_charges(flow);
    flow->limiter->key_source = is_keyed ? SEN_KEYED_BY_ORIGIN : SEN_UNKEYED;
    const uint64_t identity = sen_hash_rule_identity(context->secret, definition) + is_keyed;
    bool is_new;
    if (!sen_open_rule_limiter(flow->limiter, context, identity, &is_new))
        return false;
    if (is_new && flow->counter == SEN_COUNTED_IN_LIMITER &&
        flow->limiter->limit.shape == SEN_SHAPE_WINDOW)
        seed_limiter(context, flow);
    return true;
}

static int compare_rules(const void *first, const void *second)
{
    const struct sen_flow_rule *a = first;
    const struct sen_flow_rule *b = second;
    if (a->origins != b->origins)
        return a->origins < b->origins ? -1 : 1;
    if (a->origin_hash != b->origin_hash)
        return a->origin_hash < b->origin_hash ? -1 : 1;
    return a->document_index < b->document_index ? -1 : 1;
}

uint64_t sen_hash_count_only_identity(const struct sen_hash_secret *secret, const sen_rule_t *rule)
{
    return sen_hash_combine(secret, sen_hash_rule_identity(secret, rule),
                            sen_hash_bytes(secret, sen_arg_from_string(rule->resource)));
}

static struct sen_count_only_limiter *
add_count_only_limiter(const struct sen_compile_context *context,
                       struct sen_flow_instance *instance)
{
    if (!instance->count_only_limiters)
        instance->count_only_limiters = calloc(instance->rule_count + context->relating_rules.count,
                                               sizeof *instance->count_only_limiters);
    return instance->count_only_limiters
               ? &instance->count_only_limiters[instance->count_only_count++]
               : nullptr;
}

/* Makes this resource count its calls for `rule`, which belongs to another resource. */
static bool compile_relating_rule(struct sen_compile_context *context,
                                  struct sen_flow_instance *instance,
                                  const struct sen_resolved_rule *rule)
{
    if (choose_counter(rule->definition, true) != SEN_COUNTED_IN_RELATED_LIMITER)
        return true;
    struct sen_count_only_limiter *added = add_count_only_limiter(context, instance);
    if (!added || !(added->limiter = create_limiter(rule)))
        return false;
    added->identity = sen_hash_count_only_identity(context->secret, rule->definition);
    added->limiter->is_count_only = true;
    bool is_new;
    if (!sen_open_rule_limiter(added->limiter, context, added->identity, &is_new))
        return false;
    if (is_new && added->limiter->limit.shape == SEN_SHAPE_WINDOW)
        seed_key(context, added->limiter, SEN_EMPTY_ARG, &context->resource->node,
                 SEN_RESOURCE_NODE);
    return true;
}

static bool compile_count_only_limiters(struct sen_compile_context *context,
                                        struct sen_flow_instance *instance)
{
    for (size_t i = 0; i < instance->rule_count; i++) {
        const struct sen_flow_rule *flow = &instance->rules[i];
        if (!flow->limiter || !needs_count_only_charges(flow))
            continue;
        struct sen_count_only_limiter *added = add_count_only_limiter(context, instance);
        if (!added)
            return false;
        *added = (struct sen_count_only_limiter){ .flow = flow, .limiter = flow->limiter };
    }
    for (size_t i = 0; i < context->relating_rules.count; i++)
        if (!compile_relating_rule(context, instance, context->relating_rules.items[i]))
            return false;
    return true;
}

bool sen_compile_flow_rules(struct sen_compile_context *context, void **output)
{
    struct sen_flow_instance *instance =
        calloc(1, sizeof *instance + context->rules.count * sizeof(struct sen_flow_rule));
    *output = instance;
    if (!instance)
        return false;
    while (instance->rule_count < context->rules.count) {
        struct sen_flow_rule *flow = &instance->rules[instance->rule_count];
        flow->rule = context->rules.items[instance->rule_count];
        flow->document_index = instance->rule_count++;
        if (!compile_rule(context, flow))
            return false;
        instance->one_origin_count += flow->origins == SEN_ONE_ORIGIN;
    }
    qsort(instance->rules, instance->rule_count, sizeof *instance->rules, compare_rules);
    for (size_t i = instance->one_origin_count; i-- > 0;) {
        struct sen_flow_rule *flow = &instance->rules[i];
        const bool has_successor =
            i + 1 < instance->one_origin_count && flow[1].origin_hash == flow->origin_hash;
        flow->exempts_from_other =
            !flow->rule->definition->shadow || (has_successor && flow[1].exempts_from_other);
    }
    return compile_count_only_limiters(context, instance);
}

static void free_limiter(struct sen_rule_limiter *limiter)
{
    if (limiter)
        sen_limiter_close(limiter);
    free(limiter);
}

void sen_destroy_flow_instance(void *compiled)
{
    struct sen_flow_instance *instance = compiled;
    for (size_t i = 0; i < instance->rule_count; i++)
        free_limiter(instance->rules[i].limiter);
    for (size_t i = 0; i < instance->count_only_count; i++)
        if (!instance->count_only_limiters[i].flow)
            free_limiter(instance->count_only_limiters[i].limiter);
    free(instance->count_only_limiters);
}
