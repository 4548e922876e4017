/* The Prometheus text format, and the engine's series in it. */
#include "admin/handlers.h"
#include "admin/metrics/history.h"
#include "admin/state.h"

#include <sentinel/breaker.h>
#include <sentinel/cluster.h>
#include <sentinel/engine.h>
#include <sentinel/source.h>

#include <math.h>
#include <stdio.h>

struct sen_metrics {
    struct sen_buffer text;
    const char *family;
};

static void begin_family(sen_metrics_t *metrics, const char *name, const char *type,
                         const char *help)
{
    metrics->family = name;
    sen_append_format(&metrics->text, "# HELP %s ", name);
    for (const char *c = help; *c; c++) {
        if (*c == '\\' || *c == '\n')
            sen_buffer_append_string(&metrics->text, *c == '\n' ? "\\n" : "\\\\");
        else
            sen_buffer_append(&metrics->text, c, 1);
    }
    sen_append_format(&metrics->text, "\n# TYPE %s %s\n", name, type);
}

void sen_metrics_family(sen_metrics_t *metrics, const char *name, sen_metric_type_t type,
                        const char *help)
{
    begin_family(metrics, name, type == SEN_METRIC_COUNTER ? "counter" : "gauge",
                 help ? help : name);
}

static void append_value(struct sen_buffer *text, double value)
{
    if (isnan(value))
        sen_buffer_append_string(text, "NaN");
    else if (isinf(value))
        sen_buffer_append_string(text, value > 0 ? "+Inf" : "-Inf");
    else
        sen_append_exact_json(text, sen_json_from_number(value));
}

void sen_metrics_sample(sen_metrics_t *metrics, const sen_label_t *labels, size_t label_count,
                        double value)
{
    struct sen_buffer *text = &metrics->text;

    sen_buffer_append_string(text, metrics->family);
    for (size_t i = 0; i < label_count; i++) {
        const char *bytes = labels[i].value ? labels[i].value : "";
        sen_buffer_append_string(text, i == 0 ? "{" : ",");
        sen_buffer_append_string(text, labels[i].name);
        sen_buffer_append_string(text, "=\"");
        const size_t size = labels[i].length ? labels[i].length : strlen(bytes);
        sen_append_escaped(text, (sen_arg_t){ bytes, size }, SEN_ESCAPE_QUOTED);
        sen_buffer_append_string(text, i + 1 < label_count ? "\"" : "\"}");
    }
    sen_buffer_append_string(text, " ");
    append_value(text, value);
    sen_buffer_append_string(text, "\n");
}

struct resource_row {
    sen_stats_t stats;
    bool has_rule;
    sen_arg_t label; /* with the opening brace; escaped once for all of the row's series */
    struct resource_row *next;
};

struct resource_list {
    struct sen_arena arena;
    struct sen_buffer label; /* reused for each row */
    struct resource_row *head;
    struct resource_row **tail;
};

static void copy_row(void *user, const sen_stats_row_t *totals)
{
    struct resource_list *list = user;
    struct sen_buffer *label = &list->label;

    label->size = 0;
    sen_buffer_append_string(label, "{resource=\"");
    sen_append_escaped(label, sen_row_get_resource(totals), SEN_ESCAPE_QUOTED);
    sen_buffer_append_string(label, "\"");
    struct resource_row *row = sen_arena_alloc(&list->arena, sizeof *row + label->size);
    if (!row || label->failed)
        return;
    *row = (struct resource_row){ totals->stats, totals->ruled, { row + 1, label->size }, nullptr };
    memcpy(row + 1, label->data, label->size);
    *list->tail = row;
    list->tail = &row->next;
}

static void begin_series(sen_metrics_t *metrics, const struct resource_row *row)
{
    sen_buffer_append_string(&metrics->text, metrics->family);
    sen_buffer_append(&metrics->text, row->label.data, row->label.size);
}

static void end_series(sen_metrics_t *metrics, uint64_t value, const char *line_end)
{
    sen_buffer_append_string(&metrics->text, "} ");
    sen_append_uint(&metrics->text, value);
    sen_buffer_append_string(&metrics->text, line_end);
}

