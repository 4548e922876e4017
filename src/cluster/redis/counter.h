/* This process's state for one counter in Redis, and the sharded table of those states. */
#ifndef SEN_CLUSTER_REDIS_COUNTER_H
#define SEN_CLUSTER_REDIS_COUNTER_H

#include "base/hash_table.h"
#include "cluster/redis/script.h"

#define SEN_LEASED_BITS 40
#define SEN_MAX_LEASED ((UINT64_C(1) << SEN_LEASED_BITS) - 1)
#define SEN_MAX_USAGE_SLICES 5
#define SEN_REDIS_SHARD_COUNT 32
#define SEN_REDIS_MAX_PREFIX 100

enum { SEN_ACCESSED = 1, SEN_ACCESSED_NO_WAIT = 2 };

/* Permits that this process has spent and not yet reported to the server, oldest first. */
struct sen_unreported_usage {
    size_t count;
    struct sen_usage_slice {
        uint64_t time_ns; /* no earlier than the last use in the slice */
        uint64_t permits;
    } slices[SEN_MAX_USAGE_SLICES];
};

/* A peek, take, charge or refund that needs the server. A refund has no `done`. */
struct sen_redis_request {
    STAILQ_ENTRY(sen_redis_request) next;
    sen_token_limit_t limit;
    sen_token_mode_t mode;
    bool is_exact; /* it must not be answered from the lease or the cached block */
    uint64_t permits;
    union {
        uint64_t max_wait_ns;
        uint64_t receipt; /* of a refund */
    };
    uint64_t deadline_ns;
    sen_token_done_t *done;
    void *user;
    sen_token_result_t result;
    sen_token_answer_t answer;
};

STAILQ_HEAD(sen_redis_request_list, sen_redis_request);

/* Starts zeroed, and is guarded by the shard's lock. Times are on CLOCK_MONOTONIC. */
struct sen_lease_state {
    sen_token_limit_t limit; /* of the last request */
    uint64_t recovery_ns;    /* the time in which a fully spent limit recovers */
    bool is_quota;           /* one bucket aligned on the wall clock, which is never leased */

    uint64_t baseline;       /* the leased permits when `usage` was last updated */
    uint64_t held_units;     /* concurrency: the units in flight plus the leased ones */
    uint64_t valid_until_ns; /* the end of the lease */
    uint64_t max_lease;      /* from the last reply */
    uint64_t recorded;       /* the size of the lease, as the server has recorded it */
    double epoch, expiry;    /* identify that record */
    struct sen_unreported_usage usage;

    uint64_t period_start_ns;         /* of the current sync period */
    uint64_t demand, previous_demand; /* permits in the current period and in the last */
    uint64_t last_call_ns, last_no_wait_ns;
    uint64_t expected_ns; /* when the `expect` hook listed it; 0 if the latest list omits it */
    uint64_t needed;      /* the permits of a no_wait call that was blocked for lack of a lease */
    uint64_t credit;      /* permits granted without a lease since the last reply */
    uint64_t last_due_ns; /* pacer: the due time of this process's last no_wait call */
    uint32_t miss_count;  /* calls that missed the lease since the counter was last idle */

    uint64_t last_reply_ns;
    uint32_t member_count;    /* at the last reply */
    uint64_t outage_count;    /* the client's, at the last reply */
    uint64_t clock_offset_ns; /* local time plus this, modulo 2^64, is never behind the server's */
    uint64_t spent, spent_until_ns; /* the count in the last reply, and when it resets */
    uint64_t backoff_ns;            /* how long the next block is cached */
    uint64_t down_until_ns;         /* until then, this counter treats the server as down */
};

/*
 * A counter is reused but never freed while the engine runs, so a memo may point to it without a
 * lock. `serial` changes on reuse. The bits of `leased` above SEN_LEASED_BITS hold a tag derived
 * from it, so that an acquisition cannot succeed on a reused counter.
 *
 * The atomic fields publish no other memory: a stale value only sends a call to the locked path.
 */
