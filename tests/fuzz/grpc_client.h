/* A gRPC client that sends all its frames at once to a sentinel-rls worker in this process. */
#ifndef TESTS_FUZZ_GRPC_CLIENT_H
#define TESTS_FUZZ_GRPC_CLIENT_H

#include "rls/grpc/worker.h"

/* Limits the frames to what fits in a socket's buffer. */
#define MAX_STEPS 64

/* The low two bits of a step's first byte. The next two select a stream, newest first. */
enum step { STEP_OPEN, STEP_DATA, STEP_LAST_DATA, STEP_ANY_FRAME };

struct grpc_client {
    uint8_t bytes[MAX_STEPS * 1024];
    size_t size;
    uint32_t last_stream_id;
};

/* Encodes `steps` as frames. Each step is a type byte, a length byte and that many bytes. */
void encode_steps(struct grpc_client *client, const uint8_t *steps, size_t size);

/*
 * Sends `client->bytes` on a new connection, and replaces them with the start of the response.
 * Returns whether the worker freed all of the connection's calls and memory after it closed.
 */
bool exchange_frames(struct rls_worker *worker, struct grpc_client *client);

#endif
