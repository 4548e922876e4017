/* The REST API, and that the OpenAPI description has every route. */
#include "service.h"

#include "admin/routes.h"
#include "support/wait.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static json_int_t get_reply_integer(const char *path)
{
    assert_true(json_is_integer(get_reply_value(path)));
    return json_integer_value(get_reply_value(path));
}

static void assert_rejected(const char *line, const char *body, int status, const char *field)
{
    assert_int_equal(send_authorized(line, body), status);
    assert_reply("error.field", format_text("'%s'", field));
}

static void test_rule_of_each_kind_is_added_updated_and_deleted_and_survives_a_restart(void **)
{
    static const char *const rules[][2] = {
        { "flow", "'resource': 'a', 'count': 1" },
        { "degrade", "'resource': 'a', 'grade': 'errorCount', 'count': 1, 'timeWindow': 5" },
        { "system", "'qps': 100" },
        { "authority", "'resource': 'a', 'limitApp': 'web'" },
        { "param", "'resource': 'a', 'paramIdx': 0, 'count': 1" },
    };

    start_service("");
    for (size_t i = 0; i < 5; i++) {
        char path[64];
        assert_int_equal(send_authorized(format_text("POST /api/v1/rules/%s", rules[i][0]),
                                         format_text("{%s}", rules[i][1])),
                         201);
        snprintf(path, sizeof path, "/api/v1/rules/%s/%lld", rules[i][0], get_reply_integer("id"));
        assert_int_equal(send_authorized(format_text("PUT %s", path),
                                         format_text("{%s, 'shadow': true}", rules[i][1])),
                         200);
        restart_service();
        assert_int_equal(send_authorized(format_text("GET %s", path), nullptr), 200);
        assert_reply("shadow", "true");
        assert_reply("source", "'file'");
        assert_int_equal(send_authorized(format_text("DELETE %s", path), nullptr), 204);
        assert_rejected(format_text("GET %s", path), nullptr, 404, "id");
    }
}

static void test_change_on_a_stale_revision_is_a_conflict(void **)
{
    start_service("flow: [{id: 7, resource: a, count: 1}]\n");
    send_authorized("GET /api/v1/rules/flow", nullptr);
    json_int_t kind_revision = get_reply_integer("revision");
    send_authorized("GET /api/v1/rules/flow/7", nullptr);
    json_int_t revision = get_reply_integer("revision");
    assert_contains(reply.headers, format_text("ETag: \"%lld\"", revision));
    char *stale_rule = strdup(reply.body);

    assert_int_equal(
        send_authorized("PUT /api/v1/rules/flow/7",
                        format_text("{'resource': 'a', 'count': 2, 'revision': %lld}", revision)),
        200);
    assert_int_equal(send_authorized("PUT /api/v1/rules/flow/7", stale_rule), 409);
    assert_reply("error.code", "'conflict'");
    assert_int_equal(send_request("DELETE /api/v1/rules/flow/7",
                                  format_text(AUTHORIZED "If-Match: \"%lld\"\r\n", revision),
                                  nullptr),
                     409);
    assert_int_equal(send_authorized("PUT /api/v1/rules/flow",
                                     format_text("{'revision': %lld, 'rules': []}", kind_revision)),
                     409);
    assert_int_equal(make_calls("a", 5, nullptr), 2);
    free(stale_rule);
}

static void test_errors_name_the_field(void **)
{
    const char *post_rule = "POST /api/v1/rules/flow";

    start_service("flow: [{id: 7, resource: a, count: 1}]\n");
    assert_rejected(post_rule, "{'resource': 'a', 'count': -5}", 400, "count");
    assert_contains(reply.body, "\"message\":\"flow[0].count: must be");
    assert_rejected(post_rule, "{'count': 5}", 400, "resource");
    assert_rejected(post_rule, "{'resource': 'a', 'count': 5, 'perMinute': true}", 400,
                    "perMinute");
    assert_rejected(post_rule, "{'resource': 'a', 'tokenBucket': {'maxTokens': 1}}", 400,
                    "tokenBucket.fillInterval");
    assert_rejected("POST /api/v1/rules/gateway", "{}", 404, "kind");
    assert_rejected("PUT /api/v1/rules/flow/7", "{'id': 8, 'resource': 'a', 'count': 1}", 400,
                    "id");
    assert_rejected("DELETE /api/v1/rules/flow/seven", nullptr, 400, "id");
    assert_rejected("PUT /api/v1/rules/flow", "{}", 400, "rules");
    assert_rejected("GET /api/v1/resources?limit=-1", nullptr, 400, "limit");
    assert_rejected("GET /api/v1/resources?sort=size", nullptr, 400, "sort");
    assert_rejected("GET /api/v1/history?seconds=301", nullptr, 400, "seconds");
    assert_rejected("POST /api/v1/breakers/force", "{'resource': 'a', 'state': 'ajar'}", 400,
                    "state");
    assert_rejected("PUT /api/v1/switches/x", "{'position': true}", 400, "position");
    assert_rejected("PUT /api/v1/enabled", "{'enabled': 'no'}", 400, "enabled");
    assert_int_equal(send_authorized(post_rule, "{'resource': \xff"), 400);
    assert_reply("error.code", "'invalid'");
    assert_int_equal(send_authorized("PATCH /api/v1/rules/flow/7", "{}"), 405);
    assert_int_equal(send_authorized("GET /api/v1/nothing", nullptr), 404);
}