struct sen_redis_counter {
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t leased; /* unused permits or concurrency units */
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t serial;
    _Atomic uint64_t usable_until_ns; /* until then, calls may take from `leased` without a lock */
    _Atomic uint64_t low_watermark, high_watermark; /* a sync starts when `leased` crosses one */
    _Atomic uint64_t capacity;                      /* lease.limit.capacity */
    _Atomic uint64_t available;                     /* on the server, at the last reply */
    _Atomic uint64_t reset_ns;                      /* when the limit will have fully recovered */
    /* The cached block. It covers calls with at least its permits and at most its maximum wait. */
    _Atomic uint64_t block_until_ns, block_permits, block_max_wait_ns, block_retry_ns;
    atomic_uint access_flags;

    struct sen_redis_shard *shard;
    uint64_t hash; /* the item in shard->table */
    char *key;     /* in Redis */
    size_t key_length, name_length;
    uint16_t hash_slot;
    bool is_named; /* see sen_token_counter_t.named */
    bool is_queued, is_syncing, is_active;
    TAILQ_ENTRY(sen_redis_counter) lru_entry;
    LIST_ENTRY(sen_redis_counter) active_entry;
    STAILQ_ENTRY(sen_redis_counter) queue_entry;
    uint64_t next_review_ns;
    struct sen_redis_request_list requests; /* not yet sent */
    struct sen_lease_state lease;
};

struct sen_redis_shard {
    alignas(SEN_CACHE_LINE_SIZE) pthread_mutex_t lock;
    pthread_mutex_t *fork_lock; /* if set, other threads must wait for it to be released */
    struct sen_hash_table table;
    uint64_t last_serial;
    TAILQ_HEAD(, sen_redis_counter) lru_list;
    LIST_HEAD(, sen_redis_counter) active_list; /* the counters that the task reviews */
};

struct sen_redis_counter_table {
    struct sen_redis_shard shards[SEN_REDIS_SHARD_COUNT];
    char prefix[SEN_REDIS_MAX_PREFIX + 1];
    size_t prefix_length;
    size_t max_per_shard;
};

void sen_counter_table_init(struct sen_redis_counter_table *table, const char *prefix,
                            size_t max_count);
void sen_counter_table_free(struct sen_redis_counter_table *table);

/*
 * Keeps other threads out of all shards while the caller holds `fork_lock`; NULL ends that. Holding
 * every shard's lock would have the same effect, but ThreadSanitizer allows a thread only 64 locks.
 */
void sen_counter_table_set_fork_lock(struct sen_redis_counter_table *table,
                                     pthread_mutex_t *fork_lock);

/* Finds or creates a counter, and locks its shard. Returns NULL, with no lock held, on failure. */
struct sen_redis_counter *sen_lock_counter(struct sen_redis_counter_table *table,
                                           const sen_token_counter_t *id, uint64_t now_ns);

/* Drops the lease and the requests of every counter, as a forked child must. Keeps last replies. */
void sen_counter_table_drop_leases(struct sen_redis_counter_table *table);

static inline void sen_lock_shard(struct sen_redis_shard *shard)
{
    pthread_mutex_lock(&shard->lock);
    for (pthread_mutex_t *fork_lock; (fork_lock = shard->fork_lock);) {
        pthread_mutex_unlock(&shard->lock);
        pthread_mutex_lock(fork_lock);
        pthread_mutex_unlock(fork_lock);
        pthread_mutex_lock(&shard->lock);
    }
}

static inline void sen_unlock_shard(struct sen_redis_shard *shard)
{
    pthread_mutex_unlock(&shard->lock);
}

static inline uint64_t sen_get_lease_tag(uint64_t serial)
{
    return serial / SEN_REDIS_SHARD_COUNT << SEN_LEASED_BITS;
}

#endif
