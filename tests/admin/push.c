/* setRules as a difference: what the dashboard cannot see stays, and a bad push changes nothing. */
#include "service.h"

#include "admin/text.h"
#include "io/http_client/http_client.h"

#include <stdlib.h>
#include <string.h>

/* The dashboard's copy of the rules of one kind. */
static json_t *dashboard_rules;
static const char *kind;

/* Lists the rules of `type`, and keeps only the fields that the dashboard's entities have. */
static void list_rules(const char *type)
{
    static const char known_fields[] =
        " resource limitApp grade count strategy refResource controlBehavior "
        "warmUpPeriodSec maxQueueingTimeMs clusterMode clusterConfig qps avgRt "
        "maxThread highestSystemLoad highestCpuUsage timeWindow ";
    const char *key;
    json_t *value;
    void *next;

    kind = type;
    assert_int_equal(
        send_request(format_text("GET /getRules?type=%s", kind), DASHBOARD_AGENT, nullptr), 200);
    json_decref(dashboard_rules);
    dashboard_rules = json_incref(get_reply_value(""));
    for (size_t i = 0; i < json_array_size(dashboard_rules); i++) {
        json_t *rule = json_array_get(dashboard_rules, i);
        json_object_foreach_safe (rule, next, key, value) {
            if (!strstr(known_fields, format_text(" %s ", key)))
                json_object_del(rule, key);
        }
        json_object_set_new(rule, "regex", json_false());
    }
}

static void edit_row(size_t row, const char *key, json_int_t value)
{
    assert_int_equal(
        json_object_set_new(json_array_get(dashboard_rules, row), key, json_integer(value)), 0);
}

static void add_row(const char *resource)
{
    json_array_append_new(dashboard_rules,
                          json_pack("{s:s, s:i}", "resource", resource, "count", 1));
}

static int push_rules(void)
{
    char *json = json_dumps(dashboard_rules, 0);
    struct sen_buffer form = { 0 };

    sen_http_append_escaped(&form, "type=", kind);
    sen_http_append_escaped(&form, "&data=", json);
    send_request("POST /setRules", DASHBOARD_AGENT, form.data);
    sen_text_free(&form);
    free(json);
    return reply.status;
}

static void assert_rule_count(const char *count)
{
    send_authorized("GET /api/v1/rules", nullptr);
    assert_reply("total", count);
}

static void test_edit_keeps_what_the_dashboard_cannot_see(void **)
{
    start_service(
        "flow:\n"
        "- {id: 1, resource: a, count: 100, statIntervalMs: 60000}\n"
        "- {id: 2, resource: b, count: 5, shadow: true}\n"
        "- {id: 3, resource: 'c.+', count: 5, regex: true}\n"
        "- {id: 4, resource: d, tokenBucket: {maxTokens: 9, tokensPerFill: 2, fillInterval: "
        "5s}}\n");
    for (size_t row = 0; row < 4; row++) {
        list_rules("flow");
        edit_row(row, "count", 7);
        assert_int_equal(push_rules(), 200);
        assert_string_equal(reply.body, "success");
    }
    restart_service();
    send_authorized("GET /api/v1/rules", nullptr);
    for (int row = 0; row < 4; row++) {
        assert_reply(format_text("rules.%d.id", row), format_text("%d", row + 1));
        assert_reply(
            format_text(row < 3 ? "rules.%d.count" : "rules.%d.tokenBucket.tokensPerFill", row),
            "7");
    }
    assert_reply("rules.0.statIntervalMs", "60000");
    assert_reply("rules.1.shadow", "true");
    assert_reply("rules.2.regex", "true");
    assert_reply("rules.3.tokenBucket.maxTokens", "9");
}

static void test_edit_that_would_discard_a_hidden_algorithm_is_rejected(void **)
{
    start_service("flow:\n"
                  "- {resource: quota, count: 100, statIntervalMs: 60000}\n"
                  "- {resource: bucket, tokenBucket: {maxTokens: 9, fillInterval: 5s}}\n");
    list_rules("flow");
    edit_row(0, "controlBehavior", 2);
    assert_int_equal(push_rules(), 400);
    assert_contains(reply.body, "\"quota\" counts in a window of its own");
    list_rules("flow");
    edit_row(1, "grade", 0);
    assert_int_equal(push_rules(), 400);
    assert_contains(reply.body, "\"bucket\" is a token bucket");
}

