/* Summing success counters, and keeping those of thread caches that close. */
#include "core/node/success_counter.h"

/* For each index, the resource keeps the newest sequence number (key) and its count (value). */
bool sen_move_success_counters(sen_resource_t *resource, struct sen_thread_cache *cache)
{
    for (size_t index = 0; index < SEN_SUCCESS_COUNTER_COUNT; index++) {
        const uint64_t word = sen_load_relaxed(&cache->success_counters[index]);
        if (word == 0)
            continue;
        if (!sen_load_relaxed(&resource->success_counters))
            sen_store_release(&resource->success_counters,
                              calloc(SEN_SUCCESS_COUNTER_COUNT, sizeof(sen_atomic_pair_t)));
        sen_atomic_pair_t *totals = sen_load_relaxed(&resource->success_counters);
        if (!totals)
            return false;

        atomic_fetch_add(&resource->registry->success_counter_moves, 1);
        const sen_atomic_pair_t total = sen_pair_load(&totals[index]);
        const int32_t age =
            total.key ? (int32_t)((uint32_t)total.key - (uint32_t)(word >> 32)) : -1;
        if (age <= 0)
            sen_pair_store(&totals[index], word >> 32, (age ? 0 : total.value) + (uint32_t)word);
        sen_store_release(&cache->success_counters[index], 0);
        atomic_fetch_add(&resource->registry->success_counter_moves, 1);
    }
    return true;
}

static uint64_t sum_counters(sen_resource_t *resource, size_t index, uint32_t sequence)
{
    uint64_t sum = 0;
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE) {
        SEN_FOR_EACH_THREAD_CACHE (cache, path) {
            const uint64_t word = sen_load_acquire(&cache->success_counters[index]);
            sum += word >> 32 == sequence ? (uint32_t)word : 0;
        }
    }
    const sen_atomic_pair_t *totals = sen_load_acquire(&resource->success_counters);
    const sen_atomic_pair_t total = totals ? sen_pair_load(&totals[index]) : (sen_atomic_pair_t){};
    return sum + (total.key == sequence ? total.value : 0);
}

/* A seqlock read: a count that moves concurrently could be summed twice. */
uint64_t sen_sum_success_counters(sen_resource_t *resource, size_t index, uint32_t sequence)
{
    struct sen_node_registry *registry = resource->registry;
    const uint32_t move_count = atomic_load(&registry->success_counter_moves);
    uint64_t sum = sum_counters(resource, index, sequence);
    if (move_count % 2 == 0 && move_count == atomic_load(&registry->success_counter_moves))
        return sum;
    pthread_mutex_lock(&registry->lock);
    sum = sum_counters(resource, index, sequence);
    pthread_mutex_unlock(&registry->lock);
    return sum;
}
