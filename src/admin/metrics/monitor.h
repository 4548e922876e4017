/* Once a second, samples the engine's totals, drains the blocked calls and writes the logs. */
#ifndef SEN_ADMIN_METRICS_MONITOR_H
#define SEN_ADMIN_METRICS_MONITOR_H

#include "admin/logs/logs.h"
#include "admin/metrics/block_collector.h"
#include "io/event_loop.h"

#define SEN_MONITOR_SECONDS 300
#define SEN_MAX_RECENT_BLOCKS 200

struct sen_recent_block {
    struct sen_block_cause *cause; /* its count covers first_second to last_second */
    int64_t first_second;
    int64_t last_second;
};

struct sen_monitor {
    pthread_mutex_t lock; /* guards this group of fields; sen_entry never takes it */
    struct sen_history *histories[SEN_BY_PARENT + 1]; /* by scope; NULL for SEN_BY_ENTRANCE */
    struct sen_traffic_counts inbound;                /* in last_second */
    struct sen_recent_block recent_blocks[SEN_MAX_RECENT_BLOCKS]; /* unordered */
    size_t recent_block_count;
    int64_t last_second;

    sen_engine_t *engine;
    sen_listener_t listener;
    struct sen_traffic_counts inbound_totals;
    struct sen_block_collector *collector;
    size_t new_cause_count; /* in last_second */
    bool has_logs;
    struct sen_logs logs;
    struct sen_scheduler scheduler;
};

/* Stores the current totals as the baseline. Nothing is recorded until the first tick. */
struct sen_monitor *sen_monitor_new(sen_engine_t *engine, const sen_admin_config_t *config,
                                    sen_error_t *error);

/* Starts the thread that calls sen_monitor_tick at the end of each second. */
int sen_monitor_start(struct sen_monitor *monitor, sen_error_t *error);

/* Records the traffic since the previous tick under `second`. */
void sen_monitor_tick(struct sen_monitor *monitor, int64_t second);

/* Writes the current, incomplete second to the logs first. NULL is ignored. */
void sen_monitor_free(struct sen_monitor *monitor);

#endif
