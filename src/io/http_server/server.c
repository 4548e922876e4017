/* Passing requests from libmicrohttpd to the configured handlers, and their responses back. */
#include "io/http_server/server.h"

#include "base/integer.h"
#include "io/thread.h"

#include <microhttpd.h>
#include <poll.h>

#define NEAR_LIMIT_TIMEOUT_S 2U /* for the first request beyond max_keep_alive_connections */
#define THREAD_STACK_SIZE (1 << 20)

const char *sen_http_get_header(const struct sen_http_exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

int sen_http_get_socket(const struct sen_http_exchange *exchange)
{
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

static enum MHD_Result add_parameter(void *user, enum MHD_ValueKind, const char *name,
                                     size_t name_size, const char *value, size_t value_size)
{
    struct sen_http_parameters *parameters = user;

    if (parameters->count < SEN_HTTP_MAX_PARAMETERS)
        parameters->items[parameters->count] =
            (struct sen_http_parameter){ { name, name_size }, { value ? value : "", value_size } };
    parameters->count++;
    return MHD_YES;
}

bool sen_http_parse_parameters(struct sen_http_exchange *exchange, sen_arg_t form,
                               struct sen_http_parameters *parameters)
{
    MHD_get_connection_values_n(exchange->connection, MHD_GET_ARGUMENT_KIND, add_parameter,
                                parameters);
    if (form.size == 0)
        return true;
    char *fields = sen_arena_copy(&exchange->arena, form);
    if (!fields)
        return false;
    for (char *plus = fields; (plus = strchr(plus, '+')); plus++)
        *plus = ' ';

    for (char *value; (value = strsep(&fields, "&"));) {
        if (!*value)
            continue;
        char *name = strsep(&value, "=");
        add_parameter(parameters, MHD_POSTDATA_KIND, name, MHD_http_unescape(name), value,
                      value ? MHD_http_unescape(value) : 0);
    }
    return true;
}

void sen_http_suspend_exchange(struct sen_http_exchange *exchange)
{
    exchange->is_suspended = true;
    MHD_suspend_connection(exchange->connection);
}

void sen_http_resume_exchange(struct sen_http_exchange *exchange)
{
    MHD_resume_connection(exchange->connection);
}

static bool is_near_connection_limit(const struct sen_http_server_config *config,
                                     struct MHD_Connection *connection)
{
    struct MHD_Daemon *daemon =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_DAEMON)->daemon;
    return config->max_keep_alive_connections > 0 &&
           MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections >
               config->max_keep_alive_connections;
}

static void on_connection(void *config, struct MHD_Connection *connection, void **,
                          enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED && is_near_connection_limit(config, connection))
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, NEAR_LIMIT_TIMEOUT_S);
}

/*
 * On epoll, libmicrohttpd misses an end of input that arrives with a request, and keeps waiting.
 * Shutting down the socket's input raises another event, and loses no data that has arrived.
 */
static void repeat_end_of_input(int fd)
{
    if (poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0)
        shutdown(fd, SHUT_RD);
}

