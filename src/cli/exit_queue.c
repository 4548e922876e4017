/* The exit queue as a binary min-heap. */
#include "cli/exit_queue.h"

#include "cli/command.h"

#include <stdlib.h>

static bool is_earlier(const struct sen_pending_exit *a, const struct sen_pending_exit *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->line_number < b->line_number;
}

void sen_exit_queue_push(struct sen_exit_queue *queue, struct sen_pending_exit pending)
{
    if (queue->count == queue->capacity) {
        queue->capacity = queue->capacity ? 2 * queue->capacity : 64;
        queue->heap =
            sen_cli_check_alloc(reallocarray(queue->heap, queue->capacity, sizeof pending));
    }

    size_t index = queue->count++;
    for (; index > 0 && is_earlier(&pending, &queue->heap[(index - 1) / 2]);
         index = (index - 1) / 2)
        queue->heap[index] = queue->heap[(index - 1) / 2];
    queue->heap[index] = pending;
}

bool sen_exit_queue_pop(struct sen_exit_queue *queue, uint64_t time_ns,
                        struct sen_pending_exit *pending)
{
    struct sen_pending_exit *heap = queue->heap;

    if (queue->count == 0 || heap[0].due_ns > time_ns)
        return false;
    *pending = heap[0];

    struct sen_pending_exit last = heap[--queue->count];
    size_t index = 0;
    for (size_t child; (child = 2 * index + 1) < queue->count; index = child) {
        if (child + 1 < queue->count && is_earlier(&heap[child + 1], &heap[child]))
            child++;
        if (!is_earlier(&heap[child], &last))
            break;
        heap[index] = heap[child];
    }
    heap[index] = last;
    return true;
}

void sen_exit_queue_free(struct sen_exit_queue *queue)
{
    for (size_t i = 0; i < queue->count; i++)
        free(queue->heap[i].entry);
    free(queue->heap);
}
