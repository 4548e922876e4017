/* Queries that go to every slot of a chain, and freeing a chain. */
#include "core/chain/slot_chain.h"

#include "core/limiter/rule_limiter.h"

bool sen_slot_chain_is_idle(const struct sen_slot_chain *chain, uint64_t idle_ns, uint64_t now_ns)
{
    for (const struct sen_rule_limiter *limiter = sen_slot_chain_get_first_limiter(chain); limiter;
         limiter = limiter->next)
        if (!sen_limiter_is_idle(limiter, idle_ns, now_ns))
            return false;
    for (unsigned mask = chain->checking_slots; mask;) {
        const struct sen_slot_type *slot = sen_pop_slot(chain, &mask);
        if (slot->is_idle && !slot->is_idle(chain->instances[slot->rule_kind], idle_ns, now_ns))
            return false;
    }
    return true;
}

bool sen_slot_chain_has_rule_for_name(const struct sen_slot_chain *chain,
                                      const sen_resource_t *resource, enum sen_node_type type,
                                      sen_arg_t name)
{
    for (unsigned mask = chain->checking_slots; mask;) {
        const struct sen_slot_type *slot = sen_pop_slot(chain, &mask);
        if (slot->has_rule_for_name &&
            slot->has_rule_for_name(chain->instances[slot->rule_kind], resource, type, name))
            return true;
    }
    return false;
}

void sen_slot_chain_free(struct sen_slot_chain *chain)
{
    if (!chain)
        return;
    for (unsigned mask = chain->checking_slots; mask;) {
        const struct sen_slot_type *slot = sen_pop_slot(chain, &mask);
        void *instance = chain->instances[slot->rule_kind];
        if (!instance || (slot->flags & SEN_SLOT_GLOBAL && !chain->is_common))
            continue;
        if (slot->destroy)
            slot->destroy(instance);
        free(instance);
    }
    sen_rule_states_free(chain->states);
    free(chain);
}
