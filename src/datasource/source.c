/* A source's life cycle: the first read, the watch task with its backoff, and removal. */
#include "base/error.h"
#include "core/rule_manager.h"
#include "datasource/lists.h"
#include "datasource/source_impl.h"
#include "platform/file_path.h"

#include <sentinel/engine.h>

#include <stdlib.h>
#include <string.h>

#define POLL_INTERVAL_MS 500
#define BUSY_RETRY_MS 10
#define MIN_BACKOFF_MS 100
#define MAX_BACKOFF_MS 5000

static void free_source(void *user)
{
    sen_source_t *source = user;

    sen_registry_erase(source);
    if (source->needs_fork_reset && source->type->forked)
        source->type->forked(source->state);
    if (source->type->free)
        source->type->free(source->state);
    for (size_t i = 0; i < SEN_KIND_COUNT; i++)
        free(source->documents[i].text);
    sen_rules_free(source->active_rules);
    sen_rules_free(source->staged_rules);
    pthread_mutex_destroy(&source->transaction_lock);
    pthread_mutex_destroy(&source->status_lock);
    free(source->snapshot_path);
    free(source->name);
    free(source);
}

static void schedule_retry(sen_source_t *source, sen_wait_t *wait)
{
    sen_wait_at_most(wait, sen_backoff_record_failure(&source->backoff, sen_task_now_ms(),
                                                      MIN_BACKOFF_MS, MAX_BACKOFF_MS));
}

/* Calls the store's `read`, and records a failure. */
static bool read_store(sen_source_t *source)
{
    sen_error_t error = { 0 };
    if (source->type->read(source->state, source, &error) == 0)
        return true;
    sen_record_read_error(source, &error);
    return false;
}

static void poll_store(sen_source_t *source, sen_wait_t *wait)
{
    sen_error_t error = { 0 };

    if (!source->type->watch) {
        if (!read_store(source)) {
            schedule_retry(source, wait);
            return;
        }
        sen_wait_at_most(wait, POLL_INTERVAL_MS);
    } else if (source->type->watch(source->state, source, wait, &error) != 0) {
        sen_record_read_error(source, &error);
        if (wait->timeout_ms < 0 && wait->count == 0)
            schedule_retry(source, wait);
        return;
    }
    if (!source->has_missed_delivery)
        return;

    /* `watch` delivers a change only once, so a missed one justifies a blocking read. That may
     * change what `watch` must wait for, so after a success the task runs again at once. */
    source->has_missed_delivery = false;
    if (read_store(source) && !source->has_missed_delivery) {
        sen_wait_at_most(wait, 0);
    } else {
        source->has_missed_delivery = true;
        schedule_retry(source, wait);
    }
}

/* A direct load of the same document, as on SIGHUP, activates its rules without derived ids. */
static void restore_ids(sen_source_t *source)
{
    const uint64_t load_count = sen_get_load_count(source->engine);
    if (!source->active_rules || load_count == source->checked_load_count)
        return;
    source->checked_load_count = load_count;

    sen_rules_t *loaded = sen_rules_get(source->engine, source->name, nullptr);
    const bool differs = loaded && !sen_lists_equal(loaded, source->active_rules, SEN_KIND_ANY);
    sen_rules_t *with_ids = differs ? sen_lists_assign_ids(loaded) : nullptr;
    bool only_ids_differ = with_ids != nullptr;
    for (sen_kind_t kind = 1; only_ids_differ && kind < SEN_KIND_COUNT; kind++)
        only_ids_differ = sen_lists_equal(with_ids, source->active_rules, kind);
    if (only_ids_differ)
        sen_commit_rules(source->engine, source->name, with_ids, nullptr);
    else
        sen_rules_free(with_ids);
    sen_rules_free(loaded);
}

static void run_watch_task(void *user, sen_wait_t *wait)
{
    sen_source_t *source = user;
    struct sen_source_transaction transaction;

    /* An edit may hold the lock while it waits for the store, and the loop must not block. */
    if (!source->has_started || !sen_begin_transaction(source, &transaction, false)) {
        sen_wait_at_most(wait, BUSY_RETRY_MS);
        return;
    }
    const bool was_failing = sen_get_source_error(source) != nullptr;
    poll_store(source, wait);
    sen_commit_staged_rules(source);
    if (sen_retry_documents(source)) {
        sen_commit_staged_rules(source);
        sen_wait_at_most(wait, POLL_INTERVAL_MS);
    }
    restore_ids(source);
    const bool has_recovered = was_failing && !sen_get_source_error(source);
    sen_end_transaction(source);
    if (has_recovered)
        sen_log(source->engine, SEN_LOG_INFO, "%s: has recovered", source->name);
}

