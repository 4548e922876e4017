/* More names, origins and entrances than the tables hold: eviction and overflow. */
#include "fixture.h"

/* Calls enough new names to evict every idle one. */
static void force_eviction(struct fixture *f)
{
    for (int i = 0; i < 100; i++)
        fixture_call_named(f, fixture_format_name("new", i), nullptr);
}

static void test_idle_names_are_evicted_for_new_ones(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 20 });
    fixture_load(f, "flow: [{resource: /.*, regex: true, count: 2}]");
    sen_resource_t *declared = sen_resource(f->engine, "/declared");
    sen_entry_t open_entry;
    assert_int_equal(sen_entry_named(f->engine, "/held", 5, nullptr, &open_entry), SEN_PASS);
    for (int i = 0; i < 2000; i++) {
        assert_int_equal(fixture_count_named_passes(f, fixture_format_name("/", i), 50), 2);
        fixture_advance_time(f, 3000);
    }

    const sen_engine_stats_t totals = fixture_get_engine_stats(f);
    assert_in_range(totals.resources, 2, 21);
    assert_in_range(totals.evictions, 1980, 2000);
    assert_int_equal(totals.overflows, 0);
    assert_ptr_equal(sen_resource(f->engine, "/declared"), declared);
    assert_int_equal(fixture_get_stats(f, "/held").in_flight, 1);
    sen_exit(&open_entry, SEN_SUCCESS);
}

static void test_a_name_under_any_kind_of_rule_is_evicted_once_its_limiter_is_idle(void **state)
{
    static const char *const rules[] = {
        "flow: [{count: 500, controlBehavior: warmUp",
        "flow: [{count: 500, controlBehavior: warmUpPacing, limitApp: other",
        "flow: [{tokenBucket: {maxTokens: 500, tokensPerFill: 9, fillInterval: 1s}",
        "param: [{count: 5000, paramIdx: 0",
        "param: [{count: 5, paramIdx: 0, grade: concurrency",
        "degrade: [{count: 5, timeWindow: 1",
    };
    for (size_t kind = 0; kind < LENGTH(rules); kind++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 4 });
        fixture_load(f, "%s, resource: /.*, regex: true}]", rules[kind]);
        for (int i = 0; i < 2000; i++) {
            assert_int_equal(
                fixture_call_named(f, fixture_format_name("/", i / 50), CALL(VALUE("ann"))),
                SEN_PASS);
            fixture_advance_time(f, i % 50 == 49 ? 60000 : 1);
        }
        assert_int_equal(fixture_get_engine_stats(f).overflows, 0);
        assert_int_equal(fixture_get_engine_stats(f).resources, 4);
    }
}

static void test_a_name_is_not_evicted_while_its_calls_are_blocked(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 8 });
    fixture_load(f, "flow: [{resource: quota.*, regex: true, count: 1, statIntervalMs: 86400000}]\n"
                    "param: [{resource: value.*, regex: true, paramIdx: 0, count: 1,\n"
                    "         durationInSec: 86400}]\n"
                    "degrade: [{resource: broken.*, regex: true, count: 1, timeWindow: 1}]");
    static const char *const names[] = { "quota", "value", "broken" };
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_int_equal(fixture_call_named(f, names[i], CALL(VALUE("ann"))), SEN_PASS);
    assert_int_equal(sen_breaker_force(f->engine, "broken", 0, SEN_BREAKER_OPEN, nullptr), 0);
    for (int i = 0; i < 1000; i++) {
        fixture_call_named(f, fixture_format_name("/", i), nullptr);
        fixture_advance_time(f, 3000);
    }
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_int_not_equal(fixture_call_named(f, names[i], CALL(VALUE("ann"))), SEN_PASS);
}

static void test_rules_are_enforced_however_many_names_came_before(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 8 });
    fixture_load(f, "flow: [{resource: /.*, regex: true, count: 2, statIntervalMs: 60000}]");
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3000; i++) {
            assert_in_range(fixture_count_named_passes(f, fixture_format_name("/", i), 3), 0,
                            round == 0 ? 2 : 0);
            assert_int_equal(fixture_count_named_passes(f, fixture_format_name("free", i), 1), 1);
        }
        fixture_advance_time(f, 10000);
    }
    assert_in_range(fixture_get_engine_stats(f).resources, 8, 300);
    assert_true(fixture_get_engine_stats(f).overflows > 3000);

    assert_int_equal(fixture_load_from(f, "late", "flow: [{resource: late, count: 4}]", nullptr),
                     0);
    assert_int_equal(fixture_count_named_passes(f, "late", 9), 4);
    assert_int_equal(fixture_count_passes(f, "/declared", nullptr, 9), 2);
}

