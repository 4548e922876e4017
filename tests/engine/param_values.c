/* The values of param rules: how they are compared, and the cap on their number. */
#include "fixture.h"

#include "support/heap.h"
#include "support/sanitizer.h"

static uint64_t count_value_passes(struct fixture *f, uint64_t value, uint64_t attempt_count)
{
    return fixture_count_passes(
        f, "db", CALL(.args = &(sen_arg_t){ &value, sizeof value }, .arg_count = 1), attempt_count);
}

static void test_values_are_whole_byte_strings(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 2}]");
    static char long_values[2][5000];
    long_values[1][2500] = 1;
    const sen_arg_t values[] = { { "", 0 },
                                 { "a", 1 },
                                 { "a\0b", 3 },
                                 { "a\0c", 3 },
                                 { long_values[0], 256 },
                                 { long_values[0], 257 },
                                 { long_values[0], 5000 },
                                 { long_values[1], 5000 } };
    for (size_t i = 0; i < LENGTH(values); i++)
        assert_int_equal(fixture_count_passes(f, "db", CALL(.args = &values[i], .arg_count = 1), 9),
                         2);
    assert_int_equal(
        fixture_count_passes(f, "db", CALL(.args = &(sen_arg_t){ 0 }, .arg_count = 1), 9), 9);
}

static void test_an_item_may_be_a_long_value(void **state)
{
    struct fixture *f = *state;
    char text[601] = "";
    memset(text, 'v', 600);
    fixture_load(f,
                 "param: [{resource: db, paramIdx: 0, count: 2,\n"
                 "         paramFlowItemList: [{object: %s, count: 5}]}]",
                 text);
    assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE(text)), 9), 5);
    text[599] = 'w';
    assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE(text)), 9), 2);
}

static void test_by_default_a_hundred_thousand_values_have_their_own_state(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 1}]");
    for (uint64_t value = 0; value < 100000; value++)
        assert_int_equal(count_value_passes(f, value, 2), 1);
    assert_int_equal(fixture_get_engine_stats(f).overflows + fixture_get_engine_stats(f).evictions,
                     0);
}

/* Limits that allow a value two immediate calls, and no more for at least 30 seconds. */
static const char *const two_call_limits[] = {
    "count: 2, durationInSec: 60",
    "count: 2, statIntervalMs: 60000",
    "count: 1, durationInSec: 30, controlBehavior: pacing, maxQueueingTimeMs: 30000",
};

static void test_refilled_values_are_evicted_for_new_ones(void **state)
{
    for (size_t i = 0; i < LENGTH(two_call_limits); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 10 });
        fixture_load(f, "param: [{resource: db, paramIdx: 0, %s}]", two_call_limits[i]);
        for (uint64_t value = 0; value < 1000; value++) {
            assert_int_equal(count_value_passes(f, value, 3), 2);
            fixture_advance_time(f, 61000);
        }
        assert_int_equal(fixture_get_engine_stats(f).evictions, 990);
        assert_int_equal(fixture_get_engine_stats(f).overflows, 0);
    }
}

static void test_overflow_never_passes_more_than_the_limit_and_excludes_items(void **state)
{
    for (size_t i = 0; i < LENGTH(two_call_limits); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 10 });
        fixture_load(f,
                     "param: [{resource: db, paramIdx: 0, %s,\n"
                     "         paramFlowItemList: [{object: vip, count: 1000}]}]",
                     two_call_limits[i]);
        for (uint64_t value = 0; value < 10000; value++) {
            assert_in_range(count_value_passes(f, value % 5000, 3), 0, value < 5000 ? 2 : 0);
            fixture_advance_time(f, value % 2);
        }
        assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE("vip")), 900), 900);
        assert_int_equal(fixture_get_engine_stats(f).evictions, 0);
        assert_true(fixture_get_engine_stats(f).overflows >= 4990);
    }
}

static void test_a_value_in_overflow_gains_no_permits_when_capacity_frees_up(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 1 });
    fixture_load(f, "param: [{resource: db, paramIdx: 0, %s}]", two_call_limits[0]);
    count_value_passes(f, 1, 1);
    fixture_set_time(f, 50000);
    assert_int_equal(count_value_passes(f, 2, 9), 2);
    fixture_set_time(f, 70000);
    assert_int_equal(count_value_passes(f, 2, 9), 0);
}

static void test_a_value_in_flight_is_never_evicted(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 1 });
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 1, grade: concurrency}]");
    sen_entry_t own_entry;
    sen_entry_t overflow_entry;
    assert_int_equal(fixture_enter(f, "db", CALL(VALUE("own")), &own_entry), SEN_PASS);
    assert_int_equal(fixture_enter(f, "db", CALL(VALUE("shared")), &overflow_entry), SEN_PASS);
    for (uint64_t value = 0; value < 1000; value++)
        count_value_passes(f, value, 1);
    assert_int_equal(fixture_call(f, "db", CALL(VALUE("own"))), SEN_BLOCK_PARAM);
    sen_exit(&own_entry, SEN_SUCCESS);
    assert_int_equal(fixture_call(f, "db", CALL(VALUE("shared"))), SEN_BLOCK_PARAM);
    sen_exit(&overflow_entry, SEN_SUCCESS);
    assert_int_equal(fixture_call(f, "db", CALL(VALUE("shared"))), SEN_PASS);
}

