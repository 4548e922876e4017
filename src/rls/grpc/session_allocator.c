/* Free lists by size class. malloc's thread cache holds too few blocks for a batch of calls. */
#include "rls/grpc/session_allocator.h"

#include <stdckdint.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* RESERVE_SIZE holds a pointer for each of twice the maximum number of streams in a session. */
enum { SIZE_CLASS_STEP = 64, RESERVE_SIZE = 16384 };

/* AddressSanitizer detects use after free only if every block is passed to free(). */
#ifdef __SANITIZE_ADDRESS__
enum { MAX_FREE_BLOCKS = 0 };
#else
enum { MAX_FREE_BLOCKS = 1024 };
#endif

/* The header that precedes each allocation. */
union rls_block {
    struct {
        size_t size;
        union rls_block *next;
    };
    long double alignment;
};

static void *allocate_block(size_t size, void *user)
{
    struct rls_session_allocator *allocator = user;
    const size_t size_class = size / SIZE_CLASS_STEP;
    union rls_block *block =
        size_class < RLS_SIZE_CLASS_COUNT ? allocator->free_lists[size_class] : nullptr;
    if (block) {
        allocator->free_lists[size_class] = block->next;
        allocator->free_counts[size_class]--;
    } else if (size > PTRDIFF_MAX ||
               !(block = malloc(sizeof *block + (size_class + 1) * SIZE_CLASS_STEP))) {
        return nullptr;
    }
    block->size = size;
    return block + 1;
}

static void free_block(void *memory, void *user)
{
    struct rls_session_allocator *allocator = user;
    if (!memory)
        return;
    union rls_block *block = (union rls_block *)memory - 1;
    const size_t size_class = block->size / SIZE_CLASS_STEP;
    if (size_class >= RLS_SIZE_CLASS_COUNT ||
        allocator->free_counts[size_class] == MAX_FREE_BLOCKS) {
        free(block);
        return;
    }
    block->next = allocator->free_lists[size_class];
    allocator->free_lists[size_class] = block;
    allocator->free_counts[size_class]++;
}

static void *allocate_zeroed_block(size_t count, size_t size, void *user)
{
    void *memory = ckd_mul(&size, count, size) ? nullptr : allocate_block(size, user);
    return memory ? memset(memory, 0, size) : nullptr;
}

static void *reallocate_block(void *old, size_t size, void *user)
{
    struct rls_session_allocator *allocator = user;
    void *memory = allocate_block(size, user);
    if (!memory && size <= RESERVE_SIZE) {
        memory = allocator->reserve;
        allocator->reserve = nullptr;
    }
    if (memory && old) {
        const size_t old_size = ((union rls_block *)old - 1)->size;
        memcpy(memory, old, old_size < size ? old_size : size);
        free_block(old, user);
    }
    return memory;
}

nghttp2_mem sen_rls_allocator_get_callbacks(struct rls_session_allocator *allocator)
{
    return (nghttp2_mem){ allocator, allocate_block, free_block, allocate_zeroed_block,
                          reallocate_block };
}

bool sen_rls_allocator_reserve(struct rls_session_allocator *allocator)
{
    if (!allocator->reserve)
        allocator->reserve = allocate_block(RESERVE_SIZE, allocator);
    return allocator->reserve != nullptr;
}

void sen_rls_allocator_free(struct rls_session_allocator *allocator)
{
    free_block(allocator->reserve, allocator);
    for (size_t size_class = 0; size_class < RLS_SIZE_CLASS_COUNT; size_class++)
        for (union rls_block *block; (block = allocator->free_lists[size_class]); free(block))
            allocator->free_lists[size_class] = block->next;
    *allocator = (struct rls_session_allocator){ 0 };
}
