/* Allocating and comparing byte ranges. */
#ifndef SEN_BASE_BYTES_H
#define SEN_BASE_BYTES_H

#include "base/compiler.h"

#include <sentinel/entry.h>

#include <stdlib.h>
#include <string.h>

/* Returns zeroed memory that shares no cache line, or NULL. The caller passes it to free(). */
static inline void *sen_alloc_cache_aligned(size_t size)
{
    size = (size + SEN_CACHE_LINE_SIZE - 1) / SEN_CACHE_LINE_SIZE * SEN_CACHE_LINE_SIZE;
    void *memory = aligned_alloc(SEN_CACHE_LINE_SIZE, size);
    return memory ? memset(memory, 0, size) : nullptr;
}

#define SEN_EMPTY_ARG ((sen_arg_t){ "", 0 })

/* A NULL `string` gives the empty string. */
static inline sen_arg_t sen_arg_from_string(const char *string)
{
    return (sen_arg_t){ string ? string : "", string ? strlen(string) : 0 };
}

/* Reads `size` bytes, at most 8, at any alignment. */
static inline uint64_t sen_load_word(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

/* Up to 16 bytes are compared inline: most names are that short, and memcmp would cost more. */
SEN_INLINE bool sen_bytes_equal(sen_arg_t text, const void *data, size_t size)
{
    const unsigned char *a = text.data;
    const unsigned char *b = data;
    if (text.size != size)
        return false;
    if (size > 16)
        return memcmp(a, b, size) == 0;
    if (size >= 8)
        return sen_load_word(a, 8) == sen_load_word(b, 8) &&
               sen_load_word(a + size - 8, 8) == sen_load_word(b + size - 8, 8);
    if (size >= 4)
        return sen_load_word(a, 4) == sen_load_word(b, 4) &&
               sen_load_word(a + size - 4, 4) == sen_load_word(b + size - 4, 4);
    return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
}

#endif
