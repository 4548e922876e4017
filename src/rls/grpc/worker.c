/* A worker's event loop: its timer, and the requests of other threads. */
#include "rls/grpc/worker.h"

enum { TIMER_INTERVAL_MS = 500, DRAINING_TIMER_INTERVAL_MS = 50 };

static void on_timer(uv_timer_t *timer)
{
    struct rls_loop_context *context = timer->data;
    /* Otherwise an idle worker would keep replaced rules from being freed. */
    sen_rls_release_rules(context->cached_rules);
    context->cached_rules = nullptr;

    struct rls_connection *connection;
    for (connection = LIST_FIRST(&context->connections); connection;
         connection = LIST_NEXT(connection, link))
        sen_rls_connection_check_timeouts(connection);
    if (context->is_draining && LIST_EMPTY(&context->connections))
        uv_stop(&context->loop);
}

static void on_wakeup(uv_async_t *wakeup)
{
    struct rls_worker *worker = wakeup->data;
    struct rls_loop_context *context = &worker->context;
    pthread_mutex_lock(&context->lock);
    struct rls_call *resume_queue = context->resume_queue;
    context->resume_queue = nullptr;
    struct rls_connection *connection = LIST_FIRST(&worker->accept_queue);
    LIST_INIT(&worker->accept_queue);
    const bool stop_requested = worker->stop_requested;
    pthread_mutex_unlock(&context->lock);

    sen_rls_resume_queued_calls(resume_queue);
    for (struct rls_connection *next; connection; connection = next) {
        next = LIST_NEXT(connection, link);
        sen_rls_connection_start(connection);
    }

    const bool is_healthy = context->service->is_healthy;
    if (is_healthy != worker->last_published_healthy) {
        worker->last_published_healthy = is_healthy;
        for (connection = LIST_FIRST(&context->connections); connection;
             connection = LIST_NEXT(connection, link))
            sen_rls_connection_publish_health(connection);
    }
    if (stop_requested && !context->is_draining) {
        context->is_draining = true;
        uv_timer_start(&worker->timer, on_timer, 0, DRAINING_TIMER_INTERVAL_MS);
    }
}

static void *run_loop(void *loop)
{
    uv_run(loop, UV_RUN_DEFAULT);
    return nullptr;
}

static void close_handle(uv_handle_t *handle, void *)
{
    if (!uv_is_closing(handle))
        uv_close(handle, nullptr);
}

void sen_rls_close_loop(uv_loop_t *loop)
{
    uv_walk(loop, close_handle, nullptr);
    run_loop(loop);
    uv_loop_close(loop);
}

static void free_worker(struct rls_worker *worker)
{
    struct rls_loop_context *context = &worker->context;
    for (struct rls_call *call; (call = context->free_calls); free(call))
        context->free_calls = call->next;
    sen_rls_release_rules(context->cached_rules);
    nghttp2_session_callbacks_del(context->session_callbacks);
    nghttp2_option_del(context->session_options);
    sen_rls_allocator_free(&context->allocator);
    free(worker);
}

/* libuv aborts if it cannot grow its descriptor table, so retry until memory is available. */
static void *realloc_with_retry(void *memory, size_t size)
{
    void *resized;
    while (!(resized = realloc(memory, size)))
        uv_sleep(1);
    return resized;
}

[[gnu::constructor]] static void install_libuv_allocator(void)
{
    uv_replace_allocator(malloc, realloc_with_retry, calloc, free);
}

/* Returns 0 or a libuv error code. */
static int start_thread(struct rls_worker *worker)
{
    struct rls_loop_context *context = &worker->context;
    int status = uv_loop_init(&context->loop);
    if (status != 0)
        return status;
    context->wakeup.data = worker;
    worker->timer.data = context;
    uv_timer_init(&context->loop, &worker->timer);
    uv_timer_start(&worker->timer, on_timer, TIMER_INTERVAL_MS, TIMER_INTERVAL_MS);
    status = uv_async_init(&context->loop, &context->wakeup, on_wakeup);
    if (status == 0)
        status = -pthread_create(&worker->thread, nullptr, run_loop, &context->loop);
    if (status != 0)
        sen_rls_close_loop(&context->loop);
    return status;
}

struct rls_worker *sen_rls_worker_start(struct rls_service *service, sen_error_t *error)
{
    struct rls_worker *worker = calloc(1, sizeof *worker);
    int status = UV_ENOMEM;
    if (worker) {
        worker->context.service = service;
        worker->last_published_healthy = service->is_healthy;
        pthread_mutex_init(&worker->context.lock, nullptr);
        if (sen_rls_init_session_config(&worker->context) && (status = start_thread(worker)) == 0)
            return worker;
        free_worker(worker);
    }
    sen_error_set(error, SEN_ERROR_IO, "cannot start a worker: %s", uv_strerror(status));
    return nullptr;
}

bool sen_rls_worker_add_connection(struct rls_worker *worker, int fd, SSL_CTX *tls)
{
    struct rls_connection *connection = sen_rls_connection_new(&worker->context, fd, tls);
    if (!connection)
        return false;
    pthread_mutex_lock(&worker->context.lock);
    LIST_INSERT_HEAD(&worker->accept_queue, connection, link);
    uv_async_send(&worker->context.wakeup);
    pthread_mutex_unlock(&worker->context.lock);
    return true;
}

void sen_rls_wake_worker(struct rls_worker *worker, bool stop)
{
    pthread_mutex_lock(&worker->context.lock);
    worker->stop_requested = stop;
    uv_async_send(&worker->context.wakeup);
    pthread_mutex_unlock(&worker->context.lock);
}

void sen_rls_worker_join(struct rls_worker *worker)
{
    pthread_join(worker->thread, nullptr);
    sen_rls_close_loop(&worker->context.loop);
    free_worker(worker);
}
