/* A counter's sync with the server: building the script's input, and applying its output. */
#include "base/backoff.h"
#include "cluster/redis/backend.h"

#include <math.h>

#define MAX_REQUESTS_PER_SYNC 256
#define LEASE_GRACE_NS (500 * SEN_NS_PER_MS) /* extra time on the server, to report the usage */
#define BUSY_BLOCK_NS (20 * SEN_NS_PER_MS)

struct sen_counter_sync {
    struct sen_redis_script_call call;
    struct sen_redis_backend *backend;
    struct sen_redis_counter *counter;
    LIST_ENTRY(sen_counter_sync) entry;
    uint64_t sent_ns, target;
    uint64_t capacity, kept, min_lease, needed; /* as in sen_sync_input */
    struct sen_unreported_usage usage;
    size_t request_count;
    struct sent_request {
        struct sen_redis_request *request; /* NULL once it has timed out */
        sen_token_mode_t mode;
        uint64_t permits;
    } requests[]; /* followed by the script's input */
};

static double ns_to_us(uint64_t time_ns)
{
    return (double)time_ns / 1000;
}

static uint64_t us_to_ns(double time_us)
{
    return sen_clamp_to_uint64(time_us * 1000);
}

/* The task calls `done` after it has released its locks. */
static void complete_request(struct sen_redis_backend *backend, struct sen_redis_request *request,
                             sen_token_result_t result)
{
    request->result = result;
    STAILQ_INSERT_TAIL(&backend->completed, request, next);
}

/* Completes the unsent requests that can be answered locally, or can no longer be sent. */
static void answer_unsent_requests(struct sen_redis_backend *backend,
                                   struct sen_redis_counter *counter, uint64_t now_ns)
{
    struct sen_redis_request_list unsent = STAILQ_HEAD_INITIALIZER(unsent);

    STAILQ_CONCAT(&unsent, &counter->requests);
    for (struct sen_redis_request *request; (request = STAILQ_FIRST(&unsent));) {
        STAILQ_REMOVE_HEAD(&unsent, next);
        sen_token_result_t result = SEN_TOKEN_ASK;
        if (request->done)
            result = sen_redis_answer_locally(backend, counter, request, now_ns);
        if (result == SEN_TOKEN_ASK &&
            (now_ns >= request->deadline_ns || !sen_redis_is_reachable(backend, counter, now_ns)))
            result = sen_redis_answer_unavailable(backend, counter, &request->answer, now_ns);
        if (result == SEN_TOKEN_ASK) {
            STAILQ_INSERT_TAIL(&counter->requests, request, next);
            backend->next_timeout_ns = sen_min(backend->next_timeout_ns, request->deadline_ns);
        } else {
            complete_request(backend, request, result);
        }
    }
}

/* Fails the sent requests whose deadline is `cutoff_ns` or earlier. */
static void fail_sent_requests(struct sen_counter_sync *sync, uint64_t cutoff_ns, uint64_t now_ns)
{
    struct sen_redis_backend *backend = sync->backend;

    for (size_t i = 0; i < sync->request_count; i++) {
        struct sen_redis_request *request = sync->requests[i].request;
        if (request && request->deadline_ns > cutoff_ns) {
            backend->next_timeout_ns = sen_min(backend->next_timeout_ns, request->deadline_ns);
        } else if (request) {
            sen_redis_answer_unavailable(backend, sync->counter, &request->answer, now_ns);
            complete_request(backend, request, SEN_TOKEN_UNAVAILABLE);
            sync->requests[i].request = nullptr;
        }
    }
}

static bool is_busy(const struct sen_counter_sync *sync, uint64_t now_ns)
{
    return sen_lease_is_busy(&sync->counter->lease, now_ns) && sync->capacity >= SEN_SMALL_LIMIT;
}

