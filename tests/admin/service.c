/* The service under test, and a client that can send any bytes. */
#include "service.h"

#include "admin/state.h"

#include <stdio.h>
#include <stdlib.h>

struct admin_fixture service;
struct http_response reply;
struct admin_test_store store;

static sen_admin_config_t last_config;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sen_buffer log_text;
static json_t *reply_json;

const char *format_text(const char *format, ...)
{
    static char buffers[8][4096];
    static size_t next;
    char *buffer = buffers[next++ % 8];
    va_list args;

    va_start(args);
    assert_in_range(vsnprintf(buffer, sizeof *buffers, format, args), 0, sizeof *buffers - 1);
    va_end(args);
    return buffer;
}

static void record_message(void *, sen_log_level_t, const char *message)
{
    pthread_mutex_lock(&log_lock);
    sen_append_format(&log_text, "%s\n", message);
    pthread_mutex_unlock(&log_lock);
}

bool was_logged(const char *substring)
{
    pthread_mutex_lock(&log_lock);
    bool found = log_text.data && strstr(log_text.data, substring);
    pthread_mutex_unlock(&log_lock);
    return found;
}

static uint64_t read_clock(void *)
{
    return service.now_ns;
}

static void open_service(void)
{
    sen_error_t error = { 0 };

    service.engine = sen_engine_new(
        &(sen_config_t){ .app = "shop.eu", .log = record_message, .clock_ns = read_clock }, &error);
    if (!service.engine ||
        !sen_rules_watch_file_with(service.engine, service.rule_path,
                                   &(sen_source_options_t){ .name = "file", .writable = true },
                                   &error) ||
        !(service.admin = sen_admin_start(service.engine, &last_config, &error)))
        fail_msg("%s", error.message);
    else
        sen_scheduler_remove_task(service.admin->monitor->scheduler.tasks);
}

void start_service_with(const char *rules, sen_admin_config_t config)
{
    service.directory = create_temp_directory();
    snprintf(service.rule_path, sizeof service.rule_path, "%s/rules.yaml", service.directory.path);
    write_text_file(service.rule_path, *rules ? rules : "flow: []\n");

    service.now_ns = 3600 * 1000000000ULL;
    last_config = config;
    last_config.port = config.port ? config.port : SEN_ADMIN_ANY_PORT;
    if (config.log_dir)
        last_config.log_dir = format_text("%s/%s", service.directory.path, config.log_dir);
    open_service();
}

void start_service(const char *rules)
{
    start_service_with(rules,
                       (sen_admin_config_t){ .token = TOKEN, .dashboard_ranges = "127.0.0.1" });
}

static void close_service(void)
{
    sen_admin_stop(service.admin);
    sen_engine_free(service.engine);
}

void restart_service(void)
{
    close_service();
    open_service();
}

static void free_reply(void)
{
    free_http_response(&reply);
    json_decref(reply_json);
    reply_json = nullptr;
}

int stop_service(void **)
{
    close_service();
    remove_temp_directory(&service.directory);
    memset(&service, 0, sizeof service);
    sen_text_free(&log_text);
    free_reply();
    return 0;
}

void load_read_only(const char *rules)
{
    sen_error_t error;

    if (sen_rules_load_text_with(service.engine, rules, strlen(rules), SEN_YAML,
                                 &(sen_load_options_t){ .source = "built-in" }, &error) != 0)
        fail_msg("%s", error.message);
}

static int read_store(void *, sen_source_t *source, sen_error_t *)
{
    sen_source_deliver(source,
                       &(sen_document_t){ .text = store.text, .length = strlen(store.text) });
    return 0;
}

static int watch_store(void *, sen_source_t *, sen_wait_t *, sen_error_t *)
{
    return 0;
}

static int write_store(void *, const sen_change_t *change, sen_error_t *error)
{
    static char written[4096];

    if (store.before_write)
        store.before_write();
    if (store.full)
        return sen_error_set(error, SEN_ERROR_IO, "the store is full");
    snprintf(written, sizeof written, "%s", change->text);
    store.text = written;
    return 0;
}

void add_store(sen_kind_t kind, const char *rules)
{
    static const sen_source_type_t type = { "memory", read_store, watch_store,
                                            .write = write_store };
    sen_source_options_t options = { .name = "store", .kind = kind, .writable = true };

    store = (struct admin_test_store){ .text = rules };
    assert_non_null(sen_source_add(service.engine, &type, nullptr, &options, nullptr));
}

int make_calls(const char *resource, int count, const sen_call_t *options)
{
    int pass_count = 0;

    for (sen_entry_t entry; count-- > 0; sen_exit(&entry, SEN_SUCCESS))
        pass_count += sen_entry_named(service.engine, resource, strlen(resource), options,
                                      &entry) == SEN_PASS;
    return pass_count;
}

int64_t end_second(void)
{
    struct sen_monitor *monitor = service.admin->monitor;

    sen_monitor_tick(monitor, monitor->last_second + 1);
    return monitor->last_second * 1000;
}

int connect_to_port(void)
{
    struct in6_addr peer;
    union sen_endpoint source_endpoint;
    union sen_endpoint destination;

    assert_true(sen_address_parse(service.peer ? service.peer : "127.0.0.1", &peer));
    socklen_t size = sen_endpoint_init(&source_endpoint, &peer, 0);
    sen_endpoint_init(&destination, &service.admin->address, sen_admin_port(service.admin));
    int fd = socket(source_endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fd, &source_endpoint.any, size), 0);
    assert_int_equal(connect(fd, &destination.any, size), 0);
    return fd;
}

int send_raw_request(const char *request, size_t size)
{
    free_reply();
    reply = send_raw_http_request(connect_to_port(), request, size);
    return reply.status;
}

int send_request(const char *method_and_path, const char *headers, const char *body)
{
    /* Tests of Origin rely on this port in the Host header. */
    char *request = format_http_request(SEN_ADMIN_DEFAULT_PORT, method_and_path, headers, body);

    send_raw_request(request, strlen(request));
    free(request);
    return reply.status;
}

static char *replace_quotes(const char *json)
{
    char *copy = strdup(json);

    assert_non_null(copy);
    for (char *c = copy; (c = strchr(c, '\'')); c++)
        *c = '"';
    return copy;
}

int send_authorized(const char *method_and_path, const char *body)
{
    char *json = replace_quotes(body ? body : "");

    send_request(method_and_path, AUTHORIZED, json);
    free(json);
    return reply.status;
}

json_t *get_reply_value(const char *path)
{
    if (!reply_json && !(reply_json = json_loads(reply.body, 0, nullptr)))
        fail_msg("not JSON: %s", reply.body);
    json_t *value = reply_json;
    for (size_t length; (length = strcspn(path, ".")) > 0; path += length + (path[length] == '.'))
        value = json_is_array(value) ? json_array_get(value, strtoul(path, nullptr, 10))
                                     : json_object_getn(value, path, length);
    return value;
}

void assert_reply(const char *path, const char *expected_json)
{
    char *json = replace_quotes(expected_json);
    json_t *expected = json_loads(json, JSON_DECODE_ANY, nullptr);
    bool equal = json_equal(get_reply_value(path), expected);

    json_decref(expected);
    free(json);
    if (!equal)
        fail_msg("%s is not %s in %s", path, expected_json, reply.body);
}