static void test_a_rules_max_values_overrides_the_engines(void **state)
{
    struct fixture *f = *state;
    const sen_rule_t rule = {
        .kind = SEN_KIND_PARAM, .resource = "db", .param_idx = -1, .count = 1, .max_values = 5
    };
    assert_int_equal(sen_rules_load(f->engine, &rule, 1, nullptr), 0);
    for (uint64_t value = 0; value < 8; value++)
        count_value_passes(f, value, 1);
    assert_int_equal(fixture_get_engine_stats(f).overflows, 3);
}

static void test_single_use_values_keep_memory_constant_and_evict_no_blocked_value(void **state)
{
    struct fixture *f = *state;
    if (has_sanitizer())
        skip(); /* a sanitizer replaces the heap that this test measures */
    const uint64_t value_count = 1000000;
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 1, burstCount: 999}]");
    const sen_call_t *large_call = CALL(.count = 1000, VALUE("large"));
    assert_int_equal(fixture_call(f, "db", large_call), SEN_PASS);

    size_t steady_heap_bytes = 0;
    uint64_t pass_count = 0;
    for (uint64_t value = 0; value < value_count; value++) {
        pass_count += count_value_passes(f, value, 1);
        fixture_advance_time(f, value % 20 == 0);
        if (value == 300000)
            steady_heap_bytes = get_heap_bytes();
    }
    assert_int_equal(pass_count, value_count);
    assert_in_range(get_heap_bytes(), 0, steady_heap_bytes + steady_heap_bytes / 10);
    assert_in_range(fixture_get_engine_stats(f).evictions, value_count / 2, value_count);
    assert_int_equal(fixture_call(f, "db", large_call), SEN_BLOCK_PARAM);
}

static void test_either_an_item_or_its_rule_may_have_a_count_below_one(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 0.5, statIntervalMs: 1000,\n"
                    "         paramFlowItemList: [{object: vip, count: 4}]},\n"
                    "        {resource: api, paramIdx: 0, count: 4, statIntervalMs: 1000,\n"
                    "         paramFlowItemList: [{object: bot, count: 0.5}]}]");
    uint64_t default_pass_count = 0;
    uint64_t vip_pass_count = 0;
    uint64_t bot_pass_count = 0;
    for (int step = 0; step < 80; step++) {
        default_pass_count += fixture_count_passes(f, "db", CALL(VALUE("ann")), 9);
        vip_pass_count += fixture_count_passes(f, "db", CALL(VALUE("vip")), 9);
        bot_pass_count += fixture_count_passes(f, "api", CALL(VALUE("bot")), 9);
        fixture_advance_time(f, 125);
    }
    assert_int_equal(default_pass_count, 5);
    assert_int_equal(vip_pass_count, 40);
    assert_int_equal(bot_pass_count, 5);
    fixture_advance_time(f, 2000);
    assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE("vip")), 99), 4);
    assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE("ann")), 99), 1);
}

static void test_an_idle_item_keeps_its_own_state(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 1 });
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 1,\n"
                    "         paramFlowItemList: [{object: vip, count: 9}]}]");
    fixture_call(f, "db", CALL(VALUE("vip")));
    fixture_advance_time(f, 60000);
    assert_int_equal(count_value_passes(f, 1, 9), 1);
    assert_int_equal(fixture_get_engine_stats(f).evictions, 0);
}

static void test_an_item_keeps_its_quota_when_the_rules_count_crosses_one(void **state)
{
    struct fixture *f = *state;
    static const char *const counts[] = { "5", "0.5", "5" };
    for (size_t i = 0; i < LENGTH(counts); i++) {
        fixture_load(
            f,
            "param: [{id: 1, resource: db, paramIdx: 0, count: %s, statIntervalMs: 60000,\n"
            "         paramFlowItemList: [{object: vip, count: 3}]}]",
            counts[i]);
        assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE("vip")), 9), i == 0 ? 3 : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_an_item_keeps_its_quota_when_the_rules_count_crosses_one),
        FIXTURE_TEST(test_values_are_whole_byte_strings),
        FIXTURE_TEST(test_an_item_may_be_a_long_value),
        FIXTURE_TEST(test_by_default_a_hundred_thousand_values_have_their_own_state),
        FIXTURE_TEST(test_refilled_values_are_evicted_for_new_ones),
        FIXTURE_TEST(test_overflow_never_passes_more_than_the_limit_and_excludes_items),
        FIXTURE_TEST(test_a_value_in_overflow_gains_no_permits_when_capacity_frees_up),
        FIXTURE_TEST(test_a_value_in_flight_is_never_evicted),
        FIXTURE_TEST(test_a_rules_max_values_overrides_the_engines),
        FIXTURE_TEST(test_single_use_values_keep_memory_constant_and_evict_no_blocked_value),
        FIXTURE_TEST(test_either_an_item_or_its_rule_may_have_a_count_below_one),
        FIXTURE_TEST(test_an_idle_item_keeps_its_own_state),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
