/* Deferred frees: an unlinked object is destroyed once no read section (epoch.h) can use it. */
#ifndef SEN_BASE_RETIRE_LIST_H
#define SEN_BASE_RETIRE_LIST_H

#include "base/atomic.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

/* Embedded in each object that can be retired, so that retiring cannot fail. */
struct sen_retired_object {
    struct sen_retired_object *next;
    void (*destroy)(struct sen_retired_object *object);
};

struct sen_retire_list {
    _Atomic(struct sen_retired_object *) pending_head; /* retired since the last reclaim */
    _Atomic size_t pending_bytes;
    pthread_mutex_t lock;                    /* guards the two fields below */
    struct sen_retired_object *waiting_head; /* destroyed once all readers reach waiting_epoch */
    uint64_t waiting_epoch;
    bool is_draining; /* a `destroy` must not retire its object again */
};

/* Lock-free. `destroy` may retire more objects, and must take no lock. `size` is an estimate. */
static inline void sen_retire_object(struct sen_retire_list *list,
                                     struct sen_retired_object *object,
                                     void (*destroy)(struct sen_retired_object *object),
                                     size_t size)
{
    object->destroy = destroy;
    object->next = sen_load_relaxed(&list->pending_head);
    while (!atomic_compare_exchange_weak(&list->pending_head, &object->next, object)) {
    }
    sen_fetch_add_relaxed(&list->pending_bytes, size);
}

/* The `destroy` of an allocation that starts with its sen_retired_object and owns nothing else. */
static inline void sen_free_retired_object(struct sen_retired_object *object)
{
    free(object);
}

/* Destroys the objects that no reader references. Never waits. Call it outside a read section. */
void sen_retire_list_reclaim(struct sen_retire_list *list);

/* Returns whether enough is pending to justify the system call that reclaiming makes. */
static inline bool sen_retire_list_is_due(struct sen_retire_list *list)
{
    return sen_load_relaxed(&list->pending_bytes) >= (size_t)128 * 1024;
}

/* Destroys every object. No other thread may be using the list's owner. */
void sen_retire_list_drain(struct sen_retire_list *list);

#endif
