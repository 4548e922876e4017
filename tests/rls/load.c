/*
 * load PORT METHOD KEYS SECONDS RATE: calls a server on loopback, and prints the calls, the
 * seconds, and the median and 99th percentile in microseconds. h2load cannot vary a request's body.
 *
 * METHOD is POST, or GET for a file server. With a RATE of 0 it keeps every stream busy.
 * Otherwise it follows a schedule, and times each call from when it was due.
 */
#include "platform/clock.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CONNECTION_COUNT = 4,
    BUSY_STREAMS = 32,
    MAX_STREAMS = 100,
    BUFFER_SIZE = 65536,
    MAX_LATENCY_US = 100000
};

#define HEADER(name, value)                                                                        \
    { (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, strlen(value),                      \
      NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE }

/* The domain "bench", and one descriptor whose "user" is the eight digits at the end. */
static const char message[] = "\0\0\0\0\x1b"
                              "\x0a\5bench"
                              "\x12\x12\x0a\x10"
                              "\x0a\4user"
                              "\x12\x08"
                              "00000000";

struct connection {
    int fd;
    nghttp2_session *session;
    int open_count;
    double due_s[2 * MAX_STREAMS]; /* the scheduled start of each open call; 0 if unused */
};

static struct {
    const char *method;
    uint64_t key_count, sent_count, started_count, finished_count, ok_count;
    uint64_t histogram[MAX_LATENCY_US + 1];
    double now_s;
} run;

static double read_clock_s(void)
{
    return (double)sen_read_clock_ns(CLOCK_MONOTONIC) / 1e9;
}

static ssize_t read_body(nghttp2_session *, int32_t, uint8_t *buffer, size_t size, uint32_t *flags,
                         nghttp2_data_source *, void *)
{
    const size_t length = sizeof message - 1;
    if (size < length)
        errx(1, "the server's window is too small");
    memcpy(buffer, message, length);
    /* A large prime stride visits every key, in no cache-friendly order. */
    uint64_t key = run.sent_count++ * 1000003 % run.key_count;
    for (uint8_t *digit = buffer + length - 1; key; key /= 10)
        *digit-- = (uint8_t)('0' + key % 10);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

/* A response starts with the verdict OK and a status. The file server's file has the same start. */
static int on_data(nghttp2_session *, uint8_t, int32_t, const uint8_t *data, size_t size, void *)
{
    run.ok_count += size >= 7 && data[5] == 8 && data[6] == 1;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t, void *user)
{
    struct connection *connection = user;
    double *due_s = nghttp2_session_get_stream_user_data(session, stream);
    double us = (run.now_s - *due_s) * 1e6;
    run.histogram[us < (double)MAX_LATENCY_US ? (size_t)(us > 0 ? us : 0) : MAX_LATENCY_US]++;
    run.finished_count++;
    connection->open_count--;
    *due_s = 0;
    return 0;
}

static void open_connection(struct connection *connection, uint16_t port)
{
    const struct sockaddr_in address = { .sin_family = AF_INET,
                                         .sin_port = htons(port),
                                         .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    connection->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connection->fd < 0 ||
        connect(connection->fd, (const struct sockaddr *)&address, sizeof address) != 0)
        err(1, "connect");
    setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        errx(1, "out of memory");
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    if (nghttp2_session_client_new(&connection->session, callbacks, connection) != 0)
        errx(1, "out of memory");
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, nullptr, 0);
    nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0, 1 << 28);
}

static void start_call(struct connection *connection, double due_s)
{
    const bool is_get = strcmp(run.method, "GET") == 0;
    const char *path = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

    const nghttp2_nv headers[] = {
        HEADER(":method", run.method), HEADER(":scheme", "http"),
        HEADER(":path", path),         HEADER(":authority", "rls"),
        HEADER("te", "trailers"),      HEADER("content-type", "application/grpc")
    };
    size_t index = run.started_count++ % (2 * MAX_STREAMS);
    while (connection->due_s[index] != 0)
        index = (index + 1) % (2 * MAX_STREAMS);
    connection->due_s[index] = due_s;
    connection->open_count++;
    if (nghttp2_submit_request(connection->session, nullptr, headers, is_get ? 4 : 6,
                               is_get ? nullptr
                                      : &(nghttp2_data_provider){ .read_callback = read_body },
                               &connection->due_s[index]) < 0)
        errx(1, "cannot start a call");
}

static void exchange_frames(struct connection *connection)
{
    static uint8_t buffer[BUFFER_SIZE];
    size_t used = 0;
    const uint8_t *frame;
    for (ssize_t size; used < BUFFER_SIZE / 2 &&
                       (size = nghttp2_session_mem_send(connection->session, &frame)) > 0;
         used += (size_t)size)
        memcpy(buffer + used, frame, (size_t)size);
    if (used && send(connection->fd, buffer, used, MSG_NOSIGNAL) != (ssize_t)used)
        err(1, "send");

    ssize_t size = recv(connection->fd, buffer, sizeof buffer, MSG_DONTWAIT);
    const bool would_block = size < 0 && errno == EAGAIN;
    run.now_s = read_clock_s();
    if (would_block)
        return;
    if (size <= 0 || nghttp2_session_mem_recv(connection->session, buffer, (size_t)size) < 0)
        errx(1, "the connection failed");
}

static size_t get_percentile_us(double fraction)
{
    size_t us = 0;
    for (uint64_t cumulative_count = run.histogram[0];
         (double)cumulative_count < fraction * (double)run.finished_count;)
        cumulative_count += run.histogram[++us];
    return us;
}

int main(int argc, char **argv)
{
    static struct connection connections[CONNECTION_COUNT];
    if (argc != 6)
        errx(2, "usage: load PORT POST|GET KEYS SECONDS RATE");
    run.method = argv[2];
    run.key_count = strtoull(argv[3], nullptr, 10);
    const double seconds = strtod(argv[4], nullptr);
    const double rate = strtod(argv[5], nullptr);
    for (int i = 0; i < CONNECTION_COUNT; i++)
        open_connection(&connections[i], (uint16_t)strtoul(argv[1], nullptr, 10));

    const double start = run.now_s = read_clock_s();
    for (int index = 0; run.now_s < start + seconds || run.finished_count < run.started_count;
         index++) {
        struct connection *connection = &connections[index %= CONNECTION_COUNT];
        while (run.now_s < start + seconds &&
               connection->open_count < (rate > 0 ? MAX_STREAMS : BUSY_STREAMS)) {
            double due_s = rate > 0 ? start + (double)run.started_count / rate : run.now_s;
            if (due_s > run.now_s)
                break;
            start_call(connection, due_s);
        }
        exchange_frames(connection);
    }
    if (run.ok_count != run.finished_count)
        errx(1, "%llu responses were not OK",
             (unsigned long long)(run.finished_count - run.ok_count));
    printf("%llu %f %zu %zu\n", (unsigned long long)run.finished_count, run.now_s - start,
           get_percentile_us(0.5), get_percentile_us(0.99));
    return 0;
}