/* Caches a block for an exponentially growing time, but not past the retry delay `wait_us`. */
static void cache_block(struct sen_counter_sync *sync, uint64_t permits, uint64_t max_wait_ns,
                        double wait_us, uint64_t now_ns)
{
    struct sen_redis_counter *counter = sync->counter;
    struct sen_lease_state *lease = &counter->lease;
    const uint64_t min_ns = is_busy(sync, now_ns) ? BUSY_BLOCK_NS : SEN_NS_PER_MS;
    const uint64_t max_ns = sen_lease_is_concurrency(lease) ? 8 * SEN_NS_PER_MS : SEN_NS_PER_SECOND;
    uint64_t wait_ns = us_to_ns(wait_us);

    /* A busy token bucket loses nothing by refilling briefly, which avoids a sync per token. */
    if (is_busy(sync, now_ns) && lease->limit.shape == SEN_SHAPE_BUCKET)
        wait_ns = sen_max(wait_ns, sen_min(BUSY_BLOCK_NS, lease->recovery_ns / 8));
    lease->backoff_ns = sen_double_delay(lease->backoff_ns, min_ns, max_ns);
    sen_store_relaxed(&counter->block_permits, permits);
    sen_store_relaxed(&counter->block_max_wait_ns,
                      lease->limit.shape == SEN_SHAPE_PACER ? max_wait_ns : SEN_NEVER);
    sen_store_relaxed(&counter->block_retry_ns, isinf(wait_us) ? SEN_NEVER : now_ns + wait_ns);
    sen_store_relaxed(&counter->block_until_ns,
                      sync->sent_ns + sen_min(wait_ns, lease->backoff_ns));
}

static void apply_answer(struct sen_counter_sync *sync, const struct sent_request *sent,
                         const struct sen_sync_answer *answer, double server_us, uint64_t now_ns)
{
    struct sen_redis_counter *counter = sync->counter;
    struct sen_lease_state *lease = &counter->lease;
    struct sen_redis_request *request = sent->request;
    const bool is_granted = answer->granted > 0;
    const bool is_taken = sent->permits > 0 && (sent->mode == SEN_TOKEN_CHARGE ||
                                                (sent->mode == SEN_TOKEN_TAKE && is_granted));
    const bool holds_unit = is_taken && sen_lease_is_concurrency(lease);
    const uint64_t receipt =
        sen_clamp_to_uint64(server_us + (is_granted ? round(answer->wait) : 0));

    lease->held_units += holds_unit;
    lease->recorded += holds_unit;
    if (is_granted) {
        lease->backoff_ns = 0;
        sen_store_relaxed(&counter->block_until_ns, 0);
    }
    if (!request) {
        /* The fallback decided this call and reports its own usage, so avoid counting it twice. */
        if (holds_unit) {
            sen_lease_add_permits(counter, 1);
        } else if (is_taken) {
            const uint64_t excess =
                sen_lease_deduct_usage(lease, sent->permits, us_to_ns(server_us));
            if (excess > 0)
                sen_redis_queue_refund(sync->backend, counter, excess, receipt);
        }
        return;
    }
    if (!is_granted && !request->is_exact && sent->permits > 0)
        cache_block(sync, sent->permits, request->max_wait_ns, answer->wait, now_ns);
    request->answer = (sen_token_answer_t){
        .wait_ns = isinf(answer->wait) ? SEN_NEVER : us_to_ns(answer->wait),
        .remaining = sen_clamp_to_uint64(answer->remaining) +
                     (sen_lease_is_concurrency(lease) ? 0 : sync->kept),
        .reset_ns = us_to_ns(answer->reset),
        .receipt = { holds_unit ? (uintptr_t)counter : receipt },
        .members = sync->backend->members.count,
    };
    complete_request(sync->backend, request, is_granted ? SEN_TOKEN_GRANTED : SEN_TOKEN_REFUSED);
}

static void renew_lease(struct sen_counter_sync *sync, const struct sen_sync_output *output,
                        uint64_t now_ns)
{
    struct sen_redis_counter *counter = sync->counter;
    struct sen_lease_state *lease = &counter->lease;
    const bool is_concurrency = sen_lease_is_concurrency(lease);
    const uint64_t added = sen_min(sen_clamp_to_uint64(output->added), SEN_MAX_LEASE_INCREMENT);

    lease->epoch = output->epoch;
    lease->expiry = output->expiry;
    lease->max_lease = sen_clamp_to_uint64(output->max_lease);
    lease->recorded = sync->kept + added;
    lease->held_units += is_concurrency ? added : 0;
    lease->last_reply_ns = now_ns;
    lease->member_count = sync->backend->members.count;
    lease->outage_count = sync->backend->client.outage_count;
    lease->clock_offset_ns = (sen_clamp_to_uint64(output->now) + 1) * 1000 - sync->sent_ns;
    lease->spent = sen_clamp_to_uint64(output->spent);
    lease->spent_until_ns = sync->sent_ns + us_to_ns(output->reset);
    lease->credit = 0;
    if (output->added > 0)
        lease->backoff_ns = 0;
    sen_store_relaxed(&counter->available, sen_clamp_to_uint64(output->available));
    sen_store_relaxed(&counter->reset_ns,
                      is_concurrency ? now_ns + SEN_NS_PER_SECOND : lease->spent_until_ns);

    /* The lease is invalid if the limit is exceeded, or was lowered during the sync. */
    const uint64_t capacity =
        sen_limit_scale(&lease->limit, lease->limit.capacity, lease->member_count);
    const bool is_valid = output->available >= 0 && capacity >= sync->capacity;
    lease->valid_until_ns = is_valid ? sync->sent_ns + sen_lease_get_lifetime_ns(lease) : 0;
    sen_lease_add_permits(counter, added);
    sen_lease_advance(counter, now_ns);
}

