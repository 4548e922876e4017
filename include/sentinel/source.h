/*
 * Rule sources. A source reads rules from a store, watches the store for changes, and may write
 * edits to it. A source replaces only its own rules, and only with a valid document, so the last
 * valid rules stay active after any failure.
 *
 * Every rule of a source has an id. A rule that is stored without one gets a stable id that is
 * derived from what the rule limits.
 */
#ifndef SENTINEL_SOURCE_H
#define SENTINEL_SOURCE_H

#include <sentinel/rules.h>
#include <sentinel/task.h>

SEN_BEGIN_DECLS

typedef struct sen_source sen_source_t;

#define SEN_SOURCE_MAX 64 /* per engine */

typedef struct sen_source_options {
    /* Must be unique in the engine. Default: the path, or the server address without its
     * credentials. */
    const char *name;
    sen_kind_t kind; /* the one kind of rule that it contains. Default: all kinds */
    /* The source accepts edits. A new rule goes to the most recently added writable source for its
     * kind. */
    bool writable;
    bool no_thread; /* watch from sen_engine_poll, not from the engine's thread */
    bool optional;  /* add the source even if its first read fails, and keep retrying */
    /* A file in which the source saves its last valid rules. The source starts from that file if it
     * cannot read the store. Default: none. */
    const char *snapshot_path;
    uint64_t reserved[8];
} sen_source_options_t;

/*
 * Load the file `path` now, and again within a second of each change. `options` may be NULL.
 *
 * Ownership: the engine owns the result, until sen_source_remove or sen_engine_free.
 * Failure:   returns NULL if the file is unreadable or invalid. The file of a writable source need
 *            not exist yet.
 */
SEN_API sen_source_t *sen_rules_watch_file(sen_engine_t *engine, const char *path,
                                           sen_error_t *error);
SEN_API sen_source_t *sen_rules_watch_file_with(sen_engine_t *engine, const char *path,
                                                const sen_source_options_t *options,
                                                sen_error_t *error);

/*
 * Stops and frees `source`. Its rules stay active until another load uses the same source name.
 *
 * Threads:   waits for the source's work in progress, so it must not be called from a log callback
 *            or an `on_load` listener.
 */
SEN_API void sen_source_remove(sen_source_t *source);

typedef enum sen_source_state {
    SEN_SOURCE_OK = 1,   /* the active rules are those in the store */
    SEN_SOURCE_FAILING,  /* the last valid rules, if any, are active */
    SEN_SOURCE_SNAPSHOT, /* failing since startup; the snapshot's rules are active */
    SEN_SOURCE_STOPPED   /* in a forked child, until sen_engine_after_fork */
} sen_source_state_t;

/* Returns "ok", "failing", "snapshot" or "stopped". */
SEN_API const char *sen_source_state_name(sen_source_state_t state);

typedef struct sen_source_status {
    const char *name; /* `name` and `type` are valid as long as the source exists */
    const char *type; /* "file", "sqlite", "nacos", "redis", or a custom type's name */
    sen_kind_t kind;
    sen_source_state_t state;
    bool writable;
    uint32_t write_target; /* bit (1u << kind) is set if new rules of that kind go here */
    size_t rule_count;
    uint64_t loads;         /* the number of successful loads */
    uint64_t errors;        /* failed reads and invalid documents */
    int64_t loaded_unix_ms; /* the time of the last load, or 0 */
    /* The time of the last error, or 0. */
    int64_t failed_unix_ms;
    sen_error_t last_error; /* kept after recovery; its code is SEN_OK if there was none */
    uint64_t reserved[8];
} sen_source_status_t;

/* Fills in `status`. It never waits for the store. */
SEN_API void sen_source_status(sen_source_t *source, sen_source_status_t *status);

/*
 * Calls `visit` for each source, in the order in which they were added. `status` is valid until
 * `visit` returns.
 */
