/*
 * sentinel-golang's rules. Each reader consumes the keys that Go names or numbers differently,
 * calls sen_read_java_fields for the keys that are the same, and then applies Go's defaults.
 */
#include "rules/dialects/dialects.h"

#include <math.h>

/* clang-format off */

enum { DIRECT, WARM_UP, MEMORY_ADAPTIVE };
enum { LOAD, AVG_RT, CONCURRENCY, INBOUND_QPS, CPU_USAGE };

static const sen_choice_t token_strategies[] = {
    { "direct",         DIRECT,          0, "" },
    { "warmUp",         WARM_UP,         0, "" },
    { "memoryAdaptive", MEMORY_ADAPTIVE, 0, "" },
    { 0 },
};

static const sen_choice_t behaviors[] = {
    { "reject",     0, SEN_BEHAVIOR_REJECT, "" },
    { "throttling", 1, SEN_BEHAVIOR_PACING, "pacing queue" },
    { 0 },
};

static const sen_choice_t relations[] = {
    { "currentResource",    0, SEN_STRATEGY_DIRECT, "direct" },
    { "associatedResource", 1, SEN_STRATEGY_RELATE, "relate" },
    { 0 },
};

static const sen_choice_t isolation_metrics[] = {
    { "concurrency", 0, SEN_GRADE_CONCURRENCY, "" },
    { 0 },
};

static const sen_choice_t hotspot_metrics[] = {
    { "concurrency", 0, SEN_GRADE_CONCURRENCY, "" },
    { "qps",         1, SEN_GRADE_QPS,         "" },
    { 0 },
};

static const sen_choice_t system_metrics[] = {
    { "load",        LOAD,        0, "" },
    { "avgRt",       AVG_RT,      0, "" },
    { "concurrency", CONCURRENCY, 0, "" },
    { "inboundQps",  INBOUND_QPS, 0, "qps" },
    { "cpuUsage",    CPU_USAGE,   0, "cpu" },
    { 0 },
};

static const char *const system_field_names[] = {
    "highestSystemLoad", "avgRt", "maxThread", "qps", "highestCpuUsage",
};

static const sen_choice_t system_strategies[] = {
    { "none",       0,  SEN_STRATEGY_FIXED,    "" },
    { "noAdaptive", -1, SEN_STRATEGY_FIXED,    "" },
    { "bbr",        1,  SEN_STRATEGY_ADAPTIVE, "" },
    { 0 },
};

/* Each name is that of the equivalent Java class. The first is the default. */
static const sen_choice_t value_kinds[] = {
    { "int",              0, 0, "kindInt" },
    { "java.lang.String", 1, 0, "string kindString" },
    { "boolean",          2, 0, "bool kindBool" },
    { "double",           3, 0, "float64 kindFloat64" },
    { 0 },
};

/* clang-format on */

static const char flow_keys[] = "tokenCalculateStrategy relationStrategy statIntervalInMs";

/* Returns the first choice, which is Go's default, if the member is absent, empty or invalid. */
static const sen_choice_t *consume_choice(struct sen_object_reader *object, const char *key,
                                          const sen_choice_t *choices)
{
    const struct sen_element *member = sen_object_consume(object, key);
    if (!member || (member->type == SEN_ITEM_SCALAR && !*member->text))
        return choices;
    sen_error_t error;
    const sen_choice_t *choice = sen_choice_parse(
        choices, member->type == SEN_ITEM_SCALAR ? member->text : "a list", &error);
    if (!choice)
        SEN_REJECT_MEMBER(object, member, "%s", error.message);
    return choice ? choice : choices;
}

static void require_field(struct sen_object_reader *object, const char *field_name)
{
    const sen_rule_t *rule = &object->parsed->rule;
    if (!sen_field_get(sen_field_named(rule->kind, field_name), rule).set)
        SEN_REJECT_FIELD(object->parsed, field_name, "is required in sentinel-golang's form");
}

/* In Go, a window of up to 20 whole 500 ms buckets slides. Any other window is fixed. */
static int32_t compute_sample_count(int64_t interval_ms)
{
    return interval_ms > 0 && interval_ms <= 10000 && interval_ms % 500 == 0
               ? (int32_t)(interval_ms / 500)
               : 1;
}

