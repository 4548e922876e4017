/* Engines and worker processes that share one file, and one simulated clock. */
#ifndef TESTS_CLUSTER_SHM_FIXTURE_H
#define TESTS_CLUSTER_SHM_FIXTURE_H

#include "../engine/fixture.h"
#include "support/files.h"
#include "support/process_group.h"
#include "support/sanitizer.h"
#include "support/wait.h"

#define MAX_ENGINES 64

/* This is in shared memory, so that workers can report through its counters. */
struct cluster {
    struct temp_directory directory;
    char path[80];
    sen_shared_memory_options_t options;
    _Atomic uint64_t now_ns;
    _Atomic uint64_t pass_count;
    _Atomic uint64_t ready_count;
    _Atomic uint64_t done_count;
    _Atomic uint64_t in_flight_count;
    _Atomic uint64_t violation_count;
    struct fixture engines[MAX_ENGINES];
    size_t engine_count;
    struct process_group workers;
};

#define CLUSTER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_cluster, tear_down_cluster)
int set_up_cluster(void **state);
int tear_down_cluster(void **state);

/* Returns an engine that is not attached to the file. `rules` may be NULL. */
struct fixture *create_engine(struct cluster *cluster, const char *rules);

/* As create_engine, and attaches the engine to the file. */
struct fixture *create_member(struct cluster *cluster, const char *rules);

/* Frees an engine before the teardown does. */
void free_member(struct fixture *member);

/* Forks a process that calls `function` with its copy of `member`, and exits with status 0. */
typedef void worker_function_t(struct cluster *cluster, struct fixture *member);
pid_t fork_worker(struct cluster *cluster, struct fixture *member, worker_function_t *function);

/* ThreadSanitizer emulates a 128-bit compare-and-swap with a lock that is private to a process. */
static inline void skip_under_thread_sanitizer(void)
{
    if (has_thread_sanitizer())
        skip();
}

static inline sen_cluster_status_t get_status(struct fixture *member)
{
    sen_cluster_status_t status;
    sen_cluster_status(member->engine, &status);
    return status;
}

/* Calls "api" `attempt_count` times with `value` as its argument, and returns how many passed. */
uint64_t count_value_passes(struct fixture *member, unsigned value, uint64_t attempt_count);

#endif
