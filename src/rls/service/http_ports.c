/* Serving the endpoints and the metrics on the HTTP ports, and as commands on the admin port. */
#include "rls/service/http_ports.h"

#include "rls/listener.h"

#define BODY_TOO_LARGE "a request has at most 1 MiB"

enum { MAX_CONNECTIONS = 256, IDLE_TIMEOUT_S = 60 };

static void send_admin_response(sen_admin_request_t *request, struct rls_http_response response)
{
    static const char failure[] = "out of memory";
    if (response.body)
        sen_admin_reply(request, response.status, response.content_type, response.body,
                        strlen(response.body));
    else
        sen_admin_reply(request, 500, nullptr, failure, strlen(failure));
    free(response.body);
}

static void run_endpoint_command(void *user, sen_admin_request_t *request)
{
    const struct rls_admin_command *command = user;
    const sen_arg_t arg = sen_admin_body(request);
    const rls_bytes body = { arg.size, (uint8_t *)arg.data };
    if (body.len > RLS_MAX_MESSAGE_SIZE)
        send_admin_response(request, sen_rls_make_text_response(413, BODY_TOO_LARGE));
    else
        send_admin_response(request, command->endpoint->handle_request(command->service, body));
}

static void run_flow_rules_command(void *service, sen_admin_request_t *request)
{
    const char *domain = sen_admin_parameter(request, "namespace");
    send_admin_response(request,
                        sen_rls_list_flow_rules(service, domain && *domain ? domain : nullptr));
}

static int add_admin_commands(struct rls_http_ports *ports, struct rls_service *service,
                              sen_error_t *error)
{
    /* /json counts hits, but is read_only because the gRPC port allows that without a token. */
    for (size_t i = 0; i < RLS_ENDPOINT_COUNT; i++) {
        const struct rls_endpoint *endpoint = &sen_rls_endpoints[i];
        ports->commands[i] = (struct rls_admin_command){ service, endpoint };
        const sen_admin_command_t command = { endpoint->name, endpoint->description,
                                              run_endpoint_command, &ports->commands[i],
                                              .read_only = true };
        if (sen_admin_add_command(ports->admin, &command, error) != 0)
            return -1;
    }
    const sen_admin_command_t command = { "cluster/server/flowRules",
                                          "the rate limits as flow rules; namespace=DOMAIN",
                                          run_flow_rules_command, service, .read_only = true };
    return sen_admin_add_command(ports->admin, &command, error);
}

static int open_admin_port(struct rls_http_ports *ports, struct rls_service *service,
                           sen_error_t *error)
{
    const struct rls_settings *settings = service->settings;
    const int port = settings->admin_port ? settings->admin_port : SEN_ADMIN_ANY_PORT;
    const sen_admin_config_t config = { .host = settings->host,
                                        .port = port == RLS_PORT_UNSET ? 0 : port,
                                        .token = settings->admin_token,
                                        .open_metrics = settings->open_metrics,
                                        .collect = sen_rls_collect_metrics,
                                        .collect_user = service };
    ports->admin = sen_admin_start(service->engine, &config, error);
    if (!ports->admin || add_admin_commands(ports, service, error) != 0)
        return -1;
    sen_log(service->engine, SEN_LOG_INFO, "admin on %s port %d", settings->host,
            sen_admin_port(ports->admin));
    return 0;
}

static void set_response(struct sen_http_exchange *exchange, struct rls_http_response response)
{
    exchange->status = response.status;
    exchange->content_type = response.content_type;
    exchange->response.data = response.body;
    exchange->response.size = response.body ? strlen(response.body) : 0;
    exchange->response.failed = !response.body;
}

static struct rls_http_response route_request(struct rls_service *service,
                                              const struct sen_http_exchange *exchange)
{
    const rls_bytes body = { exchange->body.size, (uint8_t *)exchange->body.data };
    if (exchange->body_discarded)
        return sen_rls_make_text_response(413, BODY_TOO_LARGE);
    for (size_t i = 0; i < RLS_ENDPOINT_COUNT; i++)
        if (exchange->path[0] == '/' && strcmp(exchange->path + 1, sen_rls_endpoints[i].name) == 0)
            return sen_rls_endpoints[i].handle_request(service, body);
    return sen_rls_make_text_response(404, "the paths are /json, /healthcheck and /rlconfig");
}

static void serve_endpoints(void *service, struct sen_http_exchange *exchange)
{
    set_response(exchange, route_request(service, exchange));
}

static void serve_metrics(void *user, struct sen_http_exchange *exchange)
{
    struct rls_service *service = user;
    if (strcmp(exchange->path, service->settings->metrics_path) != 0) {
        set_response(exchange, sen_rls_make_text_response(404, "this port has only the metrics"));
        return;
    }
    char *text = sen_metrics_text(service->engine, sen_rls_collect_metrics, service, nullptr);
    set_response(exchange, (struct rls_http_response){ 200, SEN_METRICS_CONTENT_TYPE, text });
}

int sen_rls_open_http_ports(struct rls_http_ports *ports, struct rls_service *service,
                            sen_error_t *error)
{
    static const char *const names[] = { "HTTP", "debug", "metrics" };
    const struct rls_settings *settings = service->settings;
    const struct rls_address *addresses[] = { &settings->http, &settings->debug,
                                              &settings->metrics };
    for (size_t i = 0; i < RLS_HTTP_PORT_COUNT; i++) {
        if (addresses[i]->port == RLS_PORT_OFF)
            continue;
        int fd = sen_rls_listen_tcp(service->engine, names[i], *addresses[i], error);
        if (fd < 0)
            return -1;
        const bool is_metrics_port = addresses[i] == &settings->metrics;
        ports->configs[i] = (struct sen_http_server_config){
            .on_request = is_metrics_port ? serve_metrics : serve_endpoints,
            .user = service,
            .max_body_size = is_metrics_port ? 0 : RLS_MAX_MESSAGE_SIZE,
            .budget = &service->budget,
            .thread_per_connection = true, /* /json may block on Redis */
            .max_connections = MAX_CONNECTIONS,
            .idle_timeout_s = IDLE_TIMEOUT_S,
        };
        if (!(ports->servers[i] = sen_http_server_start(fd, &ports->configs[i])))
            return sen_error_set(error, SEN_ERROR_IO, "cannot serve the %s port", names[i]);
    }
    return settings->admin_port == RLS_PORT_OFF ? 0 : open_admin_port(ports, service, error);
}

void sen_rls_close_http_ports(struct rls_http_ports *ports)
{
    sen_admin_stop(ports->admin);
    for (size_t i = 0; i < RLS_HTTP_PORT_COUNT; i++)
        sen_http_server_stop(ports->servers[i]);
}
