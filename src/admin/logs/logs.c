/* Formatting the lines of the metric log and the block log. */
#include "admin/logs/logs.h"

#include <sentinel/engine.h>

#include <inttypes.h>
#include <time.h>

void sen_append_metric_line(struct sen_buffer *text, const struct sen_history_point *point,
                            const char *date)
{
    const struct sen_traffic_counts *counts = &point->counts;
    const uint64_t mean_ms = sen_traffic_get_mean_ms(counts);
    const uint64_t occupied_passes = 0;
    const uint64_t classification = 0;
    const uint64_t fields[] = { counts->passes,   counts->blocks, counts->completions,
                                counts->errors,   mean_ms,        occupied_passes,
                                point->in_flight, classification };

    sen_append_uint(text, (uint64_t)point->second * 1000);
    sen_buffer_append_string(text, "|");
    if (date) {
        sen_buffer_append_string(text, date);
        sen_buffer_append_string(text, "|");
    }
    sen_append_escaped(text, point->resource, SEN_ESCAPE_PIPES);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        sen_buffer_append_string(text, "|");
        sen_append_uint(text, fields[i]);
    }
    sen_buffer_append_string(text, "\n");
}

static void add_point(void *user, const struct sen_history_point *point)
{
    struct sen_log_batch *batch = user;
    sen_append_metric_line(&batch->metric_lines, point, batch->date);
}

void sen_logs_begin_second(struct sen_logs *logs, const struct sen_history *history, int64_t second)
{
    struct tm local_time = { 0 };

    logs->batch.second = second;
    localtime_r(&(time_t){ second }, &local_time);
    (void)strftime(logs->batch.date, sizeof logs->batch.date, "%Y-%m-%d %H:%M:%S", &local_time);
    sen_history_visit(history, second, second, (sen_arg_t){ 0 }, add_point, &logs->batch);
}

static sen_arg_t get_logged_detail(const sen_block_event_t *event)
{
    if (event->verdict == SEN_BLOCK_AUTHORITY)
        return event->origin;
    if (event->verdict != SEN_BLOCK_FLOW && event->verdict != SEN_BLOCK_DEGRADE)
        return event->detail;
    return sen_arg_from_string(event->rule && event->rule->limit_app ? event->rule->limit_app
                                                                     : "default");
}

void sen_logs_add_block(struct sen_logs *logs, const sen_block_event_t *event)
{
    static const char *const exceptions[SEN_VERDICT_COUNT] = {
        [SEN_BLOCK_FLOW] = "FlowException",          [SEN_BLOCK_DEGRADE] = "DegradeException",
        [SEN_BLOCK_SYSTEM] = "SystemBlockException", [SEN_BLOCK_AUTHORITY] = "AuthorityException",
        [SEN_BLOCK_PARAM] = "ParamFlowException",
    };
    const char *exception = exceptions[event->verdict];
    struct sen_buffer *line = &logs->batch.block_lines;

    /* Readers of this format treat every line as a call that was really blocked. */
    if (event->shadow)
        return;
    sen_append_format(line, "%s|1|", logs->batch.date);
    sen_append_escaped(line, event->resource, SEN_ESCAPE_PIPES_AND_COMMAS);
    sen_append_format(line, ",%s,", exception ? exception : "BlockException");
    sen_append_escaped(line, get_logged_detail(event), SEN_ESCAPE_PIPES_AND_COMMAS);
    sen_buffer_append_string(line, ",");
    sen_append_escaped(line, event->origin, SEN_ESCAPE_PIPES_AND_COMMAS);
    sen_buffer_append_string(line, ",");
    if (event->rule && event->rule->id != 0)
        sen_append_format(line, "%" PRId64, event->rule->id);
    sen_append_format(line, "|%" PRIu64 ",0\n", event->count);
}

void sen_logs_flush(struct sen_logs *logs, uint64_t dropped_count)
{
    struct sen_log_batch *batch = &logs->batch;

    if (dropped_count > 0)
        sen_logs_add_block(
            logs, &(sen_block_event_t){ .verdict = SEN_BLOCK_CUSTOM,
                                        .resource = sen_arg_from_string(SEN_OVERFLOW_RESOURCE_NAME),
                                        .count = dropped_count });
    if (batch->metric_lines.size > 0 || batch->block_lines.size > 0) {
        const int error_number = sen_log_files_write(&logs->files, batch);
        if (error_number != 0 && !logs->is_failing)
            sen_log(logs->engine, SEN_LOG_ERROR, "%s: log lines are being lost: %s",
                    logs->files.directory, strerror(error_number));
        else if (error_number == 0 && logs->is_failing)
            sen_log(logs->engine, SEN_LOG_INFO, "%s: logs are written again",
                    logs->files.directory);
        logs->is_failing = error_number != 0;
    }
    sen_text_free(&batch->metric_lines);
    sen_text_free(&batch->block_lines);
}
