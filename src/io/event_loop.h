/*
 * Event loops, and the scheduler that runs tasks on them. <sentinel/task.h> describes a task.
 * An engine has one scheduler; a module whose threads are not the engine's embeds its own.
 */
#ifndef SEN_IO_EVENT_LOOP_H
#define SEN_IO_EVENT_LOOP_H

#include <sentinel/task.h>

#include <pthread.h>
#include <stdatomic.h>

/* How often a task runs while one of its descriptors cannot be watched. */
#define SEN_UNWATCHED_POLL_MS 20

/* A loop is opened, and its thread is started, for its first task. */
struct sen_event_loop {
    int epoll_fd; /* all three descriptors are -1 while the loop is closed */
    int timer_fd;
    atomic_int wake_fd;
    struct sen_scheduler *scheduler;
    pthread_t thread;
    bool has_thread;
};

/* A task's `no_thread` and `slow` select its loop. The hosted loop has no thread. */
enum { SEN_LOOP_DEFAULT, SEN_LOOP_SLOW, SEN_LOOP_HOSTED, SEN_LOOP_COUNT };

/* Must not move after sen_scheduler_init. */
struct sen_scheduler {
    pthread_mutex_t lock; /* guards this struct, and all of each task except `is_woken` */
    pthread_cond_t run_finished;
    struct sen_event_loop loops[SEN_LOOP_COUNT];
    sen_task_t *tasks; /* newest first */
    bool is_stopping;
};

void sen_scheduler_init(struct sen_scheduler *scheduler);

/* Joins the threads, then removes each task, newest first, which calls its `finish`. */
void sen_scheduler_destroy(struct sen_scheduler *scheduler);

/* These have the contracts of sen_task_new, sen_task_wake and sen_task_free. */
sen_task_t *sen_scheduler_add_task(struct sen_scheduler *scheduler, const sen_task_config_t *config,
                                   sen_error_t *error);
void sen_scheduler_wake_task(sen_task_t *task);
void sen_scheduler_remove_task(sen_task_t *task);

/* These drive the hosted loop, with the contracts of sen_engine_fd and sen_engine_poll. */
int sen_scheduler_get_fd(struct sen_scheduler *scheduler, sen_error_t *error);
void sen_scheduler_poll(struct sen_scheduler *scheduler);

/* Call these around fork(). In the child, tasks stay suspended until sen_scheduler_resume. */
void sen_scheduler_before_fork(struct sen_scheduler *scheduler);
void sen_scheduler_after_fork(struct sen_scheduler *scheduler, bool is_child);
int sen_scheduler_resume(struct sen_scheduler *scheduler, sen_error_t *error);

#endif
