/* System rules: their thresholds, and the system metrics and response times that they check. */
#include "fixture.h"

#include "support/thread_group.h"
#include "support/wait.h"

#include <pthread.h>

static void test_new_system_metrics_take_effect_at_once(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "system: [{highestCpuUsage: 0.8}]");
    const sen_call_t *call = CALL(.inbound = true);
    static const double cpu_usages[] = { 0.8, 0.81, -1, 1, 0 };
    for (size_t i = 0; i < LENGTH(cpu_usages); i++) {
        sen_readings_set(f->engine, &(sen_readings_t){ .load = 3, .cpu = cpu_usages[i] });
        assert_int_equal(fixture_count_passes(f, "db", call, 300), i % 2 ? 0 : 300);
        assert_int_equal(fixture_call(f, "db", nullptr), SEN_PASS);
        assert_true(sen_readings_get(f->engine).cpu == cpu_usages[i]);
    }
}

static void test_system_rules_in_go_format_keep_their_semantics(void **state)
{
    static const struct {
        const char *fields;
        sen_verdict_t verdict;
    } cases[] = {
        { "metricType: 0, triggerCount: 8", SEN_BLOCK_SYSTEM },
        { "metricType: 0, triggerCount: 8, strategy: 1", SEN_PASS },
        { "metricType: 1, triggerCount: 20", SEN_BLOCK_SYSTEM },
        { "metricType: 1, triggerCount: 21", SEN_PASS },
        { "metricType: 3, triggerCount: 1", SEN_BLOCK_SYSTEM },
        { "metricType: 3, triggerCount: 1.5", SEN_PASS },
        { "metricType: 4, triggerCount: 0.8", SEN_BLOCK_SYSTEM },
        { "metricType: 4, triggerCount: 0.8, strategy: 1", SEN_PASS },
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        sen_entry_t entry;
        fixture_enter(f, "db", CALL(.inbound = true), &entry);
        fixture_advance_time(f, 20);
        sen_exit(&entry, SEN_SUCCESS);
        sen_readings_set(f->engine, &(sen_readings_t){ .load = 9, .cpu = 0.9 });
        fixture_load(f, "system: [{%s}]", cases[i].fields);
        assert_int_equal(fixture_call(f, "db", CALL(.inbound = true)), cases[i].verdict);
    }
}

static void test_the_system_is_sampled_unless_metrics_are_set(void **state)
{
    struct fixture *f = *state;
    sen_readings_set(f->engine, &(sen_readings_t){ .load = 1e6, .cpu = 7 });
    sen_readings_set(f->engine, nullptr);
    const sen_readings_t metrics = sen_readings_get(f->engine);
    assert_true(metrics.load >= 0 && metrics.load < 1e6);
    assert_true(metrics.cpu <= 1);
}

static int64_t get_blocking_rule_id(struct fixture *f)
{
    sen_entry_t entry;
    sen_explanation_t explanation;
    assert_int_equal(fixture_enter(f, "db", CALL(.inbound = true), &entry), SEN_BLOCK_SYSTEM);
    assert_true(sen_entry_explain(&entry, &explanation));
    const int64_t id = explanation.rule->id;
    sen_explanation_free(&explanation);
    return id;
}

static void test_each_field_takes_its_minimum_over_all_rules(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "system: [{id: 1, qps: 90, maxThread: 3}, {id: 2, qps: 50, maxThread: 8},\n"
                    "         {id: 3, qps: 50}, {id: 4, qps: -1, maxThread: -1}]");
    assert_int_equal(fixture_count_concurrent_passes(f, "db", CALL(.inbound = true), 9), 3);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.inbound = true), 99), 47);
    assert_int_equal(get_blocking_rule_id(f), 2);
}

static void test_a_large_call_counts_as_one_thread(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "system: [{maxThread: 3}]");
    assert_int_equal(
        fixture_count_concurrent_passes(f, "db", CALL(.inbound = true, .count = 50), 9), 3);
}

static void test_a_high_load_still_allows_two_calls_in_flight(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "system: [{highestSystemLoad: 8}]");
    fixture_call(f, "db", CALL(.inbound = true)); /* the capacity is now 0.002 */
    sen_readings_set(f->engine, &(sen_readings_t){ .load = 9 });
    assert_int_equal(fixture_count_concurrent_passes(f, "db", CALL(.inbound = true), 9), 2);
}

static void test_a_high_qps_limit_is_exact_beside_a_response_time_limit(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "system: [{qps: 9000, avgRt: 100}]");
    assert_int_equal(fixture_count_passes(f, "db", CALL(.inbound = true), 10000), 9000);
}

struct callers {
    sen_resource_t *resource;
    pthread_barrier_t barrier;
};

/* The barrier keeps each thread registered until all have made a call. */
static uint64_t call_and_wait(void *user, size_t)
{
    struct callers *callers = user;
    sen_entry_t entry;
    sen_entry(callers->resource, nullptr, &entry);
    sen_exit(&entry, SEN_SUCCESS);
    pthread_barrier_wait(&callers->barrier);
    return 0;
}

static void call_from_many_threads(sen_resource_t *resource)
{
    const unsigned thread_count = 12;
    struct callers callers = { .resource = resource };
    pthread_barrier_init(&callers.barrier, nullptr, thread_count);
    run_thread_group(thread_count, call_and_wait, &callers);
    pthread_barrier_destroy(&callers.barrier);
}

/*
 * With many threads, the mean response time is cached for 1 ms of real time. A scheduling delay
 * only costs another attempt.
 */
static void test_slow_calls_are_detected_with_many_threads(void **)
{
    sen_engine_t *engine = sen_engine_new(nullptr, nullptr);
    const sen_rule_t rule = { .kind = SEN_KIND_SYSTEM, .avg_rt_ms = 1 };
    assert_int_equal(sen_rules_load(engine, &rule, 1, nullptr), 0);
    sen_resource_t *db = sen_resource(engine, "db");
    call_from_many_threads(db);

    sen_entry_t entry;
    int block_count = 0;
    for (int attempt = 0; attempt < 200 && block_count < 20; attempt++) {
        if (sen_entry(db, CALL(.inbound = true), &entry) == SEN_PASS)
            sleep_for_ms(5);
        else
            block_count++;
        sen_exit(&entry, SEN_SUCCESS);
    }
    assert_int_equal(block_count, 20);
    sen_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_new_system_metrics_take_effect_at_once),
        FIXTURE_TEST(test_system_rules_in_go_format_keep_their_semantics),
        FIXTURE_TEST(test_the_system_is_sampled_unless_metrics_are_set),
        FIXTURE_TEST(test_each_field_takes_its_minimum_over_all_rules),
        FIXTURE_TEST(test_a_large_call_counts_as_one_thread),
        FIXTURE_TEST(test_a_high_load_still_allows_two_calls_in_flight),
        FIXTURE_TEST(test_a_high_qps_limit_is_exact_beside_a_response_time_limit),
        FIXTURE_TEST(test_slow_calls_are_detected_with_many_threads),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
