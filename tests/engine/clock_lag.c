/* The correction of retry times for the lag of the system's coarse clock. */
#include "fixture.h"

#include "core/chain/entry_context.h"

static uint64_t add_lag(struct sen_clock clock, uint64_t span_ns, uint64_t wait_ns)
{
    sen_token_answer_t answer = { .wait_ns = wait_ns };
    sen_add_clock_lag(&clock, span_ns, &answer);
    return answer.wait_ns;
}

static void test_retry_time_is_extended_up_to_a_span_of_whole_seconds(void **)
{
    const struct sen_clock system_clock = { 0 };
    assert_int_equal(add_lag(system_clock, 1000 * MS, 300 * MS), 300 * MS + SEN_COARSE_LAG_NS);
    assert_int_equal(add_lag(system_clock, 1000 * MS, 999 * MS), 1000 * MS);
    assert_int_equal(add_lag(system_clock, 1000 * MS, 1500 * MS), 1500 * MS + SEN_COARSE_LAG_NS);
    assert_int_equal(add_lag(system_clock, 700 * MS, 700 * MS), 700 * MS + SEN_COARSE_LAG_NS);
    assert_int_equal(add_lag(system_clock, 1000 * MS, SEN_NEVER), SEN_NEVER);
}

static void test_application_clock_has_no_lag(void **state)
{
    const struct fixture *f = *state;
    const struct sen_clock clock = { .read_ns = sen_engine_config(f->engine)->clock_ns };
    assert_int_equal(add_lag(clock, 1000 * MS, 300 * MS), 300 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_retry_time_is_extended_up_to_a_span_of_whole_seconds),
        FIXTURE_TEST(test_application_clock_has_no_lag),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
