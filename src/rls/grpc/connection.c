/* A connection's I/O, its nghttp2 session, and its state from the handshake to the close. */
#include "rls/grpc/connection.h"

#include "rls/grpc/request.h"

#include <unistd.h>

enum {
    HANDSHAKE_TIMEOUT_MS = 10000,
    ROUND_TRIP_TIMEOUT_MS = 1000,
    SHUTDOWN_TIMEOUT_MS = 10000,
    REQUEST_TIMEOUT_MS = 30000,
    MAX_STREAMS = 1024,
    MAX_BUFFERED_BYTES = 16 << 20,
    WINDOW_SIZE = 4 << 20
};

static void flush_output(struct rls_connection *connection);

static void set_state(struct rls_connection *connection, enum rls_connection_state state)
{
    connection->state = state;
    connection->state_start_ms = uv_now(&connection->context->loop);
}

struct rls_connection *sen_rls_connection_new(struct rls_loop_context *context, int fd,
                                              SSL_CTX *tls)
{
    struct rls_service *service = context->service;
    const bool at_limit = service->connection_count >= (size_t)service->settings->max_connections;
    struct rls_connection *connection = at_limit ? nullptr : calloc(1, sizeof *connection);
    if (!connection)
        close(fd);
    if (!connection || !sen_rls_transport_open(&connection->transport, fd, tls)) {
        rls_count_event(service, RLS_CONNECTION_REJECTED);
        free(connection);
        return nullptr;
    }
    service->connection_count++;
    connection->context = context;
    connection->budget.max_bytes = MAX_BUFFERED_BYTES;
    connection->budget.parent = &service->budget;
    return connection;
}

static void free_if_unused(struct rls_connection *connection)
{
    if (connection->state != RLS_CLOSED || !LIST_EMPTY(&connection->calls))
        return;
    LIST_REMOVE(connection, link);
    free(connection->unsent.data);
    free(connection);
}

/* A pending call is freed later, by sen_rls_resume_queued_calls. */
static void close_call(struct rls_call *call)
{
    struct rls_connection *connection = call->connection;
    call->is_closed = call->is_finished = true;
    if (call->is_pending)
        return;
    LIST_REMOVE(call, link);
    sen_rls_call_free(call);
    free_if_unused(connection);
}

static void on_closed(uv_handle_t *handle)
{
    struct rls_connection *connection = handle->data;
    sen_rls_transport_close(&connection->transport);
    connection->context->service->connection_count--;
    connection->state = RLS_CLOSED;
    free_if_unused(connection);
}

static void close_session(struct rls_connection *connection)
{
    nghttp2_session_del(connection->session);
    connection->session = nullptr;
    for (struct rls_call *call = LIST_FIRST(&connection->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        close_call(call);
    }
}

static void close_connection(struct rls_connection *connection)
{
    set_state(connection, RLS_CLOSING);
    close_session(connection);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
}

static void on_socket_ready(uv_poll_t *poll, int status, int)
{
    struct rls_connection *connection = poll->data;
    struct rls_loop_context *context = connection->context;
    ssize_t size = status < 0 ? -1 : 0;
    if (size == 0 && connection->unsent.size == 0)
        size = sen_rls_transport_read(&connection->transport, context->io_buffer,
                                      sizeof context->io_buffer);
    if (size > 0 && connection->session)
        size = nghttp2_session_mem_recv(connection->session, context->io_buffer, (size_t)size);
    if (size < 0)
        close_connection(connection);
    else
        flush_output(connection);
}

/* Appends the bytes that the socket does not accept to `unsent`. Returns false on an error. */
static bool write_or_buffer(struct rls_connection *connection, const uint8_t *data, size_t size)
{
    ssize_t sent = size ? sen_rls_transport_write(&connection->transport, data, size) : 0;
    return sent >= 0 && ((size_t)sent == size ||
                         sen_buffer_append(&connection->unsent, data + sent, size - (size_t)sent));
}

static bool write_unsent(struct rls_connection *connection)
{
    const struct sen_buffer unsent = connection->unsent;
    connection->unsent = (struct sen_buffer){ 0 };
    const bool succeeded = write_or_buffer(connection, (uint8_t *)unsent.data, unsent.size);
    free(unsent.data);
    return succeeded;
}

/* Coalesces frames, so that a batch of responses costs one system call. */
static bool write_frames(struct rls_connection *connection)
{
    uint8_t *buffer = connection->context->io_buffer;
    size_t used = 0;
    for (;;) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(connection->session, &frame);
        if (size <= 0)
            return size == 0 && write_or_buffer(connection, buffer, used);
        if (used + (size_t)size > sizeof connection->context->io_buffer) {
            if (!write_or_buffer(connection, buffer, used))
                return false;
            if (connection->unsent.size > 0)
                return sen_buffer_append(&connection->unsent, frame, (size_t)size);
            used = 0;
        }
        /* The frame fits, because nghttp2 limits frames to about 16 KiB. */
        memcpy(buffer + used, frame, (size_t)size);
        used += (size_t)size;
    }
}

