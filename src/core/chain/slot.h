/*
 * The slot interface.
 *
 * A slot is one step of a call's processing. When rules change, each slot that has a rule kind
 * compiles a resource's rules of that kind into an instance. The slots that apply to a resource,
 * with their instances, form its slot chain, which is immutable. slots/default_chain.h lists the
 * slots, and docs/architecture.md explains how to add one.
 */
#ifndef SEN_CORE_CHAIN_SLOT_H
#define SEN_CORE_CHAIN_SLOT_H

#include "core/chain/rule_group.h"
#include "core/node/thread_cache.h"

/* In order of precedence: where several rules apply, the greatest result is the call's. */
enum sen_check_result {
    SEN_CHECK_PASS,
    SEN_CHECK_PENDING, /* a backend must answer first; checking continues with the next rule */
    SEN_CHECK_BLOCK,   /* sen_block_call has recorded the verdict */
    SEN_CHECK_RESTART  /* the call lost a race, holds nothing, and runs the chain again */
};

enum sen_slot_flag {
    /*
     * A pass stays true for later calls on the same call path until the tick ends or the caches
     * are invalidated, except where the slot calls sen_require_per_call_check. Those later calls
     * skip the slot, so omit the flag if the result depends on a call's count, args or priority.
     * Without it, a checking slot sees every call, and its resources never take the fast path.
     */
    SEN_SLOT_CACHEABLE = 1 << 0,
    /* Its rules name no resource, so one instance serves every chain. */
    SEN_SLOT_GLOBAL = 1 << 1,
    /* It selects nodes or counts. Unlike a checking slot, it runs even in a disabled engine. */
    SEN_SLOT_BOOKKEEPING = 1 << 2
};

struct sen_rule_list {
    const struct sen_resolved_rule **items;
    size_t count;
};

/* The input of a slot's `compile`. Both lists hold rules of its own kind, in document order. */
struct sen_compile_context {
    sen_engine_t *engine;
    sen_resource_t *resource; /* NULL for a global slot */
    uint64_t now_ns;
    struct sen_rule_list rules;
    struct sen_rule_list relating_rules; /* those whose related_resource is `resource` */
    const struct sen_hash_secret *secret;

    /* For sen_get_rule_state and sen_open_rule_limiter. */
    struct sen_rule_states **states;
    const struct sen_rule_states *previous_states;
    struct sen_retire_list *retired_rules;
    struct sen_keyed_state_pool *keyed_states;
    const struct sen_clock *clock;
    struct sen_remote_factory *remote_factory; /* NULL if the engine has no token backend */
};

struct sen_control;
struct sen_entry_context;
struct sen_exit_context;

/*
 * Only on_entry is required, and `compile` if there is a rule_kind. For each of its rules, the
 * on_entry of a checking slot:
 *
 *   1. Skips the rule unless sen_is_rule_enabled.
 *   2. Calls sen_block_call if the rule blocks. The result's wait_ns is the retry time, or
 * SEN_NEVER.
 *   3. Returns if that gave SEN_CHECK_BLOCK. For a shadow rule it does not, and checking continues.
 *
 * sen_entry_explain also calls on_entry, with is_inspection set and a permit_count of 0.
 */
struct sen_slot_type {
    sen_kind_t rule_kind; /* SEN_KIND_ANY for a slot without rules, which is in every chain */
    unsigned flags;

    /*
     * Allocates the instance with malloc and stores it in `*instance` at once, so that `destroy`
     * receives it even on failure. Returns false if memory ran out.
     */
    bool (*compile)(struct sen_compile_context *context, void **instance);
    /* Frees what the instance owns, but not the instance. Its rules may already be freed. */
    void (*destroy)(void *instance);

    /*
     * Both run in a read section, so they must not sleep or run the application's callbacks.
     * on_entry checks without acquiring: see entry_context.h. on_exit runs for each call that
     * passed, with the instance that is active at the exit: checking slots first, then bookkeeping.
     */
    enum sen_check_result (*on_entry)(const void *instance, struct sen_entry_context *context);
    void (*on_exit)(const void *instance, struct sen_exit_context *context);

    /* Returns the name of another resource whose counts `rule` reads, or NULL. */
    const char *(*get_related_resource)(const sen_rule_t *rule);
    /* Returns whether a rule names this origin or entrance, which then never shares a node. */
    bool (*has_rule_for_name)(const void *instance, const sen_resource_t *resource,
                              enum sen_node_type type, sen_arg_t name);
    /* As sen_slot_chain_is_idle, for any state outside rule limiters. */
    bool (*is_idle)(const void *instance, uint64_t idle_ns, uint64_t now_ns);
    /* Applies a control that another process has set, if it is this slot's: see shared_state.h. */
    void (*apply_control)(sen_engine_t *engine, const struct sen_control *control);
};

/* An engine's slots, in the order in which they run. */
struct sen_slot_list {
    const struct sen_slot_type *const *types;
    size_t count;
};

#define SEN_MAX_SLOT_COUNT (8 * sizeof(sen_slot_mask_t))

#endif