static void test_body_may_start_with_a_byte_order_mark(void **)
{
    start_service("");
    assert_int_equal(
        send_authorized("POST /api/v1/rules/flow", "\xEF\xBB\xBF{'resource': 'a', 'count': 1}\r\n"),
        201);
    assert_int_equal(make_calls("a", 5, nullptr), 1);
}

static void test_body_of_too_many_values_is_rejected_unparsed(void **)
{
    struct sen_buffer form = { 0 };

    start_service("");
    sen_buffer_append_string(&form, "type=flow&data=[");
    for (int i = 0; i < SEN_MAX_BODY_VALUES; i++)
        sen_buffer_append_string(&form, "0,");
    assert_int_equal(send_authorized("POST /setRules", form.data), 400);
    assert_contains(reply.body, "data has more than 1000000 values");
    assert_int_equal(send_authorized("PUT /api/v1/enabled", strchr(form.data, '[')), 400);
    assert_reply("error.code", "'limit'");
    sen_text_free(&form);
}

static void test_listing_can_be_sent_back_whole_but_a_read_only_rule_cannot_change(void **)
{
    start_service("flow: [{resource: own, count: 1}]\n");
    load_read_only("flow: [{id: 5, resource: fixed, count: 2}, {resource: plain, count: 3}]");
    send_authorized("GET /api/v1/rules/flow", nullptr);
    assert_reply("rules.1.writable", "false");
    char *listing = strdup(reply.body);
    assert_int_equal(send_authorized("PUT /api/v1/rules/flow", listing), 200);
    assert_string_equal(reply.body, listing);
    free(listing);

    assert_int_equal(
        send_authorized("PUT /api/v1/rules/flow", "[{'id': 5, 'resource': 'fixed', 'count': 9}]"),
        403);
    assert_contains(reply.body, "built-in");
    assert_int_equal(send_authorized("DELETE /api/v1/rules/flow/5", nullptr), 403);
    assert_reply("error.code", "'readOnly'");
}

static void test_search_or_page_that_is_sent_back_deletes_nothing(void **)
{
    start_service("flow: [{resource: a, count: 1}, {resource: b, count: 1}]\n");
    for (int i = 0; i < 2; i++) {
        send_authorized(i ? "GET /api/v1/rules/flow?search=a" : "GET /api/v1/rules/flow?limit=1",
                        nullptr);
        assert_rejected("PUT /api/v1/rules/flow", format_text("%s", reply.body), 400, "partial");
    }
    assert_int_equal(make_calls("b", 5, nullptr), 1);
}

static void test_listing_of_one_source_never_replaces_another(void **)
{
    start_service("flow: [{resource: own, count: 1}]\n");
    load_read_only("flow: [{resource: fixed, count: 2}]");
    send_authorized("GET /api/v1/rules/flow?source=built-in", nullptr);
    assert_reply("source", "'built-in'");
    const char *listing = strdupa(reply.body);
    char *rules = json_dumps(get_reply_value("rules"), 0);

    assert_int_equal(send_authorized("PUT /api/v1/rules/flow", listing), 200);
    assert_string_equal(reply.body, listing);
    assert_rejected("PUT /api/v1/rules/flow?source=file", listing, 400, "source");
    assert_rejected("PUT /api/v1/rules/flow", rules, 400, "source");
    assert_rejected("PUT /api/v1/rules/flow", format_text("{'rules': %s}", rules), 400, "source");
    assert_rejected("PUT /api/v1/rules", format_text("{'flow': %s}", rules), 400, "source");
    assert_rejected("GET /api/v1/rules?source=biult-in", nullptr, 404, "source");
    assert_int_equal(make_calls("own", 5, nullptr), 1);

    /* A whole listing without the source's last rule does delete it. */
    assert_int_equal(
        send_authorized("PUT /api/v1/rules/flow", format_text("{'total': 2, 'rules': %s}", rules)),
        200);
    assert_reply("total", "1");
    assert_int_equal(send_authorized("PUT /api/v1/rules/flow", rules), 200);
    free(rules);
}

