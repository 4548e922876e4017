/* A copy of the engine's statistics rows, with the recent traffic of each. */
#ifndef SEN_ADMIN_METRICS_SNAPSHOT_H
#define SEN_ADMIN_METRICS_SNAPSHOT_H

#include "admin/metrics/history.h"
#include "admin/request.h"

struct sen_snapshot_row {
    sen_stats_row_t totals;
    struct sen_recent_traffic recent;
    uint64_t sort_key;
    bool is_visited;               /* by sen_call_tree_visit */
    struct sen_snapshot_row *next; /* used while the snapshot is built */
};

struct sen_snapshot {
    size_t count;
    struct sen_snapshot_row *rows[];
};

/* Those without MINUTE refer to the last complete second. */
enum sen_row_metric {
    SEN_ROW_NO_METRIC, /* always 0, so it sorts by name */
    SEN_ROW_IN_FLIGHT,
    SEN_ROW_PASSES,
    SEN_ROW_BLOCKS,
    SEN_ROW_CALLS,
    SEN_ROW_COMPLETIONS,
    SEN_ROW_ERRORS,
    SEN_ROW_RESPONSE_MS,
    SEN_ROW_MINUTE_PASSES,
    SEN_ROW_MINUTE_BLOCKS,
    SEN_ROW_MINUTE_CALLS,
    SEN_ROW_MINUTE_ERRORS,
    SEN_ROW_MINUTE_RESPONSE_US
};

struct sen_named_metric {
    const char *name;
    enum sen_row_metric metric;
};

uint64_t sen_row_get_metric(const struct sen_snapshot_row *row, enum sen_row_metric metric);

/*
 * Copies the rows of `resource`, or all rows if it is empty, into request->scratch. The largest
 * `sort_metric` comes first, and sen_row_compare breaks ties. A NUL must follow `resource`.
 */
struct sen_snapshot *sen_snapshot_create(sen_admin_request_t *request, sen_scope_t scope,
                                         sen_arg_t resource, enum sen_row_metric sort_metric);

#endif
