/* An engine's active rule set, and compiling a rule set into slot chains. */
#ifndef SEN_CORE_CHAIN_ACTIVE_RULES_H
#define SEN_CORE_CHAIN_ACTIVE_RULES_H

#include "core/chain/rule_set.h"
#include "core/node/resource.h"

struct sen_active_rules {
    _Atomic(struct sen_rule_set *) current;
    atomic_bool is_switching; /* `current` is being replaced, so no result may be cached */
    struct sen_slot_list slots;
    struct sen_compile_context base_context; /* the fields that are the same for every chain */
    /* Under the registry lock: the set being loaded, for which new resources compile too. */
    struct sen_rule_set *staged;
    pthread_mutex_t load_lock;
    _Atomic uint64_t load_count, failed_load_count;
    struct sen_retire_list retire_list; /* only control calls reclaim it, as that can be slow */
};

/* For the node registry, whose `rules` must point to a sen_active_rules. */
extern const struct sen_resource_ops sen_chain_resource_ops;

/*
 * In a read section: returns the chain of `resource`, and stores its rule set in `*rule_set`.
 *
 * A load compiles into the element of `chains` that is not in use, and one store of `current` then
 * switches every resource. An element is rewritten only after such a store, which the second read
 * of `current` would detect.
 */
SEN_INLINE const struct sen_slot_chain *sen_load_chain(struct sen_active_rules *rules,
                                                       sen_resource_t *resource,
                                                       const struct sen_rule_set **rule_set)
{
    for (;;) {
        *rule_set = sen_load_acquire(&rules->current);
        const struct sen_slot_chain *chain =
            sen_load_acquire(&resource->chains[(*rule_set)->generation & 1]);
        if (sen_likely(*rule_set == sen_load_acquire(&rules->current)))
            return chain ? chain : (*rule_set)->common_chain;
    }
}

/* In a read section. */
SEN_INLINE const struct sen_slot_chain *sen_get_chain(sen_resource_t *resource)
{
    const struct sen_rule_set *rule_set;
    return sen_load_chain(resource->registry->rules, resource, &rule_set);
}

/* In a read section. Returns NULL if `resource` is NULL or has no rule of `kind`. */
static inline const void *sen_get_slot_instance(sen_resource_t *resource, sen_kind_t kind)
{
    return resource ? sen_get_chain(resource)->instances[kind] : nullptr;
}

/* The rules that name a resource: as their own, and as their related_resource. */
struct sen_rule_references {
    struct sen_rule_list own;
    struct sen_rule_list relating;
};

/* Compiles the common chain of `rule_set`, which must come first. False if memory ran out. */
bool sen_compile_common_chain(struct sen_active_rules *rules, struct sen_rule_set *rule_set,
                              uint64_t now_ns);

/* Compiles and stores the chain of `resource` under `rule_set`. False if memory ran out. */
bool sen_compile_chain(sen_resource_t *resource, const struct sen_rule_set *rule_set,
                       const struct sen_rule_references *references, uint64_t now_ns);

#endif
