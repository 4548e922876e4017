/*
 * A counter's lease: accounting for the permits taken from it, and sizing the next one by demand.
 *
 * Threads: the caller holds the lock of the counter's shard.
 */
#ifndef SEN_CLUSTER_REDIS_LEASE_H
#define SEN_CLUSTER_REDIS_LEASE_H

#include "cluster/redis/counter.h"

/* A capacity under this is leased only for no_wait calls, and gives no credit. */
#define SEN_SMALL_LIMIT 100

/* The most that one sync adds to a lease, so that the count cannot overflow into the tag. */
#define SEN_MAX_LEASE_INCREMENT (SEN_MAX_LEASED / 4)

/* In receipt[1]: the permits were leased, so receipt[0] is a counter and not a server time. */
#define SEN_RECEIPT_LEASED 1

static inline bool sen_lease_is_concurrency(const struct sen_lease_state *lease)
{
    return lease->limit.shape == SEN_SHAPE_CONCURRENCY;
}

static inline uint64_t sen_lease_get_permits(struct sen_redis_counter *counter)
{
    return sen_load_relaxed(&counter->leased) & SEN_MAX_LEASED;
}

/* Returns how long a lease may be used, from the time of its request. */
static inline uint64_t sen_lease_get_lifetime_ns(const struct sen_lease_state *lease)
{
    return sen_lease_is_concurrency(lease) ? 3 * SEN_NS_PER_SECOND : SEN_NS_PER_SECOND;
}

/* Fills in `answer` for a grant that leaves `permits` in the lease. Needs no lock. */
static inline sen_token_result_t sen_lease_grant(struct sen_redis_counter *counter,
                                                 uint64_t permits, sen_token_answer_t *answer,
                                                 uint64_t now_ns)
{
    answer->remaining = sen_load_relaxed(&counter->available) + permits;
    answer->reset_ns = sen_saturating_sub(sen_load_relaxed(&counter->reset_ns), now_ns);
    answer->receipt[0] = (uintptr_t)counter;
    answer->receipt[1] = SEN_RECEIPT_LEASED;
    return SEN_TOKEN_GRANTED;
}

/* Returns what taking `permits` subtracts from a lease: a call holds one concurrency unit. */
static inline uint64_t sen_limit_get_cost(const sen_token_limit_t *limit, uint64_t permits)
{
    return limit->shape == SEN_SHAPE_CONCURRENCY ? permits > 0 : permits;
}

/* Returns the total over all members of `amount`, which is the capacity or refill of `limit`. */
uint64_t sen_limit_scale(const sen_token_limit_t *limit, uint64_t amount, uint32_t member_count);

/* Returns whether a member's share is so large, and recovers so fast, that a lease may sit idle. */
bool sen_limit_is_large(const sen_token_limit_t *limit, uint32_t member_count);

bool sen_limits_equal(const sen_token_limit_t *a, const sen_token_limit_t *b);

/* If the limit has changed, drops the cached block and a lease that may exceed the new limit. */
void sen_lease_set_limit(struct sen_redis_counter *counter, const sen_token_request_t *request,
                         uint64_t now_ns);

/* Returns the interval between the syncs of a lease that is in use. */
uint64_t sen_lease_get_period_ns(const struct sen_lease_state *lease);

/* Updates the usage and the demand, and makes the lease usable until the end of the bucket. */
void sen_lease_advance(struct sen_redis_counter *counter, uint64_t now_ns);

void sen_lease_add_permits(struct sen_redis_counter *counter, uint64_t permits);
void sen_lease_trim(struct sen_redis_counter *counter, uint64_t max_permits, uint64_t now_ns);

/* Returns to the lease permits that were just taken from it, unless they have been reported. */
void sen_lease_refund(struct sen_redis_counter *counter, uint64_t permits);

/* Records the use of permits that no lease covered. */
void sen_lease_record_usage(struct sen_lease_state *lease, uint64_t permits, uint64_t now_ns);

/* Puts back `sent`, which may not have reached the server. */
void sen_lease_restore_usage(struct sen_lease_state *lease, const struct sen_unreported_usage *sent,
                             uint64_t now_ns);

/* Deducts from the usage `permits` that the server counted at `server_ns`. Returns the excess. */
uint64_t sen_lease_deduct_usage(struct sen_lease_state *lease, uint64_t permits,
                                uint64_t server_ns);

/* Records a call that the lease could not serve. Several misses in a row make the lease busy. */
void sen_lease_record_miss(struct sen_lease_state *lease, uint64_t permits, uint64_t now_ns);
bool sen_lease_is_busy(const struct sen_lease_state *lease, uint64_t now_ns);

/* Returns whether no_wait calls are recent or expected, so that permits should stay prefetched. */
bool sen_lease_keeps_prefetched(const struct sen_redis_counter *counter, uint64_t now_ns);

/* Returns the lease size that the demand justifies. */
uint64_t sen_lease_get_target(struct sen_redis_counter *counter, uint32_t member_count,
                              uint64_t now_ns);

/* Returns a lease size that is allowed even close to the limit, because it will soon be used. */
uint64_t sen_lease_get_minimum(const struct sen_lease_state *lease, uint64_t capacity);

#endif
