/*
 * The cost of a call, in nanoseconds and relative to a bare token bucket. The rounds of the
 * compared scenarios are interleaved, so a change in the machine's speed affects all equally.
 */
#include "bench.h"

#include <stdio.h>

enum { ROUND_COUNT = 11, SHORT_ROUND_MS = 50, LONG_ROUND_MS = 200 };

void report_all_scenarios(void)
{
    struct fixture fixtures[scenario_count];
    double call_ns[scenario_count][2][ROUND_COUNT];

    for (size_t s = 0; s < scenario_count; s++)
        fixture_open(&fixtures[s], &scenarios[s]);
    for (size_t round = 0; round < ROUND_COUNT; round++)
        for (size_t s = 0; s < scenario_count; s++)
            for (unsigned thread_count = 1; thread_count <= 2; thread_count++)
                call_ns[s][thread_count - 1][round] =
                    run_round(&fixtures[s], thread_count, SHORT_ROUND_MS);

    double bucket_ns = compute_median(call_ns[0][0], ROUND_COUNT);
    printf("Entry + exit, wall ns per thread; x is a multiple of the bucket on 1 thread.\n\n");
    printf("%-15s %17s %17s %6s %6s\n", "scenario", "1 thread", "2 threads", "2 : 1", "goal");
    for (size_t s = 0; s < scenario_count; s++) {
        double one_thread_ns = compute_median(call_ns[s][0], ROUND_COUNT);
        double two_thread_ns = compute_median(call_ns[s][1], ROUND_COUNT);

        printf("%-15s %7.1f ns %5.2fx %7.1f ns %5.2fx %6.2f", scenarios[s].name, one_thread_ns,
               one_thread_ns / bucket_ns, two_thread_ns, two_thread_ns / bucket_ns,
               two_thread_ns / one_thread_ns);
        if (scenarios[s].goal > 0)
            printf(" %5.1fx%s", scenarios[s].goal,
                   one_thread_ns / bucket_ns > scenarios[s].goal ? " over" : "");
        printf("\n");
        fixture_close(&fixtures[s]);
    }
}

void report_scenario(const struct scenario *scenario, unsigned thread_count)
{
    struct fixture bucket;
    struct fixture fixture;
    double bucket_ns[ROUND_COUNT];
    double call_ns[ROUND_COUNT];
    /* Threads that share cores need longer rounds to call every name and value. */
    size_t round_count = thread_count > 4 ? 3 : ROUND_COUNT;
    unsigned round_ms = thread_count > 4 ? SHORT_ROUND_MS * thread_count : LONG_ROUND_MS;

    fixture_open(&bucket, &scenarios[0]);
    fixture_open(&fixture, scenario);
    for (size_t round = 0; round < round_count; round++) {
        bucket_ns[round] = run_round(&bucket, 1, SHORT_ROUND_MS);
        call_ns[round] = run_round(&fixture, thread_count, round_ms);
    }
    double cost_ns = compute_median(call_ns, round_count);
    printf("%s %u %.1f ns, %.2fx the bucket, %.1f million calls/s in all\n", scenario->name,
           thread_count, cost_ns, cost_ns / compute_median(bucket_ns, round_count),
           thread_count * 1000 / cost_ns);
    fixture_close(&fixture);
    fixture_close(&bucket);
}