/* Reads the store, and stages the initial rules. */
static int stage_initial_rules(sen_source_t *source, bool is_optional, sen_error_t *error)
{
    struct sen_source_transaction transaction;

    sen_begin_transaction(source, &transaction, true);
    /* The snapshot is staged first, so that each valid document of the store overrides it. */
    source->is_using_snapshot = sen_stage_snapshot(source);
    read_store(source);

    const sen_error_t *failure = sen_get_source_error(source);
    const bool has_failed = failure && !source->is_using_snapshot && !is_optional;
    if (has_failed && error)
        *error = *failure;
    sen_end_transaction(source);
    return has_failed ? -1 : 0;
}

static int commit_initial_rules(sen_source_t *source, bool is_optional, sen_error_t *error)
{
    struct sen_source_transaction transaction;

    sen_begin_transaction(source, &transaction, true);
    sen_commit_staged_rules(source);
    source->has_started = true;
    const bool has_failed =
        !source->active_rules && transaction.new_error.code != SEN_OK && !is_optional;
    sen_end_transaction(source);
    if (has_failed && error)
        *error = transaction.new_error;
    return has_failed ? -1 : 0;
}

static int init_source(sen_source_t *source, const sen_source_options_t *options,
                       sen_error_t *error)
{
    const sen_source_type_t *type = source->type;
    const char *name = source->name = strdup(options->name ? options->name : type->name);

    source->kind = options->kind;
    source->is_writable = options->writable;
    source->status = (sen_source_status_t){
        .name = name, .type = type->name, .kind = options->kind, .writable = options->writable
    };
    if (!name || (options->snapshot_path &&
                  !(source->snapshot_path = sen_make_absolute_path(options->snapshot_path))))
        return sen_set_out_of_memory(error);
    if (!name[0] || strlen(name) > SEN_NAME_MAX)
        return sen_error_set(error, SEN_ERROR_INVALID, "a source's name must have 1 to %d bytes",
                             SEN_NAME_MAX);
    if (source->kind != SEN_KIND_ANY && !sen_kind_name(source->kind))
        return sen_error_set(error, SEN_ERROR_INVALID, "%s: no such kind of rule", name);
    if (source->is_writable && !type->write)
        return sen_error_set(error, SEN_ERROR_READ_ONLY, "%s: a %s source cannot be written", name,
                             type->name);
    return sen_registry_insert(source, error);
}

sen_source_t *sen_source_add(sen_engine_t *engine, const sen_source_type_t *type, void *state,
                             const sen_source_options_t *options, sen_error_t *error)
{
    static const sen_source_options_t default_options;
    options = options ? options : &default_options;

    sen_source_t *source = malloc(sizeof *source);
    if (!source) {
        if (type->free)
            type->free(state);
        sen_set_out_of_memory(error);
        return nullptr;
    }
    *source = (sen_source_t){ engine, type, state, .transaction_lock = PTHREAD_MUTEX_INITIALIZER,
                              .status_lock = PTHREAD_MUTEX_INITIALIZER };

    /* The rules stay staged until the task exists, so that a failure changes nothing. */
    const sen_task_config_t config = { .run = run_watch_task,
                                       .resume = sen_registry_resume,
                                       .finish = free_source,
                                       .user = source,
                                       .no_thread = options->no_thread,
                                       .slow = true };
    if (init_source(source, options, error) != 0 ||
        stage_initial_rules(source, options->optional, error) != 0 ||
        !(source->task = sen_task_new(engine, &config, error))) {
        free_source(source);
        return nullptr;
    }
    if (commit_initial_rules(source, options->optional, error) != 0) {
        sen_task_free(source->task);
        return nullptr;
    }
    sen_registry_set_visible(source, true);
    return source;
}

void sen_source_remove(sen_source_t *source)
{
    if (!source)
        return;
    sen_registry_set_visible(source, false);
    sen_task_free(source->task);
}
