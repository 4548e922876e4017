/* sen_wait_t: the descriptors and the timeout that a task waits for. */
#include "io/event_loop.h"
#include "platform/clock.h"

#include <limits.h>
#include <poll.h>

int64_t sen_task_now_ms(void)
{
    return sen_read_clock_ms(CLOCK_MONOTONIC);
}

void sen_wait_at_most(sen_wait_t *wait, int64_t timeout_ms)
{
    if (timeout_ms < 0)
        timeout_ms = 0;
    if (wait->timeout_ms < 0 || timeout_ms < wait->timeout_ms)
        wait->timeout_ms = timeout_ms;
}

void sen_wait_for_fd(sen_wait_t *wait, int fd, bool read, bool write)
{
    if (wait->count == SEN_WAIT_MAX)
        sen_wait_at_most(wait, SEN_UNWATCHED_POLL_MS);
    else
        wait->fds[wait->count++] = (typeof(*wait->fds)){ fd, read, write };
}

void sen_wait_block(const sen_wait_t *wait)
{
    struct pollfd fds[SEN_WAIT_MAX];

    for (uint32_t i = 0; i < wait->count; i++) {
        const int events = (wait->fds[i].read ? POLLIN : 0) | (wait->fds[i].write ? POLLOUT : 0);
        fds[i] = (struct pollfd){ .fd = wait->fds[i].fd, .events = (short)events };
    }
    poll(fds, wait->count, wait->timeout_ms > INT_MAX ? INT_MAX : (int)wait->timeout_ms);
}
