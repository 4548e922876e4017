/*
 * The interface of a token backend, which stores the counters of clusterMode rules. This header is
 * for code that implements a backend; other programs need only <sentinel/cluster.h>.
 *
 * The engine first calls `decide`, which uses only the state in this process. For one call, the
 * engine peeks at the counter of every rule, then takes permits from each, and refunds them if a
 * later take fails. If `decide` needs a reply from a server and no other rule blocks the call, the
 * engine calls `ask`, and then checks the call again with that reply. It refunds any granted
 * permits that the call does not use.
 */
#ifndef SENTINEL_BACKEND_H
#define SENTINEL_BACKEND_H

#include <sentinel/cluster.h>

SEN_BEGIN_DECLS

#define SEN_MEMO_WORDS 4
#define SEN_EXPECTED_MAX 32

/*
 * Identifies a counter. `name` and `value` together are its key, which is the same in every
 * process.
 */
typedef struct sen_token_counter {
    /* Printable ASCII without spaces or braces. It encodes the app, what the rule limits and the
     * limiter's shape, but not the threshold. Different counters have different keys. */
    const char *name;
    size_t name_length;
    /* The param value or the origin, which may have any bytes and any length. `data` is NULL if the
     * counter has neither. */
    sen_arg_t value;
    uint64_t hash; /* hash of `name` with this engine's secret, for hash tables in this process */
    /* A number that all counters of one rule share, and that is the same in every process. */
    uint64_t family;
    /* True if a rule names this counter. If false, untrusted input can create any number of
     * counters in its family. */
    bool named;
    /* SEN_MEMO_WORDS words in which the backend may cache data about `name`, using atomic accesses.
     * They are initially zero, and the engine may discard them at any time. May be NULL. */
    uint64_t *memo;
    int64_t flow_id; /* the rule's clusterConfig.flowId, or 0 */
} sen_token_counter_t;

typedef enum sen_shape {
    /* At most `capacity` calls are in flight. A call passes if n units are available, and then
     * holds one concurrency unit. */
    SEN_SHAPE_CONCURRENCY,
    /* At most `capacity` permits pass in the newest `buckets` buckets. Each bucket is `period_ns`
     * long, and starts at a multiple of `period_ns`. */
    SEN_SHAPE_WINDOW,
    /* `rate` permits pass per `period_ns`, evenly spaced. A granted call may have to wait for up to
     * `max_wait_ns`. */
    SEN_SHAPE_PACER,
    /* A token bucket of `capacity` tokens, which starts full and is refilled continuously at
     * `refill` tokens per `period_ns`. */
    SEN_SHAPE_BUCKET,
    /* A token bucket that is refilled only by a call that passes more than `period_ns` after the
     * last refill. A `refill` of 0 blocks every call. */
    SEN_SHAPE_BURST
} sen_shape_t;

/* Each request carries its limit, which may differ between processes and between requests. */
typedef struct sen_token_limit {
    sen_shape_t shape;
    uint32_t buckets;
    uint64_t period_ns;
    uint64_t capacity; /* below 2^50, as are `refill` and a request's `n` */
    uint64_t refill;
    double rate;
    bool per_member; /* multiply capacity, refill and rate by the number of live members */
    /* The next two members describe the limiter inside the engine. A backend does not need them. */
    uint16_t ring_mask;    /* window: the number of stored past buckets, minus 1 */
    uint64_t max_queue_ns; /* pacer: the rule's maximum wait, which is at least `max_wait_ns` */
    uint64_t reserved[1];
} sen_token_limit_t;

typedef enum sen_token_mode {
    SEN_TOKEN_PEEK, /* return the result of a take, but consume nothing; n may be 0 */
    SEN_TOKEN_TAKE, /* consume n permits if the limit allows it */
    /* Return the result of a take, but count n permits even over the limit. A token bucket loses
     * only the tokens that it has. */
    SEN_TOKEN_CHARGE,
    SEN_TOKEN_REFUND, /* return the n permits of `receipt`, or the newest n if it is 0 */
    /* The fallback passed n permits, which the backend may count when its server is reachable
     * again. */
    SEN_TOKEN_REPORT
} sen_token_mode_t;

typedef struct sen_token_request {
    sen_token_counter_t counter;
    sen_token_limit_t limit;
    sen_token_mode_t mode;
    bool no_wait;     /* the engine will not call `ask`; see SEN_TOKEN_ASK */
    bool prioritized; /* window: the call may wait for the next bucket. A backend may ignore this */
    /* The number of permits. */
    uint64_t n;
    uint64_t now_ns;      /* the engine's clock, which may lag by up to 10 ms */
    uint64_t wall_ns;     /* if not 0, the Unix time, on which the window is then aligned */
    uint64_t max_wait_ns; /* the maximum `wait_ns` with which the request may be granted */
    uint64_t receipt[2];  /* for a refund: the receipt of the take or charge */
    uint64_t reserved[4];
} sen_token_request_t;

typedef enum sen_token_result {
    SEN_TOKEN_GRANTED,
    SEN_TOKEN_REFUSED,
    /* The result requires a round trip to the server. With `no_wait`, the engine blocks the call
     * with a retry time of 1 ms, so the backend should prefetch permits for the next call. The
     * engine does not repeat a charge that has `no_wait`. */
    SEN_TOKEN_ASK,
    /* The server is unreachable. The engine applies the rule's fallback. */
    SEN_TOKEN_UNAVAILABLE
} sen_token_result_t;

