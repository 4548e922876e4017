/* One HTTP/2 connection. Once it has started, only its event loop's thread accesses it. */
#ifndef SEN_RLS_GRPC_CONNECTION_H
#define SEN_RLS_GRPC_CONNECTION_H

#include "base/buffer.h"
#include "rls/grpc/call.h"
#include "rls/grpc/transport.h"

enum rls_connection_state {
    RLS_HANDSHAKING, /* until the client's SETTINGS frame */
    RLS_OPEN,
    RLS_SHUTDOWN_ANNOUNCED, /* a first GOAWAY is sent, but new streams may still be in transit */
    RLS_DRAINING,           /* the final GOAWAY, with the last stream id, is sent */
    RLS_LINGERING, /* all is written; closing now could reset data that the client has not read */
    RLS_CLOSING,
    RLS_CLOSED /* it is freed once no call is pending */
};

struct rls_connection {
    struct rls_loop_context *context;
    struct rls_transport transport;
    uv_poll_t poll;
    int poll_events;
    nghttp2_session *session; /* NULL from RLS_LINGERING on */
    enum rls_connection_state state;
    uint64_t state_start_ms;
    uint64_t last_activity_ms;
    uint64_t drain_timeout_ms;
    struct sen_buffer unsent; /* reading pauses while this is not empty */
    struct sen_arena_budget budget;
    LIST_HEAD(, rls_call) calls;
    LIST_ENTRY(rls_connection) link;
    struct rls_connection *next_to_flush;
    bool needs_flush;
};

/* Creates the context's `session_callbacks` and `session_options`, or returns false. */
bool sen_rls_init_session_config(struct rls_loop_context *context);

/* Takes ownership of `fd`, even on failure. NULL if memory ran out or at max_connections. */
struct rls_connection *sen_rls_connection_new(struct rls_loop_context *context, int fd,
                                              SSL_CTX *tls);

void sen_rls_connection_start(struct rls_connection *connection);

/* Applies the timeouts of the connection and its calls, and the context's `is_draining`. */
void sen_rls_connection_check_timeouts(struct rls_connection *connection);

/* Sends the service's health to the calls that watch it. */
void sen_rls_connection_publish_health(struct rls_connection *connection);

/* Resumes each call of `queue`, and then flushes each of their connections once. */
void sen_rls_resume_queued_calls(struct rls_call *queue);

#endif
