/* Reloads during concurrent calls: each is atomic, and statistics lose no call. */
#include "thread_pool.h"

#include <unistd.h>

/* Loads the two documents alternately until `job` ends, and returns its result. */
static uint64_t run_with_alternating_rules(struct thread_pool *pool, job_t *job, void *shared_state,
                                           const char *const rules[2])
{
    int failure_count = 0;
    fixture_load(pool->f, "%s", rules[1]);
    pool_start_job(pool, job, nullptr, shared_state);
    for (unsigned i = 0; pool_is_busy(pool); i++, usleep(50))
        failure_count += fixture_load_from(pool->f, nullptr, rules[i % 2], nullptr) != 0;
    const uint64_t result = pool_wait_for_job(pool);
    assert_int_equal(failure_count, 0);
    return result;
}

struct totals {
    _Atomic uint64_t passes, blocks, completions, errors, inbound_passes;
};

/* Returns the number of times that it observed the resource's call total decrease. */
static uint64_t make_random_calls(struct worker *worker)
{
    static const char *const origins[] = { nullptr, "web", "batch" };
    static const sen_outcome_t outcomes[] = { SEN_SUCCESS, SEN_FAILURE, SEN_CANCELLED };
    struct totals *totals = worker->shared_state;
    uint64_t decrease_count = 0;
    uint64_t previous_total = 0;
    for (int i = 1; i <= 8000; i++) {
        const sen_call_t call = { .origin = origins[generate_random(&worker->random_state, 3)],
                                  .inbound = generate_random(&worker->random_state, 2),
                                  .count =
                                      1 + (uint32_t)generate_random(&worker->random_state, 3) };
        const sen_outcome_t outcome = outcomes[generate_random(&worker->random_state, 3)];
        sen_entry_t entry;
        const uint64_t passed_permits =
            fixture_enter(worker->f, "r", &call, &entry) ? 0 : call.count;
        sen_exit(&entry, outcome);
        sen_fetch_add_relaxed(&totals->passes, passed_permits);
        sen_fetch_add_relaxed(&totals->blocks, call.count - passed_permits);
        sen_fetch_add_relaxed(&totals->completions, outcome == SEN_CANCELLED ? 0 : passed_permits);
        sen_fetch_add_relaxed(&totals->errors, outcome == SEN_FAILURE ? passed_permits : 0);
        sen_fetch_add_relaxed(&totals->inbound_passes, call.inbound ? passed_permits : 0);
        if (i % 1000 == 0) {
            fixture_advance_time(worker->f, 170);
            const sen_stats_t stats = fixture_get_stats(worker->f, "r");
            decrease_count += stats.passes + stats.blocks < previous_total;
            previous_total = stats.passes + stats.blocks;
        }
    }
    return decrease_count;
}

static void add_calls(void *user, const sen_stats_row_t *row)
{
    *(uint64_t *)user += row->stats.passes + row->stats.blocks;
}

static void test_statistics_lose_no_call_across_rollovers_and_reloads(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: r, count: 5000}]",
        "flow: [{resource: r, count: 1000000, limitApp: other}]\n"
        "authority: [{resource: r, strategy: deny, limitApp: batch}]\n"
        "degrade: [{resource: r, grade: errorRatio, count: 0.99, timeWindow: 1}]",
    };
    struct thread_pool *pool = *state;
    struct totals totals = { .passes = 0 };
    for (int round = 0; round < 3; round++) {
        pool_restart_threads(pool);
        assert_int_equal(run_with_alternating_rules(pool, make_random_calls, &totals, rules), 0);
    }

    const sen_stats_t stats = fixture_get_stats(pool->f, "r");
    assert_true(totals.passes > 0 && totals.blocks > 0);
    assert_int_equal(stats.passes, totals.passes);
    assert_int_equal(stats.blocks, totals.blocks);
    assert_int_equal(stats.completions, totals.completions);
    assert_int_equal(stats.errors, totals.errors);
    assert_int_equal(stats.in_flight, 0);
    assert_int_equal(fixture_get_engine_stats(pool->f).inbound.passes, totals.inbound_passes);
    uint64_t origin_total = 0;
    assert_int_equal(sen_stats_each(pool->f->engine, SEN_BY_ORIGIN, "r", add_calls, &origin_total),
                     0);
    assert_int_equal(origin_total, totals.passes + totals.blocks);
}

