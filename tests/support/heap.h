/* Measuring the heap. */
#ifndef TESTS_SUPPORT_HEAP_H
#define TESTS_SUPPORT_HEAP_H

#include <malloc.h>

/* Returns the bytes that malloc has allocated, or 0 under a sanitizer, which replaces malloc. */
static inline size_t get_heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

#endif
