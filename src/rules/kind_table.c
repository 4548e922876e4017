/*
 * The rule kinds: the field table, cross-field validation and descriptor of each.
 *
 * To add a kind, add its enumerator to sentinel/rules.h, and here a field table that starts with
 * ID_FIELD and an element of sen_rule_kinds. Most tables also have RESOURCE_FIELD, PATTERN_FIELDS,
 * and SWITCH_FIELDS, which includes `shadow`. To add a field, append it to its table: the index of
 * a field is part of a rule's fingerprint.
 */
#include "document/key_normalization.h"
#include "rules/dialects/dialects.h"
#include "rules/list.h"
#include "rules/origin_list.h"

#define MAX_COUNT 1e15 /* of calls or tokens */
#define YEAR_SEC (366.0 * 86400)
#define YEAR_MS (YEAR_SEC * 1e3)
#define YEAR_NS (YEAR_SEC * 1e9)

static bool has_warm_up(const sen_rule_t *rule)
{
    return rule->control_behavior == SEN_BEHAVIOR_WARM_UP ||
           rule->control_behavior == SEN_BEHAVIOR_WARM_UP_PACING;
}

static bool has_count(const sen_rule_t *rule)
{
    return !sen_rule_has_token_bucket(rule);
}

static bool is_qps(const sen_rule_t *rule)
{
    return rule->grade != SEN_GRADE_CONCURRENCY;
}

static bool is_rate(const sen_rule_t *rule)
{
    return is_qps(rule) && has_count(rule);
}

static bool has_pacing(const sen_rule_t *rule)
{
    return rule->control_behavior == SEN_BEHAVIOR_PACING ||
           rule->control_behavior == SEN_BEHAVIOR_WARM_UP_PACING;
}

static bool blocks_excess(const sen_rule_t *rule)
{
    return is_rate(rule) && !has_pacing(rule) && !has_warm_up(rule);
}

static bool is_quota(const sen_rule_t *rule)
{
    return blocks_excess(rule) && rule->stat_interval_ms != 0;
}

static bool is_burst_bucket(const sen_rule_t *rule)
{
    return blocks_excess(rule) && !is_quota(rule);
}

static bool has_duration(const sen_rule_t *rule)
{
    return is_qps(rule) && !is_quota(rule);
}

static bool has_ref_resource(const sen_rule_t *rule)
{
    return rule->strategy == SEN_STRATEGY_RELATE || rule->strategy == SEN_STRATEGY_CHAIN;
}

static bool is_pattern(const sen_rule_t *rule)
{
    return rule->regex;
}

static bool has_runtime_switch(const sen_rule_t *rule)
{
    return rule->runtime_key != nullptr;
}

static bool is_clustered(const sen_rule_t *rule)
{
    return rule->cluster_mode;
}

static bool counts_slow_calls(const sen_rule_t *rule)
{
    return rule->grade != SEN_GRADE_ERROR_RATIO && rule->grade != SEN_GRADE_ERROR_COUNT;
}

/* Returns the largest divisor of `interval_ms` up to 10, or 0 if `interval_ms` is 0. */
static int64_t choose_sample_count(int64_t interval_ms)
{
    int64_t sample_count = interval_ms ? 10 : 0;
    while (sample_count > 1 && interval_ms % sample_count != 0)
        sample_count--;
    return sample_count;
}

static int64_t compute_sample_count(const sen_rule_t *rule)
{
    return rule->stat_interval_ms == 1000 ? 2 : choose_sample_count(rule->stat_interval_ms);
}

static int64_t compute_cluster_sample_count(const sen_rule_t *rule)
{
    return choose_sample_count(rule->cluster_config.window_interval_ms);
}

/* Normalizes the keywords: read as an origin, "Default" would make the rule limit no caller. */
static void validate_flow_origin(struct sen_parsed_rule *parsed)
{
    const char *origin = parsed->rule.limit_app;
    const size_t length = strlen(origin);
    if (sen_key_matches(origin, "default"))
        parsed->rule.limit_app = "default";
    else if (sen_key_matches(origin, "other"))
        parsed->rule.limit_app = "other";
    else if (sen_compute_edit_distance(origin, "default", 1) <= 1 || strcmp(origin, "others") == 0)
        SEN_WARN_FIELD(parsed, "limitApp", "names one origin; the keywords are default and other");
    else if (strchr(origin, ',') || sen_trim_whitespace(&origin, length) != length)
        SEN_WARN_FIELD(parsed, "limitApp",
                       "is one origin in a flow rule, commas and spaces included");
}

