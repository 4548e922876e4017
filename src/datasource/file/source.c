/* The file source: it reads a file once its writer has finished, and replaces it on an edit. */
#include <sentinel/source.h>

#include "platform/clock.h"
#include "platform/file_replace.h"
#include "platform/file_watch.h"
#include "rules/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The file is polled this often, and is read only after this long without a change. */
#define POLL_INTERVAL_MS 200

/* The coarsest file timestamps. Without inotify, two edits this close may have the same one. */
#define TIMESTAMP_RESOLUTION_MS 2000

/* How long a writer may delay the first read, and a later read before it counts as an error. */
#define FIRST_READ_TIMEOUT_MS 500
#define WRITER_TIMEOUT_MS 5000

struct file_store {
    char *path;
    bool is_writable;
    bool has_started;
    bool is_dirty;         /* the file may have changed since the last delivery */
    int64_t changed_at_ms; /* when the last change was detected */
    struct sen_file_watch watch;
    const sen_change_t *pending_change; /* during write_file */
};

static bool poll_changes(struct file_store *store)
{
    if (!sen_file_watch_poll(&store->watch, store->path))
        return false;
    store->is_dirty = true;
    store->changed_at_ms = sen_task_now_ms();
    return true;
}

static bool has_writer(struct file_store *store)
{
    return sen_file_watch_has_writer(&store->watch, store->path);
}

/* The caller frees `*text`, which is NULL if the file does not exist but an edit can create it. */
static int load_content(const struct file_store *store, char **text, size_t *length,
                        sen_error_t *error)
{
    struct sen_path_parts parts;

    *text = sen_read_rule_file(store->path, length, error);
    if (*text)
        return 0;
    const bool can_create = store->is_writable && access(store->path, F_OK) != 0 &&
                            errno == ENOENT && sen_resolve_path(store->path, &parts) &&
                            access(parts.directory, F_OK) == 0;
    return can_create ? 0 : -1;
}

static int set_busy_error(const struct file_store *store, sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_CONFLICT,
                         "%s: is being written, and will be read once its writer has closed it",
                         store->path);
}

/* Except on the first read, fails with SEN_ERROR_CONFLICT while the content may be incomplete. */
static int deliver_if_complete(struct file_store *store, sen_source_t *source, sen_error_t *error)
{
    const bool is_stable =
        store->watch.was_renamed_in || sen_task_now_ms() - store->changed_at_ms >= POLL_INTERVAL_MS;
    char *text;
    size_t length = 0;

    if (store->has_started && (!is_stable || has_writer(store)))
        return set_busy_error(store, error);
    int status = load_content(store, &text, &length, error);
    if (poll_changes(store) && store->has_started)
        status = set_busy_error(store, error);
    else
        store->is_dirty = status != 0 || !store->has_started;

    if (status == 0)
        sen_source_deliver(source,
                           &(sen_document_t){ .text = text,
                                              .length = length,
                                              .format = sen_format_of(store->path, text, length) });
    free(text);
    return status;
}

static int read_file(void *state, sen_source_t *source, sen_error_t *error)
{
    struct file_store *store = state;

    poll_changes(store);
    if (!store->has_started) {
        /* No rules are active yet, so after the timeout even incomplete content is preferable. */
        for (int ms = 0; ms < FIRST_READ_TIMEOUT_MS && has_writer(store); ms += 10)
            sen_sleep_ns(10 * SEN_NS_PER_MS);
        store->changed_at_ms = sen_task_now_ms() - POLL_INTERVAL_MS;
    }
    const int status = deliver_if_complete(store, source, error);
    store->has_started = true;
    return status;
}

static int watch_file(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *error)
{
    struct file_store *store = state;

    sen_wait_at_most(wait, POLL_INTERVAL_MS);
    poll_changes(store);
    const int64_t unchanged_ms = sen_task_now_ms() - store->changed_at_ms;
    const bool may_miss_change =
        store->watch.file_wd < 0 && unchanged_ms <= TIMESTAMP_RESOLUTION_MS + 2 * POLL_INTERVAL_MS;
    if ((!store->is_dirty && !may_miss_change) || deliver_if_complete(store, source, error) == 0)
        return 0;
    const bool has_timed_out = sen_task_now_ms() - store->changed_at_ms >= WRITER_TIMEOUT_MS;
    return error->code == SEN_ERROR_CONFLICT && !has_timed_out ? 0 : -1;
}

/* Fails unless the file still holds the base text of the pending change. */
static int check_base_text(void *state, sen_error_t *error)
{
    struct file_store *store = state;
    const sen_change_t *change = store->pending_change;
    char *text;
    size_t length = 0;

    poll_changes(store);
    if (has_writer(store))
        return set_busy_error(store, error);
    if (load_content(store, &text, &length, error) != 0)
        return -1;

    const bool is_unchanged =
        text && change->base_text
            ? length == change->base_length && memcmp(text, change->base_text, length) == 0
            : text == change->base_text;
    free(text);
    if (!is_unchanged)
        return sen_error_set(error, SEN_ERROR_CONFLICT, "%s: keeps changing", store->path);
    return 0;
}

static int write_file(void *state, const sen_change_t *change, sen_error_t *error)
{
    struct file_store *store = state;
    store->pending_change = change;
    return sen_replace_file(store->path, change->text, change->length, check_base_text, store,
                            error);
}

static void reset_after_fork(void *state)
{
    struct file_store *store = state;

    /* Reading the inherited descriptor would consume the parent's events. */
    sen_file_watch_close(&store->watch);
    store->is_dirty = true;
}

static void free_store(void *state)
{
    struct file_store *store = state;
    sen_file_watch_close(&store->watch);
    free(store->path);
    free(store);
}

static const sen_source_type_t file_type = {
    .name = "file",
    .read = read_file,
    .watch = watch_file,
    .write = write_file,
    .forked = reset_after_fork,
    .free = free_store,
};

sen_source_t *sen_rules_watch_file_with(sen_engine_t *engine, const char *path,
                                        const sen_source_options_t *options, sen_error_t *error)
{
    sen_source_options_t effective = options ? *options : (sen_source_options_t){ 0 };

    if (!path || !path[0]) {
        sen_error_set(error, SEN_ERROR_INVALID, "the path of the rule file is empty");
        return nullptr;
    }
    struct file_store *store = malloc(sizeof *store);
    char *absolute_path = store ? sen_make_absolute_path(path) : nullptr;
    if (!absolute_path) {
        sen_error_set(error, errno == ENOMEM ? SEN_ERROR_MEMORY : SEN_ERROR_IO, "%s: %m", path);
        free(store);
        return nullptr;
    }
    *store = (struct file_store){ absolute_path, effective.writable, .watch = SEN_FILE_WATCH_INIT };
    effective.name = effective.name ? effective.name : path;
    return sen_source_add(engine, &file_type, store, &effective, error);
}

sen_source_t *sen_rules_watch_file(sen_engine_t *engine, const char *path, sen_error_t *error)
{
    return sen_rules_watch_file_with(engine, path, nullptr, error);
}
