/* Parsing a request's headers, and splitting its data into length-prefixed messages. */
#include "rls/grpc/request.h"

#include "base/integer.h"

/* Removes `prefix` from `text` and returns true, if `text` starts with it. */
static bool skip_prefix(rls_bytes *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->len < size || memcmp(text->data, prefix, size) != 0)
        return false;
    text->data += size;
    text->len -= size;
    return true;
}

static const struct rls_method *find_method(rls_bytes path)
{
    for (const struct rls_method *method = sen_rls_methods; method->name; method++) {
        rls_bytes rest = path;
        if (skip_prefix(&rest, "/") && skip_prefix(&rest, method->service) &&
            skip_prefix(&rest, "/") && rls_equals_string(rest, method->name))
            return method;
    }
    return nullptr;
}

void sen_rls_receive_header(struct rls_call *call, rls_bytes name, rls_bytes value)
{
    if (rls_equals_string(name, ":path"))
        call->method = find_method(value);
    else if (rls_equals_string(name, ":method"))
        call->is_post = rls_equals_string(value, "POST");
    else if (rls_equals_string(name, "content-type"))
        call->is_grpc =
            skip_prefix(&value, "application/grpc") &&
            (value.len == 0 || skip_prefix(&value, "+proto") || skip_prefix(&value, ";"));
    else if (rls_equals_string(name, "grpc-encoding"))
        call->has_encoding = !rls_equals_string(value, "identity");
}

void sen_rls_validate_headers(struct rls_call *call)
{
    if (!call->is_grpc)
        sen_rls_call_reject(call, "415");
    else if (!call->is_post)
        sen_rls_call_reject(call, "405");
    else if (!call->method)
        sen_rls_call_finish(call, RLS_STATUS(UNIMPLEMENTED, "unknown method"));
}

static void dispatch_message(struct rls_call *call)
{
    const ProtobufCMessage *request =
        rls_unpack_message(&call->arena, call->method->request_type, call->message);
    if (request)
        call->method->handle_request(call, request);
    else if (call->arena.out_of_memory)
        sen_rls_call_finish(call, RLS_OUT_OF_MEMORY);
    else
        sen_rls_call_finish(call, RLS_STATUS(INTERNAL, "the message is not valid protobuf"));
}

/* Validates the prefix, and allocates the message that it announces. */
static struct rls_status begin_message(struct rls_call *call)
{
    const uint8_t *prefix = call->prefix;
    call->message.len = (size_t)prefix[1] << 24 | (size_t)prefix[2] << 16 | (size_t)prefix[3] << 8 |
                        (size_t)prefix[4];
    if (call->method->is_streaming && !call->first_output)
        sen_rls_call_reset_arena(call);
    if (prefix[0] == 1 && call->has_encoding)
        return RLS_STATUS(UNIMPLEMENTED, "compressed messages are not supported");
    if (prefix[0] != 0)
        return RLS_STATUS(INTERNAL, "the compression flag is invalid, or grpc-encoding is missing");
    if (call->message.len > RLS_MAX_MESSAGE_SIZE)
        return RLS_STATUS(RESOURCE_EXHAUSTED, "a message has at most 1 MiB");
    call->message.data = sen_arena_alloc(&call->arena, call->message.len);
    return call->message.data ? RLS_SUCCESS : RLS_OUT_OF_MEMORY;
}

void sen_rls_receive_data(struct rls_call *call, const uint8_t *data, size_t size)
{
    while (size > 0 && !call->is_finished) {
        if (call->has_unary_message) {
            sen_rls_call_finish(call, RLS_STATUS(INTERNAL, "the method takes only one message"));
            return;
        }
        const bool in_prefix = call->received_size < RLS_PREFIX_SIZE;
        const size_t expected_size = RLS_PREFIX_SIZE + (in_prefix ? 0 : call->message.len);
        const size_t copy_size = sen_min(size, expected_size - call->received_size);
        memcpy(in_prefix ? call->prefix + call->received_size
                         : call->message.data + (call->received_size - RLS_PREFIX_SIZE),
               data, copy_size);
        data += copy_size;
        size -= copy_size;
        call->received_size += copy_size;

        if (in_prefix && call->received_size == RLS_PREFIX_SIZE) {
            const struct rls_status status = begin_message(call);
            if (status.code != RLS_STATUS_OK)
                sen_rls_call_finish(call, status);
        }
        if (call->is_finished || call->received_size != RLS_PREFIX_SIZE + call->message.len)
            continue;
        call->received_size = 0;
        call->has_unary_message = !call->method->is_streaming;
        if (call->method->is_streaming) {
            call->start_ms = uv_now(&call->context->loop);
            dispatch_message(call);
        }
    }
}

void sen_rls_receive_end_of_stream(struct rls_call *call)
{
    call->end_of_stream = true;
    if (call->is_finished)
        return;
    if (call->has_unary_message)
        dispatch_message(call);
    else if (call->method->is_streaming && call->received_size == 0)
        sen_rls_call_finish(call, RLS_SUCCESS);
    else
        sen_rls_call_finish(call, RLS_STATUS(INTERNAL, "the message is missing or truncated"));
}
