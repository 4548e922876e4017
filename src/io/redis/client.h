/*
 * A client that runs Lua scripts on the servers of one URL. It routes each key to its primary,
 * follows redirects and failovers, and tracks which servers reply within the timeout.
 *
 * Threads: one at a time. Any thread may read the atomic fields.
 */
#ifndef SEN_IO_REDIS_CLIENT_H
#define SEN_IO_REDIS_CLIENT_H

#include "base/atomic.h"
#include "base/integer.h"
#include "io/redis/connection.h"
#include "platform/clock.h"

#include <sys/queue.h>

#define SEN_REDIS_HASH_SLOTS 16384
#define SEN_REDIS_MAX_SERVERS 256

struct sen_redis_script {
    const char *text;
    unsigned id; /* under 32, and unique among the scripts of a client */
    char sha1[41];
};

/* One call of a script. The struct, `key` and `input` must stay valid until `on_reply` runs. */
struct sen_redis_script_call {
    const struct sen_redis_script *script;
    const char *key;
    size_t key_length;
    uint16_t hash_slot;
    const void *input; /* ARGV[1] */
    size_t input_size;
    size_t output_size; /* of the string that the script returns */
    /* Runs once, possibly during the send. If `output` is NULL, the script may still have run. */
    void (*on_reply)(struct sen_redis_script_call *call, const char *output);
    bool is_heartbeat;

    /* The client sets the remaining fields. */
    bool is_rejected; /* the server is healthy, but returned an error for this call */
    bool is_late;
    bool awaits_asking; /* the reply to an ASKING command precedes this call's */
    uint8_t redirect_count;
    uint64_t deadline_ns; /* 0 until the call has been offered to the socket */
    STAILQ_ENTRY(sen_redis_script_call) next;
};

struct sen_redis_server {
    struct sen_redis_client *client;
    atomic_bool is_up; /* cleared by a failure or a late reply, and set by a timely heartbeat */
    bool is_in_use;
    bool owns_slots;
    bool has_failed;    /* it is down because of an error, not a late reply */
    bool has_heartbeat; /* at least one heartbeat was answered in time */
    char endpoint[SEN_REDIS_ENDPOINT_SIZE];
    struct sen_redis_connection *connection;
    unsigned sent_script_mask; /* by script id: the scripts whose text `connection` has sent */
    STAILQ_HEAD(, sen_redis_script_call) calls;
    struct sen_redis_script_call *first_untimed_call; /* the first whose `deadline_ns` is 0 */
    uint64_t next_heartbeat_ns;                       /* SEN_NEVER while one is in flight */
};

/* The query for a Sentinel's primary or a Cluster's slot map. */
struct sen_redis_discovery {
    struct sen_redis_connection *connection;
    char endpoint[SEN_REDIS_ENDPOINT_SIZE];
    size_t next_candidate;
    size_t failure_count; /* consecutive */
    uint64_t last_query_ns;
    bool is_in_flight;
    bool is_stale; /* the known primaries may be out of date */
};

struct sen_redis_client {
    /* The owner sets these two. The callback sends `server` a call with `is_heartbeat` set. */
    void (*send_heartbeat)(struct sen_redis_server *server);
    uint64_t heartbeat_interval_ns; /* also scales the retry and discovery intervals */

    struct sen_redis_topology topology;
    uint64_t timeout_ns;
    _Atomic uint8_t slot_owners[SEN_REDIS_HASH_SLOTS]; /* indexes in `servers` */
    struct sen_redis_server servers[SEN_REDIS_MAX_SERVERS];
    size_t server_count; /* no server from this index on is in use */
    struct sen_redis_discovery discovery;

    _Atomic uint64_t outage_count;
    uint64_t round_trip_count, failure_count;
    sen_error_t last_error;
    bool has_fatal_error; /* a running server rejected the client, so a retry would not help */
};

/* Returns the primary of `hash_slot`. Any thread may call it, but may get a stale result. */
static inline struct sen_redis_server *sen_redis_get_slot_owner(struct sen_redis_client *client,
                                                                uint16_t hash_slot)
{
    return &client->servers[sen_load_relaxed(&client->slot_owners[hash_slot])];
}

/* client.c */

/* Makes `wait` end by `deadline_ns` on CLOCK_MONOTONIC, unless that is SEN_NEVER. */
void sen_redis_set_wait_deadline(sen_wait_t *wait, uint64_t deadline_ns);

/* `client` starts zeroed. Clear it afterwards, even on failure. */
int sen_redis_client_init(struct sen_redis_client *client, const char *url, uint32_t timeout_ms,
                          sen_error_t *error);
void sen_redis_client_clear(struct sen_redis_client *client);

/* Does the pending I/O, completes calls and sends heartbeats. Then call the next function. */
void sen_redis_client_run(struct sen_redis_client *client);
void sen_redis_client_add_wait(struct sen_redis_client *client, sen_wait_t *wait);

/* Closes every connection without sending anything, and fails the calls in flight. */
void sen_redis_client_disconnect(struct sen_redis_client *client);

/* Forgets past failures, so that the next run contacts every server. */
void sen_redis_client_restart(struct sen_redis_client *client);

/* Returns whether every primary has answered a heartbeat or failed, or none can be found. */
bool sen_redis_client_has_started(const struct sen_redis_client *client);

/* Returns whether some primary is down. */
bool sen_redis_client_is_degraded(const struct sen_redis_client *client);

uint16_t sen_redis_compute_hash_slot(const char *key, size_t length);

/*
 * Finds or adds the server at `endpoint`, which the server at `reporter` returned. An empty host
 * means the host of `reporter`. Returns NULL if SEN_REDIS_MAX_SERVERS are in use.
 */
struct sen_redis_server *sen_redis_get_server(struct sen_redis_client *client, const char *endpoint,
                                              const char *reporter);

void sen_redis_record_error(struct sen_redis_client *client, const char *endpoint,
                            const char *reason);

/* server.c */

void sen_redis_server_send(struct sen_redis_server *server, struct sen_redis_script_call *call);
void sen_redis_server_run(struct sen_redis_server *server);

/* Closes the connection, fails its calls and marks `server` as down. */
void sen_redis_server_disconnect(struct sen_redis_server *server);

/* discovery.c */

void sen_redis_discovery_run(struct sen_redis_client *client);
void sen_redis_discovery_disconnect(struct sen_redis_discovery *discovery);

/* Returns when the next query is due, or SEN_NEVER. */
uint64_t sen_redis_discovery_get_due_ns(const struct sen_redis_client *client);

#endif
