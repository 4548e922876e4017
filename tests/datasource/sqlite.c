/* The SQLite source, with concurrent access through plain SQL. */
#include "any_store.h"

#include <sentinel/sqlite.h>

#include <sqlite3.h>

#define INSERT "INSERT INTO flow_rule (app, resource, count) VALUES "

sen_source_t *open_store(sen_engine_t *target, const sen_source_options_t *options)
{
    return sen_rules_watch_sqlite(target, "rules.db", options, &error);
}

static int save_value(void *user, int count, char **values, char **)
{
    snprintf(user, 256, "%s", count > 0 && values[0] ? values[0] : "NULL");
    return 0;
}

/* Returns the first column of the last row. */
static const char *execute_on(sqlite3 *db, const char *statements)
{
    static char value[256];
    if (sqlite3_exec(db, statements, save_value, value, nullptr) != SQLITE_OK)
        fail_msg("%s", sqlite3_errmsg(db));
    return value;
}

static sqlite3 *open_database(void)
{
    sqlite3 *db = nullptr;
    assert_int_equal(sqlite3_open("rules.db", &db), SQLITE_OK);
    sqlite3_busy_timeout(db, 20000);
    return db;
}

static const char *execute_sql(const char *statements)
{
    sqlite3 *db = open_database();
    const char *value = execute_on(db, statements);
    sqlite3_close(db);
    return value;
}

static void test_commit_of_another_process_is_detected(void **)
{
    start_store();
    pid_t child = fork_with_log();
    if (child == 0) {
        execute_sql(
            "INSERT INTO flow_rule (app, resource, limit_app, grade, count, strategy, ref_resource,"
            " control_behavior) VALUES ('shop', 'orders', 'web', 1, 5, 1, 'stock', 'pacing');"
            "INSERT INTO degrade_rule (app, resource, grade, count, time_window)"
            " VALUES ('shop', 'pay', 1, 0.5, 10);" INSERT "('another', 'foreign', 1)");
        _exit(0);
    }
    assert_int_equal(wait_for_exit(child), 0);
    poll_engine_until(get_threshold("orders") == 5 && get_threshold("pay") == 0.5);
    assert_true(get_rule_id("orders") == 1 && get_threshold("foreign") == -1);

    execute_sql("DELETE FROM flow_rule; DELETE FROM degrade_rule");
    poll_engine_until(count_active_rules(engine) == 0);
}

static void test_commit_to_a_write_ahead_log_is_detected(void **)
{
    start_store();
    sqlite3 *db = open_database();
    execute_on(db, "PRAGMA journal_mode = WAL;" INSERT "('shop', 'orders', 1)");
    poll_engine_until(get_threshold("orders") == 1);
    execute_on(db, "UPDATE flow_rule SET count = 2");
    poll_engine_until(get_threshold("orders") == 2);
    sqlite3_close(db);
}

static void test_open_transaction_is_invisible_and_does_not_block(void **)
{
    start_store();
    sqlite3 *db = open_database();
    execute_on(db, "BEGIN EXCLUSIVE;" INSERT "('shop', 'orders', 1)");
    poll_engine_for_ms(300);
    assert_int_equal(count_active_rules(engine), 0);
    execute_on(db, "COMMIT");
    poll_engine_until(get_threshold("orders") == 1);
    sqlite3_close(db);
}

static void test_invalid_row_is_named_and_changes_nothing(void **)
{
    sen_source_t *source = start_store();
    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));

    execute_sql("UPDATE flow_rule SET count = 2;"
                "INSERT INTO flow_rule (id, app, resource, count) VALUES (41, 'shop', 'bad', -5)");
    poll_engine_until(is_failing_with(source, "flow_rule id 41: count: must be"));
    assert_fails(sen_rule_add(engine, RULE("late", 1), nullptr, nullptr, &error),
                 SEN_ERROR_CONFLICT, "id 41");
    execute_sql("UPDATE flow_rule SET count = 1, resource = CAST(x'ff' AS TEXT) WHERE id = 41");
    poll_engine_until(is_failing_with(source, "flow_rule id 41: resource: not UTF-8"));
    assert_true(get_threshold("orders") == 1);

    execute_sql("DELETE FROM flow_rule WHERE id = 41");
    poll_engine_until(is_source_ok(source) && get_threshold("orders") == 2);
}

