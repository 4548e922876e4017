/* The arena's heap chunks, and charging them to budgets. */
#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_SIZE = 4096 };

struct sen_arena_chunk {
    struct sen_arena_chunk *next;
    size_t size;
    alignas(SEN_ARENA_ALIGNMENT) unsigned char bytes[];
};

/* Refunds `size` to `budget` and its ancestors, up to but not including `end`. */
static void refund_budgets(struct sen_arena_budget *budget, const struct sen_arena_budget *end,
                           size_t size)
{
    for (; budget != end; budget = budget->parent)
        atomic_fetch_sub(&budget->used_bytes, size);
}

static bool charge_budgets(struct sen_arena_budget *first, size_t size)
{
    for (struct sen_arena_budget *budget = first; budget; budget = budget->parent) {
        /* The last eighth is reserved for standard chunks, so large users cannot starve others. */
        const size_t reserved_bytes = size > CHUNK_SIZE ? budget->max_bytes / 8 : 0;
        if (atomic_fetch_add(&budget->used_bytes, size) + size >
            budget->max_bytes - reserved_bytes) {
            refund_budgets(first, budget->parent, size);
            return false;
        }
    }
    return true;
}

static unsigned char *add_chunk(struct sen_arena *arena, size_t size)
{
    struct sen_arena_chunk *chunk = nullptr;
    if (charge_budgets(arena->budget, size) && !(chunk = malloc(sizeof *chunk + size)))
        refund_budgets(arena->budget, nullptr, size);
    if (!chunk) {
        arena->out_of_memory = true;
        return nullptr;
    }
    chunk->next = arena->chunks;
    chunk->size = size;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *sen_arena_alloc_from_heap(struct sen_arena *arena, size_t aligned_size)
{
    /* A large allocation gets its own chunk, so the rest of the current one stays usable. */
    if (aligned_size > CHUNK_SIZE / 4)
        return add_chunk(arena, aligned_size);
    unsigned char *memory = add_chunk(arena, CHUNK_SIZE);
    if (memory) {
        arena->cursor = memory + aligned_size;
        arena->available_bytes = CHUNK_SIZE - aligned_size;
    }
    return memory;
}

char *sen_arena_copy(struct sen_arena *arena, sen_arg_t bytes)
{
    char *copy = sen_arena_alloc(arena, bytes.size + 1);
    if (copy) {
        memcpy(copy, bytes.size ? bytes.data : "", bytes.size);
        copy[bytes.size] = '\0';
    }
    return copy;
}

void sen_arena_free(struct sen_arena *arena)
{
    while (arena->chunks) {
        struct sen_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        refund_budgets(arena->budget, nullptr, chunk->size);
        free(chunk);
    }
    arena->cursor = nullptr;
    arena->available_bytes = 0;
}
