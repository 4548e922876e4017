/* The call path: answering from the lease, and queueing the requests that need the server. */
#include "cluster/redis/backend.h"

#define MAX_CLOCK_LAG_NS (12 * SEN_NS_PER_MS)

static inline void mark_accessed(struct sen_redis_counter *counter, bool no_wait)
{
    const unsigned flags = SEN_ACCESSED | (no_wait ? SEN_ACCESSED_NO_WAIT : 0);
    if ((sen_load_relaxed(&counter->access_flags) & flags) != flags)
        atomic_fetch_or_explicit(&counter->access_flags, flags, memory_order_relaxed);
}

/* The outcome of acquire_leased. */
struct lease_result {
    uint64_t remaining; /* in the lease; for a peek, as if it had taken */
    bool needs_sync;    /* this call crossed the low watermark, which only one call does */
};

/*
 * Takes or peeks at `permits`, if the lease has them and still belongs to `serial`. Lock-free.
 * The acquire pairs with sen_redis_release: a call sees the writes of its unit's previous holder.
 */
SEN_INLINE bool acquire_leased(struct sen_redis_counter *counter, uint64_t serial,
                               const sen_token_limit_t *limit, sen_token_mode_t mode,
                               uint64_t permits, struct lease_result *result)
{
    const uint64_t cost = sen_limit_get_cost(limit, permits);
    const uint64_t taken = mode == SEN_TOKEN_PEEK ? 0 : cost;
    const uint64_t tag = sen_get_lease_tag(serial);
    uint64_t observed = sen_load_relaxed(&counter->leased);

    do {
        if ((observed & ~SEN_MAX_LEASED) != tag || observed - tag < permits)
            return false;
    } while (taken > 0 &&
             !atomic_compare_exchange_weak_explicit(&counter->leased, &observed, observed - taken,
                                                    memory_order_acquire, memory_order_relaxed));
    const uint64_t watermark = sen_load_relaxed(&counter->low_watermark);
    result->remaining = observed - tag - cost;
    result->needs_sync = observed - tag - taken < watermark && observed - tag >= watermark;
    return true;
}

static inline bool matches_cached_block(struct sen_redis_counter *counter, uint64_t permits,
                                        uint64_t max_wait_ns)
{
    const uint64_t block_permits = sen_load_relaxed(&counter->block_permits);

    /* A call for more than the capacity needs a different answer: that no retry can succeed. */
    return (permits == block_permits ||
            (permits > block_permits && permits <= sen_load_relaxed(&counter->capacity))) &&
           max_wait_ns <= sen_load_relaxed(&counter->block_max_wait_ns);
}

static inline sen_token_result_t answer_cached_block(struct sen_redis_counter *counter,
                                                     sen_token_answer_t *answer, uint64_t now_ns)
{
    const uint64_t retry_ns = sen_load_relaxed(&counter->block_retry_ns);

    answer->wait_ns =
        retry_ns == SEN_NEVER ? SEN_NEVER : sen_max(1, sen_saturating_sub(retry_ns, now_ns));
    answer->remaining = sen_load_relaxed(&counter->available);
    answer->reset_ns = sen_saturating_sub(sen_load_relaxed(&counter->reset_ns), now_ns);
    return SEN_TOKEN_REFUSED;
}

sen_token_result_t sen_redis_answer_unavailable(struct sen_redis_backend *backend,
                                                struct sen_redis_counter *counter,
                                                sen_token_answer_t *answer, uint64_t now_ns)
{
    *answer = (sen_token_answer_t){
        .remaining = counter ? sen_load_relaxed(&counter->available) : 0,
        .reset_ns = counter ? sen_saturating_sub(sen_load_relaxed(&counter->reset_ns), now_ns) : 0,
        .members = sen_redis_get_share_count(&backend->members),
        .rank = backend->members.rank,
        /* A new value after each reply makes the next fallback start from that reply. */
        .outage = counter ? counter->lease.last_reply_ns : 0,
    };
    return SEN_TOKEN_UNAVAILABLE;
}

sen_token_result_t sen_redis_answer_locally(struct sen_redis_backend *backend,
                                            struct sen_redis_counter *counter,
                                            struct sen_redis_request *request, uint64_t now_ns)
{
    struct lease_result result;

    request->answer.members = sen_redis_get_member_count(backend);
    if (!request->is_exact && now_ns < sen_load_relaxed(&counter->usable_until_ns) &&
        acquire_leased(counter, sen_load_relaxed(&counter->serial), &request->limit, request->mode,
                       request->permits, &result)) {
        if (result.needs_sync)
            sen_redis_queue_sync(backend, counter);
        return sen_lease_grant(counter, result.remaining, &request->answer, now_ns);
    }
    if (!sen_redis_is_reachable(backend, counter, now_ns))
        return sen_redis_answer_unavailable(backend, counter, &request->answer, now_ns);
    if (!request->is_exact && now_ns < sen_load_relaxed(&counter->block_until_ns) &&
        matches_cached_block(counter, request->permits, request->max_wait_ns))
        return answer_cached_block(counter, &request->answer, now_ns);
    return SEN_TOKEN_ASK;
}

