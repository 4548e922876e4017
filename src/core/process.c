/* The thread-exit hook and the fork handlers. */
#include "core/process.h"

#include "core/extension.h"
#include "core/node/reservation.h"
#include "core/node/thread_state.h"

static pthread_mutex_t engines_lock = PTHREAD_MUTEX_INITIALIZER;
static sen_engine_t *engines;
static bool has_thread_registry, has_fork_handlers;

static void close_thread_caches(struct sen_thread_record *thread)
{
    pthread_mutex_lock(&engines_lock);
    for (sen_engine_t *engine = engines; engine; engine = engine->next)
        sen_close_thread_caches(&engine->nodes, thread);
    pthread_mutex_unlock(&engines_lock);
}

/* Visits the locks in the order of engine_impl.h. */
static void visit_locks(sen_engine_t *engine, int (*visit)(pthread_mutex_t *lock))
{
    visit(&engine->rules.load_lock);
    visit(&engine->nodes.lock);
    for (size_t i = 0; i < SEN_KEYED_STATE_LOCK_COUNT; i++)
        visit(&engine->keyed_states.locks[i]);
    visit(&engine->listeners.lock);
    visit(&engine->nodes.retire_list.lock);
    visit(&engine->rules.retire_list.lock);
}

static int init_lock(pthread_mutex_t *lock)
{
    return pthread_mutex_init(lock, nullptr);
}

void sen_init_engine_locks(sen_engine_t *engine)
{
    visit_locks(engine, init_lock);
}

/* Holding every lock ensures that the child has no partly updated table. */
static void prepare_fork(void)
{
    pthread_mutex_lock(&engines_lock);
    for (sen_engine_t *engine = engines; engine; engine = engine->next) {
        sen_run_before_fork_hooks(engine);
        visit_locks(engine, pthread_mutex_lock);
    }
}

static void finish_fork(bool is_child)
{
    for (sen_engine_t *engine = engines; engine; engine = engine->next) {
        visit_locks(engine, pthread_mutex_unlock);
        sen_run_after_fork_hooks(engine, is_child);
    }
    pthread_mutex_unlock(&engines_lock);
}

static void finish_fork_in_parent(void)
{
    finish_fork(false);
}

static void finish_fork_in_child(void)
{
    sen_reset_thread_registry();
    for (sen_engine_t *engine = engines; engine; engine = engine->next) {
        engine->nodes.fork_count++;
        sen_store_relaxed(&engine->needs_fork_recovery, true);
        sen_invalidate_caches(&engine->nodes);
        sen_listeners_reset_after_fork(&engine->listeners);
    }
    finish_fork(true);
}

bool sen_register_engine(sen_engine_t *engine)
{
    pthread_mutex_lock(&engines_lock);
    has_thread_registry = has_thread_registry || sen_init_thread_registry(close_thread_caches);
    has_fork_handlers = has_fork_handlers || pthread_atfork(prepare_fork, finish_fork_in_parent,
                                                            finish_fork_in_child) == 0;
    const bool is_ready = has_thread_registry && has_fork_handlers;
    if (is_ready) {
        engine->next = engines;
        engines = engine;
    }
    pthread_mutex_unlock(&engines_lock);
    return is_ready;
}

void sen_unregister_engine(sen_engine_t *engine)
{
    pthread_mutex_lock(&engines_lock);
    sen_engine_t **link = &engines;
    while (*link && *link != engine)
        link = &(*link)->next;
    if (*link)
        *link = engine->next;
    pthread_mutex_unlock(&engines_lock);
}

/* Writes only if needed, which saves the child from copying every page. */
static void reset_node(struct sen_statistic_node *node)
{
    if (!node || !(node->gauge || node->permit_reservation_count ||
                   node->concurrency_reservation_count || node->overflow_pin_count))
        return;
    __atomic_store_n(&node->gauge, 0, __ATOMIC_RELAXED);
    sen_store_relaxed(&node->permit_reservation_count, 0);
    sen_store_relaxed(&node->concurrency_reservation_count, 0);
    sen_store_relaxed(&node->overflow_pin_count, 0);
}

static void reset_resource(sen_resource_t *resource)
{
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE) {
        SEN_FOR_EACH_THREAD_CACHE (cache, path) {
            sen_store_relaxed(&cache->entry_count, 0);
            sen_store_relaxed(&cache->foreign_exit_count, 0);
            sen_store_relaxed(&cache->shared_counters, nullptr);
            sen_revoke_reservation(cache);
        }
        if (sen_load_relaxed(&path->pin_count) != 0)
            sen_store_relaxed(&path->pin_count, 0);
    }
    /* A thread may have updated only some of its nodes before the fork, so all are zeroed. */
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE)
        for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++)
            reset_node(path->nodes[type]);
    sen_rule_states_reset_in_flight(sen_get_chain(resource)->states);
}

void sen_reset_in_flight_counts(sen_engine_t *engine)
{
    pthread_mutex_lock(&engine->nodes.lock);
    if (sen_load_relaxed(&engine->needs_fork_recovery)) {
        struct sen_resource_iterator iterator = sen_iterate_resources(&engine->nodes, nullptr);
        for (sen_resource_t *resource; (resource = sen_next_resource(&iterator));)
            reset_resource(resource);
        reset_node(&engine->nodes.inbound_node);
        sen_rule_states_reset_in_flight(
            sen_load_relaxed(&engine->rules.current)->common_chain->states);
        sen_store_release(&engine->needs_fork_recovery, false);
    }
    pthread_mutex_unlock(&engine->nodes.lock);
}
