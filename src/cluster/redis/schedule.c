/* Deciding when a counter syncs: at once for a request, and periodically for its lease. */
#include "cluster/redis/backend.h"

#define MIN_REVIEW_INTERVAL_NS (10 * SEN_NS_PER_MS)
#define MAX_PREFETCHED_LEASES 1000 /* over all members; each costs two syncs a second */

static void wake_task(struct sen_redis_backend *backend)
{
    if (!backend->is_running && backend->task)
        sen_task_wake(backend->task);
}

void sen_redis_queue_sync(struct sen_redis_backend *backend, struct sen_redis_counter *counter)
{
    const bool was_queued = counter->is_queued;

    /* A counter that is syncing joins the queue when its reply arrives. */
    counter->is_queued = true;
    if (was_queued || counter->is_syncing)
        return;
    pthread_mutex_lock(&backend->queue_lock);
    const bool was_empty = STAILQ_EMPTY(&backend->queue);
    STAILQ_INSERT_TAIL(&backend->queue, counter, queue_entry);
    pthread_mutex_unlock(&backend->queue_lock);
    if (was_empty)
        wake_task(backend);
}

void sen_redis_move_queue(struct sen_redis_backend *backend, struct sen_counter_queue *destination,
                          struct sen_counter_queue *source)
{
    pthread_mutex_lock(&backend->queue_lock);
    STAILQ_CONCAT(destination, source);
    pthread_mutex_unlock(&backend->queue_lock);
}

void sen_redis_queue_refund(struct sen_redis_backend *backend, struct sen_redis_counter *counter,
                            uint64_t permits, uint64_t receipt)
{
    /* If this fails, the permits stay taken, which cannot exceed the limit. */
    struct sen_redis_request *request = malloc(sizeof *request);

    if (!request)
        return;
    *request = (struct sen_redis_request){
        .limit = counter->lease.limit,
        .mode = SEN_TOKEN_REFUND,
        .permits = permits,
        .receipt = receipt,
        .deadline_ns = SEN_NEVER,
    };
    sen_store_relaxed(&counter->block_until_ns, 0);
    STAILQ_INSERT_TAIL(&counter->requests, request, next);
    sen_redis_queue_sync(backend, counter);
}

/* Lowers next_review_ns to `time_ns`, and returns whether that changed it. */
static bool schedule_review(struct sen_redis_backend *backend, uint64_t time_ns)
{
    for (uint64_t observed = backend->next_review_ns; time_ns < observed;)
        if (atomic_compare_exchange_weak(&backend->next_review_ns, &observed, time_ns))
            return true;
    return false;
}

void sen_redis_activate_counter(struct sen_redis_backend *backend,
                                struct sen_redis_counter *counter, uint64_t now_ns)
{
    const uint64_t review_ns = now_ns + sen_lease_get_period_ns(&counter->lease);

    if (counter->is_active && counter->next_review_ns <= review_ns)
        return;
    if (!counter->is_active)
        LIST_INSERT_HEAD(&counter->shard->active_list, counter, active_entry);
    counter->is_active = true;
    counter->next_review_ns = review_ns;
    if (schedule_review(backend, review_ns))
        wake_task(backend);
}

/* A limit that recovers slowly is polled, so that a fallback starts from a recent count. */
static bool is_polled(const struct sen_redis_counter *counter, uint64_t now_ns)
{
    return counter->is_named && counter->lease.recovery_ns > 2 * SEN_NS_PER_SECOND &&
           now_ns < counter->lease.last_call_ns + counter->lease.recovery_ns;
}

