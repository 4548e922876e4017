/* sentinelctl top and sentinelctl rules, against a running service. */
#include "service.h"

#include "../cli/run.h"

static struct command_result run_sentinelctl(int expected_status, const char *arguments)
{
    return run_shell(expected_status,
                     format_text("export SENTINEL_ADMIN_URL=%s SENTINEL_ADMIN_TOKEN=" TOKEN
                                 "; sentinelctl %s",
                                 sen_admin_url(service.admin), arguments));
}

static void test_top_lists_the_busiest_first_and_escapes_control_characters(void **)
{
    start_service("flow: [{resource: orders, count: 2}]\n");
    make_calls("orders", 5, nullptr);
    make_calls("\x1B[2J", 1, nullptr);
    end_second();
    struct command_result result = run_sentinelctl(0, "top");
    assert_contains(result.stdout_text, "shop.eu: resources 2, rules 1,");
    assert_contains(
        result.stdout_text,
        "RESOURCE\n       2        3       0      0.0      0         2         3  orders\n");
    assert_not_contains(result.stdout_text, "\x1B");
    assert_not_contains(run_sentinelctl(0, "top --search 2j").stdout_text, "orders");
    assert_contains(run_sentinelctl(1, "top --sort size").stderr_text, "sort: must be");
}

static void test_rules_get_then_set_changes_only_what_was_edited(void **)
{
    start_service("flow: [{id: 3, resource: orders, count: 2}]\nsystem: [{qps: 500}]\n");
    load_read_only("flow: [{resource: fixed, count: 9}]");
    run_sentinelctl(0, "rules get | sed 's/count: 2\\b/count: 4/' >edited.yaml");
    assert_contains(run_sentinelctl(0, "rules set edited.yaml").stdout_text, "3 rules active\n");
    assert_int_equal(make_calls("orders", 9, nullptr), 4);

    struct command_result result = run_sentinelctl(0, "rules get --json --kind flow --source file");
    assert_contains(result.stdout_text, "\"id\": 3");
    assert_not_contains(result.stdout_text, "fixed");
    assert_not_contains(result.stdout_text, "qps");
}

static void test_rules_set_keeps_the_kinds_that_the_file_omits(void **)
{
    start_service("flow: [{resource: orders, count: 2}]\nsystem: [{qps: 500}]\n");
    write_text_file("rules.yaml", "flow: []\n");
    assert_string_equal(run_sentinelctl(0, "rules set rules.yaml").stdout_text, "1 rule active\n");
    send_authorized("GET /api/v1/rules", nullptr);
    assert_reply("total", "1");
}

static void test_rules_set_reports_errors_and_changes_nothing(void **)
{
    start_service("flow: [{resource: orders, count: 2}]\n");
    write_text_file("bad.yaml", "flow: []\ndegrade:\n- {resource: a, count: 1}\n");
    assert_contains(run_sentinelctl(1, "rules set bad.yaml").stderr_text,
                    "bad.yaml:3: degrade[0].timeWindow");
    write_text_file("good.yaml", "flow: []\n");
    assert_contains(run_sentinelctl(1, "rules set good.yaml --token wrong").stderr_text,
                    "the token is wrong");
    assert_contains(run_sentinelctl(2, "rules put good.yaml").stderr_text, "Usage");
    assert_int_equal(make_calls("orders", 9, nullptr), 2);
}

static void test_rules_set_does_not_overwrite_an_edit_made_since_get(void **)
{
    start_service("flow: [{id: 3, resource: orders, count: 2}]\n");
    run_sentinelctl(0, "rules get | sed 's/count: 2\\b/count: 4/' >edited.yaml");
    run_sentinelctl(0, "rules get --json --kind flow --source file >backup.json");
    assert_int_equal(send_authorized("POST /api/v1/rules/flow", "{'resource': 'late', 'count': 1}"),
                     201);

    assert_contains(run_sentinelctl(1, "rules set edited.yaml").stderr_text,
                    "have changed since they were read");
    assert_contains(run_sentinelctl(1, "rules set - <backup.json").stderr_text, "--force");
    assert_int_equal(make_calls("late", 9, nullptr), 1);
    assert_string_equal(run_sentinelctl(0, "rules set --force edited.yaml").stdout_text,
                        "1 rule active\n");
    assert_int_equal(make_calls("orders", 9, nullptr), 4);
}

