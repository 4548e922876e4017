/* jansson 2.14 mishandles some allocation failures, so this allocator jumps out of it instead. */
#include "document/json_arena.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdlib.h>

static thread_local struct sen_arena *current_arena;
static thread_local jmp_buf oom_jump;

static void *allocate_memory(size_t size)
{
    if (!current_arena)
        return malloc(size);
    void *memory = sen_arena_alloc(current_arena, size);
    if (!memory) {
        current_arena = nullptr;
        longjmp(oom_jump, 1);
    }
    return memory;
}

static void free_memory(void *memory)
{
    if (!current_arena)
        free(memory);
}

void sen_json_install_arena_allocator(void)
{
    json_set_alloc_funcs(allocate_memory, free_memory);
}

bool sen_json_run_in_arena(struct sen_arena *arena, void (*callback)(void *user), void *user)
{
    if (setjmp(oom_jump))
        return false;
    current_arena = arena;
    callback(user);
    current_arena = nullptr;
    return true;
}
