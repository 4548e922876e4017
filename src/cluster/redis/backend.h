/*
 * The Redis backend's state, and its internal functions. Each file uses only those listed before
 * it.
 *
 * A call takes permits from its counter's lease, and queues the counter if it needs the server. The
 * backend's task then runs a sync: one script call that reports the counter's usage, answers its
 * requests and renews its lease. A counter has at most one sync in flight.
 *
 * Threads: the lock order is `lock`, a shard's lock, `queue_lock`. A function that takes a counter
 *          needs the lock of its shard.
 */
#ifndef SEN_CLUSTER_REDIS_BACKEND_H
#define SEN_CLUSTER_REDIS_BACKEND_H

#include "cluster/redis/lease.h"

STAILQ_HEAD(sen_counter_queue, sen_redis_counter);

/* The processes that use the same app and prefix. Any thread may read the atomic fields. */
struct sen_redis_members {
    atomic_uint count, rank;
    atomic_bool is_confirmed; /* `count` comes from a reply to this process */
    bool is_unregistering;
    unsigned assumed_count;
    char *key;
    double own_id;
    uint64_t heartbeat_delay_ns;
    uint64_t last_heartbeat_ns;   /* when the last one was answered or failed */
    uint64_t hold_count_until_ns; /* until then, `count` does not decrease */
    struct sen_redis_heartbeat {
        struct sen_redis_script_call call;
        struct sen_redis_server *server;
        double input[2];
        char *probe_key; /* replaces `key` on a server that does not own it */
    } heartbeats[SEN_REDIS_MAX_SERVERS];
};

struct sen_redis_backend {
    struct sen_redis_counter_table counters;
    sen_engine_t *engine;
    bool has_custom_clock; /* the engine's clock is not CLOCK_MONOTONIC, which leases use */
    bool allows_credit;

    pthread_mutex_t queue_lock;
    struct sen_counter_queue queue;  /* the counters that need a sync */
    sen_task_t *task;                /* NULL before it starts and after it ends */
    _Atomic uint64_t next_review_ns; /* of the active counters */
    atomic_bool is_running; /* the task will check `queue` and next_review_ns without a wakeup */

    pthread_mutex_t lock; /* guards the fields below; not held during callbacks */
    struct sen_redis_client client;
    struct sen_redis_members members;
    struct sen_redis_script scripts[SEN_SCRIPT_COUNT];
    LIST_HEAD(, sen_counter_sync) syncs;     /* in flight */
    struct sen_redis_request_list completed; /* their `done` has not been called yet */
    uint64_t next_timeout_ns;                /* no request times out earlier */
    uint64_t counter_down_until_ns;          /* the latest down_until_ns after a script error */
    bool is_suspended;                       /* by fork(), until sen_engine_after_fork */
    bool is_stopping;
    bool has_logged_degraded;
    uint64_t last_log_ns;
};

static inline uint32_t sen_redis_get_member_count(struct sen_redis_backend *backend)
{
    return sen_load_relaxed(&backend->members.count);
}

/* Returns the number of shares into which a limit is divided when the server is not consulted. */
static inline uint32_t sen_redis_get_share_count(const struct sen_redis_members *members)
{
    return (uint32_t)sen_max(members->count, members->is_confirmed ? 0 : members->assumed_count);
}

static inline bool sen_redis_is_reachable(struct sen_redis_backend *backend,
                                          const struct sen_redis_counter *counter, uint64_t now_ns)
{
    return sen_redis_get_slot_owner(&backend->client, counter->hash_slot)->is_up &&
           now_ns >= counter->lease.down_until_ns;
}

/* heartbeat.c */

/* Gives this process a new member id. */
int sen_redis_register_member(struct sen_redis_members *members, sen_error_t *error);
void sen_redis_set_member_count(struct sen_redis_backend *backend, unsigned count, unsigned rank);

/* The client's callback. If `is_unregistering` is set, the heartbeat removes this member. */
void sen_redis_send_heartbeat(struct sen_redis_server *server);

/* schedule.c */

/* Requests a sync, which starts as soon as `counter` has none in flight. */
void sen_redis_queue_sync(struct sen_redis_backend *backend, struct sen_redis_counter *counter);

/* Appends the counters of `source` to `destination`, under `queue_lock`. */
void sen_redis_move_queue(struct sen_redis_backend *backend, struct sen_counter_queue *destination,
                          struct sen_counter_queue *source);

/* Queues the refund of permits that the server granted. */
void sen_redis_queue_refund(struct sen_redis_backend *backend, struct sen_redis_counter *counter,
                            uint64_t permits, uint64_t receipt);

/* Makes the task review `counter` within one sync period, and from then on while it is needed. */
void sen_redis_activate_counter(struct sen_redis_backend *backend,
                                struct sen_redis_counter *counter, uint64_t now_ns);

/* Queues the active counters that need a sync. */
void sen_redis_review_counters(struct sen_redis_backend *backend);

/* The `expect` hook of sen_backend_t. */
void sen_redis_prefetch(void *self, const sen_token_request_t *requests, size_t count);

/* nonblocking.c */

/* Answers a no_wait request; or fetches permits for its retry, and returns SEN_TOKEN_ASK. */
sen_token_result_t sen_redis_answer_nonblocking(struct sen_redis_backend *backend,
                                                struct sen_redis_counter *counter,
                                                struct sen_redis_request *request, uint64_t now_ns);

/* decide.c */

/* The `decide`, `ask` and `release` hooks of sen_backend_t. */
sen_token_result_t sen_redis_decide(void *self, const sen_token_request_t *request,
                                    sen_token_answer_t *answer);
void sen_redis_ask(void *self, const sen_token_request_t *request, sen_token_done_t *done,
                   void *user);
void sen_redis_release(void *self, uint64_t receipt);

/* Answers from the lease or the cached block, or reports an outage; else returns SEN_TOKEN_ASK. */
sen_token_result_t sen_redis_answer_locally(struct sen_redis_backend *backend,
                                            struct sen_redis_counter *counter,
                                            struct sen_redis_request *request, uint64_t now_ns);

/* Fills in `answer` for the fallback, and returns SEN_TOKEN_UNAVAILABLE. `counter` may be NULL. */
sen_token_result_t sen_redis_answer_unavailable(struct sen_redis_backend *backend,
                                                struct sen_redis_counter *counter,
                                                sen_token_answer_t *answer, uint64_t now_ns);

/* counter_sync.c */

/* Starts the syncs of the queued counters, and returns whether there were any. */
bool sen_redis_start_syncs(struct sen_redis_backend *backend);

/* Fails the requests whose deadline is `now_ns` or earlier. Their syncs stay in flight. */
void sen_redis_expire_requests(struct sen_redis_backend *backend, uint64_t now_ns);

#endif
