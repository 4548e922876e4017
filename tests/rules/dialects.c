/* Java Sentinel's, sentinel-golang's and Envoy's forms, each with its own meaning. */
#include "expect.h"

static void test_control_behavior_1_differs_by_dialect(void **)
{
    expect_rules("[{'resource': 'a', 'count': 9, 'controlBehavior': 1},"
                 " {'resource': 'a', 'threshold': 9, 'controlBehavior': 1},"
                 " {'resource': 'a', 'threshold': 9, 'controlBehavior': 1, 'regex': true,"
                 "  'tokenCalculateStrategy': 1, 'warmUpPeriodSec': 4, 'warmUpColdFactor': 5}]",
                 "flow controlBehavior=1; flow controlBehavior=2 maxQueueingTimeMs=0;"
                 "flow controlBehavior=3 warmUpColdFactor=5 partialMatch=true");
}

static void test_both_dialects_or_neither_is_an_error(void **)
{
    expect_error("flow: [{resource: a, count: 1, threshold: 1}]", "use one form");
    expect_error("flow: [{resource: a, controlBehavior: 1}]", "count: is required");
    expect_error("flow: [{resource: a, tokenCalculateStrategy: 0}]", "threshold: is required");
    expect_error("system: [{}]", "needs one of qps");
}

static void test_unimplemented_golang_features_are_rejected_by_name(void **)
{
    expect_error("flow: [{resource: a, threshold: 1, tokenCalculateStrategy: 2}]",
                 "memoryAdaptive");
    expect_error("param: [{resource: a, threshold: 1, paramKey: user}]", "paramKey: is not implem");
}

static void test_golang_windows_keep_their_buckets(void **)
{
    expect_rules("- {resource: a, threshold: 1, statIntervalInMs: 0}\n"
                 "- {resource: a, threshold: 1, statIntervalInMs: 4000}\n"
                 "- {resource: a, threshold: 1, statIntervalInMs: 60000}",
                 "flow statIntervalMs=1000 sampleCount=2; flow sampleCount=8; flow sampleCount=1");
}

static void test_golang_isolation_is_a_concurrency_limit(void **)
{
    expect_rules("[{'resource': 'a', 'metricType': 0, 'threshold': 4}]", "flow grade=0 count=4");
    expect_rules("isolationRules: [{resource: a, threshold: 4}]", "flow grade=0 count=4");
}

static void test_golang_breakers_open_at_their_threshold(void **)
{
    expect_rules(
        "- {resource: a, strategy: 0, threshold: 0.4, maxAllowedRtMs: 80, probeNum: 3,\n"
        "   retryTimeoutMs: 1500, statIntervalMs: 5000, statSlidingWindowBucketCount: 10}\n"
        "- {resource: a, strategy: 2, threshold: 6, maxAllowedRtMs: 0, retryTimeoutMs: 1,\n"
        "   minRequestAmount: 2, statIntervalMs: 1000, statSlidingWindowBucketCount: 3}",
        "degrade grade=0 count=80 slowRatioThreshold=0.4 timeWindow=1.5 inclusive=true "
        "minRequestAmount=0 sampleCount=10 probeNum=3;"
        "degrade grade=2 count=6 timeWindow=0.001 minRequestAmount=2 sampleCount=1 "
        "probeNum=-");
    expect_error("- {resource: a, strategy: 1, threshold: 1, retryTimeoutMs: 0, statIntervalMs: 1}",
                 "retryTimeoutMs: must be >= 1");
}

static void test_golang_system_rules_set_one_threshold(void **)
{
    expect_rules("- {metricType: 0, triggerCount: 8, strategy: 1}\n"
                 "- {metricType: 4, triggerCount: 0.5, strategy: -1}\n"
                 "- {metricType: 1, triggerCount: 20}\n- {metricType: 2, triggerCount: 30}\n"
                 "- {metricType: 3, triggerCount: 0}",
                 "system highestSystemLoad=8 adaptive=1 inclusive=false qps=-;"
                 "system highestCpuUsage=0.5 adaptive=2; system avgRt=20 inclusive=true;"
                 "system maxThread=30 inclusive=true; system qps=0 inclusive=true");
}

