/* Shadow rules: they count the calls that they would block, and change no verdict. */
#include "fixture.h"

static void test_shadow_rules_count_the_calls_that_they_would_block(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 100, shadow: true}]",
        "flow: [{resource: db, count: 100, shadow: true, limitApp: other}]",
        "flow: [{resource: db, count: 198, shadow: true, controlBehavior: pacing}]",
        "flow: [{resource: db, shadow: true, tokenBucket: {maxTokens: 100, fillInterval: 1s}}]",
        "param: [{resource: db, paramIdx: 0, count: 100, shadow: true}]",
        "system: [{qps: 100, shadow: true}]",
    };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        fixture_count_passes(f, "db", CALL(.inbound = true, VALUE("ann")), 1000);
        const sen_stats_t stats = fixture_get_stats(f, "db");
        assert_int_equal(stats.completions, 1000);
        assert_in_range(stats.shadow_blocks, 900, 901);
        assert_int_equal(stats.blocks + stats.rate_limited, 0);
    }
}

static void test_a_shadow_rule_overrides_no_other_rule(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {resource: db, limitApp: other, count: 2}\n"
                    "- {resource: db, limitApp: web, count: 100, shadow: true}\n"
                    "- {resource: '/api/.*', regex: true, count: 3}\n"
                    "- {resource: /api/x, count: 100, shadow: true}");
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 10), 2);
    assert_int_equal(fixture_count_passes(f, "/api/x", nullptr, 10), 3);
}

static void
test_a_shadow_rule_keeps_the_exemption_of_an_origin_that_an_enforced_rule_names(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {resource: db, limitApp: other, count: 2}\n"
                    "- {resource: db, limitApp: web, count: 1, shadow: true}\n"
                    "- {resource: db, limitApp: web, count: 7}");
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 10), 7);
}

static void test_a_shadow_allow_list_allows_no_additional_origin(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "authority:\n"
                    "- {resource: db, limitApp: app, shadow: true}\n"
                    "- {resource: db, limitApp: web}\n"
                    "- {resource: db, limitApp: cron}");
    assert_int_equal(fixture_call(f, "db", CALL(.origin = "app")), SEN_BLOCK_AUTHORITY);
    assert_int_equal(fixture_call(f, "db", CALL(.origin = "web")), SEN_PASS);
    assert_int_equal(fixture_call(f, "db", CALL(.origin = "cron")), SEN_PASS);
    assert_int_equal(fixture_get_stats(f, "db").shadow_blocks, 0);
}

static void test_a_shadow_concurrency_limit_counts_the_calls_over_it(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, grade: concurrency, count: 3, shadow: true}]",
        "param: [{resource: db, grade: concurrency, paramIdx: 0, count: 3, shadow: true}]",
        "system: [{maxThread: 3, shadow: true}]",
    };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        for (uint64_t round = 1; round <= 20; round++) {
            assert_int_equal(
                fixture_count_concurrent_passes(f, "db", CALL(.inbound = true, VALUE("ann")), 10),
                10);
            assert_int_equal(fixture_get_stats(f, "db").shadow_blocks, 7 * round);
        }
    }
}

static void test_a_shadow_relate_rule_counts_the_calls_that_it_would_block(void **state)
{
    for (int grade = 0; grade <= 1; grade++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f,
                     "flow: [{resource: read, grade: %d, count: 1, shadow: true,\n"
                     "        strategy: relate, refResource: write}]",
                     grade);
        assert_int_equal(fixture_count_passes(f, "read", nullptr, 100), 100);
        sen_entry_t write;
        fixture_enter(f, "write", nullptr, &write);
        assert_int_equal(fixture_count_passes(f, "read", nullptr, 30), 30);
        assert_int_equal(fixture_get_stats(f, "read").shadow_blocks, 30);
        sen_exit(&write, SEN_SUCCESS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_shadow_rules_count_the_calls_that_they_would_block),
        FIXTURE_TEST(test_a_shadow_rule_overrides_no_other_rule),
        FIXTURE_TEST(
            test_a_shadow_rule_keeps_the_exemption_of_an_origin_that_an_enforced_rule_names),
        FIXTURE_TEST(test_a_shadow_allow_list_allows_no_additional_origin),
        FIXTURE_TEST(test_a_shadow_concurrency_limit_counts_the_calls_over_it),
        FIXTURE_TEST(test_a_shadow_relate_rule_counts_the_calls_that_it_would_block),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
