/* Access control, and the limits on requests and connections. */
#include "service.h"

#include "admin/routes.h"
#include "admin/server.h"
#include "admin/state.h"
#include "support/wait.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RULE "flow: [{resource: orders, count: 5}]\n"
#define CLEAR "type=flow&data=[]"

static bool is_rule_active(void)
{
    sen_engine_stats_t stats;

    sen_engine_stats(service.engine, &stats);
    return stats.rules == 1;
}

/* Applies the policy for other addresses, while the port stays on loopback. */
static void simulate_off_loopback(void)
{
    service.admin->access.on_loopback = false;
}

/* Requests each route that needs `permission`, and expects `status` from all of them. */
static void assert_each_route(enum sen_permission permission, const char *headers, int status)
{
    for (const struct sen_http_route *route = sen_admin_routes; route->path; route++) {
        const char *line =
            format_text("%s %s", route->method ? route->method : "POST", route->path);
        if (route->permission == permission && send_request(line, headers, nullptr) != status)
            fail_msg("%s with %s: %d, not %d", line, headers, reply.status, status);
    }
}

static void test_port_is_on_loopback_and_read_only_by_default(void **)
{
    start_service_with(RULE, (sen_admin_config_t){ .token = "" });
    assert_contains(sen_admin_url(service.admin), "http://127.0.0.1:");
    assert_int_equal(send_request("GET /api/v1/rules", "", nullptr), 200);
    assert_each_route(SEN_PERMISSION_WRITE, "", 403);
    assert_each_route(SEN_PERMISSION_WRITE, "Authorization: Bearer \r\n", 403);
    assert_contains(reply.body, "read-only");
}

static void test_every_change_needs_the_whole_token(void **)
{
    start_service_with(RULE, (sen_admin_config_t){ .token = TOKEN "\n" });
    assert_each_route(SEN_PERMISSION_WRITE, "", 401);
    assert_contains(reply.headers, "WWW-Authenticate: Bearer");
    assert_each_route(SEN_PERMISSION_WRITE, "Authorization: Bearer s3cre\r\n", 401);
    assert_each_route(SEN_PERMISSION_WRITE, "Authorization: Bearer " TOKEN TOKEN "\r\n", 401);
    assert_each_route(SEN_PERMISSION_WRITE, "Authorization: Basic " TOKEN "\r\n", 401);
    assert_true(is_rule_active());
    assert_int_equal(send_request("POST /setRules", "authorization: bearer " TOKEN "\r\n", CLEAR),
                     200);
    assert_false(is_rule_active());
    assert_false(was_logged(TOKEN));
}

static void test_dashboard_may_change_rules_only_by_post_from_its_range_without_a_proxy(void **)
{
    start_service_with(RULE, (sen_admin_config_t){ .dashboard_ranges = "::1, 127.0.4.0/22" });
    service.peer = "127.0.8.1";
    assert_int_equal(send_request("POST /setRules", "", CLEAR), 403);

    service.peer = "127.0.7.9";
    assert_int_equal(send_request("GET /getRules?type=flow", "", nullptr), 200);
    assert_int_equal(send_request("GET /setRules?" CLEAR, "", nullptr), 403);
    assert_int_equal(send_request("POST /setRules", "X-Forwarded-For: 127.0.7.9\r\n", CLEAR), 403);
    assert_int_equal(send_request("POST /setRules", "Forwarded: for=x\r\n", CLEAR), 403);
    assert_int_equal(send_request("POST /setRules", "Via: 1.1 proxy\r\n", CLEAR), 403);
    assert_int_equal(send_request("POST /setSwitch", "", "value=false"), 403);
    assert_int_equal(send_request("PUT /api/v1/rules/flow", "", "[]"), 403);
    assert_true(is_rule_active());
    assert_int_equal(send_request("POST /setRules", "", CLEAR), 200);
    assert_false(is_rule_active());
}

