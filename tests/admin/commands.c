/* The commands of Sentinel's port that do not change rules, and custom commands. */
#include "service.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define RULE "flow: [{resource: orders, count: 3}]\n"

static const char *fetch_body(const char *path)
{
    assert_int_equal(send_request(format_text("GET %s", path), "", nullptr), 200);
    return reply.body;
}

/* Three passes, one of them a failure after 12 ms, and two blocks. */
static int64_t simulate_one_second(void)
{
    const sen_call_t web = { .origin = "web", .inbound = true };
    sen_entry_t entry;

    sen_entry_named(service.engine, "orders", 6, &web, &entry);
    service.now_ns += 12000000;
    sen_exit(&entry, SEN_FAILURE);
    assert_int_equal(make_calls("orders", 4, &web), 2);
    return end_second();
}

static void test_metric_has_a_line_for_each_busy_second_with_both_ends_inclusive(void **)
{
    start_service(RULE);
    int64_t first = simulate_one_second();
    end_second();
    make_calls("a|b\nc", 1, nullptr);
    int64_t third = end_second();
    char line[64];
    snprintf(line, sizeof line, "%" PRId64 "|orders|3|2|3|1|4|0|0|0\n", first);

    assert_string_equal(fetch_body(format_text("/metric?startTime=%" PRId64 "&endTime=%" PRId64,
                                               first + 999, third)),
                        format_text("%s%" PRId64 "|a_b\uFFFD0Ac|1|0|1|0|0|0|0|0\n", line, third));
    assert_string_equal(fetch_body(format_text("/metric?startTime=0&endTime=%" PRId64, third - 1)),
                        line);
    assert_string_equal(fetch_body("/metric?startTime=0&identity=orders"), line);
    assert_string_equal(fetch_body("/metric?startTime=0&maxLines=1"), line);
    assert_string_equal(fetch_body(format_text("/metric?startTime=%" PRId64, third + 1000)), "");
    assert_int_equal(send_request("GET /metric?startTime=yesterday", "", nullptr), 400);
}

static void test_cluster_node_has_the_last_second_and_the_last_minute(void **)
{
    start_service(RULE);
    sen_resource(service.engine, "idle \"one\"");
    simulate_one_second();
    fetch_body("/clusterNode?type=zero");
    assert_reply("0.resource", "'idle \\'one\\''");
    assert_reply("1.passQps", "3");
    assert_reply("1.totalQps", "5");
    assert_reply("1.averageRt", "4");

    end_second();
    fetch_body("/clusterNode?type=notZero");
    assert_int_equal(json_array_size(get_reply_value("")), 1);
    assert_reply("0.passQps", "0");
    assert_reply("0.oneMinuteBlock", "2");
    assert_reply("0.oneMinuteException", "1");
}

static void test_json_tree_lists_parents_first_under_one_root_and_ends_on_a_cycle(void **)
{
    static const char *const expected[][2] = {
        { "'http'", "0" }, { "'a'", "1" }, { "'b'", "2" }, { "'a'", "3" }
    };
    sen_entry_t entries[4];

    start_service("");
    for (size_t i = 0; i < 4; i++)
        sen_entry_named(service.engine, i % 2 ? "b" : "a", 1,
                        &(sen_call_t){ .entrance = i ? nullptr : "http",
                                       .parent = i ? &entries[i - 1] : nullptr },
                        &entries[i]);
    end_second();
    fetch_body("/jsonTree?type=root");
    assert_int_equal(json_array_size(get_reply_value("")), 5);
    assert_null(get_reply_value("0.parentId"));
    for (size_t i = 0; i < 4; i++) {
        assert_reply(format_text("%zu.resource", i + 1), expected[i][0]);
        assert_true(json_equal(get_reply_value(format_text("%zu.parentId", i + 1)),
                               get_reply_value(format_text("%s.id", expected[i][1]))));
    }
    assert_reply("1.passQps", "1");
    assert_reply("3.threadNum", "2");
}

