/* sentinelctl replay: the order of events, and the summary. */
#include "run.h"

#define CALL(t, extra_members) "{\"t\":" #t ",\"resource\":\"a\"" extra_members "}\n"

static const char *replay_verdicts(const char *rules, const char *trace)
{
    write_text_file("rules.yaml", rules);
    write_text_file("trace", trace);
    return run_shell(0, "sentinelctl replay --verdicts rules.yaml trace").stdout_text;
}

static void test_call_exits_after_its_printed_wait_and_its_response_time(void **)
{
    /* The second call is due at 333.3 ms, so it is in flight until 334 + 10. */
    assert_string_equal(replay_verdicts("flow: [{resource: a, count: 3, controlBehavior: pacing},"
                                        " {resource: a, count: 1, grade: 0}]",
                                        CALL(0, "") CALL(0, ",\"rt\":10") CALL(343.9, "")
                                            CALL(344, "")),
                        "pass\nwait 334\nblock flow\nwait 323\n");
}

static void test_exits_happen_earliest_first_and_ties_in_line_order(void **)
{
    /* The circuit breaker opens only if the failure exits before the success. */
    const char *rules = "degrade: [{resource: a, grade: errorRatio, count: 0.6, timeWindow: 9,"
                        " minRequestAmount: 1}]";

    assert_string_equal(replay_verdicts(rules, CALL(0, ",\"rt\":9") CALL(
                                                   1, ",\"rt\":5,\"error\":true") CALL(20, "")),
                        "pass\npass\nblock degrade\n");
    assert_string_equal(replay_verdicts(rules, CALL(0, ",\"rt\":9") CALL(
                                                   1, ",\"rt\":8,\"error\":true") CALL(20, "")),
                        "pass\npass\npass\n");
}

static void test_system_metrics_start_unknown_and_persist_until_changed(void **)
{
    const char *trace = "{\"t\":0,\"resource\":\"a\",\"inbound\":true}\n"
                        "{\"t\":5000,\"resource\":\"a\",\"inbound\":true}\n"
                        "{\"t\":5000,\"cpu\":0.5}\n"
                        "{\"t\":5000,\"load\":1}\n"
                        "{\"t\":9000,\"resource\":\"a\",\"inbound\":true}\n"
                        "{\"t\":9000,\"cpu\":-1}\n"
                        "{\"t\":9000,\"resource\":\"a\",\"inbound\":true}\n";
    assert_string_equal(replay_verdicts("system: [{highestCpuUsage: 0.000001}]", trace),
                        "pass\npass\nblock system\npass\n");
}

static void test_rules_line_replaces_the_files_rules(void **)
{
    assert_string_equal(
        replay_verdicts("flow: [{resource: a, count: 0}]",
                        CALL(0, "") "{\"rules\":{\"flow\":[]},\"t\":1}\n" CALL(1, "")),
        "block flow\npass\n");
}

static void test_unix_times_keep_windows_aligned(void **)
{
    assert_string_equal(replay_verdicts("flow: [{resource: a, count: 1}]",
                                        CALL(1700000000499, "") CALL(1700000000999.999, "")
                                            CALL(1700000001000, "")),
                        "pass\nblock flow\npass\n");
}

static void test_summary_counts_calls_busiest_first(void **)
{
    write_text_file("rules.yaml", "flow: [{resource: a, count: 2, controlBehavior: pacing},"
                                  " {resource: z, count: 0, shadow: true}]");
    write_text_file("trace", "{\"t\":0,\"resource\":\"z\",\"count\":5}\n"
                             "{\"t\":0,\"resource\":\"line\\nbreak\\u001b\"}\n" CALL(0, "")
                                 CALL(0, "") CALL(0, ""));
    assert_string_equal(run_shell(0, "sentinelctl replay rules.yaml - <trace").stdout_text,
                        "CALLS  PASSED  WAITED  MAX_WAIT_MS  BLOCKED  FLOW  SHADOW  RESOURCE\n"
                        "    3       2       1          500        1     1       0  a\n"
                        "    1       1       0            0        0     0       0  "
                        "line\\x0abreak\\x1b\n"
                        "    1       1       0            0        0     0       1  z\n"
                        "    5       4       1          500        1     1       1  (total)\n");
}

static void test_resources_past_the_limit_share_a_row(void **)
{
    write_text_file("rules.yaml", "flow: [{resource: r100002, count: 0}]");
    assert_string_equal(run_shell(0, "seq 100003 | sed 's/.*/{\"t\":&,\"resource\":\"r&\"}/' |"
                                     " sentinelctl replay rules.yaml - | tail -n 2")
                            .stdout_text,
                        "     3       2        1     1  (other resources)\n"
                        "100003  100002        1     1  (total)\n");
}

static void test_empty_trace_and_shared_counters_cause_warnings(void **)
{
    write_text_file("rules.yaml",
                    "param: [{resource: a, paramIdx: 0, grade: 0, count: 1, maxValues: 16}]");
    assert_contains(run_shell(0, "sentinelctl replay rules.yaml /dev/null").stderr_text,
                    "holds no calls");
    assert_contains(
        run_shell(0, "seq 999 | sed 's/.*/{\"t\":0,\"resource\":\"a\",\"rt\":9,\"args\":[&]}/' |"
                     " sentinelctl replay rules.yaml -")
            .stderr_text,
        "calls shared counters");
}

static void test_invalid_rules_stop_the_replay(void **)
{
    write_text_file("rules.yaml", "flow: [{resource: a}]");
    assert_contains(run_shell(1, "sentinelctl replay rules.yaml /dev/null").stderr_text,
                    "flow[0].count");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_call_exits_after_its_printed_wait_and_its_response_time),
        cmocka_unit_test(test_exits_happen_earliest_first_and_ties_in_line_order),
        cmocka_unit_test(test_system_metrics_start_unknown_and_persist_until_changed),
        cmocka_unit_test(test_rules_line_replaces_the_files_rules),
        cmocka_unit_test(test_unix_times_keep_windows_aligned),
        cmocka_unit_test(test_summary_counts_calls_busiest_first),
        cmocka_unit_test(test_resources_past_the_limit_share_a_row),
        cmocka_unit_test(test_empty_trace_and_shared_counters_cause_warnings),
        cmocka_unit_test(test_invalid_rules_stop_the_replay),
    };
    return cmocka_run_group_tests(tests, enter_temp_directory, leave_temp_directory);
}
