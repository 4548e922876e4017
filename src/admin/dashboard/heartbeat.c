/* The task that sends heartbeats. It has its own thread, because getaddrinfo blocks. */
#include "admin/dashboard/heartbeat.h"

#include "admin/state.h"
#include "io/http_client/http_client.h"
#include "platform/clock.h"

#include <sentinel/engine.h>

#include <inttypes.h>
#include <netdb.h>
#include <unistd.h>

#define DEFAULT_INTERVAL_MS 10000
#define MAX_INTERVAL_MS 50000 /* the dashboard drops a machine after 60 s without a heartbeat */
#define TIMEOUT_MS 5000
#define MAX_RESPONSE_SIZE 16384

struct sen_heartbeat {
    sen_admin_t *admin; /* only this module writes admin->access.dashboard */
    struct sen_scheduler scheduler;
    struct sen_http_client client;
    int64_t interval_ms;
    int64_t next_send_ms;
    struct in6_addr advertised; /* a wildcard selects the address that routes to the dashboard */
    struct sen_buffer url;
    char *host;
    char *dashboard_port;

    pthread_mutex_t lock; /* guards these two, which only the task writes */
    bool is_registered;
    sen_error_t last_error;
};

/* If the lookup fails, the addresses from the last successful one are kept. */
static int resolve_dashboard(struct sen_heartbeat *heartbeat, sen_error_t *error)
{
    const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    struct sen_dashboard_addresses resolved = { 0 };
    struct addrinfo *results;

    const int status = getaddrinfo(heartbeat->host, nullptr, &hints, &results);
    if (status != 0)
        return sen_error_set(error, SEN_ERROR_IO, "no IPv4 address: %s", gai_strerror(status));
    for (const struct addrinfo *info = results;
         info && resolved.count < SEN_MAX_DASHBOARD_ADDRESSES; info = info->ai_next)
        resolved.addresses[resolved.count++] = sen_address_from_sockaddr(info->ai_addr);
    freeaddrinfo(results);

    pthread_mutex_lock(&heartbeat->admin->access.lock);
    heartbeat->admin->access.dashboard = resolved;
    pthread_mutex_unlock(&heartbeat->admin->access.lock);
    return 0;
}

/* Connecting a datagram socket sends nothing, but makes the kernel select the source address. */
static struct in6_addr get_advertised_address(const struct sen_heartbeat *heartbeat)
{
    struct in6_addr address = heartbeat->advertised;
    const int fd =
        sen_address_is_wildcard(&address) ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    union sen_endpoint endpoint;

    if (fd >= 0) {
        const socklen_t size = sen_endpoint_init(
            &endpoint, heartbeat->admin->access.dashboard.addresses, heartbeat->admin->port);
        if (connect(fd, &endpoint.any, size) == 0)
            sen_get_local_address(fd, &address);
        close(fd);
    }
    return address;
}

static int start_request(struct sen_heartbeat *heartbeat, sen_error_t *error)
{
    if (resolve_dashboard(heartbeat, error) != 0)
        return -1;
    const struct in6_addr address = get_advertised_address(heartbeat);
    struct sen_buffer form = { 0 };
    char ip[INET6_ADDRSTRLEN];

    sen_append_format(&form, "app_type=0&v=%s&version=%" PRId64 "&ip=%s&port=%d",
                      SEN_PROTOCOL_VERSION, sen_read_clock_ms(CLOCK_REALTIME),
                      sen_address_format(&address, ip), heartbeat->admin->port);
    sen_http_append_escaped(&form, "&app=", sen_engine_config(heartbeat->admin->engine)->app);
    sen_http_append_escaped(&form, "&hostname=", heartbeat->admin->access.machine_name);
    const struct sen_http_client_request request = { .url = heartbeat->url.data,
                                                     .body = form.data,
                                                     .timeout_ms = TIMEOUT_MS,
                                                     .max_body_size = MAX_RESPONSE_SIZE,
                                                     .is_ipv4_only = true };
    const bool started = !form.failed && sen_http_client_start(&heartbeat->client, &request);
    sen_text_free(&form);
    return started ? 0 : sen_set_out_of_memory(error);
}

/* The dashboard uses status 200 for a rejection too. */
static void check_response(const struct sen_http_client_response *response, sen_error_t *error)
{
    json_auto_t *body = sen_json_parse(response->body.data, response->body.size, 0, nullptr);
    const char *message = json_string_value(json_object_get(body, "msg"));

    if (response->result != CURLE_OK)
        sen_error_set(error, SEN_ERROR_IO, "%s", curl_easy_strerror(response->result));
    else if (!json_is_true(json_object_get(body, "success")))
        sen_error_set(error, SEN_ERROR_IO, "rejected with status %ld: %s", response->status,
                      message ? message : "not a dashboard's response");
}

static void record_result(struct sen_heartbeat *heartbeat, const sen_error_t *error)
{
    const bool is_registered = error->code == SEN_OK;

    if (is_registered != heartbeat->is_registered ||
        strcmp(error->message, heartbeat->last_error.message) != 0)
        sen_log(heartbeat->admin->engine, is_registered ? SEN_LOG_INFO : SEN_LOG_WARNING,
                "dashboard %s:%s: %s", heartbeat->host, heartbeat->dashboard_port,
                is_registered ? "registered" : error->message);
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->is_registered = is_registered;
    heartbeat->last_error = *error;
    pthread_mutex_unlock(&heartbeat->lock);
}

