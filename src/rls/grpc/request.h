/* Receiving a call's request, and passing each message to the call's method. */
#ifndef SEN_RLS_GRPC_REQUEST_H
#define SEN_RLS_GRPC_REQUEST_H

#include "rls/grpc/methods.h"

/* The connection calls these in this order. */
void sen_rls_receive_header(struct rls_call *call, rls_bytes name, rls_bytes value);
void sen_rls_validate_headers(struct rls_call *call);
void sen_rls_receive_data(struct rls_call *call, const uint8_t *data, size_t size);
void sen_rls_receive_end_of_stream(struct rls_call *call);

#endif
