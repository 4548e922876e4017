/* Adding, updating, deleting and replacing rules through a source. */
#include "memory_store.h"

#define AT_REVISION(value) (&(sen_edit_options_t){ .revision = (value) })
#define IN_SOURCE(name) (&(sen_edit_options_t){ .source = (name) })

static struct store store;
static struct store second_store;

static void start_writable_source(const char *text)
{
    assert_created(start_memory_source(&store, text, OPTIONS(.writable = true)));
}

static int set_threshold(const char *resource, double count, const sen_edit_options_t *options)
{
    sen_rule_t rule = { .resource = resource, .count = count, .id = get_rule_id(resource) };
    return sen_rule_update(engine, &rule, options, &error);
}

/* Returns the revision of the first `count` active rules. */
static uint64_t get_revision(size_t count)
{
    sen_rules_t *rules = sen_rules_get(engine, nullptr, &error);
    uint64_t value = sen_rules_revision(sen_rules_array(rules), count, SEN_KIND_FLOW);
    sen_rules_free(rules);
    return value;
}

static void test_edit_that_cannot_be_stored_changes_nothing(void **)
{
    start_writable_source(ORDERS(1));
    store.is_full = true;
    assert_fails(set_threshold("orders", 2, nullptr), SEN_ERROR_IO, "full");
    assert_fails(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error), SEN_ERROR_IO,
                 "full");
    store.is_down = true;
    assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, nullptr, 0, nullptr, &error),
                 SEN_ERROR_IO, "down");
    assert_true(get_threshold("orders") == 1 && count_active_rules(engine) == 1);
}

static void test_invalid_edit_names_its_field_and_is_not_stored(void **)
{
    start_writable_source(ORDERS(1));
    assert_fails(set_threshold("orders", -2, nullptr), SEN_ERROR_INVALID, "count");
    assert_string_equal(error.field, "count");

    sen_rule_t duplicates[2] = { { .resource = "a", .count = 1, .id = get_rule_id("orders") } };
    duplicates[1] = duplicates[0];
    assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, duplicates, 2, nullptr, &error),
                 SEN_ERROR_INVALID, "two rules");
    duplicates[0].kind = SEN_KIND_FLOW;
    assert_fails(sen_rules_replace(engine, SEN_KIND_PARAM, duplicates, 1, nullptr, &error),
                 SEN_ERROR_INVALID, "not a param rule");
    assert_fails(sen_rule_delete(engine, SEN_KIND_ANY, 1, nullptr, &error), SEN_ERROR_INVALID,
                 "kind");
    assert_fails(sen_rule_delete(engine, SEN_KIND_FLOW, 5, nullptr, &error), SEN_ERROR_NOT_FOUND,
                 "id 5");
    assert_string_equal(store.text, ORDERS(1));
}

static void test_replace_keeps_known_ids_and_other_kinds(void **)
{
    start_writable_source("{\"flow\": [{\"resource\": \"orders\", \"count\": 1, \"id\": 4},"
                          "            {\"resource\": \"gone\", \"count\": 1, \"id\": 5}],"
                          " \"system\": [{\"qps\": 9}]}");
    sen_rule_t rules[] = { { .resource = "orders", .count = SEN_ZERO, .id = 4 },
                           { .resource = "search", .count = 3, .id = 6 } };

    assert_ok(sen_rules_replace(engine, SEN_KIND_FLOW, rules, 2, nullptr, &error));
    assert_true(get_threshold("orders") == 0 && get_rule_id("orders") == 4);
    assert_true(get_rule_id("search") > 6 && get_rule_id("search") < (1LL << 53));
    assert_true(get_threshold("gone") == -1 && count_active_rules(engine) == 3);
}

static void test_stale_revision_is_a_conflict(void **)
{
    start_writable_source(ORDERS(1));
    uint64_t listed_revision = get_revision(1);

    assert_ok(
        sen_rule_add(engine, RULE("search", 1), AT_REVISION(listed_revision), nullptr, &error));
    assert_fails(
        sen_rule_add(engine, RULE("late", 1), AT_REVISION(listed_revision), nullptr, &error),
        SEN_ERROR_CONFLICT, "changed");
    assert_fails(set_threshold("search", 2, AT_REVISION(listed_revision)), SEN_ERROR_CONFLICT,
                 "changed");
    /* `listed_revision` is still the revision of the rule "orders" alone. */
    assert_ok(set_threshold("orders", 2, AT_REVISION(listed_revision)));
    assert_fails(set_threshold("orders", 3, AT_REVISION(listed_revision)), SEN_ERROR_CONFLICT,
                 "changed");
    assert_ok(set_threshold("orders", 4, AT_REVISION(get_revision(2))));
}

static void test_unseen_change_is_never_overwritten(void **)
{
    start_writable_source(ORDERS(1));

    set_store_text(&store, ORDERS(2));
    assert_fails(set_threshold("orders", 9, nullptr), SEN_ERROR_CONFLICT, "changed");
    assert_true(get_threshold("orders") == 2);

    store.competing_text = ORDERS(3);
    assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, nullptr, 0, nullptr, &error),
                 SEN_ERROR_CONFLICT, "changed");

    store.competing_text = ORDERS(4);
    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    assert_true(get_threshold("orders") == 4 && get_threshold("search") == 1);

    set_store_text(&store, ORDERS(-5));
    assert_fails(set_threshold("search", 9, nullptr), SEN_ERROR_CONFLICT, "invalid");
    assert_string_equal(store.text, ORDERS(-5));
}