SEN_API void sen_source_each(sen_engine_t *engine,
                             void (*visit)(void *user, const sen_source_status_t *status),
                             void *user);

/* The rest of this header is for implementing a custom source. */

typedef struct sen_document {
    const char *text; /* NULL if the store is reachable but has no such document */
    size_t length;
    sen_format_t format; /* Default: JSON */
    sen_kind_t kind;     /* only for a `per_kind` type: the kind that this document has */
    /* Optional, at most 63 bytes. It is passed back as the `base_version` of a change. */
    const char *version;
    /* Optional. No id at or above this value has ever been used. Default: new ids are derived from
     * the clock. */
    int64_t next_id;
    uint64_t reserved[4];
} sen_document_t;

/* An edit that a source's `write` callback must store. Only the library creates this struct. */
typedef struct sen_change {
    sen_kind_t kind;          /* the kind that was edited; SEN_KIND_ANY for several */
    const sen_rules_t *rules; /* all rules of the source after the edit */
    const char *text;         /* the new document, in the format and layout of the old one */
    size_t length;
    const char *base_text; /* the old document, as `read` just delivered it, or NULL */
    size_t base_length;
    /* All rules of the source before the edit; NULL if it has never had any. */
    const sen_rules_t *base_rules;
    const char *base_version; /* the old document's `version`, or "" */
    uint64_t reserved[4];
} sen_change_t;

/*
 * The callbacks of a type of source.
 *
 * Threads:   the callbacks of one source never overlap. They must not log, edit rules, fork, or add
 *            or remove a source.
 * Failure:   a callback reports a failure in `error`, whose message must not contain a secret.
 */
typedef struct sen_source_type {
    const char *name;
    /* Passes the store's current document to sen_source_deliver, and may block. It is called on the
     * caller's thread when the source is added, and before each write. It is also called in the
     * background if allocation failed for a document that `watch` delivered. */
    int (*read)(void *state, sen_source_t *source, sen_error_t *error);
    /* Delivers changes, and fills in `wait` with the events at which to call it again. It runs in
     * the background, and must not wait for the network. If it fails and leaves `wait` empty, it is
     * called again with increasing backoff. The next delivery clears the failure. If it is NULL,
     * `read` is called twice a second. */
    int (*watch)(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *error);
    /* Optional. Stores `change` durably, or fails. It must fail with SEN_ERROR_CONFLICT if the
     * store no longer contains the document on which `change` is based. */
    int (*write)(void *state, const sen_change_t *change, sen_error_t *error);
    /* Optional. Rewrites the `error` for the invalid document `text`, for a store whose users do
     * not see a text document. */
    void (*explain)(void *state, const char *text, sen_error_t *error);
    /* Optional. Called in a forked child before any other callback. It must discard whatever is
     * shared with the parent, such as connections, without sending anything. */
    void (*forked)(void *state);
    void (*free)(void *state); /* optional */
    bool per_kind;             /* the store has one document for each kind */
    uint64_t reserved[6];
} sen_source_type_t;

/*
 * Adds a source of `type`: reads its store, activates the rules, and starts to watch the store.
 * `options` may be NULL.
 *
 * Ownership: takes ownership of `state`, even on failure. `type` must outlive the source. The
 *            engine owns the result, until sen_source_remove or sen_engine_free.
 * Failure:   returns NULL if the first read fails or delivers an invalid document, unless the
 *            source has a snapshot to start from or is `optional`.
 */
SEN_API sen_source_t *sen_source_add(sen_engine_t *engine, const sen_source_type_t *type,
                                     void *state, const sen_source_options_t *options,
                                     sen_error_t *error);

/*
 * Passes `document` to the engine. Call it only from `read` or `watch`. An unchanged document costs
 * only a comparison. An invalid, empty or deleted document is reported as an error, and changes no
 * rule.
 */
SEN_API void sen_source_deliver(sen_source_t *source, const sen_document_t *document);

SEN_END_DECLS

#endif
