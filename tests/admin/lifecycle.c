/* Starting, stopping, forking, and the heartbeat. */
#include "service.h"

#include "admin/dashboard/heartbeat.h"
#include "admin/state.h"
#include "support/sanitizer.h"
#include "support/wait.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void assert_not_started(sen_admin_config_t config, const char *expected_message)
{
    sen_error_t error;

    config.port = config.port ? config.port : SEN_ADMIN_ANY_PORT;
    assert_null(sen_admin_start(service.engine, &config, &error));
    assert_contains(error.message, expected_message);
}

static void test_bad_setting_is_rejected_by_name(void **)
{
    start_service("");
    assert_not_started((sen_admin_config_t){ .host = "shop.example" }, "host: ");
    assert_not_started((sen_admin_config_t){ .port = 70000 }, "port: ");
    assert_not_started((sen_admin_config_t){ .port = sen_admin_port(service.admin) }, "in use");
    assert_not_started((sen_admin_config_t){ .token = " \n" }, "token: ");
    assert_not_started((sen_admin_config_t){ .token = "two words" }, "token: ");
    assert_not_started((sen_admin_config_t){ .dashboard_ranges = "127.0.0.0/33" },
                       "\"127.0.0.0/33\"");
    assert_not_started((sen_admin_config_t){ .dashboard_ranges = "127.0.0.0/" },
                       "dashboard_ranges: ");
    assert_not_started((sen_admin_config_t){ .log_dir = service.rule_path }, "Not a directory");
}

/* These only read the settings: without sen_heartbeat_start, nothing is sent. */
static void test_dashboard_that_could_never_work_is_rejected(void **)
{
    static const char *const cases[][2] = { { "192.0.2.1:8080", "cannot reach a port on loopback" },
                                            { "ftp://127.0.0.1", "http or https" },
                                            { "127.0.0.1:1,127.0.0.1:2", "one IPv4 address" } };
    sen_error_t error;

    start_service("");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_null(sen_heartbeat_new(service.admin,
                                      &(sen_admin_config_t){ .dashboard = cases[i][0] }, &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static void test_default_port_is_the_next_free_one_from_8719(void **)
{
    start_service("");
    sen_admin_t *first = sen_admin_start(service.engine, nullptr, nullptr);
    sen_admin_t *second = sen_admin_start(service.engine, nullptr, nullptr);
    assert_in_range(sen_admin_port(first), 8719, 8819);
    assert_in_range(sen_admin_port(second), 8719, 8819);
    assert_int_not_equal(sen_admin_port(first), sen_admin_port(second));
    sen_admin_stop(first);
    sen_admin_stop(second);
}

/* Counts the open descriptors that have none of `flags`. */
static int count_descriptors(int flags)
{
    int count = 0;

    for (int fd = 0; fd < 1024; fd++) {
        int fd_flags = fcntl(fd, F_GETFD);
        count += fd_flags >= 0 && !(fd_flags & flags);
    }
    return count;
}

static void test_no_descriptor_survives_exec_or_stop(void **)
{
    int inheritable_count = count_descriptors(FD_CLOEXEC);

    start_service("");
    int open_count = count_descriptors(0);
    sen_admin_t *admin = sen_admin_start(
        service.engine, &(sen_admin_config_t){ .port = SEN_ADMIN_ANY_PORT }, nullptr);
    assert_int_equal(count_descriptors(FD_CLOEXEC), inheritable_count);
    sen_admin_stop(admin);
    assert_int_equal(count_descriptors(0), open_count);
}

static void test_child_can_call_and_stop_while_the_parent_keeps_serving(void **)
{
    int status;

    if (has_sanitizer())
        skip();
    start_service("flow: [{resource: a, count: 1}]\n");
    pid_t child = fork();
    if (child == 0) {
        int passed = make_calls("a", 3, nullptr);
        sen_admin_stop(service.admin);
        _exit(passed + make_calls("a", 3, nullptr));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 1);
    assert_int_equal(send_request("GET /version", "", nullptr), 200);
}

static void test_sampler_thread_records_each_second(void **)
{
    start_service("");
    assert_int_equal(sen_monitor_start(service.admin->monitor, nullptr), 0);
    make_calls("a", 3, nullptr);
    poll_until(send_request("GET /metric?startTime=0", "", nullptr) && *reply.body,
               sleep_for_ms(50));
    assert_contains(reply.body, "000|a|");
}

static _Atomic bool accepts_heartbeats;

static void register_machine(void *user, sen_admin_request_t *request)
{
    const char *response =
        accepts_heartbeats ? "{\"success\":true}" : "{\"success\":false,\"msg\":\"not now\"}";

    sen_log(user, SEN_LOG_INFO, "received %s", (const char *)sen_admin_body(request).data);
    sen_admin_reply(request, 200, "application/json", response, strlen(response));
}

static void test_heartbeat_registers_recovers_and_opens_the_port_to_its_dashboard(void **)
{
    start_service_with("", (sen_admin_config_t){ 0 });
    sen_admin_t *dashboard = service.admin;
    sen_admin_add_command(dashboard,
                          &(sen_admin_command_t){ .name = "base/registry/machine",
                                                  .run = register_machine,
                                                  .user = service.engine,
                                                  .read_only = true },
                          nullptr);
    service.admin = sen_admin_start(
        service.engine,
        &(sen_admin_config_t){ .port = SEN_ADMIN_ANY_PORT,
                               .heartbeat_ms = 20,
                               .dashboard =
                                   format_text("localhost:%d/base/", sen_admin_port(dashboard)) },
        nullptr);
    wait_until(was_logged("rejected with status 200: not now"));
    assert_true(was_logged("received app_type=0&v=1.8.9-libsentinel"));
    assert_true(was_logged(
        format_text("&ip=127.0.0.1&port=%d&app=shop.eu&hostname=", sen_admin_port(service.admin))));
    accepts_heartbeats = true;
    wait_until(was_logged(": registered"));

    const char *push = "type=system&data=[{\"qps\":5}]";
    service.peer = "127.0.0.2";
    assert_int_equal(send_request("POST /setRules", "", push), 403);
    service.peer = nullptr;
    assert_int_equal(send_request("POST /setRules", "", push), 200);
    sen_admin_stop(service.admin);
    service.admin = dashboard;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_bad_setting_is_rejected_by_name),
        SERVICE_TEST(test_dashboard_that_could_never_work_is_rejected),
        SERVICE_TEST(test_default_port_is_the_next_free_one_from_8719),
        SERVICE_TEST(test_no_descriptor_survives_exec_or_stop),
        SERVICE_TEST(test_child_can_call_and_stop_while_the_parent_keeps_serving),
        SERVICE_TEST(test_sampler_thread_records_each_second),
        SERVICE_TEST(test_heartbeat_registers_recovers_and_opens_the_port_to_its_dashboard),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