static void add_simple_families(sen_metrics_t *metrics, const struct resource_row *rows)
{
    static const struct {
        const char *name;
        const char *help;
        size_t offset;
        sen_metric_type_t type;
        bool needs_rule; /* omitted while it is zero, unless the resource has a rule */
    } families[] = {
        { "sentinel_passes_total", "Calls passed.", offsetof(sen_stats_t, passes),
          SEN_METRIC_COUNTER, false },
        { "sentinel_errors_total", "Completed calls that failed.", offsetof(sen_stats_t, errors),
          SEN_METRIC_COUNTER, false },
        { "sentinel_shadow_blocks_total", "Calls that shadow rules would have blocked.",
          offsetof(sen_stats_t, shadow_blocks), SEN_METRIC_COUNTER, true },
        { "sentinel_in_flight", "Calls in flight.", offsetof(sen_stats_t, in_flight),
          SEN_METRIC_GAUGE, false },
    };

    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        sen_metrics_family(metrics, families[i].name, families[i].type, families[i].help);
        for (const struct resource_row *row = rows; row; row = row->next) {
            uint64_t value;
            memcpy(&value, (const char *)&row->stats + families[i].offset, sizeof value);
            if (value > 0 || row->has_rule || !families[i].needs_rule) {
                begin_series(metrics, row);
                end_series(metrics, value, "\n");
            }
        }
    }
}

static void add_blocks(sen_metrics_t *metrics, const struct resource_row *rows)
{
    sen_metrics_family(metrics, "sentinel_blocks_total", SEN_METRIC_COUNTER,
                       "Calls blocked, by the kind of rule.");
    for (const struct resource_row *row = rows; row; row = row->next) {
        for (sen_verdict_t verdict = SEN_PASS + 1; verdict < SEN_VERDICT_COUNT; verdict++) {
            if (row->stats.blocks_by[verdict] == 0 && !row->has_rule)
                continue;
            begin_series(metrics, row);
            sen_buffer_append_string(&metrics->text, ",reason=\"");
            sen_buffer_append_string(&metrics->text, sen_verdict_name(verdict));
            sen_buffer_append_string(&metrics->text, "\"");
            end_series(metrics, row->stats.blocks_by[verdict], "\n");
        }
    }
}

static void add_response_times(sen_metrics_t *metrics, const struct resource_row *rows)
{
    begin_family(metrics, "sentinel_response_seconds", "summary",
                 "Response time of completed calls.");
    for (const struct resource_row *row = rows; row; row = row->next) {
        char fraction[16];
        (void)snprintf(fraction, sizeof fraction, ".%06u\n",
                       (unsigned)(row->stats.response_us % 1000000));

        metrics->family = "sentinel_response_seconds_sum";
        begin_series(metrics, row);
        end_series(metrics, row->stats.response_us / 1000000, fraction);
        metrics->family = "sentinel_response_seconds_count";
        begin_series(metrics, row);
        end_series(metrics, row->stats.completions, "\n");
    }
}

static void add_resources(sen_metrics_t *metrics, sen_engine_t *engine)
{
    struct resource_list list = { .tail = &list.head };

    if (sen_stats_each(engine, SEN_BY_RESOURCE, nullptr, copy_row, &list) != 0 ||
        list.arena.out_of_memory || list.label.failed)
        metrics->text.failed = true;
    add_simple_families(metrics, list.head);
    add_blocks(metrics, list.head);
    add_response_times(metrics, list.head);
    sen_text_free(&list.label);
    sen_arena_free(&list.arena);
}

static void add_breaker(void *metrics, const sen_breaker_info_t *info)
{
    char index[24];

    (void)snprintf(index, sizeof index, "%zu", info->index);
    sen_label_t labels[] = { { .name = "resource", .value = info->resource },
                             { .name = "index", .value = index } };
    sen_metrics_sample(metrics, labels, 2, info->state);
}

static void add_source(sen_metrics_t *metrics, const sen_source_status_t *status, double value)
{
    sen_metrics_sample(metrics, &(sen_label_t){ .name = "source", .value = status->name }, 1,
                       value);
}

static void add_source_up(void *metrics, const sen_source_status_t *status)
{
    add_source(metrics, status, status->state == SEN_SOURCE_OK);
}

static void add_source_errors(void *metrics, const sen_source_status_t *status)
{
    add_source(metrics, status, (double)status->errors);
}

static void add_unlabeled(sen_metrics_t *metrics, const char *name, sen_metric_type_t type,
                          const char *help, uint64_t value)
{
    sen_metrics_family(metrics, name, type, help);
    sen_metrics_sample(metrics, nullptr, 0, (double)value);
}

