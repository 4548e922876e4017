/* A bump allocator whose allocations are freed all at once, with an optional budget. */
#ifndef SEN_BASE_ARENA_H
#define SEN_BASE_ARENA_H

#include "base/atomic.h"
#include "base/compiler.h"

#include <sentinel/entry.h>

/* A cap that several arenas share. Heap bytes are charged to it and to each of its ancestors. */
struct sen_arena_budget {
    _Atomic size_t used_bytes;
    size_t max_bytes;
    struct sen_arena_budget *parent;
};

/* A zeroed arena is empty and has no budget. One thread uses an arena at a time. */
struct sen_arena {
    unsigned char *cursor;
    size_t available_bytes;
    struct sen_arena_chunk *chunks;
    struct sen_arena_budget *budget; /* may be NULL */
    bool out_of_memory;              /* an allocation has failed, or has exceeded the budget */
};

#define SEN_ARENA_ALIGNMENT 16

/* Returns an arena that uses `buffer`, aligned to SEN_ARENA_ALIGNMENT, before it uses the heap. */
SEN_INLINE struct sen_arena sen_arena_from_buffer(void *buffer, size_t size,
                                                  struct sen_arena_budget *budget)
{
    struct sen_arena arena; /* an initializer would also zero the padding, on the call path */
    arena.cursor = buffer;
    arena.available_bytes = size;
    arena.chunks = nullptr;
    arena.budget = budget;
    arena.out_of_memory = false;
    return arena;
}

/* The out-of-line part of sen_arena_alloc. */
void *sen_arena_alloc_from_heap(struct sen_arena *arena, size_t aligned_size);

/* Returns uninitialized memory, or NULL if memory ran out or the budget would be exceeded. */
SEN_INLINE void *sen_arena_alloc(struct sen_arena *arena, size_t size)
{
    size = (size + SEN_ARENA_ALIGNMENT - 1) & ~(size_t)(SEN_ARENA_ALIGNMENT - 1);
    if (sen_unlikely(size >= arena->available_bytes))
        return sen_arena_alloc_from_heap(arena, size);
    arena->available_bytes -= size;
    arena->cursor += size;
    return arena->cursor - size;
}

/* Returns a NUL-terminated copy of `bytes`, or NULL as sen_arena_alloc does. */
char *sen_arena_copy(struct sen_arena *arena, sen_arg_t bytes);

/* Frees every allocation. The arena keeps its budget, and stops using its initial buffer. */
void sen_arena_free(struct sen_arena *arena);

#endif
