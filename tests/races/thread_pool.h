/*
 * A pool of threads that run one job after another, and so keep their thread caches between jobs.
 *
 * Only the test's own thread may call the pool functions. A job must not assert: it returns a
 * count, which the test checks. Random numbers are reproducible from the seed; the interleaving of
 * the threads is not.
 */
#ifndef TESTS_RACES_THREAD_POOL_H
#define TESTS_RACES_THREAD_POOL_H

#include "../engine/fixture.h"
#include "base/atomic.h"

#include <pthread.h>

#define THREAD_COUNT 8

/* Jobs use relaxed atomics, so that ThreadSanitizer sees no ordering that the library lacks. */
#define fetch_sub_relaxed(word, n) atomic_fetch_sub_explicit(word, n, memory_order_relaxed)

struct worker {
    alignas(64) struct fixture *f;
    const void *job_args; /* read-only, and equal for all workers */
    void *shared_state;
    unsigned index;
    uint64_t random_state;
    uint64_t result;
};

/* Returns a count, such as of passed calls. */
typedef uint64_t job_t(struct worker *worker);

struct thread_pool {
    struct worker workers[THREAD_COUNT];
    struct thread_group *threads;
    pthread_barrier_t barrier; /* at the start and at the end of each job */
    job_t *job;                /* NULL ends the threads */
    _Atomic unsigned busy_count;
    struct fixture *f;
};

/* A test whose state is a thread pool, with a fixture of the default configuration. */
#define POOL_TEST(test) cmocka_unit_test_setup_teardown(test, pool_setup, pool_teardown)
int pool_setup(void **state);
int pool_teardown(void **state);

/* Replaces the pool's fixture. `config` may be NULL. */
struct fixture *pool_recreate_fixture(struct thread_pool *pool, const sen_config_t *config);

/* Joins the threads, and starts new ones. */
void pool_restart_threads(struct thread_pool *pool);

/* Starts `job` on every thread. pool_wait_for_job returns the sum of the results. */
void pool_start_job(struct thread_pool *pool, job_t *job, const void *job_args, void *shared_state);
bool pool_is_busy(struct thread_pool *pool);
uint64_t pool_wait_for_job(struct thread_pool *pool);

/* Starts `job` and waits for it. Unless `rules` is NULL, loads it repeatedly while the job runs. */
uint64_t pool_run_job(struct thread_pool *pool, job_t *job, const void *job_args,
                      void *shared_state, const char *rules);

/*
 * Both run a job that calls the resource "r", and return the number of calls that passed. The first
 * divides `attempt_count` calls among the threads; in the second, each thread calls until blocked.
 */
uint64_t pool_count_passes(struct thread_pool *pool, const sen_call_t *call, uint64_t attempt_count,
                           const char *rules);
uint64_t pool_call_until_blocked(struct thread_pool *pool, const sen_call_t *call,
                                 const char *rules);

/* Advances `*random_state`, and returns a number less than `bound`. */
uint64_t generate_random(uint64_t *random_state, uint64_t bound);

/* Returns the environment variable RACE_SEED, or 1 if it is not set. */
uint64_t get_race_seed(void);

#endif