static void test_edit_preserves_other_rows_and_columns(void **)
{
    int64_t id = 0;

    start_store();
    execute_sql("ALTER TABLE flow_rule ADD COLUMN note TEXT;" INSERT
                "('shop', 'orders', 1), ('shop', 'search', 1), ('another', 'foreign', 1);"
                "UPDATE flow_rule SET note = 'mine'");
    poll_engine_until(count_active_rules(engine) == 2);
    assert_ok(sen_rule_update(engine, &(sen_rule_t){ .resource = "orders", .count = 2, .id = 1 },
                              nullptr, &error));
    assert_string_equal(execute_sql("SELECT count || note FROM flow_rule WHERE id = 1"), "2.0mine");
    assert_string_equal(execute_sql("SELECT grade FROM flow_rule WHERE id = 2"), "NULL");

    assert_ok(sen_rules_replace(engine, SEN_KIND_FLOW, nullptr, 0, nullptr, &error));
    assert_string_equal(execute_sql("SELECT group_concat(resource) FROM flow_rule"), "foreign");
    execute_sql("DELETE FROM flow_rule");
    assert_ok(sen_rule_add(engine, RULE("x'); DROP TABLE flow_rule; --", 1), nullptr, &id, &error));
    assert_int_equal(id, 4);
    assert_string_equal(execute_sql("SELECT resource FROM flow_rule"),
                        "x'); DROP TABLE flow_rule; --");
}

static void test_deleted_or_recreated_database_removes_no_rules(void **)
{
    sen_engine_t *second_engine = create_logging_engine("shop");
    sen_source_t *source = start_store();

    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
    assert_ok(unlink("rules.db"));
    poll_engine_until(is_failing_with(source, "unable to open"));
    assert_created(open_store(second_engine, OPTIONS(.writable = true)));
    poll_engine_until(is_failing_with(source, "missing"));
    assert_true(get_threshold("orders") == 1);

    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    poll_engine_until(count_active_rules(second_engine) == 2 && is_source_ok(source));
    sen_engine_free(second_engine);
}

static void test_other_schema_versions_and_file_types_are_rejected(void **)
{
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "unable to open");
    sen_source_remove(start_store());
    execute_sql("UPDATE sentinel_schema SET version = 2");
    assert_not_created(open_store(engine, OPTIONS(.writable = true)), SEN_ERROR_IO, "version 2");
    write_text_file("rules.db", ORDERS(1) ORDERS(2) ORDERS(3));
    assert_not_created(open_store(engine, OPTIONS(.writable = true)), SEN_ERROR_IO,
                       "not a database");
    assert_true(file_contains("rules.db", ORDERS(1)));
}

/* If this fails, a field was added or removed: increment SEN_SCHEMA_VERSION, and migrate. */
static void test_schema_version_1_has_the_expected_column_counts(void **)
{
    start_store();
    assert_string_equal(execute_sql("SELECT group_concat(n) FROM (SELECT count(*) AS n"
                                    " FROM sqlite_master AS t, pragma_table_info(t.name)"
                                    " WHERE t.name GLOB '*_rule' GROUP BY t.name ORDER BY t.name)"),
                        "10,17,30,27,12");
}

static void test_too_many_rows_or_items_and_oversized_values_are_rejected(void **)
{
    static const char *const cases[][2] = {
        { "WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)"
          " INSERT INTO param_rule (app) SELECT 'shop' FROM n",
          "rules.db: more than 200000 rules" },
        { "INSERT INTO param_rule (app, param_flow_item_list)"
          " VALUES ('shop', '[' || replace(hex(zeroblob(500000)), '00', '{},') || '{}]')",
          "param_flow_item_list: too many items" },
        { "INSERT INTO param_rule (app, resource) VALUES ('shop', hex(zeroblob(9 << 20)))",
          "too big" },
    };
    sen_source_remove(start_store());
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        execute_sql("DELETE FROM param_rule");
        execute_sql(cases[i][0]);
        assert_not_created(open_store(engine, nullptr), SEN_ERROR_LIMIT, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ANY_STORE_TESTS(TEST),
        TEST(test_commit_of_another_process_is_detected),
        TEST(test_commit_to_a_write_ahead_log_is_detected),
        TEST(test_open_transaction_is_invisible_and_does_not_block),
        TEST(test_invalid_row_is_named_and_changes_nothing),
        TEST(test_too_many_rows_or_items_and_oversized_values_are_rejected),
        TEST(test_edit_preserves_other_rows_and_columns),
        TEST(test_deleted_or_recreated_database_removes_no_rules),
        TEST(test_other_schema_versions_and_file_types_are_rejected),
        TEST(test_schema_version_1_has_the_expected_column_counts),
        TEST(test_kill_leaves_old_or_new_rules_and_every_acknowledged_write),
        TEST(test_full_disk_leaves_the_old_rules),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
