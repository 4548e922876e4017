/* Growing and shrinking per-thread arrays. */
#include "base/per_thread_array.h"

void *sen_per_thread_array_next(sen_per_thread_array_t *array, size_t *index)
{
    const struct sen_heap_elements *heap = sen_load_acquire(&array->heap_elements);
    while (*index < (heap ? heap->capacity : SEN_INLINE_ELEMENT_COUNT)) {
        void *element = sen_per_thread_array_get(array, (*index)++);
        if (element)
            return element;
    }
    return nullptr;
}

static void replace_heap_elements(sen_per_thread_array_t *array, struct sen_heap_elements *heap,
                                  struct sen_retire_list *retire_list)
{
    struct sen_heap_elements *old = atomic_exchange(&array->heap_elements, heap);
    if (old)
        sen_retire_object(retire_list, &old->retired, sen_free_retired_object,
                          old->capacity * sizeof(void *));
}

bool sen_per_thread_array_set(sen_per_thread_array_t *array, size_t index, void *element,
                              struct sen_retire_list *retire_list)
{
    if (index < SEN_INLINE_ELEMENT_COUNT) {
        sen_store_release(&array->inline_elements[index], element);
        return true;
    }
    struct sen_heap_elements *heap = sen_load_relaxed(&array->heap_elements);
    if (!heap || index >= heap->capacity) {
        size_t capacity = 4;
        while (capacity <= index)
            capacity *= 2;
        heap = calloc(1, sizeof *heap + capacity * sizeof(void *));
        if (!heap)
            return false;
        heap->capacity = capacity;
        for (size_t i = SEN_INLINE_ELEMENT_COUNT; i < index; i++)
            sen_store_relaxed(&heap->elements[i], sen_per_thread_array_get(array, i));
        replace_heap_elements(array, heap, retire_list);
    }
    sen_store_release(&heap->elements[index], element);
    return true;
}

void sen_per_thread_array_remove(sen_per_thread_array_t *array, size_t index,
                                 struct sen_retire_list *retire_list)
{
    sen_per_thread_array_set(array, index, nullptr, retire_list);
    size_t first_heap_index = SEN_INLINE_ELEMENT_COUNT;
    if (!sen_per_thread_array_next(array, &first_heap_index))
        replace_heap_elements(array, nullptr, retire_list);
}

void sen_per_thread_array_free(sen_per_thread_array_t *array)
{
    size_t index = 0;
    for (void *element; (element = sen_per_thread_array_next(array, &index));)
        free(element);
    free(sen_load_relaxed(&array->heap_elements));
}
