/*
 * Makes a fixed sequence of calls in one scenario, for instructions.sh to count under callgrind.
 *
 * The clock and the hash secret are simulated, so two builds see the same bucket rollovers and the
 * same hashes. That requires replacing libc functions, so this is not part of the timed program.
 */
#include "bench.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CALL_COUNT 500000
#define CALL_INTERVAL_NS (SEN_NS_PER_SECOND / CALL_COUNT)
#define COARSE_RESOLUTION_NS (4 * SEN_NS_PER_MS)

static uint64_t now_ns = 1000 * SEN_NS_PER_SECOND;
static uint32_t random_state = 12345;

/* These two replace libc's functions, also in libsentinel.so. */
[[gnu::visibility("default")]] int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    const uint64_t lag_ns = clock_id == CLOCK_MONOTONIC_COARSE ? now_ns % COARSE_RESOLUTION_NS : 0;

    *tp = sen_make_timespec(now_ns - lag_ns);
    return 0;
}

[[gnu::visibility("default")]] int getentropy(void *buffer, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)generate_random(&random_state);
    return 0;
}

static struct call_counts call_for_one_second(struct fixture *fixture)
{
    struct call_counts counts = { 0 };

    for (; counts.call_count < CALL_COUNT; counts.call_count++) {
        now_ns += CALL_INTERVAL_NS;
        counts.pass_count += fixture->scenario->call(fixture, generate_random(&random_state));
    }
    return counts;
}

/* instructions.sh counts only inside this function, which it finds by name. */
[[gnu::noinline]] static struct call_counts make_counted_calls(struct fixture *fixture)
{
    return call_for_one_second(fixture);
}

/* Without an argument, prints the scenario names. With one, prints the number of counted calls. */
int main(int argc, char **argv)
{
    struct fixture fixture;

    if (argc == 1) {
        for (size_t i = 0; i < scenario_count; i++)
            puts(scenarios[i].name);
        return 0;
    }
    const struct scenario *scenario = find_scenario(argv[1]);
    if (!scenario)
        errx(2, "no scenario is named %s", argv[1]);

    fixture_open(&fixture, scenario);
    call_for_one_second(&fixture); /* warms the thread caches */
    check_verdicts(scenario, make_counted_calls(&fixture), SEN_NS_PER_SECOND);
    fixture_close(&fixture);
    printf("%d\n", CALL_COUNT);
    return 0;
}
