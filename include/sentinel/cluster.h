/*
 * Limits that several processes share. An engine has at most one token backend, which stores the
 * counters of its clusterMode rules. Each engine that is attached to a backend is a member.
 */
#ifndef SENTINEL_CLUSTER_H
#define SENTINEL_CLUSTER_H

#include <sentinel/entry.h>

SEN_BEGIN_DECLS

/* The capacities of a new file. A file that is already in use keeps its capacities. */
typedef struct sen_shared_memory_options {
    uint32_t max_members; /* attached engines. Default 512, at most 4,096 */
    uint32_t max_values;  /* values and origins in use. Default 100,000, at most 10^7 */
    uint64_t reserved[6];
} sen_shared_memory_options_t;

/*
 * Attaches the shared-memory backend. The engine then shares its clusterMode limits, statistics,
 * switches and forced breakers with every process on this host that attaches to the file `path`.
 * The file is created if it does not exist, and no thread is started. A forked child stays
 * attached, and may drop root privileges.
 *
 * Failure:   the file is a link, is accessible to other users, belongs to another user, is corrupt
 *            or is not a libsentinel file; or the engine already has a backend.
 */
SEN_API int sen_cluster_use_shared_memory(sen_engine_t *engine, const char *path,
                                          sen_error_t *error);
SEN_API int sen_cluster_use_shared_memory_with(sen_engine_t *engine, const char *path,
                                               const sen_shared_memory_options_t *options,
                                               sen_error_t *error);

typedef struct sen_cluster_status {
    const char *backend; /* "none", "shared-memory" or "redis"; a static string */
    bool degraded;       /* the backend is failing, or clusterMode rules have no backend */
    uint32_t members;    /* the last known number of live members */
    uint64_t rules;      /* the number of active clusterMode rules */
    uint64_t round_trips;
    uint64_t failures;    /* the total number of backend failures */
    uint64_t fallbacks;   /* checks that a rule's fallback decided */
    char last_error[256]; /* may be empty */
    uint64_t reserved[8];
} sen_cluster_status_t;

SEN_API void sen_cluster_status(sen_engine_t *engine, sen_cluster_status_t *status);

/* Receives the verdict of a call that waited for the backend. Its entry has been filled in. */
typedef void sen_entry_done_t(void *user, sen_verdict_t verdict);

/*
 * Like sen_entry and sen_entry_named with `no_sleep`, but the verdict is exact even if it requires
 * a round trip to the backend's server.
 *
 * If no round trip is needed, which is the usual case, each function stores the verdict in
 * `*verdict`, returns true and never calls `done`. Otherwise it returns false, and `done` is called
 * once, within the backend's timeout. Custom slots then see the call twice, and the first time it
 * exits as cancelled.
 *
 * Ownership: `call` is copied. `entry` must not be moved or freed until `done` is called.
 * Threads:   `done` runs in sen_engine_poll if the backend has no thread. Otherwise it runs on the
 *            engine's thread, possibly before this function returns.
 */
SEN_API bool sen_entry_async(sen_resource_t *resource, const sen_call_t *call, sen_entry_t *entry,
                             sen_verdict_t *verdict, sen_entry_done_t *done, void *user);
SEN_API bool sen_entry_named_async(sen_engine_t *engine, const char *name, size_t length,
                                   const sen_call_t *call, sen_entry_t *entry,
                                   sen_verdict_t *verdict, sen_entry_done_t *done, void *user);

SEN_END_DECLS

#endif