static void apply_refund_or_report(struct sen_redis_backend *backend,
                                   struct sen_redis_counter *counter,
                                   const sen_token_request_t *request, uint64_t now_ns)
{
    /* A concurrency unit that the fallback granted is never released here, so it is not counted. */
    if (sen_lease_is_concurrency(&counter->lease))
        return;
    if (request->mode == SEN_TOKEN_REPORT) {
        sen_lease_record_usage(&counter->lease, request->n, now_ns);
        sen_redis_activate_counter(backend, counter, now_ns);
    } else if (request->receipt[1] == SEN_RECEIPT_LEASED) {
        sen_lease_refund(counter, request->n);
    } else if (sen_redis_is_reachable(backend, counter, now_ns)) {
        sen_redis_queue_refund(backend, counter, request->n, request->receipt[0]);
    }
}

static struct sen_redis_request copy_request(const sen_token_request_t *request)
{
    return (struct sen_redis_request){
        .limit = request->limit,
        .mode = request->mode,
        .is_exact = request->wall_ns || request->mode == SEN_TOKEN_CHARGE,
        .permits = request->n,
        .max_wait_ns = request->max_wait_ns,
    };
}

static sen_token_result_t decide_locked(struct sen_redis_backend *backend,
                                        struct sen_redis_counter *counter,
                                        const sen_token_request_t *request,
                                        sen_token_answer_t *answer)
{
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);

    sen_lease_set_limit(counter, request, now_ns);
    sen_lease_advance(counter, now_ns);
    if (request->mode == SEN_TOKEN_REFUND || request->mode == SEN_TOKEN_REPORT) {
        apply_refund_or_report(backend, counter, request, now_ns);
        return SEN_TOKEN_GRANTED;
    }

    struct sen_redis_request copy = copy_request(request);
    sen_token_result_t result = sen_redis_answer_locally(backend, counter, &copy, now_ns);
    if (result == SEN_TOKEN_ASK && request->no_wait)
        result = sen_redis_answer_nonblocking(backend, counter, &copy, now_ns);
    else if (result != SEN_TOKEN_ASK && request->n > 0 && !copy.is_exact)
        mark_accessed(counter, request->no_wait);
    /* An active counter gets a lease as soon as the server recovers. */
    if (result == SEN_TOKEN_UNAVAILABLE && request->no_wait)
        sen_redis_activate_counter(backend, counter, now_ns);
    *answer = copy.answer;
    /* The engine's fallback uses this answer if the engine's own timeout expires first. */
    if (result == SEN_TOKEN_ASK)
        sen_redis_answer_unavailable(backend, counter, answer, now_ns);
    return result;
}

/* `*now_ns` comes from the engine and may lag, so close to `deadline_ns` this reads it again. */
static inline bool is_before(const struct sen_redis_backend *backend, uint64_t *now_ns,
                             uint64_t deadline_ns)
{
    if (backend->has_custom_clock ||
        (*now_ns + MAX_CLOCK_LAG_NS >= deadline_ns && *now_ns < deadline_ns))
        *now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    return *now_ns < deadline_ns;
}

/* Answers from the lease or the cached block without a lock, or returns SEN_TOKEN_ASK. */
static inline sen_token_result_t decide_lock_free(struct sen_redis_backend *backend,
                                                  struct sen_redis_counter *counter,
                                                  uint64_t serial,
                                                  const sen_token_request_t *request,
                                                  sen_token_answer_t *answer, bool *needs_sync)
{
    uint64_t now_ns = request->now_ns;
    struct lease_result result;

    if (request->mode > SEN_TOKEN_TAKE || request->n == 0 || request->wall_ns ||
        sen_load_relaxed(&counter->serial) != serial ||
        sen_load_relaxed(&counter->capacity) != request->limit.capacity)
        return SEN_TOKEN_ASK;
    if (request->limit.per_member)
        answer->members = sen_redis_get_member_count(backend);
    if (is_before(backend, &now_ns, sen_load_relaxed(&counter->usable_until_ns)) &&
        acquire_leased(counter, serial, &request->limit, request->mode, request->n, &result)) {
        mark_accessed(counter, request->no_wait);
        *needs_sync = result.needs_sync;
        return sen_lease_grant(counter, result.remaining, answer, now_ns);
    }
    if (!matches_cached_block(counter, request->n, request->max_wait_ns) ||
        !is_before(backend, &now_ns, sen_load_relaxed(&counter->block_until_ns)))
        return SEN_TOKEN_ASK;
    mark_accessed(counter, request->no_wait);
    return answer_cached_block(counter, answer, now_ns);
}

