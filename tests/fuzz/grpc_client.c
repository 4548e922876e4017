/* HTTP/2 frames for a worker of sentinel-rls, over a socket pair. */
#include "grpc_client.h"

#include "rls/grpc/methods.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void append_bytes(struct grpc_client *client, const void *bytes, size_t size)
{
    memcpy(client->bytes + client->size, bytes, size);
    client->size += size;
}

static void append_frame_header(struct grpc_client *client, size_t size, uint8_t type,
                                uint8_t flags, uint32_t stream_id)
{
    const uint8_t header[9] = { 0,     (uint8_t)(size >> 8),    (uint8_t)size, type,
                                flags, [8] = (uint8_t)stream_id };
    append_bytes(client, header, sizeof header);
}

/* The first byte selects the method. The others are appended to the header block. */
static void open_stream(struct grpc_client *client, const uint8_t *bytes, size_t size)
{
    static const char header_block[] = "\x83\x86\x01\x01x\x0f\x10\x10"
                                       "application/grpc\x04";
    const struct rls_method *method = sen_rls_methods;
    char path[128];

    for (size_t skipped = size ? bytes[0] % 8 : 0; skipped > 0 && method[1].name; skipped--)
        method++;
    uint8_t length = (uint8_t)snprintf(path, sizeof path, "/%s/%s", method->service, method->name);
    size_t extra_size = size ? size - 1 : 0;
    client->last_stream_id += client->last_stream_id ? 2 : 1;
    append_frame_header(client, sizeof header_block + length + extra_size, NGHTTP2_HEADERS,
                        NGHTTP2_FLAG_END_HEADERS, client->last_stream_id);
    append_bytes(client, header_block, sizeof header_block - 1);
    append_bytes(client, &length, 1);
    append_bytes(client, path, length);
    append_bytes(client, bytes + size - extra_size, extra_size);
}

static void append_step(struct grpc_client *client, uint8_t step, const uint8_t *bytes, size_t size)
{
    uint32_t stream_offset = 2U * (step >> 2 & 3);
    uint32_t stream_id =
        client->last_stream_id > stream_offset ? client->last_stream_id - stream_offset : 0;

    if (step % 4 == STEP_OPEN) {
        open_stream(client, bytes, size);
    } else if (step % 4 != STEP_ANY_FRAME) {
        append_frame_header(client, size, NGHTTP2_DATA, step % 4 == STEP_LAST_DATA, stream_id);
        append_bytes(client, bytes, size);
    } else if (size >= 2) {
        append_frame_header(client, size - 2, bytes[0], bytes[1], stream_id);
        append_bytes(client, bytes + 2, size - 2);
    }
}

void encode_steps(struct grpc_client *client, const uint8_t *steps, size_t size)
{
    client->size = client->last_stream_id = 0;
    append_bytes(client, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
    append_frame_header(client, 0, NGHTTP2_SETTINGS, 0, 0);
    for (size_t offset = 0, count = 0; offset + 2 <= size && count < MAX_STEPS; count++) {
        size_t length =
            steps[offset + 1] < size - offset - 2 ? steps[offset + 1] : size - offset - 2;
        append_step(client, steps[offset], steps + offset + 2, length);
        offset += 2 + length;
    }
}

static void read_response(int fd, struct grpc_client *client)
{
    char discarded[4096];
    const ssize_t size = recv(fd, client->bytes, sizeof client->bytes, MSG_WAITALL);

    client->size = size > 0 ? (size_t)size : 0;
    while (read(fd, discarded, sizeof discarded) > 0)
        continue;
}

bool exchange_frames(struct rls_worker *worker, struct grpc_client *client)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0 ||
        fcntl(fds[1], F_SETFL, O_NONBLOCK) != 0 ||
        write(fds[0], client->bytes, client->size) != (ssize_t)client->size ||
        shutdown(fds[0], SHUT_WR) != 0)
        return false;
    sen_rls_worker_add_connection(worker, fds[1], nullptr);
    read_response(fds[0], client);
    close(fds[0]);
    while (worker->context.service->connection_count > 0)
        sched_yield();
    return worker->context.service->budget.used_bytes == 0 && worker->context.call_count == 0;
}
