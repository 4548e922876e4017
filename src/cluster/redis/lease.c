/* The accounting and sizing of a lease. */
#include "cluster/redis/lease.h"

#define IDLE_NS (100 * SEN_NS_PER_MS)
#define BUSY_MISS_COUNT 4
#define MIN_TARGET 4
#define NAMED_PREFETCH_NS (600 * SEN_NS_PER_SECOND)
#define VALUE_PREFETCH_NS (10 * SEN_NS_PER_SECOND)

/* One server holds a counter for all members, so above 1,000 members each syncs less often. */
static uint64_t scale_interval(const struct sen_lease_state *lease, uint64_t interval_ns)
{
    return interval_ns * sen_min(sen_max(lease->member_count, 1000), 4000) / 1000;
}

uint64_t sen_lease_get_period_ns(const struct sen_lease_state *lease)
{
    const uint64_t period_ns = sen_min(lease->recovery_ns / 10, IDLE_NS);
    return scale_interval(lease, sen_max(10 * SEN_NS_PER_MS, period_ns));
}

static uint64_t compute_recovery_ns(const sen_token_limit_t *limit)
{
    if (limit->shape == SEN_SHAPE_WINDOW)
        return sen_clamp_to_uint64((double)limit->period_ns * limit->buckets);
    if (limit->shape == SEN_SHAPE_BUCKET || limit->shape == SEN_SHAPE_BURST)
        return sen_clamp_to_uint64((double)limit->period_ns * (double)limit->capacity /
                                   (double)sen_max(1, limit->refill));
    return SEN_NS_PER_SECOND;
}

/* Returns the earliest local time at which the server can leave the window bucket of `time_ns`. */
static uint64_t get_bucket_end_ns(const struct sen_lease_state *lease, uint64_t time_ns)
{
    const uint64_t period_ns = lease->limit.period_ns;

    if (lease->limit.shape != SEN_SHAPE_WINDOW)
        return SEN_NEVER;
    return time_ns + period_ns - (time_ns + lease->clock_offset_ns) % period_ns;
}

static void remove_oldest_slice(struct sen_unreported_usage *usage)
{
    memmove(usage->slices, usage->slices + 1, --usage->count * sizeof *usage->slices);
}

/* Counting a permit later than it was spent is always safe, so slices merge into later ones. */
static void add_usage(struct sen_lease_state *lease, uint64_t permits, uint64_t time_ns,
                      uint64_t slice_ns)
{
    struct sen_unreported_usage *usage = &lease->usage;
    const uint64_t last_ns = usage->count ? usage->slices[usage->count - 1].time_ns : 0;

    time_ns = sen_max(time_ns, last_ns);
    if (!usage->count || (last_ns + lease->clock_offset_ns) / slice_ns !=
                             (time_ns + lease->clock_offset_ns) / slice_ns) {
        if (usage->count == SEN_MAX_USAGE_SLICES) {
            if (usage->slices[0].time_ns + lease->recovery_ns > time_ns)
                usage->slices[1].permits += usage->slices[0].permits;
            remove_oldest_slice(usage);
        }
        usage->slices[usage->count++].permits = 0;
    }
    struct sen_usage_slice *newest = &usage->slices[usage->count - 1];
    newest->time_ns = time_ns;
    newest->permits = sen_min(newest->permits + permits, UINT64_MAX / 8);
}

static uint64_t get_slice_ns(const struct sen_lease_state *lease)
{
    return lease->limit.shape == SEN_SHAPE_WINDOW ? lease->limit.period_ns
                                                  : sen_lease_get_period_ns(lease);
}

void sen_lease_record_usage(struct sen_lease_state *lease, uint64_t permits, uint64_t now_ns)
{
    /* Widen the slices to cover recovery_ns. The buckets of a short window stay separate. */
    const uint64_t slice_ns = get_slice_ns(lease);
    add_usage(lease, permits, now_ns,
              slice_ns * (1 + lease->recovery_ns / slice_ns / SEN_MAX_USAGE_SLICES));
}

