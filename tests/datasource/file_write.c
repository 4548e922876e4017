/* Edits that are stored in a file. */
#include "any_store.h"

#include <sys/stat.h>

sen_source_t *open_store(sen_engine_t *target, const sen_source_options_t *options)
{
    return sen_rules_watch_file_with(target, "rules.yaml", options, &error);
}

static void add_rule_to_file(const char *path)
{
    sen_source_t *source =
        sen_rules_watch_file_with(engine, path, OPTIONS(.writable = true), &error);
    assert_created(source);
    assert_ok(sen_rule_add(engine, RULE("search", 7), nullptr, nullptr, &error));
    sen_source_remove(source);
    assert_ok(sen_rules_load_file(engine, path, &error));
}

static void test_write_keeps_format_and_shape(void **)
{
    write_text_file("whole.yaml", "flow:\n  - {resource: orders, count: 1}\n");
    add_rule_to_file("whole.yaml");
    assert_true(file_contains("whole.yaml", "flow:\n") &&
                file_contains("whole.yaml", "resource: search"));

    write_text_file("bare.yml", "# limits\n---\n- {resource: orders, count: 1}\n");
    add_rule_to_file("bare.yml");
    assert_true(!file_contains("bare.yml", "flow") &&
                file_contains("bare.yml", "resource: search"));

    write_text_file("whole.conf", ORDERS(1));
    add_rule_to_file("whole.conf");
    assert_true(file_contains("whole.conf", "\"flow\"") &&
                file_contains("whole.conf", "\"search\""));

    write_text_file("bare.json",
                    "\xef\xbb\xbf/* limits */ [{\"resource\": \"orders\", \"count\": 1}]");
    add_rule_to_file("bare.json");
    assert_true(!file_contains("bare.json", "flow") && file_contains("bare.json", "\"search\""));

    write_text_file("notepad.json", "\xef\xbb\xbf\r\n");
    add_rule_to_file("notepad.json");
    assert_true(file_contains("notepad.json", "\"search\""));
}

static void test_write_keeps_mode_owner_and_link(void **)
{
    uid_t owner = geteuid() == 0 ? 1234 : geteuid();
    struct stat file;

    assert_ok(mkdir("real", 0700));
    write_text_file("real/rules.json", ORDERS(1));
    assert_ok(chmod("real/rules.json", 0640) | chown("real/rules.json", owner, (gid_t)-1));
    assert_ok(symlink("real/rules.json", "link.json"));
    add_rule_to_file("link.json");

    assert_ok(lstat("link.json", &file));
    assert_true(S_ISLNK(file.st_mode) && file_contains("real/rules.json", "search"));
    assert_ok(stat("link.json", &file));
    assert_int_equal(file.st_mode & 07777, 0640);
    assert_int_equal(file.st_uid, owner);
    /* rmdir fails if a temporary file remains. */
    assert_ok(unlink("real/rules.json") | rmdir("real"));

    assert_ok(symlink("made.json", "dangling.json"));
    add_rule_to_file("dangling.json");
    assert_true(file_contains("made.json", "search"));
}

static void test_file_is_written_only_if_writable_and_edited(void **)
{
    write_text_file("rules.json", ORDERS(1));
    assert_created(sen_rules_watch_file(engine, "rules.json", &error));
    assert_fails(sen_rule_delete(engine, SEN_KIND_FLOW, get_rule_id("orders"), nullptr, &error),
                 SEN_ERROR_READ_ONLY, "rules.json");

    assert_created(open_store(engine, OPTIONS(.writable = true)));
    assert_int_equal(access("rules.yaml", F_OK), -1);
    assert_not_created(
        sen_rules_watch_file_with(engine, "no/x.yaml", OPTIONS(.writable = true), &error),
        SEN_ERROR_IO, "No such file");
}

static void test_edit_of_yaml_with_cr_line_ends_is_rejected(void **)
{
    write_text_file("rules.yaml", "flow:\r  - {resource: orders, count: 1}\r");
    assert_created(open_store(engine, OPTIONS(.writable = true)));
    assert_fails(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error),
                 SEN_ERROR_READ_ONLY, "LF or CRLF");
}

static void test_edit_includes_a_recent_external_write(void **)
{
    start_store();
    write_text_file("rules.yaml", ORDERS(2));
    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    assert_true(get_threshold("orders") == 2 && file_contains("rules.yaml", "orders"));
}

static void test_loading_the_watched_file_leaves_its_rules_editable(void **)
{
    write_text_file("rules.yaml", ORDERS(2));
    assert_created(open_store(engine, OPTIONS(.writable = true)));
    int64_t id = get_rule_id("orders");

    assert_ok(sen_rules_load_file(engine, "rules.yaml", &error));
    poll_engine_until(get_rule_id("orders") == id);
    assert_ok(sen_rule_delete(engine, SEN_KIND_FLOW, id, nullptr, &error));
    assert_int_equal(count_active_rules(engine), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ANY_STORE_TESTS(TEST),
        TEST(test_write_keeps_format_and_shape),
        TEST(test_write_keeps_mode_owner_and_link),
        TEST(test_file_is_written_only_if_writable_and_edited),
        TEST(test_edit_of_yaml_with_cr_line_ends_is_rejected),
        TEST(test_edit_includes_a_recent_external_write),
        TEST(test_loading_the_watched_file_leaves_its_rules_editable),
        TEST(test_kill_leaves_old_or_new_rules_and_every_acknowledged_write),
        TEST(test_full_disk_leaves_the_old_rules),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