static void run_heartbeat(void *user, sen_wait_t *wait)
{
    struct sen_heartbeat *heartbeat = user;
    const int64_t remaining_ms = heartbeat->next_send_ms - sen_task_now_ms();
    sen_error_t error = { 0 };

    if (remaining_ms > 0) {
        sen_wait_at_most(wait, remaining_ms);
        return;
    }
    if (heartbeat->client.transfer || start_request(heartbeat, &error) == 0) {
        if (!sen_http_client_poll(&heartbeat->client, wait))
            return;
        check_response(&heartbeat->client.response, &error);
    }
    sen_http_client_close(&heartbeat->client);
    record_result(heartbeat, &error);
    heartbeat->next_send_ms = sen_task_now_ms() + heartbeat->interval_ms;
    sen_wait_at_most(wait, heartbeat->interval_ms);
}

/* A path in `setting` is the dashboard's context path. Errors omit it: it may hold a password. */
static int parse_url(struct sen_heartbeat *heartbeat, const char *setting, sen_error_t *error)
{
    const size_t length = strlen(setting);
    const bool has_scheme = strstr(setting, "://") != nullptr;

    if (has_scheme && strncmp(setting, "http://", 7) != 0 && strncmp(setting, "https://", 8) != 0)
        return sen_error_set(error, SEN_ERROR_INVALID, "dashboard: a URL must be http or https");
    sen_append_format(&heartbeat->url, "%s%.*s/registry/machine", has_scheme ? "" : "http://",
                      (int)length - (setting[length - 1] == '/'), setting);
    errno = 0; /* libcurl reports some failed allocations as malformed input */
    CURLU *url = heartbeat->url.failed ? nullptr : curl_url();
    CURLUcode code =
        url ? curl_url_set(url, CURLUPART_URL, heartbeat->url.data, 0) : CURLUE_OUT_OF_MEMORY;
    if (code == CURLUE_OK)
        code = curl_url_get(url, CURLUPART_HOST, &heartbeat->host, 0);
    if (code == CURLUE_OK)
        code = curl_url_get(url, CURLUPART_PORT, &heartbeat->dashboard_port, CURLU_DEFAULT_PORT);
    curl_url_cleanup(url);
    if (code == CURLUE_OUT_OF_MEMORY || (code != CURLUE_OK && errno == ENOMEM))
        return sen_set_out_of_memory(error);
    if (code != CURLUE_OK || *heartbeat->host == '[')
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "dashboard: must be one IPv4 address or name with its port, or a URL");
    return 0;
}

static int apply_config(struct sen_heartbeat *heartbeat, const sen_admin_config_t *config,
                        sen_error_t *error)
{
    struct in6_addr *advertised = &heartbeat->advertised;

    if (config->heartbeat_ms > MAX_INTERVAL_MS)
        return sen_error_set(error, SEN_ERROR_INVALID, "heartbeat_ms: must be at most %d",
                             MAX_INTERVAL_MS);
    heartbeat->interval_ms = config->heartbeat_ms ? config->heartbeat_ms : DEFAULT_INTERVAL_MS;
    if ((config->advertise && !sen_address_parse(config->advertise, advertised)) ||
        !(IN6_IS_ADDR_V4MAPPED(advertised) || sen_address_is_wildcard(advertised)))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "%s: must be an IPv4 address, as the dashboard calls no other",
                             config->advertise ? "advertise" : "host");
    if (parse_url(heartbeat, config->dashboard, error) != 0)
        return -1;

    /* A name that does not resolve yet must not keep the service from starting. */
    if (resolve_dashboard(heartbeat, nullptr) == 0 && !config->advertise &&
        sen_address_is_loopback(advertised) &&
        !sen_address_is_loopback(heartbeat->admin->access.dashboard.addresses))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "dashboard: %s cannot reach a port on loopback; set host as well",
                             heartbeat->host);
    return 0;
}

struct sen_heartbeat *sen_heartbeat_new(sen_admin_t *admin, const sen_admin_config_t *config,
                                        sen_error_t *error)
{
    struct sen_heartbeat *heartbeat = malloc(sizeof *heartbeat);

    if (!heartbeat || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        sen_set_out_of_memory(error);
        free(heartbeat);
        return nullptr;
    }
    *heartbeat = (struct sen_heartbeat){ .admin = admin, .advertised = admin->address };
    pthread_mutex_init(&heartbeat->lock, nullptr);
    sen_scheduler_init(&heartbeat->scheduler);
    if (apply_config(heartbeat, config, error) == 0)
        return heartbeat;
    sen_heartbeat_free(heartbeat);
    return nullptr;
}

int sen_heartbeat_start(struct sen_heartbeat *heartbeat, sen_error_t *error)
{
    const sen_task_config_t config = { .run = run_heartbeat, .user = heartbeat };
    return sen_scheduler_add_task(&heartbeat->scheduler, &config, error) ? 0 : -1;
}

void sen_heartbeat_free(struct sen_heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    sen_scheduler_destroy(&heartbeat->scheduler);
    sen_http_client_close(&heartbeat->client);
    sen_text_free(&heartbeat->url);
    curl_free(heartbeat->host);
    curl_free(heartbeat->dashboard_port);
    curl_global_cleanup();
    pthread_mutex_destroy(&heartbeat->lock);
    free(heartbeat);
}

json_t *sen_heartbeat_get_status(struct sen_heartbeat *heartbeat)
{
    pthread_mutex_lock(&heartbeat->lock);
    json_t *status = json_pack("{s:o, s:b, s:o}", "host", sen_json_from_string(heartbeat->host),
                               "registered", heartbeat->is_registered, "error",
                               sen_json_from_string(heartbeat->last_error.message));
    pthread_mutex_unlock(&heartbeat->lock);
    return status;
}