static void validate_flow(struct sen_parsed_rule *parsed)
{
    const sen_rule_t *rule = &parsed->rule;
    validate_flow_origin(parsed);
    if (sen_rule_has_token_bucket(rule)) {
        if (rule->grade != SEN_GRADE_QPS)
            SEN_REJECT_FIELD(parsed, "grade", "must be 1 (qps) with a tokenBucket");
        if (rule->control_behavior != SEN_BEHAVIOR_REJECT)
            SEN_REJECT_FIELD(parsed, "controlBehavior", "must be 0 (reject) with a tokenBucket");
        if (rule->count > 0)
            SEN_WARN_FIELD(parsed, "count", "has no effect with a tokenBucket");
    } else if (has_warm_up(rule)) {
        if (rule->stat_interval_ms != 1000)
            SEN_REJECT_FIELD(parsed, "statIntervalMs", "warm-up is implemented only for 1000 ms");
        else if (rule->sample_count != 2)
            SEN_REJECT_FIELD(parsed, "sampleCount", "warm-up is implemented only for 2 buckets");
    }
}

static void validate_degrade(struct sen_parsed_rule *parsed)
{
    if (parsed->rule.grade == SEN_GRADE_ERROR_RATIO && parsed->rule.count > 1)
        SEN_REJECT_FIELD(parsed, "count", "an error ratio must be <= 1; for 40%% write 0.4");
}

static void validate_authority(struct sen_parsed_rule *parsed)
{
    sen_error_t error;
    if (parsed->rule.limit_app && sen_origin_list_validate(parsed->rule.limit_app, &error) != 0)
        sen_report_field_problem(parsed, error.code, "limitApp", "%s", error.message);
}

static void validate_param(struct sen_parsed_rule *parsed)
{
    const sen_rule_t *rule = &parsed->rule;
    if (rule->stat_interval_ms && rule->duration_in_sec != 1 &&
        rule->duration_in_sec * 1000LL != rule->stat_interval_ms)
        SEN_REJECT_FIELD(parsed, "durationInSec",
                         "disagrees with statIntervalMs; give one of them");
    if (rule->stat_interval_ms && rule->burst_count)
        SEN_REJECT_FIELD(parsed, "burstCount", "applies only without statIntervalMs");
}

/* clang-format off */

static const sen_choice_t limit_grades[] = {
    { "concurrency", 0, SEN_GRADE_CONCURRENCY, "thread threads threadCount flowGradeThread" },
    { "qps",         1, SEN_GRADE_QPS,         "flowGradeQps" },
    { 0 },
};

static const sen_choice_t breaker_grades[] = {
    { "slowRatio",  0, SEN_GRADE_SLOW_RATIO,  "rt slowRequestRatio slowCallRatio degradeGradeRt" },
    { "errorRatio", 1, SEN_GRADE_ERROR_RATIO, "exceptionRatio degradeGradeExceptionRatio" },
    { "errorCount", 2, SEN_GRADE_ERROR_COUNT, "exceptionCount degradeGradeExceptionCount" },
    { 0 },
};

static const sen_choice_t flow_strategies[] = {
    { "direct", 0, SEN_STRATEGY_DIRECT, "strategyDirect" },
    { "relate", 1, SEN_STRATEGY_RELATE, "related strategyRelate" },
    { "chain",  2, SEN_STRATEGY_CHAIN,  "strategyChain" },
    { 0 },
};

static const sen_choice_t authority_strategies[] = {
    { "allow", 0, SEN_STRATEGY_ALLOW, "allowList white whiteList authorityWhite" },
    { "deny",  1, SEN_STRATEGY_DENY,  "denyList black blackList authorityBlack" },
    { 0 },
};

static const sen_choice_t system_strategies[] = {
    { "load",       0, SEN_STRATEGY_ADAPTIVE_LOAD, "" },
    { "loadAndCpu", 1, SEN_STRATEGY_ADAPTIVE,      "" },
    { "none",       2, SEN_STRATEGY_FIXED,         "" },
    { 0 },
};

