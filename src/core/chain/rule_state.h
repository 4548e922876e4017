/* Rule states: what a rule remembers between calls, carried from one slot chain to the next. */
#ifndef SEN_CORE_CHAIN_RULE_STATE_H
#define SEN_CORE_CHAIN_RULE_STATE_H

#include "base/hash_table.h"
#include "core/chain/slot.h"

/* Each hook may be NULL. */
struct sen_rule_state_type {
    /* Frees what the state owns. */
    void (*destroy)(void *state);
    /* Returns whether entries in flight point into the state, which delays its destruction. */
    bool (*is_busy)(void *state);
    /* Runs in a forked child, where the parent's calls are not in flight. */
    void (*reset_in_flight)(void *state);
};

/* The states of one slot chain. */
struct sen_rule_states {
    struct sen_hash_table table; /* by identity */
    const struct sen_rule_limiter *first_limiter;
};

/*
 * For a slot's `compile`: returns the previous chain's state that has this `identity` and `size`,
 * or else a zeroed one, which sets `*is_new`. Within a chain, equal identities are distinguished by
 * their order. Returns NULL if memory ran out.
 *
 * Ownership: the chain's.
 */
void *sen_get_rule_state(struct sen_compile_context *context, uint64_t identity,
                         const struct sen_rule_state_type *type, size_t size, bool *is_new);

/* Returns how many states with this `identity` and `size` the new chain has so far. */
size_t sen_count_rule_states(const struct sen_compile_context *context, uint64_t identity,
                             size_t size);

/* `states` may be NULL in both. */
void sen_rule_states_reset_in_flight(const struct sen_rule_states *states);
void sen_rule_states_free(struct sen_rule_states *states);

#endif
