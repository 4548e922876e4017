/*
 * Listeners must run outside read sections, so their events wait in a queue on the caller's stack.
 * The queue's arena also serves the slots' other allocations for one call.
 */
#ifndef SEN_CORE_CHAIN_EVENT_QUEUE_H
#define SEN_CORE_CHAIN_EVENT_QUEUE_H

#include "base/arena.h"

#include <sentinel/listener.h>

struct sen_event {
    enum { SEN_BLOCK_EVENT, SEN_BREAKER_EVENT, SEN_LOAD_EVENT } type;
    union {
        sen_block_event_t block;
        sen_breaker_event_t breaker;
        sen_load_event_t load;
    };
};

struct sen_queued_event {
    struct sen_event event;
    const sen_rule_t *retained_rule; /* may be NULL */
    struct sen_queued_event *next;
};

struct sen_event_queue {
    struct sen_queued_event *newest; /* a list from newest to oldest */
    struct sen_arena arena;
    alignas(SEN_ARENA_ALIGNMENT) unsigned char buffer[2560];
};

SEN_INLINE void sen_event_queue_init(struct sen_event_queue *queue)
{
    queue->newest = nullptr;
    queue->arena = sen_arena_from_buffer(queue->buffer, sizeof queue->buffer, nullptr);
}

/* In a read section. Both retain the event's rule, and drop the event if memory ran out. */
void sen_enqueue_block_event(struct sen_event_queue *queue, const sen_block_event_t *event);
void sen_enqueue_breaker_event(struct sen_event_queue *queue, const sen_breaker_event_t *event);

SEN_INLINE bool sen_event_queue_is_empty(const struct sen_event_queue *queue)
{
    return !queue->newest && !queue->arena.chunks;
}

/* The out-of-line part of sen_event_queue_clear. */
void sen_event_queue_free(struct sen_event_queue *queue);

/* Discards the events and frees the arena. The queue must be initialized again before reuse. */
SEN_INLINE void sen_event_queue_clear(struct sen_event_queue *queue)
{
    if (sen_unlikely(!sen_event_queue_is_empty(queue)))
        sen_event_queue_free(queue);
}

#endif
