/* Reading the system's clocks, or a clock that the application supplies, and sleeping. */
#ifndef SEN_PLATFORM_CLOCK_H
#define SEN_PLATFORM_CLOCK_H

#include "base/compiler.h"

#include <errno.h>
#include <stdint.h>
#include <time.h>

#define SEN_NS_PER_MS UINT64_C(1000000)
#define SEN_NS_PER_SECOND (1000 * SEN_NS_PER_MS)

/* A deadline or a wait that has no end. */
#define SEN_NEVER UINT64_MAX

/* The coarse clock lags the precise one by less than this, unless the machine stalls. */
#define SEN_COARSE_LAG_NS (10 * SEN_NS_PER_MS)

/* A deadline that is further away than this on the coarse clock needs no precise reading. */
#define SEN_DEADLINE_MARGIN_NS (10 * SEN_COARSE_LAG_NS)

SEN_INLINE uint64_t sen_read_clock_ns(clockid_t clock_id)
{
    struct timespec time;
    clock_gettime(clock_id, &time);
    return (uint64_t)time.tv_sec * SEN_NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline int64_t sen_read_clock_ms(clockid_t clock_id)
{
    return (int64_t)(sen_read_clock_ns(clock_id) / SEN_NS_PER_MS);
}

static inline uint64_t sen_round_up_to_ms(uint64_t duration_ns)
{
    return (duration_ns + SEN_NS_PER_MS - 1) / SEN_NS_PER_MS;
}

static inline struct timespec sen_make_timespec(uint64_t time_ns)
{
    return (struct timespec){ (time_t)(time_ns / SEN_NS_PER_SECOND),
                              (long)(time_ns % SEN_NS_PER_SECOND) };
}

/* Sleeps until CLOCK_MONOTONIC reaches `deadline_ns`. A signal does not end the sleep. */
static inline void sen_sleep_until_ns(uint64_t deadline_ns)
{
    const struct timespec deadline = sen_make_timespec(deadline_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, nullptr) == EINTR) {
    }
}

static inline void sen_sleep_ns(uint64_t duration_ns)
{
    struct timespec remaining = sen_make_timespec(duration_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, 0, &remaining, &remaining) == EINTR) {
    }
}

/* The monotonic clock or, if `read_ns` is set, the application's replacement for it. */
struct sen_clock {
    uint64_t (*read_ns)(void *user);
    void *user;
};

/* This may run the application's callback, so call it outside locks and read sections. */
SEN_INLINE uint64_t sen_clock_read_coarse(const struct sen_clock *clock)
{
    if (sen_unlikely(clock->read_ns))
        return clock->read_ns(clock->user);
    return sen_read_clock_ns(CLOCK_MONOTONIC_COARSE);
}

/* Runs no callback: an application's clock is precise already, so this returns `coarse_ns`. */
SEN_INLINE uint64_t sen_clock_read_precise(const struct sen_clock *clock, uint64_t coarse_ns)
{
    return clock->read_ns ? coarse_ns : sen_read_clock_ns(CLOCK_MONOTONIC);
}

#endif
