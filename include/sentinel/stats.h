/*
 * Reading statistics.
 *
 * Ownership: a `visit` callback receives a copy, which is valid until the callback returns.
 * Threads:   a `visit` callback runs outside any lock.
 * Failure:   the functions that take a `visit` callback fail only if allocation fails.
 */
#ifndef SENTINEL_STATS_H
#define SENTINEL_STATS_H

#include <sentinel/entry.h>

SEN_BEGIN_DECLS

/*
 * Every counter except `in_flight` only increases. A call adds its `count` to the counters, and
 * adds 1 to `in_flight`.
 */
typedef struct sen_stats {
    uint64_t passes;
    uint64_t blocks;
    uint64_t blocks_by[SEN_VERDICT_CAPACITY]; /* indexed by verdict */
    uint64_t shadow_blocks;                   /* calls that shadow rules would have blocked */
    uint64_t rate_limited;                    /* the blocks that token buckets caused */
    uint64_t completions;                     /* exits that were not cancelled */
    uint64_t errors;                          /* the completions that failed */
    uint64_t response_us;                     /* summed over completed calls */
    uint64_t in_flight;
    uint64_t reserved[8];
} sen_stats_t;

typedef enum sen_scope {
    SEN_BY_RESOURCE, /* one row per resource */
    SEN_BY_ORIGIN,   /* per resource and origin */
    SEN_BY_ENTRANCE, /* per resource and entrance */
    SEN_BY_PARENT    /* per resource, entrance and parent: the edges of the call tree */
} sen_scope_t;

/*
 * A name is empty if the scope does not include it, or if the calls did not have it. Only the
 * library creates this struct, so later versions may append members.
 */
typedef struct sen_stats_row {
    const char *resource;
    size_t resource_length; /* a name from a request may contain any bytes, including NUL */
    const char *origin;
    const char *entrance;
    const char *parent; /* the resource of the parent call */
    bool declared;      /* the program has passed this name to sen_resource */
    bool ruled;         /* some rule other than a system rule applies to the resource */
    sen_stats_t stats;
    uint64_t reserved[4];
} sen_stats_row_t;

/*
 * Calls `visit` for each row of `resource`, or of all resources if `resource` is NULL. The order is
 * unspecified.
 */
SEN_API int sen_stats_each(sen_engine_t *engine, sen_scope_t scope, const char *resource,
                           void (*visit)(void *user, const sen_stats_row_t *row), void *user);

/* Fills in `stats` for `resource`. Zeroes it and returns false if the resource does not exist. */
SEN_API bool sen_stats_get(sen_engine_t *engine, const char *resource, sen_stats_t *stats);

typedef struct sen_engine_stats {
    sen_stats_t inbound; /* the inbound calls of all resources */
    uint64_t resources;
    /* The number of call paths. */
    uint64_t routes;
    /* The number of thread caches. */
    uint64_t lanes;
    /* The number of active rules. */
    uint64_t rules;
    uint64_t loads;
    uint64_t failed_loads;
    uint64_t evictions; /* names, call paths and values evicted from full tables */
    uint64_t overflows; /* calls counted on shared counters because a table was full */
    uint64_t reserved[16];
} sen_engine_stats_t;

SEN_API void sen_engine_stats(sen_engine_t *engine, sen_engine_stats_t *stats);

/*
 * Calls `visit` for each resource that has a token bucket, with its `rate_limited` count and
 * Envoy's name for that counter: "listener_local_ratelimit.<resource>.rate_limited".
 */
SEN_API int sen_counter_each(sen_engine_t *engine,
                             void (*visit)(void *user, const char *name, uint64_t value),
                             void *user);

/* Only the library creates this struct, so later versions may append members. */
typedef struct sen_hot_value {
    const sen_rule_t *rule;
    sen_arg_t value; /* only a prefix, if the value is longer than 256 bytes */
    /* The value's permits that are consumed and not yet refilled, or its calls in flight. */
    uint64_t used;
    uint64_t blocks;
} sen_hot_value_t;

/*
 * Calls `visit` for the most heavily used values of each param rule of `resource`, in descending
 * order of use, and for at most `most` values of each rule.
 */
SEN_API int sen_hot_values(sen_engine_t *engine, const char *resource, size_t most,
                           void (*visit)(void *user, const sen_hot_value_t *value), void *user);

SEN_END_DECLS

#endif
