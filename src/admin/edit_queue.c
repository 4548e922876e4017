/* The queue of suspended edit requests, and the task that handles them. */
#include "admin/edit_queue.h"

static int reject_during_shutdown(sen_admin_request_t *request)
{
    return sen_error_set(&request->error, SEN_ERROR_IO, "the service is stopping");
}

static void drain_queue(void *user, sen_wait_t *)
{
    struct sen_edit_queue *queue = user;

    pthread_mutex_lock(&queue->lock);
    for (sen_admin_request_t *request; (request = queue->head);) {
        sen_handler_t *handle = queue->is_closed ? reject_during_shutdown : request->route->handle;
        queue->head = request->next;
        pthread_mutex_unlock(&queue->lock);
        sen_request_finish(request, handle(request));
        sen_http_resume_exchange(&request->http);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
}

void sen_edit_queue_submit(struct sen_edit_queue *queue, sen_admin_request_t *request)
{
    const sen_task_config_t config = { .run = drain_queue, .user = queue };

    pthread_mutex_lock(&queue->lock);
    if (queue->is_closed) {
        sen_request_finish(request, reject_during_shutdown(request));
    } else if (!queue->task && !(queue->task = sen_scheduler_add_task(&queue->scheduler, &config,
                                                                      &request->error))) {
        sen_request_finish(request, -1);
    } else {
        sen_admin_request_t **link = &queue->head;
        while (*link)
            link = &(*link)->next;
        *link = request;
        sen_http_suspend_exchange(&request->http);
        sen_scheduler_wake_task(queue->task);
    }
    pthread_mutex_unlock(&queue->lock);
}

void sen_edit_queue_close(struct sen_edit_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_mutex_unlock(&queue->lock);
    sen_scheduler_destroy(&queue->scheduler);
    drain_queue(queue, nullptr);
}
