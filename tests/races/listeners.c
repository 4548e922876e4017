/* Adding and removing a listener, and reloading rules, while other threads' calls are blocked. */
#include "thread_pool.h"

#include <sched.h>

#define RULES "flow: [{resource: r, count: 0}]"

struct event_recorder {
    _Atomic uint64_t event_count;
    _Atomic uint64_t violation_count;
    bool is_removed; /* not atomic, so ThreadSanitizer checks that removal waits for callbacks */
};

static void record_block(void *user, const sen_block_event_t *event)
{
    struct event_recorder *recorder = user;
    if (sen_fetch_add_relaxed(&recorder->event_count, 1) % 64 == 0)
        sched_yield();
    sen_fetch_add_relaxed(&recorder->violation_count,
                          recorder->is_removed || strcmp(event->rule->resource, "r") != 0);
}

static uint64_t call_until_stopped(struct worker *worker)
{
    uint64_t pass_count = 0;
    while (!sen_load_relaxed((atomic_bool *)worker->shared_state))
        pass_count += fixture_call(worker->f, "r", nullptr) == SEN_PASS;
    return pass_count;
}

static void test_no_callback_runs_after_its_listener_is_removed(void **state)
{
    struct thread_pool *pool = *state;
    struct event_recorder recorder = { .is_removed = false };
    const sen_listener_t listener = { .on_block = record_block, .user = &recorder };
    atomic_bool should_stop = false;
    int failure_count = 0;
    fixture_load(pool->f, RULES);
    pool_start_job(pool, call_until_stopped, nullptr, &should_stop);
    for (int round = 0; round < 12; round++) {
        const uint64_t event_count = sen_load_relaxed(&recorder.event_count);
        recorder.is_removed = false;
        failure_count -= sen_listener_add(pool->f->engine, &listener, nullptr);
        while (failure_count == 0 && sen_load_relaxed(&recorder.event_count) < event_count + 100)
            sched_yield();
        failure_count -= fixture_load_from(pool->f, "text", RULES, nullptr);
        sen_listener_remove(pool->f->engine, &listener);
        recorder.is_removed = true;
        sched_yield();
    }
    should_stop = true;
    assert_int_equal(pool_wait_for_job(pool), 0);
    assert_int_equal(failure_count, 0);
    assert_int_equal(recorder.violation_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_no_callback_runs_after_its_listener_is_removed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