static void test_rules_set_changes_every_kind_or_none(void **)
{
    start_service("flow: [{resource: orders, count: 2}]\n");
    load_read_only("system: [{id: 5, qps: 500}]");
    write_text_file("rules.yaml", "flow: []\nsystem: [{id: 5, qps: 9}]\n");
    assert_contains(run_sentinelctl(1, "rules set rules.yaml").stderr_text,
                    "built-in, which is read-only");

    /* A file from one source does not replace the rules of another without --force. */
    run_sentinelctl(0, "rules get --source built-in >fixed.yaml");
    run_sentinelctl(0, "rules set fixed.yaml");
    assert_contains(run_sentinelctl(1, "rules set fixed.yaml --source file").stderr_text,
                    "lists the rules of built-in");
    assert_contains(run_sentinelctl(1, "rules get --source biult-in").stderr_text,
                    "no such source");
    assert_int_equal(make_calls("orders", 9, nullptr), 2);
}

static void test_rules_set_writes_each_kind_to_the_source_that_holds_it(void **)
{
    start_service("flow: [{resource: orders, count: 2}]\n");
    add_store(SEN_KIND_SYSTEM, "[{\"qps\": 500}]");
    run_sentinelctl(0,
                    "rules get | sed 's/count: 2\\b/count: 4/; s/qps: 500/qps: 600/' >edited.yaml");

    store.full = true;
    assert_contains(run_sentinelctl(1, "rules set edited.yaml").stderr_text, "the store is full");
    assert_contains(run_sentinelctl(0, "rules get --source file").stdout_text, "count: 2");
    store.full = false;
    assert_string_equal(run_sentinelctl(0, "rules set edited.yaml").stdout_text,
                        "2 rules active\n");
    assert_contains(run_sentinelctl(0, "rules get --source store").stdout_text, "qps: 600");
    assert_int_equal(make_calls("orders", 9, nullptr), 4);
}

static void test_rules_round_trip_when_two_sources_have_one_id(void **)
{
    start_service(
        "flow: [{id: 1, resource: orders, count: 2}, {id: 2, resource: both, count: 7}]\n");
    load_read_only("flow: [{id: 1, resource: fixed, count: 9}, {id: 2, resource: both, count: 7}]");
    run_sentinelctl(0, "rules get | sed 's/count: 2\\b/count: 4/' >edited.yaml");
    assert_string_equal(run_sentinelctl(0, "rules set edited.yaml").stdout_text,
                        "4 rules active\n");
    assert_int_equal(make_calls("orders", 9, nullptr), 4);
    assert_not_contains(run_sentinelctl(0, "rules get --source file").stdout_text, "fixed");
}

static void test_oversized_response_is_rejected(void **)
{
    assert_contains(run_shell(1, "sentinelctl rules get --url 'file:///dev/zero?'").stderr_text,
                    "is over 128 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_top_lists_the_busiest_first_and_escapes_control_characters),
        SERVICE_TEST(test_rules_get_then_set_changes_only_what_was_edited),
        SERVICE_TEST(test_rules_set_keeps_the_kinds_that_the_file_omits),
        SERVICE_TEST(test_rules_set_reports_errors_and_changes_nothing),
        SERVICE_TEST(test_rules_set_does_not_overwrite_an_edit_made_since_get),
        SERVICE_TEST(test_rules_set_changes_every_kind_or_none),
        SERVICE_TEST(test_oversized_response_is_rejected),
        SERVICE_TEST(test_rules_set_writes_each_kind_to_the_source_that_holds_it),
        SERVICE_TEST(test_rules_round_trip_when_two_sources_have_one_id),
    };
    return cmocka_run_group_tests(tests, enter_temp_directory, leave_temp_directory);
}