#define REJECT { "reject", 0, SEN_BEHAVIOR_REJECT, "default fastFail controlBehaviorDefault" }
#define PACING { "pacing", 2, SEN_BEHAVIOR_PACING, \
                 "queue queueing throttling rateLimiter controlBehaviorRateLimiter" }

static const sen_choice_t flow_behaviors[] = {
    REJECT,
    { "warmUp",       1, SEN_BEHAVIOR_WARM_UP,        "controlBehaviorWarmUp" },
    PACING,
    { "warmUpPacing", 3, SEN_BEHAVIOR_WARM_UP_PACING,
      "warmUpQueue warmUpRateLimiter controlBehaviorWarmUpRateLimiter" },
    { 0 },
};

static const sen_choice_t param_behaviors[] = { REJECT, PACING, { 0 } };

static const sen_choice_t threshold_types[] = {
    { "perMember", 0, SEN_THRESHOLD_PER_MEMBER, "avgLocal flowThresholdAvgLocal" },
    { "total",     1, SEN_THRESHOLD_TOTAL,      "global flowThresholdGlobal" },
    { 0 },
};

/* A boolean with a third state: when omitted, it is SEN_FALLBACK_SHARE. */
static const sen_choice_t fallbacks[] = {
    { "false", 0, SEN_FALLBACK_ADMIT, "" },
    { "true",  1, SEN_FALLBACK_LOCAL, "" },
    { 0 },
};

#define FIELD(key, kind, member, text, ...) \
    { .field.name = (key), .field.type = SEN_FIELD_##kind, .field.help = (text), \
      .offset = offsetof(sen_rule_t, member), .size = sizeof(typeof(((sen_rule_t *)0)->member)), \
      __VA_ARGS__ }
#define RANGE(low, high)         .field.min = (low), .field.max = (high)
#define NAME                     RANGE(0, SEN_NAME_MAX)
#define COUNT                    RANGE(0, MAX_COUNT)
#define CHOICES(list)            .field.choices = (list)
#define REQUIRED                 .field.required = true
#define DEFAULT(number)          .field.has_default = true, .field.default_number = (number)
#define DEFAULT_TEXT(text)       .field.has_default = true, .field.default_text = (text)
#define OFF                      DEFAULT(0)
#define CLEARED_UNLESS(test)     .applies = (test), .if_inapplicable = SEN_CLEAR_VALUE
#define IGNORED_UNLESS(test)     .applies = (test), .if_inapplicable = SEN_KEEP_VALUE
#define RESET_UNLESS(test)       .applies = (test), .if_inapplicable = SEN_RESET_VALUE
#define REJECTED_UNLESS(test, text) \
    .applies = (test), .if_inapplicable = SEN_REJECT_VALUE, .condition_text = (text)
#define MINUS_ONE_IS_UNSET       .negative_is_unset = true
#define ZERO_IS_UNSET            .zero_is_unset = true

#define ID_FIELD \
    FIELD("id", INTEGER, id, "Names the rule in its source", \
        RANGE(0, (double)INT64_MAX), ZERO_IS_UNSET, MINUS_ONE_IS_UNSET)

#define RESOURCE_FIELD \
    FIELD("resource", TEXT, resource, "The name of what the rule protects", NAME, REQUIRED)

#define PATTERN_FIELDS \
    FIELD("regex", BOOL, regex, "The resource is a pattern", OFF), \
    FIELD("partialMatch", BOOL, partial_match, "The pattern may match any part of a name", \
        OFF, REJECTED_UNLESS(is_pattern, "with regex: true"))

#define SWITCH_FIELDS \
    FIELD("shadow", BOOL, shadow, "Report what the rule would block, and block nothing", OFF), \
    FIELD("runtimeKey", TEXT, runtime_key, "The switch that turns the rule on and off", NAME), \
    FIELD("runtimeOff", BOOL, runtime_off, "The rule is off until its switch is set", \
        OFF, REJECTED_UNLESS(has_runtime_switch, "with a runtimeKey"))

