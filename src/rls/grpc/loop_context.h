/* The state that the connections and calls of one event loop share. */
#ifndef SEN_RLS_GRPC_LOOP_CONTEXT_H
#define SEN_RLS_GRPC_LOOP_CONTEXT_H

#include "rls/grpc/session_allocator.h"
#include "rls/service/service.h"

#include <sys/queue.h>
#include <uv.h>

struct rls_loop_context {
    struct rls_service *service;
    uv_loop_t loop;
    nghttp2_session_callbacks *session_callbacks;
    nghttp2_option *session_options;
    struct rls_session_allocator allocator;
    struct rls_rule_tree *cached_rules;
    LIST_HEAD(, rls_connection) connections;
    size_t call_count;
    struct rls_call *free_calls;
    size_t free_call_count;
    bool is_draining;

    /* Other threads send `wakeup` while they hold `lock`: after they unlock, the loop may exit. */
    pthread_mutex_t lock;
    uv_async_t wakeup;
    struct rls_call *resume_queue; /* calls that Redis has answered; guarded by `lock` */

    uint8_t io_buffer[65536]; /* reused for every read and write */
};

#endif
