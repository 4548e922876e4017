/* Runs traffic, reloads, scrapes and restarts of Redis for the given number of seconds. */
#include "soak.h"

#include <malloc.h>

/* A shorter run has not filled its tables at its midpoint, and may consist only of outages. */
#define MIN_FULL_RUN_S 180

static unsigned tick_count;

static void test_the_service_runs_and_recovers(void **)
{
    start_service();
    start_traffic();
    const int64_t start_ms = sen_task_now_ms();
    for (unsigned tick = 0; tick < tick_count; tick++) {
        const int64_t early_ms = start_ms + tick * 1000LL / TICKS_PER_SECOND - sen_task_now_ms();
        if (early_ms > 0)
            usleep((useconds_t)early_ms * 1000);
        /* A sample during an outage would not include the connections. */
        if (is_connected())
            sample_resource_usage(tick, tick_count);
        run_background_operations(tick);
        if (tick % TICKS_PER_SECOND == 3)
            replace_next_thread();
    }
    const uint64_t calls = stop_traffic();
    print_message("%lu calls in %u s, on %.0f s of CPU\n", calls, tick_count / TICKS_PER_SECOND,
                  (double)clock() / CLOCKS_PER_SEC);
    stop_service();
}

static bool is_full_run(void)
{
    return tick_count >= MIN_FULL_RUN_S * TICKS_PER_SECOND;
}

static void test_no_limit_was_exceeded(void **)
{
    check_limits(is_full_run());
}

static void test_resource_usage_did_not_grow(void **)
{
    if (!is_full_run())
        skip();
    check_resource_usage(tick_count);
}

int main(int argc, char **argv)
{
    const long seconds = argc == 2 ? strtol(argv[1], nullptr, 10) : 0;
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_the_service_runs_and_recovers),
        cmocka_unit_test(test_no_limit_was_exceeded),
        cmocka_unit_test(test_resource_usage_did_not_grow),
    };

    if (seconds < 1 || seconds > 86400) {
        fputs("usage: soak SECONDS, from 1 to 86400\n", stderr);
        return 2;
    }
    /* Each malloc arena keeps its own peak size, so several arenas would look like slow growth. */
    mallopt(M_ARENA_MAX, 1);
    tick_count = (unsigned)seconds * TICKS_PER_SECOND;
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