static void test_text_tables_and_system_status_agree_with_the_traffic(void **)
{
    start_service(RULE);
    simulate_one_second();
    assert_contains(
        fetch_body("/cnode?id=rder"),
        format_text("1   %-40s0         3         2         3         5         4  ", "orders"));
    assert_contains(fetch_body("/origin?id=orders"), "id: orders\n\nidx origin");
    assert_contains(reply.body,
                    format_text("1   %-40s0         3         2         5         4  ", "web"));
    assert_int_equal(send_request("GET /origin?id=nothing", "", nullptr), 404);
    assert_int_equal(send_request("GET /cnode", "", nullptr), 400);
    fetch_body("/systemStatus");
    assert_reply("", "{'qps': 3.0, 'rqps': 3.0, 'b': 2.0, 'r': 4.0, 't': 0}");
}

static void test_switch_turns_enforcement_off_only_for_false(void **)
{
    start_service(RULE);
    assert_int_equal(send_authorized("GET /setSwitch?value=ture", nullptr), 400);
    assert_string_equal(fetch_body("/getSwitch"), "Sentinel switch value: true");
    send_authorized("GET /setSwitch?value=false", nullptr);
    assert_string_equal(reply.body, "Sentinel set switch value: false");
    assert_int_equal(make_calls("orders", 10, nullptr), 10);
    assert_true(was_logged("127.0.0.1 set enforcement to false"));
}

static void test_port_reports_its_identity_and_unknown_commands(void **)
{
    start_service("");
    assert_string_equal(fetch_body("/version"), "1.8.9-libsentinel-" SEN_VERSION);
    fetch_body("/basicInfo");
    assert_reply("ip", "'127.0.0.1'");
    assert_contains(fetch_body("/api"), "\"/setParamFlowRules\"");
    assert_int_equal(send_request("GET /gateway/getRules", "", nullptr), 400);
    assert_contains(reply.body, "Unknown command");
}

static void run_greeting(void *user, sen_admin_request_t *request)
{
    const char *name = sen_admin_parameter(request, "name");

    ++*(_Atomic int *)user;
    if (name)
        sen_admin_reply(request, 202, "text/x-name", name, strlen(name));
}

static void test_custom_command_needs_the_token_unless_it_is_read_only(void **)
{
    static _Atomic int run_count;
    sen_admin_command_t command = { "say/hello", "greets", run_greeting, (void *)&run_count,
                                    .read_only = false };
    sen_error_t error;

    start_service("");
    assert_int_equal(sen_admin_add_command(service.admin, &command, nullptr), 0);
    assert_int_equal(send_request("POST /say/hello", "", nullptr), 401);
    assert_int_equal(run_count, 0);
    assert_int_equal(send_request("POST /say/hello", AUTHORIZED, "name=a%2Bb+%2525"), 202);
    assert_string_equal(reply.body, "a+b %25");
    assert_contains(reply.headers, "Content-Type: text/x-name");
    assert_int_equal(send_request("POST /say/hello", AUTHORIZED, "name=a%00b"), 400);
    assert_contains(fetch_body("/api"), "{\"url\":\"/say/hello\",\"desc\":\"greets\"}");

    assert_int_equal(sen_admin_add_command(service.admin, &command, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_CONFLICT);
    command.name = "metrics";
    assert_int_equal(sen_admin_add_command(service.admin, &command, nullptr), -1);
    command.name = "peek";
    command.read_only = true;
    assert_int_equal(sen_admin_add_command(service.admin, &command, nullptr), 0);
    assert_string_equal(fetch_body("/peek"), "success");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_metric_has_a_line_for_each_busy_second_with_both_ends_inclusive),
        SERVICE_TEST(test_cluster_node_has_the_last_second_and_the_last_minute),
        SERVICE_TEST(test_json_tree_lists_parents_first_under_one_root_and_ends_on_a_cycle),
        SERVICE_TEST(test_text_tables_and_system_status_agree_with_the_traffic),
        SERVICE_TEST(test_switch_turns_enforcement_off_only_for_false),
        SERVICE_TEST(test_port_reports_its_identity_and_unknown_commands),
        SERVICE_TEST(test_custom_command_needs_the_token_unless_it_is_read_only),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