static void read_flow(struct sen_object_reader *object)
{
    sen_rule_t *rule = &object->parsed->rule;
    const struct sen_element *strategy_member = sen_object_find(object, "tokenCalculateStrategy");
    int32_t strategy = consume_choice(object, "tokenCalculateStrategy", token_strategies)->number;
    bool has_pacing =
        consume_choice(object, "controlBehavior", behaviors)->value == SEN_BEHAVIOR_PACING;
    rule->strategy = (sen_strategy_t)consume_choice(object, "relationStrategy", relations)->value;
    sen_object_read_field(object, "threshold", "count");
    sen_object_read_field(object, "statIntervalInMs", "statIntervalMs");
    sen_object_ignore(object, "lowMemUsageThreshold highMemUsageThreshold memLowWaterMarkBytes "
                              "memHighWaterMarkBytes");
    sen_read_java_fields(object);

    rule->control_behavior = has_pacing ? SEN_BEHAVIOR_PACING : SEN_BEHAVIOR_REJECT;
    if (strategy == MEMORY_ADAPTIVE)
        SEN_REJECT_MEMBER(object, strategy_member, "2 (memoryAdaptive) is not implemented");
    if (strategy == WARM_UP) {
        rule->control_behavior = has_pacing ? SEN_BEHAVIOR_WARM_UP_PACING : SEN_BEHAVIOR_WARM_UP;
        require_field(object, "warmUpPeriodSec");
    }
    if (has_pacing && !rule->max_queueing_time_ms)
        rule->max_queueing_time_ms = SEN_ZERO;
    if (!has_pacing)
        rule->max_queueing_time_ms = 0;
    if (rule->warm_up_cold_factor == SEN_ZERO)
        rule->warm_up_cold_factor = 0;
    if (rule->stat_interval_ms == SEN_ZERO)
        rule->stat_interval_ms = 0;
    if (rule->stat_interval_ms && !rule->sample_count)
        rule->sample_count = compute_sample_count(rule->stat_interval_ms);
}

static void read_isolation(struct sen_object_reader *object)
{
    object->parsed->rule.grade =
        (sen_grade_t)consume_choice(object, "metricType", isolation_metrics)->value;
    const struct sen_element *flow_key = sen_object_find(object, flow_keys);
    if (flow_key)
        SEN_REJECT_MEMBER(object, flow_key,
                          "belongs to a flow rule, but this is an isolation rule (metricType 0)");
    sen_object_ignore(object, flow_keys);
    sen_object_read_field(object, "threshold", "count");
    sen_read_java_fields(object);
}

/* Old flow rules have metricType 1 (QPS), which Go ignores. Any other value means isolation. */
static bool has_isolation_metric(struct sen_object_reader *object)
{
    const struct sen_element *metric = sen_object_find(object, "metricType");
    if (!sen_element_is(metric, SEN_ITEM_SCALAR) || !sen_object_find(object, flow_keys))
        return metric != nullptr;
    const sen_choice_t *choice = sen_choice_parse(hotspot_metrics, metric->text, nullptr);
    if (!choice || choice->value != SEN_GRADE_QPS)
        return true;
    sen_object_ignore(object, "metricType");
    return false;
}

static void read_flow_or_isolation(struct sen_object_reader *object)
{
    if (object->parsed->is_isolation || has_isolation_metric(object))
        read_isolation(object);
    else
        read_flow(object);
}

static void read_breaker(struct sen_object_reader *object)
{
    sen_rule_t *rule = &object->parsed->rule;
    sen_object_read_field(object, "strategy", "grade");
    bool counts_slow_calls = !rule->grade || rule->grade == SEN_GRADE_SLOW_RATIO;
    sen_object_read_field(object, "threshold", counts_slow_calls ? "slowRatioThreshold" : "count");
    if (counts_slow_calls)
        sen_object_read_field(object, "maxAllowedRtMs", "count");
    else
        sen_object_ignore(object, "maxAllowedRtMs");
    sen_object_read_field(object, "retryTimeoutMs", "timeWindow");
    sen_object_read_field(object, "statSlidingWindowBucketCount", "sampleCount");
    rule->inclusive = true;
    sen_read_java_fields(object);

    require_field(object, "statIntervalMs");
    if (counts_slow_calls)
        require_field(object, "slowRatioThreshold");
    if (rule->time_window_sec >= 1)
        rule->time_window_sec /= 1000;
    else if (rule->time_window_sec != 0)
        SEN_REJECT_FIELD(object->parsed, "timeWindow", "must be >= 1");
    if (rule->grade == SEN_GRADE_ERROR_COUNT && rule->count > 0)
        rule->count = rule->count < 1 ? SEN_ZERO : trunc(rule->count);
    if (!rule->min_request_amount)
        rule->min_request_amount = SEN_ZERO;
    if (rule->sample_count == SEN_ZERO ||
        (rule->sample_count > 0 && rule->stat_interval_ms % rule->sample_count != 0))
        rule->sample_count = 1;
}

