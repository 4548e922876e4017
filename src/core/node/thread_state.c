/* Creating thread states, and creating and closing their thread caches. */
#include "core/node/thread_state.h"

#include "core/node/reservation.h"
#include "core/node/success_counter.h"

static struct sen_thread_state *get_or_create_state_locked(struct sen_node_registry *registry,
                                                           uint32_t index)
{
    struct sen_thread_state *state = sen_per_thread_array_get(&registry->thread_states, index);
    if (state || !(state = sen_alloc_cache_aligned(sizeof *state)))
        return state;
    state->thread_index = index;
    if (sen_per_thread_array_set(&registry->thread_states, index, state, &registry->retire_list))
        return state;
    free(state);
    return nullptr;
}

struct sen_thread_state *sen_get_or_create_thread_state(struct sen_node_registry *registry,
                                                        struct sen_thread_record *thread)
{
    struct sen_thread_state *state =
        thread ? sen_per_thread_array_get(&registry->thread_states, thread->index) : nullptr;
    if (state || !thread)
        return state;
    pthread_mutex_lock(&registry->lock);
    state = get_or_create_state_locked(registry, thread->index);
    pthread_mutex_unlock(&registry->lock);
    return state;
}

struct sen_response_summary sen_sum_inbound_responses(struct sen_node_registry *registry,
                                                      uint64_t now_ns)
{
    struct sen_response_summary summary = { .min_ns = SEN_NEVER };
    uint64_t counts[2] = { 0, 0 };
    size_t index = 0;
    for (struct sen_thread_state *state;
         (state = sen_per_thread_array_next(&registry->thread_states, &index));) {
        for (size_t parity = 0; parity < 2; parity++) {
            struct sen_response_bucket *bucket = &state->responses[parity];
            if (sen_load_acquire(&bucket->tick) < sen_max(1, sen_get_tick(now_ns) - 1))
                continue;
            counts[parity] += sen_load_relaxed(&bucket->completion_count);
            summary.total_ns += sen_load_relaxed(&bucket->total_ns);
            summary.min_ns = sen_min(summary.min_ns, sen_load_relaxed(&bucket->min_ns));
        }
    }
    summary.completion_count = counts[0] + counts[1];
    summary.max_completions_per_tick = sen_max(counts[0], counts[1]);
    return summary;
}

static struct sen_thread_cache *create_cache_locked(struct sen_node_registry *registry,
                                                    struct sen_call_path *path,
                                                    struct sen_thread_record *thread)
{
    struct sen_thread_state *state = get_or_create_state_locked(registry, thread->index);
    struct sen_thread_cache *cache = state ? sen_alloc_cache_aligned(sizeof *cache) : nullptr;
    if (!cache)
        return nullptr;
    cache->thread = thread;
    cache->path = path;
    cache->thread_state = state;
    if (!sen_per_thread_array_set(&path->thread_caches, thread->index, cache,
                                  &registry->retire_list)) {
        free(cache);
        return nullptr;
    }
    cache->next = state->first_cache;
    if (cache->next)
        cache->next->previous = cache;
    state->first_cache = cache;
    sen_fetch_add_relaxed(&registry->thread_cache_count, 1);
    return cache;
}

struct sen_thread_cache *sen_try_create_thread_cache(struct sen_call_path *path,
                                                     struct sen_thread_record *thread)
{
    struct sen_node_registry *registry = sen_get_path_resource(path)->registry;
    if (sen_load_relaxed(&registry->thread_cache_count) >= registry->max_thread_caches ||
        pthread_mutex_trylock(&registry->lock) != 0)
        return nullptr;
    struct sen_thread_cache *cache = create_cache_locked(registry, path, thread);
    pthread_mutex_unlock(&registry->lock);
    return cache;
}

static void destroy_cache(struct sen_retired_object *retired)
{
    free(sen_container_of(retired, struct sen_thread_cache, retired));
}

bool sen_close_thread_cache(struct sen_thread_cache *cache)
{
    sen_resource_t *resource = sen_get_path_resource(cache->path);
    struct sen_node_registry *registry = resource->registry;
    struct sen_thread_state *state = cache->thread_state;
    if (!sen_move_success_counters(resource, cache))
        return false;

    sen_counters_merge(&cache->path->counters, SEN_CONCURRENT, &cache->counters);
    sen_per_thread_array_remove(&cache->path->thread_caches, state->thread_index,
                                &registry->retire_list);
    *(cache->previous ? &cache->previous->next : &state->first_cache) = cache->next;
    if (cache->next)
        cache->next->previous = cache->previous;
    atomic_fetch_sub(&registry->thread_cache_count, 1);
    sen_retire_object(&registry->retire_list, &cache->retired, destroy_cache, sizeof *cache);
    return true;
}

void sen_close_thread_caches(struct sen_node_registry *registry, struct sen_thread_record *thread)
{
    pthread_mutex_lock(&registry->lock);
    struct sen_thread_state *state =
        sen_per_thread_array_get(&registry->thread_states, thread->index);
    for (struct sen_thread_cache *cache = state ? state->first_cache : nullptr, *next; cache;
         cache = next) {
        next = cache->next;
        /* A cache with calls in flight stays, for the next thread with this index. */
        if (sen_revoke_reservation(cache))
            sen_close_thread_cache(cache);
    }
    pthread_mutex_unlock(&registry->lock);
    if (state)
        sen_retire_list_reclaim(&registry->retire_list);
}