/*
 * The details of a result. The engine zeroes this struct before it passes it to the backend.
 *
 * With SEN_TOKEN_UNAVAILABLE, `remaining` and `reset_ns` are the last known values for the whole
 * counter, and the fallback starts with its share of `remaining`. A `reset_ns` of 0 means that no
 * permits are known to be used. With SEN_TOKEN_ASK, the backend fills in the same values, which the
 * engine uses if the request times out.
 */
typedef struct sen_token_answer {
    /* If granted, the time for which the call must wait. Otherwise, the time until a retry can
     * succeed, or UINT64_MAX if none can. */
    uint64_t wait_ns;
    uint64_t remaining; /* the permits that remain of the whole limit after this request */
    uint64_t reset_ns;  /* the time until all permits are available again */
    /* Identifies a take or a charge, for its refund. For a concurrency unit, the engine passes
     * receipt[0] to `release`. */
    uint64_t receipt[2];
    /* The last known number of live members. Required if the result is SEN_TOKEN_UNAVAILABLE,
     * `per_member` is set or `n` is 0. */
    uint32_t members;
    /* If unavailable, this member's index among the members. When the limit does not divide evenly,
     * the members with the lowest indexes get one more permit. */
    uint32_t rank;
    uint64_t outage; /* if unavailable, a number that increases with each outage */
    uint64_t reserved[1];
} sen_token_answer_t;

/* Receives the result of an `ask`, which is never SEN_TOKEN_ASK. It may call the engine. */
typedef void sen_token_done_t(void *user, sen_token_result_t result,
                              const sen_token_answer_t *answer);

typedef struct sen_backend {
    /*
     * Decides `request` from the state in this process. Refunds and reports are passed only to this
     * callback, and the engine ignores their results.
     *
     * Threads:   any, inside the engine's read section, which delays the freeing of replaced rules.
     *            The callback may briefly take its own lock and may wake a task. It must not wait
     *            for the network, log, or make any other call to the engine.
     */
    sen_token_result_t (*decide)(void *self, const sen_token_request_t *request,
                                 sen_token_answer_t *answer);

    /*
     * Requests the exact result of a peek, take or charge from the server. May be NULL if `decide`
     * never returns SEN_TOKEN_ASK.
     *
     * It must call `done` exactly once, without holding a lock, either before it returns or later
     * from a task. The result must be SEN_TOKEN_UNAVAILABLE once `timeout_ms` has elapsed or the
     * engine is being freed. A forked child discards the parent's pending requests without calling
     * `done`.
     *
     * Ownership: `request` and all that it points to stay valid until `done` is called. Its `memo`
     *            is NULL.
     * Threads:   any, outside the read section. It must not wait for the network.
     */
    void (*ask)(void *self, const sen_token_request_t *request, sen_token_done_t *done, void *user);

    /* Releases a concurrency unit. The engine calls this instead of sending a refund, and never for
     * a unit from before a fork. The thread rules of `decide` apply. */
    void (*release)(void *self, uint64_t receipt);

    /* Fills in every member of `status` except `rules` and `fallbacks`. The engine zeroes it first,
     * and calls this outside the read section. */
    void (*status)(void *self, sen_cluster_status_t *status);

    /* Optional, with the contracts of the same callbacks in sen_task_config_t. A child must start
     * with no leased permits, no concurrency units and no pending requests. */
    void (*before_fork)(void *self);
    void (*after_fork)(void *self, bool child);
    void (*resume)(void *self);

    /*
     * Optional. Receives the first SEN_EXPECTED_MAX counters that rules name, with their limits, so
     * that the backend can prefetch permits for a first call that cannot wait. The engine calls it
     * when the backend is attached, after each load, and in sen_engine_after_fork.
     *
     * Each list replaces the previous one. It is only a hint: after two concurrent loads, either
     * list may arrive last.
     *
     * Ownership: borrows `requests` for the call.
     * Threads:   the same rules as for `decide`.
     */
    void (*expect)(void *self, const sen_token_request_t *requests, size_t count);

    /* Optional. Called in sen_engine_free after all tasks have ended, as the last callback. */
    void (*finish)(void *self);

    void *self;
    uint32_t timeout_ms; /* the maximum time that a call waits for its `ask` requests */
    /* The backend cannot answer SEN_TOKEN_PEEK. The engine then takes without peeking first, and
     * uses the rule's fallback where it needs only a peek. */
    bool no_peek;
    /* The backend cannot refund. The engine then takes from it after every limiter that can, and
     * sends no SEN_TOKEN_REFUND. */
    bool no_refund;
    uint64_t reserved[8];
} sen_backend_t;

/*
 * Attaches `backend`, so that the clusterMode rules of `engine` count in it from now on.
 *
 * Ownership: the struct is copied.
 * Failure:   the engine already has a backend, or allocation fails. `finish` is then not called.
 */
SEN_API int sen_cluster_use(sen_engine_t *engine, const sen_backend_t *backend, sen_error_t *error);

SEN_END_DECLS

#endif
