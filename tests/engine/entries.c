/* An entry's lifetime: moved, zeroed, cancelled, exited twice, and in flight across reloads. */
#include "fixture.h"

#include "support/thread_group.h"

static const char concurrency_of_one[] = "flow: [{resource: db, grade: concurrency, count: 1}]";

/* Makes enough calls for this thread to get a thread cache, and so take the fast path. */
static void warm_thread_cache(struct fixture *f)
{
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 500), 500);
}

static void test_exiting_a_zeroed_or_blocked_entry_does_nothing(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, concurrency_of_one);
    sen_entry_t passed;
    sen_entry_t blocked;
    assert_int_equal(fixture_enter(f, "db", nullptr, &passed), SEN_PASS);
    assert_int_equal(fixture_enter(f, "db", nullptr, &blocked), SEN_BLOCK_FLOW);

    sen_exit(&blocked, SEN_FAILURE);
    sen_exit(&(sen_entry_t){ 0 }, SEN_FAILURE);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_get_stats(f, "db").completions, 0);
    sen_exit(&passed, SEN_SUCCESS);
}

static void test_a_second_exit_does_not_release_another_calls_concurrency_unit(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, concurrency_of_one);
    for (int round = 0; round < 2; round++) {
        sen_entry_t first;
        sen_entry_t second;
        assert_int_equal(fixture_enter(f, "db", nullptr, &first), SEN_PASS);
        sen_exit(&first, SEN_SUCCESS);
        assert_int_equal(fixture_enter(f, "db", nullptr, &second), SEN_PASS);
        sen_exit(&first, SEN_FAILURE);
        assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
        sen_exit(&second, SEN_SUCCESS);
        fixture_advance_time(f, 5000);
        warm_thread_cache(f);
    }
    assert_int_equal(fixture_get_stats(f, "db").errors, 0);
}

static void test_an_entry_needs_no_initializing(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 200}]");
    for (int i = 0; i < 300; i++) {
        sen_entry_t entry;
        memset(&entry, 0xff, sizeof entry);
        assert_int_equal(fixture_enter(f, "db", nullptr, &entry),
                         i < 200 ? SEN_PASS : SEN_BLOCK_FLOW);
        assert_int_equal(entry.wait_ns, 0);
        assert_int_equal(entry.retry_after_ms > 0, i >= 200);
        sen_exit(&entry, SEN_SUCCESS);
    }
    assert_int_equal(fixture_get_stats(f, "db").completions, 200);
    assert_int_equal(fixture_get_stats(f, "db").in_flight, 0);
}

static void test_a_moved_entry_releases_all_its_permits(void **state)
{
    struct fixture *f = *state;
    /* More held permits than fit in an entry's inline storage. */
    enum { RULE_COUNT = 40 };
    sen_rule_t rules[RULE_COUNT];
    for (int i = 0; i < RULE_COUNT; i++)
        rules[i] = (sen_rule_t){ .kind = SEN_KIND_PARAM,
                                 .resource = "db",
                                 .grade = SEN_GRADE_CONCURRENCY,
                                 .param_idx = SEN_ZERO,
                                 .count = RULE_COUNT - i };
    assert_int_equal(sen_rules_load(f->engine, rules, RULE_COUNT, nullptr), 0);

    char text[] = "ann";
    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "db", CALL(.origin = text, VALUE(text)), &entry), SEN_PASS);
    sen_entry_t moved = entry;
    memset(&entry, 0xff, sizeof entry);
    memset(text, 'x', 3);

    assert_int_equal(fixture_call(f, "db", CALL(VALUE("ann"))), SEN_BLOCK_PARAM);
    sen_exit(&moved, SEN_SUCCESS);
    assert_int_equal(fixture_count_passes(f, "db", CALL(VALUE("ann")), 100), 100);
}

static uint64_t exit_entry(void *entry, size_t)
{
    sen_exit(entry, SEN_SUCCESS);
    return 0;
}

static void test_an_entry_may_exit_on_another_thread(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, grade: concurrency, count: 100}]");
    warm_thread_cache(f);
    sen_entry_t entries[100];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < LENGTH(entries); i++)
            assert_int_equal(fixture_enter(f, "db", nullptr, &entries[i]), SEN_PASS);
        assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
        for (size_t i = 0; i < LENGTH(entries); i++)
            run_thread_group(1, exit_entry, &entries[i]);
        assert_int_equal(fixture_get_stats(f, "db").in_flight, 0);
    }
    assert_int_equal(fixture_get_stats(f, "db").completions, 700);
}

