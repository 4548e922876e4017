/* Event loops on epoll, each run by its own thread or by the application. */
#include "io/event_loop.h"

#include "base/error.h"
#include "io/thread.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define NO_DEADLINE INT64_MAX

struct sen_task {
    sen_task_config_t config;
    struct sen_event_loop *loop;
    sen_task_t *next;
    sen_wait_t wait; /* its descriptors are in the epoll set exactly while it is not running */
    int64_t deadline_ms;
    atomic_bool is_woken;
    bool is_running;
    bool is_suspended; /* by fork(), or for removal */
};

static void close_loop(struct sen_event_loop *loop)
{
    const int fds[] = { loop->epoll_fd, loop->timer_fd, atomic_exchange(&loop->wake_fd, -1) };
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    loop->epoll_fd = loop->timer_fd = -1;
    loop->has_thread = false;
}

static int open_loop(struct sen_event_loop *loop, sen_error_t *error)
{
    if (loop->epoll_fd >= 0)
        return 0;

    struct epoll_event event = { .events = EPOLLIN };
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    loop->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop->epoll_fd >= 0 && loop->timer_fd >= 0 && loop->wake_fd >= 0 &&
        epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->timer_fd, &event) == 0 &&
        epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->wake_fd, &event) == 0)
        return 0;

    sen_error_set(error, SEN_ERROR_IO, "cannot make an event loop: %m");
    close_loop(loop);
    return -1;
}

static bool is_runnable(const sen_task_t *task, const struct sen_event_loop *loop)
{
    return task->loop == loop && !task->is_running && !task->is_suspended;
}

/* Sets the timer to the earliest deadline, which also clears an expiration. */
static void arm_timer(const struct sen_event_loop *loop)
{
    int64_t earliest_ms = NO_DEADLINE;
    for (const sen_task_t *task = loop->scheduler->tasks; task; task = task->next) {
        const int64_t due_ms = atomic_load(&task->is_woken) ? 0 : task->deadline_ms;
        if (is_runnable(task, loop) && due_ms < earliest_ms)
            earliest_ms = due_ms;
    }

    /* An it_value of zero disarms the timer, so one nanosecond is added. */
    struct itimerspec timer = { 0 };
    if (earliest_ms != NO_DEADLINE)
        timer.it_value = (struct timespec){ earliest_ms / 1000, earliest_ms % 1000 * 1000000 + 1 };
    timerfd_settime(loop->timer_fd, TFD_TIMER_ABSTIME, &timer, nullptr);
}

static void watch_fds(sen_task_t *task)
{
    sen_wait_t *wait = &task->wait;

    for (uint32_t i = 0; i < wait->count; i++) {
        struct epoll_event event = {
            .events = (wait->fds[i].read ? EPOLLIN : 0U) | (wait->fds[i].write ? EPOLLOUT : 0U),
            .data.ptr = task,
        };
        if (epoll_ctl(task->loop->epoll_fd, EPOLL_CTL_ADD, wait->fds[i].fd, &event) != 0)
            sen_wait_at_most(wait, SEN_UNWATCHED_POLL_MS);
    }
}

/* Precedes each run: epoll keeps reporting a closed descriptor that a forked child has open. */
static void unwatch_fds(sen_task_t *task)
{
    for (uint32_t i = 0; i < task->wait.count; i++)
        epoll_ctl(task->loop->epoll_fd, EPOLL_CTL_DEL, task->wait.fds[i].fd, nullptr);
    task->wait.count = 0;
}

