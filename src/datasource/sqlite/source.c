/*
 * The SQLite source. It keeps no connection: none may cross a fork(), and an idle one would miss a
 * replaced file. It opens the database only when stat() shows a change, so that its read lock
 * seldom blocks an operator.
 */
#include <sentinel/sqlite.h>

#include "base/error.h"
#include "datasource/sqlite/tables.h"
#include "platform/file_watch.h"

#include <sentinel/engine.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The longest value that a document may have, plus the rest of its row. */
#define MAX_ROW_SIZE (17 << 20)

#define POLL_INTERVAL_MS 200
#define LOCK_TIMEOUT_MS 3000
#define LOCKED_RETRY_MS 20
#define FAILED_RETRY_MS 1000

/* A commit may have the same timestamps as the previous one, or become visible after its last
 * write. So a change is read at once, at the next poll, and once more after this delay. */
#define LAST_READ_DELAY_MS 2200
#define READS_PER_CHANGE 3

struct sqlite_store {
    struct sen_tables tables; /* `db` is open only during a callback */
    bool is_writable;
    uint64_t signature; /* of the database and its write-ahead log */
    int pending_read_count;
    int64_t changed_at_ms;
    int64_t retry_at_ms; /* after a failure, unless the files change first */
};

static uint64_t compute_signature(const char *path)
{
    char real_path[PATH_MAX];
    char name[PATH_MAX + 4];
    struct stat status;
    uint64_t signature = 1; /* differs from a new store's even if there is no file */

    for (int i = 0; i < 2 && (i > 0 || realpath(path, real_path)); i++) {
        snprintf(name, sizeof name, "%s%s", real_path, i ? "-wal" : "");
        /* A reader may create an empty log or change its ctime, and neither is a commit. */
        if (stat(name, &status) == 0 && status.st_size > 0) {
            status.st_ctim = status.st_mtim;
            signature = sen_hash_file_status(&status, signature);
        }
    }
    return signature;
}

/* The caller closes store->tables.db, on failure too, which rolls back any transaction. */
static int open_database(struct sqlite_store *store, bool may_block, sen_error_t *error)
{
    struct sen_tables *tables = &store->tables;
    const bool may_create = may_block && store->is_writable;

    /* Reads ask for write access too, to roll back the journal of a writer that crashed. */
    const int flags = SQLITE_OPEN_READWRITE | (may_create ? SQLITE_OPEN_CREATE : 0);
    if (sqlite3_open_v2(tables->path, &tables->db, flags, nullptr) != SQLITE_OK)
        return sen_tables_set_error(tables, error);
    sqlite3_limit(tables->db, SQLITE_LIMIT_LENGTH, MAX_ROW_SIZE);
    sqlite3_busy_timeout(tables->db, may_block ? LOCK_TIMEOUT_MS : 0);
    return may_create ? sen_tables_create(tables, error) : 0;
}

static int deliver_rows(struct sqlite_store *store, bool may_block, sen_source_t *source,
                        sen_error_t *error)
{
    sen_document_t document = { 0 };
    char version[24];

    const bool has_failed = open_database(store, may_block, error) != 0 ||
                            sen_tables_execute(&store->tables, "BEGIN", error) != 0 ||
                            sen_tables_read(&store->tables, &document, error) != 0;
    sqlite3_close(store->tables.db);
    if (has_failed)
        return -1;

    snprintf(version, sizeof version, "%" PRId64, document.next_id);
    document.version = version;
    sen_source_deliver(source, &document);
    free((void *)document.text);
    return 0;
}

static int read_database(void *state, sen_source_t *source, sen_error_t *error)
{
    struct sqlite_store *store = state;

    if (deliver_rows(store, true, source, error) == 0)
        return 0;
    store->pending_read_count = READS_PER_CHANGE - 1; /* only a delivery clears the error */
    return -1;
}

static int watch_database(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *error)
{
    struct sqlite_store *store = state;
    const uint64_t signature = compute_signature(store->tables.path);
    const int64_t now_ms = sen_task_now_ms();

    sen_wait_at_most(wait, POLL_INTERVAL_MS);
    if (signature != store->signature) {
        store->signature = signature;
        store->pending_read_count = READS_PER_CHANGE;
        store->changed_at_ms = store->retry_at_ms = now_ms;
    }
    if (store->pending_read_count == 0 || now_ms < store->retry_at_ms ||
        (store->pending_read_count == 1 && now_ms - store->changed_at_ms < LAST_READ_DELAY_MS))
        return 0;

    if (deliver_rows(store, false, source, error) == 0) {
        store->pending_read_count--;
        return 0;
    }
    if (error->code == SEN_ERROR_CONFLICT && now_ms - store->changed_at_ms < LOCK_TIMEOUT_MS) {
        wait->timeout_ms = LOCKED_RETRY_MS;
        return 0;
    }
    store->retry_at_ms = now_ms + FAILED_RETRY_MS;
    return -1;
}

