/* REST: resources with their current statistics, history, the call tree and recent blocks. */
#include "admin/handlers.h"
#include "admin/metrics/call_tree.h"
#include "admin/rest/pagination.h"
#include "admin/rule_json.h"
#include "admin/state.h"

#define MAX_HOT_VALUES 10
#define MAX_ORIGINS 50
#define RECENT_BLOCK_TIE_SECONDS 5

static json_t *encode_counts(const struct sen_traffic_counts *counts)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:f}", "passes", (json_int_t)counts->passes, "blocks",
                     (json_int_t)counts->blocks, "completions", (json_int_t)counts->completions,
                     "errors", (json_int_t)counts->errors, "responseMs",
                     (double)sen_traffic_get_mean_us(counts) / 1000);
}

static json_t *encode_row(const struct sen_snapshot_row *row, sen_arg_t name)
{
    return json_pack("{s:o, s:I, s:o, s:o}", "name", sen_json_from_name(name), "inFlight",
                     (json_int_t)row->totals.stats.in_flight, "second",
                     encode_counts(&row->recent.second), "minute",
                     encode_counts(&row->recent.minute));
}

static json_t *encode_resource(const struct sen_snapshot_row *row)
{
    const sen_stats_row_t *totals = &row->totals;
    const struct sen_traffic_counts counts = sen_traffic_from_stats(&totals->stats);

    return sen_json_merge(encode_row(row, sen_row_get_resource(totals)),
                          json_pack("{s:o, s:I, s:b, s:b}", "total", encode_counts(&counts),
                                    "shadowBlocks", (json_int_t)totals->stats.shadow_blocks,
                                    "declared", totals->declared, "ruled", totals->ruled));
}

/* Sorting uses the last minute, so that the order is stable from one second to the next. */
static int parse_sort_order(sen_admin_request_t *request, enum sen_row_metric *metric,
                            bool *is_reversed)
{
    static const struct sen_named_metric keys[] = {
        { "name", SEN_ROW_NO_METRIC },
        { "passes", SEN_ROW_MINUTE_PASSES },
        { "blocks", SEN_ROW_MINUTE_BLOCKS },
        { "errors", SEN_ROW_MINUTE_ERRORS },
        { "response", SEN_ROW_MINUTE_RESPONSE_US },
        { "inFlight", SEN_ROW_IN_FLIGHT },
        { "calls", SEN_ROW_MINUTE_CALLS },
    };
    const char *name = sen_admin_parameter(request, "sort");

    *is_reversed = name && *name == '-';
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        *metric = keys[i].metric;
        if (!name || strcmp(name + *is_reversed, keys[i].name) == 0)
            return 0;
    }
    return sen_reject(request, 400, "sort",
                      "sort: must be name, calls, passes, blocks, errors, response or inFlight");
}

int sen_rest_list_resources(sen_admin_request_t *request)
{
    struct sen_pagination page;
    enum sen_row_metric metric;
    bool is_reversed;

    if (sen_pagination_init(&page, request) != 0 ||
        parse_sort_order(request, &metric, &is_reversed) != 0)
        return -1;
    const struct sen_snapshot *snapshot =
        sen_snapshot_create(request, SEN_BY_RESOURCE, SEN_EMPTY_ARG, metric);
    if (!snapshot)
        return -1;
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct sen_snapshot_row *row =
            snapshot->rows[is_reversed ? snapshot->count - 1 - i : i];
        if (sen_pagination_accept(&page, sen_row_get_resource(&row->totals)))
            sen_pagination_add(&page, encode_resource(row));
    }
    return sen_pagination_reply(&page, request, "resources", nullptr);
}

static void add_hot_value(void *values, const sen_hot_value_t *hot)
{
    sen_json_push(values, json_pack("{s:o, s:i, s:I, s:I}", "value", sen_json_from_name(hot->value),
                                    "paramIdx", (int)sen_number(hot->rule->param_idx), "used",
                                    (json_int_t)hot->used, "blocks", (json_int_t)hot->blocks));
}

int sen_rest_get_resource(sen_admin_request_t *request)
{
    const char *escaped_name = sen_admin_parameter(request, "name");
    if (!escaped_name || !*escaped_name)
        return sen_reject(request, 400, "name", "name: is required");
    const sen_arg_t name = sen_unescape_name(&request->scratch, escaped_name);
    if (!name.data)
        return sen_set_out_of_memory(&request->error);
    const struct sen_snapshot *resources =
        sen_snapshot_create(request, SEN_BY_RESOURCE, name, SEN_ROW_NO_METRIC);
    const struct sen_snapshot *origins =
        sen_snapshot_create(request, SEN_BY_ORIGIN, name, SEN_ROW_MINUTE_CALLS);
    if (!resources || !origins)
        return -1;
    if (resources->count == 0)
        return sen_reject(request, 404, "name", "name: no resource is named \"%s\"",
                          (const char *)name.data);

    json_t *origin_list = json_array();
    for (size_t i = 0; i < origins->count && json_array_size(origin_list) < MAX_ORIGINS; i++) {
        const char *origin = origins->rows[i]->totals.origin;
        if (*origin)
            sen_json_push(&origin_list, encode_row(origins->rows[i], sen_arg_from_string(origin)));
    }
    json_t *hot_values = json_array();
    if (sen_hot_values(request->engine, name.data, MAX_HOT_VALUES, add_hot_value, &hot_values) != 0)
        sen_json_push(&hot_values, nullptr);
    return sen_reply_json(request, sen_json_merge(encode_resource(resources->rows[0]),
                                                  json_pack("{s:o, s:o}", "origins", origin_list,
                                                            "hotValues", hot_values)));
}

