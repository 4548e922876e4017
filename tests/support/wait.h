/* Polling for a condition. */
#ifndef TESTS_SUPPORT_WAIT_H
#define TESTS_SUPPORT_WAIT_H

#include "platform/clock.h"
#include "support/failure.h"

/* Long enough that only a hang reaches it, even on a loaded machine. */
#define WAIT_TIMEOUT_MS 60000

static inline void sleep_for_ms(uint64_t duration_ms)
{
    sen_sleep_ns(duration_ms * SEN_NS_PER_MS);
}

/* Evaluates `condition` every millisecond until it holds. Fails the test after WAIT_TIMEOUT_MS. */
#define wait_until(condition) poll_until_described(condition, sleep_for_ms(1), #condition)

/* As wait_until, but evaluates the expression `step` between attempts instead of sleeping. */
#define poll_until(condition, step) poll_until_described(condition, step, #condition)

#define poll_until_described(condition, step, description)                                         \
    for (const int64_t wait_start_ms = sen_read_clock_ms(CLOCK_MONOTONIC); !(condition); (step))   \
    check_wait_timeout(wait_start_ms, description, __FILE__, __LINE__)

static inline void check_wait_timeout(int64_t start_ms, const char *description, const char *file,
                                      int line)
{
    if (sen_read_clock_ms(CLOCK_MONOTONIC) - start_ms > WAIT_TIMEOUT_MS)
        fail_test_at(file, line, "still false after %d ms: %s", WAIT_TIMEOUT_MS, description);
}

#endif
