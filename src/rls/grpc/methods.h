/* The gRPC methods that the server implements. */
#ifndef SEN_RLS_GRPC_METHODS_H
#define SEN_RLS_GRPC_METHODS_H

#include "rls/grpc/call.h"

struct rls_method {
    const char *service;
    const char *name;
    const ProtobufCMessageDescriptor *request_type;
    bool is_streaming; /* it handles any number of requests, each on arrival */
    /* `request` lasts as long as a unary call. In a streaming call it lasts until this returns. */
    void (*handle_request)(struct rls_call *call, const ProtobufCMessage *request);
};

/* Grouped by service, and terminated by a zeroed element. */
extern const struct rls_method sen_rls_methods[];

/* Advances the call's decision, and sends the response unless that leaves `is_pending` set. */
void sen_rls_resume_call(struct rls_call *call);

/* Sends the service's health, unless it is the same as in the call's previous message. */
void sen_rls_send_health(struct rls_call *call);

void sen_rls_handle_reflection(struct rls_call *call, const ProtobufCMessage *message);

#endif