struct chart {
    int64_t first_second;
    struct sen_traffic_counts counts[SEN_MONITOR_SECONDS];
};

static void add_to_chart(void *user, const struct sen_history_point *point)
{
    struct chart *chart = user;
    sen_traffic_add(&chart->counts[point->second - chart->first_second], &point->counts);
}

int sen_rest_get_history(sen_admin_request_t *request)
{
    struct sen_monitor *monitor = request->admin->monitor;
    const struct sen_history *history = monitor->histories[SEN_BY_RESOURCE];
    const char *escaped_name = sen_admin_parameter(request, "resource");
    const sen_arg_t name =
        escaped_name ? sen_unescape_name(&request->scratch, escaped_name) : (sen_arg_t){ 0 };
    int64_t count = SEN_SECONDS_PER_MINUTE;

    if (request->scratch.out_of_memory)
        return sen_set_out_of_memory(&request->error);
    if (sen_request_get_integer(request, "seconds", &count) != 0)
        return -1;
    if (count < 1 || count > SEN_MONITOR_SECONDS)
        return sen_reject(request, 400, "seconds", "seconds: must be 1 to %d", SEN_MONITOR_SECONDS);

    pthread_mutex_lock(&monitor->lock);
    const int64_t last = monitor->last_second;
    const int64_t oldest = sen_history_get_oldest_second(history);
    struct chart chart = { .first_second = last - count < oldest ? oldest : last - count + 1 };
    sen_history_visit(history, chart.first_second, last, name, add_to_chart, &chart);
    pthread_mutex_unlock(&monitor->lock);

    json_t *points = json_array();
    for (int64_t second = chart.first_second; second <= last; second++)
        sen_json_push(&points,
                      sen_json_merge(json_pack("{s:I}", "time", (json_int_t)second * 1000),
                                     encode_counts(&chart.counts[second - chart.first_second])));
    return sen_reply_json(request, json_pack("{s:o}", "points", points));
}

static void add_tree_node(void *page, const struct sen_call_tree_node *node)
{
    const sen_arg_t name = sen_row_get_resource(&node->row->totals);

    if (sen_pagination_accept(page, name))
        sen_pagination_add(page,
                           sen_json_merge(encode_row(node->row, name),
                                          json_pack("{s:I, s:I, s:I}", "id", (json_int_t)node->id,
                                                    "parentId", (json_int_t)node->parent_id,
                                                    "depth", (json_int_t)node->depth)));
}

int sen_rest_get_tree(sen_admin_request_t *request)
{
    struct sen_pagination page;

    if (sen_pagination_init(&page, request) != 0 ||
        sen_call_tree_visit(request, add_tree_node, &page) != 0)
        return -1;
    return sen_pagination_reply(&page, request, "nodes", nullptr);
}

static json_t *encode_recent_block(const struct sen_recent_block *recent)
{
    const sen_block_event_t *event = &recent->cause->event;

    return json_pack("{s:I, s:I, s:I, s:o, s:o, s:o, s:s, s:b, s:o}", "first",
                     (json_int_t)recent->first_second * 1000, "last",
                     (json_int_t)recent->last_second * 1000, "count", (json_int_t)event->count,
                     "resource", sen_json_from_name(event->resource), "origin",
                     sen_json_from_name(event->origin), "detail", sen_json_from_name(event->detail),
                     "reason", sen_verdict_name(event->verdict), "shadow", event->shadow, "rule",
                     sen_rule_to_json(event->rule));
}

/* Newest first; but causes of the last few seconds sort by count, so that their order is stable. */
static int compare_recent_blocks(const void *left, const void *right, void *now)
{
    const struct sen_recent_block *a = left;
    const struct sen_recent_block *b = right;
    const int64_t cutoff = *(const int64_t *)now - RECENT_BLOCK_TIE_SECONDS;

    if (a->last_second != b->last_second && (a->last_second < cutoff || b->last_second < cutoff))
        return a->last_second > b->last_second ? -1 : 1;
    return (a->cause->event.count < b->cause->event.count) -
           (a->cause->event.count > b->cause->event.count);
}

int sen_rest_list_blocks(sen_admin_request_t *request)
{
    struct sen_monitor *monitor = request->admin->monitor;
    struct sen_recent_block *blocks = monitor->recent_blocks;
    struct sen_pagination page;
    if (sen_pagination_init(&page, request) != 0)
        return -1;

    pthread_mutex_lock(&monitor->lock);
    qsort_r(blocks, monitor->recent_block_count, sizeof *blocks, compare_recent_blocks,
            &monitor->last_second);
    for (size_t i = 0; i < monitor->recent_block_count; i++) {
        if (sen_pagination_accept(&page, blocks[i].cause->event.resource))
            sen_pagination_add(&page, encode_recent_block(&blocks[i]));
    }
    pthread_mutex_unlock(&monitor->lock);
    return sen_pagination_reply(&page, request, "blocks", nullptr);
}