/* Returns whether another sync is needed at once. */
static bool apply_output(struct sen_counter_sync *sync, const char *bytes, uint64_t now_ns)
{
    struct sen_redis_counter *counter = sync->counter;
    struct sen_lease_state *lease = &counter->lease;
    struct sen_sync_output output;

    sen_copy_little_endian(&output, bytes, sizeof output);
    renew_lease(sync, &output, now_ns);
    for (size_t i = 0; i < sync->request_count; i++) {
        struct sen_sync_answer answer;
        sen_copy_little_endian(&answer, bytes + sizeof output + i * sizeof answer, sizeof answer);
        apply_answer(sync, &sync->requests[i], &answer, output.now, now_ns);
    }
    if (output.wait > 0)
        cache_block(sync, sync->needed, SEN_NEVER, output.wait, now_ns);
    const uint64_t leased = sen_lease_get_permits(counter);
    if (lease->needed <= sync->needed || lease->needed <= leased)
        lease->needed = 0;

    /* A drained token bucket would have one more token at every sync, so let it refill first. */
    const bool is_drained = output.available < (double)sen_max(1, sync->min_lease);
    if (is_drained && lease->limit.shape == SEN_SHAPE_BUCKET && is_busy(sync, now_ns) &&
        sen_load_relaxed(&counter->block_until_ns) <= now_ns)
        cache_block(sync, 1, SEN_NEVER, 0, now_ns);

    /* Close to the limit, nothing is prefetched, and a released unit returns to the server. */
    const bool can_prefetch = !is_drained && (output.added > 0 || leased >= sync->target);
    const bool keeps_units = sync->target > 0 && lease->max_lease > 0;
    sen_store_relaxed(&counter->low_watermark, can_prefetch ? (leased + 1) / 2 : 0);
    sen_store_relaxed(&counter->high_watermark, keeps_units ? UINT64_MAX : 0);
    return lease->needed > 0 ||
           (sen_lease_is_concurrency(lease) && sync->needed == 0 && leased > 0 && !keeps_units);
}

/* The script may or may not have run. In both cases, the server's record of the lease expires. */
static void apply_failure(struct sen_counter_sync *sync, uint64_t now_ns)
{
    struct sen_lease_state *lease = &sync->counter->lease;

    lease->recorded = 0;
    sen_lease_restore_usage(lease, &sync->usage, now_ns);
    if (sync->call.is_rejected)
        lease->down_until_ns = sync->backend->counter_down_until_ns = now_ns + SEN_NS_PER_SECOND;
    fail_sent_requests(sync, SEN_NEVER, now_ns);
}

static void on_reply(struct sen_redis_script_call *call, const char *output)
{
    struct sen_counter_sync *sync = sen_container_of(call, struct sen_counter_sync, call);
    struct sen_redis_backend *backend = sync->backend;
    struct sen_redis_counter *counter = sync->counter;
    const struct sen_lease_state *lease = &counter->lease;

    sen_lock_shard(counter->shard);
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    sen_lease_advance(counter, now_ns);
    if (!output)
        apply_failure(sync, now_ns);
    counter->is_queued = output && apply_output(sync, output, now_ns);
    answer_unsent_requests(backend, counter, now_ns);

    const bool needs_sync = counter->is_queued || !STAILQ_EMPTY(&counter->requests);
    counter->is_syncing = counter->is_queued = false;
    if (needs_sync)
        sen_redis_queue_sync(backend, counter);
    if (counter->is_named || lease->recorded || lease->held_units || lease->usage.count ||
        lease->last_no_wait_ns)
        sen_redis_activate_counter(backend, counter, now_ns);
    sen_unlock_shard(counter->shard);
    LIST_REMOVE(sync, entry);
    free(sync);
}