/* The caller holds the lock, which is released during the callback. */
static void run_task(struct sen_scheduler *scheduler, sen_task_t *task)
{
    sen_wait_t wait = { .timeout_ms = -1 };

    unwatch_fds(task);
    task->is_running = true;
    pthread_mutex_unlock(&scheduler->lock);
    task->config.run(task->config.user, &wait);
    pthread_mutex_lock(&scheduler->lock);
    task->is_running = false;
    pthread_cond_broadcast(&scheduler->run_finished);

    task->wait = wait;
    watch_fds(task);
    const int64_t now_ms = sen_task_now_ms();
    const int64_t timeout_ms = task->wait.timeout_ms;
    task->deadline_ms =
        timeout_ms < 0 || timeout_ms > NO_DEADLINE - now_ms ? NO_DEADLINE : now_ms + timeout_ms;
}

/* Returns false once the scheduler is stopping. */
static bool run_due_tasks(struct sen_event_loop *loop)
{
    struct sen_scheduler *scheduler = loop->scheduler;
    struct epoll_event events[64];
    eventfd_t wake_count;

    pthread_mutex_lock(&scheduler->lock);
    if (loop->epoll_fd >= 0) {
        /* Events are read under the lock, so that none points to a freed task. */
        const int count = epoll_wait(loop->epoll_fd, events, sizeof events / sizeof *events, 0);
        for (int i = 0; i < count; i++)
            if (events[i].data.ptr)
                ((sen_task_t *)events[i].data.ptr)->deadline_ms = 0;
        eventfd_read(loop->wake_fd, &wake_count);

        const int64_t now_ms = sen_task_now_ms();
        for (sen_task_t *task = scheduler->tasks; task; task = task->next)
            if (!scheduler->is_stopping && is_runnable(task, loop) &&
                (atomic_exchange(&task->is_woken, false) || task->deadline_ms <= now_ms))
                run_task(scheduler, task);
        arm_timer(loop);
    }
    const bool is_stopping = scheduler->is_stopping;
    pthread_mutex_unlock(&scheduler->lock);
    return !is_stopping;
}

static void *run_loop_thread(void *argument)
{
    struct sen_event_loop *loop = argument;
    struct pollfd epoll_readable = { .fd = loop->epoll_fd, .events = POLLIN };

    pthread_setname_np(pthread_self(), "sentinel");
    while (run_due_tasks(loop))
        poll(&epoll_readable, 1, -1);
    return nullptr;
}

/* Opens `loop`, and starts its thread unless it is the hosted loop. The caller holds the lock. */
static int start_loop(struct sen_event_loop *loop, sen_error_t *error)
{
    if (open_loop(loop, error) != 0)
        return -1;
    if (loop == &loop->scheduler->loops[SEN_LOOP_HOSTED] || loop->has_thread)
        return 0;
    loop->has_thread = sen_start_thread(&loop->thread, run_loop_thread, loop);
    return loop->has_thread ? 0 : sen_error_set(error, SEN_ERROR_IO, "cannot start a thread: %m");
}

void sen_scheduler_init(struct sen_scheduler *scheduler)
{
    *scheduler = (struct sen_scheduler){ .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .run_finished = PTHREAD_COND_INITIALIZER };
    for (size_t i = 0; i < SEN_LOOP_COUNT; i++)
        scheduler->loops[i] = (struct sen_event_loop){ -1, -1, -1, .scheduler = scheduler };
}

void sen_scheduler_destroy(struct sen_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    scheduler->is_stopping = true;
    pthread_mutex_unlock(&scheduler->lock);
    for (size_t i = 0; i < SEN_LOOP_COUNT; i++) {
        if (scheduler->loops[i].has_thread) {
            eventfd_write(scheduler->loops[i].wake_fd, 1);
            pthread_join(scheduler->loops[i].thread, nullptr);
        }
    }
    while (scheduler->tasks)
        sen_scheduler_remove_task(scheduler->tasks); // NOLINT(clang-analyzer-unix.Malloc): unlinks
    for (size_t i = 0; i < SEN_LOOP_COUNT; i++)
        close_loop(&scheduler->loops[i]);
    pthread_cond_destroy(&scheduler->run_finished);
    pthread_mutex_destroy(&scheduler->lock);
}