/* Must not be called from a callback of the session. */
static void flush_output(struct rls_connection *connection)
{
    nghttp2_session *session = connection->session;
    const struct sen_buffer *unsent = &connection->unsent;
    if (!session)
        return;
    if ((unsent->size > 0 && !write_unsent(connection)) ||
        (unsent->size == 0 && sen_rls_transport_is_ready(&connection->transport) &&
         !write_frames(connection))) {
        close_connection(connection);
        return;
    }
    if (unsent->size == 0 && !nghttp2_session_want_read(session) &&
        !nghttp2_session_want_write(session)) {
        set_state(connection, RLS_LINGERING);
        close_session(connection);
        sen_rls_transport_shutdown(&connection->transport);
    }

    int events = unsent->size > 0 || connection->transport.needs_write ? UV_WRITABLE : UV_READABLE;
    if (events != connection->poll_events)
        uv_poll_start(&connection->poll, events, on_socket_ready);
    connection->poll_events = events;
}

void sen_rls_resume_queued_calls(struct rls_call *queue)
{
    struct rls_connection *to_flush = nullptr;
    for (struct rls_call *call = queue, *next; call; call = next) {
        struct rls_connection *connection = call->connection;
        next = call->next;
        if (connection->session && !connection->needs_flush) {
            connection->needs_flush = true;
            connection->next_to_flush = to_flush;
            to_flush = connection;
        }
        sen_rls_resume_call(call);
        if (call->is_closed)
            close_call(call);
    }
    for (; to_flush; to_flush = to_flush->next_to_flush) {
        to_flush->needs_flush = false;
        flush_output(to_flush);
    }
}

void sen_rls_connection_publish_health(struct rls_connection *connection)
{
    for (struct rls_call *call = LIST_FIRST(&connection->calls); call; call = LIST_NEXT(call, link))
        if (call->watches_health)
            sen_rls_send_health(call);
    flush_output(connection);
}

static bool open_session(struct rls_connection *connection)
{
    static const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_SIZE },
        { NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1 },
    };
    struct rls_loop_context *context = connection->context;
    nghttp2_mem allocator = sen_rls_allocator_get_callbacks(&context->allocator);
    /* On failure nghttp2 leaves `session` pointing at freed memory. */
    nghttp2_session *session = nullptr;
    if (nghttp2_session_server_new3(&session, context->session_callbacks, connection,
                                    context->session_options, &allocator) != 0)
        return false;
    connection->session = session;
    return nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings,
                                   sizeof settings / sizeof *settings) == 0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_SIZE) == 0;
}

void sen_rls_connection_start(struct rls_connection *connection)
{
    struct rls_loop_context *context = connection->context;
    connection->poll.data = connection;
    LIST_INSERT_HEAD(&context->connections, connection, link);
    set_state(connection, RLS_HANDSHAKING);
    if (uv_poll_init(&context->loop, &connection->poll, connection->transport.fd) != 0)
        on_closed((uv_handle_t *)&connection->poll);
    else if (open_session(connection))
        flush_output(connection);
    else
        close_connection(connection);
}

/* Streams in transit are still served: the PING's acknowledgement follows the last of them. */
static void announce_shutdown(struct rls_connection *connection, uint64_t drain_timeout_ms)
{
    set_state(connection, RLS_SHUTDOWN_ANNOUNCED);
    connection->drain_timeout_ms = drain_timeout_ms;
    nghttp2_submit_shutdown_notice(connection->session);
    /* Without this flush, nghttp2 would send the PING before the GOAWAY. */
    flush_output(connection);
    if (connection->session)
        nghttp2_submit_ping(connection->session, NGHTTP2_FLAG_NONE, nullptr);
}

static void start_draining(struct rls_connection *connection)
{
    set_state(connection, RLS_DRAINING);
    nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(connection->session),
                          NGHTTP2_NO_ERROR, nullptr, 0);
}

/* Finishes a call whose request has stalled, or that would keep a draining connection open. */
static void check_call_timeout(struct rls_call *call, uint64_t now_ms)
{
    if (call->is_pending || call->is_closed)
        return;
    const bool between_messages =
        call->method && call->method->is_streaming && call->received_size == 0;
    const bool is_idle = !call->is_finished && (call->end_of_stream || between_messages);
    if (is_idle && call->connection->state == RLS_DRAINING)
        sen_rls_call_finish(call, RLS_STATUS(UNAVAILABLE, "the connection is closing"));
    else if (is_idle && call->end_of_stream)
        call->connection->last_activity_ms = now_ms; /* a health watch counts as activity */
    if (is_idle || now_ms - call->start_ms < REQUEST_TIMEOUT_MS)
        return;
    /* A finished call that is still open has a client that is not reading the response. */
    if (call->is_finished)
        nghttp2_submit_rst_stream(call->session, NGHTTP2_FLAG_NONE, call->stream_id,
                                  NGHTTP2_CANCEL);
    sen_rls_call_finish(
        call, RLS_STATUS(DEADLINE_EXCEEDED, "the request took over 30 seconds to arrive"));
    call->start_ms = now_ms;
}

