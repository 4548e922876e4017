/* The statistics functions that other modules use besides the public ones. */
#ifndef SEN_CORE_STATS_H
#define SEN_CORE_STATS_H

#include <sentinel/stats.h>

struct sen_counters;

/* `counters` may be NULL. */
void sen_stats_add_counters(sen_stats_t *stats, struct sen_counters *counters);

/* As sen_stats_each, for this process only. */
int sen_stats_each_local(sen_engine_t *engine, sen_scope_t scope, const char *resource,
                         void (*visit)(void *user, const sen_stats_row_t *row), void *user);

/* Inbound permits whose verdicts were decided outside the engine. */
struct sen_call_counts {
    uint64_t pass_count;   /* counted as one call that succeeded at once */
    uint64_t block_count;  /* counted as one call that got SEN_BLOCK_FLOW */
    const char *slot_name; /* the `detail` of the block event */
};

/* Counts them and notifies the block listeners, in an engine that has no rules or custom slots. */
void sen_record_calls(sen_engine_t *engine, sen_arg_t resource_name,
                      const struct sen_call_counts *counts);

#endif