static void add_engine(sen_metrics_t *metrics, sen_engine_t *engine)
{
    sen_label_t identity[] = { { .name = "app", .value = sen_engine_config(engine)->app },
                               { .name = "version", .value = sen_version() } };
    sen_engine_stats_t stats;

    sen_engine_stats(engine, &stats);
    sen_metrics_family(metrics, "sentinel_info", SEN_METRIC_GAUGE, "The app and the library.");
    sen_metrics_sample(metrics, identity, 2, 1);
    add_unlabeled(metrics, "sentinel_enabled", SEN_METRIC_GAUGE, "1 while rules are enforced.",
                  sen_engine_enabled(engine));
    add_unlabeled(metrics, "sentinel_resources", SEN_METRIC_GAUGE, "Resources known.",
                  stats.resources);
    add_unlabeled(metrics, "sentinel_rules", SEN_METRIC_GAUGE, "Active rules.", stats.rules);
    add_unlabeled(metrics, "sentinel_reloads_total", SEN_METRIC_COUNTER,
                  "Successful loads of rules.", stats.loads);
    add_unlabeled(metrics, "sentinel_reload_failures_total", SEN_METRIC_COUNTER,
                  "Loads that failed, and changed nothing.", stats.failed_loads);
    add_unlabeled(metrics, "sentinel_evictions_total", SEN_METRIC_COUNTER,
                  "Names, call paths and values evicted from full tables.", stats.evictions);
    add_unlabeled(metrics, "sentinel_overflows_total", SEN_METRIC_COUNTER,
                  "Calls counted on shared counters because a table was full.", stats.overflows);

    sen_metrics_family(metrics, "sentinel_source_up", SEN_METRIC_GAUGE,
                       "1 while the active rules match the store.");
    sen_source_each(engine, add_source_up, metrics);
    sen_metrics_family(metrics, "sentinel_source_errors_total", SEN_METRIC_COUNTER,
                       "Failed reads and invalid documents.");
    sen_source_each(engine, add_source_errors, metrics);
    sen_metrics_family(metrics, "sentinel_breaker_state", SEN_METRIC_GAUGE,
                       "0 closed, 1 open, 2 half-open.");
    if (sen_breaker_each(engine, nullptr, add_breaker, metrics) != 0)
        metrics->text.failed = true;
}

static void add_cluster(sen_metrics_t *metrics, sen_engine_t *engine)
{
    sen_cluster_status_t status;

    sen_cluster_status(engine, &status);
    if (status.rules == 0 && strcmp(status.backend, "none") == 0)
        return;
    sen_metrics_family(metrics, "sentinel_cluster_degraded", SEN_METRIC_GAUGE,
                       "1 while the token backend is failing, or clusterMode rules have none.");
    sen_metrics_sample(metrics, &(sen_label_t){ .name = "backend", .value = status.backend }, 1,
                       status.degraded);
    add_unlabeled(metrics, "sentinel_cluster_members", SEN_METRIC_GAUGE,
                  "Processes that share the backend.", status.members);
    add_unlabeled(metrics, "sentinel_cluster_round_trips_total", SEN_METRIC_COUNTER,
                  "Round trips to the backend's server.", status.round_trips);
    add_unlabeled(metrics, "sentinel_cluster_failures_total", SEN_METRIC_COUNTER,
                  "Failures of the backend.", status.failures);
    add_unlabeled(metrics, "sentinel_cluster_fallbacks_total", SEN_METRIC_COUNTER,
                  "Checks that a rule's fallback decided.", status.fallbacks);
}

char *sen_metrics_text(sen_engine_t *engine, sen_metrics_collect_t *collect, void *user,
                       sen_error_t *error)
{
    sen_metrics_t metrics = { 0 };

    add_resources(&metrics, engine);
    add_engine(&metrics, engine);
    add_cluster(&metrics, engine);
    if (collect)
        collect(user, &metrics);
    char *text = sen_buffer_detach(&metrics.text);
    if (!text)
        sen_set_out_of_memory(error);
    return text;
}

int sen_serve_metrics(sen_admin_request_t *request)
{
    char *text = sen_metrics_text(request->engine, request->admin->collect,
                                  request->admin->collect_user, &request->error);
    if (!text)
        return -1;
    const size_t size = strlen(text);
    *sen_reply_begin(request, SEN_METRICS_CONTENT_TYPE) =
        (struct sen_buffer){ .data = text, .size = size, .capacity = size + 1 };
    return 0;
}