#define LIMIT_GRADE_FIELD \
    FIELD("grade", ENUM, grade, "What is limited: calls in flight, or their rate", \
        CHOICES(limit_grades), DEFAULT(1))

#define BEHAVIOR_FIELD(list) \
    FIELD("controlBehavior", ENUM, control_behavior, "What happens to calls over the rate", \
        CHOICES(list), DEFAULT(0), RESET_UNLESS(is_qps))

#define QUEUE_FIELD(ms) \
    FIELD("maxQueueingTimeMs", INTEGER, max_queueing_time_ms, "The longest wait of a paced call", \
        RANGE(0, INT32_MAX), DEFAULT(ms), IGNORED_UNLESS(has_pacing))

#define SAMPLE_COUNT_FIELD(...) \
    FIELD("sampleCount", INTEGER, sample_count, "The buckets in the window", RANGE(1, 1000), \
        __VA_ARGS__)

#define STRICT_FIELD(...) \
    FIELD("strictWindow", BOOL, strict_window, "No span of the window's length exceeds the count", \
        OFF, __VA_ARGS__)

#define INCLUSIVE_FIELD \
    FIELD("inclusive", BOOL, inclusive, "Reaching the threshold is enough", OFF)

#define CLUSTER_FIELD(key, kind, member, text, ...) \
    FIELD("clusterConfig." key, kind, cluster_config.member, text, \
          CLEARED_UNLESS(is_clustered), __VA_ARGS__)

#define CLUSTER_FIELDS \
    FIELD("clusterMode", BOOL, cluster_mode, "Count across processes, in the token backend", OFF), \
    CLUSTER_FIELD("flowId", INTEGER, flow_id, "Kept for Java's tools", \
                  RANGE(0, (double)INT64_MAX), ZERO_IS_UNSET, MINUS_ONE_IS_UNSET), \
    CLUSTER_FIELD("thresholdType", ENUM, threshold_type, "Whether the count is a total", \
                CHOICES(threshold_types), DEFAULT(1)), \
    CLUSTER_FIELD("fallbackToLocalWhenFail", BOOL, fallback, \
                "With the backend down: true, the whole count; false, no limit; unset, a share", \
                CHOICES(fallbacks)), \
    CLUSTER_FIELD("fallbackCount", NUMBER, fallback_count, \
                "This process's count while the backend is down", COUNT), \
    CLUSTER_FIELD("windowIntervalMs", INTEGER, window_interval_ms, "Java's token server's window", \
                RANGE(1, INT32_MAX), DEFAULT(1000)), \
    CLUSTER_FIELD("sampleCount", INTEGER, sample_count, "The buckets in that window", \
                RANGE(1, 1000), .compute_default = compute_cluster_sample_count)

static const struct sen_field_descriptor flow_fields[] = {
    ID_FIELD,
    RESOURCE_FIELD,
    FIELD("limitApp", TEXT, limit_app, "The origin to limit: default (all), a name, or other",
        NAME, DEFAULT_TEXT("default")),
    LIMIT_GRADE_FIELD,
    FIELD("count", NUMBER, count, "The limit; 0 blocks every call",
        COUNT, REQUIRED, IGNORED_UNLESS(has_count)),
    FIELD("strategy", ENUM, strategy, "Whose traffic is counted",
        CHOICES(flow_strategies), DEFAULT(0)),
    FIELD("refResource", TEXT, ref_resource, "The related resource, or the chain's entrance",
        NAME, REQUIRED, CLEARED_UNLESS(has_ref_resource)),
    BEHAVIOR_FIELD(flow_behaviors),
    FIELD("warmUpPeriodSec", INTEGER, warm_up_period_sec, "The time from cold to the full rate",
        RANGE(1, YEAR_SEC), DEFAULT(10), IGNORED_UNLESS(has_warm_up)),
    FIELD("warmUpColdFactor", INTEGER, warm_up_cold_factor, "The count over the rate when cold",
        RANGE(2, 1000000), DEFAULT(3), CLEARED_UNLESS(has_warm_up)),
    QUEUE_FIELD(500),
    FIELD("statIntervalMs", INTEGER, stat_interval_ms, "The time that the count is for",
        RANGE(1, YEAR_MS), DEFAULT(1000), REJECTED_UNLESS(is_rate, "to a QPS rule with a count")),
    SAMPLE_COUNT_FIELD(.compute_default = compute_sample_count,
                       REJECTED_UNLESS(is_rate, "to a QPS rule with a count")),
    STRICT_FIELD(REJECTED_UNLESS(blocks_excess, "to a QPS rule that rejects")),
    FIELD("tokenBucket.maxTokens", INTEGER, token_bucket.max_tokens, "The bucket's capacity",
        COUNT, REQUIRED, CLEARED_UNLESS(sen_rule_has_token_bucket)),
    FIELD("tokenBucket.tokensPerFill", INTEGER, token_bucket.tokens_per_fill,
        "The tokens added over each fill interval",
        RANGE(1, MAX_COUNT), DEFAULT(1), CLEARED_UNLESS(sen_rule_has_token_bucket)),
    FIELD("tokenBucket.fillInterval", DURATION, token_bucket.fill_interval_ns,
        "A duration, such as 1s or 250ms",
        RANGE(1000, YEAR_NS), REQUIRED, CLEARED_UNLESS(sen_rule_has_token_bucket)),
    CLUSTER_FIELDS,
    PATTERN_FIELDS,
    SWITCH_FIELDS,
};

