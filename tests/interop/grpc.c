/* The gRPC client and server, run against each other. Each test gets a new server. */
#include "support/files.h"
#include "support/process.h"
#include "support/test.h"

#include <stdlib.h>

#define METHOD "/shop.Warehouse/Count"
#define IN_STOCK_LINE "apple: 42 in stock (attempts: 1)\n"

static struct child_process server;
static struct child_process client;
static const char *client_rules;
static int server_port;

static void start_server(const char *rules_path)
{
    start_child_process(&server, "'%s/examples/grpc-server' %s 0", get_build_directory(),
                        rules_path);
    server_port = read_listening_port(&server);
}

static void start_client(const char *arguments)
{
    start_child_process(&client, "'%s/examples/grpc-client' %s 127.0.0.1:%d %s",
                        get_build_directory(), client_rules, server_port, arguments);
}

static const char *run_client(const char *arguments)
{
    start_client(arguments);
    return finish_child_process(&client, 0, 0);
}

static const char *stop_server(void)
{
    return finish_child_process(&server, SIGTERM, 0);
}

static int serve_example_rules(void **)
{
    start_server("examples/grpc/server.yaml");
    client_rules = "examples/grpc/client.yaml";
    return 0;
}

static int serve_test_rules(void **)
{
    start_server("tests/interop/grpc-server.yaml");
    client_rules = "tests/interop/grpc-client.yaml";
    return 0;
}

static void test_authority_rule_blocks_an_unlisted_origin(void **)
{
    assert_string_equal(run_client("web 60000 apple"),
                        IN_STOCK_LINE METHOD ": 1 passed, 0 blocked, 0 failed, 0 cancelled\n");
    assert_string_equal(run_client("unknown 60000 apple"),
                        "apple: status 7, blocked by the server: authority (attempts: 1)\n" METHOD
                        ": 1 passed, 0 blocked, 0 failed, 0 cancelled\n");
    assert_non_null(strstr(stop_server(), "web: 1 passed, 0 blocked"));
    assert_non_null(strstr(server.text, "unknown: 0 passed, 1 blocked"));
}

static void test_retry_after_pushback_passes(void **)
{
    assert_null(strstr(run_client("batch 60000 apple apple apple apple apple"), "status"));
    assert_non_null(strstr(stop_server(), "batch: 5 passed"));
}

static void test_pushback_past_the_deadline_is_not_retried(void **)
{
    assert_string_equal(run_client("daily 60000 apple apple apple"), IN_STOCK_LINE IN_STOCK_LINE
                        "apple: status 8, blocked by the server: flow (attempts: 1)\n" METHOD
                        ": 3 passed, 0 blocked, 0 failed, 0 cancelled\n");
    assert_string_equal(stop_server(), "daily: 2 passed, 1 blocked, 0 failed, 0 cancelled\n");
}

static void test_server_does_not_queue_past_the_deadline(void **)
{
    assert_non_null(strstr(run_client("queued 60000 apple apple"),
                           IN_STOCK_LINE "apple: status 8, blocked by the server: flow"));
    assert_non_null(strstr(stop_server(), "queued: 1 passed"));
}

static void test_each_attempt_counts_and_the_breaker_ends_retries(void **)
{
    assert_string_equal(run_client("web 60000 broken broken apple"),
                        "broken: status 14, the shelf is broken (attempts: 3)\n"
                        "broken: status 14, blocked by the client: degrade (attempts: 1)\n"
                        "apple: status 14, blocked by the client: degrade (attempts: 0)\n" METHOD
                        ": 4 passed, 2 blocked, 4 failed, 0 cancelled\n");
    assert_string_equal(stop_server(), "web: 4 passed, 0 blocked, 4 failed, 0 cancelled\n");
}

static void test_missed_deadline_is_a_failure(void **)
{
    assert_non_null(strstr(run_client("web 200 slow"), "slow: status 4, "));
    assert_non_null(
        strstr(client.text, "(attempts: 1)\n" METHOD ": 1 passed, 0 blocked, 1 failed"));
    stop_server();
}

static void test_cancelled_call_is_not_a_failure_on_either_side(void **)
{
    start_client("web 600000 slow");
    assert_string_equal(read_child_line(&server), "searching\n");
    assert_non_null(strstr(finish_child_process(&client, SIGINT, 0), "slow: status 1, "));
    assert_non_null(strstr(client.text, METHOD ": 1 passed, 0 blocked, 0 failed, 1 cancelled\n"));
    assert_string_equal(stop_server(), "web: 1 passed, 0 blocked, 0 failed, 1 cancelled\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_authority_rule_blocks_an_unlisted_origin, serve_example_rules),
        cmocka_unit_test_setup(test_retry_after_pushback_passes, serve_example_rules),
        cmocka_unit_test_setup(test_pushback_past_the_deadline_is_not_retried, serve_test_rules),
        cmocka_unit_test_setup(test_server_does_not_queue_past_the_deadline, serve_test_rules),
        cmocka_unit_test_setup(test_each_attempt_counts_and_the_breaker_ends_retries,
                               serve_test_rules),
        cmocka_unit_test_setup(test_missed_deadline_is_a_failure, serve_example_rules),
        cmocka_unit_test_setup(test_cancelled_call_is_not_a_failure_on_either_side,
                               serve_example_rules),
    };

    setenv("no_grpc_proxy", "127.0.0.1", 1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