static int write_if_unchanged(const struct sen_tables *tables, const sen_change_t *change,
                              sen_error_t *error)
{
    const char *base_text = change->base_text;
    sen_document_t current = { 0 };

    /* A transaction commits by deleting its journal, which EXTRA syncs and FULL does not. */
    if (sen_tables_execute(tables, "PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE", error) != 0 ||
        sen_tables_read(tables, &current, error) != 0)
        return -1;
    /* The version changes when any app takes an id, which this change may be about to use. */
    const bool is_unchanged =
        current.next_id == strtoll(change->base_version, nullptr, 10) &&
        (current.text && base_text ? !strcmp(current.text, base_text) : current.text == base_text);
    free((void *)current.text);
    if (!is_unchanged)
        return sen_error_set(error, SEN_ERROR_CONFLICT, "%s: keeps changing", tables->path);
    if (sen_tables_write(tables, base_text ? change->base_rules : nullptr, change->rules, error))
        return -1;
    return sen_tables_execute(tables, "COMMIT", error);
}

static int write_database(void *state, const sen_change_t *change, sen_error_t *error)
{
    struct sqlite_store *store = state;

    int status = open_database(store, true, error);
    if (status == 0)
        status = write_if_unchanged(&store->tables, change, error);
    sqlite3_close(store->tables.db);
    return status;
}

/* Rewrites "name:12: flow[2].count: reason" as "path: flow_rule id 7: count: reason". */
static void explain_error(void *state, const char *text, sen_error_t *error)
{
    const struct sqlite_store *store = state;
    static const char row_prefix[] = "{\"id\":";
    char location[32];

    for (uint32_t line = 1; text && line < error->line; line++)
        text = strchr(text + 1, '\n');
    if (!text || strncmp(text + 1, row_prefix, strlen(row_prefix)) != 0)
        return;

    for (sen_kind_t kind = 1; kind < SEN_KIND_COUNT; kind++) {
        snprintf(location, sizeof location, ":%" PRIu32 ": %s[", error->line, sen_kind_name(kind));
        const char *match = strstr(error->message, location);
        const char *reason = match ? strchr(match, ']') : nullptr;
        if (!reason)
            continue;
        sen_error_t rewritten;
        sen_error_set(&rewritten, error->code, "%s: %s_rule id %lld: %s", store->tables.path,
                      sen_kind_name(kind), strtoll(text + 1 + strlen(row_prefix), nullptr, 10),
                      reason + strspn(reason, "].: "));
        memcpy(rewritten.field, error->field, sizeof rewritten.field);
        *error = rewritten;
        return;
    }
}

static void free_store(void *state)
{
    struct sqlite_store *store = state;
    free(store->tables.path);
    free(store);
}

static const sen_source_type_t sqlite_type = {
    .name = "sqlite",
    .read = read_database,
    .watch = watch_database,
    .write = write_database,
    .explain = explain_error,
    .free = free_store,
};

sen_source_t *sen_rules_watch_sqlite(sen_engine_t *engine, const char *path,
                                     const sen_source_options_t *options, sen_error_t *error)
{
    sen_source_options_t effective = options ? *options : (sen_source_options_t){ 0 };

    /* An absolute path survives chdir(), and SQLite never reads it as a URI or as ":memory:". */
    errno = 0;
    char *absolute_path = path && path[0] ? sen_make_absolute_path(path) : nullptr;
    if (!absolute_path && errno != ENOMEM) {
        sen_error_set(error, SEN_ERROR_INVALID, "the database path is empty or cannot be resolved");
        return nullptr;
    }
    struct sqlite_store *store = absolute_path ? malloc(sizeof *store) : nullptr;
    if (!store) {
        free(absolute_path);
        sen_set_out_of_memory(error);
        return nullptr;
    }
    *store = (struct sqlite_store){
        .tables = { nullptr, absolute_path, sen_engine_config(engine)->app, effective.kind },
        .is_writable = effective.writable,
    };
    effective.name = effective.name ? effective.name : path;
    return sen_source_add(engine, &sqlite_type, store, &effective, error);
}
