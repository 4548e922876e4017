/* Each allocation fails in turn: a reply is complete or an error, and rules are old or new. */
#include "../admin/service.h"
#include "allocator.h"

#include "admin/server.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define RULES                                                                                      \
    "flow: [{id: 1, resource: a, count: 2, statIntervalMs: 60000}]\n"                              \
    "degrade: [{id: 2, resource: a, count: 9, timeWindow: 1}]\n"

static void make_server_fallible(void *, sen_admin_request_t *)
{
    set_thread_fallible(true);
}

static void make_loader_fallible(void *, const sen_load_event_t *)
{
    set_thread_fallible(true);
}

static void start_with_fallible_server(void)
{
    start_service(RULES);
    sen_admin_add_command(service.admin,
                          &(sen_admin_command_t){ .name = "fallible", .run = make_server_fallible },
                          nullptr);
    send_authorized("POST /fallible", nullptr);
    set_thread_fallible(false);
}

static void start_with_fallible_edit_queue(void)
{
    start_service(RULES);
    sen_listener_t listener = { .on_load = make_loader_fallible };
    assert_int_equal(sen_listener_add(service.engine, &listener, nullptr), 0);
    assert_int_equal(send_authorized("PUT /api/v1/rules/system", "{'rules':[{'qps':900}]}"), 200);
    sen_listener_remove(service.engine, &listener);
    set_thread_fallible(false);
}

static void request_while_failing(const char *line, const char *body)
{
    start_failing();
    send_authorized(line, body);
    stop_failing();
}

static void test_reply_is_complete_or_an_error(void **)
{
    static const char *const lines[] = {
        "GET /metrics",       "GET /metric?startTime=0", "GET /origin?id=a",
        "GET /cnode?id=a",    "GET /getRules?type=flow", "GET /api/v1/resources",
        "GET /api/v1/tree",   "GET /api/v1/rules",       "GET /api/v1/resource?name=a",
        "GET /api/v1/blocks", "GET /api/v1/breakers",    "GET /api/v1/history?resource=a",
    };

    start_with_fallible_server();
    make_calls("a", 3, &(sen_call_t){ .origin = "web" });
    end_second();
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        assert_int_equal(send_authorized(lines[i], nullptr), 200);
        char *expected_body = strdup(reply.body);
        FOR_EACH_FAILURE {
            request_while_failing(lines[i], nullptr);
            assert_despite_failure(reply.status == 200 ? strcmp(reply.body, expected_body) == 0
                                                       : reply.status % 500 == 0);
        }
        free(expected_body);
    }
}

static void change_while_failing(const char *line, const char *body)
{
    FOR_SOME_FAILURES (11) {
        stop_service(nullptr);
        start_with_fallible_edit_queue();
        request_while_failing(line, body);
        int status = reply.status;
        assert_despite_failure(status == 200 || (has_allocation_failed() && status % 500 <= 3));

        restart_service();
        send_authorized("GET /api/v1/rules/flow", nullptr);
        assert_reply("total", "1");
        assert_reply("rules.0.statIntervalMs", "60000");
        if (status == 200 || json_integer_value(get_reply_value("rules.0.count")) != 2)
            assert_reply("rules.0.count", "5");
    }
}

static void test_push_leaves_the_old_rule_or_the_new(void **)
{
    start_service(RULES);
    change_while_failing("POST /setRules", "type=flow&data=[{'resource':'a','count':5}]");
}

static void test_update_leaves_the_old_rule_or_the_new(void **)
{
    start_service(RULES);
    change_while_failing("PUT /api/v1/rules/flow/1",
                         "{'resource':'a','count':5,'statIntervalMs':60000}");
}

/* If a resumed connection were lost, it would close only at its idle timeout. */
static void test_edit_is_answered_or_closed_when_the_server_thread_fails(void **)
{
    const char *edit =
        "DELETE /api/v1/rules/flow/9 HTTP/1.1\r\nHost: localhost\r\n" AUTHORIZED "\r\n";

    start_with_fallible_server();
    FOR_EACH_FAILURE {
        start_failing();
        struct pollfd client = { .fd = connect_to_port(), .events = POLLIN };
        (void)send(client.fd, edit, strlen(edit), MSG_NOSIGNAL);
        int ready = poll(&client, 1, (SEN_IDLE_TIMEOUT_S - 1) * 1000);
        stop_failing();
        close(client.fd);
        assert_despite_failure(ready == 1);
    }
}

static void test_control_takes_effect_or_fails(void **)
{
    start_with_fallible_server();
    FOR_EACH_FAILURE {
        sen_breaker_state_t state;
        sen_breaker_release(service.engine, "a", SEN_BREAKER_ALL, nullptr);
        request_while_failing("POST /api/v1/breakers/force",
                              "{'resource':  'a', 'index': 0, 'state': 'open'}");
        sen_breaker_get(service.engine, "a", 0, &state, nullptr);
        assert_despite_failure(reply.status == 200
                                   ? state == SEN_BREAKER_OPEN
                                   : has_allocation_failed() && reply.status % 500 == 0);
    }
}

static void test_start_and_sampling_fail_cleanly(void **)
{
    sen_error_t error;

    start_service(RULES);
    set_thread_fallible(true);
    sen_admin_config_t config = { .port = SEN_ADMIN_ANY_PORT,
                                  .token = TOKEN,
                                  .dashboard =
                                      format_text("127.0.0.1:%d", sen_admin_port(service.admin)),
                                  .log_dir = service.directory.path };
    config.dashboard = strdupa(config.dashboard);
    FOR_EACH_FAILURE {
        start_failing();
        sen_admin_t *admin = sen_admin_start(service.engine, &config, &error);
        int passed = make_calls("a", 3, &(sen_call_t){ .origin = "web" });
        end_second();
        stop_failing();
        assert_despite_failure(admin || error.code == SEN_ERROR_MEMORY ||
                               error.code == SEN_ERROR_IO);
        assert_despite_failure(passed <= 2);
        sen_admin_stop(admin);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_reply_is_complete_or_an_error),
        SERVICE_TEST(test_push_leaves_the_old_rule_or_the_new),
        SERVICE_TEST(test_update_leaves_the_old_rule_or_the_new),
        SERVICE_TEST(test_edit_is_answered_or_closed_when_the_server_thread_fails),
        SERVICE_TEST(test_control_takes_effect_or_fails),
        SERVICE_TEST(test_start_and_sampling_fail_cleanly),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
