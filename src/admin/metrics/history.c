/* Per-second history: a series for each row with traffic, and a frame of points for each second. */
#include "admin/metrics/history.h"

#include "base/hash.h"
#include "base/hash_table.h"
#include "base/integer.h"

/* Above MAX_POINTS the oldest frames are dropped early, except those the dashboard may request. */
#define MAX_POINTS 600000
#define MIN_FRAMES 20

struct series {
    uint64_t hash;
    sen_stats_row_t row; /* its names are stored after the series; its stats are the last totals */
    struct sen_recent_traffic recent;
    size_t point_count;
    size_t size;    /* including the names */
    bool is_listed; /* the engine has listed the row in the current sample */
};

struct frame_point {
    struct series *series;
    struct sen_traffic_counts counts;
    uint64_t in_flight;
};

struct history_frame {
    int64_t second;
    struct frame_point *points;
    size_t count;
    size_t capacity;
    bool is_in_minute; /* its points are included in recent.minute of their series */
};

struct sen_history {
    sen_scope_t scope;
    struct sen_hash_secret secret;
    struct sen_hash_table series_table;
    struct series overflow_series; /* has the summed points of evicted series */
    size_t series_bytes;
    size_t listed_bytes; /* of the series with is_listed */
    size_t point_count;
    int64_t latest_second;
    size_t frame_count; /* 0 until the second sample */
    size_t frame_capacity;
    struct history_frame frames[]; /* oldest first */
};

int sen_row_compare(const sen_stats_row_t *a, const sen_stats_row_t *b)
{
    int order = strcmp(a->entrance, b->entrance);

    if (order == 0)
        order = strcmp(a->parent, b->parent);
    if (order == 0)
        order = memcmp(a->resource, b->resource, sen_min(a->resource_length, b->resource_length));
    if (order == 0 && a->resource_length != b->resource_length)
        order = a->resource_length < b->resource_length ? -1 : 1;
    return order == 0 ? strcmp(a->origin, b->origin) : order;
}

size_t sen_row_measure_names(const sen_stats_row_t *row)
{
    return row->resource_length + strlen(row->origin) + strlen(row->entrance) +
           strlen(row->parent) + 4;
}

static const char *copy_name(char **cursor, const char *name, size_t length)
{
    char *copy = memcpy(*cursor, name, length);
    copy[length] = '\0';
    *cursor += length + 1;
    return copy;
}

void sen_row_copy_names(sen_stats_row_t *row, char *storage)
{
    row->resource = copy_name(&storage, row->resource, row->resource_length);
    row->origin = copy_name(&storage, row->origin, strlen(row->origin));
    row->entrance = copy_name(&storage, row->entrance, strlen(row->entrance));
    row->parent = copy_name(&storage, row->parent, strlen(row->parent));
}

static uint64_t hash_row(const struct sen_history *history, const sen_stats_row_t *row)
{
    const struct sen_hash_secret *secret = &history->secret;
    const char *const names[] = { row->origin, row->entrance, row->parent };
    uint64_t hash = sen_hash_bytes(secret, sen_row_get_resource(row));

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        hash =
            sen_hash_combine(secret, hash, sen_hash_bytes(secret, sen_arg_from_string(names[i])));
    return hash;
}

static struct series *get_series(const uint64_t *item)
{
    return item ? sen_container_of(item, struct series, hash) : nullptr;
}

static bool has_key(const uint64_t *item, const void *row)
{
    return sen_row_compare(&get_series(item)->row, row) == 0;
}

static struct series *find_series(const struct sen_history *history, const sen_stats_row_t *row)
{
    return get_series(
        sen_hash_table_find(&history->series_table, hash_row(history, row), has_key, row));
}

static struct series *add_series(struct sen_history *history, const sen_stats_row_t *row)
{
    const size_t size = sizeof(struct series) + sen_row_measure_names(row);
    struct series *series =
        sen_hash_table_reserve(&history->series_table, nullptr) ? malloc(size) : nullptr;
    if (!series)
        return nullptr;

