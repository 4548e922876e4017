/*
 * A model checker for the library's own code. It executes a scenario under every interleaving of
 * its threads' atomic accesses and lock operations, optionally with a bound on preemptions.
 *
 * Memory is sequentially consistent here, and plain accesses are assumed to be free of data races;
 * ThreadSanitizer checks those in tests/races.
 */
#ifndef TESTS_MODEL_EXPLORE_H
#define TESTS_MODEL_EXPLORE_H

#include <stdint.h>

#define MAX_THREADS 3

/* The index of the thread that runs `set_up` and `tear_down`. */
#define MAIN_THREAD MAX_THREADS

/* The preemption bound that allows every interleaving. */
#define UNBOUNDED 255

/*
 * Each execution calls `set_up`, then `threads` as simulated threads, then `tear_down`. All of them
 * must be deterministic.
 */
struct scenario {
    const char *name;
    void (*set_up)(void);
    void (*threads[MAX_THREADS])(void); /* two or three */
    void (*tear_down)(void);
    unsigned quick_bound, deep_bound; /* preemptions allowed in `make test` and in `make model` */
};

#define SCENARIO(name, quick_bound, deep_bound, set_up, tear_down, ...)                            \
    { name, set_up, { __VA_ARGS__ }, tear_down, quick_bound, deep_bound }

/* Each array ends with a scenario whose name is NULL. */
extern const struct scenario leap_array_scenarios[], permit_scenarios[], concurrency_scenarios[],
    breaker_scenarios[], eviction_scenarios[];

/* Fails the execution unless `condition` is true. */
#define REQUIRE(condition) require_condition(condition, #condition)
void require_condition(bool is_true, const char *condition);

/* For `set_up` and `tear_down`: makes the library attribute the following calls to this thread. */
void switch_to_thread(unsigned thread_index);

/*
 * A simulated thread calls this just before it accesses a shared variable of the scenario itself,
 * so that the search distinguishes the orders of those accesses.
 */
void trace_shared_access(const void *variable);

struct search_result {
    uint64_t execution_count;
    const char *failed_condition; /* the first one, or NULL */
    char schedule[256]; /* of the failure: "a12 b3" is 12 steps of thread 0, then 3 of thread 1 */
};

struct search_result explore_scenario(const struct scenario *scenario, unsigned preemption_bound);

#endif
