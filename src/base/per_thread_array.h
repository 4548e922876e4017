/* An array of pointers by thread index. Readers are lock-free; writers hold a lock of its owner. */
#ifndef SEN_BASE_PER_THREAD_ARRAY_H
#define SEN_BASE_PER_THREAD_ARRAY_H

#include "base/compiler.h"
#include "base/retire_list.h"

/* The first elements are stored inline, which saves a process with few threads a cache miss. */
#define SEN_INLINE_ELEMENT_COUNT 3

struct sen_heap_elements {
    struct sen_retired_object retired;
    size_t capacity;
    _Atomic(void *) elements[]; /* the first SEN_INLINE_ELEMENT_COUNT are unused */
};

/* A zeroed array is empty. */
typedef struct {
    _Atomic(struct sen_heap_elements *) heap_elements;
    _Atomic(void *) inline_elements[SEN_INLINE_ELEMENT_COUNT];
} sen_per_thread_array_t;

SEN_INLINE void *sen_per_thread_array_get(sen_per_thread_array_t *array, size_t index)
{
    if (index < SEN_INLINE_ELEMENT_COUNT)
        return sen_load_acquire(&array->inline_elements[index]);
    struct sen_heap_elements *heap = sen_load_acquire(&array->heap_elements);
    return heap && index < heap->capacity ? sen_load_acquire(&heap->elements[index]) : nullptr;
}

/* Returns the first element at or after `*index` and advances `*index` past it; NULL at the end. */
void *sen_per_thread_array_next(sen_per_thread_array_t *array, size_t *index);

/* Returns false if the array had to grow and memory ran out. */
bool sen_per_thread_array_set(sen_per_thread_array_t *array, size_t index, void *element,
                              struct sen_retire_list *retire_list);

/* Clears an element. Clearing the last one on the heap retires the heap storage. */
void sen_per_thread_array_remove(sen_per_thread_array_t *array, size_t index,
                                 struct sen_retire_list *retire_list);

/* Frees the storage and every element. */
void sen_per_thread_array_free(sen_per_thread_array_t *array);

#endif