static void test_a_cancelled_exit_releases_its_concurrency_unit_and_is_not_counted(void **state)
{
    struct fixture *f = *state;
    fixture_load(f,
                 "%s\nsystem: [{avgRt: 10}]\n"
                 "degrade: [{resource: db, count: 10, timeWindow: 5, minRequestAmount: 1}]",
                 concurrency_of_one);
    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "db", CALL(.inbound = true), &entry), SEN_PASS);
    fixture_advance_time(f, 100);
    sen_exit(&entry, SEN_CANCELLED);

    sen_stats_t stats = fixture_get_stats(f, "db");
    assert_int_equal(stats.passes, 1);
    assert_int_equal(stats.completions + stats.errors + stats.response_us + stats.in_flight, 0);
    assert_int_equal(fixture_call(f, "db", CALL(.inbound = true)), SEN_PASS);
}

static void test_an_entry_outlives_a_thousand_reloads(void **state)
{
    struct fixture *f = *state;
    static const char rules[] =
        "flow: [{resource: db, grade: concurrency, count: %d}]\n"
        "param: [{resource: db, grade: concurrency, paramIdx: 0, count: 1}]\n"
        "degrade: [{resource: db, grade: errorCount, count: 0, timeWindow: 9, minRequestAmount: "
        "1}]";
    fixture_load(f, rules, 2);
    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "db", CALL(VALUE("ann")), &entry), SEN_PASS);
    for (int i = 0; i < 1000; i++) {
        fixture_load(f, rules, 2 + i);
        assert_int_equal(fixture_call(f, "db", CALL(VALUE("ann"))), SEN_BLOCK_PARAM);
        fixture_advance_time(f, 7);
    }
    sen_exit(&entry, SEN_FAILURE);
    assert_int_equal(fixture_get_stats(f, "db").in_flight, 0);
    assert_int_equal(fixture_call(f, "db", CALL(VALUE("ann"))), SEN_BLOCK_DEGRADE);
}

static void test_an_entry_outlives_the_rules_that_passed_it(void **state)
{
    struct fixture *f = *state;
    static const char rules[] =
        "flow: [{resource: db, grade: concurrency, limitApp: other, count: 1}]\n"
        "param: [{resource: db, grade: concurrency, paramIdx: 0, count: 1}]";
    const sen_call_t *call = CALL(.origin = "web", VALUE("ann"));
    fixture_load(f, rules);
    sen_entry_t old_entry;
    sen_entry_t new_entry;
    assert_int_equal(fixture_enter(f, "db", call, &old_entry), SEN_PASS);
    for (int i = 0; i < 500; i++) {
        fixture_load(f, "flow: []");
        fixture_load(f, rules);
    }
    assert_int_not_equal(fixture_call(f, "db", call), SEN_PASS);
    sen_exit(&old_entry, SEN_SUCCESS);
    assert_int_equal(fixture_enter(f, "db", call, &new_entry), SEN_PASS);
    assert_int_equal(fixture_call(f, "db", call), SEN_BLOCK_PARAM);
    sen_exit(&new_entry, SEN_SUCCESS);
}

static void test_each_verdict_has_its_name(void **)
{
    static const char *const names[] = { "pass",      "flow",  "degrade", "system",
                                         "authority", "param", "custom" };
    for (unsigned i = 0; i < SEN_VERDICT_COUNT; i++)
        assert_string_equal(sen_verdict_name((sen_verdict_t)i), names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_exiting_a_zeroed_or_blocked_entry_does_nothing),
        FIXTURE_TEST(test_a_second_exit_does_not_release_another_calls_concurrency_unit),
        FIXTURE_TEST(test_an_entry_needs_no_initializing),
        FIXTURE_TEST(test_a_moved_entry_releases_all_its_permits),
        FIXTURE_TEST(test_an_entry_may_exit_on_another_thread),
        FIXTURE_TEST(test_a_cancelled_exit_releases_its_concurrency_unit_and_is_not_counted),
        FIXTURE_TEST(test_an_entry_outlives_a_thousand_reloads),
        FIXTURE_TEST(test_an_entry_outlives_the_rules_that_passed_it),
        FIXTURE_TEST(test_each_verdict_has_its_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
