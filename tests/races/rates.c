/* Every type of rate limit holds under concurrent calls, rollovers and reloads. */
#include "thread_pool.h"

/* Only the second is large enough for reservations. Both are multiples of 3, for warm-up. */
static const unsigned limits[] = { 30, 6000 };

struct rule_case {
    const char *name;
    const char *rules;     /* "LIMIT" is a placeholder */
    double initial_burst;  /* passes of a new rule on a stopped clock, divided by the limit */
    double max_per_second; /* passes in two consecutive 500 ms buckets, divided by the limit */
};

#define FLOW(fields) "flow: [{resource: r, " fields "}]"
#define PARAM(fields) "param: [{resource: r, paramIdx: 0, " fields "}]"
#define PACED "controlBehavior: pacing, maxQueueingTimeMs: 1000"

static const struct rule_case rule_cases[] = {
    { "reject", FLOW("count: LIMIT"), 1, 1 },
    { "origin", FLOW("count: LIMIT, limitApp: web"), 1, 1 },
    { "other", FLOW("count: LIMIT, limitApp: other"), 1, 1 },
    { "chain", FLOW("count: LIMIT, strategy: chain, refResource: gateway"), 1, 1 },
    { "pattern", "flow: [{resource: '[q-s]', regex: true, count: LIMIT}]", 1, 1 },
    { "own window", FLOW("count: LIMIT, statIntervalMs: 2000, sampleCount: 4"), 1, 1 },
    { "strict window", FLOW("count: LIMIT, strictWindow: true"), 1, 1 },
    { "other, own window", FLOW("count: LIMIT, limitApp: other, statIntervalMs: 2000"), 1, 1 },
    { "token bucket",
      FLOW("tokenBucket: {maxTokens: LIMIT, tokensPerFill: LIMIT, fillInterval: 1s}"), 1, 1.5 },
    { "pacing", FLOW("count: LIMIT, " PACED), 1, 1.5 },
    { "warm-up", FLOW("count: LIMIT, controlBehavior: warmUp, warmUpPeriodSec: 2"), 1.0 / 3, 1 },
    { "warm-up and pacing",
      FLOW("count: LIMIT, controlBehavior: 3, warmUpPeriodSec: 2, maxQueueingTimeMs: 1000"),
      1.0 / 3, 1.5 },
    { "system", "system: [{qps: LIMIT}]", 1, 1 },
    { "param", PARAM("count: LIMIT"), 1, 2 },
    { "param item", PARAM("count: 1, paramFlowItemList: [{object: ann, count: LIMIT}]"), 1, 2 },
    { "param window", PARAM("count: LIMIT, statIntervalMs: 1000"), 1, 1 },
    { "param pacing", PARAM("count: LIMIT, " PACED), 1, 1.5 },
};

static const sen_call_t call = { .origin = "web",
                                 .entrance = "gateway",
                                 .inbound = true,
                                 .args = &(const sen_arg_t){ "ann", 3 },
                                 .arg_count = 1 };

struct test_run {
    const struct rule_case *rule_case;
    unsigned limit;
    char rules[256];
    uint64_t random_state;
};

static void run_all_cases(struct thread_pool *pool,
                          void (*test_function)(struct thread_pool *pool,
                                                struct test_run *test_run))
{
    for (size_t i = 0; i < LENGTH(rule_cases) * LENGTH(limits); i++) {
        struct test_run test_run = { .rule_case = &rule_cases[i / LENGTH(limits)],
                                     .limit = limits[i % LENGTH(limits)],
                                     .random_state = get_race_seed() + i };
        char digits[6];
        snprintf(digits, sizeof digits, "%5u", test_run.limit);
        snprintf(test_run.rules, sizeof test_run.rules, "%s", test_run.rule_case->rules);
        for (char *placeholder; (placeholder = strstr(test_run.rules, "LIMIT"));)
            memcpy(placeholder, digits, sizeof digits - 1);
        fixture_load(pool_recreate_fixture(pool, nullptr), "%s", test_run.rules);
        test_function(pool, &test_run);
    }
}

static void assert_passes_in_range(const struct test_run *test_run, const char *phase,
                                   uint64_t pass_count, double min_count, double max_count)
{
    if ((double)pass_count < min_count || (double)pass_count > max_count)
        fail_msg("%s of %u, %s: %llu passed, expected %.0f to %.0f", test_run->rule_case->name,
                 test_run->limit, phase, (unsigned long long)pass_count, min_count, max_count);
}

/*
 * Makes the same calls on the pool and, on one thread, on `reference`. A concurrent call may be
 * blocked by a permit that is about to be refunded, but a call after the race must not be.
 */
