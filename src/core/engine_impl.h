/*
 * The private layout of an engine: one member for each module that calls use. Every other module
 * keeps its state in an extension (extension.h).
 *
 * Lock order, outermost first: rules.load_lock, nodes.lock, keyed_states.locks, listeners.lock, and
 * the locks of the retire lists. A call takes the second or third only for a key that is new.
 */
#ifndef SEN_CORE_ENGINE_IMPL_H
#define SEN_CORE_ENGINE_IMPL_H

#include "core/chain/active_rules.h"
#include "core/chain/entry_context.h"
#include "core/limiter/keyed_state.h"
#include "core/listeners.h"

/* The features that keep calls from going straight to the fast path. */
enum sen_slow_path_flag { SEN_HAS_CUSTOM_SLOTS = 1, SEN_HAS_SHARED_STATE = 2 };

/* The application's slots, which wrap the chain because they run outside read sections. */
struct sen_custom_slot_ops {
    sen_verdict_t (*run_entry)(const struct sen_entry_request *request,
                               struct sen_entry_impl *entry);
    void (*run_exit)(sen_engine_t *engine, const struct sen_custom_slot_states *states,
                     sen_slot_exit_t exit);
};

struct sen_engine {
    /* Read by every call, and seldom written. */
    _Atomic uint8_t slow_path_flags;
    atomic_bool is_disabled;
    atomic_bool needs_fork_recovery;
    struct sen_clock clock;
    _Atomic(const struct sen_custom_slot_ops *) custom_slots; /* both NULL until set, once */
    _Atomic(struct sen_shared_state *) shared_state;
    _Atomic(struct sen_extension *) extensions;

    struct sen_node_registry nodes;
    struct sen_active_rules rules;
    struct sen_keyed_state_pool keyed_states;
    struct sen_listeners listeners;
    sen_config_t config;

    /* For process.c. */
    struct sen_extension *forking_extensions; /* those whose before_fork has run */
    struct sen_engine *next;
};

SEN_INLINE sen_engine_t *sen_get_engine(struct sen_node_registry *registry)
{
    return sen_container_of(registry, sen_engine_t, nodes);
}

/* Frees all that no reader references. Control calls do this, outside a read section. */
static inline void sen_reclaim_memory(sen_engine_t *engine)
{
    sen_retire_list_reclaim(&engine->rules.retire_list);
    sen_retire_list_reclaim(&engine->nodes.retire_list);
}

#endif
