/* The calls in flight during a replay: a priority queue ordered by exit time. */
#ifndef SEN_CLI_EXIT_QUEUE_H
#define SEN_CLI_EXIT_QUEUE_H

#include <sentinel/sentinel.h>

#define SEN_MAX_PENDING_EXITS 500000

struct sen_pending_exit {
    uint64_t due_ns;
    uint64_t line_number; /* its line number in the trace, which breaks ties */
    sen_outcome_t outcome;
    sen_entry_t *entry; /* allocated with malloc */
};

/* A zeroed queue is empty. */
struct sen_exit_queue {
    struct sen_pending_exit *heap;
    size_t count;
    size_t capacity;
};

void sen_exit_queue_push(struct sen_exit_queue *queue, struct sen_pending_exit pending);

/* Removes the earliest exit, and returns true, if it is due at or before `time_ns`. */
bool sen_exit_queue_pop(struct sen_exit_queue *queue, uint64_t time_ns,
                        struct sen_pending_exit *pending);

/* Also frees the entries that remain. */
void sen_exit_queue_free(struct sen_exit_queue *queue);

#endif