sen_task_t *sen_scheduler_add_task(struct sen_scheduler *scheduler, const sen_task_config_t *config,
                                   sen_error_t *error)
{
    sen_task_t *task = calloc(1, sizeof *task);
    if (!task) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    const size_t threaded_loop = config->slow ? SEN_LOOP_SLOW : SEN_LOOP_DEFAULT;
    task->loop = &scheduler->loops[config->no_thread ? SEN_LOOP_HOSTED : threaded_loop];
    task->config = *config;

    pthread_mutex_lock(&scheduler->lock);
    if (start_loop(task->loop, error) == 0) {
        task->next = scheduler->tasks;
        scheduler->tasks = task;
        arm_timer(task->loop);
    } else {
        free(task);
        task = nullptr;
    }
    pthread_mutex_unlock(&scheduler->lock);
    return task;
}

void sen_scheduler_wake_task(sen_task_t *task)
{
    if (!atomic_exchange(&task->is_woken, true))
        eventfd_write(task->loop->wake_fd, 1);
}

void sen_scheduler_remove_task(sen_task_t *task)
{
    if (!task)
        return;
    struct sen_scheduler *scheduler = task->loop->scheduler;

    pthread_mutex_lock(&scheduler->lock);
    task->is_suspended = true; /* otherwise a busy task could run again before this thread wakes */
    while (task->is_running)
        pthread_cond_wait(&scheduler->run_finished, &scheduler->lock);
    unwatch_fds(task);
    sen_task_t **link = &scheduler->tasks;
    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
    pthread_mutex_unlock(&scheduler->lock);

    if (task->config.finish)
        task->config.finish(task->config.user);
    free(task);
}

int sen_scheduler_get_fd(struct sen_scheduler *scheduler, sen_error_t *error)
{
    struct sen_event_loop *loop = &scheduler->loops[SEN_LOOP_HOSTED];

    pthread_mutex_lock(&scheduler->lock);
    const int fd = open_loop(loop, error) == 0 ? loop->epoll_fd : -1;
    pthread_mutex_unlock(&scheduler->lock);
    return fd;
}

void sen_scheduler_poll(struct sen_scheduler *scheduler)
{
    run_due_tasks(&scheduler->loops[SEN_LOOP_HOSTED]);
}

void sen_scheduler_before_fork(struct sen_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    for (sen_task_t *task = scheduler->tasks; task; task = task->next)
        if (task->config.before_fork)
            task->config.before_fork(task->config.user);
}

void sen_scheduler_after_fork(struct sen_scheduler *scheduler, bool is_child)
{
    if (is_child) {
        /* An epoll set is shared with the parent, so the child may only close it. */
        for (size_t i = 0; i < SEN_LOOP_COUNT; i++)
            close_loop(&scheduler->loops[i]);
        pthread_cond_init(&scheduler->run_finished, nullptr);
    }
    for (sen_task_t *task = scheduler->tasks; task; task = task->next) {
        if (is_child) {
            task->is_suspended = true;
            task->is_running = false;
            task->wait.count = 0;
        }
        if (task->config.after_fork)
            task->config.after_fork(task->config.user, is_child);
    }
    pthread_mutex_unlock(&scheduler->lock);
}

int sen_scheduler_resume(struct sen_scheduler *scheduler, sen_error_t *error)
{
    int status = 0;

    pthread_mutex_lock(&scheduler->lock);
    for (sen_task_t *task = scheduler->tasks; task; task = task->next) {
        if (!task->is_suspended || task->is_running)
            continue;
        status = start_loop(task->loop, error);
        if (status != 0)
            break;
        task->is_running = true;
        pthread_mutex_unlock(&scheduler->lock);
        if (task->config.resume)
            task->config.resume(task->config.user);
        pthread_mutex_lock(&scheduler->lock);
        task->is_running = task->is_suspended = false;
        task->deadline_ms = 0;
        pthread_cond_broadcast(&scheduler->run_finished);
        arm_timer(task->loop);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return status;
}