static void test_golang_hotspots_default_to_concurrency(void **)
{
    struct problem_report report;
    sen_rules_t *rules = parse_text(
        "- {resource: a, threshold: 5, paramsMaxCapacity: 900, specificItems:\n"
        "   [{valKind: 1, valStr: vip, threshold: 0}]}\n"
        "- {resource: a, metricType: 1, controlBehavior: 1, paramIndex: -1, threshold: 5,\n"
        "   durationInSec: 2}",
        &report);
    assert_non_null(rules);
    assert_int_equal(sen_rules_array(rules)->item_count, 1);
    assert_string_equal(sen_rules_array(rules)->items[0].object, "vip");
    assert_true(sen_rules_array(rules)->items[0].count == SEN_ZERO);
    expect_list(rules, "param grade=0 paramIdx=0 count=5 maxValues=900;"
                       "param grade=1 controlBehavior=2 paramIdx=-1 durationInSec=2");
}

static void test_a_group_gives_its_rule_to_each_resource(void **)
{
    expect_rules("{'flowRules': [{'flowResources': ['a', 'b'], 'flowRule':"
                 "  {'resource': '', 'threshold': 7, 'controlBehavior': 1}}],"
                 " 'cbRules': [{'cbResources': ['c'], 'cbRule': {'strategy': 1, 'threshold': 0.5,"
                 "  'retryTimeoutMs': 3000, 'statIntervalMs': 1000}}]}",
                 "flow resource=a count=7 controlBehavior=2; flow resource=b count=7;"
                 "degrade resource=c grade=1 count=0.5 timeWindow=3 inclusive=true");
}

static void test_java_items_and_unset_thresholds_load(void **)
{
    struct problem_report report;
    sen_rules_t *rules = parse_text(
        "[{'id': 3, 'count': 15, 'rule': {'resource': 'a', 'paramIdx': 1, 'count': 15, "
        "'limitApp': 'default', 'paramFlowItemList': [{'object': 51, 'classType': 'long', "
        "'count': 70.0}, {'object': 'silk', 'count': 9}]}}]",
        &report);
    assert_non_null(rules);
    const sen_param_item_t *items = sen_rules_array(rules)->items;
    assert_string_equal(items[0].object, "51");
    assert_true(items[0].count == 70);
    assert_string_equal(items[1].class_type, "java.lang.String");
    expect_list(rules, "param id=3 paramIdx=1 count=15");

    expect_rules("[{'qps': -1, 'avgRt': 0, 'maxThread': -1.0, 'resource': null}]",
                 "system qps=- avgRt=0 maxThread=-");
    expect_error("- {resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{object: x}]}",
                 "paramFlowItemList[0].count: is required");
    expect_error("- {resource: a, paramIdx: 0, count: 1, paramFlowItemList:\n"
                 "   [{object: x, count: 1}, {object: x, count: 2}]}",
                 "has two counts");
}

static void expect_one_item(const char *text, const char *expected)
{
    struct problem_report report;
    sen_rules_t *rules = parse_text(text, &report);
    assert_non_null(rules);
    assert_int_equal(report.warning_count, 0);
    assert_int_equal(sen_rules_array(rules)->item_count, 1);
    assert_string_equal(sen_rules_array(rules)->items[0].object, "vip");
    assert_true(sen_rules_array(rules)->items[0].count == 50);
    expect_list(rules, expected);
}

static void test_golang_items_may_map_values_to_counts(void **)
{
    expect_one_item("- {resource: a, threshold: 5, specificItems: {vip: 50}}", "param count=5");
    expect_error("- {resource: a, threshold: 5, specificItems: {vip: x}}", "vip: must be a number");
}

static void test_a_golang_flow_rule_may_keep_its_old_metric_type(void **)
{
    expect_rules("- {resource: a, metricType: 1, tokenCalculateStrategy: 0, threshold: 5}",
                 "flow grade=1 count=5");
    expect_error("- {resource: a, metricType: 0, tokenCalculateStrategy: 0, threshold: 5}",
                 "this is an isolation rule");
}

