/* Values at the boundaries of a field's range, and values of the wrong type. */
#include "expect.h"

#include "rules/origin_list.h"

#define ENVOY(bucket, suffix)                                                                      \
    "stat_prefix: edge\ntoken_bucket: {max_tokens: 5, " bucket "}\n" suffix
#define ITEMS(items) "param: [{resource: db, paramIdx: 0, count: 1, paramFlowItemList: " items "}]"

static void test_an_error_ratio_is_at_most_one(void **)
{
    expect_rules("degrade: [{resource: db, grade: errorRatio, count: 1, timeWindow: 1}]",
                 "degrade count=1");
    expect_error("degrade: [{resource: db, grade: errorRatio, count: 1.001, timeWindow: 1}]",
                 "must be <= 1");
}

static void test_a_go_window_slides_for_up_to_ten_seconds(void **)
{
    expect_rules("flow: [{resource: a, threshold: 1, statIntervalInMs: 10000},\n"
                 "       {resource: b, threshold: 1, statIntervalInMs: 10500}]",
                 "flow sampleCount=20; flow sampleCount=1");
}

static void test_a_go_error_count_is_truncated(void **)
{
    expect_rules("degrade: [{resource: db, strategy: 2, threshold: 2.9, retryTimeoutMs: 1000,\n"
                 "           statIntervalMs: 1000}]",
                 "degrade count=2");
}

static void test_parsing_never_rounds_an_integer(void **)
{
    expect_rules("flow: [{resource: db, count: 1, clusterMode: true,\n"
                 "        clusterConfig: {flowId: 9007199254740993}}]",
                 "flow clusterConfig.flowId=9007199254740993");
    expect_error("flow: [{resource: db, count: 1, clusterMode: true,\n"
                 "        clusterConfig: {flowId: 9007199254740995.0}}]",
                 "flowId");
}

static void test_an_item_may_be_repeated_only_with_the_same_count(void **)
{
    expect_rules(ITEMS("[{object: a, count: 2}, {object: a, count: 2}]"), "param count=1");
    expect_error(ITEMS("[{object: a, count: 2}, {object: a, count: 3}]"), "has two counts");
}

static void test_a_bad_item_of_a_struct_is_named_by_its_index(void **)
{
    static const struct {
        sen_param_item_t item;
        const char *message;
    } cases[] = {
        { { .count = 1 }, "item 1: object is required" },
        { { .object = "b" }, "item 1: count is required" },
        { { .object = "b", .count = -5 }, "item 1: count must be >= 0" },
        { { .object = "\xFF", .count = 1 }, "item 1: object must be UTF-8" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const sen_param_item_t items[] = { { .object = "a", .count = 1 }, cases[i].item };
        const sen_rule_t rule = { .kind = SEN_KIND_PARAM,
                                  .resource = "db",
                                  .param_idx = 1,
                                  .count = 1,
                                  .items = items,
                                  .item_count = 2 };
        sen_error_t error;
        assert_null(sen_rules_new(&rule, 1, &error));
        assert_contains(error.message, cases[i].message);
    }
}

static void test_a_value_of_the_wrong_type_is_rejected_with_its_key(void **)
{
    static const char *const cases[][2] = {
        { ITEMS("[{object: [a], count: 2}]"), "object: must be a single value" },
        { "authority: [{resource: db, limitApp: [web, [app]]}]", "limitApp" },
        { "authority: [{resource: db}]", "limitApp: is required" },
        { "system: [{qps: 5, count: 5}]", "count: means nothing in a system rule" },
        { "flow: [{resource: '[a-z&&[^b]]', regex: true, count: 1}]", "&&, is not implemented" },
        { "flow: [{resource: db, threshold: 1, relationStrategy: 7}]", "relationStrategy" },
        { "flow: [{resource: db, threshold: 1, tokenCalculateStrategy: 1}]",
          "warmUpPeriodSec: is required" },
        { "system: [{metricType: 3, triggerCount: -1}]", "must be >= 0, got -1" },
        { "param: [{resource: db, threshold: 1, specificItems: {a: [1]}}]", "must be a number" },
        { "param: [{resource: db, threshold: 1,\n"
          "         specificItems: [{valKind: 9, valStr: a, threshold: 1}]}]",
          "valKind" },
        { "flow:\n- [resource]: db", "a key must be plain text" },
        { "flow:\n- resource: 'db\n  count: 1", "from line 2" },
        { ENVOY("fill_interval: {seconds: -1}", ""), "seconds: must be a whole number" },
        { ENVOY("fill_interval: 1s", "runtime_enabled: {default_value: maybe}"),
          "must be true or false" },
        { ENVOY("fill_interval: 1s", "runtime_enabled: {default_value: false}"),
          "there is no runtime_key" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_error(cases[i][0], cases[i][1]);
}

static void test_an_origin_that_is_nearly_a_keyword_gets_a_warning(void **)
{
    struct problem_report report;
    expect_list(parse_text("flow: [{resource: db, count: 1, limitApp: others}]", &report),
                "flow limitApp=others");
    assert_contains(report.warnings, "the keywords are default and other");
}

static void test_ranges_that_nest_or_cover_all_of_ipv4_lose_no_address(void **)
{
    static const char *const lists[] = { "10.0.0.0/8, 10.0.0.0/24", "10.0.0.0/24, 10.0.0.0/8",
                                         "0.0.0.0/0", "::ffff:0:0/96" };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct sen_origin_list *origins = sen_origin_list_new(lists[i], nullptr);
        assert_true(sen_origin_list_contains(origins, "10.9.9.9", 8));
        assert_false(sen_origin_list_contains(origins, "::1", 3));
        sen_origin_list_free(origins);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_error_ratio_is_at_most_one),
        cmocka_unit_test(test_a_go_window_slides_for_up_to_ten_seconds),
        cmocka_unit_test(test_a_go_error_count_is_truncated),
        cmocka_unit_test(test_parsing_never_rounds_an_integer),
        cmocka_unit_test(test_an_item_may_be_repeated_only_with_the_same_count),
        cmocka_unit_test(test_a_bad_item_of_a_struct_is_named_by_its_index),
        cmocka_unit_test(test_a_value_of_the_wrong_type_is_rejected_with_its_key),
        cmocka_unit_test(test_an_origin_that_is_nearly_a_keyword_gets_a_warning),
        cmocka_unit_test(test_ranges_that_nest_or_cover_all_of_ipv4_lose_no_address),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
