/* Which calls a limit counts, and its edge cases. tests/conformance has the basic cases. */
#include "fixture.h"

static void test_one_rule_for_several_resources_gives_each_its_own_state(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resources: [a, b], count: 3, statIntervalMs: 60000}]");
    assert_int_equal(fixture_count_passes(f, "a", nullptr, 9), 3);
    assert_int_equal(fixture_count_passes(f, "b", nullptr, 9), 3);
}

static void test_limits_and_counts_above_32_bits_are_exact(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 1000000000001}]",
        "flow: [{resource: db, count: 1000000000001, limitApp: other}]",
        "flow: [{resource: db, count: 1000000000001, statIntervalMs: 86400000}]",
        "flow: [{resource: db, tokenBucket: {maxTokens: 1000000000001, fillInterval: 60s}}]",
        "param: [{resource: db, paramIdx: 0, count: 1000000000001}]",
        "system: [{qps: 1000000000001}]",
    };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        sen_call_t call = { .count = UINT64_MAX, .inbound = true, VALUE("ann") };
        assert_int_equal(fixture_count_passes(f, "db", &call, 1), 0);
        call.count = 5000000000;
        assert_int_equal(fixture_count_passes(f, "db", &call, 300), 200);
        call.count = 1;
        assert_int_equal(fixture_count_passes(f, "db", &call, 300), 1);
        assert_int_equal(fixture_get_stats(f, "db").passes, 1000000000001);
    }
}

static void test_a_quota_per_day_lasts_through_months_of_uptime(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 100, statIntervalMs: 86400000},\n"
                    "       {resource: db, count: 60}]");
    for (uint64_t day = 0; day < 200; day++) {
        fixture_set_time(f, day * 86400000);
        assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 60);
        fixture_advance_time(f, 3600000);
        assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 40);
    }
}

static void test_a_chain_rule_for_one_origin_counts_all_calls_of_its_entrance(void **state)
{
    static const char *const windows[] = { "1000", "60000" };
    for (size_t i = 0; i < 2 * LENGTH(windows); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f,
                     "flow: [{resource: db, count: 500, strategy: chain, refResource: http,\n"
                     "        limitApp: %s, statIntervalMs: %s},\n"
                     "       {resource: db, count: 100000, limitApp: app}]",
                     i / 2 ? "web" : "other", windows[i % 2]);
        const sen_call_t *limited_call = CALL(.origin = "web", .entrance = "http");
        const sen_call_t *exempt_call = CALL(.origin = "app", .entrance = "http");
        assert_int_equal(fixture_count_passes(f, "db", limited_call, 100), 100);
        assert_int_equal(fixture_count_passes(f, "db", exempt_call, 300), 300);
        assert_int_equal(
            fixture_count_passes(f, "db", CALL(.origin = "app", .entrance = "rpc"), 50), 50);
        assert_int_equal(fixture_count_passes(f, "db", limited_call, 500), 100);
        assert_int_equal(fixture_count_passes(f, "db", exempt_call, 300), 300);
    }
}

static void test_a_relate_rule_reads_the_other_resource_over_its_own_window(void **state)
{
    struct fixture *f = *state;
    static const char rules[] = "flow: [{resource: read, count: %d, statIntervalMs: 60000,\n"
                                "        strategy: relate, refResource: write}]";
    fixture_count_passes(f, "write", nullptr, 40);
    fixture_load(f, rules, 100);
    fixture_set_time(f, 30000);
    fixture_count_passes(f, "write", nullptr, 59);
    assert_int_equal(fixture_count_passes(f, "read", nullptr, 500), 500);
    assert_int_equal(fixture_count_passes(f, "write", nullptr, 2), 2);
    assert_int_equal(fixture_count_passes(f, "read", nullptr, 500), 0);

    fixture_load(f, rules, 102);
    assert_int_equal(fixture_call(f, "read", nullptr), SEN_PASS);
    assert_int_equal(fixture_call(f, "read", CALL(.count = 2)), SEN_BLOCK_FLOW);
    fixture_set_time(f, 60000);
    assert_int_equal(fixture_call(f, "read", CALL(.count = 41)), SEN_PASS);
    assert_int_equal(fixture_call(f, "read", CALL(.count = 42)), SEN_BLOCK_FLOW);
}

static void test_a_rule_that_relates_to_its_own_resource_is_a_plain_limit(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 300, strategy: relate, refResource: db}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 500), 300);
}

