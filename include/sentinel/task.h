/*
 * Background work. A task is a callback that runs when a file descriptor is ready or a deadline has
 * passed. It runs either from the program's event loop or on a thread of the engine. That thread
 * starts with the first task that needs it, and blocks every signal.
 */
#ifndef SENTINEL_TASK_H
#define SENTINEL_TASK_H

#include <sentinel/base.h>

SEN_BEGIN_DECLS

/*
 * Returns a file descriptor that is readable whenever sen_engine_poll has work for the tasks and
 * sources that have `no_thread`. That includes their timers, so the event loop needs no timeout.
 *
 * Ownership: the engine owns the descriptor; do not read or close it. A forked child must call this
 *            function again after sen_engine_after_fork, and gets a different descriptor.
 * Failure:   returns -1.
 */
SEN_API int sen_engine_fd(sen_engine_t *engine, sen_error_t *error);

/* Runs the tasks that are due, on the calling thread. It never waits for the network. */
SEN_API void sen_engine_poll(sen_engine_t *engine);

/*
 * Resumes background work in a forked child, with new connections and, if a task needs one, a new
 * thread. Until this call, the child's rules are active but all background work is stopped. In any
 * other process, it does nothing.
 *
 * Failure:   a descriptor or the thread could not be created. The caller may retry.
 */
SEN_API int sen_engine_after_fork(sen_engine_t *engine, sen_error_t *error);

/* The rest of this header is for implementing custom sources and backends. */

typedef struct sen_task sen_task_t;

#define SEN_WAIT_MAX 8

/* The events at which a task runs next. It is empty at the start of each run. */
typedef struct sen_wait {
    int64_t timeout_ms; /* negative: no deadline */
    uint32_t count;
    struct {
        int fd; /* must stay open until the next run, and no other task may wait for it */
        bool read;
        bool write;
    } fds[SEN_WAIT_MAX];
} sen_wait_t;

/* Add a descriptor or a timeout to `wait`. Of several timeouts, the shortest applies. */
SEN_API void sen_wait_for_fd(sen_wait_t *wait, int fd, bool read, bool write);
SEN_API void sen_wait_at_most(sen_wait_t *wait, int64_t timeout_ms);

/*
 * Blocks the calling thread until an event of `wait` occurs. This lets the same code implement both
 * a task and a blocking function.
 */
SEN_API void sen_wait_block(const sen_wait_t *wait);

/* Returns the monotonic time on which deadlines are based. It ignores sen_config_t.clock_ns. */
SEN_API int64_t sen_task_now_ms(void);

typedef struct sen_task_config {
    /* Called soon after sen_task_new, and then at the events that it stores in `wait`. It may also
     * be called early. It runs outside any lock, never overlaps with itself, and must not wait for
     * the network. */
    void (*run)(void *user, sen_wait_t *wait);
    /* Optional. Called before and after fork(), to acquire the task's own locks and to release them
     * in both processes. They must not call the engine. A run that is in progress during fork()
     * does not finish in the child. */
    void (*before_fork)(void *user);
    void (*after_fork)(void *user, bool child);
    /* Optional. Called in sen_engine_after_fork, before the task's first run in the child. */
    void (*resume)(void *user);
    /* Optional. Called as the last callback, in sen_task_free or sen_engine_free. */
    void (*finish)(void *user);
    void *user;
    bool no_thread; /* run from sen_engine_poll */
    /* A run may take long, for example to read a file or to parse a document. Slow tasks share a
     * second thread, so that they do not delay a task for which calls are waiting. */
    bool slow;
    uint64_t reserved[6];
} sen_task_config_t;

/*
 * Creates and starts a task.
 *
 * Ownership: the engine owns the result, until sen_task_free or sen_engine_free.
 * Failure:   returns NULL, without calling `finish`.
 */
SEN_API sen_task_t *sen_task_new(sen_engine_t *engine, const sen_task_config_t *config,
                                 sen_error_t *error);

/*
 * Schedules `task` to run soon.
 *
 * Threads:   any; lock-free. It makes at most one system call, and none if the task is already
 *            scheduled.
 */
SEN_API void sen_task_wake(sen_task_t *task);

/*
 * Stops and frees `task`, which may be NULL.
 *
 * Threads:   waits for a run in progress, so it must not be called from the task's own `run`.
 */
SEN_API void sen_task_free(sen_task_t *task);

SEN_END_DECLS

#endif
