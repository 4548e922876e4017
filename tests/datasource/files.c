/* sen_files_t: watching the files of a directory. */
#include "harness.h"

#include <sentinel/files.h>

#include <sys/resource.h>
#include <sys/stat.h>

static char received_text[64];
static sen_error_code_t callback_error;
static int callback_count;

static int receive_files(void *, const sen_file_t *files, size_t count, sen_error_t *failure)
{
    callback_count++;
    if (callback_error != SEN_OK)
        return sen_error_set(failure, callback_error, "rejected");
    char *end = received_text;
    for (size_t i = 0; i < count; i++)
        end += sprintf(end, "%.*s;", (int)files[i].length, files[i].text);
    return 0;
}

/* Polls often enough to detect and read a change, and returns the number of failed polls. */
static int count_poll_failures(sen_files_t *files)
{
    int failure_count = 0;
    for (int i = 0; i < 4; i++)
        failure_count += sen_files_poll(files, receive_files, nullptr, &error) != 0;
    return failure_count;
}

static void test_files_are_sorted_and_exclude_hidden_files_and_backups(void **)
{
    assert_ok(mkdir("all", 0700) || mkdir("all/b", 0700));
    write_text_file("all/c", "3");
    write_text_file("all/b/x", "2");
    write_text_file("all/a", "1");
    write_text_file("all/a~", "backup");
    write_text_file("all/.a", "hidden");
    sen_files_t *files = sen_files_new("all", &error);
    assert_int_equal(count_poll_failures(files), 0);
    assert_string_equal(received_text, "1;2;3;");
    sen_files_free(files);
}

static void test_change_is_retried_after_descriptor_exhaustion(void **)
{
    struct rlimit original_limit;
    write_text_file("rules", "old");
    sen_files_t *files = sen_files_new("rules", &error);
    assert_int_equal(count_poll_failures(files), 0);

    write_text_file("rules", "newer");
    assert_ok(getrlimit(RLIMIT_NOFILE, &original_limit));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, original_limit.rlim_max }));
    int failure_count = count_poll_failures(files);
    assert_ok(setrlimit(RLIMIT_NOFILE, &original_limit));
    assert_int_equal(failure_count, 1);
    assert_int_equal(count_poll_failures(files), 0);
    assert_string_equal(received_text, "newer;");
    sen_files_free(files);
}

static void test_callback_is_retried_only_after_a_memory_error(void **)
{
    write_text_file("rules", "invalid");
    sen_files_t *files = sen_files_new("rules", &error);
    callback_error = SEN_ERROR_INVALID;
    callback_count = 0;
    assert_int_equal(count_poll_failures(files), 1);
    assert_int_equal(callback_count, 1);

    write_text_file("rules", "valid");
    callback_error = SEN_ERROR_MEMORY;
    assert_int_equal(count_poll_failures(files), 1);
    callback_error = SEN_OK;
    assert_int_equal(count_poll_failures(files), 0);
    assert_string_equal(received_text, "valid;");
    sen_files_free(files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_files_are_sorted_and_exclude_hidden_files_and_backups),
        TEST(test_change_is_retried_after_descriptor_exhaustion),
        TEST(test_callback_is_retried_only_after_a_memory_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
