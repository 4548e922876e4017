/* examples/http/service.c, tested over HTTP. */
#include "support/http.h"
#include "support/files.h"
#include "support/process.h"
#include "support/test.h"
#include "support/thread_group.h"
#include "support/wait.h"

#include <sentinel/sentinel.h>

#include <stdatomic.h>
#include <stdlib.h>

static struct child_process service;
static int service_port;

struct response_summary {
    int status; /* 0 if there was no response */
    long retry_after_sec;
    char body[64];
};

static void start_service(const char *rules_path)
{
    start_child_process(&service, "'%s/examples/http-service' %s 0", get_build_directory(),
                        rules_path);
    service_port = read_listening_port(&service);
}

static struct response_summary send_request(const char *method_and_path)
{
    const char *body = strncmp(method_and_path, "POST", strlen("POST")) == 0 ? "item=1" : nullptr;
    struct http_response response = send_http_request(service_port, method_and_path, nullptr, body);
    const char *retry_after = find_http_header(&response, "Retry-After");
    struct response_summary summary = {
        .status = response.status,
        .retry_after_sec = retry_after ? strtol(retry_after, nullptr, 10) : 0,
    };

    snprintf(summary.body, sizeof summary.body, "%s", response.body);
    free_http_response(&response);
    return summary;
}

struct verdict_counts {
    atomic_int pass_count;
    atomic_int block_count;
};

static uint64_t send_fifty_orders(void *argument, size_t)
{
    struct verdict_counts *counts = argument;

    for (int i = 0; i < 50; i++) {
        const struct response_summary response = send_request("GET /orders");

        counts->pass_count += response.status == 200 && response.retry_after_sec == 0;
        counts->block_count += response.status == 429 && response.retry_after_sec > 0;
    }
    return 0;
}

static void test_limit_is_exact_under_eight_clients(void **)
{
    struct verdict_counts counts = { 0 };

    start_service("tests/examples/rules/recovering.json");
    run_thread_group(8, send_fifty_orders, &counts);
    assert_int_equal(counts.pass_count, 100);
    assert_int_equal(counts.block_count, 300);
    assert_string_equal(finish_child_process(&service, SIGTERM, 0), "");
}

static void test_open_breaker_returns_503_or_falls_back(void **)
{

    start_service("tests/examples/rules/daily.yaml");
    assert_int_equal(send_request("POST /reserve").status, 200);
    assert_string_equal(send_request("GET /stock").body, "42 in stock\n");

    /* The failure that the fallback hides is one of the five that open the breaker. */
    assert_int_equal(send_request("POST /warehouse/down").status, 200);
    assert_string_equal(send_request("GET /stock").body, "42 in stock (cached)\n");
    for (int i = 0; i < 4; i++)
        assert_int_equal(send_request("POST /reserve").status, 502);

    assert_int_equal(send_request("POST /warehouse/up").status, 200);
    struct response_summary blocked = send_request("POST /reserve");
    assert_int_equal(blocked.status, 503);
    assert_in_range(blocked.retry_after_sec, 1, 3601);
    assert_string_equal(send_request("GET /stock").body, "42 in stock (cached)\n");
    assert_int_equal(send_request("GET /orders").status, 200);
    assert_string_equal(finish_child_process(&service, SIGINT, 0),
                        "breaker warehouse: closed -> open\n");
}

static void test_breaker_closes_when_the_dependency_recovers(void **)
{
    struct response_summary response;

    start_service("tests/examples/rules/recovering.json");
    assert_int_equal(send_request("POST /warehouse/down").status, 200);
    assert_int_equal(send_request("POST /reserve").status, 502);
    assert_int_equal(send_request("POST /warehouse/up").status, 200);
    while ((response = send_request("POST /reserve")).status == 503) {
        assert_true(response.retry_after_sec > 0);
        sleep_for_ms(100);
    }
    assert_int_equal(response.status, 200);
    assert_string_equal(finish_child_process(&service, SIGTERM, 0),
                        "breaker warehouse: closed -> open\n"
                        "breaker warehouse: open -> half-open\n"
                        "breaker warehouse: half-open -> closed\n");
}

static void test_example_yaml_and_json_rules_are_equal(void **)
{
    const char *paths[] = { "examples/http/rules.yaml", "examples/http/rules.json" };
    char *documents[2];

    for (size_t i = 0; i < 2; i++) {
        sen_rules_t *rules = sen_rules_parse_file(paths[i], nullptr, nullptr);

        assert_non_null(rules);
        documents[i] = sen_rules_write(rules, SEN_KIND_ANY, SEN_JSON, nullptr);
        sen_rules_free(rules);
    }
    assert_string_equal(documents[0], documents[1]);
    free(documents[0]);
    free(documents[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limit_is_exact_under_eight_clients),
        cmocka_unit_test(test_open_breaker_returns_503_or_falls_back),
        cmocka_unit_test(test_breaker_closes_when_the_dependency_recovers),
        cmocka_unit_test(test_example_yaml_and_json_rules_are_equal),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
