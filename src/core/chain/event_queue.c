/* Enqueuing and discarding listener events. */
#include "core/chain/event_queue.h"

#include "core/chain/rule_group.h"

static void enqueue_event(struct sen_event_queue *queue, struct sen_event event,
                          const sen_rule_t *rule)
{
    struct sen_queued_event *queued = sen_arena_alloc(&queue->arena, sizeof *queued);
    if (!queued)
        return;
    *queued = (struct sen_queued_event){ event, rule, queue->newest };
    queue->newest = queued;
    if (rule)
        sen_retain_rule(rule);
}

void sen_enqueue_block_event(struct sen_event_queue *queue, const sen_block_event_t *event)
{
    enqueue_event(queue, (struct sen_event){ SEN_BLOCK_EVENT, .block = *event }, event->rule);
}

/* The name is copied because the resource may be evicted once the read section ends. */
void sen_enqueue_breaker_event(struct sen_event_queue *queue, const sen_breaker_event_t *event)
{
    struct sen_event copy = { SEN_BREAKER_EVENT, .breaker = *event };
    copy.breaker.resource = sen_arena_copy(&queue->arena, sen_arg_from_string(event->resource));
    if (copy.breaker.resource)
        enqueue_event(queue, copy, event->rule);
}

void sen_event_queue_free(struct sen_event_queue *queue)
{
    for (; queue->newest; queue->newest = queue->newest->next)
        if (queue->newest->retained_rule)
            sen_release_rule(queue->newest->retained_rule);
    sen_arena_free(&queue->arena);
}
