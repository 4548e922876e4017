/*
 * Counts, for each benchmark scenario, the writes to cache lines that another thread uses.
 *
 * Two threads make calls in lockstep. The clock advances with their calls, so that a bucket holds
 * the same number of calls however slow the tracing is. The first second is a warm-up, and
 * the second is counted.
 */
#include "../bench/bench.h"
#include "support/thread_group.h"
#include "trace.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREAD_COUNT = 2, LINE_SIZE = 64, CAPACITY_BITS = 18, CALLS_PER_BARRIER = 500 };

struct line {
    uintptr_t number;
    uint64_t write_count;
};

static struct caller {
    struct line lines[1 << CAPACITY_BITS]; /* an open-addressed set of the lines it accessed */
    size_t line_count;
    uint32_t random_state;
} callers[THREAD_COUNT];

static thread_local struct caller *traced_caller;
static struct fixture fixture;
static pthread_barrier_t barrier;
static uint64_t calls_per_second;
static _Atomic uint64_t total_call_count;

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker requires this name
int __wrap_clock_gettime(clockid_t, struct timespec *time)
{
    const uint64_t call_count = total_call_count;
    *time =
        (struct timespec){ (time_t)(86400 + call_count / calls_per_second),
                           (long)(call_count % calls_per_second * 1000000000 / calls_per_second) };
    return 0;
}

/* Returns the table element for line `number`, which is zero if `caller` has not accessed it. */
static struct line *find_line(struct caller *caller, uintptr_t number)
{
    for (uint64_t i = number * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CAPACITY_BITS);; i++) {
        struct line *line = &caller->lines[i % (1 << CAPACITY_BITS)];
        if (line->number == number || line->number == 0)
            return line;
    }
}

void trace_plain_access(uintptr_t address, size_t size, bool is_write)
{
    for (uintptr_t number = address / LINE_SIZE;
         traced_caller && number * LINE_SIZE < address + size; number++) {
        struct line *line = find_line(traced_caller, number);
        if (line->number == 0 && ++traced_caller->line_count == 1 << CAPACITY_BITS)
            errx(1, "a thread accessed too many cache lines");
        line->number = number;
        line->write_count += is_write;
    }
}

void trace_atomic_access(uintptr_t address, size_t size, bool is_write, uintptr_t)
{
    trace_plain_access(address, size, is_write);
}

static uint64_t call_for_one_second(struct caller *caller)
{
    uint64_t pass_count = 0;
    for (uint64_t i = 0; i < calls_per_second / THREAD_COUNT; i++) {
        if (i % CALLS_PER_BARRIER == 0)
            pthread_barrier_wait(&barrier);
        pass_count += fixture.scenario->call(&fixture, generate_random(&caller->random_state));
        total_call_count++;
    }
    return pass_count;
}

static uint64_t warm_up_and_count(void *, size_t thread_index)
{
    struct caller *caller = &callers[thread_index];
    caller->random_state = (uint32_t)(thread_index + 1) * 0x9E3779B9U;
    call_for_one_second(caller);
    traced_caller = caller;
    const uint64_t pass_count = call_for_one_second(caller);
    traced_caller = nullptr;
    pthread_barrier_wait(&barrier); /* a thread that ends closes its thread caches */
    return pass_count;
}

static void print_write_counts(const struct scenario *scenario)
{
    memset(callers, 0, sizeof callers);
    fixture_open(&fixture, scenario);
    const uint64_t pass_count = run_thread_group(THREAD_COUNT, warm_up_and_count, nullptr);
    fixture_close(&fixture);

    if (scenario->expects_blocks ? pass_count > 2 * (uint64_t)scenario->passes_per_second
                                 : pass_count != calls_per_second)
        errx(1, "%s: %llu calls passed", scenario->name, (unsigned long long)pass_count);
    uint64_t total_writes = 0;
    uint64_t shared_writes = 0;
    for (size_t i = 0; i < (size_t)THREAD_COUNT << CAPACITY_BITS; i++) {
        const struct line *line = &callers[i % THREAD_COUNT].lines[i / THREAD_COUNT];
        total_writes += line->write_count;
        if (line->write_count && find_line(&callers[(i + 1) % THREAD_COUNT], line->number)->number)
            shared_writes += line->write_count;
    }
    printf("%-16s %10.2f %10.0f\n", scenario->name,
           1000.0 * (double)shared_writes / (double)calls_per_second,
           1000.0 * (double)total_writes / (double)calls_per_second);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    calls_per_second = argc > 1 ? strtoull(argv[1], nullptr, 10) : 1000000;
    if (argc > 3 || calls_per_second == 0 || calls_per_second % THREAD_COUNT != 0 ||
        calls_per_second > 1000000000)
        errx(2, "usage: shared_writes [CALLS_PER_SECOND [SCENARIO]], with an even rate of at most "
                "10^9");
    pthread_barrier_init(&barrier, nullptr, THREAD_COUNT);
    printf("Writes per 1,000 calls, on %d threads at %llu calls a second in all\n%-16s %10s %10s\n",
           THREAD_COUNT, (unsigned long long)calls_per_second, "scenario", "shared", "all");
    size_t report_count = 0;
    for (size_t i = 0; i < scenario_count; i++) {
        if (argc == 3 && strcmp(argv[2], scenarios[i].name) != 0)
            continue;
        print_write_counts(&scenarios[i]);
        report_count++;
    }
    if (report_count == 0)
        errx(2, "no scenario is named %s", argv[2]);
    return 0;
}