static void race_and_compare(struct thread_pool *pool, const struct test_run *test_run,
                             struct fixture *reference, uint64_t attempt_count)
{
    /* Warm-up reads the previous second's count once; a concurrent revocation would skew it. */
    if (test_run->rule_case->initial_burst < 1)
        assert_int_equal(fixture_call(pool->f, "r", &call), fixture_call(reference, "r", &call));
    const uint64_t expected_count = fixture_count_passes(reference, "r", &call, attempt_count);
    uint64_t pass_count = pool_count_passes(pool, &call, attempt_count, test_run->rules);
    assert_passes_in_range(test_run, "racing", pass_count, 0, (double)expected_count);
    pass_count += fixture_count_passes(pool->f, "r", &call, expected_count - pass_count);
    assert_passes_in_range(test_run, "after the race", pass_count, (double)expected_count,
                           (double)expected_count);
}

static void compare_with_one_thread(struct thread_pool *pool, struct test_run *test_run)
{
    struct fixture *reference = fixture_new(nullptr);
    fixture_load(reference, "%s", test_run->rules);

    /* Far below the limit, just below it, and at it. Pacing passes one more, with no wait. */
    const uint64_t budget = (uint64_t)(test_run->rule_case->initial_burst * test_run->limit + 0.5);
    const uint64_t quarter_budget = budget / 4;
    assert_int_equal(fixture_count_passes(reference, "r", &call, quarter_budget), quarter_budget);
    assert_passes_in_range(test_run, "far below the limit",
                           pool_count_passes(pool, &call, quarter_budget, test_run->rules),
                           (double)quarter_budget, (double)quarter_budget);
    race_and_compare(pool, test_run, reference, budget - quarter_budget - 2);
    race_and_compare(pool, test_run, reference, 100);
    assert_passes_in_range(test_run, "total", fixture_get_stats(pool->f, "r").passes,
                           (double)budget - 1, (double)budget + 1);

    for (int round = 0; round < 6; round++) {
        const uint64_t delay_ms = generate_random(&test_run->random_state, 1200);
        fixture_advance_time(reference, delay_ms);
        fixture_advance_time(pool->f, delay_ms);
        race_and_compare(pool, test_run, reference,
                         generate_random(&test_run->random_state, test_run->limit * 5 / 4));
    }
    fixture_free(reference);
}

static void test_eight_threads_pass_as_many_calls_as_one(void **state)
{
    run_all_cases(*state, compare_with_one_thread);
}

#define BUCKET_COUNT 8

struct history {
    _Atomic uint64_t call_count;
    _Atomic uint64_t pass_counts[BUCKET_COUNT][2]; /* by start bucket and buckets elapsed */
};

static uint64_t get_current_bucket(struct fixture *f)
{
    return (atomic_load(&f->now_ns) - FIXTURE_START_NS) / (500 * MS);
}

static uint64_t call_and_advance_clock(struct worker *worker)
{
    const struct test_run *test_run = worker->job_args;
    struct history *history = worker->shared_state;
    const uint64_t calls_per_bucket = test_run->limit * 3 / 5 + 200;
    uint64_t pass_count = 0;
    for (uint64_t start; (start = get_current_bucket(worker->f)) < BUCKET_COUNT;) {
        const bool passed = fixture_call(worker->f, "r", &call) == SEN_PASS;
        const uint64_t span = get_current_bucket(worker->f) - start;
        if (passed && span < 2)
            sen_fetch_add_relaxed(&history->pass_counts[start][span], 1);
        pass_count += passed;
        if ((sen_fetch_add_relaxed(&history->call_count, 1) + 1) % calls_per_bucket == 0)
            fixture_advance_time(worker->f, 500);
    }
    return pass_count;
}

static void race_with_rollovers(struct thread_pool *pool, struct test_run *test_run)
{
    struct history history = { .call_count = 0 };
    const uint64_t pass_count =
        pool_run_job(pool, call_and_advance_clock, test_run, &history, test_run->rules);
    assert_passes_in_range(test_run, "total", pass_count,
                           test_run->rule_case->initial_burst * test_run->limit,
                           (double)history.call_count);
    for (size_t i = 0; i + 1 < BUCKET_COUNT; i++)
        assert_passes_in_range(test_run, "in two buckets",
                               history.pass_counts[i][0] + history.pass_counts[i][1] +
                                   history.pass_counts[i + 1][0],
                               0,
                               test_run->rule_case->max_per_second * test_run->limit +
                                   (strstr(test_run->rule_case->name, "pac") != nullptr));
    assert_int_equal(fixture_get_stats(pool->f, "r").passes, pass_count);
}

static void test_no_second_exceeds_the_limit_during_rollovers(void **state)
{
    run_all_cases(*state, race_with_rollovers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_eight_threads_pass_as_many_calls_as_one),
        POOL_TEST(test_no_second_exceeds_the_limit_during_rollovers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