static void test_rules_are_enforced_however_many_origins_came_before(void **state)
{
    static const char *const limits[] = { "count: 2", "count: 2, statIntervalMs: 60000",
                                          "count: 2, controlBehavior: pacing",
                                          "tokenBucket: {maxTokens: 2, fillInterval: 1s}" };
    for (size_t kind = 0; kind < LENGTH(limits); kind++) {
        struct fixture *f =
            fixture_recreate(state, &(sen_config_t){ .max_routes = 8, .max_values = 8 });
        fixture_load(f,
                     "flow: [{resource: db, limitApp: other, %s},\n"
                     "       {resource: db, limitApp: web, count: 5},\n"
                     "       {resource: db, count: 4, strategy: chain, refResource: http}]\n"
                     "authority: [{resource: db, strategy: deny, limitApp: bot}]",
                     limits[kind]);
        for (int i = 0; i < 2000; i++) {
            const char *name = fixture_format_name("caller", i % 1000);
            assert_in_range(
                fixture_count_passes(f, "db", CALL(.origin = name, .entrance = name), 3), 0,
                i < 1000 ? 2 : 0);
        }
        assert_int_equal(
            fixture_count_passes(f, "db", CALL(.origin = "web", .entrance = "http"), 9), 4);
        assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 9), 1);
        assert_int_equal(fixture_call(f, "db", CALL(.origin = "bot")), SEN_BLOCK_AUTHORITY);
        assert_in_range(fixture_get_engine_stats(f).routes, 8, 100);
        assert_true(fixture_get_engine_stats(f).overflows > 0);
    }
}

static void
test_an_origin_in_overflow_keeps_its_in_flight_count_when_capacity_frees_up(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 1 });
    fixture_load(f, "flow: [{resource: db, limitApp: other, grade: concurrency, count: 1}]");
    fixture_call(f, "db", CALL(.origin = "first"));
    sen_entry_t open_entry;
    assert_int_equal(fixture_enter(f, "db", CALL(.origin = "second"), &open_entry), SEN_PASS);
    fixture_advance_time(f, 60000);
    assert_int_equal(fixture_call(f, "db", CALL(.origin = "second")), SEN_BLOCK_FLOW);
    sen_exit(&open_entry, SEN_SUCCESS);
    assert_int_equal(fixture_call(f, "db", CALL(.origin = "second")), SEN_PASS);
}

static void test_a_child_inherits_the_origin_of_a_parent_in_overflow(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 1 });
    fixture_load(f, "authority: [{resource: db, strategy: deny, limitApp: bot}]");
    fixture_call(f, "page", CALL(.origin = "first"));
    sen_entry_t page;
    fixture_enter(f, "page", CALL(.origin = "bot"), &page);
    assert_int_equal(fixture_call(f, "db", CALL(.parent = &page)), SEN_BLOCK_AUTHORITY);
    sen_exit(&page, SEN_SUCCESS);
}

static void test_evicting_origins_loses_no_count_of_the_resource(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 8, .max_lanes = 3 });
    fixture_load(f, "flow: [{resource: db, limitApp: other, count: 70}]");
    for (int i = 0; i < 500; i++) {
        const sen_call_t *call = CALL(.origin = fixture_format_name("caller", i), .inbound = true);
        assert_int_equal(fixture_count_passes(f, "db", call, 100), 70);
        fixture_advance_time(f, 3000);
    }
    const sen_engine_stats_t totals = fixture_get_engine_stats(f);
    assert_in_range(totals.evictions, 492, 500);
    assert_in_range(totals.lanes, 0, 3);
    assert_int_equal(totals.inbound.passes, 500 * 70);
    assert_int_equal(fixture_get_stats(f, "db").completions, 500 * 70);
    assert_int_equal(fixture_get_stats(f, "db").blocks, 500 * 30);
}

static void test_evicting_origins_loses_no_exit_of_a_breaker(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 2 });
    fixture_load(f, "degrade: [{resource: db, grade: errorRatio, count: 0.5, timeWindow: 1,\n"
                    "           statIntervalMs: 3600000}]");
    for (int i = 0; i < 10; i++) {
        fixture_count_passes(f, "db", CALL(.origin = fixture_format_name("caller", i)), 100);
        fixture_advance_time(f, 3000);
    }
    assert_int_equal(fixture_get_engine_stats(f).evictions, 8);
    for (int i = 0; i < 1010; i++)
        assert_int_equal(fixture_call_with_failure(f, "db", nullptr),
                         i <= 1000 ? SEN_PASS : SEN_BLOCK_DEGRADE);
}