static const struct sen_field_descriptor degrade_fields[] = {
    ID_FIELD,
    RESOURCE_FIELD,
    FIELD("grade", ENUM, grade, "What opens the breaker", CHOICES(breaker_grades), DEFAULT(0)),
    FIELD("count", NUMBER, count, "By grade: the ms over which a call is slow, a ratio, or errors",
        COUNT, REQUIRED),
    FIELD("slowRatioThreshold", NUMBER, slow_ratio_threshold,
        "The ratio of slow calls that opens it", RANGE(0, 1), DEFAULT(1), IGNORED_UNLESS(counts_slow_calls)),
    FIELD("timeWindow", NUMBER, time_window_sec, "The seconds for which it stays open",
        RANGE(0.001, YEAR_SEC), REQUIRED),
    FIELD("minRequestAmount", INTEGER, min_request_amount, "The fewest calls that can open it",
        RANGE(0, INT32_MAX), DEFAULT(5)),
    FIELD("statIntervalMs", INTEGER, stat_interval_ms, "The window over which calls are counted",
        RANGE(1, YEAR_MS), DEFAULT(1000)),
    SAMPLE_COUNT_FIELD(DEFAULT(1)),
    FIELD("probeNum", INTEGER, probe_num, "If set, half open passes all until this many succeed",
        RANGE(0, INT32_MAX), ZERO_IS_UNSET),
    INCLUSIVE_FIELD,
    PATTERN_FIELDS,
    SWITCH_FIELDS,
};

static const struct sen_field_descriptor system_fields[] = {
    ID_FIELD,
    FIELD("qps", NUMBER, qps, "Inbound calls a second", COUNT, MINUS_ONE_IS_UNSET),
    FIELD("maxThread", NUMBER, max_thread, "Inbound calls in flight", COUNT, MINUS_ONE_IS_UNSET),
    FIELD("avgRt", NUMBER, avg_rt_ms, "Mean response time in ms", COUNT, MINUS_ONE_IS_UNSET),
    FIELD("highestSystemLoad", NUMBER, highest_system_load, "The one-minute load average",
        COUNT, MINUS_ONE_IS_UNSET),
    FIELD("highestCpuUsage", NUMBER, highest_cpu_usage, "The share of CPU in use, from 0 to 1",
        RANGE(0, 1), MINUS_ONE_IS_UNSET),
    FIELD("adaptive", ENUM, strategy, "Which thresholds block only above the estimated capacity",
        CHOICES(system_strategies), DEFAULT(0)),
    INCLUSIVE_FIELD,
    SWITCH_FIELDS,
};

static const struct sen_field_descriptor authority_fields[] = {
    ID_FIELD,
    RESOURCE_FIELD,
    FIELD("limitApp", TEXT, limit_app, "Origins and CIDR ranges, separated by commas",
        RANGE(0, 1 << 24), REQUIRED, .is_origin_list = true),
    FIELD("strategy", ENUM, strategy, "Whether the list allows or denies",
        CHOICES(authority_strategies), DEFAULT(0)),
    PATTERN_FIELDS,
    SWITCH_FIELDS,
};