static void test_edit_restores_a_missing_document(void **)
{
    start_writable_source(ORDERS(1));
    store.is_missing = true;
    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    assert_true(strstr(store.text, "orders") && strstr(store.text, "search"));
}

static void test_edit_of_a_read_only_rule_names_its_source(void **)
{
    sen_rule_t fixed = { .resource = "fixed", .count = 1, .id = 3 };

    assert_ok(sen_rules_load(engine, &fixed, 1, &error));
    assert_fails(sen_rule_add(engine, &fixed, nullptr, nullptr, &error), SEN_ERROR_READ_ONLY,
                 "no writable source");
    start_writable_source("[]");
    assert_created(start_memory_source(&second_store, ORDERS(1), OPTIONS(.name = "baseline")));

    assert_fails(set_threshold("fixed", 2, nullptr), SEN_ERROR_READ_ONLY, "code");
    assert_fails(set_threshold("orders", 2, nullptr), SEN_ERROR_READ_ONLY, "baseline");
    assert_fails(set_threshold("fixed", 2, IN_SOURCE("code")), SEN_ERROR_READ_ONLY, "code");
    assert_fails(set_threshold("orders", 2, IN_SOURCE("typo")), SEN_ERROR_NOT_FOUND, "typo");
}

static void test_add_uses_the_write_target_and_update_the_owning_source(void **)
{
    start_writable_source(ORDERS(1));
    assert_created(start_memory_source(
        &second_store, "[]", OPTIONS(.name = "flows", .kind = SEN_KIND_FLOW, .writable = true)));

    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    assert_ok(
        sen_rule_add(engine, &(sen_rule_t){ SEN_KIND_SYSTEM, .qps = 5 }, nullptr, nullptr, &error));
    assert_ok(set_threshold("orders", 77, nullptr));
    assert_true(second_store.text[0] == '[' && strstr(second_store.text, "search") &&
                !strstr(second_store.text, "orders"));
    assert_true(strstr(store.text, "qps") && strstr(store.text, "\"count\": 77"));
}

static void test_id_in_two_sources_is_a_conflict(void **)
{
    start_writable_source(ORDERS(1));
    assert_created(start_memory_source(&second_store, ORDERS(2), OPTIONS(.name = "baseline")));

    assert_fails(sen_rule_delete(engine, SEN_KIND_FLOW, get_rule_id("orders"), nullptr, &error),
                 SEN_ERROR_CONFLICT, "both memory and baseline");
    assert_int_equal(count_active_rules(engine), 2);
    assert_ok(
        sen_rule_delete(engine, SEN_KIND_FLOW, get_rule_id("orders"), IN_SOURCE("memory"), &error));
    assert_true(get_threshold("orders") == 2);
}

static void test_several_kinds_are_replaced_atomically(void **)
{
    const sen_rule_t rules[] = { { SEN_KIND_SYSTEM, .qps = 5 }, { .resource = "a", .count = 3 } };
    const uint32_t kinds = 1U << SEN_KIND_FLOW | 1U << SEN_KIND_SYSTEM;
    sen_engine_stats_t stats;

    start_writable_source(ORDERS(1));
    assert_fails(sen_rules_replace_kinds(engine, kinds, rules, 2, AT_REVISION(1), &error),
                 SEN_ERROR_CONFLICT, "changed");
    assert_string_equal(store.text, ORDERS(1));
    assert_ok(
        sen_rules_replace_kinds(engine, kinds, rules, 2, AT_REVISION(get_revision(1)), &error));
    assert_true(get_threshold("a") == 3 && count_active_rules(engine) == 2);
    sen_engine_stats(engine, &stats);
    assert_int_equal(stats.loads, 2);
}

static void test_patterns_that_could_not_be_read_back_are_not_stored(void **)
{
    enum { RULE_COUNT = 4000 };
    sen_rule_t *rules = calloc(RULE_COUNT, sizeof *rules);
    assert_non_null(rules);
    for (size_t i = 0; i < RULE_COUNT; i++)
        rules[i] = (sen_rule_t){ .resource = "([a-z]b){1200}", .regex = true, .count = 1 };
    start_writable_source("");
    assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, rules, RULE_COUNT, nullptr, &error),
                 SEN_ERROR_LIMIT, "128 MiB");
    assert_string_equal(store.text, "");
    free(rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_edit_that_cannot_be_stored_changes_nothing),
        TEST(test_invalid_edit_names_its_field_and_is_not_stored),
        TEST(test_replace_keeps_known_ids_and_other_kinds),
        TEST(test_stale_revision_is_a_conflict),
        TEST(test_unseen_change_is_never_overwritten),
        TEST(test_edit_restores_a_missing_document),
        TEST(test_edit_of_a_read_only_rule_names_its_source),
        TEST(test_add_uses_the_write_target_and_update_the_owning_source),
        TEST(test_id_in_two_sources_is_a_conflict),
        TEST(test_several_kinds_are_replaced_atomically),
        TEST(test_patterns_that_could_not_be_read_back_are_not_stored),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
