/* A clock that stalls or jumps, and counters that exceed 32 bits. */
#include "../engine/fixture.h"
#include "core/engine_impl.h"
#include "core/node/thread_state.h"

#define DAY_MS UINT64_C(86400000)

/* Each passes `burst` calls at once after a long idle period. */
static const struct {
    const char *rules;
    uint64_t burst;
} rule_cases[] = {
    { "flow: [{resource: a, count: 500}]", 500 },
    { "flow: [{resource: a, count: 500, strictWindow: true}]", 500 },
    { "flow: [{resource: a, count: 500, statIntervalMs: 3600000}]", 500 },
    { "flow: [{resource: a, count: 500, limitApp: other}]", 500 },
    { "flow: [{resource: a, count: 300, controlBehavior: warmUp}]", 100 },
    { "flow: [{resource: a, count: 10, controlBehavior: pacing}]", 6 },
    { "flow: [{resource: a, tokenBucket: {maxTokens: 500, tokensPerFill: 9, fillInterval: 1s}}]",
      500 },
    { "param: [{resource: a, paramIdx: 0, count: 400, burstCount: 100}]", 500 },
    { "param: [{resource: a, paramIdx: 0, count: 500, statIntervalMs: 60000}]", 500 },
    { "system: [{qps: 500}]", 500 },
};

/*
 * Days, and the jumps at which a count of milliseconds, buckets or seconds wraps at 31 or 32 bits.
 */
static const uint64_t jumps_ms[] = {
    DAY_MS,       3 * DAY_MS + 1,      UINT64_C(1) << 31,   UINT64_C(1) << 32,
    400 * DAY_MS, UINT64_C(500) << 31, UINT64_C(500) << 32,
};

static void assert_burst(struct fixture *f, size_t case_index, uint64_t expected)
{
    const uint64_t pass_count =
        fixture_count_passes(f, "a", CALL(.origin = "web", .inbound = true, VALUE("ann")), 1000);
    if (pass_count != expected)
        fail_msg("%s: %d passed at %llu ms", rule_cases[case_index].rules, (int)pass_count,
                 (unsigned long long)(f->now_ns / MS));
}

static void test_clock_jump_allows_one_burst_and_a_stall_none(void **state)
{
    for (size_t case_index = 0; case_index < LENGTH(rule_cases); case_index++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rule_cases[case_index].rules);
        for (size_t i = 0; i < LENGTH(jumps_ms); i++) {
            fixture_advance_time(f, jumps_ms[i]);
            assert_burst(f, case_index, rule_cases[case_index].burst);
            assert_burst(f, case_index, 0);
        }
    }
}

static void test_backward_clock_jump_grants_no_permits(void **state)
{
    for (size_t case_index = 0; case_index < LENGTH(rule_cases); case_index++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rule_cases[case_index].rules);
        fixture_set_time(f, 9 * DAY_MS);
        assert_burst(f, case_index, rule_cases[case_index].burst);
        fixture_set_time(f, 2 * DAY_MS);
        assert_burst(f, case_index, 0);
        fixture_set_time(f, 9 * DAY_MS);
        assert_burst(f, case_index, 0);
        fixture_set_time(f, 10 * DAY_MS);
        assert_burst(f, case_index, rule_cases[case_index].burst);
    }
}

static void test_paced_call_wakes_on_a_stalled_clock(void **state)
{
    struct fixture *f = *state;
    sen_entry_t entry;

    fixture_load(f, "flow: [{resource: a, count: 100, controlBehavior: pacing}]");
    fixture_call(f, "a", nullptr);
    assert_int_equal(sen_entry(sen_resource(f->engine, "a"), nullptr, &entry), SEN_PASS);
    assert_int_equal(entry.wait_ns, 10 * MS);
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_call_that_spans_a_clock_jump_is_slow_once(void **state)
{
    struct fixture *f = *state;
    sen_entry_t entry;

    fixture_load(f, "degrade: [{resource: a, count: 100, timeWindow: 5, minRequestAmount: 1}]");
    for (size_t i = 0; i < LENGTH(jumps_ms); i++) {
        uint64_t before_us = fixture_get_stats(f, "a").response_us;
        assert_int_equal(fixture_enter(f, "a", nullptr, &entry), SEN_PASS);
        fixture_advance_time(f, jumps_ms[i]);
        sen_exit(&entry, SEN_SUCCESS);
        assert_int_equal(fixture_get_stats(f, "a").response_us - before_us, jumps_ms[i] * 1000);
        assert_int_equal(fixture_call(f, "a", nullptr), SEN_BLOCK_DEGRADE);
        fixture_advance_time(f, jumps_ms[i]);
        assert_int_equal(fixture_count_passes(f, "a", nullptr, 100), 100);
        fixture_advance_time(f, DAY_MS);
    }
}

/* Four billion calls would take minutes, so the test sets the counters to just below 2^32. */
static void test_call_and_version_counters_wrap_safely(void **state)
{
    struct fixture *f = *state;
    const char *rules = "flow: [{resource: a, grade: concurrency, count: 100}]\n"
                        "degrade: [{resource: b, grade: errorCount, count: 4, timeWindow: 1}]";
    sen_entry_t entries[200];

    f->engine->nodes.sequence_number = f->engine->nodes.cache_version = UINT32_MAX - 9;
    fixture_load(f, "%s", rules);
    fixture_count_passes(f, "a", nullptr, 1000);
    struct sen_thread_cache *cache =
        sen_get_thread_cache(&sen_resource(f->engine, "a")->root_path, sen_current_thread);
    cache->entry_count = cache->foreign_exit_count = UINT32_MAX - 2;
    cache->counters.values[SEN_PASSES] += UINT32_MAX - 1500;

    for (int round = 0; round < 20; round++) {
        int in_flight_count = 0;
        for (size_t i = 0; i < LENGTH(entries); i++)
            in_flight_count += fixture_enter(f, "a", nullptr, &entries[i]) == SEN_PASS;
        assert_int_equal(in_flight_count, 100);
        assert_int_equal(fixture_get_stats(f, "a").in_flight, 100);
        fixture_load(f, "%s", rules);
        for (size_t i = 0; i < LENGTH(entries); i++)
            sen_exit(&entries[i], SEN_SUCCESS);

        for (int i = 0; i < 5; i++)
            assert_int_equal(fixture_call_with_failure(f, "b", nullptr), SEN_PASS);
        assert_int_equal(fixture_call(f, "b", nullptr), SEN_BLOCK_DEGRADE);
        fixture_advance_time(f, 2000);
        assert_int_equal(fixture_call(f, "b", nullptr), SEN_PASS);
    }
    assert_int_equal(fixture_get_stats(f, "a").passes, UINT32_MAX + UINT64_C(1500));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_clock_jump_allows_one_burst_and_a_stall_none),
        FIXTURE_TEST(test_backward_clock_jump_grants_no_permits),
        FIXTURE_TEST(test_paced_call_wakes_on_a_stalled_clock),
        FIXTURE_TEST(test_call_that_spans_a_clock_jump_is_slow_once),
        FIXTURE_TEST(test_call_and_version_counters_wrap_safely),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