static const struct sen_field_descriptor param_fields[] = {
    ID_FIELD,
    RESOURCE_FIELD,
    FIELD("paramIdx", INTEGER, param_idx, "The argument: 0 is the first, -1 the last",
        RANGE(-1024, 1023), REQUIRED),
    LIMIT_GRADE_FIELD,
    FIELD("count", NUMBER, count, "The limit for each value; 0 blocks every call", COUNT, REQUIRED),
    BEHAVIOR_FIELD(param_behaviors),
    QUEUE_FIELD(0),
    FIELD("statIntervalMs", INTEGER, stat_interval_ms,
        "If set, the count is a quota for this window",
        RANGE(1, YEAR_MS), REJECTED_UNLESS(blocks_excess, "to a QPS rule that rejects")),
    SAMPLE_COUNT_FIELD(.compute_default = compute_sample_count,
                       REJECTED_UNLESS(is_quota, "with statIntervalMs")),
    STRICT_FIELD(REJECTED_UNLESS(is_quota, "with statIntervalMs")),
    FIELD("durationInSec", INTEGER, duration_in_sec, "The time that the count is for",
        RANGE(1, YEAR_SEC), DEFAULT(1), IGNORED_UNLESS(has_duration)),
    FIELD("burstCount", INTEGER, burst_count, "Extra tokens in each value's bucket",
        COUNT, DEFAULT(0), ZERO_IS_UNSET, IGNORED_UNLESS(is_burst_bucket)),
    FIELD("paramFlowItemList", ITEMS, items, "Values that have a count of their own",
        RANGE(0, SEN_RULES_MAX)),
    FIELD("maxValues", INTEGER, max_values, "The most values that the rule tracks",
        RANGE(0, 1000000000), ZERO_IS_UNSET),
    CLUSTER_FIELDS,
    PATTERN_FIELDS,
    SWITCH_FIELDS,
};

/* The second term is 0, and fails to compile if the table is too long. */
#define FIELD_TABLE(table) \
    .fields = (table), \
    .field_count = sizeof(table) / sizeof *(table) + 0 * sizeof(struct { \
        static_assert(sizeof(table) <= SEN_MAX_FIELDS * sizeof *(table)); char unused; })

const struct sen_rule_kind sen_rule_kinds[SEN_KIND_COUNT] = {
    [SEN_KIND_FLOW] = {
        .name = "flow",
        FIELD_TABLE(flow_fields),
        .section_aliases = "flowRules",
        .validate = validate_flow,
        .golang_form = &sen_golang_flow_form,
    },
    [SEN_KIND_DEGRADE] = {
        .name = "degrade",
        FIELD_TABLE(degrade_fields),
        .section_aliases = "degradeRules cbRules circuitBreaker circuitBreakerRules",
        .hint_keys = "timeWindow slowRatioThreshold minRequestAmount retryTimeoutMs "
                     "maxAllowedRtMs cbRule",
        .validate = validate_degrade,
        .golang_form = &sen_golang_degrade_form,
    },
    [SEN_KIND_SYSTEM] = {
        .name = "system",
        FIELD_TABLE(system_fields),
        .section_aliases = "systemRules",
        .hint_keys = "qps maxThread avgRt highestSystemLoad highestCpuUsage triggerCount "
                     "adaptiveStrategy avgLoad",
        .golang_form = &sen_golang_system_form,
    },
    [SEN_KIND_AUTHORITY] = {
        .name = "authority",
        FIELD_TABLE(authority_fields),
        .section_aliases = "authorityRules authorityRule",
        .validate = validate_authority,
    },
    [SEN_KIND_PARAM] = {
        .name = "param",
        FIELD_TABLE(param_fields),
        .section_aliases = "paramRules paramFlow paramFlowRules paramFlowRule hotspot hotspotRules",
        .hint_keys = "paramIdx paramIndex durationInSec burstCount paramFlowItemList "
                     "specificItems paramsMaxCapacity paramKey",
        .validate = validate_param,
        .golang_form = &sen_golang_param_form,
    },
};

/* clang-format on */
