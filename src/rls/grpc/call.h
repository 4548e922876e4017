/* One gRPC call, which is one HTTP/2 stream: its lifetime, and sending its response. */
#ifndef SEN_RLS_GRPC_CALL_H
#define SEN_RLS_GRPC_CALL_H

#include "rls/grpc/loop_context.h"
#include "rls/service/decision.h"

#define RLS_PREFIX_SIZE 5 /* a message's compression flag and length */

struct rls_call {
    struct rls_loop_context *context;
    struct rls_connection *connection;
    nghttp2_session *session; /* invalid once `is_closed` is set */
    LIST_ENTRY(rls_call) link;
    struct rls_call *next; /* in the context's resume_queue or free_calls */
    int32_t stream_id;
    uint64_t start_ms;

    /* From the request headers. */
    const struct rls_method *method;
    bool is_post, is_grpc, has_encoding;

    /* The message that is being received. */
    uint8_t prefix[RLS_PREFIX_SIZE];
    size_t received_size; /* includes the prefix */
    rls_bytes message;
    bool has_unary_message; /* the only message of a unary call is complete */
    bool end_of_stream;     /* the client has closed its side */

    struct rls_output *first_output, *last_output;
    struct rls_status status;
    bool headers_submitted;
    bool is_deferred; /* nghttp2 needs nghttp2_session_resume_data to send more */
    bool is_finished; /* it has its status, or `is_closed` is set */
    bool is_closed;   /* its stream no longer exists */
    bool is_pending;  /* it is waiting for Redis, and must not be freed */
    bool watches_health, last_sent_healthy;

    struct rls_decision decision;
    struct sen_arena_budget budget;
    struct sen_arena arena;
    /* Enough for a typical request and its response. */
    alignas(SEN_ARENA_ALIGNMENT) uint8_t arena_buffer[1536];
};

/* Returns NULL if the loop has too many calls or memory ran out. `budget` is the connection's. */
struct rls_call *sen_rls_call_new(struct rls_loop_context *context, nghttp2_session *session,
                                  int32_t stream_id, struct sen_arena_budget *budget);
void sen_rls_call_free(struct rls_call *call);

/* Frees the call's allocations, so that a streaming call's memory does not accumulate. */
void sen_rls_call_reset_arena(struct rls_call *call);

/* These three do nothing if the call is finished. */
void sen_rls_call_send(struct rls_call *call, const ProtobufCMessage *response);
void sen_rls_call_finish(struct rls_call *call, struct rls_status status);
void sen_rls_call_reject(struct rls_call *call, const char *http_status);

#endif
