/* Invalid arguments produce an error or a safe result, and change nothing. */
#include "fixture.h"

static void assert_invalid(int status, const sen_error_t *error, const char *substring)
{
    assert_int_equal(status, -1);
    assert_int_equal(error->code, SEN_ERROR_INVALID);
    assert_contains(error->message, substring);
}

static void test_a_load_with_an_invalid_argument_keeps_the_active_rules(void **state)
{
    struct fixture *f = *state;
    sen_engine_t *engine = f->engine;
    const sen_load_options_t same_source = { .source = "text" };
    const sen_load_options_t invalid_kind_options = { .kind = (sen_kind_t)99 };
    const sen_rule_t invalid_kind_rule = { .kind = (sen_kind_t)99, .resource = "db", .count = 1 };
    fixture_load(f, "flow: [{resource: db, count: 0}]");

    sen_error_t error;
    assert_invalid(sen_rules_load_file_with(engine, nullptr, &same_source, &error), &error, "file");
    assert_invalid(sen_rules_load_text(engine, "[]", 2, (sen_format_t)99, &error), &error,
                   "format");
    assert_invalid(
        sen_rules_load_text_with(engine, "[]", 2, SEN_JSON, &invalid_kind_options, &error), &error,
        "kind");
    assert_invalid(sen_rules_load_with(engine, nullptr, 1, &same_source, &error), &error, "NULL");
    assert_invalid(sen_rules_load_with(engine, &invalid_kind_rule, 1, &same_source, &error), &error,
                   "kind");
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
}

static void test_a_switch_or_a_slot_needs_a_valid_position(void **state)
{
    struct fixture *f = *state;
    sen_error_t error;
    assert_invalid(sen_switch_set(f->engine, "a", (sen_switch_t)99, &error), &error, "position");
    assert_int_equal(sen_switch_get(f->engine, "a"), SEN_SWITCH_DEFAULT);
    assert_int_equal(sen_switch_get(f->engine, nullptr), SEN_SWITCH_DEFAULT);
    assert_invalid(sen_slot_add(f->engine, &(sen_slot_t){ .place = (sen_place_t)99 }, &error),
                   &error, "place");
}

static void test_values_that_are_out_of_range_still_have_a_name(void **)
{
    assert_string_equal(sen_verdict_name((sen_verdict_t)99), "unknown");
    assert_string_equal(sen_breaker_state_name((sen_breaker_state_t)99), "unknown");
}

static void test_a_null_name_is_treated_as_empty(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: 'x?', regex: true, count: 0}]");
    sen_entry_t entry;
    assert_int_equal(sen_entry_named(f->engine, nullptr, 5, nullptr, &entry), SEN_BLOCK_FLOW);
    assert_null(sen_resource(f->engine, nullptr));
    assert_null(sen_resource(nullptr, "db"));
}

static void test_a_call_with_a_null_resource_is_blocked(void **)
{
    sen_entry_t entry;
    assert_int_equal(sen_entry(nullptr, nullptr, &entry), SEN_BLOCK_SYSTEM);
    assert_int_equal(entry.retry_after_ms, SEN_RETRY_NEVER);
    sen_exit(&entry, SEN_SUCCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_load_with_an_invalid_argument_keeps_the_active_rules),
        FIXTURE_TEST(test_a_switch_or_a_slot_needs_a_valid_position),
        FIXTURE_TEST(test_values_that_are_out_of_range_still_have_a_name),
        FIXTURE_TEST(test_a_null_name_is_treated_as_empty),
        FIXTURE_TEST(test_a_call_with_a_null_resource_is_blocked),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