void sen_lease_restore_usage(struct sen_lease_state *lease, const struct sen_unreported_usage *sent,
                             uint64_t now_ns)
{
    const struct sen_unreported_usage newer = lease->usage;

    lease->usage = *sent;
    for (size_t i = 0; i < newer.count; i++)
        add_usage(lease, newer.slices[i].permits, sen_min(newer.slices[i].time_ns, now_ns),
                  get_slice_ns(lease));
}

uint64_t sen_lease_deduct_usage(struct sen_lease_state *lease, uint64_t permits, uint64_t server_ns)
{
    struct sen_usage_slice *oldest = &lease->usage.slices[0];
    const uint64_t period_ns = lease->limit.period_ns;

    while (permits > 0 && lease->usage.count > 0) {
        /* A permit of a later bucket would leave the window too early. */
        if (lease->limit.shape == SEN_SHAPE_WINDOW &&
            (oldest->time_ns + lease->clock_offset_ns) / period_ns > server_ns / period_ns)
            break;
        const uint64_t deducted = sen_min(permits, oldest->permits);
        permits -= deducted;
        oldest->permits -= deducted;
        if (oldest->permits == 0)
            remove_oldest_slice(&lease->usage);
    }
    return permits;
}

/* Returns the new value of `reset_ns` after `permits` were spent at `time_ns`. */
static uint64_t extend_reset(const struct sen_lease_state *lease, uint64_t reset_ns,
                             uint64_t permits, uint64_t time_ns)
{
    const sen_token_limit_t *limit = &lease->limit;

    if (limit->shape == SEN_SHAPE_WINDOW)
        return sen_max(reset_ns,
                       get_bucket_end_ns(lease, time_ns) + lease->recovery_ns - limit->period_ns);
    if (limit->shape == SEN_SHAPE_BURST)
        return reset_ns > time_ns ? reset_ns : time_ns + limit->period_ns;
    const double fraction = (double)permits / (double)sen_max(1, limit->capacity);
    const uint64_t refill_ns = sen_clamp_to_uint64(fraction * (double)lease->recovery_ns);
    return sen_min(sen_max(reset_ns, time_ns) + refill_ns, time_ns + lease->recovery_ns);
}

void sen_lease_add_permits(struct sen_redis_counter *counter, uint64_t permits)
{
    counter->lease.baseline += permits;
    sen_fetch_add_relaxed(&counter->leased, permits);
}

void sen_lease_trim(struct sen_redis_counter *counter, uint64_t max_permits, uint64_t now_ns)
{
    struct sen_lease_state *lease = &counter->lease;
    uint64_t observed = sen_load_relaxed(&counter->leased);
    uint64_t surplus;

    do
        surplus = sen_saturating_sub(observed & SEN_MAX_LEASED, max_permits);
    while (surplus > 0 &&
           !atomic_compare_exchange_weak(&counter->leased, &observed, observed - surplus));
    const uint64_t used = sen_saturating_sub(lease->baseline, observed & SEN_MAX_LEASED);
    lease->baseline = (observed & SEN_MAX_LEASED) - surplus;
    lease->held_units = sen_saturating_sub(lease->held_units, surplus);
    if (used == 0 || sen_lease_is_concurrency(lease))
        return;

    /* All of `used` was taken before usable_until_ns, and therefore in one bucket. */
    const uint64_t time_ns = sen_min(now_ns, sen_load_relaxed(&counter->usable_until_ns) - 1);
    add_usage(lease, used, time_ns, get_slice_ns(lease));
    lease->demand += used;
    sen_store_relaxed(&counter->reset_ns,
                      extend_reset(lease, sen_load_relaxed(&counter->reset_ns), used, time_ns));
}