    *series = (struct series){ .hash = hash_row(history, row), .row = *row, .size = size };
    series->row.stats = (sen_stats_t){ 0 };
    sen_row_copy_names(&series->row, (char *)(series + 1));
    sen_hash_table_insert(&history->series_table, &series->hash);
    history->series_bytes += size;
    return series;
}

static bool resize_frame(struct history_frame *frame, size_t capacity)
{
    struct frame_point *points = realloc(frame->points, capacity * sizeof *points);

    if (points) {
        frame->points = points;
        frame->capacity = capacity;
    }
    return points != nullptr;
}

static bool is_idle(const struct sen_traffic_counts *counts)
{
    return (counts->passes | counts->blocks | counts->completions | counts->errors |
            counts->response_us) == 0;
}

static struct history_frame *get_newest_frame(struct sen_history *history)
{
    return history->frame_count > 0 ? &history->frames[history->frame_count - 1] : nullptr;
}

static void sample_row(void *user, const sen_stats_row_t *row)
{
    struct sen_history *history = user;
    struct history_frame *frame = get_newest_frame(history);
    const struct sen_traffic_counts totals = sen_traffic_from_stats(&row->stats);
    if (is_idle(&totals) || (history->scope == SEN_BY_ORIGIN && !*row->origin))
        return;
    struct series *series = find_series(history, row);
    if (!series && !(series = add_series(history, row)))
        return;

    const struct sen_traffic_counts delta =
        sen_traffic_subtract(totals, sen_traffic_from_stats(&series->row.stats));
    series->row.stats = row->stats;
    history->listed_bytes += series->is_listed ? 0 : series->size;
    series->is_listed = true;
    if (!frame || is_idle(&delta) ||
        (frame->count == frame->capacity && !resize_frame(frame, frame->capacity * 2 + 4)))
        return;
    frame->points[frame->count++] = (struct frame_point){ series, delta, row->stats.in_flight };
    series->recent.second = delta;
    sen_traffic_add(&series->recent.minute, &delta);
    series->point_count++;
    history->point_count++;
}

static void remove_from_minute(struct history_frame *frame)
{
    for (size_t i = 0; frame->is_in_minute && i < frame->count; i++) {
        struct sen_traffic_counts *minute = &frame->points[i].series->recent.minute;
        *minute = sen_traffic_subtract(*minute, frame->points[i].counts);
    }
    frame->is_in_minute = false;
}

static void drop_oldest_frame(struct sen_history *history)
{
    struct history_frame *frame = &history->frames[0];

    remove_from_minute(frame);
    for (size_t i = 0; i < frame->count; i++)
        frame->points[i].series->point_count--;
    history->point_count -= frame->count;
    free(frame->points);
    history->frame_count--;
    memmove(frame, frame + 1, history->frame_count * sizeof *frame);
}

/* Leaves capacity for the frame of `second`. A wall clock set back drops every frame. */
static void expire_frames(struct sen_history *history, int64_t second)
{
    const struct history_frame *newest = get_newest_frame(history);
    for (size_t i = 0; newest && i < newest->count; i++)
        newest->points[i].series->recent.second = (struct sen_traffic_counts){ 0 };

    while (history->frame_count > 0 &&
           (second <= history->latest_second ||
            history->frames[0].second <= second - (int64_t)history->frame_capacity ||
            (history->point_count > MAX_POINTS && history->frame_count > MIN_FRAMES)))
        drop_oldest_frame(history);

    for (size_t i = 0; i < history->frame_count; i++) {
        if (history->frames[i].second <= second - SEN_SECONDS_PER_MINUTE)
            remove_from_minute(&history->frames[i]);
    }
}

/* Sums the points of evicted series into one, which keeps the totals but not the names. */
static void merge_evicted_points(struct sen_history *history, struct history_frame *frame)
{
    struct frame_point sum = { .series = &history->overflow_series };
    size_t new_count = 0;

    for (size_t i = 0; i < frame->count; i++) {
        const struct frame_point *point = &frame->points[i];
        if (point->series->is_listed) {
            frame->points[new_count++] = *point;
            continue;
        }
        sen_traffic_add(&sum.counts, &point->counts);
        sum.in_flight += point->in_flight;
        point->series->point_count--;
    }
    if (new_count == frame->count)
        return;
    frame->points[new_count++] = sum;
    sum.series->point_count++;
    history->point_count -= frame->count - new_count;
    frame->count = new_count;
    resize_frame(frame, new_count);
}

