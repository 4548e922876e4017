/* The messages, status codes and limits of the rate limit protocol. */
#ifndef SEN_RLS_PROTOCOL_H
#define SEN_RLS_PROTOCOL_H

#include "base/arena.h"

#include <messages.pb-c.h>
#include <string.h>

#define RLS_MAX_MESSAGE_SIZE ((size_t)1 << 20)
#define RLS_MAX_CALL_MEMORY ((size_t)8 << 20)
#define RLS_MAX_DESCRIPTORS 1024

#define RLS_OK SEN__RATE_LIMIT_RESPONSE__CODE__OK
#define RLS_OVER_LIMIT SEN__RATE_LIMIT_RESPONSE__CODE__OVER_LIMIT

enum rls_status_code {
    RLS_STATUS_OK = 0,
    RLS_STATUS_UNKNOWN = 2,
    RLS_STATUS_INVALID_ARGUMENT = 3,
    RLS_STATUS_DEADLINE_EXCEEDED = 4,
    RLS_STATUS_NOT_FOUND = 5,
    RLS_STATUS_RESOURCE_EXHAUSTED = 8,
    RLS_STATUS_UNIMPLEMENTED = 12,
    RLS_STATUS_INTERNAL = 13,
    RLS_STATUS_UNAVAILABLE = 14
};

/* A gRPC status. `message` is a constant of printable ASCII without a percent sign. */
struct rls_status {
    enum rls_status_code code;
    const char *message;
};

#define RLS_STATUS(code, message) ((struct rls_status){ RLS_STATUS_##code, message })
#define RLS_SUCCESS RLS_STATUS(OK, nullptr)
#define RLS_OUT_OF_MEMORY RLS_STATUS(RESOURCE_EXHAUSTED, "too many bytes are buffered")

typedef ProtobufCBinaryData rls_bytes;

static inline rls_bytes rls_make_bytes(const char *string)
{
    return (rls_bytes){ string ? strlen(string) : 0, (uint8_t *)string };
}

/* Orders by length first, which is faster than lexicographic order. */
static inline int rls_compare_bytes(rls_bytes a, rls_bytes b)
{
    if (a.len != b.len)
        return a.len < b.len ? -1 : 1;
    return a.len ? memcmp(a.data, b.data, a.len) : 0;
}

static inline bool rls_equals_string(rls_bytes bytes, const char *string)
{
    return rls_compare_bytes(rls_make_bytes(string), bytes) == 0;
}

/* Returns `bytes.data`, or "" if that is NULL. */
static inline const char *rls_get_chars(rls_bytes bytes)
{
    return bytes.data ? (const char *)bytes.data : "";
}

static inline void *rls_protobuf_alloc(void *arena, size_t size)
{
    return sen_arena_alloc(arena, size);
}

static inline void rls_protobuf_free(void *, void *)
{
}

/* Returns a message that `arena` owns, or NULL if `bytes` is malformed or memory ran out. */
static inline void *rls_unpack_message(struct sen_arena *arena,
                                       const ProtobufCMessageDescriptor *type, rls_bytes bytes)
{
    ProtobufCAllocator allocator = { rls_protobuf_alloc, rls_protobuf_free, arena };
    return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

/* Valid units are numbered from 1 to RLS_UNIT_COUNT - 1. */
#define RLS_UNIT_COUNT 8

static inline const char *rls_get_unit_name(Sen__Unit unit)
{
    return protobuf_c_enum_descriptor_get_value(&sen__unit__descriptor, (int)unit)->name;
}

/* Months and years have fixed lengths, as in envoyproxy/ratelimit. */
static inline uint32_t rls_get_unit_seconds(Sen__Unit unit)
{
    enum { DAY = 86400 };
    static const uint32_t seconds[RLS_UNIT_COUNT] = {
        [SEN__UNIT__SECOND] = 1,       [SEN__UNIT__MINUTE] = 60,    [SEN__UNIT__HOUR] = 3600,
        [SEN__UNIT__DAY] = DAY,        [SEN__UNIT__WEEK] = 7 * DAY, [SEN__UNIT__MONTH] = 30 * DAY,
        [SEN__UNIT__YEAR] = 365 * DAY,
    };
    return seconds[unit];
}

#endif
