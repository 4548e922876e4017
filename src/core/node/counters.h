/* The lifetime totals behind the statistics. They only grow, and readers sum them. */
#ifndef SEN_CORE_NODE_COUNTERS_H
#define SEN_CORE_NODE_COUNTERS_H

#include "base/atomic.h"
#include "base/compiler.h"

#include <sentinel/entry.h>

/* The order is part of the shared-memory file's format. */
enum sen_counter {
    SEN_PASSES,
    SEN_COMPLETIONS,
    SEN_RESPONSE_US,
    SEN_ERRORS,
    SEN_SHADOW_BLOCKS,
    SEN_RATE_LIMITED,
    SEN_BLOCKS, /* the first of one counter for each blocking verdict */
    SEN_COUNTER_COUNT = SEN_BLOCKS + SEN_VERDICT_COUNT - 1
};

struct sen_counters {
    _Atomic uint64_t values[SEN_COUNTER_COUNT];
};

/* Exclusive counters have one writer, which needs no locked instruction. */
enum sen_counter_access : bool { SEN_CONCURRENT, SEN_EXCLUSIVE };

static inline enum sen_counter sen_get_block_counter(sen_verdict_t verdict)
{
    return (enum sen_counter)(SEN_BLOCKS + (int)verdict - SEN_BLOCK_FLOW);
}

SEN_INLINE void sen_counters_add(struct sen_counters *counters, enum sen_counter_access access,
                                 enum sen_counter counter, uint64_t addend)
{
    _Atomic uint64_t *value = &counters->values[counter];
    if (access == SEN_EXCLUSIVE)
        sen_store_relaxed(value, sen_load_relaxed(value) + addend);
    else
        sen_fetch_add_relaxed(value, addend);
}

/* The statistic slot's two updates. They are inline because the fast path makes them too. */
SEN_INLINE void sen_count_verdict(struct sen_counters *counters, enum sen_counter_access access,
                                  sen_verdict_t verdict, bool is_rate_limited,
                                  uint64_t permit_count)
{
    sen_counters_add(counters, access,
                     verdict == SEN_PASS ? SEN_PASSES : sen_get_block_counter(verdict),
                     permit_count);
    if (is_rate_limited)
        sen_counters_add(counters, access, SEN_RATE_LIMITED, permit_count);
}

SEN_INLINE void sen_count_completion(struct sen_counters *counters, enum sen_counter_access access,
                                     sen_outcome_t outcome, uint64_t permit_count,
                                     uint64_t response_ns)
{
    sen_counters_add(counters, access, SEN_COMPLETIONS, permit_count);
    if (response_ns >= 1000)
        sen_counters_add(counters, access, SEN_RESPONSE_US, response_ns / 1000);
    if (outcome == SEN_FAILURE)
        sen_counters_add(counters, access, SEN_ERRORS, permit_count);
}

static inline void sen_counters_merge(struct sen_counters *target, enum sen_counter_access access,
                                      struct sen_counters *source)
{
    for (enum sen_counter counter = 0; counter < SEN_COUNTER_COUNT; counter++)
        sen_counters_add(target, access, counter, sen_load_relaxed(&source->values[counter]));
}

/*
 * A second copy of a call path's totals, which other processes can read. The calls in flight are
 * passes - completions - in_flight_adjustment, which saves most calls two atomic instructions.
 */
struct sen_shared_counters {
    _Atomic uint64_t in_flight_adjustment; /* the high 32 bits; the backend owns the low 32 */
    struct sen_counters counters;
};

#endif
