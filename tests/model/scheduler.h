/* One execution of a scenario, with its threads as coroutines that a callback interleaves. */
#ifndef TESTS_MODEL_SCHEDULER_H
#define TESTS_MODEL_SCHEDULER_H

#include "explore.h"

/* A point at which more than one thread could take the next step. */
struct choice_point {
    uint64_t state_hash;    /* equal for interleavings that differ only in steps that commute */
    unsigned runnable_mask; /* a bit for each thread that is neither finished nor blocked */
    unsigned last_thread;   /* the thread that took the last step, or MAIN_THREAD */
};

/*
 * Executes `scenario` once, and updates `result`.
 *
 * A thread is preempted only at conflict sites: instructions whose accesses have been observed to
 * conflict with another thread's. Returns false if this execution found a new conflict site, in
 * which case all earlier executions had too few choice points.
 */
bool execute_scenario(const struct scenario *scenario,
                      unsigned (*choose_thread)(struct choice_point point),
                      struct search_result *result);

/* Call it before each new scenario. */
void reset_conflict_sites(void);

static inline uint64_t mix_hash(uint64_t hash, uint64_t value)
{
    hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9) + value + 1;
    return (hash ^ hash >> 32) * UINT64_C(0x94d049bb133111eb);
}

#endif