static void test_each_named_origin_has_all_of_its_own_rules_and_no_others(void **state)
{
    struct fixture *f = *state;
    enum { ORIGINS = 20 };
    char names[ORIGINS][24];
    sen_rule_t rules[2 * ORIGINS];
    for (int i = 0; i < ORIGINS; i++) {
        (void)snprintf(names[i], sizeof names[i], "service-%d", i);
        rules[i] = (sen_rule_t){ .resource = "db", .limit_app = names[i], .count = 1 + i };
        rules[ORIGINS + i] =
            (sen_rule_t){ .resource = "db", .limit_app = names[i], .count = ORIGINS - i };
    }
    assert_int_equal(sen_rules_load(f->engine, rules, LENGTH(rules), nullptr), 0);
    for (int i = 0; i < ORIGINS; i++)
        assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = names[i]), 99),
                         i < ORIGINS / 2 ? 1 + i : ORIGINS - i);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "service-x"), 99), 99);
}

static void test_a_large_call_needs_available_concurrency_for_its_whole_count(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, grade: concurrency, count: 10}]");
    fixture_count_passes(f, "db", nullptr, 500);
    assert_int_equal(fixture_call(f, "db", CALL(.count = 11)), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_count_concurrent_passes(f, "db", CALL(.count = 8), 99), 3);
}

static void test_a_prioritized_call_occupies_the_next_bucket_after_many_blocks(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 5}]");
    fixture_count_passes(f, "db", nullptr, 5);
    fixture_set_time(f, 500);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.prioritized = true), 100), 0);
    fixture_set_time(f, 501);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 0);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.prioritized = true), 100), 5);
}

static void test_a_busy_threads_prioritized_calls_occupy_a_long_window(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 100, statIntervalMs: 60000}]");
    fixture_count_passes(f, "db", nullptr, 30);
    fixture_set_time(f, 59700);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 70);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.prioritized = true), 100), 30);
}

static void test_an_earlier_rule_decides_despite_a_later_rules_cached_block(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 5}]\n"
                    "flow: [{resource: db, count: 5}]");
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 5);
    for (int i = 0; i < 100; i++)
        assert_int_equal(fixture_call(f, "db", CALL(VALUE("bob"))), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_call(f, "db", CALL(VALUE("ann"))), SEN_BLOCK_PARAM);
}

/*
 * The warning level is 30 tokens and the maximum 60. Ten calls a second consume tokens, and are
 * exactly the rate at which none are added.
 */
static void test_a_service_at_exactly_its_warning_level_stays_warm(void **state)
{
    struct fixture *f = *state;
    fixture_load(f,
                 "flow: [{resource: db, count: 30, controlBehavior: warmUp, warmUpPeriodSec: 2}]");
    for (int second = 0; second < 4; second++) {
        assert_int_equal(fixture_count_passes(f, "db", nullptr, 10), 10);
        fixture_advance_time(f, 1000);
    }
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 99), 30);
}

/* At 1,024 a second calls are 976,562.5 ns apart, so any higher rate would round the other way. */
static void test_a_warm_up_with_no_ramp_runs_at_exactly_its_count(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 1024, controlBehavior: warmUpPacing,\n"
                    "        warmUpColdFactor: 1000000}]");
    fixture_call(f, "db", nullptr);
    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "db", nullptr, &entry), SEN_PASS);
    assert_int_equal(entry.wait_ns, 976563);
    sen_exit(&entry, SEN_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_one_rule_for_several_resources_gives_each_its_own_state),
        FIXTURE_TEST(test_limits_and_counts_above_32_bits_are_exact),
        FIXTURE_TEST(test_a_quota_per_day_lasts_through_months_of_uptime),
        FIXTURE_TEST(test_a_chain_rule_for_one_origin_counts_all_calls_of_its_entrance),
        FIXTURE_TEST(test_a_relate_rule_reads_the_other_resource_over_its_own_window),
        FIXTURE_TEST(test_a_rule_that_relates_to_its_own_resource_is_a_plain_limit),
        FIXTURE_TEST(test_each_named_origin_has_all_of_its_own_rules_and_no_others),
        FIXTURE_TEST(test_a_large_call_needs_available_concurrency_for_its_whole_count),
        FIXTURE_TEST(test_a_prioritized_call_occupies_the_next_bucket_after_many_blocks),
        FIXTURE_TEST(test_a_busy_threads_prioritized_calls_occupy_a_long_window),
        FIXTURE_TEST(test_an_earlier_rule_decides_despite_a_later_rules_cached_block),
        FIXTURE_TEST(test_a_service_at_exactly_its_warning_level_stays_warm),
        FIXTURE_TEST(test_a_warm_up_with_no_ramp_runs_at_exactly_its_count),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
