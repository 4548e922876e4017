/* Allocating calls, and sending their headers, messages and trailers. */
#include "rls/grpc/call.h"

#include "base/integer.h"

#define CONSTANT_HEADER(name, value)                                                               \
    { (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1,                  \
      NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE }

enum { MAX_CALLS_PER_LOOP = 32768, MAX_FREE_CALLS = 256 };
enum { HEADER_COUNT = 2, MAX_TRAILERS = 3, DIGITS_SIZE = 4 };

/* A framed message that has not been sent in full. */
struct rls_output {
    struct rls_output *next;
    size_t size;
    size_t sent_size;
    uint8_t bytes[];
};

static const nghttp2_nv headers[HEADER_COUNT] = {
    CONSTANT_HEADER(":status", "200"), CONSTANT_HEADER("content-type", "application/grpc")
};

void sen_rls_call_reset_arena(struct rls_call *call)
{
    sen_arena_free(&call->arena);
    call->arena =
        sen_arena_from_buffer(call->arena_buffer, sizeof call->arena_buffer, &call->budget);
}

struct rls_call *sen_rls_call_new(struct rls_loop_context *context, nghttp2_session *session,
                                  int32_t stream_id, struct sen_arena_budget *budget)
{
    if (context->call_count == MAX_CALLS_PER_LOOP)
        return nullptr;
    struct rls_call *call = context->free_calls;
    if (call) {
        context->free_calls = call->next;
        context->free_call_count--;
    } else if (!(call = malloc(sizeof *call))) {
        return nullptr;
    }
    memset(call, 0, offsetof(struct rls_call, arena_buffer));
    call->context = context;
    call->session = session;
    call->stream_id = stream_id;
    call->start_ms = uv_now(&context->loop);
    call->budget.max_bytes = RLS_MAX_CALL_MEMORY;
    call->budget.parent = budget;
    sen_rls_call_reset_arena(call);
    context->call_count++;
    return call;
}

void sen_rls_call_free(struct rls_call *call)
{
    struct rls_loop_context *context = call->context;
    sen_rls_decision_free(&call->decision);
    sen_arena_free(&call->arena);
    context->call_count--;
    if (context->free_call_count < MAX_FREE_CALLS) {
        call->next = context->free_calls;
        context->free_calls = call;
        context->free_call_count++;
    } else {
        free(call);
    }
}

static nghttp2_nv make_header(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                         NGHTTP2_NV_FLAG_NONE };
}

/* Returns the number of `fields` that it filled. They may point into `digits`. */
static size_t fill_trailers(nghttp2_nv *fields, struct rls_status status, char digits[DIGITS_SIZE])
{
    fields[0] = (nghttp2_nv)CONSTANT_HEADER("grpc-status", "0");
    if (status.code == RLS_STATUS_OK)
        return 1;
    (void)snprintf(digits, DIGITS_SIZE, "%d", (int)status.code);
    fields[0] = make_header("grpc-status", digits);
    fields[1] = make_header("grpc-message", status.message);
    fields[2] = make_header("grpc-accept-encoding", "identity");
    return MAX_TRAILERS;
}

/* Submitting a frame fails only if memory ran out. */
static void terminate_on_error(struct rls_call *call, int result)
{
    if (result != 0)
        nghttp2_session_terminate_session(call->session, NGHTTP2_INTERNAL_ERROR);
}

static ssize_t read_output(nghttp2_session *session, int32_t stream_id, uint8_t *buffer,
                           size_t size, uint32_t *flags, nghttp2_data_source *source, void *)
{
    struct rls_call *call = source->ptr;
    struct rls_output *output = call->first_output;
    if (!output && !call->is_finished) {
        call->is_deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    size = output ? sen_min(size, output->size - output->sent_size) : 0;
    if (output) {
        memcpy(buffer, output->bytes + output->sent_size, size);
        output->sent_size += size;
        call->first_output = output->sent_size == output->size ? output->next : output;
    }
    if (call->is_finished && !call->first_output) {
        nghttp2_nv fields[MAX_TRAILERS];
        char digits[DIGITS_SIZE];
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, stream_id, fields,
                                   fill_trailers(fields, call->status, digits)) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

static void submit_output(struct rls_call *call)
{
    const nghttp2_data_provider body = { .source.ptr = call, .read_callback = read_output };
    int result = 0;
    if (!call->headers_submitted && !sen_rls_allocator_reserve(&call->context->allocator))
        result = NGHTTP2_ERR_NOMEM;
    else if (!call->headers_submitted)
        result =
            nghttp2_submit_response(call->session, call->stream_id, headers, HEADER_COUNT, &body);
    else if (call->is_deferred)
        result = nghttp2_session_resume_data(call->session, call->stream_id);
    terminate_on_error(call, result);
    call->headers_submitted = true;
    call->is_deferred = false;
}

void sen_rls_call_send(struct rls_call *call, const ProtobufCMessage *response)
{
    if (call->is_finished)
        return;
    const size_t size = protobuf_c_message_get_packed_size(response);
    struct rls_output *output =
        sen_arena_alloc(&call->arena, sizeof *output + RLS_PREFIX_SIZE + size);
    if (!output) {
        sen_rls_call_finish(call, RLS_OUT_OF_MEMORY);
        return;
    }
    *output = (struct rls_output){ .size = RLS_PREFIX_SIZE + size };
    for (size_t i = 0; i < RLS_PREFIX_SIZE; i++)
        output->bytes[i] = (uint8_t)((uint64_t)size >> (8 * (RLS_PREFIX_SIZE - 1 - i)));
    protobuf_c_message_pack(response, output->bytes + RLS_PREFIX_SIZE);

    *(call->first_output ? &call->last_output->next : &call->first_output) = output;
    call->last_output = output;
    submit_output(call);
}

static void finish_without_body(struct rls_call *call, const nghttp2_nv *fields, size_t count)
{
    call->is_finished = true;
    terminate_on_error(
        call, nghttp2_submit_response(call->session, call->stream_id, fields, count, nullptr));
}

void sen_rls_call_finish(struct rls_call *call, struct rls_status status)
{
    if (call->is_finished)
        return;
    if (status.code != RLS_STATUS_OK)
        rls_count_event(call->context->service, RLS_CALL_FAILED);
    if (call->headers_submitted) {
        call->is_finished = true;
        call->status = status;
        submit_output(call);
        return;
    }
    nghttp2_nv fields[HEADER_COUNT + MAX_TRAILERS] = { headers[0], headers[1] };
    char digits[DIGITS_SIZE];
    finish_without_body(call, fields,
                        HEADER_COUNT + fill_trailers(fields + HEADER_COUNT, status, digits));
}

void sen_rls_call_reject(struct rls_call *call, const char *http_status)
{
    const nghttp2_nv field = make_header(":status", http_status);
    if (!call->is_finished)
        finish_without_body(call, &field, 1);
}
