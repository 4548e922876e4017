/* /metrics and /stats. */
#include "service.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void assert_series(const char *series)
{
    assert_contains(reply.body, format_text("\n%s\n", series));
}

static void test_counters_follow_the_traffic_and_survive_a_reload(void **)
{
    sen_entry_t failing;
    sen_entry_t in_flight;

    start_service("flow: [{resource: a, count: 3}, {resource: s, count: 0, shadow: true}]\n"
                  "degrade: [{resource: b, count: 9, timeWindow: 1}]\n");
    sen_entry_named(service.engine, "a", 1, nullptr, &failing);
    sen_entry_named(service.engine, "a", 1, nullptr, &in_flight);
    service.now_ns += 12500000;
    sen_exit(&failing, SEN_FAILURE);
    make_calls("a", 5, nullptr);
    make_calls("s", 2, nullptr);
    sen_breaker_force(service.engine, "b", 0, SEN_BREAKER_OPEN, nullptr);
    send_authorized("PUT /api/v1/rules/flow", "[]");

    assert_int_equal(send_request("GET /metrics", "", nullptr), 200);
    assert_contains(reply.headers, SEN_METRICS_CONTENT_TYPE);
    assert_series("sentinel_passes_total{resource=\"a\"} 3");
    assert_series("sentinel_blocks_total{resource=\"a\",reason=\"flow\"} 4");
    assert_series("sentinel_shadow_blocks_total{resource=\"s\"} 2");
    assert_series("sentinel_errors_total{resource=\"a\"} 1");
    assert_series("sentinel_in_flight{resource=\"a\"} 1");
    assert_series("sentinel_response_seconds_sum{resource=\"a\"} 0.012500");
    assert_series("sentinel_response_seconds_count{resource=\"a\"} 2");
    assert_series("sentinel_breaker_state{resource=\"b\",index=\"0\"} 1");
    assert_series("sentinel_reloads_total 2");
    assert_series("sentinel_source_up{source=\"file\"} 1");
    assert_series("sentinel_source_errors_total{source=\"file\"} 0");
    assert_series("sentinel_overflows_total 0");
    assert_series("sentinel_evictions_total 0");
}

static void test_escaped_names_are_printable_and_distinct(void **)
{
    static const char *const names[][2] = {
        { "a\"} 1\\", "a\\\"} 1\\\\" },
        { "a\nb", "a\uFFFD0Ab" },
        { "\xFF", "\uFFFDFF" },
        { "\uFFFDFF", "\uFFFDEF\uFFFDBF\uFFFDBDFF" },
        { "\xED\xA0\x80", "\uFFFDED\uFFFDA0\uFFFD80" },
        { "\xF4\x90\x80\x80", "\uFFFDF4\uFFFD90\uFFFD80\uFFFD80" },
        { "\xC2\x9B\xE8\xAE", "\uFFFDC2\uFFFD9B\uFFFDE8\uFFFDAE" },
        { "订单 é 😀", "订单 é 😀" },
    };

    start_service("");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        make_calls(names[i][0], 1, nullptr);
        send_request("GET /metrics", "", nullptr);
        assert_series(format_text("sentinel_passes_total{resource=\"%s\"} 1", names[i][1]));
    }
}

static void collect_metrics(void *user, sen_metrics_t *metrics)
{
    sen_metrics_family(metrics, "shop_level", SEN_METRIC_GAUGE, user);
    sen_metrics_sample(metrics, &(sen_label_t){ "tank", "x\"yz", 3 }, 1, -0.25);
    sen_metrics_sample(metrics, nullptr, 0, INFINITY);
}

static void test_c_call_gives_the_same_text_with_the_hosts_series(void **)
{
    start_service_with(
        "", (sen_admin_config_t){ .collect = collect_metrics, .collect_user = "Two\nlines" });
    make_calls("a", 1, nullptr);
    send_request("GET /metrics", "", nullptr);
    assert_series("# HELP shop_level Two\\nlines\n# TYPE shop_level gauge\n"
                  "shop_level{tank=\"x\\\"y\"} -0.25\nshop_level +Inf");

    char *direct = sen_metrics_text(service.engine, collect_metrics, "Two\nlines", nullptr);
    assert_string_equal(direct, reply.body);
    free(direct);
}

static void test_stats_has_envoys_counter_for_each_bucket(void **)
{
    start_service("flow:\n- {resource: tcp, tokenBucket: {maxTokens: 1, fillInterval: 3s}}\n"
                  "- {resource: idle, tokenBucket: {maxTokens: 1, fillInterval: 3s}}\n");
    make_calls("tcp", 3, nullptr);
    send_request("GET /stats", "", nullptr);
    assert_contains(reply.body, "listener_local_ratelimit.idle.rate_limited: 0\n");
    send_request("GET /stats?usedonly", "", nullptr);
    assert_string_equal(reply.body, "listener_local_ratelimit.tcp.rate_limited: 2\n");
    send_request("GET /stats?filter=tcp&format=json", "", nullptr);
    assert_reply("stats", "[{'name': 'listener_local_ratelimit.tcp.rate_limited', 'value': 2}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_counters_follow_the_traffic_and_survive_a_reload),
        SERVICE_TEST(test_escaped_names_are_printable_and_distinct),
        SERVICE_TEST(test_c_call_gives_the_same_text_with_the_hosts_series),
        SERVICE_TEST(test_stats_has_envoys_counter_for_each_bucket),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