static void test_listed_number_is_exact_and_as_short_as_it_was_typed(void **)
{
    start_service("flow: [{resource: own, count: 0.1}]\n");
    load_read_only("flow: [{resource: fixed, count: 33.333333333333336}]");
    send_authorized("GET /api/v1/rules/flow", nullptr);
    assert_contains(reply.body, "\"count\":0.1,");
    assert_contains(reply.body, "\"count\":33.333333333333336,");
    assert_int_equal(send_authorized("PUT /api/v1/rules/flow", format_text("%s", reply.body)), 200);
    assert_reply("total", "2");
}

static void test_rule_that_matches_no_resource_is_flagged(void **)
{
    start_service(
        "flow: [{resource: orders, count: 1}, {resource: odrers, count: 1}]\nsystem: [{qps: 9}]\n");
    sen_resource(service.engine, "orders");
    send_authorized("GET /api/v1/rules", nullptr);
    assert_reply("rules.0.unmatched", "false");
    assert_reply("rules.1.unmatched", "true");
    assert_reply("rules.2.unmatched", "false");
}

static void test_resources_are_searched_sorted_and_paged(void **)
{
    start_service("flow: [{resource: /Cart, count: 1}]\n");
    sen_resource(service.engine, "declared");
    make_calls("/Cart", 3, nullptr);
    make_calls("/search", 5, nullptr);
    end_second();

    send_authorized("GET /api/v1/resources?sort=calls&offset=1&limit=1", nullptr);
    assert_reply("total", "3");
    assert_int_equal(json_array_size(get_reply_value("resources")), 1);
    assert_reply("resources.0.second",
                 "{'passes': 1, 'blocks': 2, 'completions': 1, 'errors': 0, 'responseMs': 0.0}");
    assert_reply("resources.0.ruled", "true");
    send_authorized("GET /api/v1/resources?sort=-name", nullptr);
    assert_reply("resources.0.declared", "true");
    send_authorized("GET /api/v1/resources?search=cAr", nullptr);
    assert_reply("total", "1");
}

static void test_name_of_any_bytes_is_listed_and_found_again(void **)
{
    sen_entry_t entry;

    start_service("");
    sen_entry_named(service.engine, "\xE8\xAE\xA2\0\xFF\"", 6, &(sen_call_t){ .origin = "\x1B[2J" },
                    &entry);
    end_second();
    send_authorized("GET /api/v1/resource?name=%E8%AE%A2%EF%BF%BD00%EF%BF%BDFF%22", nullptr);
    assert_reply("name", "'\\u8BA2\\uFFFD00\\uFFFDFF\\''");
    assert_reply("inFlight", "1");
    assert_reply("origins.0.name", "'\\uFFFD1B[2J'");
    send_authorized("GET /api/v1/history?resource=%E8%AE%A2%EF%BF%BD00%EF%BF%BDFF%22", nullptr);
    assert_reply("points.0.passes", "1");
}

static void test_recent_blocks_name_their_rule_also_after_it_is_gone(void **)
{
    sen_arg_t user = { "u1", 2 };

    start_service("param: [{id: 4, resource: a, paramIdx: 0, count: 1}]\n");
    for (int second = 0; second < 2; second++) {
        make_calls("a", 3, &(sen_call_t){ .origin = "web", .args = &user, .arg_count = 1 });
        end_second();
    }
    send_authorized("GET /api/v1/resource?name=a", nullptr);
    assert_reply("hotValues.0.value", "'u1'");
    send_authorized("DELETE /api/v1/rules/param/4", nullptr);

    send_authorized("GET /api/v1/blocks", nullptr);
    assert_reply("total", "1");
    assert_reply("blocks.0.count", "5");
    assert_reply("blocks.0.reason", "'param'");
    assert_reply("blocks.0.origin", "'web'");
    assert_reply("blocks.0.detail", "'u1'");
    assert_reply("blocks.0.rule.id", "4");
    assert_reply("blocks.0.rule.source", "'file'");
}

