/* The benchmark's scenarios, timed rounds of calls, and reports. Any failure ends the program. */
#ifndef TESTS_BENCH_H
#define TESTS_BENCH_H

#include "support/wait.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include <sentinel/sentinel.h>

struct name {
    char text[15];
    uint8_t length;
};

/* A scenario, ready to be called from any number of threads. */
struct fixture {
    const struct scenario *scenario;
    sen_engine_t *engine;
    sen_resource_t *resource;
    sen_resource_t *inner_resource;
    struct name *names;
    alignas(128) _Atomic uint64_t bucket_due_ns; /* on its own cache lines */
};

struct scenario {
    const char *name;
    double goal; /* the maximum cost as a multiple of the bare token bucket's, or 0 for none */
    /* Makes one call, and returns whether it passed. */
    bool (*call)(struct fixture *fixture, uint32_t random);
    const char *rules;                        /* YAML, or NULL */
    void (*prepare)(struct fixture *fixture); /* further setup, or NULL */
    bool expects_blocks;                      /* true if calls are expected to be blocked */
    uint32_t passes_per_second;               /* the limit, if they are */
};

/* The first is the bare token bucket. */
extern const struct scenario scenarios[];
extern const size_t scenario_count;

void fixture_open(struct fixture *fixture, const struct scenario *scenario);
void fixture_close(struct fixture *fixture);

/* Returns NULL if no scenario is named `name`. */
const struct scenario *find_scenario(const char *name);

/* Returns an engine with the default config. */
sen_engine_t *create_default_engine(void);

/* Returns `count` names, starting at "<prefix>0", for the caller to free. */
struct name *create_names(const char *prefix, size_t count);

/* Loads a rule for each name, with a QPS limit that is never reached. */
void load_name_limits(sen_engine_t *engine, const struct name *names, size_t count);

/* Calls by name and exits, and returns whether the call passed. */
bool call_name(sen_engine_t *engine, const struct name *name);

static inline uint64_t read_clock_ns(void)
{
    return sen_read_clock_ns(CLOCK_MONOTONIC);
}

pthread_t start_bench_thread(void *(*run)(void *), void *argument);

/* Sorts `values`. */
double compute_median(double *values, size_t count);

static inline uint32_t generate_random(uint32_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return *state >> 1;
}

struct call_counts {
    uint64_t call_count;
    uint64_t pass_count;
};

/* Ends the program unless `counts`, collected over `duration_ns`, are what `scenario` expects. */
void check_verdicts(const struct scenario *scenario, struct call_counts counts,
                    uint64_t duration_ns);

#define MAX_THREADS 256

/*
 * Calls on `thread_count` new threads for `duration_ms`, after a warm-up, and checks the verdicts.
 * Returns the wall time per call and thread, in nanoseconds.
 */
double run_round(struct fixture *fixture, unsigned thread_count, unsigned duration_ms);

void report_all_scenarios(void);
void report_scenario(const struct scenario *scenario, unsigned thread_count);
void report_memory(void);
void report_load(void);

#endif
