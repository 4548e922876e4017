/* A host process that has short-lived threads, or that forbids membarrier. */
#include "../engine/fixture.h"
#include "core/engine_impl.h"
#include "support/process.h"
#include "support/thread_group.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CONCURRENT_THREAD_COUNT 4
#define CALLS_PER_THREAD 100

static struct fixture *shared_fixture;
static atomic_ulong pass_count;
static atomic_bool should_stop;
static pthread_key_t destructor_key;

static void make_calls(void)
{
    pass_count += fixture_count_passes(shared_fixture, "a", CALL(VALUE("ann")), CALLS_PER_THREAD);
}

static uint64_t call_and_return(void *, size_t)
{
    make_calls();
    return 0;
}

static void run_threads(int thread_count, thread_function_t *function)
{
    for (int started_count = 0; started_count < thread_count;
         started_count += CONCURRENT_THREAD_COUNT)
        run_thread_group(CONCURRENT_THREAD_COUNT, function, nullptr);
}

static void test_ten_thousand_threads_leak_no_permit_or_cache(void **state)
{
    struct fixture *f = shared_fixture = *state;

    pass_count = 0;
    fixture_load(f, "flow: [{resource: a, count: 999000}, {resource: a, grade: 0, count: 1000}]\n"
                    "param: [{resource: a, paramIdx: 0, count: 1000000}]");
    run_threads(10000, call_and_return);
    assert_int_equal(pass_count, 999000);
    assert_int_equal(fixture_get_stats(f, "a").completions, 999000);
    assert_int_equal(fixture_get_stats(f, "a").in_flight, 0);
    assert_int_equal(fixture_get_engine_stats(f).lanes, 0);
}

/* The key is newer than the library's, so this runs after the thread has been unregistered. */
static void call_in_destructor(void *)
{
    make_calls();
}

static uint64_t call_and_set_destructor(void *, size_t)
{
    pthread_setspecific(destructor_key, &destructor_key);
    make_calls();
    return 0;
}

static void test_a_thread_may_call_from_its_own_destructors(void **state)
{
    struct fixture *f = shared_fixture = *state;

    pass_count = 0;
    fixture_load(f, "flow: [{resource: a, count: 7900}]");
    assert_int_equal(pthread_key_create(&destructor_key, call_in_destructor), 0);
    run_threads(40, call_and_set_destructor);
    pthread_key_delete(destructor_key);
    assert_int_equal(pass_count, 7900);
    assert_int_equal(fixture_get_engine_stats(f).lanes, 0);
}

static uint64_t use_private_engine(void *, size_t)
{
    sen_engine_t *engine = sen_engine_new(nullptr, nullptr);
    sen_entry_t entry;

    for (int i = 0; engine && i < CALLS_PER_THREAD; i++) {
        sen_entry_named(engine, "a", 1, nullptr, &entry);
        sen_exit(&entry, SEN_SUCCESS);
    }
    make_calls();
    sen_engine_free(engine);
    make_calls();
    return 0;
}

static void test_short_lived_engines_do_not_affect_another(void **state)
{
    shared_fixture = *state;
    pass_count = 0;
    fixture_load(*state, "flow: [{resource: a, count: 19000}]");
    run_threads(100, use_private_engine);
    assert_int_equal(pass_count, 19000);
}

static void forbid_membarrier(void)
{
    struct sock_filter instructions[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { LENGTH(instructions), instructions };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        _exit(ENOSYS);
}

static uint64_t call_until_stopped(void *, size_t)
{
    while (!should_stop)
        make_calls();
    return 0;
}

/* Returns whether all of them have been freed. */
static bool reclaim_retired_rules(struct fixture *f)
{
    sen_reclaim_memory(f->engine);
    return !f->engine->rules.retire_list.waiting_head && !f->engine->rules.retire_list.pending_head;
}

static void reload_without_membarrier(bool is_forbidden_at_start)
{
    if (is_forbidden_at_start)
        forbid_membarrier();
    struct fixture *f = shared_fixture = fixture_new(nullptr);
    fixture_load(f, "flow: [{resource: a, count: 5000}]");
    if (!is_forbidden_at_start)
        forbid_membarrier();

    pass_count = 0;
    struct thread_group *caller = start_thread_group(1, call_until_stopped, nullptr);
    for (int i = 0; i < 100 || pass_count < 5000; i++)
        fixture_load(f, "flow: [{resource: a, count: 5000}, {resource: b, count: %d}]", i);
    should_stop = true;
    join_thread_group(caller);
    assert_int_equal(pass_count, 5000);

    for (int i = 0; !reclaim_retired_rules(f); i++) {
        assert_true(i < 1000);
        usleep(20000);
        fixture_load(f, "flow: [{resource: b, count: %d}]", i);
    }
    fixture_free(f);
}

static void run_in_child(bool is_forbidden_at_start)
{
    const pid_t child = fork_process();
    if (child == 0) {
        reload_without_membarrier(is_forbidden_at_start);
        _exit(0);
    }
    const int status = wait_for_exit(child);
    if (status == ENOSYS)
        skip();
    assert_int_equal(status, 0);
}

static void test_membarrier_may_be_forbidden_from_the_start(void **)
{
    run_in_child(true);
}

static void test_old_rules_are_still_freed_once_membarrier_is_forbidden(void **)
{
    run_in_child(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* These run first, before the process has created an engine or a thread. */
        cmocka_unit_test(test_membarrier_may_be_forbidden_from_the_start),
        cmocka_unit_test(test_old_rules_are_still_freed_once_membarrier_is_forbidden),
        FIXTURE_TEST(test_ten_thousand_threads_leak_no_permit_or_cache),
        FIXTURE_TEST(test_a_thread_may_call_from_its_own_destructors),
        FIXTURE_TEST(test_short_lived_engines_do_not_affect_another),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
