/* The system slot: limits on all inbound calls together, and load shedding by system metrics. */
#include "core/chain/limiter_binding.h"
#include "core/chain/node_check.h"
#include "slots/default_chain.h"
#include "slots/rule_limits.h"
#include "slots/system_metrics.h"

#include <math.h>

enum metric { QPS, CONCURRENCY, RESPONSE_TIME, LOAD, CPU, METRIC_COUNT };

static const struct {
    const char *name; /* the `detail` of a block event */
    size_t field_offset;
} metric_fields[METRIC_COUNT] = {
    { "qps", offsetof(sen_rule_t, qps) },
    { "thread", offsetof(sen_rule_t, max_thread) },
    { "rt", offsetof(sen_rule_t, avg_rt_ms) },
    { "load", offsetof(sen_rule_t, highest_system_load) },
    { "cpu", offsetof(sen_rule_t, highest_cpu_usage) },
};

/* One field of one rule. */
struct threshold {
    const struct sen_resolved_rule *rule;
    enum metric metric;
    size_t document_index;
    double value;
    uint64_t capacity;                      /* for QPS and CONCURRENCY */
    struct sen_rule_limiter shadow_limiter; /* in which a shadow rule counts those two */
};

/* The thresholds are sorted by metric and then by value, so a block reports the lowest. */
struct system_instance {
    struct sen_system_metrics *metrics;
    size_t threshold_count;
    struct threshold thresholds[];
};

static bool open_shadow_limiter(struct sen_compile_context *context, struct threshold *threshold)
{
    struct sen_rule_limiter *limiter = &threshold->shadow_limiter;
    limiter->rule = threshold->rule;
    limiter->threshold = threshold->value;
    limiter->limit = threshold->metric == QPS
                         ? sen_make_node_limit(threshold->capacity)
                         : sen_make_concurrency_limit((double)threshold->capacity);
    const uint64_t identity = sen_hash_rule_identity(context->secret, threshold->rule->definition);
    bool is_new;
    return sen_open_rule_limiter(limiter, context, identity, &is_new);
}

static bool add_thresholds(struct sen_compile_context *context, struct system_instance *instance,
                           const struct sen_resolved_rule *rule)
{
    const sen_rule_t *definition = rule->definition;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        double field;
        memcpy(&field, (const char *)definition + metric_fields[metric].field_offset, sizeof field);
        const double value = sen_number(field);
        if (field == 0 || value < 0)
            continue;
        const double capacity = metric == QPS && !definition->inclusive ? value : ceil(value);
        struct threshold *threshold = &instance->thresholds[instance->threshold_count];
        *threshold = (struct threshold){
            .rule = rule,
            .metric = metric,
            .document_index = instance->threshold_count++,
            .value = value,
            .capacity = sen_to_uint64(fmin(capacity, (double)SEN_MAX_PERMITS)),
        };
        if (definition->shadow && metric <= CONCURRENCY && !open_shadow_limiter(context, threshold))
            return false;
    }
    return true;
}

static int compare_thresholds(const void *first, const void *second)
{
    const struct threshold *a = first;
    const struct threshold *b = second;
    if (a->metric != b->metric)
        return a->metric < b->metric ? -1 : 1;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->document_index < b->document_index ? -1 : 1;
}

static bool compile_rules(struct sen_compile_context *context, void **output)
{
    struct system_instance *instance = calloc(
        1, sizeof *instance + METRIC_COUNT * context->rules.count * sizeof(struct threshold));
    *output = instance;
    if (!instance || !(instance->metrics = sen_get_system_metrics(context->engine)))
        return false;
    for (size_t i = 0; i < context->rules.count; i++)
        if (!add_thresholds(context, instance, context->rules.items[i]))
            return false;
    qsort(instance->thresholds, instance->threshold_count, sizeof *instance->thresholds,
          compare_thresholds);
    return true;
}

