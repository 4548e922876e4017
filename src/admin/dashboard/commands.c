/* Sentinel's commands for the machine and its traffic, in Java Sentinel's formats. */
#include "admin/dashboard/heartbeat.h"
#include "admin/handlers.h"
#include "admin/metrics/call_tree.h"
#include "admin/state.h"
#include "platform/clock.h"

#include <sentinel/engine.h>

#include <inttypes.h>

#define DEFAULT_METRIC_LINES 6000
#define MAX_METRIC_LINES 12000
#define ROOT_NAME "machine-root"
#define NAME_COLUMN_WIDTH 40

int sen_command_get_version(sen_admin_request_t *request)
{
    return sen_reply_text(request, SEN_PROTOCOL_VERSION);
}

int sen_command_get_basic_info(sen_admin_request_t *request)
{
    struct in6_addr address = request->admin->address;
    char ip[INET6_ADDRSTRLEN];

    sen_get_local_address(sen_http_get_socket(&request->http), &address);
    return sen_reply_json(request,
                          json_pack("{s:o, s:s}", "machine",
                                    sen_json_from_string(request->admin->access.machine_name), "ip",
                                    sen_address_format(&address, ip)));
}

int sen_command_get_system_status(sen_admin_request_t *request)
{
    struct sen_monitor *monitor = request->admin->monitor;
    sen_engine_stats_t stats;

    sen_engine_stats(request->engine, &stats);
    pthread_mutex_lock(&monitor->lock);
    const struct sen_traffic_counts inbound = monitor->inbound;
    pthread_mutex_unlock(&monitor->lock);
    return sen_reply_json(
        request, json_pack("{s:f, s:f, s:f, s:f, s:I}", "qps", (double)inbound.passes, "rqps",
                           (double)inbound.completions, "b", (double)inbound.blocks, "r",
                           (double)sen_traffic_get_mean_us(&inbound) / 1000, "t",
                           (json_int_t)stats.inbound.in_flight));
}

int sen_command_get_switch(sen_admin_request_t *request)
{
    return sen_reply_text(request, sen_engine_enabled(request->engine)
                                       ? "Sentinel switch value: true"
                                       : "Sentinel switch value: false");
}

/* Java treats any value but "true" as false, so a typo would disable all rules. This rejects it. */
int sen_command_set_switch(sen_admin_request_t *request)
{
    const char *value = sen_admin_parameter(request, "value");

    if (!value || (strcasecmp(value, "true") != 0 && strcasecmp(value, "false") != 0))
        return sen_reject(request, 400, "value", "value: must be true or false");
    sen_engine_set_enabled(request->engine, strcasecmp(value, "true") == 0);
    sen_request_log_change(request, "set enforcement to %s", value);
    sen_append_format(sen_reply_begin(request, SEN_CONTENT_TEXT), "Sentinel set switch value: %s",
                      value);
    return 0;
}

int sen_command_get_cluster_mode(sen_admin_request_t *request)
{
    return sen_reply_json(request, json_pack("{s:i, s:i, s:b, s:b}", "mode", -1, "lastModified", 0,
                                             "clientAvailable", false, "serverAvailable", false));
}

struct metric_lines {
    struct sen_buffer *text;
    int64_t remaining_count;
};

static void add_metric_line(void *user, const struct sen_history_point *point)
{
    struct metric_lines *lines = user;

    if (lines->remaining_count-- > 0)
        sen_append_metric_line(lines->text, point, nullptr);
}

int sen_command_get_metric(sen_admin_request_t *request)
{
    struct sen_monitor *monitor = request->admin->monitor;
    const char *identity = sen_admin_parameter(request, "identity");
    const sen_arg_t resource =
        identity && *identity ? sen_arg_from_string(identity) : (sen_arg_t){ 0 };
    int64_t start_ms = 0;
    int64_t end_ms = INT64_MAX;
    int64_t max_lines = DEFAULT_METRIC_LINES;

    if (sen_request_get_integer(request, "startTime", &start_ms) != 0 ||
        sen_request_get_integer(request, "endTime", &end_ms) != 0 ||
        sen_request_get_integer(request, "maxLines", &max_lines) != 0)
        return -1;
    struct metric_lines lines = { sen_reply_begin(request, SEN_CONTENT_TEXT), INT64_MAX };
    if (end_ms == INT64_MAX)
        lines.remaining_count = max_lines < MAX_METRIC_LINES ? max_lines : MAX_METRIC_LINES;

    pthread_mutex_lock(&monitor->lock);
    sen_history_visit(monitor->histories[SEN_BY_RESOURCE], start_ms / 1000, end_ms / 1000, resource,
                      add_metric_line, &lines);
    pthread_mutex_unlock(&monitor->lock);
    return 0;
}