static void test_older_dashboard_exports_lose_nothing(void **)
{
    expect_rules("[{'avgLoad': 4, 'avgRt': -1, 'qps': -1}, {'avgLoad': 2}, {'qps': null}]",
                 "system highestSystemLoad=4; system highestSystemLoad=2; system qps=-");
    expect_rules("[{'resource': '', 'limitApp': 'default', 'qps': 9}]", "system qps=9");
    expect_rules("[{'resource': 'a', 'count': 1, 'clusterConfig': ''}]", "flow count=1");
    expect_one_item(
        "[{'clusterConfig': {'thresholdType': 0}, 'paramFlowItemList': [{'object': "
        "'vip', 'count': 50}], 'rule': {'clusterConfig': {'$ref': '$[0].clusterConfig'},"
        " 'clusterMode': true, 'count': 1, 'paramIdx': 0, 'resource': 'a', "
        "'paramFlowItemList': {'$ref': '$[0].paramFlowItemList'}}}]",
        "param clusterConfig.thresholdType=0");
    expect_error("[{'resource': 'a', 'count': 1, 'clusterConfig': {'$ref': '$[0].clusterConfig'}}]",
                 "clusterConfig.$ref: fastjson's references are not implemented");
}

static void test_spring_documents_load_with_their_cold_factor(void **)
{
    expect_rules("{'coldFactor': '4', 'rules': {'systemRules': [], 'flowRules': [{'resource': 'a',"
                 " 'count': 8, 'controlBehavior': 1}], 'authorityRule': [{'resource': 'a',"
                 " 'limitApp': 'web'}], 'paramFlowRule': []}}",
                 "flow warmUpColdFactor=4; authority limitApp=web");
    expect_rules("spring.cloud.sentinel:\n  flow:\n    rules:\n"
                 "    - {resource: a, count: 8, control-behavior: 1}\n"
                 "    - {resource: a, count: 8, control-behavior: 1, warm-up-cold-factor: 2}\n"
                 "    - {resource: a, count: 8}\n    cold-factor: 5",
                 "flow warmUpColdFactor=5; flow warmUpColdFactor=2; flow warmUpColdFactor=-");
    expect_rules("sentinel: {flow: {cold-factor: 5}, system: [{qps: 1}]}", "system qps=1");
    expect_error("sentinel: {flow: {cold-factor: 5}}", "no rules were found");
}

static void test_an_ambiguous_kind_must_be_specified(void **)
{
    static const char text[] = "[{\"resource\": \"a\", \"limitApp\": \"web\"}]";
    expect_error(text, "cannot tell what kind");
    expect_error("[{'resource': 'a', 'qps': 10}]", "cannot tell what kind");
    sen_parse_options_t options = { .kind = SEN_KIND_AUTHORITY };
    expect_list(sen_rules_parse(text, strlen(text), SEN_JSON, &options, nullptr),
                "authority limitApp=web strategy=0");

    static const char other[] = "flow: [{resource: a, count: 1}]";
    sen_error_t error;
    assert_null(sen_rules_parse(other, strlen(other), SEN_YAML, &options, &error));
    assert_contains(error.message, "only authority rules are expected");
}

#define ENVOY_TYPE "type.googleapis.com/envoy.extensions.filters."
#define BLOCK "stat_prefix: in, token_bucket: {max_tokens: 2, fill_interval: 0.05s}"

