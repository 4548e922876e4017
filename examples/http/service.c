/*
 * A threaded HTTP service on loopback. Usage: http-service RULES PORT [ADMIN-PORT]
 *
 *   GET  /orders          rate-limited: 429 with Retry-After
 *   POST /reserve         calls the warehouse: 502 if it fails, 503 while its breaker is open
 *   GET  /stock           also calls the warehouse, but falls back to the last known count
 *   POST /warehouse/down  makes the simulated warehouse fail, until POST /warehouse/up
 *
 * Port 0 selects a free port. The admin port reads its token from $SENTINEL_ADMIN_TOKEN, sends
 * heartbeats to the dashboard at $SENTINEL_DASHBOARD, and saves rule edits in RULES.
 */
#include "../serving.h"

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <microhttpd.h>
#include <sentinel/admin.h>
#include <sentinel/sentinel.h>

static sen_resource_t *orders;
static sen_resource_t *warehouse;
static atomic_bool warehouse_down;
static atomic_int last_stock;

struct reply {
    unsigned status;
    uint32_t retry_after_ms;
    char body[64];
};

/* Simulates a call over the network. */
static int query_warehouse(int *stock)
{
    if (warehouse_down)
        return -1;
    *stock = 42;
    return 0;
}

static struct reply make_blocked_reply(const sen_guard_t *guard)
{
    switch (guard->verdict) {
    case SEN_BLOCK_FLOW:
    case SEN_BLOCK_PARAM:
        return (struct reply){ 429, guard->entry.retry_after_ms, "too many requests\n" };
    case SEN_BLOCK_AUTHORITY:
        return (struct reply){ 403, 0, "forbidden\n" };
    default:
        return (struct reply){ 503, guard->entry.retry_after_ms, "unavailable\n" };
    }
}

static struct reply list_orders(void)
{
    SEN_GUARD(guard, orders, &(sen_call_t){ .inbound = true });

    if (guard.verdict != SEN_PASS)
        return make_blocked_reply(&guard);
    return (struct reply){ 200, 0, "no orders yet\n" };
}

static struct reply reserve_item(void)
{
    SEN_GUARD(guard, warehouse, NULL);
    int stock;

    if (guard.verdict != SEN_PASS)
        return make_blocked_reply(&guard);
    if (query_warehouse(&stock) != 0) {
        guard.outcome = SEN_FAILURE;
        return (struct reply){ 502, 0, "the warehouse failed\n" };
    }
    return (struct reply){ 200, 0, "reserved\n" };
}

static int fetch_stock(void *user, const sen_entry_t *entry)
{
    struct reply *reply = user;
    int stock;

    (void)entry;
    if (query_warehouse(&stock) != 0)
        return -1;
    last_stock = stock;
    snprintf(reply->body, sizeof reply->body, "%d in stock\n", stock);
    return 0;
}

static int use_cached_stock(void *user, int result)
{
    struct reply *reply = user;

    (void)result;
    snprintf(reply->body, sizeof reply->body, "%d in stock (cached)\n", last_stock);
    return 0;
}

static struct reply show_stock(void)
{
    struct reply reply = { .status = 200 };
    const sen_handlers_t handlers = { .work = fetch_stock,
                                      .fallback = use_cached_stock,
                                      .user = &reply };

    sen_guard_call(warehouse, NULL, &handlers);
    return reply;
}

static struct reply route_request(const char *method, const char *path)
{
    bool is_get = strcmp(method, "GET") == 0;
    bool is_post = strcmp(method, "POST") == 0;

    if (is_get && strcmp(path, "/orders") == 0)
        return list_orders();
    if (is_post && strcmp(path, "/reserve") == 0)
        return reserve_item();
    if (is_get && strcmp(path, "/stock") == 0)
        return show_stock();
    if (is_post && strcmp(path, "/warehouse/down") == 0)
        warehouse_down = true;
    else if (is_post && strcmp(path, "/warehouse/up") == 0)
        warehouse_down = false;
    else
        return (struct reply){ 404, 0, "not found\n" };
    return (struct reply){ 200, 0, "done\n" };
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply reply)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(reply.body), reply.body, MHD_RESPMEM_MUST_COPY);

    if (!response)
        return MHD_NO;
    if (reply.retry_after_ms != 0 && reply.retry_after_ms != SEN_RETRY_NEVER) {
        char seconds[16];

        /* Rounded up, or the client would retry too early. */
        snprintf(seconds, sizeof seconds, "%u", (reply.retry_after_ms - 1) / 1000 + 1);
        MHD_add_response_header(response, "Retry-After", seconds);
    }
    MHD_add_response_header(response, "Content-Type", "text/plain");
    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result handle_request(void *user, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *version,
                                      const char *upload, size_t *upload_size, void **request)
{
    (void)user, (void)version, (void)upload;
    /* This is called for the headers, for each chunk of the body, and once more at the end. */
    if (!*request || *upload_size != 0) {
        *request = connection;
        *upload_size = 0;
        return MHD_YES;
    }
    return send_reply(connection, route_request(method, path));
}

static void print_breaker_event(void *user, const sen_breaker_event_t *event)
{
    (void)user;
    printf("breaker %s: %s -> %s\n", event->resource, sen_breaker_state_name(event->previous),
           sen_breaker_state_name(event->state));
}

static void serve_until_signal(uint16_t port, const sen_admin_t *admin)
{
    struct sockaddr_in address = make_loopback_address(port);
    const sigset_t stop_signals = block_stop_signals();
    int signal_number;

    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ERROR_LOG, port, NULL, NULL, handle_request, NULL,
        MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_THREAD_POOL_SIZE, 4U, MHD_OPTION_END);
    if (!server)
        errx(1, "cannot listen on port %u", port);
    printf("listening on 127.0.0.1:%u\n",
           MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
    if (admin)
        printf("console at %s\n", sen_admin_url(admin));
    sigwait(&stop_signals, &signal_number);
    MHD_stop_daemon(server);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4)
        errx(2, "usage: http-service RULES PORT [ADMIN-PORT]");
    bool has_admin = argc == 4;
    uint16_t port = parse_port(argv[2]);
    uint16_t admin_port = has_admin ? parse_port(argv[3]) : 0;
    sen_admin_config_t admin_config = { .port = admin_port ? admin_port : SEN_ADMIN_ANY_PORT,
                                        .token = getenv("SENTINEL_ADMIN_TOKEN"),
                                        .dashboard = getenv("SENTINEL_DASHBOARD") };
    sen_source_options_t rule_options = { .writable = has_admin };
    sen_admin_t *admin = NULL;
    sen_error_t error;

    setlinebuf(stdout);
    sen_engine_t *engine = sen_engine_new(NULL, &error);
    if (!engine || !sen_rules_watch_file_with(engine, argv[1], &rule_options, &error) ||
        sen_listener_add(engine, &(sen_listener_t){ .on_breaker = print_breaker_event }, &error) !=
            0 ||
        (has_admin && !(admin = sen_admin_start(engine, &admin_config, &error)))) {
        warnx("%s", error.message);
        sen_engine_free(engine);
        return 1;
    }
    orders = sen_resource(engine, "orders");
    warehouse = sen_resource(engine, "warehouse");

    serve_until_signal(port, admin);
    sen_admin_stop(admin);
    sen_engine_free(engine);
    return 0;
}
