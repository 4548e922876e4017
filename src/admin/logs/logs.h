/* Java Sentinel's metric log and block log. The caller serializes all calls. */
#ifndef SEN_ADMIN_LOGS_LOGS_H
#define SEN_ADMIN_LOGS_LOGS_H

#include "admin/logs/log_files.h"
#include "admin/metrics/history.h"
#include "admin/text.h"

#include <sentinel/listener.h>

/* The owner zeroes it, sets `engine` and opens `files`. */
struct sen_logs {
    sen_engine_t *engine;
    struct sen_log_files files;
    struct sen_log_batch batch;
    bool is_failing;
};

/* Starts the lines of `second` with its points in `history`. They are buffered until the flush. */
void sen_logs_begin_second(struct sen_logs *logs, const struct sen_history *history,
                           int64_t second);
void sen_logs_add_block(struct sen_logs *logs, const sen_block_event_t *event);

/*
 * Writes the lines, with one for the `dropped_count` blocked calls whose cause was not recorded.
 * If that fails the lines are lost, and the first of consecutive failures is logged.
 */
void sen_logs_flush(struct sen_logs *logs, uint64_t dropped_count);

/* Appends a line of the metric log or, if `date` is NULL, of the /metric command. */
void sen_append_metric_line(struct sen_buffer *text, const struct sen_history_point *point,
                            const char *date);

#endif
