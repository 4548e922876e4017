/*
 * With pattern rules, untrusted input creates resources. Their total state is bounded, and the
 * engine recovers after high-cardinality input.
 */
#include "fixture.h"

#include "support/heap.h"
#include "support/sanitizer.h"

/* Rules that allow each key of each resource two calls a minute. */
static const char *const two_calls_per_key[] = {
    "param: [{resource: 'n.*', regex: true, paramIdx: 0, count: 2, durationInSec: 60}]",
    "flow: [{resource: 'n.*', regex: true, limitApp: other, count: 2, statIntervalMs: 60000}]",
};

/* Calls the resource numbered `name`, with `key` as both the origin and the argument. */
static uint64_t count_passes(struct fixture *f, unsigned name, unsigned key, unsigned attempt_count)
{
    char resource[16];
    char text[16];
    snprintf(resource, sizeof resource, "n%u", name);
    snprintf(text, sizeof text, "k%u", key);
    uint64_t pass_count = 0;
    while (attempt_count-- > 0)
        pass_count +=
            fixture_call_named(f, resource, CALL(.origin = text, VALUE(text))) == SEN_PASS;
    return pass_count;
}

static void test_the_values_under_patterns_share_one_limit(void **state)
{
    for (size_t i = 0; i < LENGTH(two_calls_per_key); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 100 });
        fixture_load(f, "%s", two_calls_per_key[i]);
        for (unsigned call = 0; call < 50 * 50; call++)
            count_passes(f, call / 50, call % 50, 1);
        /* The pool holds twice max_values, and each resource has four more entries. */
        assert_int_equal(fixture_get_engine_stats(f).overflows, 50 * 50 - 2 * 100 - 50 * 4);
        for (unsigned call = 0; call < 50 * 50; call++)
            assert_in_range(count_passes(f, call / 50, call % 50, 3), 0, 1);
    }
}

static void test_many_values_on_one_resource_leave_capacity_for_others(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 100 });
    fixture_load(f, "%s", two_calls_per_key[0]);
    for (unsigned key = 0; key < 1000; key++)
        count_passes(f, 0, key, 1);
    for (unsigned key = 0; key < 100; key++)
        assert_int_equal(count_passes(f, 1, key, 3), 2);
    assert_int_equal(fixture_get_engine_stats(f).overflows, 900);
}

static void test_idle_values_of_one_resource_are_evicted_for_another(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 100 });
    fixture_load(f, "%s", two_calls_per_key[0]);
    for (unsigned name = 0; name < 3; name++) {
        for (unsigned key = 0; key < 100; key++)
            assert_int_equal(count_passes(f, name, key, 3), 2);
        fixture_advance_time(f, 61000);
    }
    assert_int_equal(fixture_get_engine_stats(f).overflows, 0);
    assert_in_range(fixture_get_engine_stats(f).evictions, 300 - 2 * 100 - 3 * 4, 100);
}

static void test_the_values_of_a_removed_pattern_leave_the_pool(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 100 });
    for (unsigned round = 0; round < 3; round++) {
        fixture_load(f, "%s", two_calls_per_key[0]);
        for (unsigned call = 0; call < 200; call++)
            assert_int_equal(count_passes(f, call / 100, call % 100, 3), 2);
        fixture_load(f, "param: []");
    }
    assert_int_equal(fixture_get_engine_stats(f).overflows, 0);
}

static void test_origins_in_overflow_are_sharded_for_only_512_resources(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_routes = 1 });
    fixture_load(f, "flow: [{resource: 'n.*', regex: true, limitApp: other, count: 2}]");
    for (unsigned name = 0; name < 512; name++)
        count_passes(f, name, 0, 1);
    count_passes(f, 0, 1, 1);
    const uint64_t routes = fixture_get_engine_stats(f).routes;
    uint64_t pass_count = 0;
    for (unsigned key = 0; key < 200; key++)
        pass_count += count_passes(f, 512, key, 3);
    assert_int_equal(pass_count, 2);
    assert_int_equal(fixture_get_engine_stats(f).routes, routes + 1);
}

static void test_busy_values_of_many_resources_take_little_memory(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{resource: 'n.*', regex: true, paramIdx: 0, count: 5000}]");
    for (unsigned name = 0; name < 1024; name++)
        count_passes(f, name, 0, 20);
    const size_t before = get_heap_bytes();
    for (unsigned name = 1024; name < 2024; name++)
        assert_int_equal(count_passes(f, name, 0, 20), 20);
    assert_in_range(get_heap_bytes() - before, 0, 1000 * 3000);
}

