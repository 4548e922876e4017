/* The reservation protocol, which tests/model checks under every interleaving. */
#include "core/node/reservation.h"

#define REGISTERED (UINT64_C(1) << 36) /* the nodes count it in permit_reservation_count */
#define SERIAL_INCREMENT (UINT64_C(1) << 37)

/* A batch is at most 1/BATCH_DIVISOR of the remaining permits, so it shrinks near a limit. */
#define BATCH_DIVISOR 64
#define MIN_BATCH_SIZE 16
#define FIRST_BATCH_SIZE 1024

/* The spare concurrency units that are reserved if no rule limits concurrency. */
#define UNLIMITED_SPARE_UNITS 64

/* Updates the nodes' reservation counts for a change of a reservation word. */
static void update_reservation_counts(struct sen_call_path *path, uint64_t before, uint64_t after)
{
    const int32_t permit_delta = ((after & REGISTERED) != 0) - ((before & REGISTERED) != 0);
    const int32_t unit_delta =
        (sen_get_reserved_units(after) != 0) - (sen_get_reserved_units(before) != 0);
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++) {
        struct sen_statistic_node *node = path->nodes[type];
        if (node && permit_delta)
            atomic_fetch_add(&node->permit_reservation_count, permit_delta);
        if (node && unit_delta)
            atomic_fetch_add(&node->concurrency_reservation_count, unit_delta);
    }
}

static void refund_to_bucket(struct sen_call_path *path, uint64_t tick, uint64_t permit_count)
{
    const uint64_t ticks[SEN_NODE_TYPE_COUNT] = { tick, tick, tick, tick };
    sen_nodes_refund_permits(path->nodes, ticks, permit_count);
}

void sen_refund_reserved_permits(struct sen_thread_cache *cache, uint64_t permit_count)
{
    refund_to_bucket(cache->path, sen_load_relaxed(&cache->reservation_tick), permit_count);
}

/* Clears the permits and the `extra_bits` of the reservation word, and refunds the permits. */
static void revoke_permits(struct sen_thread_cache *cache, uint64_t extra_bits)
{
    const uint64_t mask = SEN_RESERVED_PERMITS_MASK | extra_bits;
    uint64_t observed = atomic_load(&cache->reservation);
    while (observed & mask) {
        /* The tick changes only while there are no permits, and new permits change the serial. */
        const uint64_t tick = atomic_load(&cache->reservation_tick);
        const uint64_t cleared = observed & ~mask;
        if (!atomic_compare_exchange_weak(&cache->reservation, &observed, cleared))
            continue;
        if (observed & SEN_RESERVED_PERMITS_MASK)
            refund_to_bucket(cache->path, tick, observed & SEN_RESERVED_PERMITS_MASK);
        update_reservation_counts(cache->path, observed, cleared);
        return;
    }
}

bool sen_revoke_reservation(struct sen_thread_cache *cache)
{
    for (;;) {
        revoke_permits(cache, REGISTERED);

        /* No call can enter without permits, so the number in flight can only fall. */
        uint64_t observed = atomic_load(&cache->reservation);
        if (observed & SEN_RESERVED_PERMITS_MASK)
            continue;
        const uint64_t in_flight_count = sen_cache_count_in_flight(cache);
        const uint64_t spare_units =
            sen_saturating_sub(sen_get_reserved_units(observed), in_flight_count);
        if (spare_units == 0)
            return in_flight_count == 0;
        const uint64_t desired = observed - (spare_units << SEN_RESERVED_UNITS_SHIFT);
        if (atomic_compare_exchange_strong(&cache->reservation, &observed, desired)) {
            sen_nodes_release_concurrency(cache->path->nodes, spare_units);
            update_reservation_counts(cache->path, observed, desired);
            return in_flight_count == 0;
        }
    }
}

bool sen_revoke_path_reservations(struct sen_call_path *path)
{
    bool is_empty = true;
    SEN_FOR_EACH_THREAD_CACHE (cache, path)
        is_empty &= sen_revoke_reservation(cache);
    return is_empty;
}

void sen_revoke_node_reservations(struct sen_statistic_node *node, enum sen_node_type type)
{
    SEN_FOR_EACH_CALL_PATH (path, node, type)
        sen_revoke_path_reservations(path);
}

/* Returns 0 if some node is near its limit. */
static uint64_t compute_max_batch_size(struct sen_call_path *path,
                                       const struct sen_effective_limits *limits, uint64_t now_ns)
{
    uint64_t batch_size = SEN_RESERVED_PERMITS_MASK;
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++) {
        struct sen_statistic_node *node = path->nodes[type];
        if (!node)
            continue;
        if ((uint32_t)sen_get_tick(now_ns) < sen_load_relaxed(&node->exact_until_tick) ||
            limits->permits[type] < (uint64_t)BATCH_DIVISOR * MIN_BATCH_SIZE)
            return 0;
        if (limits->permits[type] == SEN_UNLIMITED)
            continue;
        const sen_token_limit_t limit = sen_make_node_limit(limits->permits[type]);
        const uint64_t usage = sen_limit_get_usage(node->leap_array, &limit, now_ns);
        batch_size = sen_min(batch_size, (limit.capacity - usage) / BATCH_DIVISOR);
    }
    return batch_size < MIN_BATCH_SIZE ? 0 : batch_size;
}