static struct sen_redis_counter *to_counter(uint64_t address)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): memos and receipts are integers
    return (struct sen_redis_counter *)(uintptr_t)address;
}

/* All values of a name share one memo, so only a counter without a value can use it. */
static uint64_t *get_memo(const sen_token_request_t *request)
{
    return request->counter.value.data ? nullptr : request->counter.memo;
}

static void lock_and_queue_sync(struct sen_redis_backend *backend,
                                struct sen_redis_counter *counter)
{
    sen_lock_shard(counter->shard);
    sen_redis_queue_sync(backend, counter);
    sen_unlock_shard(counter->shard);
}

SEN_NOINLINE static sen_token_result_t decide_by_key(struct sen_redis_backend *backend,
                                                     const sen_token_request_t *request,
                                                     sen_token_answer_t *answer)
{
    uint64_t *memo = get_memo(request);
    const uint64_t now_ns =
        backend->has_custom_clock ? sen_read_clock_ns(CLOCK_MONOTONIC) : request->now_ns;
    struct sen_redis_counter *counter =
        sen_lock_counter(&backend->counters, &request->counter, now_ns);
    bool needs_sync = false;

    if (!counter)
        return sen_redis_answer_unavailable(backend, nullptr, answer, now_ns);
    const uint64_t serial = sen_load_relaxed(&counter->serial);
    if (memo) {
        /* Serials are unique, so a memo with words from two writers matches no counter. */
        __atomic_store_n(&memo[1], serial, __ATOMIC_RELAXED);
        __atomic_store_n(&memo[0], (uintptr_t)counter, __ATOMIC_RELEASE);
    }
    sen_token_result_t result =
        decide_lock_free(backend, counter, serial, request, answer, &needs_sync);
    if (result == SEN_TOKEN_ASK)
        result = decide_locked(backend, counter, request, answer);
    if (needs_sync)
        sen_redis_queue_sync(backend, counter);
    sen_unlock_shard(counter->shard);
    return result;
}

sen_token_result_t sen_redis_decide(void *self, const sen_token_request_t *request,
                                    sen_token_answer_t *answer)
{
    const uint64_t *memo = get_memo(request);
    struct sen_redis_counter *counter =
        memo ? to_counter(__atomic_load_n(&memo[0], __ATOMIC_ACQUIRE)) : nullptr;
    sen_token_result_t result = SEN_TOKEN_ASK;
    bool needs_sync = false;

    if (counter)
        result = decide_lock_free(self, counter, __atomic_load_n(&memo[1], __ATOMIC_RELAXED),
                                  request, answer, &needs_sync);
    if (needs_sync)
        lock_and_queue_sync(self, counter);
    return result == SEN_TOKEN_ASK ? decide_by_key(self, request, answer) : result;
}

void sen_redis_ask(void *self, const sen_token_request_t *request, sen_token_done_t *done,
                   void *user)
{
    struct sen_redis_backend *backend = self;
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    struct sen_redis_request *copy = malloc(sizeof *copy);
    struct sen_redis_counter *counter =
        sen_lock_counter(&backend->counters, &request->counter, now_ns);
    const bool is_queued = copy && counter && sen_redis_is_reachable(backend, counter, now_ns);
    sen_token_answer_t answer;

    if (is_queued) {
        *copy = copy_request(request);
        copy->deadline_ns = now_ns + backend->client.timeout_ns;
        copy->done = done;
        copy->user = user;
        sen_lease_set_limit(counter, request, now_ns);
        if (!copy->is_exact)
            sen_lease_record_miss(&counter->lease, request->n, now_ns);
        STAILQ_INSERT_TAIL(&counter->requests, copy, next);
        sen_redis_queue_sync(backend, counter);
    } else {
        sen_redis_answer_unavailable(backend, counter, &answer, now_ns);
        free(copy);
    }
    if (counter)
        sen_unlock_shard(counter->shard);
    if (!is_queued)
        done(user, SEN_TOKEN_UNAVAILABLE, &answer);
}

void sen_redis_release(void *self, uint64_t receipt)
{
    /* A counter that holds a concurrency unit is never reused. */
    struct sen_redis_counter *counter = to_counter(receipt);
    const uint64_t leased = atomic_fetch_add_explicit(&counter->leased, 1, memory_order_release);

    if ((leased & SEN_MAX_LEASED) >= sen_load_relaxed(&counter->high_watermark))
        lock_and_queue_sync(self, counter);
}
