/* Behaviour that all sources share, tested with a custom one. */
#include "memory_store.h"

static struct store store;
static struct store second_store;

static void test_change_applies_to_the_next_call(void **)
{
    sen_resource_t *orders = sen_resource(engine, "orders");
    sen_entry_t entry;

    assert_created(start_memory_source(&store, ORDERS(0), OPTIONS(0)));
    assert_int_equal(sen_entry(orders, nullptr, &entry), SEN_BLOCK_FLOW);
    set_store_text(&store, ORDERS(100));
    poll_engine_until(get_threshold("orders") == 100);
    assert_int_equal(sen_entry(orders, nullptr, &entry), SEN_PASS);
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_only_a_valid_document_changes_rules(void **)
{
    static const char *const invalid_documents[] = { "",     " \n", "{\"flow\": [",
                                                     "null", "{}",  (ORDERS(-5)) };
    sen_source_t *source = start_memory_source(&store, ORDERS(1), OPTIONS(0));

    for (size_t i = 0; i < sizeof invalid_documents / sizeof *invalid_documents; i++) {
        set_store_text(&store, invalid_documents[i]);
        poll_engine_until(get_source_status(source).errors == i + 1);
        assert_int_equal(get_source_status(source).state, SEN_SOURCE_FAILING);
        assert_true(get_threshold("orders") == 1);
    }
    assert_string_equal(get_source_status(source).last_error.field, "count");
    assert_true(log_contains("flow[0].count"));

    store.is_missing = true;
    poll_engine_until(is_failing_with(source, "missing"));
    assert_true(get_threshold("orders") == 1);

    set_store_text(&store, "[]");
    poll_engine_until(is_source_ok(source));
    assert_int_equal(count_active_rules(engine), 0);
    assert_int_equal(get_source_status(source).last_error.code, SEN_ERROR_NOT_FOUND);
}

static void test_unchanged_document_is_neither_loaded_nor_reported_again(void **)
{
    sen_source_t *source = start_memory_source(&store, ORDERS(1), OPTIONS(0));

    set_store_text(&store, "  " ORDERS(1.0));
    poll_engine_until(store.read_count > 5);
    set_store_text(&store, "[");
    poll_engine_until(store.read_count > 15);
    assert_int_equal(get_source_status(source).loads, 1);
    assert_int_equal(get_source_status(source).errors, 1);
}

static void test_failing_store_is_retried_with_backoff_and_recovers(void **)
{
    sen_source_t *source = start_memory_source(&store, ORDERS(1), OPTIONS(0));

    store.is_down = true;
    poll_engine_until(is_failing_with(source, "down"));
    int64_t start_ms = sen_task_now_ms();
    int read_count = store.read_count;
    poll_engine_until(store.read_count == read_count + 3);
    /* At least half of 100, 200 and 400 ms. A slow machine only makes it longer. */
    assert_true(sen_task_now_ms() - start_ms >= 300);
    assert_true(get_threshold("orders") == 1);

    store.is_down = false;
    poll_engine_until(is_source_ok(source));
    assert_true(log_contains("has recovered"));
}

static void test_source_that_cannot_start_is_rejected_unless_optional(void **)
{
    assert_not_created(start_memory_source(&store, ORDERS(-1), OPTIONS(0)), SEN_ERROR_INVALID,
                       "count");
    store.is_down = true;
    assert_not_created(add_memory_source(engine, &store, OPTIONS(0)), SEN_ERROR_IO, "down");
    assert_int_equal(count_active_rules(engine), 0);

    sen_source_t *source = add_memory_source(engine, &store, OPTIONS(.optional = true));
    assert_created(source);
    assert_true(is_failing_with(source, "down"));
    set_store_text(&store, ORDERS(2));
    store.is_down = false;
    poll_engine_until(get_threshold("orders") == 2);
}

static void test_source_of_one_kind_rejects_another_kind(void **)
{
    assert_not_created(start_memory_source(&store, ORDERS(1), OPTIONS(.kind = SEN_KIND_DEGRADE)),
                       SEN_ERROR_INVALID, "flow");
}

static void append_status(void *user, const sen_source_status_t *status)
{
    size_t length = strlen(user);
    snprintf((char *)user + length, 100 - length, "%s:%s:%x ", status->name,
             sen_source_state_name(status->state), status->write_target);
}

static void test_sources_replace_only_their_own_rules(void **)
{
    char listing[100] = "";
    sen_source_t *first =
        start_memory_source(&store, ORDERS(1), OPTIONS(.name = "a", .writable = true));

    set_store_text(&second_store, "[{\"resource\": \"search\", \"count\": 2}]");
    assert_not_created(add_memory_source(engine, &second_store, OPTIONS(.name = "a")),
                       SEN_ERROR_CONFLICT, "already");
    assert_created(add_memory_source(
        engine, &second_store, OPTIONS(.name = "b", .kind = SEN_KIND_FLOW, .writable = true)));
    sen_source_each(engine, append_status, listing);
    assert_string_equal(listing, "a:ok:3c b:ok:2 ");

    set_store_text(&second_store, "[]");
    poll_engine_until(get_threshold("search") == -1);
    sen_rules_t *rules = sen_rules_get(engine, nullptr, &error);
    assert_int_equal(sen_rules_count(rules), 1);
    assert_string_equal(sen_rules_array(rules)->source, "a");
    sen_rules_free(rules);

    sen_source_remove(first);
    set_store_text(&store, ORDERS(9));
    poll_engine_for_ms(30);
    assert_true(get_threshold("orders") == 1);
}

static void test_derived_id_is_stable(void **)
{
    assert_created(start_memory_source(&store, ORDERS(1), OPTIONS(0)));
    int64_t id = get_rule_id("orders");
    /* The value must be the same in every process and release. */
    assert_int_equal(id, 0x11ea15cf4c0d8);

    set_store_text(&store, "[{\"resource\": \"search\", \"count\": 1, \"id\": 7},"
                           " {\"resource\": \"orders\", \"count\": 2},"
                           " {\"resource\": \"orders\", \"count\": 3},"
                           " {\"resource\": \"repeat\", \"count\": 1, \"id\": 7}]");
    poll_engine_until(count_active_rules(engine) == 4);
    sen_rules_t *rules = sen_rules_get(engine, nullptr, &error);
    const sen_rule_t *loaded = sen_rules_array(rules);
    assert_int_equal(loaded[0].id, 7);
    assert_int_equal(loaded[1].id, id);
    assert_true(loaded[2].id > 7 && loaded[2].id != id && loaded[3].id > 7);
    sen_rules_free(rules);
}

static void test_source_starts_from_the_snapshot_while_the_store_is_down(void **)
{
    sen_source_options_t *options = OPTIONS(.snapshot_path = "snapshot.json");

    assert_created(start_memory_source(&store, ORDERS(1), options));
    set_store_text(&store, ORDERS(2));
    poll_engine_until(get_threshold("orders") == 2);

    for (int failure_mode = 0; failure_mode < 3; failure_mode++) {
        sen_engine_free(engine);
        engine = create_logging_engine("shop");
        store =
            (struct store){ "[", .is_down = failure_mode == 0, .is_missing = failure_mode == 1 };
        sen_source_t *source = add_memory_source(engine, &store, options);
        assert_created(source);
        assert_int_equal(get_source_status(source).state, SEN_SOURCE_SNAPSHOT);
        assert_true(get_threshold("orders") == 2);
    }
    set_store_text(&store, ORDERS(3));
    poll_engine_until(get_threshold("orders") == 3);
}

static void test_snapshot_error_is_logged_and_not_fatal(void **)
{
    write_text_file("snapshot.json", "{\"flow\": [");
    sen_source_remove(
        start_memory_source(&store, ORDERS(1), OPTIONS(.snapshot_path = "snapshot.json")));
    assert_true(log_contains("snapshot.json:1"));
    assert_true(file_contains("snapshot.json", "orders"));

    sen_source_t *source =
        start_memory_source(&store, ORDERS(2), OPTIONS(.snapshot_path = "nowhere/snapshot.json"));
    assert_true(is_source_ok(source) && log_contains("snapshot not saved"));
    assert_true(get_threshold("orders") == 2);
}

static void add_rule_on_load(void *user, const sen_load_event_t *event)
{
    if (!event->error && get_threshold("orders") == 2 && get_threshold("added") < 0)
        *(int *)user = sen_rule_add(engine, RULE("added", 1), nullptr, nullptr, &error);
}

static void test_load_callback_may_edit_the_same_source(void **)
{
    static int result = 1;

    assert_created(start_memory_source(&store, ORDERS(1), OPTIONS(.writable = true)));
    assert_ok(sen_listener_add(
        engine, &(sen_listener_t){ .on_load = add_rule_on_load, .user = &result }, &error));
    set_store_text(&store, ORDERS(2));
    poll_engine_until(result != 1);
    assert_ok(result);
    assert_true(get_threshold("added") == 1);
}

static void test_source_count_is_limited(void **)
{
    char name[16];

    for (int i = 0; i < SEN_SOURCE_MAX; i++) {
        snprintf(name, sizeof name, "%d", i);
        assert_created(start_memory_source(&store, "[]", OPTIONS(.name = name)));
    }
    assert_not_created(start_memory_source(&store, "[]", OPTIONS(0)), SEN_ERROR_LIMIT,
                       "64 sources");
}

static void test_snapshot_is_written_in_the_format_of_its_name(void **)
{
    /* YAML treats U+0085 as a line break. */
    sen_source_options_t *options = OPTIONS(.snapshot_path = "snapshot.yaml");
    assert_created(
        start_memory_source(&store, "[{\"resource\": \"a\\u0085b\", \"count\": 2}]", options));

    sen_engine_free(engine);
    engine = create_logging_engine("shop");
    store.is_down = true;
    assert_created(add_memory_source(engine, &store, options));
    assert_true(get_threshold("a\xC2\x85"
                              "b") == 2);
}

static void test_snapshot_is_not_replaced_by_one_too_large_to_read(void **)
{
    sen_source_options_t *options = OPTIONS(.snapshot_path = "snapshot.json");
    write_text_file("snapshot.json", ORDERS(1));
    FILE *file = fopen("rules.yaml", "we");
    assert_non_null(file);
    fprintf(file, "authority:\n- limitApp: ");
    for (int i = 0; i < 1000; i++)
        fprintf(file, "%01000d,", i);
    for (int i = 0; i < 70; i++)
        fprintf(file, "%s  - r%d\n", i == 0 ? "\n  resources:\n" : "", i);
    fclose(file);

    assert_created(sen_rules_watch_file_with(engine, "rules.yaml", options, &error));
    assert_true(log_contains("snapshot not saved") && log_contains("64 MiB"));
    assert_true(file_contains("snapshot.json", "orders"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_change_applies_to_the_next_call),
        TEST(test_only_a_valid_document_changes_rules),
        TEST(test_unchanged_document_is_neither_loaded_nor_reported_again),
        TEST(test_failing_store_is_retried_with_backoff_and_recovers),
        TEST(test_source_that_cannot_start_is_rejected_unless_optional),
        TEST(test_source_of_one_kind_rejects_another_kind),
        TEST(test_sources_replace_only_their_own_rules),
        TEST(test_derived_id_is_stable),
        TEST(test_source_starts_from_the_snapshot_while_the_store_is_down),
        TEST(test_snapshot_error_is_logged_and_not_fatal),
        TEST(test_snapshot_is_written_in_the_format_of_its_name),
        TEST(test_snapshot_is_not_replaced_by_one_too_large_to_read),
        TEST(test_load_callback_may_edit_the_same_source),
        TEST(test_source_count_is_limited),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
