/* Runtime switches and sen_engine_set_enabled, which change verdicts without a reload. */
#include "fixture.h"

static void set_switch(struct fixture *f, const char *key, sen_switch_t position)
{
    assert_int_equal(sen_switch_set(f->engine, key, position, nullptr), 0);
}

static void test_a_switch_turns_any_kind_of_rule_off_and_on_at_once(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 0",
        "flow: [{resource: db, count: 0, grade: concurrency",
        "flow: [{resource: d., regex: true, count: 0, limitApp: other",
        "param: [{resource: db, paramIdx: 0, count: 0",
        "system: [{qps: 0",
        "authority: [{resource: db, limitApp: web",
    };
    const sen_call_t *call = CALL(.inbound = true, VALUE("ann"));
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s, runtimeKey: guard}]", rules[i]);
        assert_int_equal(fixture_count_passes(f, "db", call, 300), 0);
        set_switch(f, "guard", SEN_SWITCH_OFF);
        assert_int_equal(fixture_count_passes(f, "db", call, 300), 300);
        set_switch(f, "guard", SEN_SWITCH_DEFAULT);
        assert_int_equal(fixture_count_passes(f, "db", call, 300), 0);
    }
}

static void test_a_switch_applies_to_rules_that_load_later(void **state)
{
    struct fixture *f = *state;
    static const char rules[] = "flow:\n"
                                "- {resource: db, count: 0, runtimeKey: a, runtimeOff: true}\n"
                                "- {resource: cache, count: 0, runtimeKey: b, runtimeOff: true}";
    set_switch(f, "a", SEN_SWITCH_ON);
    fixture_load(f, rules);
    fixture_load(f, "flow: []");
    fixture_load(f, rules);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_call(f, "cache", nullptr), SEN_PASS);
    assert_int_equal(sen_switch_get(f->engine, "a"), SEN_SWITCH_ON);
    assert_int_equal(sen_switch_get(f->engine, "unknown"), SEN_SWITCH_DEFAULT);
}

static void test_a_disabled_rule_consumes_no_token_and_counts_no_failure(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, runtimeKey: guard,\n"
                    "        tokenBucket: {maxTokens: 5, fillInterval: 1s}}]\n"
                    "degrade: [{resource: db, runtimeKey: guard, grade: errorCount, count: 0,\n"
                    "           timeWindow: 1}]");
    fixture_count_passes(f, "db", nullptr, 2);
    set_switch(f, "guard", SEN_SWITCH_OFF);
    for (int i = 0; i < 100; i++)
        assert_int_equal(fixture_call_with_failure(f, "db", nullptr), SEN_PASS);
    assert_int_equal(fixture_get_stats(f, "db").rate_limited, 0);
    set_switch(f, "guard", SEN_SWITCH_ON);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 3);
}

static void test_a_disabled_rule_counts_no_call_of_its_related_resource(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: read, count: 5, statIntervalMs: 60000, runtimeKey: guard,\n"
                    "        strategy: relate, refResource: write}]");
    set_switch(f, "guard", SEN_SWITCH_OFF);
    fixture_count_passes(f, "write", nullptr, 100);
    set_switch(f, "guard", SEN_SWITCH_ON);
    assert_int_equal(fixture_call(f, "read", nullptr), SEN_PASS);
    fixture_count_passes(f, "write", nullptr, 5);
    assert_int_equal(fixture_call(f, "read", nullptr), SEN_BLOCK_FLOW);
}

static void test_a_disabled_allow_list_does_not_bypass_another(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "authority: [{resource: db, limitApp: web},\n"
                    "            {resource: db, limitApp: partner, runtimeKey: partners}]");
    assert_int_equal(fixture_count_passes(f, "db", CALL(.origin = "partner"), 100), 100);
    set_switch(f, "partners", SEN_SWITCH_OFF);
    assert_int_equal(fixture_call(f, "db", CALL(.origin = "partner")), SEN_BLOCK_AUTHORITY);
}

static void record_switch(void *user, const char *key, sen_switch_t position)
{
    ((int *)user)[key[0] - 'a'] += 1 + (int)position;
}

