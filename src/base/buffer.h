/* A growable byte buffer. */
#ifndef SEN_BASE_BUFFER_H
#define SEN_BASE_BUFFER_H

#include <stdlib.h>
#include <string.h>

/* A zeroed buffer is empty. Once an allocation fails, `failed` stays set and appends do nothing. */
struct sen_buffer {
    char *data; /* NULL until the first append, then NUL-terminated; the owner frees it */
    size_t size;
    size_t capacity;
    bool failed;
};

/* Ensures capacity for `extra_size` more bytes and a NUL. Returns false if `failed` is set. */
static inline bool sen_buffer_reserve(struct sen_buffer *buffer, size_t extra_size)
{
    if (buffer->failed || (buffer->data && extra_size < buffer->capacity - buffer->size))
        return !buffer->failed;

    const size_t capacity = buffer->size + extra_size + buffer->capacity + 128;
    char *data = realloc(buffer->data, capacity);
    buffer->failed = !data;
    if (data) {
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return data != nullptr;
}

static inline bool sen_buffer_append(struct sen_buffer *buffer, const void *bytes, size_t size)
{
    if (!sen_buffer_reserve(buffer, size))
        return false;
    if (size > 0)
        memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return true;
}

static inline bool sen_buffer_append_string(struct sen_buffer *buffer, const char *string)
{
    return sen_buffer_append(buffer, string, strlen(string));
}

/* Returns the data, for free(), or NULL if an allocation has failed. Leaves `buffer` empty. */
static inline char *sen_buffer_detach(struct sen_buffer *buffer)
{
    char *data = sen_buffer_append(buffer, "", 0) ? buffer->data : nullptr;
    if (!data)
        free(buffer->data);
    *buffer = (struct sen_buffer){ 0 };
    return data;
}

#endif