/* Before the first reply the clock offset is unknown, so the result is relative to `now_ns`. */
static double to_server_us(const struct sen_lease_state *lease, uint64_t time_ns, uint64_t now_ns)
{
    const uint64_t server_us = (time_ns + lease->clock_offset_ns) / 1000;
    return lease->last_reply_ns ? (double)server_us
                                : -ns_to_us(sen_saturating_sub(now_ns, time_ns));
}

/* Trims the lease to its target, moves the usage into `sync`, and describes the next lease. */
static struct sen_sync_input plan_lease(struct sen_counter_sync *sync,
                                        const sen_token_limit_t *limit)
{
    struct sen_redis_counter *counter = sync->counter;
    struct sen_lease_state *lease = &counter->lease;
    const uint32_t member_count = sync->backend->members.count;
    const bool is_stopping = sync->backend->is_stopping;
    const uint64_t now_ns = sync->sent_ns;

    sync->capacity = sen_limit_scale(limit, limit->capacity, member_count);
    sync->target = is_stopping ? 0 : sen_lease_get_target(counter, member_count, now_ns);
    sen_lease_trim(counter, sen_min(sync->target, lease->max_lease), now_ns);
    if (!is_stopping) {
        sync->needed = lease->needed;
        sync->kept = sen_lease_is_concurrency(lease) ? lease->held_units : lease->baseline;
    }
    sync->min_lease = sen_lease_get_minimum(lease, sync->capacity);
    sync->usage = lease->usage;
    lease->usage.count = 0;

    const bool may_be_lost = lease->outage_count != sync->backend->client.outage_count &&
                             lease->spent_until_ns > now_ns && limit->shape != SEN_SHAPE_PACER;
    const uint64_t spent_ns =
        limit->shape == SEN_SHAPE_WINDOW
            ? lease->spent_until_ns - lease->recovery_ns + limit->period_ns / 2
            : lease->last_reply_ns;
    return (struct sen_sync_input){
        .period = ns_to_us(limit->period_ns),
        .buckets = limit->buckets,
        .capacity = (double)sync->capacity,
        .refill = limit->shape == SEN_SHAPE_PACER
                      ? limit->rate * (limit->per_member ? member_count : 1)
                      : (double)sen_limit_scale(limit, limit->refill, member_count),
        .member_count = member_count,
        .lifetime = ns_to_us(sen_lease_get_lifetime_ns(lease) + LEASE_GRACE_NS),
        .epoch = lease->epoch,
        .expiry = lease->expiry,
        .recorded = (double)lease->recorded,
        .kept = (double)sync->kept,
        .requested = (double)sen_saturating_sub(sync->target, lease->baseline),
        .min_lease = (double)sync->min_lease,
        .needed = (double)sync->needed,
        .last_spent = may_be_lost ? (double)lease->spent : 0,
        .last_spent_at = to_server_us(lease, spent_ns, now_ns),
        .slice_count = (double)sync->usage.count,
    };
}

/* Moves the counter's first request_count requests into `sync`, and fills in its script call. */
static void build_call(struct sen_counter_sync *sync, const sen_token_limit_t *limit)
{
    struct sen_redis_counter *counter = sync->counter;
    struct sen_sync_input *input = (void *)&sync->requests[sync->request_count];
    struct sen_sync_usage *usage = (void *)(input + 1);

    *input = plan_lease(sync, limit);
    for (size_t i = 0; i < sync->usage.count; i++, usage++) {
        usage->time = to_server_us(&counter->lease, sync->usage.slices[i].time_ns, sync->sent_ns);
        usage->permits = (double)sync->usage.slices[i].permits;
    }
    struct sen_sync_request *encoded = (void *)usage;
    for (size_t i = 0; i < sync->request_count; i++, encoded++) {
        struct sen_redis_request *request = STAILQ_FIRST(&counter->requests);
        STAILQ_REMOVE_HEAD(&counter->requests, next);
        sync->requests[i] = (struct sent_request){ request, request->mode, request->permits };
        encoded->mode = request->mode;
        encoded->permits = (double)request->permits;
        encoded->argument = request->mode == SEN_TOKEN_REFUND ? (double)request->receipt
                                                              : ns_to_us(request->max_wait_ns);
    }
    const int script_id = counter->lease.is_quota ? SEN_SCRIPT_QUOTA : (int)limit->shape;
    sync->call = (struct sen_redis_script_call){
        .script = &sync->backend->scripts[script_id],
        .key = counter->key,
        .key_length = counter->key_length,
        .hash_slot = counter->hash_slot,
        .input = input,
        .input_size = (size_t)((char *)encoded - (char *)input),
        .output_size =
            sizeof(struct sen_sync_output) + sync->request_count * sizeof(struct sen_sync_answer),
        .on_reply = on_reply,
    };
    sen_copy_little_endian(input, input, sync->call.input_size);
}