static bool needs_sync(struct sen_redis_backend *backend, struct sen_redis_counter *counter,
                       uint64_t now_ns)
{
    const struct sen_lease_state *lease = &counter->lease;
    const uint64_t reply_age_ns = sen_saturating_sub(now_ns, lease->last_reply_ns);
    const uint64_t leased = sen_lease_get_permits(counter);

    if (lease->usage.count > 0)
        return true;
    if (backend->is_stopping)
        return lease->recorded > 0;
    const uint64_t target = sen_lease_get_target(counter, backend->members.count, now_ns);
    if (leased > sen_min(lease->max_lease, target) ||
        lease->recorded != (sen_lease_is_concurrency(lease) ? lease->held_units : leased))
        return true;
    if (lease->recorded > 0 || sen_lease_keeps_prefetched(counter, now_ns))
        return reply_age_ns >= sen_min(SEN_NS_PER_SECOND, sen_lease_get_lifetime_ns(lease) / 2);
    return is_polled(counter, now_ns) && (reply_age_ns >= backend->client.heartbeat_interval_ns ||
                                          lease->outage_count != backend->client.outage_count);
}

static void review_counter(struct sen_redis_backend *backend, struct sen_redis_counter *counter,
                           uint64_t now_ns)
{
    const struct sen_lease_state *lease = &counter->lease;

    sen_lease_advance(counter, now_ns);
    if (!counter->is_syncing && sen_redis_is_reachable(backend, counter, now_ns) &&
        needs_sync(backend, counter, now_ns))
        sen_redis_queue_sync(backend, counter);

    counter->is_active = lease->usage.count > 0 || lease->recorded > 0 || lease->held_units > 0 ||
                         sen_lease_keeps_prefetched(counter, now_ns) || is_polled(counter, now_ns);
    counter->next_review_ns =
        counter->is_active ? now_ns + sen_lease_get_period_ns(lease) : SEN_NEVER;
    if (!counter->is_active)
        LIST_REMOVE(counter, active_entry);
}

void sen_redis_review_counters(struct sen_redis_backend *backend)
{
    uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    uint64_t next_review_ns = SEN_NEVER;

    if (now_ns < backend->next_review_ns && !backend->is_stopping)
        return;
    backend->next_review_ns = SEN_NEVER;
    for (size_t i = 0; i < SEN_REDIS_SHARD_COUNT; i++) {
        struct sen_redis_shard *shard = &backend->counters.shards[i];
        sen_lock_shard(shard);
        now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
        for (struct sen_redis_counter *counter = LIST_FIRST(&shard->active_list), *next; counter;
             counter = next) {
            next = LIST_NEXT(counter, active_entry);
            if (counter->next_review_ns <= now_ns || backend->is_stopping)
                review_counter(backend, counter, now_ns);
            next_review_ns = sen_min(next_review_ns, counter->next_review_ns);
        }
        sen_unlock_shard(shard);
    }
    schedule_review(backend, sen_max(next_review_ns, now_ns + MIN_REVIEW_INTERVAL_NS));
}

static void prefetch_counter(struct sen_redis_backend *backend, const sen_token_request_t *request)
{
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    struct sen_redis_counter *counter =
        sen_lock_counter(&backend->counters, &request->counter, now_ns);

    if (!counter)
        return;
    sen_lease_set_limit(counter, request, now_ns);
    counter->lease.expected_ns = now_ns;
    sen_redis_activate_counter(backend, counter, now_ns);
    sen_redis_queue_sync(backend, counter);
    sen_unlock_shard(counter->shard);
}

/* Without a prefetched lease, the first no_wait call on a counter would be blocked. */
void sen_redis_prefetch(void *self, const sen_token_request_t *requests, size_t count)
{
    struct sen_redis_backend *backend = self;
    const uint32_t member_count = sen_redis_get_member_count(backend);
    size_t lease_budget = MAX_PREFETCHED_LEASES / member_count;

    for (size_t i = 0; i < SEN_REDIS_SHARD_COUNT; i++) {
        struct sen_redis_shard *shard = &backend->counters.shards[i];
        sen_lock_shard(shard);
        for (struct sen_redis_counter *counter = LIST_FIRST(&shard->active_list); counter;
             counter = LIST_NEXT(counter, active_entry))
            counter->lease.expected_ns = 0;
        sen_unlock_shard(shard);
    }
    for (size_t i = 0; i < count && lease_budget > 0; i++) {
        if (sen_limit_is_large(&requests[i].limit, member_count)) {
            prefetch_counter(backend, &requests[i]);
            lease_budget--;
        }
    }
}
