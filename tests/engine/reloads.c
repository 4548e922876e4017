/* The state that a reload keeps, and the earlier calls that a new rule counts. */
#include "fixture.h"

static void test_a_rule_keeps_its_state_when_it_moves_to_another_source(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{id: 1, resource: db, count: 5, statIntervalMs: 60000}]");
    fixture_count_passes(f, "db", nullptr, 3);
    fixture_advance_time(f, 9000);
    static const char moved_rules[] =
        "flow: [{id: 2, resource: db, count: 7, statIntervalMs: 60000}]";
    assert_int_equal(fixture_load_from(f, "ops", moved_rules, nullptr), 0);
    fixture_load(f, "flow: []");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 4);
}

static void
test_a_new_rule_for_other_origins_counts_permits_that_anonymous_calls_occupied(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 5}]");
    fixture_count_passes(f, "db", nullptr, 5);
    fixture_set_time(f, 700);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.prioritized = true), 3), 3);
    fixture_load(f, "flow: [{resource: db, count: 5, limitApp: other}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 0);
    fixture_set_time(f, 1000);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 2);
}

static void test_a_new_rule_for_other_origins_counts_anonymous_calls_in_flight(void **state)
{
    struct fixture *f = *state;
    sen_entry_t earlier_entry;
    fixture_count_passes(f, "db", nullptr, 500);
    fixture_enter(f, "db", nullptr, &earlier_entry);
    fixture_load(f, "flow: [{resource: db, count: 1, grade: concurrency, limitApp: other}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 0);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 100), 100);
    sen_exit(&earlier_entry, SEN_SUCCESS);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 100);
}

static void test_rules_read_back_load_again_without_losing_state(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, tokenBucket: {maxTokens: 4, fillInterval: 60s}}]\n"
                    "param: [{resource: api, paramIdx: 0, count: 4, durationInSec: 60}]");
    for (int round = 0; round < 9; round++) {
        assert_int_equal(fixture_call(f, "db", nullptr) == SEN_PASS, round < 4);
        assert_int_equal(fixture_call(f, "api", CALL(VALUE("ann"))) == SEN_PASS, round < 4);
        sen_rules_t *rules = sen_rules_get(f->engine, nullptr, nullptr);
        char *text = sen_rules_write(rules, SEN_KIND_ANY, round % 2 ? SEN_JSON : SEN_YAML, nullptr);
        fixture_load(f, "%s", text);
        free(text);
        sen_rules_free(rules);
    }
}

static void test_a_bucket_keeps_its_whole_and_fractional_tokens_when_its_rate_changes(void **state)
{
    static const char rules[] = "flow: [{resource: db, limitApp: %s,\n"
                                "        tokenBucket: {maxTokens: 10, %s}}]";
    static const char *const origins[] = { "default", "other" };
    static const char *const faster_rates[] = { "fillInterval: 0.1s",
                                                "fillInterval: 1s, tokensPerFill: 10" };
    for (size_t i = 0; i < 4; i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, rules, origins[i / 2], "fillInterval: 1s");
        fixture_count_passes(f, "db", nullptr, 10);
        fixture_set_time(f, 2500);
        fixture_load(f, rules, origins[i / 2], faster_rates[i % 2]);
        assert_int_equal(fixture_count_passes(f, "db", nullptr, 20), 2);
        fixture_set_time(f, 2549);
        assert_int_equal(fixture_count_passes(f, "db", nullptr, 20), 0);
        fixture_set_time(f, 2550);
        assert_int_equal(fixture_count_passes(f, "db", nullptr, 20), 1);
    }
}

static void test_a_bucket_that_grows_gains_nothing_for_the_time_that_it_was_full(void **state)
{
    struct fixture *f = *state;
    static const char rules[] =
        "flow: [{resource: db, tokenBucket: {maxTokens: %d, fillInterval: 1s}}]";
    fixture_load(f, rules, 3);
    fixture_call(f, "db", nullptr);
    fixture_set_time(f, 60000);
    fixture_load(f, rules, 50);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 99), 3);
}

static void test_a_lowered_count_applies_to_a_busy_value_at_once(void **state)
{
    struct fixture *f = *state;
    static const char rules[] = "param: [{resource: db, paramIdx: 0, count: %d}]";
    fixture_load(f, rules, 100000);
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 100);
    fixture_load(f, rules, 7);
    assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE("ann")), 99), 7);
}

