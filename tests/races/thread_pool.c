/* A pool of threads, and the jobs that several tests run on it. */
#include "thread_pool.h"

#include "support/thread_group.h"

#include <unistd.h>

uint64_t generate_random(uint64_t *random_state, uint64_t bound)
{
    *random_state = *random_state * UINT64_C(6364136223846793005) + 1;
    return (*random_state >> 24) % bound;
}

uint64_t get_race_seed(void)
{
    const char *seed = getenv("RACE_SEED");
    return seed ? strtoull(seed, nullptr, 10) : 1;
}

static uint64_t run_worker(void *argument, size_t thread_index)
{
    struct thread_pool *pool = argument;
    struct worker *worker = &pool->workers[thread_index];
    for (;;) {
        pthread_barrier_wait(&pool->barrier);
        if (!pool->job)
            return 0;
        worker->result = pool->job(worker);
        fetch_sub_relaxed(&pool->busy_count, 1);
        pthread_barrier_wait(&pool->barrier);
    }
}

static void start_threads(struct thread_pool *pool)
{
    pool->threads = start_thread_group(THREAD_COUNT, run_worker, pool);
}

static void stop_threads(struct thread_pool *pool)
{
    pool_start_job(pool, nullptr, nullptr, nullptr);
    join_thread_group(pool->threads);
}

int pool_setup(void **state)
{
    static struct thread_pool pool;
    pool.f = fixture_new(nullptr);
    pthread_barrier_init(&pool.barrier, nullptr, THREAD_COUNT + 1);
    for (unsigned i = 0; i < THREAD_COUNT; i++)
        pool.workers[i] =
            (struct worker){ .index = i, .random_state = get_race_seed() * THREAD_COUNT + i };
    start_threads(&pool);
    *state = &pool;
    return 0;
}

int pool_teardown(void **state)
{
    struct thread_pool *pool = *state;
    stop_threads(pool);
    pthread_barrier_destroy(&pool->barrier);
    fixture_free(pool->f);
    return 0;
}

struct fixture *pool_recreate_fixture(struct thread_pool *pool, const sen_config_t *config)
{
    fixture_free(pool->f);
    pool->f = fixture_new(config);
    return pool->f;
}

void pool_restart_threads(struct thread_pool *pool)
{
    stop_threads(pool);
    start_threads(pool);
}

void pool_start_job(struct thread_pool *pool, job_t *job, const void *job_args, void *shared_state)
{
    pool->job = job;
    pool->busy_count = THREAD_COUNT;
    for (struct worker *worker = pool->workers; worker < pool->workers + THREAD_COUNT; worker++) {
        worker->f = pool->f;
        worker->job_args = job_args;
        worker->shared_state = shared_state;
    }
    pthread_barrier_wait(&pool->barrier);
}

bool pool_is_busy(struct thread_pool *pool)
{
    return sen_load_relaxed(&pool->busy_count) > 0;
}

uint64_t pool_wait_for_job(struct thread_pool *pool)
{
    pthread_barrier_wait(&pool->barrier);
    uint64_t sum = 0;
    for (size_t i = 0; i < THREAD_COUNT; i++)
        sum += pool->workers[i].result;
    return sum;
}

uint64_t pool_run_job(struct thread_pool *pool, job_t *job, const void *job_args,
                      void *shared_state, const char *rules)
{
    int failure_count = 0;
    pool_start_job(pool, job, job_args, shared_state);
    /* Each wakeup from usleep also preempts a worker at an arbitrary instruction. */
    for (; rules && pool_is_busy(pool); usleep(50))
        failure_count += fixture_load_from(pool->f, nullptr, rules, nullptr) != 0;
    uint64_t sum = pool_wait_for_job(pool);
    assert_int_equal(failure_count, 0);
    return sum;
}

static uint64_t make_calls(struct worker *worker)
{
    const uint64_t *attempt_count = worker->shared_state;
    return fixture_count_passes(worker->f, "r", worker->job_args,
                                (*attempt_count + worker->index) / THREAD_COUNT);
}

uint64_t pool_count_passes(struct thread_pool *pool, const sen_call_t *call, uint64_t attempt_count,
                           const char *rules)
{
    return pool_run_job(pool, make_calls, call, &attempt_count, rules);
}

static uint64_t call_until_blocked(struct worker *worker)
{
    uint64_t pass_count = 0;
    while (fixture_call(worker->f, "r", worker->job_args) == SEN_PASS)
        pass_count++;
    return pass_count;
}

uint64_t pool_call_until_blocked(struct thread_pool *pool, const sen_call_t *call,
                                 const char *rules)
{
    return pool_run_job(pool, call_until_blocked, call, nullptr, rules);
}
