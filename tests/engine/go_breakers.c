/* Circuit breakers in sentinel-golang's format, which keep that library's semantics. */
#include "fixture.h"

static void load_go_breaker(struct fixture *f, const char *fields)
{
    fixture_load(f,
                 "degrade: [{resource: db, strategy: 2, threshold: 3, retryTimeoutMs: 250,\n"
                 "           statIntervalMs: 1000, %s}]",
                 fields);
    for (int i = 0; i < 2; i++)
        fixture_call_with_failure(f, "db", nullptr);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_CLOSED);
}

static void test_a_go_breaker_opens_on_reaching_its_threshold(void **state)
{
    struct fixture *f = *state;
    load_go_breaker(f, "minRequestAmount: 0");
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 249);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_DEGRADE);
    fixture_advance_time(f, 1);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_PASS);
}

static void test_a_go_breaker_closes_after_probe_num_consecutive_successes(void **state)
{
    struct fixture *f = *state;
    load_go_breaker(f, "probeNum: 3");
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 250);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 2), 2);
    fixture_call_with_failure(f, "db", nullptr);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_OPEN);

    fixture_advance_time(f, 250);
    sen_entry_t probes[5];
    for (size_t i = 0; i < LENGTH(probes); i++)
        assert_int_equal(fixture_enter(f, "db", nullptr, &probes[i]), SEN_PASS);
    for (size_t i = 0; i < LENGTH(probes); i++) {
        assert_int_equal(fixture_get_breaker_state(f, "db", 0),
                         i < 3 ? SEN_BREAKER_HALF_OPEN : SEN_BREAKER_CLOSED);
        sen_exit(&probes[i], SEN_SUCCESS);
    }
}

static void
test_a_probe_from_an_earlier_open_generation_does_not_reset_the_success_count(void **state)
{
    struct fixture *f = *state;
    load_go_breaker(f, "probeNum: 3");
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 250);
    sen_entry_t stale;
    assert_int_equal(fixture_enter(f, "db", nullptr, &stale), SEN_PASS);
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 250);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 2), 2);
    sen_exit(&stale, SEN_SUCCESS);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_HALF_OPEN);
    fixture_call(f, "db", nullptr);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_CLOSED);
}

static void test_a_go_breakers_window_slides_by_buckets(void **state)
{
    for (uint64_t last_ms = 1599; last_ms <= 1600; last_ms++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_set_time(f, 700);
        load_go_breaker(f, "statSlidingWindowBucketCount: 5");
        fixture_set_time(f, last_ms);
        fixture_call_with_failure(f, "db", nullptr);
        assert_int_equal(fixture_get_breaker_state(f, "db", 0),
                         last_ms < 1600 ? SEN_BREAKER_OPEN : SEN_BREAKER_CLOSED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_go_breaker_opens_on_reaching_its_threshold),
        FIXTURE_TEST(test_a_go_breaker_closes_after_probe_num_consecutive_successes),
        FIXTURE_TEST(test_a_probe_from_an_earlier_open_generation_does_not_reset_the_success_count),
        FIXTURE_TEST(test_a_go_breakers_window_slides_by_buckets),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
