/* retry_after_ms: a retry after that time passes, and an earlier one is blocked. */
#include "fixture.h"

/* Rules with one limit each, which call_until_blocked can reach. */
static const char *const limits[] = {
    "flow: [{resource: db, count: 7}]",
    "flow: [{resource: db, count: 900}]",
    "flow: [{resource: db, count: 7, limitApp: web}]",
    "flow: [{resource: db, count: 7, limitApp: other}]",
    "flow: [{resource: db, count: 7, strategy: chain, refResource: http}]",
    "flow: [{resource: db, count: 7, strictWindow: true}]",
    "flow: [{resource: db, count: 30, statIntervalMs: 60000}]",
    "flow: [{resource: db, count: 30, statIntervalMs: 3000, sampleCount: 1}]",
    "flow: [{resource: db, count: 0.3}]",
    "flow: [{resource: db, count: 7, controlBehavior: pacing}]",
    "flow: [{resource: db, count: 7, controlBehavior: pacing, maxQueueingTimeMs: 0}]",
    "flow: [{resource: db, tokenBucket: {maxTokens: 5, tokensPerFill: 3, fillInterval: 0.7s}}]",
    "param: [{resource: db, paramIdx: 0, count: 7}]",
    "param: [{resource: db, paramIdx: 0, count: 1, burstCount: 9, durationInSec: 2}]",
    "param: [{resource: db, paramIdx: 0, count: 30, statIntervalMs: 60000}]",
    "param: [{resource: db, paramIdx: 0, count: 7, controlBehavior: pacing}]",
    "system: [{qps: 7}]",
};

/* Calls until one is blocked, and returns its retry_after_ms. The first five are `gap_ms` apart. */
static uint32_t call_until_blocked(struct fixture *f, const sen_call_t *call, uint64_t gap_ms)
{
    for (uint64_t i = 0; i < 100000; i++) {
        sen_entry_t entry;
        if (fixture_enter(f, "db", call, &entry) != SEN_PASS)
            return entry.retry_after_ms;
        assert_int_equal(entry.retry_after_ms, 0);
        sen_exit(&entry, SEN_SUCCESS);
        fixture_advance_time(f, i < 4 ? gap_ms : 0);
    }
    return 0;
}

static void assert_exact_retry(struct fixture *f, const char *rules, const sen_call_t *call,
                               uint32_t retry_ms)
{
    assert_in_range(retry_ms, 1, SEN_RETRY_NEVER - 1);
    fixture_advance_time(f, retry_ms - 1);
    if (fixture_call(f, "db", call) == SEN_PASS)
        fail_msg("%s: passed before %u ms", rules, retry_ms);
    fixture_advance_time(f, 1);
    if (fixture_call(f, "db", call) != SEN_PASS)
        fail_msg("%s: still blocked after %u ms", rules, retry_ms);
}

static void test_a_rate_limit_reports_the_earliest_time_that_would_pass(void **state)
{
    for (size_t i = 0; i < LENGTH(limits); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", limits[i]);
        for (uint64_t round = 0; round < 24; round++) {
            const sen_call_t *call = CALL(.origin = "web", .entrance = "http", .inbound = true,
                                          .count = 1 + round % 3, VALUE("ann"));
            fixture_advance_time(f, round * 137);
            assert_exact_retry(f, limits[i], call, call_until_blocked(f, call, round % 4 * 90));
        }
    }
}

static void test_a_prioritized_call_may_retry_as_soon_as_it_could_queue(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "%s", limits[0]);
    for (uint64_t round = 0; round < 12; round++) {
        fixture_advance_time(f, round * 137);
        fixture_advance_time(f, call_until_blocked(f, CALL(.prioritized = true), round % 4 * 90));
        assert_int_equal(fixture_call(f, "db", CALL(.prioritized = true)), SEN_PASS);
    }
}

static void test_a_call_with_max_wait_may_retry_once_the_queue_is_short_enough(void **state)
{
    struct fixture *f = *state;
    static const char rules[] = "flow: [{resource: db, count: 10, controlBehavior: pacing}]";
    fixture_load(f, rules);
    const sen_call_t *call = CALL(.max_wait_ns = 130 * MS);
    assert_int_equal(call_until_blocked(f, call, 0), 70);
    assert_exact_retry(f, rules, call, 70);
}