static void test_breaker_is_forced_and_released(void **)
{
    start_service(
        "degrade: [{resource: a, count: 9, timeWindow: 1}, {resource: b, count: 9, timeWindow: "
        "1}]\n");
    assert_int_equal(
        send_authorized("POST /api/v1/breakers/force", "{'resource': 'b', 'state': 'open'}"), 200);
    assert_int_equal(make_calls("b", 1, nullptr), 0);
    send_authorized("GET /api/v1/breakers", nullptr);
    assert_reply("breakers.0.resource", "'b'");
    assert_reply("breakers.0.forced", "true");
    assert_reply("breakers.1.state", "'closed'");
    assert_int_equal(
        send_authorized("POST /api/v1/breakers/release", "{'resource': 'b', 'index': 0}"), 200);
    assert_int_equal(make_calls("b", 1, nullptr), 1);
    assert_int_equal(send_authorized("POST /api/v1/breakers/release", "{'resource': 'c'}"), 404);
}

static void test_switches_turn_rules_off_and_on(void **)
{
    start_service("flow: [{resource: a, count: 0, runtimeKey: limits/a}]\n");
    assert_int_equal(send_authorized("PUT /api/v1/switches/limits%2Fa", "{'position': 'off'}"),
                     200);
    assert_int_equal(make_calls("a", 1, nullptr), 1);
    send_authorized("GET /api/v1/switches", nullptr);
    assert_reply("switches", "[{'key': 'limits/a', 'position': 'off'}]");
    send_authorized("PUT /api/v1/switches/limits/a", "{'position': 'default'}");
    assert_int_equal(make_calls("a", 1, nullptr), 0);
    send_authorized("PUT /api/v1/enabled", "{'enabled': false}");
    assert_int_equal(make_calls("a", 1, nullptr), 1);
}

static void test_failing_source_shows_with_its_error(void **)
{
    start_service("flow: [{resource: a, count: 1}]\n");
    assert_int_equal(unlink(service.rule_path), 0);
    poll_until(send_authorized("GET /api/v1/status", nullptr) &&
                   get_reply_integer("failingSources") > 0,
               sleep_for_ms(20));
    send_authorized("GET /api/v1/sources", nullptr);
    assert_reply("sources.0.state", "'failing'");
    assert_reply("sources.0.rules", "1");
    assert_true(json_string_length(get_reply_value("sources.0.lastError")) > 0);
}

static void test_description_has_exactly_the_routes_and_their_permissions(void **)
{
    size_t unmatched_count = 0;
    const char *path;
    json_t *item;

    start_service("");
    send_authorized("GET /api/v1/openapi.json", nullptr);
    json_object_foreach (get_reply_value("paths"), path, item)
        unmatched_count +=
            json_object_size(item) - (json_object_get(item, "parameters") != nullptr);
    for (const struct sen_http_route *route = sen_admin_routes; route->path; route++) {
        if (strncmp(route->path, SEN_REST_PREFIX, strlen(SEN_REST_PREFIX)) != 0)
            continue;
        char method[8] = "";
        for (size_t i = 0; route->method[i]; i++)
            method[i] = (char)tolower(route->method[i]);
        item = json_object_get(get_reply_value("paths"), route->path + strlen(SEN_REST_PREFIX) - 1);
        json_t *operation = json_object_get(item, method);
        assert_non_null(operation);
        assert_int_equal(json_object_get(operation, "security") != nullptr,
                         route->permission == SEN_PERMISSION_WRITE);
        unmatched_count--;
    }
    assert_int_equal(unmatched_count, 0);
    assert_reply(
        "components.schemas.FlowRule.properties.tokenBucket.properties.tokensPerFill.default", "1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_rule_of_each_kind_is_added_updated_and_deleted_and_survives_a_restart),
        SERVICE_TEST(test_change_on_a_stale_revision_is_a_conflict),
        SERVICE_TEST(test_errors_name_the_field),
        SERVICE_TEST(test_body_may_start_with_a_byte_order_mark),
        SERVICE_TEST(test_body_of_too_many_values_is_rejected_unparsed),
        SERVICE_TEST(test_listing_can_be_sent_back_whole_but_a_read_only_rule_cannot_change),
        SERVICE_TEST(test_search_or_page_that_is_sent_back_deletes_nothing),
        SERVICE_TEST(test_listing_of_one_source_never_replaces_another),
        SERVICE_TEST(test_listed_number_is_exact_and_as_short_as_it_was_typed),
        SERVICE_TEST(test_rule_that_matches_no_resource_is_flagged),
        SERVICE_TEST(test_resources_are_searched_sorted_and_paged),
        SERVICE_TEST(test_name_of_any_bytes_is_listed_and_found_again),
        SERVICE_TEST(test_recent_blocks_name_their_rule_also_after_it_is_gone),
        SERVICE_TEST(test_breaker_is_forced_and_released),
        SERVICE_TEST(test_switches_turn_rules_off_and_on),
        SERVICE_TEST(test_failing_source_shows_with_its_error),
        SERVICE_TEST(test_description_has_exactly_the_routes_and_their_permissions),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