/* The first second consumes 10 of 60 tokens, and the remaining 50 give a rate of 12.9. */
static void test_an_origin_keeps_the_passes_that_its_warm_up_has_not_read(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 1 });
    fixture_load(f, "flow: [{resource: db, limitApp: other, count: 30, controlBehavior: warmUp,\n"
                    "        warmUpPeriodSec: 2}]");
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 99), 10);
    fixture_set_time(f, 1999);
    fixture_call(f, "db", CALL(.origin = "new"));
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 99), 12);
}

static void test_an_origin_keeps_its_count_under_an_entrance_in_overflow(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 1 });
    fixture_load(f, "flow: [{resource: db, limitApp: other, count: 5}]");
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web"), 3), 3);
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "web", .entrance = "rpc"), 9), 2);
}

static void test_a_name_that_a_rule_references_is_never_evicted(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
    fixture_load(f, "flow: [{resource: db, count: 2}]");
    force_eviction(f);
    assert_int_equal(fixture_count_named_passes(f, "db", 9), 2);
}

static void test_a_name_is_not_evicted_while_it_is_warm(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
    fixture_load(f, "flow: [{resource: d., regex: true, count: 30, controlBehavior: warmUp,\n"
                    "        warmUpPeriodSec: 60}]");
    for (int second = 0; second < 120; second++) {
        fixture_count_named_passes(f, "db", 30);
        fixture_advance_time(f, 1000);
    }
    fixture_advance_time(f, 2000);
    force_eviction(f);
    assert_in_range(fixture_count_named_passes(f, "db", 99), 25, 30); /* 10 if it were cold */
}

static void test_a_name_is_not_evicted_while_an_item_or_overflow_state_is_in_use(void **state)
{
    static const char *const values[] = { "slow", "bob" };
    for (size_t i = 0; i < LENGTH(values); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
        fixture_load(f,
                     "param: [{resource: d., regex: true, paramIdx: 0, controlBehavior: pacing,\n"
                     "         count: 10, durationInSec: 600, maxValues: 1,\n"
                     "         paramFlowItemList: [{object: slow, count: 1}]}]");
        fixture_call_named(f, "db", CALL(VALUE("ann")));
        fixture_set_time(f, 50000);
        assert_int_equal(fixture_call_named(f, "db", CALL(VALUE(values[i]))), SEN_PASS);
        fixture_set_time(f, i == 0 ? 200000 : 70000);
        force_eviction(f);
        assert_int_equal(fixture_call_named(f, "db", CALL(VALUE(values[i]))), SEN_BLOCK_PARAM);
    }
}

static void test_a_name_is_not_evicted_while_its_breaker_counts_failures(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
    fixture_load(f, "degrade: [{resource: d., regex: true, grade: errorCount, count: 5,\n"
                    "           timeWindow: 60, statIntervalMs: 60000}]");
    for (int i = 0; i < 9; i++) {
        sen_entry_t entry;
        assert_int_equal(sen_entry_named(f->engine, "db", 2, nullptr, &entry),
                         i <= 5 ? SEN_PASS : SEN_BLOCK_DEGRADE);
        sen_exit(&entry, SEN_FAILURE);
        fixture_advance_time(f, 3000);
        force_eviction(f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_idle_names_are_evicted_for_new_ones),
        FIXTURE_TEST(test_a_name_under_any_kind_of_rule_is_evicted_once_its_limiter_is_idle),
        FIXTURE_TEST(test_a_name_is_not_evicted_while_its_calls_are_blocked),
        FIXTURE_TEST(test_rules_are_enforced_however_many_names_came_before),
        FIXTURE_TEST(test_rules_are_enforced_however_many_origins_came_before),
        FIXTURE_TEST(test_an_origin_in_overflow_keeps_its_in_flight_count_when_capacity_frees_up),
        FIXTURE_TEST(test_a_child_inherits_the_origin_of_a_parent_in_overflow),
        FIXTURE_TEST(test_evicting_origins_loses_no_count_of_the_resource),
        FIXTURE_TEST(test_evicting_origins_loses_no_exit_of_a_breaker),
        FIXTURE_TEST(test_an_origin_keeps_the_passes_that_its_warm_up_has_not_read),
        FIXTURE_TEST(test_an_origin_keeps_its_count_under_an_entrance_in_overflow),
        FIXTURE_TEST(test_a_name_that_a_rule_references_is_never_evicted),
        FIXTURE_TEST(test_a_name_is_not_evicted_while_it_is_warm),
        FIXTURE_TEST(test_a_name_is_not_evicted_while_an_item_or_overflow_state_is_in_use),
        FIXTURE_TEST(test_a_name_is_not_evicted_while_its_breaker_counts_failures),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
