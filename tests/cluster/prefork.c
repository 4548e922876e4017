/* The prefork example, tested over HTTP: all its workers share one limit and one admin port. */
#include "support/files.h"
#include "support/http.h"
#include "support/network.h"
#include "support/process.h"
#include "support/test.h"

#include <stdlib.h>

#define HEADERS "Authorization: Bearer a-test-token\r\nContent-Type: application/json\r\n"

/* The response to the latest request. */
static struct http_response response;

/* Returns the response's status. */
static int send_request(int port, const char *method_and_path, const char *body)
{
    free_http_response(&response);
    response = send_http_request(port, method_and_path, HEADERS, body);
    assert_int_not_equal(response.status, 0);
    return response.status;
}

static int count_passes(int port, int request_count)
{
    int pass_count = 0;
    while (request_count-- > 0)
        pass_count += send_request(port, "GET /", nullptr) == 200;
    return pass_count;
}

static void test_workers_share_one_limit_and_one_admin_port(void **)
{
    struct temp_directory directory = create_temp_directory();
    struct child_process server;
    char admin_url[64];

    assert_int_equal(setenv("SENTINEL_ADMIN_TOKEN", "a-test-token", 1), 0);
    start_child_process(&server,
                        "%s/examples/prefork-server tests/cluster/prefork.yaml %s/limits 0",
                        get_build_directory(), directory.path);
    const int port = read_listening_port(&server);
    remove_temp_directory(&directory);
    assert_int_equal(sscanf(read_child_line(&server), "console at %63s", admin_url), 1);
    const int admin_port = parse_url_port(admin_url);

    assert_int_equal(count_passes(port, 60), 25);
    assert_int_equal(send_request(admin_port, "GET /metrics", nullptr), 200);
    assert_contains(response.body, "sentinel_passes_total{resource=\"hello\"} 25\n");
    assert_contains(response.body, "{resource=\"hello\",reason=\"flow\"} 35\n");
    assert_contains(response.body, "sentinel_cluster_degraded{backend=\"shared-memory\"} 0\n");
    assert_int_equal(send_request(admin_port, "GET /api/v1/status", nullptr), 200);
    assert_contains(response.body, "\"shared-memory\"");

    assert_in_range(
        send_request(admin_port, "PUT /api/v1/switches/quota", "{\"position\": \"off\"}"), 200,
        299);
    assert_int_equal(count_passes(port, 40), 40);
    assert_string_equal(finish_child_process(&server, SIGTERM, 0),
                        "all workers: 65 passed, 35 blocked\n");
    free_http_response(&response);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_workers_share_one_limit_and_one_admin_port),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
