/*
 * Success counters: words in the thread caches in which a slot counts successful exits without
 * writing to a shared cache line. A word holds a sequence number (high 32 bits), which identifies
 * the period being counted, and a count (low 32 bits).
 */
#ifndef SEN_CORE_NODE_SUCCESS_COUNTER_H
#define SEN_CORE_NODE_SUCCESS_COUNTER_H

#include "core/node/resource.h"
#include "core/node/thread_cache.h"

/* For the cache's own thread. A new `sequence` restarts the count. Returns false on overflow. */
SEN_INLINE bool sen_increment_success_counter(_Atomic uint64_t *counter, uint32_t sequence)
{
    uint64_t word = sen_load_relaxed(counter);
    if (word >> 32 != sequence)
        word = (uint64_t)sequence << 32;
    if ((uint32_t)word == UINT32_MAX)
        return false;
    sen_store_relaxed(counter, word + 1);
    return true;
}

/* In a read section: sums counter `index` of all caches. It may take the registry lock. */
uint64_t sen_sum_success_counters(sen_resource_t *resource, size_t index, uint32_t sequence);

/* Under the registry lock: moves the counts of `cache` to `resource`. False if memory ran out. */
bool sen_move_success_counters(sen_resource_t *resource, struct sen_thread_cache *cache);

#endif