void sen_rls_connection_check_timeouts(struct rls_connection *connection)
{
    const struct rls_settings *settings = connection->context->service->settings;
    const bool is_stopping = connection->context->is_draining;
    const uint64_t now_ms = uv_now(&connection->context->loop);
    const uint64_t elapsed_ms = now_ms - connection->state_start_ms;
    bool timed_out = false;

    switch (connection->state) {
    case RLS_HANDSHAKING:
        timed_out = elapsed_ms >= (is_stopping ? ROUND_TRIP_TIMEOUT_MS : HANDSHAKE_TIMEOUT_MS);
        break;
    case RLS_OPEN:
        if (is_stopping || now_ms - connection->last_activity_ms >= settings->idle_timeout_ms)
            announce_shutdown(connection, SHUTDOWN_TIMEOUT_MS);
        else if (elapsed_ms >= settings->max_age_ms)
            announce_shutdown(connection, settings->max_age_grace_ms);
        break;
    case RLS_SHUTDOWN_ANNOUNCED:
        if (elapsed_ms >= ROUND_TRIP_TIMEOUT_MS)
            start_draining(connection);
        break;
    case RLS_DRAINING:
        timed_out = elapsed_ms >= connection->drain_timeout_ms ||
                    (is_stopping && elapsed_ms >= SHUTDOWN_TIMEOUT_MS);
        break;
    case RLS_LINGERING:
        timed_out = elapsed_ms >= ROUND_TRIP_TIMEOUT_MS;
        break;
    default:
        return;
    }
    if (timed_out) {
        close_connection(connection);
        return;
    }
    for (struct rls_call *call = LIST_FIRST(&connection->calls); call; call = LIST_NEXT(call, link))
        check_call_timeout(call, now_ms);
    flush_output(connection);
}

static bool is_request_headers(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool has_end_of_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    struct rls_connection *connection = user;
    const int32_t stream_id = frame->hd.stream_id;
    if (!is_request_headers(frame))
        return 0;
    struct rls_call *call =
        sen_rls_call_new(connection->context, session, stream_id, &connection->budget);
    if (!call)
        return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream_id,
                                         NGHTTP2_REFUSED_STREAM);
    call->connection = connection;
    connection->last_activity_ms = call->start_ms;
    LIST_INSERT_HEAD(&connection->calls, call, link);
    return nghttp2_session_set_stream_user_data(session, stream_id, call);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t, void *)
{
    struct rls_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (call && is_request_headers(frame))
        sen_rls_receive_header(call, (rls_bytes){ name_size, (uint8_t *)name },
                               (rls_bytes){ value_size, (uint8_t *)value });
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t, int32_t stream_id, const uint8_t *data,
                   size_t size, void *)
{
    struct rls_call *call = nghttp2_session_get_stream_user_data(session, stream_id);
    if (call)
        sen_rls_receive_data(call, data, size);
    return 0;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    struct rls_connection *connection = user;
    if (frame->hd.type == NGHTTP2_SETTINGS && connection->state == RLS_HANDSHAKING) {
        set_state(connection, RLS_OPEN);
        connection->last_activity_ms = connection->state_start_ms;
    }
    if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK &&
        connection->state == RLS_SHUTDOWN_ANNOUNCED)
        start_draining(connection);
    struct rls_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (call && is_request_headers(frame))
        sen_rls_validate_headers(call);
    if (call && has_end_of_stream(frame))
        sen_rls_receive_end_of_stream(call);
    return 0;
}

/* Resets the stream if the response is complete while the client is still sending. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *)
{
    const int32_t stream_id = frame->hd.stream_id;
    if (!has_end_of_stream(frame) ||
        nghttp2_session_get_stream_remote_close(session, stream_id) != 0)
        return 0;
    return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream_id, NGHTTP2_NO_ERROR);
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t, void *)
{
    struct rls_call *call = nghttp2_session_get_stream_user_data(session, stream_id);
    if (call)
        close_call(call);
    return 0;
}

bool sen_rls_init_session_config(struct rls_loop_context *context)
{
    if (nghttp2_session_callbacks_new(&context->session_callbacks) != 0 ||
        nghttp2_option_new(&context->session_options) != 0)
        return false;
    nghttp2_session_callbacks *callbacks = context->session_callbacks;
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);

    nghttp2_option_set_no_closed_streams(context->session_options, 1);
    /* request.c validates the four headers that it reads, and no header is forwarded. */
    nghttp2_option_set_no_http_messaging(context->session_options, 1);
    /* Envoy resets every call that it abandons, and by default nghttp2 disconnects after 1,000. A
     * reset call costs no more than a finished one, and counts against the limits until freed. */
    nghttp2_option_set_stream_reset_rate_limit(context->session_options, UINT32_MAX, UINT32_MAX);
    return true;
}