/* Returns NULL if the server is unreachable or memory ran out. */
static struct sen_counter_sync *create_sync(struct sen_redis_backend *backend,
                                            struct sen_redis_counter *counter, uint64_t now_ns)
{
    sen_lease_advance(counter, now_ns);
    answer_unsent_requests(backend, counter, now_ns);
    if (!sen_redis_is_reachable(backend, counter, now_ns))
        return nullptr;

    /* A script call has one limit, so requests with another limit wait for the next sync. */
    const struct sen_redis_request *request = STAILQ_FIRST(&counter->requests);
    const sen_token_limit_t limit = request ? request->limit : counter->lease.limit;
    size_t count = 0;
    for (; request && count < MAX_REQUESTS_PER_SYNC && sen_limits_equal(&request->limit, &limit);
         request = STAILQ_NEXT(request, next))
        count++;
    struct sen_counter_sync *sync = malloc(
        sizeof *sync + count * (sizeof(struct sent_request) + sizeof(struct sen_sync_request)) +
        sizeof(struct sen_sync_input) + SEN_MAX_USAGE_SLICES * sizeof(struct sen_sync_usage));
    if (!sync) {
        counter->lease.down_until_ns = now_ns + 10 * SEN_NS_PER_MS;
        answer_unsent_requests(backend, counter, now_ns);
        return nullptr;
    }

    *sync = (struct sen_counter_sync){
        .backend = backend, .counter = counter, .sent_ns = now_ns, .request_count = count
    };
    build_call(sync, &limit);
    counter->is_syncing = true;
    LIST_INSERT_HEAD(&backend->syncs, sync, entry);
    backend->next_timeout_ns =
        sen_min(backend->next_timeout_ns, now_ns + backend->client.timeout_ns);
    return sync;
}

bool sen_redis_start_syncs(struct sen_redis_backend *backend)
{
    struct sen_counter_queue queue = STAILQ_HEAD_INITIALIZER(queue);

    sen_redis_move_queue(backend, &queue, &backend->queue);
    for (struct sen_redis_counter *counter = STAILQ_FIRST(&queue), *next; counter; counter = next) {
        sen_lock_shard(counter->shard);
        next = STAILQ_NEXT(counter, queue_entry);
        const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
        struct sen_counter_sync *sync = create_sync(backend, counter, now_ns);
        if (!sync)
            sen_redis_activate_counter(backend, counter, now_ns);
        counter->is_queued = false;
        sen_unlock_shard(counter->shard);
        if (sync)
            sen_redis_server_send(sen_redis_get_slot_owner(&backend->client, sync->call.hash_slot),
                                  &sync->call);
    }
    return !STAILQ_EMPTY(&queue);
}

void sen_redis_expire_requests(struct sen_redis_backend *backend, uint64_t now_ns)
{
    if (now_ns < backend->next_timeout_ns)
        return;
    /* A request that is queued behind a sync from now on has no earlier deadline than this. */
    backend->next_timeout_ns =
        LIST_EMPTY(&backend->syncs) ? SEN_NEVER : now_ns + backend->client.timeout_ns;
    for (struct sen_counter_sync *sync = LIST_FIRST(&backend->syncs); sync;
         sync = LIST_NEXT(sync, entry)) {
        sen_lock_shard(sync->counter->shard);
        fail_sent_requests(sync, now_ns, now_ns);
        now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
        sen_lease_advance(sync->counter, now_ns);
        answer_unsent_requests(backend, sync->counter, now_ns);
        sen_unlock_shard(sync->counter->shard);
    }
}
