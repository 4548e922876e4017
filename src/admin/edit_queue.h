/* Runs rule edits on a separate thread, so that a slow store delays no other request. */
#ifndef SEN_ADMIN_EDIT_QUEUE_H
#define SEN_ADMIN_EDIT_QUEUE_H

#include "admin/request.h"
#include "io/event_loop.h"

/* The owner initializes `scheduler` and `lock`, and zeroes the rest. */
struct sen_edit_queue {
    struct sen_scheduler scheduler;
    pthread_mutex_t lock;      /* guards the fields below */
    sen_task_t *task;          /* NULL until the first edit, which starts the thread */
    sen_admin_request_t *head; /* the connection limit bounds the length */
    bool is_closed;
};

/* Suspends `request` until its handler has run, or finishes it with an error at once. */
void sen_edit_queue_submit(struct sen_edit_queue *queue, sen_admin_request_t *request);

/* Completes the edit in progress, and rejects the others. Afterwards no request is suspended. */
void sen_edit_queue_close(struct sen_edit_queue *queue);

#endif
