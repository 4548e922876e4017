/* Copying and sorting statistics rows. */
#include "admin/metrics/snapshot.h"

#include "admin/state.h"

uint64_t sen_row_get_metric(const struct sen_snapshot_row *row, enum sen_row_metric metric)
{
    const struct sen_traffic_counts *second = &row->recent.second;
    const struct sen_traffic_counts *minute = &row->recent.minute;
    const uint64_t values[] = {
        [SEN_ROW_IN_FLIGHT] = row->totals.stats.in_flight,
        [SEN_ROW_PASSES] = second->passes,
        [SEN_ROW_BLOCKS] = second->blocks,
        [SEN_ROW_CALLS] = second->passes + second->blocks,
        [SEN_ROW_COMPLETIONS] = second->completions,
        [SEN_ROW_ERRORS] = second->errors,
        [SEN_ROW_RESPONSE_MS] = sen_traffic_get_mean_ms(second),
        [SEN_ROW_MINUTE_PASSES] = minute->passes,
        [SEN_ROW_MINUTE_BLOCKS] = minute->blocks,
        [SEN_ROW_MINUTE_CALLS] = minute->passes + minute->blocks,
        [SEN_ROW_MINUTE_ERRORS] = minute->errors,
        [SEN_ROW_MINUTE_RESPONSE_US] = sen_traffic_get_mean_us(minute),
    };
    return values[metric];
}

struct row_list {
    struct sen_arena *arena;
    sen_arg_t resource;
    struct sen_snapshot_row *newest;
    size_t count;
};

static void add_row(void *user, const sen_stats_row_t *totals)
{
    struct row_list *list = user;
    if (list->resource.size > 0 &&
        !sen_bytes_equal(list->resource, totals->resource, totals->resource_length))
        return;
    struct sen_snapshot_row *row =
        sen_arena_alloc(list->arena, sizeof *row + sen_row_measure_names(totals));
    if (!row)
        return;

    *row = (struct sen_snapshot_row){ .totals = *totals, .next = list->newest };
    sen_row_copy_names(&row->totals, (char *)(row + 1));
    list->newest = row;
    list->count++;
}

static int compare_rows(const void *left, const void *right)
{
    const struct sen_snapshot_row *a = *(struct sen_snapshot_row *const *)left;
    const struct sen_snapshot_row *b = *(struct sen_snapshot_row *const *)right;

    if (a->sort_key != b->sort_key)
        return a->sort_key > b->sort_key ? -1 : 1;
    return sen_row_compare(&a->totals, &b->totals);
}

struct sen_snapshot *sen_snapshot_create(sen_admin_request_t *request, sen_scope_t scope,
                                         sen_arg_t resource, enum sen_row_metric sort_metric)
{
    /* The engine cannot filter by a name that contains a NUL, so add_row filters too. */
    const bool is_string = resource.size > 0 && strlen(resource.data) == resource.size;
    struct sen_monitor *monitor = request->admin->monitor;
    struct row_list list = { .arena = &request->scratch, .resource = resource };

    const int result =
        sen_stats_each(request->engine, scope, is_string ? resource.data : nullptr, add_row, &list);
    struct sen_snapshot *snapshot =
        sen_arena_alloc(list.arena, sizeof *snapshot + list.count * sizeof(void *));
    if (result != 0 || list.arena->out_of_memory) {
        sen_set_out_of_memory(&request->error);
        return nullptr;
    }

    snapshot->count = 0;
    pthread_mutex_lock(&monitor->lock);
    for (struct sen_snapshot_row *row = list.newest; row; row = row->next) {
        row->recent = sen_history_get_recent(monitor->histories[scope], &row->totals);
        row->sort_key = sen_row_get_metric(row, sort_metric);
        snapshot->rows[snapshot->count++] = row;
    }
    pthread_mutex_unlock(&monitor->lock);
    qsort(snapshot->rows, snapshot->count, sizeof(void *), compare_rows);
    return snapshot;
}