static void test_unchanged_push_writes_nothing_whatever_the_order_and_the_rounding(void **)
{
    const char *rules =
        "# by hand\n"
        "degrade:\n"
        "- {resource: a, grade: errorRatio, count: 0.3333333333333333, timeWindow: 0.5}\n"
        "- {resource: b, count: 20, timeWindow: 3}\n";
    start_service(rules);
    list_rules("degrade");
    json_array_append(dashboard_rules, json_array_get(dashboard_rules, 0));
    json_array_remove(dashboard_rules, 0);
    assert_int_equal(push_rules(), 200);

    char *stored = read_text_file(service.rule_path);
    assert_string_equal(stored, rules);
    free(stored);
}

static void test_other_sources_rules_are_left_alone_and_rejected_by_name_if_changed(void **)
{
    start_service("flow: [{resource: own, count: 1}]\n");
    load_read_only("flow: [{resource: fixed, count: 2}]");
    list_rules("flow");
    add_row("a+b %41");
    assert_int_equal(push_rules(), 200);
    char *stored = read_text_file(service.rule_path);
    assert_contains(stored, "a+b %41");
    assert_not_contains(stored, "fixed");
    free(stored);

    edit_row(1, "count", 3);
    assert_int_equal(push_rules(), 403);
    assert_contains(reply.body, "\"fixed\" comes from built-in, which is read-only");
    json_array_remove(dashboard_rules, 1);
    assert_int_equal(push_rules(), 403);
    assert_rule_count("3");
}

static void test_push_on_a_stale_listing_is_rejected_by_name_in_the_log_and_the_console(void **)
{
    start_service("flow: [{resource: a, count: 1}]\n");
    list_rules("flow");
    assert_int_equal(
        send_authorized("POST /api/v1/rules/flow", "{'resource': 'newer', 'count': 2}"), 201);
    send_request("GET /getRules?type=flow", "User-Agent: curl\r\n", nullptr);

    edit_row(0, "count", 9);
    assert_int_equal(push_rules(), 409);
    assert_contains(reply.body, "\"a\", \"newer\"");
    assert_true(was_logged("setRules rejected: the listing is stale"));
    send_authorized("GET /api/v1/status", nullptr);
    assert_contains(json_string_value(get_reply_value("notices.0.message")), "stale");

    list_rules("flow");
    edit_row(0, "count", 9);
    assert_int_equal(push_rules(), 200);
    assert_rule_count("2");
}

static void test_page_from_before_a_restart_or_a_failed_listing_removes_nothing(void **)
{
    start_service("flow: [{resource: a, count: 1}, {resource: b, count: 2}]\n");
    list_rules("flow");
    json_array_clear(dashboard_rules);
    add_row("only");
    json_object_set_new(json_array_get(dashboard_rules, 0), "count", json_integer(3));
    assert_int_equal(push_rules(), 409);

    list_rules("flow");
    restart_service();
    json_array_remove(dashboard_rules, 0);
    assert_int_equal(push_rules(), 409);
    assert_rule_count("2");
}

static void test_change_to_one_of_two_identical_rows_is_rejected(void **)
{
    start_service(
        "flow: [{resource: a, count: 10}, {resource: a, count: 10, statIntervalMs: 60000}]\n");
    list_rules("flow");
    add_row("b");
    assert_int_equal(push_rules(), 200);
    edit_row(0, "count", 5);
    assert_int_equal(push_rules(), 409);
    assert_contains(reply.body, "several rules for \"a\"");
}

static void test_two_rules_of_one_resource_each_keep_their_window(void **)
{
    start_service(
        "flow: [{resource: a, count: 10}, {resource: a, count: 99, statIntervalMs: 60000}]\n");
    list_rules("flow");
    edit_row(1, "count", 200);
    json_array_append(dashboard_rules, json_array_get(dashboard_rules, 0));
    json_array_remove(dashboard_rules, 0);
    assert_int_equal(push_rules(), 200);
    send_authorized("GET /api/v1/rules", nullptr);
    assert_reply("rules.0.statIntervalMs", "1000");
    assert_reply("rules.1.count", "200");
    assert_reply("rules.1.statIntervalMs", "60000");
}

