/* Loading rules: sources, atomic loads, and reading the active rules back. */
#include "fixture.h"

/* Asserts that `rules`, each formatted as "source:resource;", equal `expected`. Frees `rules`. */
static void assert_rules(sen_rules_t *rules, const char *expected)
{
    assert_non_null(rules);
    char text[256] = "";
    for (size_t i = 0; i < sen_rules_count(rules); i++) {
        const sen_rule_t *rule = &sen_rules_array(rules)[i];
        (void)snprintf(text + strlen(text), 64, "%s:%s;", rule->source,
                       rule->resource ? rule->resource : "");
    }
    sen_rules_free(rules);
    assert_string_equal(text, expected);
}

static void load_source(struct fixture *f, const char *source, const char *yaml)
{
    assert_int_equal(fixture_load_from(f, source, yaml, nullptr), 0);
}

static void test_a_load_replaces_only_the_rules_of_its_source(void **state)
{
    struct fixture *f = *state;
    load_source(f, "base", "flow: [{resource: db, count: 9}, {resource: old, count: 0}]");
    load_source(f, "ops", "flow: [{resource: db, count: 3}]");
    load_source(f, "base", "flow: [{resource: db, count: 5}, {resource: new, count: 0}]");
    assert_rules(sen_rules_get(f->engine, nullptr, nullptr), "base:db;base:new;ops:db;");
    assert_rules(sen_rules_get(f->engine, "ops", nullptr), "ops:db;");
    assert_rules(sen_rules_get(f->engine, "unknown", nullptr), "");
    assert_int_equal(fixture_call(f, "old", nullptr), SEN_PASS);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 3);

    load_source(f, "ops", "flow: []");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 2);
}

static void test_one_invalid_rule_rejects_the_whole_load(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 3}]");
    fixture_call(f, "db", nullptr);
    static const char *const documents[] = {
        "flow:\n- {resource: cache, count: 0}\n- {resource: db}",
        "flow: [{resource: cache, count: 0}]\n\ndegrade: [{resource: db, count: 1}]",
        "flow:\n- {resource: cache, count: 0}\n- {resource: '(', regex: true, count: 1}",
    };
    for (size_t i = 0; i < LENGTH(documents); i++) {
        sen_error_t error;
        assert_int_equal(fixture_load_from(f, nullptr, documents[i], &error), -1);
        assert_int_equal(error.code, SEN_ERROR_INVALID);
        assert_int_equal(error.line, 3);
    }
    assert_int_equal(fixture_load_from(f, nullptr, "", nullptr), -1);
    assert_rules(sen_rules_get(f->engine, nullptr, nullptr), "text:db;");
    assert_int_equal(fixture_call(f, "cache", nullptr), SEN_PASS);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 2);
}

static void test_rules_from_structs_are_copied_checked_and_cleared(void **state)
{
    struct fixture *f = *state;
    char name[] = "db";
    sen_rule_t rules[] = { { .resource = name, .count = 2 },
                           { .resource = "closed", .count = SEN_ZERO },
                           { .resource = "no count" } };
    assert_int_equal(sen_rules_load(f->engine, rules, 2, nullptr), 0);
    assert_int_equal(sen_rules_load(f->engine, rules, 3, nullptr), -1);
    name[0] = 'x';
    assert_rules(sen_rules_get(f->engine, "code", nullptr), "code:db;code:closed;");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 2);
    assert_int_equal(fixture_call(f, "closed", nullptr), SEN_BLOCK_FLOW);

    assert_int_equal(sen_rules_load(f->engine, nullptr, 0, nullptr), 0);
    assert_int_equal(fixture_call(f, "closed", nullptr), SEN_PASS);
}

static void test_rules_that_match_no_resource_are_listed(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {resource: declared, count: 1}\n"
                    "- {resource: called, count: 0}\n"
                    "- {resource: odrers, count: 1}\n"
                    "- {resource: api/.*, regex: true, count: 1}\n"
                    "- {resource: od.*, regex: true, count: 1}\n"
                    "system: [{qps: 5}]");
    sen_resource(f->engine, "declared");
    fixture_call_named(f, "called", nullptr);
    fixture_call_named(f, "api/users", nullptr);
    assert_rules(sen_rules_unmatched(f->engine, nullptr), "text:odrers;text:od.*;");
}

static void copy_log_message(void *buffer, sen_log_level_t, const char *message)
{
    (void)snprintf(buffer, 256, "%s", message);
}

static void test_each_load_is_logged(void **state)
{
    static char message[256];
    struct fixture *f =
        fixture_recreate(state, &(sen_config_t){ .log = copy_log_message, .log_user = message });
    load_source(f, "ops", "flow: [{resource: db, count: 3}]");
    assert_string_equal(message, "ops: 1 rule active");
    load_source(f, "ops", "flow: []");
    assert_string_equal(message, "ops: 0 rules active");
    assert_int_equal(fixture_load_from(f, "ops", "flow: [{count: 3}]", nullptr), -1);
    assert_non_null(strstr(message, "the rules are unchanged: "));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_load_replaces_only_the_rules_of_its_source),
        FIXTURE_TEST(test_one_invalid_rule_rejects_the_whole_load),
        FIXTURE_TEST(test_rules_from_structs_are_copied_checked_and_cleared),
        FIXTURE_TEST(test_rules_that_match_no_resource_are_listed),
        FIXTURE_TEST(test_each_load_is_logged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