static void test_a_new_window_counts_the_recent_calls_that_its_rule_selects(void **state)
{
    static const struct {
        const char *fields;
        sen_call_t call;
        uint64_t remaining;
    } cases[] = {
        { "limitApp: default", { 0 }, 20 - 15 },
        { "limitApp: web", { .origin = "web" }, 20 - 3 },
        { "limitApp: other", { .origin = "web" }, 20 - 3 },
        { "limitApp: other", { .origin = "app" }, 20 - 4 },
        { "limitApp: other", { 0 }, 20 - 8 },
        { "strategy: chain, refResource: http", { .entrance = "http" }, 20 - 5 },
        { "strategy: chain, refResource: sentinel_default_context", { 0 }, 20 - 8 },
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_call(f, "db", CALL(.origin = "web", .entrance = "http", .count = 16));
        fixture_set_time(f, 999);
        fixture_call(f, "db", CALL(.origin = "web", .entrance = "http", .count = 1));
        fixture_call(f, "db", CALL(.origin = "web", .entrance = "rpc", .count = 2));
        fixture_set_time(f, 1000);
        fixture_call(f, "db", CALL(.origin = "app", .entrance = "http", .count = 4));
        fixture_call(f, "db", CALL(.count = 8));
        fixture_load(f, "flow: [{resource: db, count: 20, statIntervalMs: 60000, %s}]",
                     cases[i].fields);
        fixture_set_time(f, 9000);
        assert_int_equal(fixture_count_passes(f, "db", &cases[i].call, 99), cases[i].remaining);
    }
}

/* Both windows have the same state size, so the size alone cannot distinguish their states. */
static void test_a_window_with_a_new_layout_starts_from_the_last_two_buckets(void **state)
{
    struct fixture *f = *state;
    static const char rules[] =
        "flow: [{resource: db, count: 9, statIntervalMs: 60000, strictWindow: %s}]";
    fixture_load(f, rules, "false");
    fixture_count_passes(f, "db", nullptr, 4);
    fixture_set_time(f, 9000);
    fixture_count_passes(f, "db", nullptr, 2);
    fixture_load(f, rules, "true");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 99), 7);
}

/* The 10 calls leave 50 of 60 tokens, which give a rate of 12.9. */
static void test_a_new_warm_up_for_other_origins_reads_the_whole_previous_second(void **state)
{
    struct fixture *f = *state;
    fixture_count_passes(f, "db", nullptr, 10);
    fixture_set_time(f, 1999);
    fixture_load(f, "flow: [{resource: db, limitApp: other, count: 30, controlBehavior: warmUp,\n"
                    "        warmUpPeriodSec: 2}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 99), 12);
}

static void test_a_new_cluster_concurrency_rule_ignores_recent_related_passes(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(fixture_count_passes(f, "write", nullptr, 10), 10);
    fixture_load(f, "flow: [{resource: read, grade: concurrency, count: 1, strategy: relate,\n"
                    "        refResource: write, clusterMode: true}]");
    assert_int_equal(fixture_call(f, "read", nullptr), SEN_PASS);

    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "write", nullptr, &entry), SEN_PASS);
    assert_int_equal(fixture_call(f, "read", nullptr), SEN_BLOCK_FLOW);
    sen_exit(&entry, SEN_SUCCESS);
    assert_int_equal(fixture_call(f, "read", nullptr), SEN_PASS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_rule_keeps_its_state_when_it_moves_to_another_source),
        FIXTURE_TEST(
            test_a_new_rule_for_other_origins_counts_permits_that_anonymous_calls_occupied),
        FIXTURE_TEST(test_a_new_rule_for_other_origins_counts_anonymous_calls_in_flight),
        FIXTURE_TEST(test_rules_read_back_load_again_without_losing_state),
        FIXTURE_TEST(test_a_bucket_keeps_its_whole_and_fractional_tokens_when_its_rate_changes),
        FIXTURE_TEST(test_a_bucket_that_grows_gains_nothing_for_the_time_that_it_was_full),
        FIXTURE_TEST(test_a_lowered_count_applies_to_a_busy_value_at_once),
        FIXTURE_TEST(test_a_new_window_counts_the_recent_calls_that_its_rule_selects),
        FIXTURE_TEST(test_a_window_with_a_new_layout_starts_from_the_last_two_buckets),
        FIXTURE_TEST(test_a_new_warm_up_for_other_origins_reads_the_whole_previous_second),
        FIXTURE_TEST(test_a_new_cluster_concurrency_rule_ignores_recent_related_passes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
