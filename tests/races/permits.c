/* No permit is duplicated or lost by a reservation, a stalled call or a rollback. */
#include "thread_pool.h"

#include <semaphore.h>

#define WEB_CALL CALL(.origin = "web", .inbound = true, VALUE("ann"))

static void test_eight_threads_get_exactly_the_limit(void **state)
{
    static const unsigned limits[] = { 1, 1000, 1000000 };
    struct thread_pool *pool = *state;
    for (size_t i = 0; i < LENGTH(limits); i++) {
        fixture_load(pool_recreate_fixture(pool, nullptr), "flow: [{resource: r, count: %u}]",
                     limits[i]);
        assert_int_equal(pool_call_until_blocked(pool, nullptr, nullptr), limits[i]);
        assert_int_equal(pool_count_passes(pool, nullptr, 1000, nullptr), 0);
    }
}

static void check_reservations_are_revoked(struct thread_pool *pool, bool should_end_threads)
{
    static const char *const rules[] = {
        "flow: [{resource: r, count: 20000}]",
        "flow: [{resource: r, count: 20000, limitApp: other}]",
        "system: [{qps: 20000}]",
        "param: [{resource: r, paramIdx: 0, count: 20000}]",
    };
    for (size_t i = 0; i < 2 * LENGTH(rules); i++) {
        struct fixture *f = pool_recreate_fixture(pool, nullptr);
        fixture_load(f, "%s", rules[i / 2]);
        assert_int_equal(pool_count_passes(pool, WEB_CALL, 4000, nullptr), 4000);
        assert_true(fixture_get_engine_stats(f).lanes > 0);
        if (should_end_threads) {
            pool_restart_threads(pool);
            assert_int_equal(fixture_get_engine_stats(f).lanes, 0);
        }
        fixture_advance_time(f, i % 2 * 500);
        assert_int_equal(fixture_count_passes(f, "r", WEB_CALL, 17000), 16000);
    }
}

static void test_reservations_of_idle_threads_are_revoked(void **state)
{
    check_reservations_are_revoked(*state, false);
}

static void test_reservations_of_finished_threads_are_revoked(void **state)
{
    check_reservations_are_revoked(*state, true);
}

static void test_lowering_a_limit_revokes_reservations(void **state)
{
    struct thread_pool *pool = *state;
    fixture_load(pool->f, "flow: [{resource: r, count: 1000000}]");
    assert_int_equal(pool_count_passes(pool, nullptr, 4000, nullptr), 4000);
    fixture_load(pool->f, "flow: [{resource: r, count: 4010}]");
    assert_int_equal(pool_call_until_blocked(pool, nullptr, nullptr), 10);
}

static uint64_t call_for_random_counts(struct worker *worker)
{
    uint64_t permit_total = 0;
    for (int i = 0; i < 1000; i++) {
        const uint32_t permit_count = 1 + (uint32_t)generate_random(&worker->random_state, 40);
        permit_total += fixture_call(worker->f, "r", CALL(.count = permit_count)) == SEN_PASS
                            ? permit_count
                            : 0;
    }
    return permit_total;
}

static void test_calls_of_many_sizes_add_up_to_the_limit(void **state)
{
    struct thread_pool *pool = *state;
    fixture_load(pool->f, "flow: [{resource: r, count: 100000}]");
    const uint64_t permit_total =
        pool_run_job(pool, call_for_random_counts, nullptr, nullptr, nullptr);
    assert_int_equal(permit_total + pool_call_until_blocked(pool, nullptr, nullptr), 100000);
}

static void test_prioritized_calls_occupy_at_most_one_window(void **state)
{
    struct thread_pool *pool = *state;
    fixture_load(pool->f, "flow: [{resource: r, count: 5000}]");
    assert_int_equal(pool_call_until_blocked(pool, nullptr, nullptr), 5000);
    fixture_set_time(pool->f, 700);
    assert_int_equal(pool_count_passes(pool, CALL(.prioritized = true), 3000, nullptr), 3000);
    fixture_set_time(pool->f, 1000);
    assert_int_equal(pool_call_until_blocked(pool, nullptr, nullptr), 2000);
    fixture_set_time(pool->f, 1700);
    assert_int_equal(pool_call_until_blocked(pool, CALL(.prioritized = true), nullptr), 5000);
}

static void test_related_resource_count_excludes_unused_reservations(void **state)
{
    struct thread_pool *pool = *state;
    fixture_load(pool->f, "flow: [{resource: q, count: 4001, strategy: relate, refResource: r}]");
    assert_int_equal(pool_count_passes(pool, nullptr, 4000, nullptr), 4000);
    assert_int_equal(fixture_call(pool->f, "q", nullptr), SEN_PASS);
    assert_int_equal(pool_count_passes(pool, nullptr, 1, nullptr), 1);
    assert_int_equal(fixture_call(pool->f, "q", nullptr), SEN_BLOCK_FLOW);
}

/*
 * All threads use the same origin, so some are blocked by its rule after acquiring from the other
 * rules.
 */
static uint64_t contend_for_origins(struct worker *worker)
{
    _Atomic uint64_t *origin_index = worker->shared_state;
    uint64_t pass_count = 0;
    for (uint64_t observed; (observed = sen_load_relaxed(origin_index)) < 1500;) {
        char origin[24];
        snprintf(origin, sizeof origin, "o%u", (unsigned)observed);
        if (fixture_call(worker->f, "r", CALL(.origin = origin, .inbound = true, VALUE("ann"))))
            atomic_compare_exchange_strong(origin_index, &observed, observed + 1);
        else
            pass_count++;
    }
    return pass_count;
}