static void test_a_name_with_a_new_combination_of_patterns_is_blocked_past_the_cap(void **state)
{
    if (has_sanitizer())
        skip(); /* too slow under a sanitizer */
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
    char rules[1024] = "flow:\n";
    for (int bit = 0; bit < 16; bit++)
        snprintf(rules + strlen(rules), sizeof rules - strlen(rules),
                 "- {resource: '.{%d}1.*', regex: true, count: 9}\n", bit);
    fixture_load(f, "%s", rules);
    for (unsigned pattern_mask = 1; pattern_mask < 33000; pattern_mask++) {
        char name[17] = "";
        for (int bit = 0; bit < 16; bit++)
            name[bit] = pattern_mask >> bit & 1 ? '1' : '0';
        assert_int_equal(fixture_call_named(f, name, nullptr),
                         pattern_mask <= 1 + 32768 ? SEN_PASS : SEN_BLOCK_SYSTEM);
    }
    fixture_advance_time(f, 3000);
    assert_int_equal(fixture_call_named(f, "1111111111111111", nullptr), SEN_PASS);
}

/* Rules that allow each name one call at a time, whose state expires within ten seconds. */
static const char *const one_call_per_name[] = {
    "flow: [{resource: 'n.*', regex: true, count: 1}]",
    "flow: [{resource: 'n.*', regex: true, count: 1, statIntervalMs: 6000}]",
    "flow: [{resource: 'n.*', regex: true, count: 0.2}]",
    "param: [{resource: 'n.*', regex: true, paramIdx: 0, count: 1, durationInSec: 4}]",
    ("flow: [{resource: 'n.*', regex: true, count: 1}]\n"
     "degrade: [{resource: 'n.*', regex: true, grade: errorCount, count: 5, timeWindow: 1}]"),
};

static void test_new_names_leave_overflow_after_a_burst_of_names(void **state)
{
    for (size_t i = 0; i < LENGTH(one_call_per_name); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 8000 });
        fixture_load(f, "%s", one_call_per_name[i]);
        unsigned name = 0;
        while (name < 10000)
            count_passes(f, name++, 0, 1);

        /* Enough new names to keep every overflow resource in use, if they all overflowed. */
        uint64_t overflows = 0;
        for (unsigned ms = 0; ms < 16000; ms += 2) {
            overflows = ms == 15000 ? fixture_get_engine_stats(f).overflows : overflows;
            fixture_set_time(f, ms);
            count_passes(f, name++, 0, 1);
        }
        assert_in_range(fixture_get_engine_stats(f).overflows - overflows, 0, 100);
    }
}

static void test_a_name_stays_in_overflow_until_its_call_expires(void **state)
{
    static const uint64_t expiry_ms[] = { 1000, 6000, 5000, 4001 };
    for (size_t i = 0; i < LENGTH(expiry_ms); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
        fixture_load(f, "%s", one_call_per_name[i]);
        sen_entry_t pinning_entry;
        assert_int_equal(sen_entry_named(f->engine, "x", 1, nullptr, &pinning_entry), SEN_PASS);
        fixture_set_time(f, 60000);
        assert_int_equal(count_passes(f, 1, 0, 2), 1);
        sen_exit(&pinning_entry, SEN_SUCCESS);
        fixture_advance_time(f, expiry_ms[i] - 1);
        assert_int_equal(count_passes(f, 1, 0, 1), 0);
    }
}

static void test_names_that_rules_no_longer_reference_count_against_the_limit(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 10 });
    for (unsigned version = 0; version < 300; version++)
        fixture_load(f, "flow: [{resource: r%u, count: 1}]", version);
    assert_int_equal(fixture_get_engine_stats(f).resources, 10 + 1);
    assert_int_equal(fixture_count_passes(f, "r299", nullptr, 3), 1);
}

static void test_a_name_stays_in_overflow_until_its_limiter_is_idle(void **state)
{
    static const struct {
        const char *rule;
        uint64_t later_ms, later_pass_count;
    } cases[] = {
        { "count: 30, statIntervalMs: 60000", 59999, 0 },
        { "count: 1, controlBehavior: pacing, maxQueueingTimeMs: 29000", 10000, 10 },
        { "tokenBucket: {maxTokens: 30, fillInterval: 1s}", 10000, 10 },
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
        fixture_load(f, "flow: [{resource: /.*, regex: true, %s}]", cases[i].rule);
        sen_entry_t pinning_entry;
        assert_int_equal(sen_entry_named(f->engine, "x", 1, nullptr, &pinning_entry), SEN_PASS);
        fixture_count_named_passes(f, "/name", 2);
        fixture_set_time(f, 600000);
        assert_int_equal(fixture_count_named_passes(f, "/name", 99), 30);
        sen_exit(&pinning_entry, SEN_SUCCESS);
        fixture_advance_time(f, cases[i].later_ms);
        assert_int_equal(fixture_count_named_passes(f, "/name", 99), cases[i].later_pass_count);
    }
}

static void test_an_item_has_its_own_state_however_full_the_pool_is(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 10 });
    fixture_load(f, "param: [{resource: '[0-9]', regex: true, paramIdx: 0, count: 1,\n"
                    "         paramFlowItemList: [{object: vip, count: 50}]}]");
    for (int i = 0; i < 100; i++) {
        const char name[] = { (char)('0' + i / 10), '\0' };
        const char *value = fixture_format_name("user", i);
        fixture_call(f, name, CALL(VALUE(value)));
    }
    const uint64_t overflows = fixture_get_engine_stats(f).overflows;
    assert_true(overflows > 0);
    assert_int_equal(fixture_count_passes(f, "9", CALL(VALUE("vip")), 99), 50);
    assert_int_equal(fixture_get_engine_stats(f).overflows, overflows);
}