static void read_system(struct sen_object_reader *object)
{
    sen_rule_t *rule = &object->parsed->rule;
    int32_t metric = consume_choice(object, "metricType", system_metrics)->number;
    const char *strategy_key =
        sen_object_find(object, "strategy") ? "strategy" : "adaptiveStrategy";
    int32_t strategy = consume_choice(object, strategy_key, system_strategies)->value;
    const char *field_name = system_field_names[metric];
    if (metric == LOAD || metric == CPU_USAGE)
        rule->strategy = (sen_strategy_t)strategy;
    else
        rule->inclusive = true;

    const struct sen_element *trigger = sen_object_read_field(object, "triggerCount", field_name);
    sen_read_java_fields(object);
    if (sen_element_is(trigger, SEN_ITEM_SCALAR) && *trigger->text == '-')
        SEN_REJECT_FIELD(object->parsed, field_name, "must be >= 0, got %.60s", trigger->text);
    require_field(object, field_name);
}

static void read_hotspot(struct sen_object_reader *object)
{
    static const struct sen_item_keys item_keys = { "specificItems", "valStr", "valKind",
                                                    "threshold", value_kinds };
    sen_rule_t *rule = &object->parsed->rule;
    rule->grade = (sen_grade_t)consume_choice(object, "metricType", hotspot_metrics)->value;
    rule->control_behavior =
        (sen_behavior_t)consume_choice(object, "controlBehavior", behaviors)->value;
    sen_object_read_field(object, "paramIndex", "paramIdx");
    sen_object_read_field(object, "threshold", "count");
    sen_object_read_field(object, "paramsMaxCapacity", "maxValues");
    sen_object_reject(object, SEN_ERROR_INVALID, "paramKey",
                      "is not implemented; name the argument by paramIndex");
    sen_read_param_items(object, &item_keys);
    sen_read_java_fields(object);

    if (!rule->param_idx)
        rule->param_idx = SEN_ZERO;
    if (rule->grade == SEN_GRADE_QPS && !rule->stat_interval_ms)
        require_field(object, "durationInSec");
}

const struct sen_golang_form sen_golang_flow_form = {
    .golang_keys = "threshold tokenCalculateStrategy relationStrategy statIntervalInMs metricType",
    .java_keys = "count grade limitApp strategy tokenBucket",
    .group_rule_key = "flowRule",
    .group_resources_key = "flowResources",
    .read_rule = read_flow_or_isolation,
};

const struct sen_golang_form sen_golang_degrade_form = {
    .golang_keys = "threshold retryTimeoutMs maxAllowedRtMs statSlidingWindowBucketCount",
    .java_keys = "count grade timeWindow slowRatioThreshold",
    .group_rule_key = "cbRule",
    .group_resources_key = "cbResources",
    .read_rule = read_breaker,
};

const struct sen_golang_form sen_golang_system_form = {
    .golang_keys = "triggerCount metricType",
    .java_keys = "qps maxThread avgRt highestSystemLoad highestCpuUsage avgLoad",
    .missing_keys_cause = "needs one of qps, maxThread, avgRt, highestSystemLoad and "
                          "highestCpuUsage, or sentinel-golang's metricType and triggerCount",
    .read_rule = read_system,
};

const struct sen_golang_form sen_golang_param_form = {
    .golang_keys = "threshold paramIndex metricType specificItems",
    .java_keys = "count grade paramIdx paramFlowItemList",
    .read_rule = read_hotspot,
};
