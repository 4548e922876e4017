/*
 * The private state of a source, and the modules that operate on it. Lock order: the registry's
 * lock, `transaction_lock`, `status_lock`, the engine's locks.
 */
#ifndef SEN_DATASOURCE_SOURCE_IMPL_H
#define SEN_DATASOURCE_SOURCE_IMPL_H

#include "base/backoff.h"

#include <sentinel/source.h>

#include <pthread.h>

#define SEN_MAX_TRANSACTION_WARNINGS 8

/* One document of a store, as it was last delivered. */
struct sen_cached_document {
    char *text; /* NULL if the store has none */
    size_t length;
    sen_format_t format;
    char version[64];
    bool was_delivered;
    bool is_staged;          /* its rules are in the source's `staged_rules` */
    sen_error_t parse_error; /* why its rules are not active, or SEN_OK */
};

/* Work under `transaction_lock`. It collects the events to report once the lock is released. */
struct sen_source_transaction {
    bool has_loaded;
    bool needs_snapshot;
    sen_error_t new_error;
    char *warnings[SEN_MAX_TRANSACTION_WARNINGS];
    size_t warning_count; /* may exceed the array's size */
};

struct sen_source {
    sen_engine_t *engine;
    const sen_source_type_t *type;
    void *state;
    char *name;
    char *snapshot_path;
    sen_kind_t kind;
    bool is_writable;
    sen_task_t *task;
    _Atomic bool has_started; /* sen_source_add has activated the initial rules */

    /* Guarded by the registry's lock. */
    sen_source_t *next;
    unsigned pin_count;
    bool is_visible; /* false while it is being added or removed */
    bool is_stopped; /* by fork() */

    /* Guarded by transaction_lock, which is held across every call to the store. */
    pthread_mutex_t transaction_lock;
    struct sen_source_transaction *transaction;
    sen_rules_t *active_rules; /* NULL before the first load */
    sen_rules_t *staged_rules; /* to be activated, or NULL */
    /* Indexed by kind if the type is per_kind; otherwise only the first is used. */
    struct sen_cached_document documents[SEN_KIND_COUNT];
    sen_error_t read_error; /* why the store cannot be read, or SEN_OK */
    int64_t next_id;        /* as the store reports it, or 0 */
    int64_t last_id;        /* the last that this process assigned */
    struct sen_backoff backoff;
    uint64_t checked_load_count; /* the engine's count at the last check for lost ids */
    bool has_missed_delivery;    /* memory ran out while a document was being cached */
    bool is_using_snapshot;
    bool needs_fork_reset; /* the type's `forked` callback has yet to run */

    pthread_mutex_t status_lock;
    sen_source_status_t status;
};

static inline bool sen_source_holds_kind(const sen_source_t *source, sen_kind_t kind)
{
    return source->kind == SEN_KIND_ANY || source->kind == kind;
}

static inline const sen_rules_t *sen_source_get_newest_rules(const sen_source_t *source)
{
    return source->staged_rules ? source->staged_rules : source->active_rules;
}

/* registry.c: an engine's sources, in the order in which they were added. */

/* Reserves the source's name and position. The source starts hidden. */
int sen_registry_insert(sen_source_t *source, sen_error_t *error);

/* Does nothing if `source` was not inserted. */
void sen_registry_erase(sen_source_t *source);

/* Hiding a source waits until no edit or listing has it pinned. */
void sen_registry_set_visible(sen_source_t *source, bool is_visible);

/* A task's `resume` callback: ends the SEN_SOURCE_STOPPED state. */
void sen_registry_resume(void *source);

/* Returns the source called `name`, or with a NULL `name` the write target of `kind`, or NULL.
 * The source cannot be removed until sen_registry_unpin. */
sen_source_t *sen_registry_pin(sen_engine_t *engine, const char *name, sen_kind_t kind);
void sen_registry_unpin(sen_source_t *source);

/* edit_target.c */

/*
 * Pins the source called `name`; without a name, the one that has the rule `*id`, or else the write
 * target. `id` may be NULL. Returns NULL unless that source accepts edits of all of `kind_mask`.
 */
sen_source_t *sen_pin_edit_target(sen_engine_t *engine, const char *name, uint32_t kind_mask,
                                  const int64_t *id, sen_error_t *error);

/* Reports that no rule of `kind` has `id`, and returns -1. */
int sen_set_unknown_id_error(sen_kind_t kind, int64_t id, sen_error_t *error);

/* transaction.c. Every function after the first requires an open transaction. */

/* Returns false if another transaction is open and `may_block` is false. */
bool sen_begin_transaction(sen_source_t *source, struct sen_source_transaction *transaction,
                           bool may_block);

/* Saves the snapshot if needed, releases the lock, and then runs the log and load callbacks. */
void sen_end_transaction(sen_source_t *source);

/* Records `error` in the status and, if `is_new_error`, for the callbacks. */
void sen_record_source_error(sen_source_t *source, const sen_error_t *error, bool is_new_error);
void sen_record_read_error(sen_source_t *source, const sen_error_t *error);
void sen_record_source_warning(sen_source_t *source, const char *message);

/* Returns the read error, or else the first parse error, or NULL. */
const sen_error_t *sen_get_source_error(const sen_source_t *source);

/* Stages `parsed`, which it frees, as the replacement for the source's rules of `kind`. */
int sen_stage_rules(sen_source_t *source, sen_kind_t kind, sen_rules_t *parsed, sen_error_t *error);

/* Activates the staged rules, if any, and updates the status. */
void sen_commit_staged_rules(sen_source_t *source);

/* cached_document.c */

struct sen_cached_document *sen_get_cached_document(sen_source_t *source, sen_kind_t kind);
bool sen_is_blank_text(const char *text, size_t length);

/* Returns the document of `kind`, edited so that the source has `rules`. The caller frees it. */
char *sen_compose_document(sen_source_t *source, sen_kind_t kind, const sen_rules_t *rules,
                           sen_error_t *error);

/* Parses again the documents for which memory ran out. Returns whether there were any. */
bool sen_retry_documents(sen_source_t *source);

/* snapshot.c */

/* Returns false if there is no valid snapshot. */
bool sen_stage_snapshot(sen_source_t *source);

/* Saves the active rules, or records an error. */
void sen_save_snapshot(sen_source_t *source);

#endif
