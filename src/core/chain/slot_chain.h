/* A slot chain: the slots that apply to a resource, with their compiled instances. Immutable. */
#ifndef SEN_CORE_CHAIN_SLOT_CHAIN_H
#define SEN_CORE_CHAIN_SLOT_CHAIN_H

#include "core/chain/rule_state.h"

struct sen_slot_chain {
    struct sen_retired_object retired;
    const struct sen_slot_type *const *slots; /* all of the engine's; the masks select from them */
    void *instances[SEN_KIND_COUNT];          /* by rule kind; NULL for a kind without rules */
    struct sen_rule_states *states;           /* NULL if there are none */
    sen_slot_mask_t bookkeeping_slots;
    sen_slot_mask_t checking_slots;
    sen_slot_mask_t uncacheable_slots;
    sen_slot_mask_t bookkeeping_exit_slots; /* these two: the slots with an on_exit hook */
    sen_slot_mask_t checking_exit_slots;
    bool is_named_by_rule; /* so its resource is never evicted */
    bool has_own_rules;    /* other than global ones */
    bool is_common;        /* the chain of resources without rules; it owns global instances */
};

/* Removes the lowest bit from `*mask`, which must not be 0, and returns that slot. */
SEN_INLINE const struct sen_slot_type *sen_pop_slot(const struct sen_slot_chain *chain,
                                                    unsigned *mask)
{
    const struct sen_slot_type *slot = chain->slots[__builtin_ctz(*mask)];
    *mask &= *mask - 1;
    return slot;
}

static inline const struct sen_rule_limiter *
sen_slot_chain_get_first_limiter(const struct sen_slot_chain *chain)
{
    return chain->states ? chain->states->first_limiter : nullptr;
}

/*
 * Returns whether a new chain would pass no more than `chain` does, for a caller that has no call
 * in flight and has made none for `idle_ns`. If `idle_ns` is 0 it answers for every caller, which
 * takes time proportional to the number of keys.
 */
bool sen_slot_chain_is_idle(const struct sen_slot_chain *chain, uint64_t idle_ns, uint64_t now_ns);

/* Returns whether a rule of `chain`, the chain of `resource`, names this origin or entrance. */
bool sen_slot_chain_has_rule_for_name(const struct sen_slot_chain *chain,
                                      const sen_resource_t *resource, enum sen_node_type type,
                                      sen_arg_t name);

/* `chain` may be NULL. */
void sen_slot_chain_free(struct sen_slot_chain *chain);

#endif