static void test_switches_are_listed_once_set_or_referenced_by_a_rule(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 1, runtimeKey: a},\n"
                    "       {resource: cache, count: 1, runtimeKey: a}]");
    set_switch(f, "b", SEN_SWITCH_OFF);
    int position_sums[2] = { 0 };
    assert_int_equal(sen_switch_each(f->engine, record_switch, position_sums), 0);
    assert_int_equal(position_sums[0], 1 + SEN_SWITCH_DEFAULT);
    assert_int_equal(position_sums[1], 1 + SEN_SWITCH_OFF);
}

static void test_switch_keys_are_bounded_in_length_and_number(void **state)
{
    struct fixture *f = *state;
    char key[SEN_NAME_MAX + 2] = "";
    assert_int_equal(sen_switch_set(f->engine, key, SEN_SWITCH_ON, nullptr), -1);
    memset(key, 'k', SEN_NAME_MAX + 1);
    assert_int_equal(sen_switch_set(f->engine, key, SEN_SWITCH_ON, nullptr), -1);
    for (int i = 0; i < 100000; i++) {
        (void)snprintf(key, sizeof key, "%d", i);
        set_switch(f, key, SEN_SWITCH_ON);
    }
    sen_error_t error;
    assert_int_equal(sen_switch_set(f->engine, "one more", SEN_SWITCH_ON, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_LIMIT);
    set_switch(f, "7", SEN_SWITCH_OFF);
}

static void test_a_disabled_engine_counts_calls_but_neither_blocks_nor_delays_them(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 100},\n"
                    "       {resource: queue, count: 5, controlBehavior: pacing}]\n"
                    "authority: [{resource: vault, limitApp: web}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 300), 100);
    sen_engine_set_enabled(f->engine, false);
    assert_false(sen_engine_enabled(f->engine));
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 300), 300);
    assert_int_equal(fixture_count_passes(f, "vault", nullptr, 300), 300);
    fixture_count_passes(f, "queue", nullptr, 300);
    assert_int_equal(fixture_get_stats(f, "queue").completions, 300);

    sen_engine_set_enabled(f->engine, true);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 300), 0);
    assert_int_equal(fixture_count_passes(f, "vault", nullptr, 300), 0);
    assert_int_equal(fixture_get_stats(f, "db").passes, 400);
}

static void test_two_engines_share_nothing(void **state)
{
    struct fixture *f = *state;
    struct fixture *other = fixture_new(&(sen_config_t){ .app = "other" });
    static const char rules[] = "flow: [{resource: db, count: %d, runtimeKey: guard}]";
    fixture_load(f, rules, 300);
    fixture_load(other, rules, 500);
    uint64_t pass_counts[2] = { 0 };
    for (int i = 0; i < 100; i++) {
        pass_counts[0] += fixture_count_passes(f, "db", nullptr, 10);
        pass_counts[1] += fixture_count_passes(other, "db", nullptr, 10);
    }
    assert_int_equal(pass_counts[0], 300);
    assert_int_equal(pass_counts[1], 500);

    set_switch(other, "guard", SEN_SWITCH_OFF);
    sen_engine_set_enabled(other->engine, false);
    assert_string_equal(sen_engine_config(other->engine)->app, "other");
    fixture_free(other);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_get_stats(f, "db").passes, 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_switch_turns_any_kind_of_rule_off_and_on_at_once),
        FIXTURE_TEST(test_a_switch_applies_to_rules_that_load_later),
        FIXTURE_TEST(test_a_disabled_rule_consumes_no_token_and_counts_no_failure),
        FIXTURE_TEST(test_a_disabled_rule_counts_no_call_of_its_related_resource),
        FIXTURE_TEST(test_a_disabled_allow_list_does_not_bypass_another),
        FIXTURE_TEST(test_switches_are_listed_once_set_or_referenced_by_a_rule),
        FIXTURE_TEST(test_switch_keys_are_bounded_in_length_and_number),
        FIXTURE_TEST(test_a_disabled_engine_counts_calls_but_neither_blocks_nor_delays_them),
        FIXTURE_TEST(test_two_engines_share_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
