/*
 * Circuit breakers under concurrent exits: exact thresholds, one probe, one event per transition.
 */
#include "thread_pool.h"

#define BREAKER(fields) "degrade: [{resource: r, timeWindow: 10, " fields "}]"

static _Atomic unsigned transition_counts[3][3]; /* by previous state and new state */

static void count_transition(void *, const sen_breaker_event_t *event)
{
    sen_fetch_add_relaxed(&transition_counts[event->previous][event->state], 1);
}

static struct fixture *set_up_breaker(struct thread_pool *pool, const char *rules)
{
    struct fixture *f = pool_recreate_fixture(pool, nullptr);
    memset(transition_counts, 0, sizeof transition_counts);
    fixture_load(f, "%s", rules);
    const sen_listener_t listener = { .on_breaker = count_transition };
    assert_int_equal(sen_listener_add(f->engine, &listener, nullptr), 0);
    return f;
}

/* Divides `*job_args` failing calls among the workers. Returns the number that passed. */
static uint64_t make_failing_calls(struct worker *worker)
{
    const unsigned *call_count = worker->job_args;
    uint64_t pass_count = 0;
    for (unsigned i = worker->index; i < *call_count; i += THREAD_COUNT)
        pass_count += fixture_call_with_failure(worker->f, "r", nullptr) == SEN_PASS;
    return pass_count;
}

static void test_breaker_opens_at_the_exit_that_crosses_its_threshold(void **state)
{
    static const char *const rules[] = {
        BREAKER("grade: errorCount, count: 2000"),
        BREAKER("grade: errorRatio, count: 0.25"),
    };
    struct thread_pool *pool = *state;
    for (size_t i = 0; i < 4 * LENGTH(rules); i++) {
        const char *rule = rules[i % LENGTH(rules)];
        struct fixture *f = set_up_breaker(pool, rule);
        assert_int_equal(pool_count_passes(pool, nullptr, 6000, rule), 6000);
        if (i >= 2 * LENGTH(rules))
            pool_restart_threads(pool);
        assert_int_equal(pool_run_job(pool, make_failing_calls, &(unsigned){ 2000 }, nullptr, rule),
                         2000);
        assert_int_equal(fixture_get_breaker_state(f, "r", 0), SEN_BREAKER_CLOSED);
        assert_int_equal(fixture_call_with_failure(f, "r", nullptr), SEN_PASS);
        assert_int_equal(pool_count_passes(pool, nullptr, 800, rule), 0);
        assert_int_equal(transition_counts[SEN_BREAKER_CLOSED][SEN_BREAKER_OPEN], 1);
    }
}

/* Repeats three successful calls and then two failing ones. Returns the number blocked. */
static uint64_t fail_two_in_five(struct worker *worker)
{
    uint64_t block_count = 0;
    for (int i = 0; i < 20000; i++)
        block_count += (i % 5 < 3 ? fixture_call : fixture_call_with_failure)(worker->f, "r",
                                                                              nullptr) != SEN_PASS;
    return block_count;
}

static void test_breaker_below_its_threshold_never_opens(void **state)
{
    static const char rules[] = BREAKER("grade: errorRatio, count: 0.41");
    set_up_breaker(*state, rules);
    assert_int_equal(pool_run_job(*state, fail_two_in_five, nullptr, nullptr, rules), 0);
}

/* Makes up to 100 attempts, and leaves the first that passes in flight. Returns 1 if one did. */
static uint64_t try_to_enter(struct worker *worker)
{
    sen_entry_t *entry = (sen_entry_t *)worker->shared_state + worker->index;
    for (int i = 0; i < 100; i++)
        if (fixture_enter(worker->f, "r", nullptr, entry) == SEN_PASS)
            return 1;
    return 0;
}

static uint64_t exit_foreign_entry(struct worker *worker)
{
    const sen_outcome_t *outcome = worker->job_args;
    sen_exit((sen_entry_t *)worker->shared_state + (worker->index + 1) % THREAD_COUNT, *outcome);
    return 0;
}