static void test_block_by_a_later_rule_refunds_earlier_rules(void **state)
{
    static const char *const earlier_rules[] = {
        "system: [{qps: 9000}]\nflow:\n",
        "param: [{resource: r, paramIdx: 0, count: 9000}]\nflow:\n",
        "param: [{resource: r, paramIdx: 0, count: 9000, statIntervalMs: 60000}]\nflow:\n",
        "flow:\n- {resource: r, count: 9000}\n",
        "flow:\n- {resource: r, tokenBucket: {maxTokens: 9000, fillInterval: 1s}}\n",
    };
    struct thread_pool *pool = *state;
    for (size_t i = 0; i < LENGTH(earlier_rules); i++) {
        fixture_load(pool_recreate_fixture(pool, nullptr),
                     "%s- {resource: r, limitApp: other, count: 2, statIntervalMs: 60000}\n"
                     "- {resource: r, limitApp: web, count: 1000000}",
                     earlier_rules[i]);
        _Atomic uint64_t origin_index = 0;
        assert_int_equal(pool_run_job(pool, contend_for_origins, nullptr, &origin_index, nullptr),
                         3000);
        assert_int_equal(pool_call_until_blocked(pool, WEB_CALL, nullptr), 6000);
        assert_int_equal(fixture_get_stats(pool->f, "r").in_flight, 0);
    }
}

/* A clock that, if a thread has set should_block, suspends that thread after reading the time. */
struct blocking_clock {
    _Atomic uint64_t now_ns;
    sem_t entered, resumed;
};

static thread_local bool should_block;

static uint64_t read_clock_and_block(void *user)
{
    struct blocking_clock *clock = user;
    const uint64_t now_ns = sen_load_relaxed(&clock->now_ns);
    if (should_block) {
        should_block = false;
        sem_post(&clock->entered);
        sem_wait(&clock->resumed);
    }
    return now_ns;
}

static uint64_t call_with_blocking_clock(struct worker *worker)
{
    should_block = true;
    return fixture_call(worker->f, "r", WEB_CALL) == SEN_PASS;
}

/*
 * The workers read the time and are suspended. `delay_ms` later, this thread acquires all but 3
 * permits, and then resumes them.
 */
static void check_stale_calls(struct thread_pool *pool, const char *rules,
                              uint64_t earlier_call_count, uint64_t delay_ms)
{
    struct blocking_clock clock = { .now_ns = FIXTURE_START_NS };
    sem_init(&clock.entered, 0, 0);
    sem_init(&clock.resumed, 0, 0);
    struct fixture *f = pool_recreate_fixture(
        pool, &(sen_config_t){ .clock_ns = read_clock_and_block, .clock_user = &clock });
    fixture_load(f, "%s", rules);
    assert_int_equal(pool_count_passes(pool, WEB_CALL, earlier_call_count, nullptr),
                     earlier_call_count);

    pool_start_job(pool, call_with_blocking_clock, nullptr, nullptr);
    for (int i = 0; i < THREAD_COUNT; i++)
        sem_wait(&clock.entered);
    clock.now_ns += delay_ms * MS;
    const uint64_t available = 10000 - (delay_ms < 1000 ? earlier_call_count : 0);
    const uint64_t pass_count = fixture_count_passes(f, "r", WEB_CALL, available - 3);
    for (int i = 0; i < THREAD_COUNT; i++)
        sem_post(&clock.resumed);
    const uint64_t stale_pass_count = pool_wait_for_job(pool);

    assert_int_equal(pass_count, available - 3);
    assert_in_range(stale_pass_count, 1, 3);
    assert_int_equal(stale_pass_count + fixture_count_passes(f, "r", WEB_CALL, 10), 3);
    pool_recreate_fixture(pool, nullptr);
}

static void check_stale_calls_for_all_rules(struct thread_pool *pool, uint64_t earlier_call_count)
{
    static const char *const rules[] = {
        "flow: [{resource: r, count: 10000}]",
        "system: [{qps: 10000}]",
        "param: [{resource: r, paramIdx: 0, count: 10000}]",
        "param: [{resource: r, paramIdx: 0, count: 10000, statIntervalMs: 1000}]",
    };
    static const uint64_t delays_ms[] = { 500, 1001, 2000, 60000 };
    for (size_t i = 0; i < LENGTH(rules) * LENGTH(delays_ms); i++)
        check_stale_calls(pool, rules[i % LENGTH(rules)], earlier_call_count,
                          delays_ms[i / LENGTH(rules)]);
}

static void test_call_with_a_stale_time_counts_in_the_newest_bucket(void **state)
{
    check_stale_calls_for_all_rules(*state, 0);
}

static void test_stalled_thread_cannot_use_its_reservation_after_a_rollover(void **state)
{
    check_stale_calls_for_all_rules(*state, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_eight_threads_get_exactly_the_limit),
        POOL_TEST(test_reservations_of_idle_threads_are_revoked),
        POOL_TEST(test_reservations_of_finished_threads_are_revoked),
        POOL_TEST(test_lowering_a_limit_revokes_reservations),
        POOL_TEST(test_calls_of_many_sizes_add_up_to_the_limit),
        POOL_TEST(test_prioritized_calls_occupy_at_most_one_window),
        POOL_TEST(test_related_resource_count_excludes_unused_reservations),
        POOL_TEST(test_block_by_a_later_rule_refunds_earlier_rules),
        POOL_TEST(test_call_with_a_stale_time_counts_in_the_newest_bucket),
        POOL_TEST(test_stalled_thread_cannot_use_its_reservation_after_a_rollover),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