static enum MHD_Result send_response(const struct sen_http_server_config *config,
                                     const struct sen_http_exchange *exchange)
{
    if (exchange->response.failed)
        return MHD_NO;
    struct MHD_Response *response = MHD_create_response_from_buffer(
        exchange->response.size, exchange->response.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;

    MHD_add_response_header(response, "Content-Type", exchange->content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    for (size_t i = 0; i < SEN_HTTP_MAX_RESPONSE_HEADERS; i++) {
        if (exchange->headers[i].name)
            MHD_add_response_header(response, exchange->headers[i].name,
                                    exchange->headers[i].value);
    }
    if (is_near_connection_limit(config, exchange->connection))
        MHD_add_response_header(response, "Connection", "close");
    if (!config->thread_per_connection)
        repeat_end_of_input(sen_http_get_socket(exchange));
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

/* A body is copied each time that it grows, so Content-Length is reserved at once, unless a client
 * could exhaust the shared budget by declaring bytes that it does not send. */
static bool grow_body(struct sen_http_exchange *exchange, size_t min_capacity)
{
    const char *declared = sen_http_get_header(exchange, "Content-Length");
    size_t capacity = exchange->body.data ? 2 * min_capacity : min_capacity;
    if (declared && !exchange->arena.budget)
        capacity = sen_max(capacity, strtoull(declared, nullptr, 10));
    capacity = sen_min(capacity, exchange->max_body_size);

    void *data = sen_arena_alloc(&exchange->arena, capacity + 1);
    if (!data)
        return false;
    if (exchange->body.data)
        memcpy(data, exchange->body.data, exchange->body.size);
    exchange->body.data = data;
    exchange->body_capacity = capacity;
    return true;
}

/* No response can be sent in the middle of a body, so the rest of an oversized one is skipped. */
static void append_to_body(struct sen_http_exchange *exchange, const char *bytes, size_t size)
{
    const size_t total_size = exchange->body.size + size;

    if (exchange->body_discarded || total_size > exchange->max_body_size ||
        (total_size > exchange->body_capacity && !grow_body(exchange, total_size))) {
        exchange->body_discarded = true;
        return;
    }
    *(char *)mempcpy((char *)exchange->body.data + exchange->body.size, bytes, size) = '\0';
    exchange->body.size = total_size;
}

/* Runs after the headers, for each part of the body, at its end, and after a resume. */
static enum MHD_Result on_request_event(void *user, struct MHD_Connection *connection,
                                        const char *path, const char *method, const char *,
                                        const char *bytes, size_t *size, void **state)
{
    const struct sen_http_server_config *config = user;
    struct sen_http_exchange *exchange = *state;

    if (!exchange) {
        *state = exchange = calloc(1, sen_max(sizeof *exchange, config->exchange_size));
        if (!exchange)
            return MHD_NO;
        *exchange = (struct sen_http_exchange){
            .connection = connection,
            .arena.budget = config->budget,
            .method = method,
            .path = path,
            .peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
                        ->client_addr,
            .max_body_size = config->max_body_size,
        };
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  config->idle_timeout_s);
        if (config->on_headers)
            config->on_headers(config->user, exchange);
        if (exchange->status == 0)
            return MHD_YES;
    } else if (*size > 0) {
        append_to_body(exchange, bytes, *size);
        *size = 0;
        return MHD_YES;
    } else if (!exchange->is_suspended) {
        config->on_request(config->user, exchange);
        if (exchange->is_suspended)
            return MHD_YES;
    }
    return send_response(config, exchange);
}

static void on_completed(void *, struct MHD_Connection *, void **state,
                         enum MHD_RequestTerminationCode)
{
    struct sen_http_exchange *exchange = *state;

    if (!exchange)
        return;
    sen_arena_free(&exchange->arena);
    free(exchange->response.data);
    free(exchange);
    *state = nullptr;
}

/* The single thread uses epoll because libmicrohttpd's poll loop allocates in each iteration, and
 * loses a resumed connection if that allocation fails. */
struct sen_http_server *sen_http_server_start(int listen_fd,
                                              const struct sen_http_server_config *config)
{
    const unsigned flags =
        config->thread_per_connection
            ? MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC
            : MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
    struct MHD_OptionItem options[] = {
        { MHD_OPTION_LISTEN_SOCKET, listen_fd, nullptr },
        { MHD_OPTION_CONNECTION_LIMIT, config->max_connections, nullptr },
        { MHD_OPTION_PER_IP_CONNECTION_LIMIT, config->max_peer_connections, nullptr },
        { MHD_OPTION_CONNECTION_TIMEOUT, config->idle_timeout_s, nullptr },
        { MHD_OPTION_THREAD_STACK_SIZE, config->thread_per_connection ? THREAD_STACK_SIZE : 0,
          nullptr },
        { MHD_OPTION_END, 0, nullptr },
    };

    const sigset_t previous_mask = sen_block_all_signals();
    struct MHD_Daemon *daemon = MHD_start_daemon(
        flags, 0, nullptr, nullptr, on_request_event, (void *)config, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, nullptr, MHD_OPTION_NOTIFY_CONNECTION, on_connection, config,
        MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return (struct sen_http_server *)daemon;
}

void sen_http_server_stop(struct sen_http_server *server)
{
    if (server)
        MHD_stop_daemon((struct MHD_Daemon *)server);
}