static void test_an_open_breaker_reports_the_time_of_its_probe(void **state)
{
    struct fixture *f = *state;
    static const char rules[] = "degrade: [{resource: db, grade: errorCount, count: 0, "
                                "timeWindow: 3, minRequestAmount: 1}]";
    fixture_load(f, rules);
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 1234);
    assert_int_equal(call_until_blocked(f, nullptr, 0), 3000 - 1234);
    assert_exact_retry(f, rules, nullptr, 3000 - 1234);
}

static void test_a_response_time_block_may_retry_once_the_slow_calls_expire(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "system: [{avgRt: 10}]");
    const sen_call_t *call = CALL(.inbound = true);
    sen_entry_t entry;
    fixture_enter(f, "db", call, &entry);
    fixture_advance_time(f, 120);
    sen_exit(&entry, SEN_SUCCESS);
    fixture_advance_time(f, call_until_blocked(f, call, 0));
    assert_int_equal(fixture_call(f, "db", call), SEN_PASS);
}

static void test_a_concurrency_block_has_a_finite_retry_time(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, grade: concurrency, count: 1}]",
        "param: [{resource: db, grade: concurrency, paramIdx: 0, count: 1}]",
        "system: [{maxThread: 1}]",
    };
    const sen_call_t *call = CALL(.inbound = true, VALUE("ann"));
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        sen_entry_t open_entry;
        assert_int_equal(fixture_enter(f, "db", call, &open_entry), SEN_PASS);
        assert_in_range(call_until_blocked(f, call, 0), 1, 1000);
        sen_exit(&open_entry, SEN_SUCCESS);
    }
}

static void test_a_call_larger_than_its_limit_may_never_retry(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 0}]",
        "flow: [{resource: db, count: 4}]",
        "flow: [{resource: db, count: 4, statIntervalMs: 60000}]",
        "flow: [{resource: db, count: 4, controlBehavior: warmUp}]",
        "flow: [{resource: db, count: 0, controlBehavior: pacing}]",
        "flow: [{resource: db, count: 4, grade: concurrency}]",
        "flow: [{resource: db, tokenBucket: {maxTokens: 4, fillInterval: 1s}}]",
        "param: [{resource: db, paramIdx: 0, count: 2, burstCount: 2}]",
        "param: [{resource: db, paramIdx: 0, count: 0, burstCount: 9}]",
        "param: [{resource: db, paramIdx: 0, count: 0, grade: concurrency}]",
        "system: [{qps: 4}]",
        "system: [{maxThread: 0}]",
        "authority: [{resource: db, limitApp: web}]",
    };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        if (call_until_blocked(f, CALL(.count = 5, .inbound = true, VALUE("ann")), 0) !=
            SEN_RETRY_NEVER)
            fail_msg("%s: retry_after_ms is not SEN_RETRY_NEVER", rules[i]);
    }
}

static void test_a_call_too_large_for_a_cold_service_may_retry(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 30, controlBehavior: warmUp}]");
    assert_in_range(call_until_blocked(f, CALL(.count = 20), 0), 1, 10000);
}

static void test_a_call_as_large_as_its_bucket_passes_once_the_bucket_is_full(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 4}]",
        "flow: [{resource: db, tokenBucket: {maxTokens: 4, fillInterval: 1s}}]",
        "param: [{resource: db, paramIdx: 0, count: 2, burstCount: 2}]",
    };
    const sen_call_t *call = CALL(.count = 4, VALUE("ann"));
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        assert_exact_retry(f, rules[i], call, call_until_blocked(f, call, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_rate_limit_reports_the_earliest_time_that_would_pass),
        FIXTURE_TEST(test_a_prioritized_call_may_retry_as_soon_as_it_could_queue),
        FIXTURE_TEST(test_a_call_with_max_wait_may_retry_once_the_queue_is_short_enough),
        FIXTURE_TEST(test_an_open_breaker_reports_the_time_of_its_probe),
        FIXTURE_TEST(test_a_response_time_block_may_retry_once_the_slow_calls_expire),
        FIXTURE_TEST(test_a_concurrency_block_has_a_finite_retry_time),
        FIXTURE_TEST(test_a_call_larger_than_its_limit_may_never_retry),
        FIXTURE_TEST(test_a_call_too_large_for_a_cold_service_may_retry),
        FIXTURE_TEST(test_a_call_as_large_as_its_bucket_passes_once_the_bucket_is_full),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
