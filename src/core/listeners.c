/* Adding, removing and notifying listeners. */
#include "core/listeners.h"

#include "platform/clock.h"

#include <string.h>

static void run_callback(const sen_listener_t *listener, const struct sen_event *event)
{
    if (event->type == SEN_BLOCK_EVENT && listener->on_block)
        listener->on_block(listener->user, &event->block);
    else if (event->type == SEN_BREAKER_EVENT && listener->on_breaker)
        listener->on_breaker(listener->user, &event->breaker);
    else if (event->type == SEN_LOAD_EVENT && listener->on_load)
        listener->on_load(listener->user, &event->load);
}

/* A removal clears is_active, and waits for the readers that saw it set and then for `running`. */
void sen_notify_listeners(struct sen_listeners *listeners, const struct sen_event *event)
{
    for (size_t i = 0; i < sen_load_relaxed(&listeners->high_water_count); i++) {
        struct sen_thread_record *thread = sen_begin_read_section();
        const size_t stripe = sen_get_stripe();
        _Atomic int32_t *running_count = &listeners->running[stripe].counts[i];
        const bool is_active = atomic_load(&listeners->subscriptions[i].is_active);
        if (is_active)
            sen_stripe_add(running_count, stripe, 1);
        sen_end_read_section(thread);
        if (!is_active)
            continue;

        const uint32_t fork_count = listeners->fork_count;
        run_callback(&listeners->subscriptions[i].listener, event);
        /* If the callback forked, the child's count has already been reset. */
        if (fork_count == listeners->fork_count)
            sen_stripe_add(running_count, stripe, -1);
    }
}

void sen_deliver_events(struct sen_listeners *listeners, struct sen_event_queue *queue)
{
    struct sen_queued_event *oldest = nullptr;
    while (queue->newest) {
        struct sen_queued_event *queued = queue->newest;
        queue->newest = queued->next;
        queued->next = oldest;
        oldest = queued;
    }
    for (const struct sen_queued_event *queued = oldest; queued; queued = queued->next)
        sen_notify_listeners(listeners, &queued->event);
    queue->newest = oldest;
    sen_event_queue_clear(queue);
}

void sen_listeners_reset_after_fork(struct sen_listeners *listeners)
{
    listeners->fork_count++;
    memset(listeners->running, 0, sizeof listeners->running);
}

int sen_listeners_add(struct sen_listeners *listeners, const sen_listener_t *listener,
                      sen_error_t *error)
{
    pthread_mutex_lock(&listeners->lock);
    size_t index = 0;
    while (index < SEN_LISTENER_MAX && listeners->subscriptions[index].is_allocated)
        index++;
    if (index < SEN_LISTENER_MAX) {
        listeners->subscriptions[index].is_allocated = true;
        listeners->subscriptions[index].listener = *listener;
        atomic_store(&listeners->subscriptions[index].is_active, true);
        if (index >= sen_load_relaxed(&listeners->high_water_count))
            sen_store_relaxed(&listeners->high_water_count, (uint32_t)index + 1);
        sen_fetch_add_relaxed(&listeners->block_listener_count, listener->on_block != nullptr);
    }
    pthread_mutex_unlock(&listeners->lock);
    if (index == SEN_LISTENER_MAX)
        return sen_error_set(error, SEN_ERROR_LIMIT, "an engine has at most %d listeners",
                             SEN_LISTENER_MAX);
    return 0;
}

static bool are_listeners_equal(const sen_listener_t *a, const sen_listener_t *b)
{
    return a->on_block == b->on_block && a->on_breaker == b->on_breaker &&
           a->on_load == b->on_load && a->user == b->user;
}

void sen_listeners_remove(struct sen_listeners *listeners, const sen_listener_t *listener)
{
    pthread_mutex_lock(&listeners->lock);
    size_t index = 0;
    while (index < SEN_LISTENER_MAX &&
           !(are_listeners_equal(&listeners->subscriptions[index].listener, listener) &&
             atomic_exchange(&listeners->subscriptions[index].is_active, false)))
        index++;
    pthread_mutex_unlock(&listeners->lock);
    if (index == SEN_LISTENER_MAX)
        return;

    atomic_fetch_sub(&listeners->block_listener_count, listener->on_block != nullptr);
    sen_synchronize_readers();
    for (size_t stripe = 0; stripe < SEN_STRIPES; stripe++)
        while (atomic_load(&listeners->running[stripe].counts[index]) > 0)
            sen_sleep_ns(SEN_POLL_INTERVAL_NS);
    pthread_mutex_lock(&listeners->lock);
    listeners->subscriptions[index].is_allocated = false;
    pthread_mutex_unlock(&listeners->lock);
}
