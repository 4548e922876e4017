/* A busy thread counts successful exits in its thread cache. A breaker must include them all. */
#include "fixture.h"

#include "support/thread_group.h"

static const char half_error_ratio_rule[] =
    "{resource: db, grade: errorRatio, count: 0.5, timeWindow: 1, "
    "statIntervalMs: 60000}";

static uint64_t count_failures_until_open(struct fixture *f)
{
    uint64_t failure_count = 0;
    while (failure_count < 10000 && fixture_call_with_failure(f, "db", nullptr) == SEN_PASS)
        failure_count++;
    return failure_count;
}

static void test_closing_resets_the_success_count(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [%s]", half_error_ratio_rule);
    fixture_count_passes(f, "db", nullptr, 500);
    assert_int_equal(count_failures_until_open(f), 501);
    fixture_set_time(f, 1000);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_PASS);
    assert_int_equal(count_failures_until_open(f), 5);
}

static void test_each_of_many_breakers_counts_every_success(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [&r %s, *r, *r, *r, *r, *r]", half_error_ratio_rule);
    fixture_count_passes(f, "db", nullptr, 500);
    assert_int_equal(count_failures_until_open(f), 501);
}

static void test_a_cancelled_exit_is_not_a_success(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [%s]", half_error_ratio_rule);
    fixture_count_passes(f, "db", nullptr, 100);
    for (int i = 0; i < 400; i++) {
        sen_entry_t entry;
        fixture_enter(f, "db", nullptr, &entry);
        sen_exit(&entry, SEN_CANCELLED);
    }
    assert_int_equal(count_failures_until_open(f), 101);
}

static void test_the_next_exit_uses_a_reloaded_threshold(void **state)
{
    struct fixture *f = *state;
    static const char rules[] =
        "degrade: [{resource: db, grade: errorCount, count: %d, timeWindow: 1}]";
    fixture_load(f, rules, 9);
    for (int i = 0; i < 3; i++)
        fixture_call_with_failure(f, "db", nullptr);
    fixture_count_passes(f, "db", nullptr, 500);
    fixture_load(f, rules, 2);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 1);
}

static uint64_t make_successful_calls(void *f, size_t)
{
    return fixture_count_passes(f, "db", nullptr, 500);
}

static void test_a_new_window_drops_the_successes_of_running_and_exited_threads(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [%s]", half_error_ratio_rule);
    run_thread_group(1, make_successful_calls, f);
    make_successful_calls(f, 0);
    fixture_set_time(f, 60000);
    fixture_count_passes(f, "db", nullptr, 5);
    assert_int_equal(count_failures_until_open(f), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_closing_resets_the_success_count),
        FIXTURE_TEST(test_each_of_many_breakers_counts_every_success),
        FIXTURE_TEST(test_a_cancelled_exit_is_not_a_success),
        FIXTURE_TEST(test_the_next_exit_uses_a_reloaded_threshold),
        FIXTURE_TEST(test_a_new_window_drops_the_successes_of_running_and_exited_threads),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
