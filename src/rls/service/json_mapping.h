/* Requests and responses in protobuf's JSON mapping. */
#ifndef SEN_RLS_SERVICE_JSON_MAPPING_H
#define SEN_RLS_SERVICE_JSON_MAPPING_H

#include "rls/protocol.h"

#include <jansson.h>

/*
 * Returns a message of `type` that `arena` owns and that borrows from `json`. On failure it returns
 * NULL, and either `error` or the arena's `out_of_memory` is set.
 */
void *sen_rls_decode_json(json_t *json, const ProtobufCMessageDescriptor *type,
                          struct sen_arena *arena, sen_error_t *error);

/* The caller owns the result. NULL if memory ran out. */
json_t *sen_rls_encode_json(const ProtobufCMessage *message);

#endif
