/*
 * In steady state, no scenario allocates, locks or makes a system call. The linker wraps the
 * library's allocations and locks with counters, and a seccomp filter traps system calls.
 */
#include "bench.h"

#include "support/process.h"
#include "support/sanitizer.h"
#include "support/test.h"
#include "support/thread_group.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
    MAX_SCENARIOS = 32,
    THREAD_COUNT = 2,
    MAX_NAMES = 10000,
    MAX_WARM_UP_PASSES = 10,
    NO_SECCOMP_STATUS = 77
};

/* The operations that one thread performed in one scenario. */
struct operation_counts {
    unsigned allocations;
    unsigned locks;
    unsigned system_calls;
};

static thread_local struct operation_counts *current_counts;

#define COUNT(kind, type, name, parameters, arguments)                                             \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (current_counts)                                                                        \
            current_counts->kind++;                                                                \
        return __real_##name arguments;                                                            \
    }

/* mk/bench.mk takes the names to wrap from these lines. */
COUNT(allocations, void *, malloc, (size_t size), (size))
COUNT(allocations, void *, calloc, (size_t count, size_t size), (count, size))
COUNT(allocations, void *, realloc, (void *old, size_t size), (old, size))
COUNT(allocations, void *, aligned_alloc, (size_t align, size_t size), (align, size))
COUNT(allocations, int, posix_memalign, (void **out, size_t align, size_t size), (out, align, size))
COUNT(allocations, char *, strdup, (const char *text), (text))
COUNT(allocations, char *, strndup, (const char *text, size_t size), (text, size))
COUNT(locks, int, pthread_mutex_lock, (pthread_mutex_t * lock), (lock))
COUNT(locks, int, pthread_mutex_trylock, (pthread_mutex_t * lock), (lock))
COUNT(locks, int, pthread_rwlock_rdlock, (pthread_rwlock_t * lock), (lock))
COUNT(locks, int, pthread_rwlock_wrlock, (pthread_rwlock_t * lock), (lock))
COUNT(locks, int, pthread_spin_lock, (pthread_spinlock_t * lock), (lock))

static void count_system_call(int)
{
    current_counts->system_calls++;
}

#define ALLOW(number)                                                                              \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/*
 * Applies to the calling thread, permanently. clock_gettime is allowed because the kernel decides
 * whether it is a system call. Memory mapping is allowed because allocations are counted
 * separately, and malloc would hang if it could not grow its heap.
 */
static void trap_system_calls(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(SYS_clock_gettime),
        ALLOW(SYS_mmap),
        ALLOW(SYS_mprotect),
        ALLOW(SYS_munmap),
        ALLOW(SYS_rt_sigreturn),
        ALLOW(SYS_exit),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    struct sock_fprog program = { sizeof filter / sizeof *filter, filter };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        _exit(NO_SECCOMP_STATUS);
}

static struct fixture fixtures[MAX_SCENARIOS];

struct caller {
    struct operation_counts counts[MAX_SCENARIOS];
    struct operation_counts
        control_counts; /* deliberate operations, which show that the counters work */
    uint32_t seed;
};

/* A burst of calls on each name creates its thread cache, however slow the machine is. */
static void warm_thread_caches(void)
{
    for (size_t s = 0; s < scenario_count; s++)
        for (uint32_t name = 0; fixtures[s].names && name < MAX_NAMES; name++)
            for (int i = 0; i < 64; i++)
                scenarios[s].call(&fixtures[s], name);
}

/*
 * Calls all scenarios for over a second, so that every bucket rolls over. Returns whether no
 * operation was counted.
 */
static bool run_all_scenarios(struct caller *caller)
{
    uint64_t end_ns = read_clock_ns() + 1100000000;
    bool is_steady = true;

    for (size_t s = 0; s < scenario_count; s++)
        caller->counts[s] = (struct operation_counts){ 0 };
    while (read_clock_ns() < end_ns) {
        for (size_t s = 0; s < scenario_count; s++) {
            current_counts = &caller->counts[s];
            for (int i = 0; i < 20000; i++)
                scenarios[s].call(&fixtures[s], generate_random(&caller->seed));
            is_steady = is_steady && current_counts->allocations + current_counts->locks +
                                             current_counts->system_calls ==
                                         0;
        }
    }
    return is_steady;
}

static uint64_t run_caller(void *callers, size_t thread_index)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct caller *caller = (struct caller *)callers + thread_index;
    int attempt = 1;

    caller->seed = (uint32_t)thread_index + 1;
    current_counts = &caller->control_counts;
    void *volatile block = malloc(1);
    free(block);
    pthread_mutex_lock(&lock);
    current_counts = nullptr;
    warm_thread_caches();
    pthread_mutex_unlock(&lock);

    while (!run_all_scenarios(caller) && attempt < MAX_WARM_UP_PASSES)
        attempt++;
    trap_system_calls();
    current_counts = &caller->control_counts;
    syscall(SYS_getpid);
    run_all_scenarios(caller);
    syscall(SYS_exit, 0); /* a normal thread exit would make system calls */
    return 0;
}

static void run_callers(struct caller *callers)
{
    signal(SIGSYS, count_system_call);
    for (size_t s = 0; s < scenario_count; s++)
        fixture_open(&fixtures[s], &scenarios[s]);
    run_thread_group(THREAD_COUNT, run_caller, callers);
}

static void assert_no_operations(const struct caller *caller)
{
    unsigned operation_count = 0;

    assert_memory_equal(&caller->control_counts, (&(struct operation_counts){ 1, 1, 1 }),
                        sizeof caller->control_counts);
    for (size_t s = 0; s < scenario_count; s++) {
        struct operation_counts observed = caller->counts[s];

        operation_count += observed.allocations + observed.locks + observed.system_calls;
        print_message("%-15s %u allocations, %u locks, %u system calls\n", scenarios[s].name,
                      observed.allocations, observed.locks, observed.system_calls);
    }
    assert_int_equal(operation_count, 0);
}

static void test_steady_calls_make_no_allocation_lock_or_system_call(void **)
{
    if (has_sanitizer())
        skip(); /* a sanitizer's runtime makes its own system calls */
    assert_true(scenario_count <= MAX_SCENARIOS);
    struct caller *callers = mmap(nullptr, THREAD_COUNT * sizeof *callers, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(callers != MAP_FAILED);

    pid_t child = fork_process();
    if (child == 0) {
        run_callers(callers);
        _exit(0);
    }
    const int status = wait_for_exit(child);
    if (status == NO_SECCOMP_STATUS)
        skip(); /* an emulator has no seccomp */
    assert_int_equal(status, 0);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        assert_no_operations(&callers[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steady_calls_make_no_allocation_lock_or_system_call),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