/*
 * Each worker tries to enter, and another exits that call: immediately and successfully, or, if
 * `should_fail`, 200 ms later with a failure. Returns the number that passed.
 */
static uint64_t run_round(struct thread_pool *pool, const char *rules, bool should_fail)
{
    sen_entry_t entries[THREAD_COUNT];
    const uint64_t pass_count = pool_run_job(pool, try_to_enter, nullptr, entries, rules);
    fixture_advance_time(pool->f, should_fail ? 200 : 0);
    const sen_outcome_t outcome = should_fail ? SEN_FAILURE : SEN_SUCCESS;
    pool_run_job(pool, exit_foreign_entry, &outcome, entries, rules);
    return pass_count;
}

static void test_each_transition_has_one_probe_and_one_event(void **state)
{
    static const char *const rules[] = {
        BREAKER("grade: errorCount, count: 7, minRequestAmount: 8"),
        BREAKER("grade: errorRatio, count: 0.9, minRequestAmount: 8"),
        BREAKER("grade: slowRatio, count: 100, slowRatioThreshold: 0.9, minRequestAmount: 8"),
    };
    struct thread_pool *pool = *state;
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = set_up_breaker(pool, rules[i]);
        for (unsigned cycle = 1; cycle <= 10; cycle++) {
            assert_int_equal(run_round(pool, rules[i], true), THREAD_COUNT);
            assert_int_equal(fixture_get_breaker_state(f, "r", 0), SEN_BREAKER_OPEN);
            fixture_advance_time(f, 10000);
            assert_int_equal(run_round(pool, rules[i], true), 1);
            fixture_advance_time(f, 10000);
            assert_int_equal(run_round(pool, rules[i], false), 1);

            assert_int_equal(transition_counts[SEN_BREAKER_CLOSED][SEN_BREAKER_OPEN], cycle);
            assert_int_equal(transition_counts[SEN_BREAKER_OPEN][SEN_BREAKER_HALF_OPEN], 2 * cycle);
            assert_int_equal(transition_counts[SEN_BREAKER_HALF_OPEN][SEN_BREAKER_OPEN], cycle);
            assert_int_equal(transition_counts[SEN_BREAKER_HALF_OPEN][SEN_BREAKER_CLOSED], cycle);
        }
    }
}

static uint64_t call_with_random_outcomes(struct worker *worker)
{
    for (int i = 0; i < 10000; i++) {
        (generate_random(&worker->random_state, 2) ? fixture_call : fixture_call_with_failure)(
            worker->f, "r", nullptr);
        if (generate_random(&worker->random_state, 20) == 0)
            fixture_advance_time(worker->f, 4000);
    }
    return 0;
}

static void test_events_of_a_flapping_breaker_match_its_final_state(void **state)
{
    static const char rules[] = BREAKER("grade: errorRatio, count: 0.5");
    struct fixture *f = set_up_breaker(*state, rules);
    pool_run_job(*state, call_with_random_outcomes, nullptr, nullptr, rules);

    assert_true(transition_counts[SEN_BREAKER_HALF_OPEN][SEN_BREAKER_CLOSED] > 0);
    for (sen_breaker_state_t breaker_state = SEN_BREAKER_CLOSED;
         breaker_state <= SEN_BREAKER_HALF_OPEN; breaker_state++) {
        unsigned entry_count = breaker_state == SEN_BREAKER_CLOSED;
        unsigned exit_count = breaker_state == fixture_get_breaker_state(f, "r", 0);
        for (size_t other = 0; other < LENGTH(transition_counts); other++) {
            entry_count += transition_counts[other][breaker_state];
            exit_count += transition_counts[breaker_state][other];
        }
        assert_int_equal(entry_count, exit_count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_breaker_opens_at_the_exit_that_crosses_its_threshold),
        POOL_TEST(test_breaker_below_its_threshold_never_opens),
        POOL_TEST(test_each_transition_has_one_probe_and_one_event),
        POOL_TEST(test_events_of_a_flapping_breaker_match_its_final_state),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
