/* Answering a no_wait request that the lease cannot serve. */
#include "cluster/redis/backend.h"

#define MIN_REPLY_AGE_FOR_CREDIT_NS (10 * SEN_NS_PER_SECOND)

/* Queue positions cannot be leased, so the call is paced at this process's share of the rate. */
static sen_token_result_t pace_locally(struct sen_redis_backend *backend,
                                       struct sen_redis_counter *counter,
                                       struct sen_redis_request *request, uint64_t now_ns)
{
    struct sen_lease_state *lease = &counter->lease;
    const sen_token_limit_t *limit = &request->limit;
    const double share_count = limit->per_member ? 1 : sen_redis_get_share_count(&backend->members);
    const double spacing_ns = (double)limit->period_ns * share_count / limit->rate;
    const uint64_t delay_ns = sen_clamp_to_uint64(spacing_ns * (double)request->permits);
    const uint64_t due_ns = lease->last_due_ns ? lease->last_due_ns + delay_ns : 0;

    request->answer.wait_ns = sen_saturating_sub(due_ns, now_ns);
    if (request->answer.wait_ns > request->max_wait_ns) {
        request->answer.wait_ns -= request->max_wait_ns;
        return SEN_TOKEN_REFUSED;
    }
    if (request->mode != SEN_TOKEN_PEEK) {
        lease->last_due_ns = sen_max(due_ns, now_ns);
        sen_lease_record_usage(lease, request->permits, now_ns);
        sen_redis_activate_counter(backend, counter, now_ns);
    }
    return sen_lease_grant(counter, 0, &request->answer, now_ns);
}

/* With the `credit` option, calls may take 1% of a capacity of 100 or more before a reply. */
static bool has_credit(struct sen_redis_backend *backend, struct sen_redis_counter *counter,
                       uint64_t permits, uint64_t now_ns)
{
    const struct sen_lease_state *lease = &counter->lease;
    const uint32_t member_count = sen_redis_get_member_count(backend);
    const uint64_t capacity = sen_limit_scale(&lease->limit, lease->limit.capacity, member_count);

    /* However old the last reply is, its count is valid until reset_ns. */
    if (now_ns < sen_load_relaxed(&counter->reset_ns) &&
        lease->credit + permits > sen_load_relaxed(&counter->available))
        return false;
    return backend->allows_credit &&
           (!lease->last_reply_ns || now_ns > lease->last_reply_ns + MIN_REPLY_AGE_FOR_CREDIT_NS) &&
           lease->credit + permits <= capacity / sen_max(SEN_SMALL_LIMIT, member_count);
}

/* Counts `cost` in this process, to be reported by the next sync. */
static void take_on_credit(struct sen_lease_state *lease, uint64_t cost, uint64_t now_ns)
{
    if (sen_lease_is_concurrency(lease))
        lease->held_units++;
    else
        sen_lease_record_usage(lease, cost, now_ns);
    lease->credit += cost;
}

/* Estimates `remaining` from the last reply or, once that has reset, from the whole `capacity`. */
static sen_token_result_t grant_with_estimate(struct sen_redis_counter *counter, uint64_t capacity,
                                              sen_token_answer_t *answer, uint64_t now_ns)
{
    sen_lease_grant(counter, sen_lease_get_permits(counter), answer, now_ns);
    if (answer->reset_ns == 0)
        answer->remaining = sen_saturating_sub(capacity, counter->lease.held_units);
    if (!sen_lease_is_concurrency(&counter->lease))
        answer->remaining = sen_saturating_sub(answer->remaining, counter->lease.credit);
    return SEN_TOKEN_GRANTED;
}

sen_token_result_t sen_redis_answer_nonblocking(struct sen_redis_backend *backend,
                                                struct sen_redis_counter *counter,
                                                struct sen_redis_request *request, uint64_t now_ns)
{
    struct sen_lease_state *lease = &counter->lease;
    const sen_token_limit_t *limit = &request->limit;
    const uint64_t cost = sen_limit_get_cost(limit, request->permits);
    const uint64_t capacity =
        sen_limit_scale(limit, limit->capacity, sen_redis_get_member_count(backend));

    if (request->permits == 0)
        return grant_with_estimate(counter, capacity, &request->answer, now_ns);
    if (request->mode == SEN_TOKEN_CHARGE) {
        take_on_credit(lease, cost, now_ns);
        if (now_ns > lease->last_reply_ns + sen_lease_get_period_ns(lease) ||
            capacity < SEN_SMALL_LIMIT)
            sen_redis_queue_sync(backend, counter);
        sen_redis_activate_counter(backend, counter, now_ns);
        return grant_with_estimate(counter, capacity, &request->answer, now_ns);
    }
    if (limit->shape == SEN_SHAPE_PACER ? limit->rate <= 0 : request->permits > capacity) {
        request->answer.wait_ns = SEN_NEVER;
        return SEN_TOKEN_REFUSED;
    }
    if (limit->shape == SEN_SHAPE_PACER)
        return pace_locally(backend, counter, request, now_ns);

    lease->last_no_wait_ns = now_ns;
    sen_lease_record_miss(lease, request->permits, now_ns);
    if (!has_credit(backend, counter, request->permits, now_ns)) {
        lease->needed = sen_max(lease->needed, sen_min(request->permits, SEN_MAX_LEASE_INCREMENT));
        sen_redis_queue_sync(backend, counter);
        return SEN_TOKEN_ASK;
    }
    /* A peek starts no sync: the reply could arrive before the take, and end the credit. */
    if (request->mode != SEN_TOKEN_PEEK) {
        take_on_credit(lease, cost, now_ns);
        sen_redis_queue_sync(backend, counter);
    }
    sen_redis_activate_counter(backend, counter, now_ns);
    return grant_with_estimate(counter, capacity, &request->answer, now_ns);
}
