/* An engine's listeners, and delivering events to them. */
#ifndef SEN_CORE_LISTENERS_H
#define SEN_CORE_LISTENERS_H

#include "base/epoch.h"
#include "core/chain/event_queue.h"

#include <pthread.h>

struct sen_listeners {
    _Atomic uint32_t block_listener_count;
    _Atomic uint32_t high_water_count; /* no subscription at or above this index has been used */
    uint32_t fork_count;
    pthread_mutex_t lock;
    struct {
        sen_listener_t listener;
        bool is_allocated; /* under `lock` */
        atomic_bool is_active;
    } subscriptions[SEN_LISTENER_MAX];
    /* By stripe and subscription: the callbacks that are running. */
    struct {
        alignas(SEN_CACHE_LINE_SIZE) _Atomic int32_t counts[SEN_LISTENER_MAX];
    } running[SEN_STRIPES];
};

/* These implement sen_listener_add and sen_listener_remove. */
int sen_listeners_add(struct sen_listeners *listeners, const sen_listener_t *listener,
                      sen_error_t *error);
void sen_listeners_remove(struct sen_listeners *listeners, const sen_listener_t *listener);

/* In a forked child, where no callback is running. */
void sen_listeners_reset_after_fork(struct sen_listeners *listeners);

/* Call sen_notify_listeners and sen_deliver_events outside read sections and locks. */
void sen_notify_listeners(struct sen_listeners *listeners, const struct sen_event *event);

/* Notifies the listeners of the queued events, oldest first, and clears `queue`. */
void sen_deliver_events(struct sen_listeners *listeners, struct sen_event_queue *queue);

#endif
