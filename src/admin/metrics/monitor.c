/* The sampling task, and the list of recent block causes. */
#include "admin/metrics/monitor.h"

#include "platform/clock.h"

#include <sentinel/engine.h>

/* The block log needs every cause; the console needs only enough to fill its list. */
#define PAGE_SIZE_FOR_LOGS ((size_t)2 << 20)
#define PAGE_SIZE_FOR_CONSOLE ((size_t)128 << 10)

/* Keeps one second with many distinct values from evicting all other causes. */
#define MAX_NEW_CAUSES_PER_SECOND (SEN_MAX_RECENT_BLOCKS / 4)

static void record_cause(void *user, const struct sen_block_cause *cause)
{
    struct sen_monitor *monitor = user;
    struct sen_recent_block *oldest = monitor->recent_blocks;

    if (monitor->has_logs)
        sen_logs_add_block(&monitor->logs, &cause->event);
    for (size_t i = 0; i < monitor->recent_block_count; i++) {
        struct sen_recent_block *recent = &monitor->recent_blocks[i];
        if (sen_block_cause_equals(recent->cause, cause)) {
            recent->cause->event.count += cause->event.count;
            recent->last_second = monitor->last_second;
            return;
        }
        if (recent->last_second < oldest->last_second)
            oldest = recent;
    }

    struct sen_block_cause *copy = monitor->new_cause_count++ < MAX_NEW_CAUSES_PER_SECOND
                                       ? sen_block_cause_copy(cause)
                                       : nullptr;
    if (!copy)
        return;
    if (monitor->recent_block_count < SEN_MAX_RECENT_BLOCKS)
        oldest = &monitor->recent_blocks[monitor->recent_block_count++];
    free(oldest->cause);
    *oldest = (struct sen_recent_block){ copy, monitor->last_second, monitor->last_second };
}

static void sample_totals(struct sen_monitor *monitor, int64_t second)
{
    sen_engine_t *engine = monitor->engine;
    sen_engine_stats_t stats;

    /* If no resource had traffic, no origin or call path had any, so those are not listed. */
    const bool had_traffic =
        sen_history_sample(monitor->histories[SEN_BY_RESOURCE], engine, second);
    sen_history_sample(monitor->histories[SEN_BY_ORIGIN], had_traffic ? engine : nullptr, second);
    sen_history_sample(monitor->histories[SEN_BY_PARENT], had_traffic ? engine : nullptr, second);

    sen_engine_stats(engine, &stats);
    const struct sen_traffic_counts totals = sen_traffic_from_stats(&stats.inbound);
    monitor->inbound = sen_traffic_subtract(totals, monitor->inbound_totals);
    monitor->inbound_totals = totals;
    monitor->last_second = second;
}

void sen_monitor_tick(struct sen_monitor *monitor, int64_t second)
{
    pthread_mutex_lock(&monitor->lock);
    sample_totals(monitor, second);
    if (monitor->has_logs)
        sen_logs_begin_second(&monitor->logs, monitor->histories[SEN_BY_RESOURCE], second);
    monitor->new_cause_count = 0;
    const uint64_t dropped_count =
        sen_block_collector_drain(monitor->collector, record_cause, monitor);
    pthread_mutex_unlock(&monitor->lock);

    if (monitor->has_logs)
        sen_logs_flush(&monitor->logs, dropped_count);
}

static void run_sampler(void *user, sen_wait_t *wait)
{
    struct sen_monitor *monitor = user;
    const int64_t complete_second = sen_read_clock_ms(CLOCK_REALTIME) / 1000 - 1;

    if (complete_second != monitor->last_second)
        sen_monitor_tick(monitor, complete_second);
    sen_wait_at_most(wait, 1000 - sen_read_clock_ms(CLOCK_REALTIME) % 1000);
}

static void log_incomplete_second(void *user)
{
    struct sen_monitor *monitor = user;

    if (monitor->has_logs)
        sen_monitor_tick(monitor, sen_read_clock_ms(CLOCK_REALTIME) / 1000);
}

int sen_monitor_start(struct sen_monitor *monitor, sen_error_t *error)
{
    const sen_task_config_t config = { .run = run_sampler,
                                       .finish = log_incomplete_second,
                                       .user = monitor };
    return sen_scheduler_add_task(&monitor->scheduler, &config, error) ? 0 : -1;
}

static int init_monitor(struct sen_monitor *monitor, const sen_admin_config_t *config,
                        sen_error_t *error)
{
    struct sen_history **histories = monitor->histories;

    pthread_mutex_init(&monitor->lock, nullptr);
    sen_scheduler_init(&monitor->scheduler);
    monitor->has_logs = config->log_dir != nullptr;
    monitor->logs.engine = monitor->engine;
    const char *app = sen_engine_config(monitor->engine)->app;
    if (monitor->has_logs && sen_log_files_open(&monitor->logs.files, app, config, error) != 0)
        return -1;
    if (!(histories[SEN_BY_RESOURCE] = sen_history_new(SEN_BY_RESOURCE, SEN_MONITOR_SECONDS)) ||
        !(histories[SEN_BY_ORIGIN] = sen_history_new(SEN_BY_ORIGIN, SEN_SECONDS_PER_MINUTE)) ||
        !(histories[SEN_BY_PARENT] = sen_history_new(SEN_BY_PARENT, SEN_SECONDS_PER_MINUTE)) ||
        !(monitor->collector = sen_block_collector_new(monitor->has_logs ? PAGE_SIZE_FOR_LOGS
                                                                         : PAGE_SIZE_FOR_CONSOLE)))
        return sen_set_out_of_memory(error);

    const sen_listener_t listener = { .on_block = sen_block_collector_record,
                                      .user = monitor->collector };
    if (sen_listener_add(monitor->engine, &listener, error) != 0)
        return -1;
    monitor->listener = listener;
    sample_totals(monitor, sen_read_clock_ms(CLOCK_REALTIME) / 1000 - 1);
    monitor->inbound = (struct sen_traffic_counts){ 0 };
    return 0;
}

struct sen_monitor *sen_monitor_new(sen_engine_t *engine, const sen_admin_config_t *config,
                                    sen_error_t *error)
{
    struct sen_monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    monitor->engine = engine;
    if (init_monitor(monitor, config, error) == 0)
        return monitor;
    sen_monitor_free(monitor);
    return nullptr;
}

void sen_monitor_free(struct sen_monitor *monitor)
{
    if (!monitor)
        return;
    if (monitor->listener.on_block)
        sen_listener_remove(monitor->engine, &monitor->listener);
    sen_scheduler_destroy(&monitor->scheduler);

    for (size_t i = 0; i < monitor->recent_block_count; i++)
        free(monitor->recent_blocks[i].cause);
    for (size_t i = 0; i < sizeof monitor->histories / sizeof(void *); i++)
        sen_history_free(monitor->histories[i]);
    free(monitor->logs.files.directory);
    sen_block_collector_free(monitor->collector);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}