static void test_browser_on_the_dashboards_address_is_not_the_dashboard(void **)
{
    start_service(RULE);
    send_request("GET /getRules?type=flow", "", nullptr);
    assert_int_equal(send_request("POST /setRules", "Origin: http://127.0.0.1:8719\r\n", CLEAR),
                     401);
    assert_int_equal(send_request("POST /setRules", "Sec-Fetch-Site: same-origin\r\n", CLEAR), 401);
    assert_int_equal(send_request("POST /setRules", "Referer: http://other.example/\r\n", CLEAR),
                     401);
    assert_true(is_rule_active());
}

static void test_page_of_another_site_can_neither_read_nor_change(void **)
{
    static const char *const headers[] = {
        "Origin: http://other.example\r\n",
        "Origin: http://127.0.0.1:8080\r\n",
        "Origin: null\r\n",
        "Sec-Fetch-Site: cross-site\r\n",
        "Sec-Fetch-Site: same-site\r\n",
        "Host: other.example:8719\r\n",
        "Host: 127.0.0.1.other.example\r\n",
        "Host: localhost.other.example\r\n",
    };

    start_service(RULE);
    for (size_t i = 0; i < sizeof headers / sizeof *headers; i++) {
        for (enum sen_permission permission = SEN_PERMISSION_NONE;
             permission <= SEN_PERMISSION_WRITE; permission++)
            assert_each_route(permission, headers[i], 403);
        assert_int_equal(
            send_request("POST /setRules", format_text("%s" AUTHORIZED, headers[i]), CLEAR), 403);
    }
    assert_int_equal(
        send_request("OPTIONS /api/v1/rules/flow", "Origin: http://other.example\r\n", nullptr),
        405);
    assert_not_contains(reply.headers, "Access-Control");
}

static void test_link_from_another_site_opens_the_console_and_nothing_else(void **)
{
    const char *link = "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n";

    start_service(RULE);
    assert_int_equal(send_request("GET /", link, nullptr), 200);
    assert_contains(reply.headers, "default-src 'none'");
    assert_contains(reply.headers, "frame-ancestors 'none'");
    assert_each_route(SEN_PERMISSION_READ, link, 403);
}

static void test_known_host_names_are_accepted(void **)
{
    start_service_with(RULE, (sen_admin_config_t){ .host_names = "a.example, shop.example" });
    assert_int_equal(send_request("GET /version", "Host: localhost:8719\r\n", nullptr), 200);
    assert_int_equal(send_request("GET /version", "Host: [::1]:8719\r\n", nullptr), 200);
    assert_int_equal(send_request("GET /version", "Host: Shop.Example\r\n", nullptr), 200);
    assert_int_equal(send_request("GET /version", "Origin: https://shop.example\r\n", nullptr),
                     200);
    assert_int_equal(send_request("GET /version", "Host: shop.exampl\r\n", nullptr), 403);
}

static void test_reading_through_a_proxy_needs_the_token(void **)
{
    start_service(RULE);
    assert_each_route(SEN_PERMISSION_READ, "X-Forwarded-For: 127.0.0.1\r\n", 401);
    assert_int_equal(
        send_request("GET /api/v1/rules", "X-Forwarded-For: ::1\r\n" AUTHORIZED, nullptr), 200);
}

static void test_off_loopback_reading_needs_the_token_or_the_dashboard(void **)
{
    start_service(RULE);
    simulate_off_loopback();
    assert_int_equal(send_request("GET /getRules?type=flow", "", nullptr), 200);
    assert_int_equal(send_request("GET /api/v1/rules", "", nullptr), 401);

    service.peer = "127.0.0.2";
    assert_each_route(SEN_PERMISSION_READ, "", 401);
    assert_each_route(SEN_PERMISSION_METRICS, "", 401);
    assert_int_equal(send_request("GET /", "Host: shop.internal\r\n", nullptr), 200);
    assert_int_equal(send_request("GET /metrics", "Host: shop.internal\r\n" AUTHORIZED, nullptr),
                     200);
}

static void test_metrics_can_be_opened_alone(void **)
{
    start_service_with(RULE, (sen_admin_config_t){ .open_metrics = true });
    simulate_off_loopback();
    assert_each_route(SEN_PERMISSION_METRICS, "", 200);
    assert_each_route(SEN_PERMISSION_METRICS, "Host: other.example\r\n", 403);
    assert_each_route(SEN_PERMISSION_READ, "", 403);
}