void sen_lease_refund(struct sen_redis_counter *counter, uint64_t permits)
{
    struct sen_unreported_usage *usage = &counter->lease.usage;

    if (!usage->count)
        return;
    struct sen_usage_slice *newest = &usage->slices[usage->count - 1];
    permits = sen_min(permits, newest->permits);
    newest->permits -= permits;
    usage->count -= newest->permits == 0;
    /* Credit was never part of the lease. */
    const uint64_t credit = sen_min(permits, counter->lease.credit);
    counter->lease.credit -= credit;
    sen_lease_add_permits(counter, permits - credit);
}

void sen_lease_advance(struct sen_redis_counter *counter, uint64_t now_ns)
{
    struct sen_lease_state *lease = &counter->lease;
    const bool is_valid = now_ns < lease->valid_until_ns;
    const unsigned access_flags =
        sen_load_relaxed(&counter->access_flags) ? atomic_exchange(&counter->access_flags, 0) : 0;

    sen_lease_trim(counter, is_valid ? SEN_MAX_LEASED : 0, now_ns);
    sen_store_relaxed(&counter->usable_until_ns,
                      is_valid ? sen_min(lease->valid_until_ns, get_bucket_end_ns(lease, now_ns))
                               : 0);

    if (access_flags)
        lease->last_call_ns = now_ns;
    if (access_flags & SEN_ACCESSED_NO_WAIT)
        lease->last_no_wait_ns = now_ns;
    if (now_ns >= lease->period_start_ns + sen_lease_get_period_ns(lease)) {
        const bool is_idle = now_ns > lease->last_call_ns + scale_interval(lease, IDLE_NS);
        lease->previous_demand = is_idle ? 0 : sen_max(lease->demand, lease->previous_demand / 2);
        lease->miss_count = is_idle ? 0 : lease->miss_count;
        lease->demand = 0;
        lease->period_start_ns = now_ns;
    }
}

uint64_t sen_limit_scale(const sen_token_limit_t *limit, uint64_t amount, uint32_t member_count)
{
    if (!limit->per_member)
        return amount;
    return sen_min(sen_clamp_to_uint64((double)amount * member_count), UINT64_C(1) << 50);
}

bool sen_limits_equal(const sen_token_limit_t *a, const sen_token_limit_t *b)
{
    return a->capacity == b->capacity && a->refill == b->refill && a->rate == b->rate &&
           a->period_ns == b->period_ns && a->per_member == b->per_member;
}

bool sen_limit_is_large(const sen_token_limit_t *limit, uint32_t member_count)
{
    return limit->shape != SEN_SHAPE_PACER && compute_recovery_ns(limit) <= 2 * SEN_NS_PER_SECOND &&
           sen_limit_scale(limit, limit->capacity, member_count) >=
               SEN_SMALL_LIMIT * sen_max(1, member_count);
}

/* Returns whether `limit` is large, and at least twice the permits in use at the last reply. */
static bool has_headroom(struct sen_redis_counter *counter, const sen_token_limit_t *limit)
{
    const struct sen_lease_state *lease = &counter->lease;
    const uint64_t old_capacity =
        sen_limit_scale(&lease->limit, lease->limit.capacity, lease->member_count);

    return sen_limit_is_large(limit, lease->member_count) &&
           sen_saturating_sub(old_capacity, sen_load_relaxed(&counter->available)) <=
               sen_limit_scale(limit, limit->capacity, lease->member_count) / 2;
}