/* For QPS and CONCURRENCY. */
static bool fits_capacity(const struct threshold *threshold, struct sen_entry_context *context,
                          struct sen_rule_result *result)
{
    struct sen_acquire_request request = sen_make_acquire_request(context, false);
    if (threshold->metric == CONCURRENCY)
        request.permit_count = sen_min(request.permit_count, 1);
    if (threshold->shadow_limiter.state) {
        sen_require_per_call_check(context);
        struct sen_limiter_binding *binding = sen_bind_call(&threshold->shadow_limiter, context);
        if (!binding ||
            sen_check_limiter(binding, context, request, SEN_TOKEN_TAKE) != SEN_CHECK_BLOCK)
            return true;
        *result = binding->result;
        return false;
    }
    if (context->is_reserved)
        return true;
    const struct sen_node_ref inbound = sen_get_call_node(context, SEN_INBOUND_NODE);
    return threshold->metric == QPS
               ? sen_check_node_permits(context, inbound, threshold->capacity, false, result)
               : sen_check_node_concurrency(context, inbound, threshold->capacity,
                                            request.permit_count, result);
}

static void require_response_times(struct sen_entry_context *context)
{
    context->plan.timing |= SEN_TIME_START | SEN_TIME_END;
    sen_require_per_call_check(context);
}

/* For RESPONSE_TIME, LOAD and CPU. A new sample invalidates any cached pass of the last two. */
static bool is_overloaded(const struct system_instance *instance, const struct threshold *threshold,
                          struct sen_entry_context *context)
{
    const sen_rule_t *definition = threshold->rule->definition;
    if (threshold->metric == RESPONSE_TIME) {
        require_response_times(context);
        const double mean_ms = sen_estimate_capacity(instance->metrics, context).mean_response_ms;
        return mean_ms > threshold->value || (definition->inclusive && mean_ms == threshold->value);
    }

    const sen_readings_t readings = sen_get_system_readings(instance->metrics, context->now_ns);
    const bool exceeds =
        (threshold->metric == LOAD ? readings.load : readings.cpu) > threshold->value;
    const bool is_adaptive =
        definition->strategy == SEN_STRATEGY_ADAPTIVE ||
        (threshold->metric == LOAD && definition->strategy != SEN_STRATEGY_FIXED);
    if (!exceeds || !is_adaptive)
        return exceeds;
    require_response_times(context);
    const uint64_t in_flight_count =
        sen_count_node_in_flight(context, sen_get_call_node(context, SEN_INBOUND_NODE));
    return in_flight_count > 1 &&
           (double)in_flight_count >
               sen_estimate_capacity(instance->metrics, context).max_in_flight;
}

/* Readings change once a tick. A slow call affects the mean until its bucket has expired. */
static uint64_t compute_retry_ns(const struct threshold *threshold, uint64_t now_ns)
{
    return threshold->metric == RESPONSE_TIME ? 2 * SEN_TICK_NS - now_ns % SEN_TICK_NS
                                              : SEN_TICK_NS;
}

static enum sen_check_result check_call(const void *compiled, struct sen_entry_context *context)
{
    const struct system_instance *instance = compiled;
    for (size_t i = 0; context->request.key.is_inbound && i < instance->threshold_count; i++) {
        const struct threshold *threshold = &instance->thresholds[i];
        if (!sen_is_rule_enabled(threshold->rule))
            continue;
        struct sen_rule_result result = { .rule = threshold->rule, .threshold = threshold->value };
        result.answer.wait_ns = compute_retry_ns(threshold, context->now_ns);
        if (threshold->metric <= CONCURRENCY ? fits_capacity(threshold, context, &result)
                                             : !is_overloaded(instance, threshold, context))
            continue;
        const sen_arg_t detail = sen_arg_from_string(metric_fields[threshold->metric].name);
        if (sen_block_call(context, SEN_BLOCK_SYSTEM, &result, detail) == SEN_CHECK_BLOCK)
            return SEN_CHECK_BLOCK;
    }
    return SEN_CHECK_PASS;
}

const struct sen_slot_type sen_system_slot = {
    .rule_kind = SEN_KIND_SYSTEM,
    .flags = SEN_SLOT_CACHEABLE | SEN_SLOT_GLOBAL,
    .compile = compile_rules,
    .on_entry = check_call,
};
