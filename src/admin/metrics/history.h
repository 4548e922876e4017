/*
 * The traffic of each recent second, computed from the engine's totals. A row takes memory only for
 * the seconds in which it had traffic. The caller serializes all calls on one history.
 */
#ifndef SEN_ADMIN_METRICS_HISTORY_H
#define SEN_ADMIN_METRICS_HISTORY_H

#include "admin/metrics/traffic_counts.h"

#define SEN_SECONDS_PER_MINUTE 60

/* Once the names of evicted rows exceed this size, their points are summed under one name. */
#define SEN_HISTORY_MAX_EVICTED_BYTES ((size_t)16 << 20)
#define SEN_OVERFLOW_RESOURCE_NAME "__other__"

struct sen_recent_traffic {
    struct sen_traffic_counts second; /* the last complete one */
    struct sen_traffic_counts minute;
};

/* The traffic of one row in one second. */
struct sen_history_point {
    int64_t second; /* since the epoch */
    sen_arg_t resource;
    struct sen_traffic_counts counts;
    uint64_t in_flight;
};

typedef void sen_point_visitor_t(void *user, const struct sen_history_point *point);

struct sen_history;

/* Keeps the rows of `scope` for `second_count` seconds, at least 60. Returns NULL on failure. */
struct sen_history *sen_history_new(sen_scope_t scope, size_t second_count);
void sen_history_free(struct sen_history *history);

/*
 * Records the traffic since the previous call under `second`; the first call only stores the
 * totals. A NULL `engine` records an idle second. Returns false if no row had traffic.
 */
bool sen_history_sample(struct sen_history *history, sen_engine_t *engine, int64_t second);

/* Returns zeros for a row without traffic, and in SEN_BY_ORIGIN for calls without an origin. */
struct sen_recent_traffic sen_history_get_recent(const struct sen_history *history,
                                                 const sen_stats_row_t *row);

/* Visits the points from second `first` to `last`, oldest first. NULL `resource.data` means all. */
void sen_history_visit(const struct sen_history *history, int64_t first, int64_t last,
                       sen_arg_t resource, sen_point_visitor_t *visit, void *user);

/* For an empty history, it returns the second after the last sample. */
int64_t sen_history_get_oldest_second(const struct sen_history *history);

static inline sen_arg_t sen_row_get_resource(const sen_stats_row_t *row)
{
    return (sen_arg_t){ row->resource, row->resource_length };
}

/* Orders rows by entrance, parent, resource and origin. */
int sen_row_compare(const sen_stats_row_t *a, const sen_stats_row_t *b);

/* The second moves the names of `row` to `storage`, whose size the first returns. */
size_t sen_row_measure_names(const sen_stats_row_t *row);
void sen_row_copy_names(sen_stats_row_t *row, char *storage);

#endif
