/* Queued calls: sleeping, no_sleep and max_wait_ns. */
#include "fixture.h"

#include "support/wait.h"

#include <signal.h>
#include <sys/time.h>

static const char paced_ten_per_second[] =
    "flow: [{resource: db, count: 10, controlBehavior: pacing}]";

static void test_no_sleep_returns_the_wait_to_the_caller(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 0.001, controlBehavior: pacing,\n"
                    "        maxQueueingTimeMs: 3000000}]");
    sen_entry_t entries[4];
    for (uint64_t i = 0; i < LENGTH(entries); i++) {
        assert_int_equal(fixture_enter(f, "db", nullptr, &entries[i]), SEN_PASS);
        assert_int_equal(entries[i].wait_ns, i * 1000000 * MS);
    }
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_get_stats(f, "db").passes, 4);
    assert_int_equal(fixture_get_stats(f, "db").in_flight, 4);
    for (size_t i = 0; i < LENGTH(entries); i++)
        sen_exit(&entries[i], SEN_CANCELLED);
}

static void test_a_call_over_its_max_wait_is_blocked_and_takes_no_queue_position(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, paced_ten_per_second);
    fixture_call(f, "db", nullptr);
    assert_int_equal(fixture_call(f, "db", CALL(.max_wait_ns = 100 * MS - 1)), SEN_BLOCK_FLOW);
    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "db", CALL(.max_wait_ns = 100 * MS), &entry), SEN_PASS);
    assert_int_equal(entry.wait_ns, 100 * MS);
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_max_wait_does_not_lengthen_the_rules_queue(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, paced_ten_per_second);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.max_wait_ns = UINT64_MAX), 20), 6);
}

static void test_max_wait_applies_to_param_queues_and_prioritized_calls(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 1}]\n"
                    "param: [{resource: api, paramIdx: 0, count: 10, controlBehavior: pacing,\n"
                    "         maxQueueingTimeMs: 900}]");
    assert_int_equal(fixture_count_passes(f, "api", CALL(.max_wait_ns = 250 * MS, VALUE("ann")), 9),
                     3);

    fixture_call(f, "db", nullptr);
    fixture_set_time(f, 700);
    assert_int_equal(fixture_call(f, "db", CALL(.prioritized = true, .max_wait_ns = 299 * MS)),
                     SEN_BLOCK_FLOW);
    assert_int_equal(fixture_call(f, "db", CALL(.prioritized = true, .max_wait_ns = 300 * MS)),
                     SEN_PASS);
}

static void test_an_exit_before_the_wait_ends_counts_as_cancelled(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, paced_ten_per_second);
    fixture_call(f, "db", nullptr);
    sen_entry_t early;
    sen_entry_t late;
    fixture_enter(f, "db", nullptr, &early);
    fixture_enter(f, "db", nullptr, &late);
    fixture_set_time(f, 99);
    sen_exit(&early, SEN_FAILURE);
    fixture_set_time(f, 230);
    sen_exit(&late, SEN_SUCCESS);

    sen_stats_t stats = fixture_get_stats(f, "db");
    assert_int_equal(stats.completions, 2);
    assert_int_equal(stats.errors, 0);
    assert_int_equal(stats.response_us, 30000);
    assert_int_equal(stats.in_flight, 0);
}

static void test_an_exit_just_as_the_wait_ends_counts(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, paced_ten_per_second);
    fixture_call(f, "db", nullptr);
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    fixture_set_time(f, 100);
    sen_exit(&entry, SEN_FAILURE);
    assert_int_equal(fixture_get_stats(f, "db").errors, 1);
}

static void test_response_time_starts_when_a_timer_for_the_wait_would_fire(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 3, controlBehavior: pacing}]");
    fixture_call(f, "db", nullptr);
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    assert_int_equal(entry.wait_ns, 333333333);
    fixture_set_time(f, 334 + 10);
    sen_exit(&entry, SEN_SUCCESS);
    assert_int_equal(fixture_get_stats(f, "db").response_us, 10000);
}

static void ignore_signal(int)
{
}

/* Asserts only the minimum duration, which load on the machine cannot shorten. */
static void test_signals_do_not_shorten_the_sleep_of_a_paced_call(void **)
{
    sen_engine_t *engine = sen_engine_new(nullptr, nullptr);
    const sen_rule_t rule = { .resource = "db",
                              .count = 50,
                              .control_behavior = SEN_BEHAVIOR_PACING };
    assert_int_equal(sen_rules_load(engine, &rule, 1, nullptr), 0);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 3000 }, { 0, 3000 } }, nullptr);

    const uint64_t start_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    for (uint64_t i = 0; i < 6; i++) {
        sen_entry_t entry;
        assert_int_equal(sen_entry(sen_resource(engine, "db"), nullptr, &entry), SEN_PASS);
        assert_true(sen_read_clock_ns(CLOCK_MONOTONIC) - start_ns >= i * 20 * MS);
        sen_exit(&entry, SEN_SUCCESS);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, nullptr);

    sen_stats_t stats;
    assert_true(sen_stats_get(engine, "db", &stats));
    assert_int_equal(stats.completions, 6);
    sen_engine_free(engine);
}

static void test_a_retry_after_retry_after_ms_passes_on_the_precise_clock(void **)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 3, statIntervalMs: 50, strictWindow: true}]",
        "flow: [{resource: db, count: 70, controlBehavior: pacing, maxQueueingTimeMs: 0}]",
        "flow: [{resource: db, tokenBucket: {maxTokens: 3, fillInterval: 0.05s}}]",
        "degrade: [{resource: db, grade: errorCount, count: 0, timeWindow: 0.03}]",
    };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        sen_engine_t *engine = sen_engine_new(nullptr, nullptr);
        assert_int_equal(sen_rules_load_text(engine, rules[i], strlen(rules[i]), SEN_YAML, nullptr),
                         0);
        sen_resource_t *db = sen_resource(engine, "db");
        for (int round = 0; round < 3; round++) {
            sen_entry_t entry;
            while (sen_entry(db, nullptr, &entry) == SEN_PASS)
                sen_exit(&entry, SEN_FAILURE);
            assert_in_range(entry.retry_after_ms, 1, 999);
            sleep_for_ms(entry.retry_after_ms);
            assert_int_equal(sen_entry(db, nullptr, &entry), SEN_PASS);
            sen_exit(&entry, SEN_FAILURE);
        }
        sen_engine_free(engine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_no_sleep_returns_the_wait_to_the_caller),
        FIXTURE_TEST(test_a_call_over_its_max_wait_is_blocked_and_takes_no_queue_position),
        FIXTURE_TEST(test_max_wait_does_not_lengthen_the_rules_queue),
        FIXTURE_TEST(test_max_wait_applies_to_param_queues_and_prioritized_calls),
        FIXTURE_TEST(test_an_exit_before_the_wait_ends_counts_as_cancelled),
        FIXTURE_TEST(test_an_exit_just_as_the_wait_ends_counts),
        FIXTURE_TEST(test_response_time_starts_when_a_timer_for_the_wait_would_fire),
        FIXTURE_TEST(test_signals_do_not_shorten_the_sleep_of_a_paced_call),
        FIXTURE_TEST(test_a_retry_after_retry_after_ms_passes_on_the_precise_clock),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