void sen_lease_set_limit(struct sen_redis_counter *counter, const sen_token_request_t *request,
                         uint64_t now_ns)
{
    const sen_token_limit_t *limit = &request->limit;
    struct sen_lease_state *lease = &counter->lease;

    if (lease->recovery_ns && sen_limits_equal(&lease->limit, limit))
        return;
    if (limit->capacity < lease->limit.capacity && !has_headroom(counter, limit)) {
        sen_lease_trim(counter, 0, now_ns);
        lease->valid_until_ns = 0;
    }
    /* Permits that were in use at the last reply stay in use under the new limit. */
    const uint64_t available = sen_load_relaxed(&counter->available);
    if (lease->last_reply_ns)
        sen_store_relaxed(&counter->available,
                          sen_saturating_sub(available + limit->capacity, lease->limit.capacity));
    lease->limit = *limit;
    lease->is_quota = request->wall_ns && limit->shape == SEN_SHAPE_WINDOW && limit->buckets == 1;
    lease->recovery_ns = sen_max(1, compute_recovery_ns(limit));
    sen_store_relaxed(&counter->block_until_ns, 0);
    sen_store_relaxed(&counter->capacity, limit->capacity);
}

void sen_lease_record_miss(struct sen_lease_state *lease, uint64_t permits, uint64_t now_ns)
{
    lease->miss_count += lease->miss_count < BUSY_MISS_COUNT;
    lease->demand = sen_min(lease->demand + permits, SEN_MAX_LEASED);
    lease->last_call_ns = now_ns;
}

bool sen_lease_is_busy(const struct sen_lease_state *lease, uint64_t now_ns)
{
    return lease->miss_count >= BUSY_MISS_COUNT &&
           now_ns <= lease->last_call_ns + scale_interval(lease, IDLE_NS);
}

bool sen_lease_keeps_prefetched(const struct sen_redis_counter *counter, uint64_t now_ns)
{
    const struct sen_lease_state *lease = &counter->lease;
    const uint64_t no_wait_ns = lease->last_no_wait_ns;

    if (lease->expected_ns && (no_wait_ns || now_ns < lease->expected_ns + NAMED_PREFETCH_NS))
        return true;
    return no_wait_ns && !lease->is_quota && lease->limit.shape != SEN_SHAPE_PACER &&
           now_ns < no_wait_ns + (counter->is_named ? NAMED_PREFETCH_NS : VALUE_PREFETCH_NS);
}

uint64_t sen_lease_get_target(struct sen_redis_counter *counter, uint32_t member_count,
                              uint64_t now_ns)
{
    const struct sen_lease_state *lease = &counter->lease;
    const uint64_t capacity = sen_limit_scale(&lease->limit, lease->limit.capacity, member_count);
    const bool is_concurrency = sen_lease_is_concurrency(lease);
    const uint64_t in_flight =
        sen_saturating_sub(lease->held_units, sen_lease_get_permits(counter));
    uint64_t target = is_concurrency ? sen_max(MIN_TARGET, in_flight)
                                     : 2 * sen_max(lease->demand, lease->previous_demand);

    if (sen_lease_keeps_prefetched(counter, now_ns)) {
        /* An empty lease blocks a no_wait call, so the lease must cover a burst. Before the first
         * such call, a member prefetches only 1% of its share. */
        const uint64_t share = capacity / member_count;
        target = sen_max(target, lease->last_no_wait_ns ? sen_max(MIN_TARGET, share / 32)
                                                        : share / SEN_SMALL_LIMIT);
    } else if (!sen_lease_is_busy(lease, now_ns) || lease->limit.shape == SEN_SHAPE_PACER ||
               (!is_concurrency && capacity < SEN_SMALL_LIMIT)) {
        target = 0;
    }
    return sen_min(target, SEN_MAX_LEASE_INCREMENT);
}

uint64_t sen_lease_get_minimum(const struct sen_lease_state *lease, uint64_t capacity)
{
    const uint64_t demand = sen_max(lease->demand, lease->previous_demand);

    if (sen_lease_is_concurrency(lease) || capacity < SEN_SMALL_LIMIT)
        return 0;
    /* A token bucket allows more, because it soon refills for the other members. */
    if (lease->limit.shape == SEN_SHAPE_BUCKET)
        return sen_min(demand, capacity / 8);
    return sen_min(demand / 8, capacity / SEN_SMALL_LIMIT);
}