static void test_oversized_body_is_rejected_whether_declared_or_chunked(void **)
{
    const char *head = "POST /api/v1/rules/flow HTTP/1.1\r\nHost: localhost\r\n" AUTHORIZED
                       "Connection: close\r\n";
    const char *declared =
        format_text("%sContent-Length: %zu\r\n\r\n", head, SEN_MAX_BODY_SIZE + 1);
    struct sen_buffer chunked = { 0 };

    start_service(RULE);
    assert_int_equal(send_raw_request(declared, strlen(declared)), 413);
    assert_reply("error.code", "'limit'");

    sen_append_format(&chunked, "%sTransfer-Encoding: chunked\r\n\r\n%zx\r\n%*s\r\n0\r\n\r\n", head,
                      SEN_MAX_BODY_SIZE + 1, (int)SEN_MAX_BODY_SIZE + 1, "");
    assert_int_equal(send_raw_request(chunked.data, chunked.size), 413);
    assert_int_equal(
        send_request("POST /version", "", chunked.data + chunked.size - SEN_MAX_READ_BODY_SIZE - 1),
        413);
    sen_text_free(&chunked);
}

#define VERSION_REQUEST "GET /version HTTP/1.1\r\nHost: localhost\r\n\r\n"

static int connect_and_send(const char *text, int flags)
{
    int fd = connect_to_port();

    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL | flags), strlen(text));
    return fd;
}

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
}

static void test_connection_over_the_limit_waits_until_another_closes(void **)
{
    const char *unfinished =
        "GET /version HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n";
    int fds[SEN_MAX_CONNECTIONS];
    char byte;

    start_service(RULE);
    for (size_t i = 0; i < SEN_MAX_CONNECTIONS; i++)
        fds[i] = connect_and_send(unfinished, 0);
    struct pollfd last = { .fd = connect_and_send(VERSION_REQUEST, 0), .events = POLLIN };
    assert_int_equal(poll(&last, 1, 100), 0);
    close_all(fds, SEN_MAX_CONNECTIONS);
    assert_int_equal(read(last.fd, &byte, 1), 1);
    close(last.fd);
}

static void test_idle_connections_do_not_delay_a_scrape(void **)
{
    static const char *const first_requests[] = { VERSION_REQUEST, "" };
    int fds[SEN_MAX_CONNECTIONS];

    start_service(RULE);
    for (size_t variant = 0; variant < sizeof first_requests / sizeof *first_requests; variant++) {
        for (size_t i = 0; i < SEN_MAX_CONNECTIONS; i++)
            fds[i] = connect_and_send(first_requests[variant], 0);
        assert_int_equal(send_request("GET /metrics", "", nullptr), 200);
        /* The oldest is still open, so the scrape did not wait for it to time out. */
        assert_int_equal(poll(&(struct pollfd){ .fd = fds[0], .events = POLLRDHUP }, 1, 0), 0);
        close_all(fds, SEN_MAX_CONNECTIONS);
        restart_service();
    }
}

static void test_half_closed_client_gets_every_reply_and_then_eof(void **)
{
    char response[4096] = "";
    size_t response_count = 0;

    start_service(RULE);
    int idle = connect_to_port();
    int fd = connect_and_send(VERSION_REQUEST VERSION_REQUEST VERSION_REQUEST, MSG_MORE);
    shutdown(fd, SHUT_WR);
    assert_true(recv(fd, response, sizeof response - 1, MSG_WAITALL) > 0);
    for (const char *match = response; (match = strstr(match, "HTTP/1.1 200")); match++)
        response_count++;
    assert_int_equal(response_count, 3);
    /* The idle timeout would have closed the older connection first. */
    assert_int_equal(poll(&(struct pollfd){ .fd = idle, .events = POLLRDHUP }, 1, 0), 0);
    close(idle);
    close(fd);
}

/* Returns whether the server responds on `fd`, which stays open. */
static bool is_served(int fd)
{
    const char *request = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    char byte;

    return send(fd, request, strlen(request), MSG_NOSIGNAL) > 0 && read(fd, &byte, 1) == 1;
}

