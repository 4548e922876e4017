/* Limits hold under concurrent calls when the resource, call path and value tables are full. */
#include "thread_pool.h"

#define KEY_COUNT 24
#define PERIOD_COUNT 40
#define CALLS_PER_PERIOD 700
#define LIMIT 3

static const sen_config_t small_tables = { .max_resources = 4, .max_routes = 4, .max_values = 4 };

enum key_type { KEY_RESOURCE, KEY_ORIGIN, KEY_VALUE };

struct test_case {
    enum key_type key_type;
    const char *rules;
};

/* The clock advances a minute between periods, so all earlier counts expire. */
struct history {
    _Atomic uint64_t call_count;
    /* Counts only the calls that started and ended in the same period. */
    _Atomic unsigned pass_counts[PERIOD_COUNT][KEY_COUNT];
    _Atomic unsigned in_flight_counts[KEY_COUNT];
    _Atomic unsigned violation_count;
};

static uint64_t get_current_period(struct fixture *f)
{
    return (atomic_load(&f->now_ns) - FIXTURE_START_NS) / (60000 * MS);
}

static bool enter_key(struct fixture *f, enum key_type key_type, uint64_t key, sen_entry_t *entry)
{
    char text[24];
    snprintf(text, sizeof text, "k%u", (unsigned)key);
    const char *name = key_type == KEY_RESOURCE ? text : "r";
    const sen_call_t *call = CALL(.origin = key_type == KEY_ORIGIN ? text : nullptr,
                                  .inbound = true, .no_sleep = true, VALUE(text));
    return sen_entry_named(f->engine, name, strlen(name), call, entry) == SEN_PASS;
}

/*
 * Each period uses a different range of keys. A call stays in flight until the thread's next call
 * has entered.
 */
static uint64_t call_many_keys(struct worker *worker)
{
    const struct test_case *test_case = worker->job_args;
    struct history *history = worker->shared_state;
    sen_entry_t previous_entry = { 0 };
    _Atomic unsigned *in_flight_count = nullptr;
    uint64_t pass_count = 0;
    for (uint64_t period; (period = get_current_period(worker->f)) < PERIOD_COUNT;) {
        const uint64_t key = (5 * period + generate_random(&worker->random_state, 7)) % KEY_COUNT;
        sen_entry_t entry;
        const bool passed = enter_key(worker->f, test_case->key_type, key, &entry);
        if (passed && sen_fetch_add_relaxed(&history->in_flight_counts[key], 1) >= LIMIT)
            sen_fetch_add_relaxed(&history->violation_count, 1);
        if (passed && get_current_period(worker->f) == period)
            sen_fetch_add_relaxed(&history->pass_counts[period][key], 1);
        if (in_flight_count)
            fetch_sub_relaxed(in_flight_count, 1);
        sen_exit(&previous_entry, SEN_SUCCESS);
        previous_entry = entry;
        in_flight_count = passed ? &history->in_flight_counts[key] : nullptr;
        pass_count += passed;
        if ((sen_fetch_add_relaxed(&history->call_count, 1) + 1) % CALLS_PER_PERIOD == 0)
            fixture_advance_time(worker->f, 60000);
    }
    if (in_flight_count)
        fetch_sub_relaxed(in_flight_count, 1);
    sen_exit(&previous_entry, SEN_SUCCESS);
    return pass_count;
}

static void run_test_case(struct thread_pool *pool, const struct test_case *test_case,
                          bool should_reload, struct history *history)
{
    struct fixture *f = pool_recreate_fixture(pool, &small_tables);
    fixture_load(f, "%s", test_case->rules);
    const uint64_t pass_count = pool_run_job(pool, call_many_keys, test_case, history,
                                             should_reload ? test_case->rules : nullptr);

    const sen_engine_stats_t totals = fixture_get_engine_stats(f);
    assert_int_equal(totals.inbound.passes, pass_count);
    assert_int_equal(totals.inbound.completions, pass_count);
    assert_int_equal(totals.inbound.blocks, history->call_count - pass_count);
    assert_int_equal(totals.inbound.in_flight, 0);

    /* Each key has its whole limit again, whether it has its own state or uses overflow state. */
    for (uint64_t key = 0; key < KEY_COUNT; key++) {
        sen_entry_t entries[LIMIT + 1];
        fixture_advance_time(f, 60000);
        for (size_t i = 0; i <= LIMIT; i++)
            assert_int_equal(enter_key(f, test_case->key_type, key, &entries[i]), i < LIMIT);
        for (size_t i = 0; i < LIMIT; i++)
            sen_exit(&entries[i], SEN_SUCCESS);
    }

    /* The race alone may not overflow or evict, but with all keys in flight both must occur. */
    sen_entry_t all_entries[KEY_COUNT];
    for (uint64_t key = 0; key < KEY_COUNT; key++)
        enter_key(f, test_case->key_type, key, &all_entries[key]);
    for (uint64_t key = 0; key < KEY_COUNT; key++)
        sen_exit(&all_entries[key], SEN_SUCCESS);
    assert_true(fixture_get_engine_stats(f).evictions > 0);
    assert_true(fixture_get_engine_stats(f).overflows > 0);
}

static void test_eviction_and_overflow_preserve_rate_limits(void **state)
{
    static const struct test_case test_cases[] = {
        { KEY_RESOURCE, "flow: [{resource: 'k.*', regex: true, count: 3}]" },
        { KEY_RESOURCE, "flow: [{resource: 'k.*', regex: true, count: 3, statIntervalMs: 10000}]" },
        { KEY_ORIGIN, "flow: [{resource: r, limitApp: other, count: 3}]" },
        { KEY_ORIGIN, "flow: [{resource: r, limitApp: other, count: 3, statIntervalMs: 10000}]" },
        { KEY_VALUE, "param: [{resource: r, paramIdx: 0, count: 3}]" },
        { KEY_VALUE, "param: [{resource: r, paramIdx: 0, count: 3, statIntervalMs: 10000}]" },
    };
    for (size_t i = 0; i < 2 * LENGTH(test_cases); i++) {
        struct history history = { .call_count = 0 };
        run_test_case(*state, &test_cases[i / 2], i % 2, &history);
        for (size_t period = 0; period < PERIOD_COUNT; period++)
            for (size_t key = 0; key < KEY_COUNT; key++)
                if (history.pass_counts[period][key] > LIMIT)
                    fail_msg("%u calls passed under %s", history.pass_counts[period][key],
                             test_cases[i / 2].rules);
    }
}

static void test_eviction_and_overflow_preserve_concurrency_limits(void **state)
{
    static const struct test_case test_cases[] = {
        { KEY_RESOURCE, "flow: [{resource: 'k.*', regex: true, grade: concurrency, count: 3}]" },
        { KEY_ORIGIN, "flow: [{resource: r, limitApp: other, grade: concurrency, count: 3}]" },
        { KEY_VALUE, "param: [{resource: r, paramIdx: 0, grade: concurrency, count: 3}]" },
    };
    for (size_t i = 0; i < 2 * LENGTH(test_cases); i++) {
        struct history history = { .call_count = 0 };
        run_test_case(*state, &test_cases[i / 2], i % 2, &history);
        if (history.violation_count > 0)
            fail_msg("the concurrency limit was exceeded under %s", test_cases[i / 2].rules);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_eviction_and_overflow_preserve_rate_limits),
        POOL_TEST(test_eviction_and_overflow_preserve_concurrency_limits),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
