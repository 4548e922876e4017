/* The file source's detection of changes. */
#include "harness.h"

#include <fcntl.h>
#include <sys/stat.h>

#define NOBODY_UID 65534
#define FIRST_HALF "flow:\n  - {resource: orders, count: 2}\n"
#define SECOND_HALF "  - {resource: search, count: 2}\n"

/* Longer than the source needs to detect a change and find the file stable. */
#define DETECTION_DELAY_MS 700

static sen_source_t *watch_file(const char *path)
{
    sen_source_t *source = sen_rules_watch_file(engine, path, &error);
    assert_created(source);
    return source;
}

static void test_in_place_write_rename_and_recreation_are_detected(void **)
{
    write_text_file("rules.json", ORDERS(1));
    sen_source_t *source = watch_file("rules.json");
    assert_true(get_threshold("orders") == 1);

    write_text_file("rules.json", ORDERS(20));
    poll_engine_until(get_threshold("orders") == 20);

    write_text_file("temporary", ORDERS(3));
    assert_ok(rename("temporary", "rules.json"));
    poll_engine_until(get_threshold("orders") == 3);

    assert_ok(unlink("rules.json"));
    poll_engine_until(is_failing_with(source, "No such file"));
    write_text_file("rules.json", "");
    poll_engine_until(is_failing_with(source, "empty"));
    assert_true(get_threshold("orders") == 3);
    write_text_file("rules.json", ORDERS(4));
    poll_engine_until(get_threshold("orders") == 4 && is_source_ok(source));
}

static void test_write_with_the_same_size_and_mtime_is_detected(void **)
{
    struct stat before;

    write_text_file("rules.json", ORDERS(1));
    assert_ok(stat("rules.json", &before));
    watch_file("rules.json");
    poll_engine_for_ms(300);
    write_text_file("rules.json", ORDERS(2));
    assert_ok(utimensat(AT_FDCWD, "rules.json",
                        (struct timespec[]){ before.st_atim, before.st_mtim }, 0));
    poll_engine_until(get_threshold("orders") == 2);
}

/* Imitates the kubelet: creates a directory, and then atomically replaces the link "..data". */
static void project_config_map(const char *directory, const char *text)
{
    char path[64];

    snprintf(path, sizeof path, "%s/rules.json", directory);
    assert_ok(mkdir(directory, 0755));
    write_text_file(path, text);
    assert_ok(symlink(directory, "..data_tmp"));
    assert_ok(rename("..data_tmp", "..data"));
}

static void test_config_map_swap_is_detected(void **)
{
    project_config_map("..1", ORDERS(1));
    assert_ok(symlink("..data/rules.json", "rules.json"));
    sen_source_t *source = watch_file("rules.json");

    project_config_map("..2", ORDERS(2));
    assert_ok(unlink("..1/rules.json") | rmdir("..1"));
    poll_engine_until(get_threshold("orders") == 2);
    project_config_map("..3", ORDERS(3));
    poll_engine_until(get_threshold("orders") == 3);
    assert_int_equal(get_source_status(source).errors, 0);
}

static FILE *write_first_half(void)
{
    FILE *file = fopen("rules.yaml", "we");
    assert_non_null(file);
    fputs(FIRST_HALF, file);
    fflush(file);
    return file;
}

static void finish_second_half(FILE *file)
{
    poll_engine_for_ms(DETECTION_DELAY_MS);
    assert_true(get_threshold("orders") == 1 && get_threshold("search") == 1);
    fputs(SECOND_HALF, file);
    fclose(file);
    poll_engine_until(get_threshold("orders") == 2);
    assert_true(get_threshold("search") == 2);
}

static void write_both_rules(void)
{
    write_text_file("rules.yaml",
                    "flow: [{resource: orders, count: 1}, {resource: search, count: 1}]");
}

static void test_partial_file_is_read_only_after_its_writer_closes(void **)
{
    write_both_rules();
    watch_file("rules.yaml");
    FILE *file = write_first_half();
    /* A close of another descriptor must not count as the end of the write. */
    close(open("rules.yaml", O_WRONLY | O_CLOEXEC));
    finish_second_half(file);
}

/* The kernel grants no lease on another user's file, which is the usual case in production. */
static void test_partial_file_is_detected_without_a_lease(void **)
{
    if (geteuid() != 0)
        skip();
    assert_ok(chmod(".", 0755));

    pid_t child = fork_with_log();
    if (child == 0) {
        write_both_rules();
        assert_created(
            sen_rules_watch_file_with(engine, "rules.yaml", OPTIONS(.no_thread = true), &error));
        assert_ok(unlink("rules.yaml"));
        FILE *file = write_first_half();
        assert_ok(fchmod(fileno(file), 0644) | setuid(NOBODY_UID));
        finish_second_half(file);
        _exit(0);
    }
    assert_int_equal(wait_for_exit(child), 0);
}

static void test_relative_path_is_unaffected_by_chdir(void **)
{
    write_text_file("rules.json", ORDERS(1));
    assert_ok(sen_rules_load_file(engine, "rules.json", &error));
    assert_string_equal(get_source_status(watch_file("rules.json")).name, "rules.json");
    assert_int_equal(count_active_rules(engine), 1);

    assert_ok(mkdir("elsewhere", 0700) | chdir("elsewhere"));
    write_text_file("../rules.json", ORDERS(2));
    poll_engine_until(get_threshold("orders") == 2);
}

static void test_invalid_path_or_file_is_rejected(void **)
{
    assert_not_created(sen_rules_watch_file(engine, "typo.yaml", &error), SEN_ERROR_IO,
                       "No such file");
    assert_not_created(sen_rules_watch_file(engine, "", &error), SEN_ERROR_INVALID, "path");
    assert_not_created(sen_rules_watch_file(engine, ".", &error), SEN_ERROR_IO, "regular");
    assert_ok(mkfifo("pipe", 0600));
    assert_not_created(sen_rules_watch_file(engine, "pipe", &error), SEN_ERROR_IO, "regular");
    write_text_file("huge.json", "");
    assert_ok(truncate("huge.json", SEN_DOCUMENT_MAX + 1));
    assert_not_created(sen_rules_watch_file(engine, "huge.json", &error), SEN_ERROR_LIMIT,
                       "64 MiB");
    write_text_file("bad.yaml", "flow:\n  - {resource: orders, count: -1}\n");
    assert_not_created(sen_rules_watch_file(engine, "bad.yaml", &error), SEN_ERROR_INVALID,
                       "bad.yaml:2: flow[0].count");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_in_place_write_rename_and_recreation_are_detected),
        TEST(test_write_with_the_same_size_and_mtime_is_detected),
        TEST(test_config_map_swap_is_detected),
        TEST(test_partial_file_is_read_only_after_its_writer_closes),
        TEST(test_partial_file_is_detected_without_a_lease),
        TEST(test_relative_path_is_unaffected_by_chdir),
        TEST(test_invalid_path_or_file_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
