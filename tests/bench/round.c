/* Timing one round of calls. */
#include "bench.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

enum phase { WARMING_UP, TIMED, FINISHED };

struct round {
    alignas(128) _Atomic enum phase phase;
    struct fixture *fixture;
    pthread_barrier_t start_barrier;
};

struct caller {
    struct round *round;
    pthread_t thread;
    uint32_t seed;
    struct call_counts warm_up_counts;
    struct call_counts timed_counts;
};

pthread_t start_bench_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, nullptr, run, argument) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double compute_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static struct call_counts call_during_phase(struct round *round, enum phase phase, uint32_t seed)
{
    struct fixture *fixture = round->fixture;
    bool (*call)(struct fixture *, uint32_t) = fixture->scenario->call;
    struct call_counts counts = { 0 };

    /* Relaxed: the phase publishes no other memory, and the counts are read after a join. */
    for (; atomic_load_explicit(&round->phase, memory_order_relaxed) == phase; counts.call_count++)
        counts.pass_count += call(fixture, generate_random(&seed));
    return counts;
}

static void *run_caller(void *argument)
{
    struct caller *caller = argument;

    pthread_barrier_wait(&caller->round->start_barrier);
    caller->warm_up_counts = call_during_phase(caller->round, WARMING_UP, ~caller->seed);
    caller->timed_counts = call_during_phase(caller->round, TIMED, caller->seed);
    return nullptr;
}

void check_verdicts(const struct scenario *scenario, struct call_counts counts,
                    uint64_t duration_ns)
{
    /* The duration can overlap a partial window at each end. */
    uint64_t max_pass_count = scenario->passes_per_second * (duration_ns / SEN_NS_PER_SECOND + 2);

    if (scenario->expects_blocks ? counts.pass_count > max_pass_count
                                 : counts.pass_count != counts.call_count)
        errx(1, "%s: %" PRIu64 " of %" PRIu64 " calls passed", scenario->name, counts.pass_count,
             counts.call_count);
}

double run_round(struct fixture *fixture, unsigned thread_count, unsigned duration_ms)
{
    struct round round = { .phase = WARMING_UP, .fixture = fixture };
    struct caller callers[MAX_THREADS];
    struct call_counts total = { 0 };
    uint64_t timed_call_count = 0;
    uint64_t created_ns = read_clock_ns();

    pthread_barrier_init(&round.start_barrier, nullptr, thread_count + 1);
    for (unsigned i = 0; i < thread_count; i++) {
        callers[i] = (struct caller){ .round = &round, .seed = (i + 1) * 0x9E3779B9U };
        callers[i].thread = start_bench_thread(run_caller, &callers[i]);
    }
    pthread_barrier_wait(&round.start_barrier);
    /* Each round has new threads, which need calls on every name to create their thread caches. */
    sleep_for_ms(duration_ms / 2 + (fixture->names ? 200 : 0));
    uint64_t start_ns = read_clock_ns();
    round.phase = TIMED;
    sleep_for_ms(duration_ms);
    round.phase = FINISHED;
    uint64_t wall_ns = read_clock_ns() - start_ns;

    for (unsigned i = 0; i < thread_count; i++) {
        pthread_join(callers[i].thread, nullptr);
        timed_call_count += callers[i].timed_counts.call_count;
        total.call_count +=
            callers[i].warm_up_counts.call_count + callers[i].timed_counts.call_count;
        total.pass_count +=
            callers[i].warm_up_counts.pass_count + callers[i].timed_counts.pass_count;
    }
    pthread_barrier_destroy(&round.start_barrier);
    check_verdicts(fixture->scenario, total, read_clock_ns() - created_ns);
    return (double)wall_ns * thread_count / (double)timed_call_count;
}