/* Appends the fields of Java's NodeVo, and the closing brace. */
static void append_node_fields(struct sen_buffer *text, const struct sen_snapshot_row *row,
                               int64_t now_ms)
{
    static const struct sen_named_metric fields[] = {
        { "\",\"threadNum\":", SEN_ROW_IN_FLIGHT },
        { ",\"passQps\":", SEN_ROW_PASSES },
        { ",\"blockQps\":", SEN_ROW_BLOCKS },
        { ",\"totalQps\":", SEN_ROW_CALLS },
        { ",\"successQps\":", SEN_ROW_COMPLETIONS },
        { ",\"exceptionQps\":", SEN_ROW_ERRORS },
        { ",\"averageRt\":", SEN_ROW_RESPONSE_MS },
        { ",\"oneMinutePass\":", SEN_ROW_MINUTE_PASSES },
        { ",\"oneMinuteBlock\":", SEN_ROW_MINUTE_BLOCKS },
        { ",\"oneMinuteException\":", SEN_ROW_MINUTE_ERRORS },
        { ",\"oneMinuteTotal\":", SEN_ROW_MINUTE_CALLS },
    };

    sen_buffer_append_string(text, "\"resource\":\"");
    sen_append_escaped(text, sen_row_get_resource(&row->totals), SEN_ESCAPE_QUOTED);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        sen_buffer_append_string(text, fields[i].name);
        sen_append_uint(text, sen_row_get_metric(row, fields[i].metric));
    }
    sen_buffer_append_string(text, ",\"timestamp\":");
    sen_append_uint(text, (uint64_t)now_ms);
    sen_buffer_append_string(text, "}");
}

static void append_tree_node(void *text, const struct sen_call_tree_node *node)
{
    sen_append_format(text, ",{\"id\":\"%zu\",\"parentId\":\"%zu\",", node->id, node->parent_id);
    append_node_fields(text, node->row, sen_read_clock_ms(CLOCK_REALTIME));
}

/* The dashboard does not show the root, but fails without one. */
int sen_command_get_json_tree(sen_admin_request_t *request)
{
    const struct sen_snapshot_row root = { .totals.resource = ROOT_NAME,
                                           .totals.resource_length = strlen(ROOT_NAME) };
    struct sen_buffer *text = sen_reply_begin(request, SEN_CONTENT_JSON);

    sen_buffer_append_string(text, "[{\"id\":\"0\",");
    append_node_fields(text, &root, sen_read_clock_ms(CLOCK_REALTIME));
    const int result = sen_call_tree_visit(request, append_tree_node, text);
    sen_buffer_append_string(text, "]");
    return result;
}

int sen_command_get_cluster_nodes(sen_admin_request_t *request)
{
    const char *type = sen_admin_parameter(request, "type");
    const bool skips_idle = type && strcasecmp(type, "notZero") == 0;
    const int64_t now_ms = sen_read_clock_ms(CLOCK_REALTIME);
    struct sen_buffer *text = sen_reply_begin(request, SEN_CONTENT_JSON);
    const struct sen_snapshot *snapshot =
        sen_snapshot_create(request, SEN_BY_RESOURCE, SEN_EMPTY_ARG, SEN_ROW_NO_METRIC);

    if (!snapshot)
        return -1;
    sen_buffer_append_string(text, "[");
    for (size_t i = 0; i < snapshot->count; i++) {
        if (skips_idle && sen_row_get_metric(snapshot->rows[i], SEN_ROW_MINUTE_CALLS) == 0)
            continue;
        sen_buffer_append_string(text, text->size > 1 ? ",{" : "{");
        append_node_fields(text, snapshot->rows[i], now_ms);
    }
    sen_buffer_append_string(text, "]");
    return 0;
}