static void test_off_loopback_one_address_cannot_take_every_connection(void **)
{
    int fds[SEN_MAX_PEER_CONNECTIONS + 1];

    start_service(RULE);
    sen_http_server_stop(service.admin->server);
    simulate_off_loopback();
    assert_int_equal(sen_server_listen(service.admin, SEN_ADMIN_ANY_PORT, nullptr), 0);
    assert_int_equal(sen_server_start(service.admin, nullptr), 0);

    for (size_t i = 0; i <= SEN_MAX_PEER_CONNECTIONS; i++) {
        fds[i] = connect_to_port();
        assert_int_equal(is_served(fds[i]), i < SEN_MAX_PEER_CONNECTIONS);
    }
    service.peer = "127.0.0.2";
    assert_int_equal(send_request("GET /metrics", AUTHORIZED, nullptr), 200);
    close_all(fds, SEN_MAX_PEER_CONNECTIONS + 1);
}

static atomic_bool is_writing;
static atomic_bool may_finish;

static int read_empty_store(void *, sen_source_t *source, sen_error_t *)
{
    sen_source_deliver(source, &(sen_document_t){ 0 });
    return 0;
}

static int write_slowly(void *, const sen_change_t *, sen_error_t *error)
{
    is_writing = true;
    while (!may_finish)
        sleep_for_ms(1);
    return sen_error_set(error, SEN_ERROR_IO, "timed out");
}

static void test_edits_that_wait_for_a_store_delay_no_other_request(void **)
{
    static const sen_source_type_t slow = { "slow", read_empty_store, .write = write_slowly };
    const char *edit = "POST /api/v1/rules/system HTTP/1.1\r\nHost: localhost\r\n" AUTHORIZED
                       "Content-Length: 9\r\n\r\n{\"qps\":5}";
    char status[13] = "";
    int fds[3];

    start_service(RULE);
    sen_source_add(service.engine, &slow, nullptr, &(sen_source_options_t){ .writable = true },
                   nullptr);
    for (size_t i = 0; i < 3; i++) {
        fds[i] = connect_and_send(edit, 0);
        wait_until(is_writing);
    }
    assert_int_equal(send_request("GET /metrics", "", nullptr), 200);
    assert_int_equal(send_request("GET /api/v1/rules", "", nullptr), 200);
    assert_int_equal(send_authorized("PUT /api/v1/enabled", "{'enabled': false}"), 200);

    may_finish = true;
    assert_int_equal(read(fds[0], status, sizeof status - 1), sizeof status - 1);
    assert_string_equal(status, "HTTP/1.1 503");
    restart_service(); /* perhaps with edits still waiting */
    close_all(fds, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_port_is_on_loopback_and_read_only_by_default),
        SERVICE_TEST(test_every_change_needs_the_whole_token),
        SERVICE_TEST(test_dashboard_may_change_rules_only_by_post_from_its_range_without_a_proxy),
        SERVICE_TEST(test_browser_on_the_dashboards_address_is_not_the_dashboard),
        SERVICE_TEST(test_page_of_another_site_can_neither_read_nor_change),
        SERVICE_TEST(test_link_from_another_site_opens_the_console_and_nothing_else),
        SERVICE_TEST(test_known_host_names_are_accepted),
        SERVICE_TEST(test_reading_through_a_proxy_needs_the_token),
        SERVICE_TEST(test_off_loopback_reading_needs_the_token_or_the_dashboard),
        SERVICE_TEST(test_metrics_can_be_opened_alone),
        SERVICE_TEST(test_oversized_body_is_rejected_whether_declared_or_chunked),
        SERVICE_TEST(test_connection_over_the_limit_waits_until_another_closes),
        SERVICE_TEST(test_idle_connections_do_not_delay_a_scrape),
        SERVICE_TEST(test_half_closed_client_gets_every_reply_and_then_eof),
        SERVICE_TEST(test_off_loopback_one_address_cannot_take_every_connection),
        SERVICE_TEST(test_edits_that_wait_for_a_store_delay_no_other_request),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
