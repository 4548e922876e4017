/* The error paths and rare cases of resolving, replacing, watching and reading a file. */
#include "platform/file_replace.h"
#include "platform/file_watch.h"
#include "platform/procfs.h"
#include "support/files.h"
#include "support/process.h"
#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOBODY_UID 65534

static void assert_replace_fails(const char *path, sen_error_code_t code, const char *reason)
{
    sen_error_t error;
    assert_int_equal(sen_replace_file(path, "new", 3, nullptr, nullptr, &error), -1);
    assert_int_equal(error.code, code);
    assert_contains(error.message, reason);
}

static void test_link_loop_is_an_error(void **)
{
    assert_int_equal(symlink("b", "a"), 0);
    assert_int_equal(symlink("a", "b"), 0);
    assert_replace_fails("a", SEN_ERROR_IO, strerror(ELOOP));

    struct sen_file_watch watch = SEN_FILE_WATCH_INIT;
    assert_false(sen_file_watch_poll(&watch, "a"));
    assert_false(sen_file_watch_has_writer(&watch, "a"));
    sen_file_watch_close(&watch);
}

static void test_overlong_name_or_path_is_an_error(void **)
{
    static const size_t lengths[] = { NAME_MAX + 1, PATH_MAX };
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        char path[PATH_MAX + 1] = { 0 };
        memset(path, 'x', lengths[i]);
        assert_false(sen_resolve_path(path, &(struct sen_path_parts){ 0 }));
        assert_int_equal(errno, ENAMETOOLONG);
    }
}

static void test_absolute_link_is_followed_to_a_missing_file(void **)
{
    char *target = sen_make_absolute_path("target");
    assert_int_equal(mkdir("links", 0700), 0);
    assert_int_equal(symlink(target, "links/link"), 0);
    free(target);
    assert_int_equal(sen_replace_file("links/link", "new", 3, nullptr, nullptr, nullptr), 0);
    assert_true(file_contains("target", "new"));
}

static void test_only_a_relative_path_needs_a_working_directory(void **)
{
    assert_int_equal(mkdir("removed", 0700), 0);
    assert_int_equal(chdir("removed"), 0);
    assert_int_equal(rmdir("../removed"), 0);
    assert_null(sen_make_absolute_path("file"));

    char *path = sen_make_absolute_path("/directory/file");
    assert_string_equal(path, "/directory/file");
    free(path);
}

static void test_missing_directory_is_an_error(void **)
{
    assert_replace_fails("missing/file", SEN_ERROR_IO, strerror(ENOENT));
}

static void test_locked_directory_is_a_conflict(void **)
{
    write_text_file("file", "old");
    const int directory_fd = open(".", O_RDONLY | O_DIRECTORY);
    assert_int_equal(flock(directory_fd, LOCK_EX), 0);
    assert_replace_fails("file", SEN_ERROR_CONFLICT, "cannot lock");
    close(directory_fd);
    assert_true(file_contains("file", "old"));
}

static void test_failure_to_create_the_temporary_file_leaves_the_old_text(void **)
{
    write_text_file("file", "old");
    assert_int_equal(mkdir(".file.sentinel-draft", 0700), 0);
    assert_replace_fails("file", SEN_ERROR_IO, strerror(EEXIST));
    assert_true(file_contains("file", "old"));
}

static void test_failed_rename_removes_the_temporary_file(void **)
{
    assert_int_equal(mkdir("directory", 0700), 0);
    assert_replace_fails("directory", SEN_ERROR_IO, strerror(EISDIR));
    assert_int_equal(access(".directory.sentinel-draft", F_OK), -1);
}

