/* Destroying retired objects after a grace period. */
#include "base/retire_list.h"

#include "base/epoch.h"

static void destroy_waiting_objects(struct sen_retire_list *list)
{
    while (list->waiting_head) {
        struct sen_retired_object *object = list->waiting_head;
        list->waiting_head = object->next;
        object->destroy(object);
    }
}

/* Returns whether the waiting list is empty afterwards. */
static bool try_reclaim_waiting_objects(struct sen_retire_list *list)
{
    if (!list->waiting_head)
        return true;
    if (list->waiting_epoch == 0)
        list->waiting_epoch = sen_advance_epoch();
    if (list->waiting_epoch == 0 || !sen_readers_have_reached(list->waiting_epoch))
        return false;
    destroy_waiting_objects(list);
    return true;
}

void sen_retire_list_reclaim(struct sen_retire_list *list)
{
    if (pthread_mutex_trylock(&list->lock) != 0)
        return;
    sen_store_relaxed(&list->pending_bytes, 0);
    if (try_reclaim_waiting_objects(list)) {
        list->waiting_head = atomic_exchange(&list->pending_head, nullptr);
        list->waiting_epoch = 0;
        try_reclaim_waiting_objects(list);
    }
    pthread_mutex_unlock(&list->lock);
}

void sen_retire_list_drain(struct sen_retire_list *list)
{
    list->is_draining = true;
    do {
        destroy_waiting_objects(list);
        list->waiting_head = atomic_exchange(&list->pending_head, nullptr);
    } while (list->waiting_head);
}
