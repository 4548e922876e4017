/* A thread with an event loop that serves gRPC connections. Other threads call these functions. */
#ifndef SEN_RLS_GRPC_WORKER_H
#define SEN_RLS_GRPC_WORKER_H

#include "rls/grpc/connection.h"

struct rls_worker {
    struct rls_loop_context context;
    pthread_t thread;
    uv_timer_t timer;
    bool last_published_healthy;
    LIST_HEAD(, rls_connection) accept_queue; /* guarded by context.lock */
    bool stop_requested;                      /* guarded by context.lock */
};

/* Returns NULL on failure. */
struct rls_worker *sen_rls_worker_start(struct rls_service *service, sen_error_t *error);

/* Takes ownership of `fd`. Returns false if the connection was rejected. `tls` may be NULL. */
bool sen_rls_worker_add_connection(struct rls_worker *worker, int fd, SSL_CTX *tls);

/* Makes the worker publish the service's health and, with `stop`, drain and exit. */
void sen_rls_wake_worker(struct rls_worker *worker, bool stop);

/* Waits for a stopped worker, and frees it. */
void sen_rls_worker_join(struct rls_worker *worker);

/* Closes the handles of `loop`, which must not be running, and then the loop. */
void sen_rls_close_loop(uv_loop_t *loop);

#endif