static void test_system_rule_is_a_row_for_each_threshold(void **)
{
    start_service("system: [{maxThread: 8, qps: 100, shadow: true}]\n");
    list_rules("system");
    assert_int_equal(json_array_size(dashboard_rules), 2);
    edit_row(0, "qps", 50);
    assert_int_equal(push_rules(), 200);
    json_array_remove(dashboard_rules, 1);
    assert_int_equal(push_rules(), 200);
    assert_rule_count("1");
    assert_reply("rules.0.qps", "50");
    assert_reply("rules.0.maxThread", "-1");
    assert_reply("rules.0.shadow", "true");
    json_array_clear(dashboard_rules);
    assert_int_equal(push_rules(), 200);
    assert_rule_count("0");
}

static void test_cluster_rule_keeps_its_flow_id_and_its_fallback(void **)
{
    start_service(
        "flow: [{resource: a, count: 10, clusterMode: true, clusterConfig: {flowId: 77}}]\n");
    list_rules("flow");
    json_t *config = json_object_get(json_array_get(dashboard_rules, 0), "clusterConfig");
    json_object_set_new(config, "flowId", json_integer(3));
    json_object_set_new(config, "fallbackToLocalWhenFail", json_true());
    edit_row(0, "count", 20);
    assert_int_equal(push_rules(), 200);
    send_authorized("GET /api/v1/rules", nullptr);
    assert_reply("rules.0.clusterConfig.flowId", "77");
    assert_null(get_reply_value("rules.0.clusterConfig.fallbackToLocalWhenFail"));
}

static void test_bad_push_changes_nothing_and_names_the_cause(void **)
{
    start_service("flow: [{resource: a, count: 1}]\n");
    assert_int_equal(send_authorized("POST /setRules", "type=flow"), 400);
    assert_contains(reply.body, "data: must be a JSON array");
    assert_int_equal(send_authorized("POST /setRules", "type=flow&data=[{"), 400);
    assert_int_equal(send_authorized("POST /setRules", "type=gateway&data=[]"), 400);
    assert_contains(reply.body, "invalid type");
    assert_int_equal(
        send_authorized("POST /setRules",
                        "type=flow&data=[{'resource':'b','count':1},{'resource':'c','count':-5}]"),
        400);
    assert_contains(reply.body, "flow[1].count");
    assert_rule_count("1");
}

static void test_script_with_the_token_sets_any_field_without_listing(void **)
{
    start_service("flow: [{resource: a, count: 1, shadow: true}, {resource: gone, count: 1}]\n");
    assert_int_equal(
        send_authorized(
            "POST /setRules",
            "type=flow&data=[{'resource':'a','count':1,'shadow':false,'statIntervalMs':60000},"
            "{'resource':'b','count':2,'controlBehavior':'pacing'}]"),
        200);
    assert_rule_count("2");
    assert_reply("rules.0.shadow", "false");
    assert_reply("rules.0.statIntervalMs", "60000");
    assert_reply("rules.0.sampleCount", "10");
    assert_reply("rules.1.controlBehavior", "2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_edit_keeps_what_the_dashboard_cannot_see),
        SERVICE_TEST(test_edit_that_would_discard_a_hidden_algorithm_is_rejected),
        SERVICE_TEST(test_unchanged_push_writes_nothing_whatever_the_order_and_the_rounding),
        SERVICE_TEST(test_other_sources_rules_are_left_alone_and_rejected_by_name_if_changed),
        SERVICE_TEST(test_push_on_a_stale_listing_is_rejected_by_name_in_the_log_and_the_console),
        SERVICE_TEST(test_page_from_before_a_restart_or_a_failed_listing_removes_nothing),
        SERVICE_TEST(test_change_to_one_of_two_identical_rows_is_rejected),
        SERVICE_TEST(test_two_rules_of_one_resource_each_keep_their_window),
        SERVICE_TEST(test_system_rule_is_a_row_for_each_threshold),
        SERVICE_TEST(test_cluster_rule_keeps_its_flow_id_and_its_fallback),
        SERVICE_TEST(test_bad_push_changes_nothing_and_names_the_cause),
        SERVICE_TEST(test_script_with_the_token_sets_any_field_without_listing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