static uint64_t count_wrong_verdicts(struct worker *worker)
{
    uint64_t mismatch_count = 0;
    for (int i = 0; i < 10000; i++) {
        mismatch_count += fixture_call(worker->f, "r", CALL(.origin = "web")) != SEN_PASS;
        mismatch_count +=
            fixture_call(worker->f, "r", CALL(.origin = "bot")) != SEN_BLOCK_AUTHORITY;
    }
    return mismatch_count;
}

static void test_origin_blocked_by_both_lists_never_passes_during_a_reload(void **state)
{
    static const char *const rules[] = {
        "authority: [{resource: r, strategy: allow, limitApp: 'web,batch'}]",
        "authority: [{resource: r, strategy: deny, limitApp: bot}]",
    };
    assert_int_equal(run_with_alternating_rules(*state, count_wrong_verdicts, nullptr, rules), 0);
}

#define LOAD_COUNT 100

/*
 * Load n denies origin n - 1 on "a" and "b". Returns the number of times that one resource blocked
 * an origin and the other then passed it.
 */
static uint64_t check_load_atomicity(struct worker *worker)
{
    static const char *const names[] = { "a", "b" };
    const _Atomic unsigned *load_count = worker->shared_state;
    uint64_t mismatch_count = 0;
    for (unsigned next; (next = atomic_load(load_count)) < LOAD_COUNT;) {
        char origin[16];
        snprintf(origin, sizeof origin, "10.0.0.%u", next);
        const size_t first = generate_random(&worker->random_state, 2);
        if (fixture_call(worker->f, names[first], CALL(.origin = origin)) != SEN_PASS)
            mismatch_count +=
                fixture_call(worker->f, names[!first], CALL(.origin = origin)) == SEN_PASS;
        if (generate_random(&worker->random_state, 200) == 0)
            usleep(10);
    }
    return mismatch_count;
}

static void test_load_is_atomic_across_resources(void **state)
{
    struct thread_pool *pool = *state;
    _Atomic unsigned load_count = 0;
    char denied[16 * LOAD_COUNT];
    size_t length = 0;
    pool_start_job(pool, check_load_atomicity, nullptr, &load_count);
    for (; load_count < LOAD_COUNT; load_count++) {
        usleep(200);
        length +=
            (size_t)snprintf(denied + length, 16, "%s10.0.0.%u", length ? "," : "", load_count);
        fixture_load(pool->f, "authority: [{resources: [a, b], strategy: deny, limitApp: '%s'}]",
                     denied);
    }
    assert_int_equal(pool_wait_for_job(pool), 0);
}

static void test_rules_are_active_on_every_thread_when_a_load_returns(void **state)
{
    struct thread_pool *pool = *state;
    for (int round = 0; round < 20; round++) {
        fixture_load(pool->f, "authority: [{resource: r, strategy: allow, limitApp: web}]");
        assert_int_equal(pool_count_passes(pool, CALL(.origin = "web"), 800, nullptr), 800);
        fixture_load(pool->f, "authority: [{resource: r, strategy: deny, limitApp: web}]");
        assert_int_equal(pool_count_passes(pool, CALL(.origin = "web"), 800, nullptr), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_statistics_lose_no_call_across_rollovers_and_reloads),
        POOL_TEST(test_origin_blocked_by_both_lists_never_passes_during_a_reload),
        POOL_TEST(test_load_is_atomic_across_resources),
        POOL_TEST(test_rules_are_active_on_every_thread_when_a_load_returns),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