static void
test_a_name_keeps_its_queue_position_in_overflow_when_a_reload_shortens_the_queue(void **state)
{
    static const char paced_rules[] = "flow: [{resource: 'n.*', regex: true, count: 1, "
                                      "controlBehavior: pacing, maxQueueingTimeMs: %d}]";
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_resources = 1 });
    fixture_load(f, paced_rules, 20000);
    assert_int_equal(fixture_call_named(f, "x", nullptr), SEN_PASS);
    assert_int_equal(count_passes(f, 1, 0, 30), 21);
    fixture_load(f, paced_rules, 0);
    fixture_set_time(f, 20999);
    assert_int_equal(count_passes(f, 1, 0, 1), 0);
}

static void test_repeated_bursts_of_names_do_not_grow_the_tables(void **state)
{
    struct fixture *f =
        fixture_recreate(state, &(sen_config_t){ .max_resources = 10, .max_routes = 10 });
    fixture_load(f, "flow: [{resource: 'n.*', regex: true, count: 1}]");
    for (unsigned name = 0; name < 30 * 3000; name++) {
        fixture_set_time(f, 3000 * (uint64_t)(name / 3000));
        count_passes(f, name, name, 1);
    }
    /* The caps, their allowed excess, and the overflow resources of one burst. */
    assert_in_range(fixture_get_engine_stats(f).resources, 0, 10 + 1024 + 256);
    assert_in_range(fixture_get_engine_stats(f).routes, 0, 2 * (10 + 1024) + 256);
}

static void test_two_rules_of_one_call_do_not_evict_each_others_values(void **state)
{
    struct fixture *f =
        fixture_recreate(state, &(sen_config_t){ .max_resources = 4, .max_values = 20 });
    fixture_load(f, "flow: [{resource: 'n.*', regex: true, limitApp: other,\n"
                    "        tokenBucket: {maxTokens: 1, fillInterval: 1s}}]\n"
                    "param: [{resource: 'n.*', regex: true, paramIdx: 0, count: 1}]");
    for (unsigned call = 0; call < 20000; call++) {
        const uint64_t before = fixture_get_engine_stats(f).evictions;
        count_passes(f, call % 3, call, 1);
        assert_in_range(fixture_get_engine_stats(f).evictions - before, 0, 8);
        fixture_advance_time(f, 10);
    }
}

static void test_idle_values_of_one_rule_are_evicted_for_another_rule_of_the_resource(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 100 });
    fixture_load(f, "param: [{resource: 'n.*', regex: true, paramIdx: 0, count: 1},\n"
                    "        {resource: 'n.*', regex: true, paramIdx: 1, count: 1},\n"
                    "        {resource: 'n.*', regex: true, paramIdx: 2, count: 1}]");
    for (unsigned key = 0; key < 150; key++) {
        const sen_arg_t value = { &key, sizeof key };
        fixture_set_time(f, key < 100 ? 0 : 60000);
        const sen_call_t *call =
            CALL(.args = (sen_arg_t[]){ value, value, value }, .arg_count = key < 100 ? 2 : 3);
        assert_int_equal(fixture_call_named(f, "n", call), SEN_PASS);
    }
    assert_int_equal(fixture_get_engine_stats(f).overflows, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_idle_values_of_one_rule_are_evicted_for_another_rule_of_the_resource),
        FIXTURE_TEST(test_the_values_under_patterns_share_one_limit),
        FIXTURE_TEST(test_many_values_on_one_resource_leave_capacity_for_others),
        FIXTURE_TEST(test_idle_values_of_one_resource_are_evicted_for_another),
        FIXTURE_TEST(test_the_values_of_a_removed_pattern_leave_the_pool),
        FIXTURE_TEST(test_origins_in_overflow_are_sharded_for_only_512_resources),
        FIXTURE_TEST(test_busy_values_of_many_resources_take_little_memory),
        FIXTURE_TEST(test_a_name_with_a_new_combination_of_patterns_is_blocked_past_the_cap),
        FIXTURE_TEST(test_repeated_bursts_of_names_do_not_grow_the_tables),
        FIXTURE_TEST(test_new_names_leave_overflow_after_a_burst_of_names),
        FIXTURE_TEST(test_a_name_stays_in_overflow_until_its_call_expires),
        FIXTURE_TEST(
            test_a_name_keeps_its_queue_position_in_overflow_when_a_reload_shortens_the_queue),
        FIXTURE_TEST(test_names_that_rules_no_longer_reference_count_against_the_limit),
        FIXTURE_TEST(test_two_rules_of_one_call_do_not_evict_each_others_values),
        FIXTURE_TEST(test_a_name_stays_in_overflow_until_its_limiter_is_idle),
        FIXTURE_TEST(test_an_item_has_its_own_state_however_full_the_pool_is),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