/* Frees each series that the engine has not listed and that no point refers to. */
static void free_evicted_series(struct sen_history *history)
{
    if (history->series_bytes - history->listed_bytes > SEN_HISTORY_MAX_EVICTED_BYTES) {
        for (size_t i = 0; i < history->frame_count; i++)
            merge_evicted_points(history, &history->frames[i]);
    }
    history->listed_bytes = 0;

    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&history->series_table);
    for (struct series *series; (series = get_series(sen_hash_table_next(&iterator)));) {
        if (series->is_listed) {
            series->is_listed = false;
        } else if (series->point_count > 0) {
            series->row.stats = (sen_stats_t){ 0 };
        } else {
            history->series_bytes -= series->size;
            sen_hash_table_remove(&history->series_table, &series->hash);
            free(series);
        }
    }
}

bool sen_history_sample(struct sen_history *history, sen_engine_t *engine, int64_t second)
{
    struct history_frame *frame = nullptr;

    expire_frames(history, second);
    if (history->latest_second != 0) {
        frame = &history->frames[history->frame_count++];
        *frame = (struct history_frame){ .second = second, .is_in_minute = true };
    }
    history->latest_second = second;

    if (engine && sen_stats_each(engine, history->scope, nullptr, sample_row, history) == 0)
        free_evicted_series(history);
    if (frame && frame->count > 0)
        resize_frame(frame, frame->count);
    return !frame || frame->count > 0;
}

struct sen_recent_traffic sen_history_get_recent(const struct sen_history *history,
                                                 const sen_stats_row_t *row)
{
    const struct series *series =
        row->stats.passes | row->stats.blocks ? find_series(history, row) : nullptr;

    return series ? series->recent : (struct sen_recent_traffic){ 0 };
}

void sen_history_visit(const struct sen_history *history, int64_t first, int64_t last,
                       sen_arg_t resource, sen_point_visitor_t *visit, void *user)
{
    const sen_stats_row_t key = { resource.data, resource.size, .origin = "", .entrance = "",
                                  .parent = "" };
    const struct series *selected = resource.data ? find_series(history, &key) : nullptr;

    for (size_t i = 0; (selected || !resource.data) && i < history->frame_count; i++) {
        const struct history_frame *frame = &history->frames[i];
        if (frame->second < first || frame->second > last)
            continue;
        for (size_t j = 0; j < frame->count; j++) {
            const struct frame_point *point = &frame->points[j];
            if (!selected || point->series == selected)
                visit(user, &(struct sen_history_point){ frame->second,
                                                         sen_row_get_resource(&point->series->row),
                                                         point->counts, point->in_flight });
        }
    }
}

int64_t sen_history_get_oldest_second(const struct sen_history *history)
{
    return history->frame_count > 0 ? history->frames[0].second : history->latest_second + 1;
}

struct sen_history *sen_history_new(sen_scope_t scope, size_t second_count)
{
    struct sen_history *history =
        calloc(1, sizeof *history + second_count * sizeof *history->frames);

    if (!history || !sen_init_hash_secret(&history->secret)) {
        free(history);
        return nullptr;
    }
    history->overflow_series.row.resource = SEN_OVERFLOW_RESOURCE_NAME;
    history->overflow_series.row.resource_length = strlen(SEN_OVERFLOW_RESOURCE_NAME);
    history->scope = scope;
    history->frame_capacity = second_count;
    return history;
}

void sen_history_free(struct sen_history *history)
{
    if (!history)
        return;
    for (size_t i = 0; i < history->frame_count; i++)
        free(history->frames[i].points);
    sen_hash_table_free_items(&history->series_table, offsetof(struct series, hash));
    free(history);
}