/* Halves batch_size if over half of it is unused, and otherwise doubles it within one tick. */
static uint64_t compute_batch_size(struct sen_thread_cache *cache, uint64_t now_ns)
{
    const uint64_t unused = sen_load_relaxed(&cache->reservation) & SEN_RESERVED_PERMITS_MASK;
    uint64_t batch_size = cache->batch_size;
    if (unused > batch_size / 2)
        batch_size /= 2;
    else if (now_ns < cache->valid_until_ns)
        batch_size *= 2;
    return sen_max(batch_size, FIRST_BATCH_SIZE);
}

/* Fails unless every node charges the batch to the bucket of `now_ns`. */
static bool acquire_batch(struct sen_call_path *path, const struct sen_effective_limits *limits,
                          uint64_t now_ns, uint64_t batch_size)
{
    const struct sen_acquire_request request = { .now_ns = now_ns, .permit_count = batch_size };
    uint64_t ticks[SEN_NODE_TYPE_COUNT];
    if (!sen_nodes_acquire_permits(path->nodes, limits->permits, &request, ticks))
        return false;
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++) {
        if (path->nodes[type] && ticks[type] != sen_get_tick(now_ns)) {
            sen_nodes_refund_permits(path->nodes, ticks, batch_size);
            return false;
        }
    }
    return true;
}

/* Acquires more units if the cache has no spare one, but only from the lower half of a limit. */
static bool acquire_units(struct sen_thread_cache *cache, const struct sen_effective_limits *limits,
                          bool has_concurrency_limit, uint64_t *acquired_units)
{
    const uint64_t in_flight_count = sen_cache_count_in_flight(cache);
    const uint64_t reserved_units = sen_get_reserved_units(atomic_load(&cache->reservation));
    *acquired_units = 0;
    if (reserved_units > in_flight_count)
        return true;

    const uint64_t target_units =
        in_flight_count + in_flight_count / 2 + (has_concurrency_limit ? 1 : UNLIMITED_SPARE_UNITS);
    uint64_t half_limits[SEN_NODE_TYPE_COUNT];
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++)
        half_limits[type] = limits->concurrency[type] / 2;
    *acquired_units = sen_min(target_units, SEN_MAX_RESERVED_UNITS) - reserved_units;
    return *acquired_units > 0 && sen_nodes_acquire_concurrency(cache->path->nodes, half_limits,
                                                                *acquired_units, *acquired_units);
}

bool sen_reserve_permits(struct sen_thread_cache *cache, const struct sen_effective_limits *limits,
                         uint64_t now_ns, uint64_t permit_count, struct sen_check_plan *plan)
{
    struct sen_call_path *path = cache->path;
    const uint64_t batch_size =
        sen_min(compute_max_batch_size(path, limits, now_ns),
                sen_max(compute_batch_size(cache, now_ns), MIN_BATCH_SIZE * permit_count));
    if (batch_size < permit_count)
        return false;
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++)
        plan->has_concurrency_limit |= limits->concurrency[type] != SEN_UNLIMITED;

    uint64_t unit_count;
    if ((plan->has_concurrency_limit && permit_count > 1) ||
        !acquire_units(cache, limits, plan->has_concurrency_limit, &unit_count))
        return false;
    revoke_permits(cache, 0);
    if (!acquire_batch(path, limits, now_ns, batch_size)) {
        sen_nodes_release_concurrency(path->nodes, unit_count);
        return false;
    }

    cache->batch_size = (uint32_t)batch_size;
    atomic_store(&cache->reservation_tick, sen_get_tick(now_ns));

    const uint64_t addend =
        SERIAL_INCREMENT + (unit_count << SEN_RESERVED_UNITS_SHIFT) + batch_size;
    uint64_t observed = atomic_load(&cache->reservation);
    while (!atomic_compare_exchange_weak(&cache->reservation, &observed,
                                         (observed | REGISTERED) + addend)) {
    }
    update_reservation_counts(path, observed, (observed | REGISTERED) + addend);
    return true;
}

uint64_t sen_count_node_passes(struct sen_statistic_node *node, enum sen_node_type type,
                               uint64_t tick)
{
    if (atomic_load(&node->permit_reservation_count) != 0)
        sen_revoke_node_reservations(node, type);
    const sen_token_limit_t limit = sen_make_node_limit(0);
    return sen_leap_array_get_count(node->leap_array, &limit, tick);
}

uint64_t sen_count_unnamed_passes(sen_resource_t *resource, enum sen_node_type type, uint64_t tick)
{
    uint64_t pass_count = sen_count_node_passes(&resource->node, SEN_RESOURCE_NODE, tick);
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE)
        if (sen_is_first_path_of_name(path, type))
            pass_count = sen_saturating_sub(pass_count,
                                            sen_count_node_passes(path->nodes[type], type, tick));
    return pass_count;
}

uint64_t sen_count_path_in_flight(struct sen_call_path *path)
{
    const int32_t pin_count = atomic_load(&path->pin_count);
    uint64_t in_flight_count = pin_count > 0 ? (uint64_t)pin_count : 0;
    SEN_FOR_EACH_THREAD_CACHE (cache, path)
        in_flight_count += sen_cache_count_in_flight(cache);
    return in_flight_count;
}

uint64_t sen_count_presplit_in_flight(sen_resource_t *resource, enum sen_node_type type)
{
    if (sen_load_relaxed(&resource->presplit_done_mask) & 1U << type)
        return 0;
    uint64_t in_flight_count = 0;
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE)
        in_flight_count += path->nodes[type] ? 0 : sen_count_path_in_flight(path);
    if (in_flight_count == 0)
        atomic_fetch_or(&resource->presplit_done_mask, (uint8_t)(1U << type));
    return in_flight_count;
}