static void test_unprivileged_process_replaces_only_a_writable_file(void **)
{
    write_text_file("read_only", "old");
    write_text_file("writable", "old");
    assert_int_equal(chmod(".", 0777) | chmod("read_only", 0444) | chmod("writable", 0666), 0);

    const pid_t child = fork_process();
    if (child == 0) {
        assert_true(geteuid() != 0 || setuid(NOBODY_UID) == 0);
        assert_replace_fails("read_only", SEN_ERROR_IO, strerror(EACCES));
        assert_int_equal(sen_replace_file("writable", "new", 3, nullptr, nullptr, nullptr), 0);
        _exit(0);
    }
    assert_int_equal(wait_for_exit(child), 0);
    assert_true(file_contains("read_only", "old"));
    assert_true(file_contains("writable", "new"));
}

static void test_watch_follows_a_link_to_its_new_target(void **)
{
    struct sen_file_watch watch = SEN_FILE_WATCH_INIT;
    write_text_file("first", "text");
    write_text_file("second", "text");
    assert_int_equal(symlink("first", "link"), 0);
    assert_true(sen_file_watch_poll(&watch, "link"));

    assert_int_equal(unlink("link"), 0);
    assert_int_equal(symlink("second", "link"), 0);
    assert_true(sen_file_watch_poll(&watch, "link"));
    write_text_file("first", "other text");
    assert_false(sen_file_watch_poll(&watch, "link"));
    sen_file_watch_close(&watch);
}

static void test_watch_detects_changes_without_a_descriptor_for_inotify(void **)
{
    struct sen_file_watch watch = SEN_FILE_WATCH_INIT;
    struct rlimit original;
    write_text_file("file", "text");
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &original), 0);

    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, original.rlim_max }), 0);
    const bool is_first_poll_changed = sen_file_watch_poll(&watch, "file");
    const bool is_second_poll_changed = sen_file_watch_poll(&watch, "file");
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &original), 0);

    assert_true(is_first_poll_changed);
    assert_false(is_second_poll_changed);
    sen_file_watch_close(&watch);
}

/* No write has happened, so only the file lease can detect the writer. */
static void test_writer_is_detected_on_tmpfs(void **)
{
    struct sen_file_watch watch = SEN_FILE_WATCH_INIT;
    char path[] = "/dev/shm/sentinel-test-XXXXXX";
    const int fd = mkstemp(path);
    if (fd < 0)
        skip();
    const bool has_writer_while_open = sen_file_watch_has_writer(&watch, path);
    close(fd);
    const bool has_writer_after_close = sen_file_watch_has_writer(&watch, path);
    unlink(path);

    assert_true(has_writer_while_open);
    assert_false(has_writer_after_close);
}

static void test_procfs_reader_fails_without_a_matching_line(void **)
{
    uint64_t number;
    write_text_file("stat", "user 7\n");
    assert_true(sen_procfs_read_numbers(".", "/stat", "user ", &number, 1));
    assert_int_equal(number, 7);
    assert_false(sen_procfs_read_numbers(".", "/stat", "system ", &number, 1));
    assert_false(sen_procfs_read_numbers(".", "/", "", &number, 1)); /* read() fails */

    char long_directory[PATH_MAX] = ".";
    memset(long_directory + 1, '/', sizeof long_directory - 16);
    assert_false(sen_procfs_read_numbers(long_directory, "/stat", "user ", &number, 1));
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, enter_temp_directory, leave_temp_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_link_loop_is_an_error),
        TEST(test_overlong_name_or_path_is_an_error),
        TEST(test_absolute_link_is_followed_to_a_missing_file),
        TEST(test_only_a_relative_path_needs_a_working_directory),
        TEST(test_missing_directory_is_an_error),
        TEST(test_locked_directory_is_a_conflict),
        TEST(test_failure_to_create_the_temporary_file_leaves_the_old_text),
        TEST(test_failed_rename_removes_the_temporary_file),
        TEST(test_unprivileged_process_replaces_only_a_writable_file),
        TEST(test_watch_follows_a_link_to_its_new_target),
        TEST(test_watch_detects_changes_without_a_descriptor_for_inotify),
        TEST(test_writer_is_detected_on_tmpfs),
        TEST(test_procfs_reader_fails_without_a_matching_line),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