static void test_an_envoy_block_loads_at_any_depth(void **)
{
    static const char *const texts[] = {
        "--- {" BLOCK "}",
        "--- {'@type': " ENVOY_TYPE "listener.local_ratelimit.v3.LocalRateLimit, " BLOCK "}",
        "typed_config: {" BLOCK "}",
        "name: envoy.filters.listener.local_ratelimit\ntyped_config: {" BLOCK "}",
        "- name: other\n- {name: limit, typed_config: {" BLOCK "}}",
        "listeners: [{listener_filters: [{typed_config: {" BLOCK "}}]}]",
        "resources: [{name: l, listener_filters: [{typed_config: {" BLOCK "}}]}]",
        ("{'statPrefix': 'in', 'tokenBucket': {'maxTokens': 2, 'fillInterval': '0.050s'}}"),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_rules(texts[i], "flow resource=in tokenBucket.maxTokens=2 "
                               "tokenBucket.tokensPerFill=1 tokenBucket.fillInterval=0.05s");
}

static void test_envoy_constraints_are_enforced(void **)
{
    expect_error("stat_prefix: in\ntoken_bucket: {max_tokens: 1, fill_interval: 0.0499s}",
                 "token_bucket.fill_interval: must be >= 50ms");
    expect_rules("stat_prefix: in\ntoken_bucket: {max_tokens: 0, fill_interval: 0.01s}",
                 "flow tokenBucket.maxTokens=0");
    expect_error("stat_prefix: in\ntoken_bucket: {max_tokens: 1}", "fill_interval: is required");
    expect_error("stat_prefix: in\ntoken_bucket: {fill_interval: 1s}", "max_tokens: is required");
    expect_error("stat_prefix: in\ntoken_bucket: {max_tokens: 1, tokens_per_fill: 0, "
                 "fill_interval: 1s}",
                 "tokens_per_fill: must be >= 1");
    expect_error("--- {'@type': " ENVOY_TYPE "http.local_ratelimit.v3.LocalRateLimit, " BLOCK "}",
                 "http.local_ratelimit.v3.LocalRateLimit is not implemented");
    expect_error("typed_config: {" BLOCK "}\nfilter_disabled: {any_match: true}",
                 "filter_disabled");
    expect_error("listeners: [{name: plain}]", "no rules were found");
}

#define HTTP_LIMIT "{'@type': " ENVOY_TYPE "http.local_ratelimit.v3.LocalRateLimit, "

static void test_an_envoy_http_filter_is_rejected_only_if_it_limits(void **)
{
    expect_rules("listeners: [{typed_config: {" BLOCK "}, http: " HTTP_LIMIT "stat_prefix: h}}]",
                 "flow resource=in");
    expect_error("listeners: [{typed_config: {" BLOCK "}, http: " HTTP_LIMIT BLOCK "}}]",
                 "http.local_ratelimit.v3.LocalRateLimit is not implemented");
}

static void test_envoy_filters_that_share_a_prefix_get_a_warning(void **)
{
    struct problem_report report;
    expect_list(parse_text("- typed_config: {" BLOCK "}\n- typed_config: {" BLOCK "}", &report),
                "flow resource=in; flow resource=in");
    assert_contains(report.warnings, "line 2: local_ratelimit[1].stat_prefix: is another filter's");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_control_behavior_1_differs_by_dialect),
        cmocka_unit_test(test_both_dialects_or_neither_is_an_error),
        cmocka_unit_test(test_unimplemented_golang_features_are_rejected_by_name),
        cmocka_unit_test(test_golang_windows_keep_their_buckets),
        cmocka_unit_test(test_golang_isolation_is_a_concurrency_limit),
        cmocka_unit_test(test_golang_breakers_open_at_their_threshold),
        cmocka_unit_test(test_golang_system_rules_set_one_threshold),
        cmocka_unit_test(test_golang_hotspots_default_to_concurrency),
        cmocka_unit_test(test_a_group_gives_its_rule_to_each_resource),
        cmocka_unit_test(test_java_items_and_unset_thresholds_load),
        cmocka_unit_test(test_golang_items_may_map_values_to_counts),
        cmocka_unit_test(test_a_golang_flow_rule_may_keep_its_old_metric_type),
        cmocka_unit_test(test_older_dashboard_exports_lose_nothing),
        cmocka_unit_test(test_spring_documents_load_with_their_cold_factor),
        cmocka_unit_test(test_an_ambiguous_kind_must_be_specified),
        cmocka_unit_test(test_an_envoy_block_loads_at_any_depth),
        cmocka_unit_test(test_envoy_constraints_are_enforced),
        cmocka_unit_test(test_an_envoy_http_filter_is_rejected_only_if_it_limits),
        cmocka_unit_test(test_envoy_filters_that_share_a_prefix_get_a_warning),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
