/*
 * A thread cache holds one thread's counters for one busy call path, the cached result of the slot
 * chain, and a reservation.
 *
 * A reservation is a batch of permits and a few concurrency units that have already been acquired
 * from every node of the path. While it lasts, a call costs one compare-and-swap on the thread's
 * own cache line. Any thread can revoke the unused part by swapping the same word, so an idle or
 * stalled thread withholds nothing from the others.
 */
#ifndef SEN_CORE_NODE_THREAD_CACHE_H
#define SEN_CORE_NODE_THREAD_CACHE_H

#include "base/epoch.h"
#include "core/node/call_path.h"

/* The reservation word: serial number (27 bits), registered (1), units (12), permits (24). */
#define SEN_RESERVED_PERMITS_MASK UINT64_C(0xffffff)
#define SEN_RESERVED_UNITS_SHIFT 24
#define SEN_MAX_RESERVED_UNITS UINT64_C(0xfff)

#define SEN_SUCCESS_COUNTER_COUNT 4

/* Bit `i` represents the slot at index `i` of the chain. */
typedef uint16_t sen_slot_mask_t;

/* Which ends of a call a rule needs timed by the precise clock. */
enum sen_timing { SEN_TIME_START = 1, SEN_TIME_END = 2 };

/* The result of running the whole chain, which applies while the cache is valid. */
struct sen_check_plan {
    sen_slot_mask_t per_call_slots; /* the slots that must still check every call */
    uint8_t timing;
    bool has_cached_block : 1;
    bool has_concurrency_limit : 1; /* the reservation then covers only calls of one permit */
};

/* A rule that blocked the last call, before any other stateful rule was checked. */
struct sen_cached_block {
    enum : uint8_t {
        SEN_WHILE_NODE_IS_FULL,    /* `node` has no permits left of `capacity` */
        SEN_WHILE_LIMITER_IS_FULL, /* the cache's single_limiter has none */
        SEN_UNTIL_DEADLINE         /* until SEN_DEADLINE_MARGIN_NS before `deadline_ns` */
    } condition;
    const struct sen_resolved_rule *rule;
    struct sen_statistic_node *node;
    uint64_t capacity;
    uint64_t deadline_ns;
    double threshold;
    const char *detail; /* a static string for listeners */
    sen_verdict_t verdict;
};

/*
 * Other threads write only `reservation` and `foreign_exit_count`. A call that the reservation
 * covers touches only the first cache line.
 */
struct sen_thread_cache {
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t reservation;
    uint64_t valid_until_ns;
    uint32_t version; /* of sen_get_cache_version */
    struct sen_check_plan plan;
    _Atomic uint32_t entry_count;        /* entries on the reservation, less this thread's exits */
    _Atomic uint32_t foreign_exit_count; /* their exits on other threads */
    struct sen_thread_record *thread;
    struct sen_counters counters;

    _Atomic uint64_t success_counters[SEN_SUCCESS_COUNTER_COUNT]; /* see success_counter.h */

    _Atomic uint64_t reservation_tick; /* the bucket that the permits were acquired from */
    uint32_t batch_size;               /* of the last reservation */
    uint32_t rule_set_generation;
    struct sen_call_path *path;
    struct sen_thread_state *thread_state;
    _Atomic(struct sen_shared_counters *) shared_counters; /* may be NULL */
    union {
        struct {
            struct sen_thread_cache *next, *previous; /* in the thread state's list */
        };
        struct sen_retired_object retired;
    };

    /* These point into a slot chain, so use them only while the cache is valid. */
    const struct sen_rule_limiter *single_limiter; /* set if nothing else must check every call */
    struct sen_cached_block cached_block;
};

/* Iterates the thread caches of `path`, in a read section or under the registry lock. */
#define SEN_FOR_EACH_THREAD_CACHE(cache, path)                                                     \
    for (size_t next_index = 0; next_index != SIZE_MAX; next_index = SIZE_MAX)                     \
        for (struct sen_thread_cache * (cache);                                                    \
             ((cache) = sen_per_thread_array_next(&(path)->thread_caches, &next_index));)

/* Returns NULL if `thread` is NULL or has no cache for `path`. */
SEN_INLINE struct sen_thread_cache *sen_get_thread_cache(struct sen_call_path *path,
                                                         const struct sen_thread_record *thread)
{
    return thread ? sen_per_thread_array_get(&path->thread_caches, thread->index) : nullptr;
}

/* Foreign exits are read first: they only grow, so a concurrent exit can only raise the result. */
SEN_INLINE uint32_t sen_cache_count_in_flight(struct sen_thread_cache *cache)
{
    const uint32_t foreign_exit_count = sen_load_acquire(&cache->foreign_exit_count);
    return sen_load_acquire(&cache->entry_count) - foreign_exit_count;
}

SEN_INLINE uint64_t sen_get_reserved_units(uint64_t reservation)
{
    return reservation >> SEN_RESERVED_UNITS_SHIFT & SEN_MAX_RESERVED_UNITS;
}

/* The functions below are for the cache's own thread. */

SEN_INLINE bool sen_cache_is_valid(const struct sen_thread_cache *cache, uint64_t now_ns,
                                   uint32_t version)
{
    return now_ns < cache->valid_until_ns && version == cache->version;
}

/* Returns whether `reservation`, read from a valid cache, suffices for one more call. */
SEN_INLINE bool sen_reservation_covers(struct sen_thread_cache *cache, uint64_t reservation,
                                       uint64_t permit_count)
{
    return (reservation & SEN_RESERVED_PERMITS_MASK) >= permit_count &&
           sen_cache_count_in_flight(cache) < sen_get_reserved_units(reservation) &&
           (permit_count == 1 || !cache->plan.has_concurrency_limit);
}

/* Ends a call on the reservation. Another thread may free `cache` as soon as this has stored. */
SEN_INLINE void sen_cache_release_unit(struct sen_thread_cache *cache)
{
    sen_store_release(&cache->entry_count, sen_load_relaxed(&cache->entry_count) - 1);
}

/*
 * Admits a call that `reservation` covers. Returns false if that has been revoked since it was
 * read. The call is counted before the swap, so a later revocation leaves the call its unit.
 */
SEN_INLINE bool sen_cache_try_acquire(struct sen_thread_cache *cache, uint64_t reservation,
                                      uint64_t permit_count)
{
    sen_store_relaxed(&cache->entry_count, sen_load_relaxed(&cache->entry_count) + 1);
    if (sen_likely(atomic_compare_exchange_strong(&cache->reservation, &reservation,
                                                  reservation - permit_count)))
        return true;
    sen_cache_release_unit(cache);
    return false;
}

#endif