/*
 * Appends a table of the origins of the resource `id` if `scope` is SEN_BY_ORIGIN, and otherwise of
 * the resources whose names contain `id`. The last of `columns` has a NULL name.
 */
static int append_table(sen_admin_request_t *request, sen_scope_t scope, const char *id,
                        const struct sen_named_metric *columns)
{
    const bool by_origin = scope == SEN_BY_ORIGIN;
    struct sen_buffer *text = &request->http.response;
    const struct sen_snapshot *snapshot = sen_snapshot_create(
        request, scope, sen_arg_from_string(by_origin ? id : ""), SEN_ROW_NO_METRIC);

    if (!snapshot)
        return -1;
    sen_append_format(text, "idx %-*s", NAME_COLUMN_WIDTH, by_origin ? "origin" : "id");
    for (const struct sen_named_metric *column = columns; column->name; column++)
        sen_append_format(text, column[1].name ? "%-9s " : "%s\n", column->name);

    for (size_t i = 0, number = 0; i < snapshot->count; i++) {
        const struct sen_snapshot_row *row = snapshot->rows[i];
        const sen_arg_t name = by_origin ? sen_arg_from_string(row->totals.origin)
                                         : sen_row_get_resource(&row->totals);
        if (by_origin ? name.size == 0 : !sen_name_contains(name, id))
            continue;
        sen_append_format(text, "%-3zu ", ++number);
        const size_t name_offset = text->size;
        sen_append_escaped(text, name, SEN_ESCAPE_PLAIN);
        const size_t width = text->size - name_offset;
        sen_append_format(text, "%*s",
                          width < NAME_COLUMN_WIDTH ? (int)(NAME_COLUMN_WIDTH - width) : 1, "");
        for (const struct sen_named_metric *column = columns; column->name; column++)
            sen_append_format(text, column[1].name ? "%-9" PRIu64 " " : "%" PRIu64 "\n",
                              sen_row_get_metric(row, column->metric));
    }
    return 0;
}

int sen_command_get_cnode(sen_admin_request_t *request)
{
    static const struct sen_named_metric columns[] = {
        { "thread", SEN_ROW_IN_FLIGHT },
        { "pass", SEN_ROW_PASSES },
        { "blocked", SEN_ROW_BLOCKS },
        { "success", SEN_ROW_COMPLETIONS },
        { "total", SEN_ROW_CALLS },
        { "aRt", SEN_ROW_RESPONSE_MS },
        { "1m-pass", SEN_ROW_MINUTE_PASSES },
        { "1m-block", SEN_ROW_MINUTE_BLOCKS },
        { "1m-all", SEN_ROW_MINUTE_CALLS },
        { "exception", SEN_ROW_ERRORS },
        { 0 },
    };
    const char *id = sen_admin_parameter(request, "id");

    if (!id || !*id)
        return sen_reject(request, 400, "id", "id: is required");
    sen_reply_begin(request, SEN_CONTENT_TEXT);
    return append_table(request, SEN_BY_RESOURCE, id, columns);
}

int sen_command_get_origins(sen_admin_request_t *request)
{
    static const struct sen_named_metric columns[] = {
        { "threadNum", SEN_ROW_IN_FLIGHT },
        { "passQps", SEN_ROW_PASSES },
        { "blockQps", SEN_ROW_BLOCKS },
        { "totalQps", SEN_ROW_CALLS },
        { "aRt", SEN_ROW_RESPONSE_MS },
        { "1m-pass", SEN_ROW_MINUTE_PASSES },
        { "1m-block", SEN_ROW_MINUTE_BLOCKS },
        { "1m-total", SEN_ROW_MINUTE_CALLS },
        { 0 },
    };
    const char *id = sen_admin_parameter(request, "id");

    if (!id || !*id)
        return sen_reject(request, 400, "id", "id: is required");
    if (!sen_stats_get(request->engine, id, &(sen_stats_t){ 0 }))
        return sen_reject(request, 404, "id", "id: no resource is named \"%s\"", id);
    struct sen_buffer *text = sen_reply_begin(request, SEN_CONTENT_TEXT);
    sen_buffer_append_string(text, "id: ");
    sen_append_escaped(text, sen_arg_from_string(id), SEN_ESCAPE_PLAIN);
    sen_buffer_append_string(text, "\n\n");
    return append_table(request, SEN_BY_ORIGIN, id, columns);
}
