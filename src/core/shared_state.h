/* The statistics and controls that an engine shares with other processes. */
#ifndef SEN_CORE_SHARED_STATE_H
#define SEN_CORE_SHARED_STATE_H

#include "core/engine_impl.h"

#include <sentinel/stats.h>

/* These numbers are stored in the shared-memory file. */
enum sen_control_kind { SEN_CONTROL_ENGINE, SEN_CONTROL_SWITCH, SEN_CONTROL_BREAKER };

/* Something that an operator can set at run time. A `position` of 0 is the default. */
struct sen_control {
    enum sen_control_kind kind;
    const char *name;  /* the switch's key, or the breaker's resource */
    size_t index;      /* of the breaker */
    uint32_t position; /* 1 for a disabled engine; a sen_switch_t; 1 + a forced breaker's state */
};

struct sen_shared_state;

struct sen_shared_state_ops {
    /* In a read section. Never returns NULL. Each stripe has its own counters. */
    struct sen_shared_counters *(*get_counters)(struct sen_shared_state *shared,
                                                struct sen_call_path *path, unsigned stripe);
    /* As sen_stats_each, over all processes. */
    int (*list_stats)(struct sen_shared_state *shared, sen_scope_t scope, const char *resource,
                      void (*visit)(void *user, const sen_stats_row_t *row), void *user);
    /* Replaces this process's totals in `stats` with those of all processes. */
    void (*sum_engine_stats)(struct sen_shared_state *shared, sen_engine_stats_t *stats);
    /* Shares a control that has already been applied in this process. */
    int (*publish_control)(struct sen_shared_state *shared, const struct sen_control *control,
                           sen_error_t *error);
    /* Outside a read section: calls sen_apply_control for each published control. */
    void (*apply_controls)(struct sen_shared_state *shared);
};

struct sen_shared_state {
    const struct sen_shared_state_ops *ops;
    const _Atomic uint64_t *controls_version; /* grows when any process publishes a control */
    _Atomic uint64_t applied_version;
};

/* `shared` must last until the engine is freed. */
static inline void sen_attach_shared_state(sen_engine_t *engine, struct sen_shared_state *shared)
{
    sen_store_relaxed(&shared->applied_version, UINT64_MAX);
    sen_store_release(&engine->shared_state, shared);
    atomic_fetch_or(&engine->slow_path_flags, SEN_HAS_SHARED_STATE);
}

/* A load changes cache_version, and may create a breaker that was forced before it existed. */
SEN_INLINE void sen_sync_controls(sen_engine_t *engine)
{
    struct sen_shared_state *shared = sen_load_acquire(&engine->shared_state);
    if (!shared)
        return;
    const uint64_t version = sen_load_acquire(shared->controls_version) << 32 |
                             sen_load_acquire(&engine->nodes.cache_version);
    if (sen_unlikely(version != sen_load_acquire(&shared->applied_version))) {
        shared->ops->apply_controls(shared);
        sen_store_release(&shared->applied_version, version);
    }
}

static inline int sen_publish_control(sen_engine_t *engine, struct sen_control control,
                                      sen_error_t *error)
{
    struct sen_shared_state *shared = sen_load_acquire(&engine->shared_state);
    return shared ? shared->ops->publish_control(shared, &control, error) : 0;
}

/* In a read section. `cache` is that of `thread`; either may be NULL. */
SEN_INLINE struct sen_shared_counters *
sen_get_shared_counters(struct sen_shared_state *shared, struct sen_call_path *path,
                        struct sen_thread_cache *cache, const struct sen_thread_record *thread)
{
    struct sen_shared_counters *counters =
        cache ? sen_load_relaxed(&cache->shared_counters) : nullptr;
    if (sen_likely(counters))
        return counters;
    counters =
        shared->ops->get_counters(shared, path, thread ? thread->index % SEN_SHARED_STRIPES : 0);
    if (cache)
        sen_store_relaxed(&cache->shared_counters, counters);
    return counters;
}

SEN_INLINE void sen_count_shared_entry(struct sen_shared_counters *shared,
                                       struct sen_entry_impl *entry, sen_verdict_t verdict,
                                       uint64_t permit_count)
{
    if (verdict == SEN_PASS) {
        if (sen_unlikely(permit_count != 1))
            sen_fetch_add_relaxed(&shared->in_flight_adjustment, (permit_count - 1) << 32);
        entry->flags |= SEN_ENTRY_SHARED_COUNTERS;
        entry->shared_counters = shared;
    }
    sen_count_verdict(&shared->counters, SEN_CONCURRENT, verdict,
                      verdict != SEN_PASS && entry->flags & SEN_ENTRY_RATE_LIMITED, permit_count);
}

/* For an entry with SEN_ENTRY_SHARED_COUNTERS. */
SEN_INLINE void sen_count_shared_exit(const struct sen_entry_impl *entry, sen_outcome_t outcome,
                                      uint64_t response_ns)
{
    struct sen_shared_counters *shared = entry->shared_counters;
    if (outcome != SEN_CANCELLED)
        sen_count_completion(&shared->counters, SEN_CONCURRENT, outcome, entry->permit_count,
                             response_ns);
    const uint64_t adjustment = outcome == SEN_CANCELLED ? 1 : 1 - entry->permit_count;
    if (sen_unlikely(adjustment))
        sen_fetch_add_relaxed(&shared->in_flight_adjustment, adjustment << 32);
}

#endif
