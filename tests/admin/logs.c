/* The metric log and the block log. */
#include "service.h"

#include "admin/state.h"

#include <endian.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#define NOON 1767268800 /* 2026-01-01 12:00:00 UTC */
#define METRIC_LOG "shop-eu-metrics.log.2026-01-01"
#define BLOCK_LOG "sentinel-block.log"
#define RULE "flow: [{id: 7, resource: a, count: 0}]\n"

static void start_logging(const char *rules, uint64_t file_size)
{
    setenv("TZ", "UTC", 1);
    tzset();
    start_service_with(rules, (sen_admin_config_t){ .port = SEN_ADMIN_NO_PORT,
                                                    .log_dir = "logs/csp",
                                                    .log_file_size = file_size,
                                                    .log_files = 3 });
    service.admin->monitor->last_second = NOON - 1;
}

static const char *get_log_path(const char *name)
{
    return format_text("%s/logs/csp/%s", service.directory.path, name);
}

static void assert_log(const char *name, const char *expected)
{
    char *content = read_text_file(get_log_path(name));

    assert_non_null(content);
    assert_string_equal(content, expected);
    free(content);
}

static size_t count_files(const char *pattern)
{
    glob_t found = { 0 };
    size_t count = glob(get_log_path(pattern), 0, nullptr, &found) == 0 ? found.gl_pathc : 0;

    globfree(&found);
    return count;
}

static void test_metric_log_has_javas_lines_and_index(void **)
{
    uint64_t index[4];

    start_logging("flow: [{resource: 'a|b', count: 2}]\n", 0);
    make_calls("a|b", 3, nullptr);
    end_second();
    make_calls("c", 1, nullptr);
    end_second();
    const char *first = "1767268800000|2026-01-01 12:00:00|a_b|2|1|2|0|0|0|0|0\n";
    assert_log(METRIC_LOG,
               format_text("%s1767268801000|2026-01-01 12:00:01|c|1|0|1|0|0|0|0|0\n", first));

    FILE *file = fopen(get_log_path(METRIC_LOG ".idx"), "re");
    assert_non_null(file);
    assert_int_equal(fread(index, sizeof index, 1, file), 1);
    fclose(file);
    assert_int_equal(be64toh(index[2]), NOON + 1);
    assert_int_equal(be64toh(index[3]), strlen(first));
}

static void test_block_log_sums_each_cause_and_keeps_values_in_their_field(void **)
{
    sen_arg_t value = { "x,y|z\n", 6 };

    start_logging(RULE "param: [{id: 8, resource: p, paramIdx: 0, count: 0}]\n"
                       "authority: [{id: 9, resource: s, limitApp: web, shadow: true}]\n",
                  0);
    make_calls("a", 2, &(sen_call_t){ .origin = "web" });
    make_calls("s", 1, nullptr);
    make_calls("a", 1, &(sen_call_t){ .origin = "web" });
    end_second();
    make_calls("p", 1, &(sen_call_t){ .args = &value, .arg_count = 1 });
    end_second();
    assert_log(BLOCK_LOG, "2026-01-01 12:00:00|1|a,FlowException,default,web,7|3,0\n"
                          "2026-01-01 12:00:01|1|p,ParamFlowException,x_y_z\uFFFD0A,,8|1,0\n");
}

static void test_logs_rotate_by_size_and_day_and_keep_the_newest(void **)
{
    start_logging(RULE, 10);
    for (int second = 0; second < 12; second++) {
        make_calls("a", 1, nullptr);
        end_second();
    }
    assert_int_equal(count_files(BLOCK_LOG "*"), 3);
    assert_log(BLOCK_LOG ".2", "2026-01-01 12:00:09|1|a,FlowException,default,,7|1,0\n");
    assert_int_equal(count_files(METRIC_LOG "*"), 6);
    assert_log(METRIC_LOG ".9", "1767268809000|2026-01-01 12:00:09|a|0|1|0|0|0|0|0|0\n");

    service.admin->monitor->last_second += 86400;
    make_calls("a", 1, nullptr);
    end_second();
    assert_int_equal(count_files("*.2026-01-02"), 1);
    assert_int_equal(count_files(METRIC_LOG ".1[01]"), 2);
    assert_int_equal(count_files("*.idx"), 3);
}

static void test_rotation_visits_only_existing_files(void **)
{
    start_service_with(RULE, (sen_admin_config_t){ .log_dir = "logs/csp",
                                                   .log_file_size = 10,
                                                   .log_files = UINT32_MAX });
    for (int second = 0; second < 5; second++) {
        make_calls("a", 1, nullptr);
        end_second();
    }
    assert_int_equal(count_files(BLOCK_LOG "*"), 5);
}

static void test_full_disk_loses_whole_lines_and_affects_no_verdict(void **)
{
    struct rlimit saved_limit;

    start_logging("flow: [{id: 7, resource: a, count: 1}]\n", 0);
    getrlimit(RLIMIT_FSIZE, &saved_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 20, saved_limit.rlim_max });
    int passed = make_calls("a", 3, nullptr);
    end_second();
    setrlimit(RLIMIT_FSIZE, &saved_limit);
    assert_int_equal(passed, 1);
    assert_true(was_logged("log lines are being lost"));

    assert_int_equal(make_calls("a", 1, nullptr), 0);
    end_second();
    assert_true(was_logged("logs are written again"));
    assert_log(BLOCK_LOG, "2026-01-01 12:00:01|1|a,FlowException,default,,7|1,0\n");
}

static void test_stopping_writes_the_incomplete_second(void **)
{
    start_logging(RULE, 0);
    assert_int_equal(sen_monitor_start(service.admin->monitor, nullptr), 0);
    make_calls("a", 1, nullptr);
    sen_admin_stop(service.admin);
    service.admin = nullptr;
    assert_int_equal(count_files(BLOCK_LOG), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_metric_log_has_javas_lines_and_index),
        SERVICE_TEST(test_block_log_sums_each_cause_and_keeps_values_in_their_field),
        SERVICE_TEST(test_logs_rotate_by_size_and_day_and_keep_the_newest),
        SERVICE_TEST(test_rotation_visits_only_existing_files),
        SERVICE_TEST(test_full_disk_loses_whole_lines_and_affects_no_verdict),
        SERVICE_TEST(test_stopping_writes_the_incomplete_second),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
