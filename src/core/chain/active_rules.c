/* Choosing each slot's rules for a resource, and compiling them. */
#include "core/chain/active_rules.h"

static void append_rules(struct sen_rule_list *target, struct sen_rule_list source, sen_kind_t kind)
{
    for (size_t i = 0; i < source.count; i++)
        if (source.items[i]->definition->kind == kind)
            target->items[target->count++] = source.items[i];
}

/* Returns false if memory ran out. */
static bool append_matching_rules(struct sen_rule_list *target, const struct sen_rule_set *rule_set,
                                  const sen_resource_t *resource, sen_kind_t kind)
{
    bool out_of_memory = false;
    for (size_t i = 0; i < rule_set->pattern_count; i++) {
        const struct sen_pattern_rule *candidate = rule_set->pattern_rules[i];
        if (candidate->rule->definition->kind != kind)
            continue;
        if (resource->is_overflow ? sen_overflow_matches_pattern(resource, candidate->key)
                                  : sen_pattern_matches(candidate->pattern, resource->name,
                                                        resource->name_length, &out_of_memory))
            target->items[target->count++] = candidate->rule;
    }
    return !out_of_memory;
}

static bool has_enforced_rule(struct sen_rule_list rules)
{
    for (size_t i = 0; i < rules.count; i++)
        if (!rules.items[i]->definition->shadow)
            return true;
    return false;
}

/* Adds the slot at `index` to `chain`, unless it has a rule kind and `context` has no rules. */
static bool add_slot(struct sen_slot_chain *chain, size_t index,
                     struct sen_compile_context *context)
{
    const struct sen_slot_type *slot = chain->slots[index];
    const sen_slot_mask_t bit = (sen_slot_mask_t)(1U << index);
    const bool has_kind = slot->rule_kind != SEN_KIND_ANY;
    if (has_kind && context->rules.count + context->relating_rules.count == 0)
        return true;
    const sen_slot_mask_t exit_bit = slot->on_exit ? bit : 0;
    if (slot->flags & SEN_SLOT_BOOKKEEPING) {
        chain->bookkeeping_slots |= bit;
        chain->bookkeeping_exit_slots |= exit_bit;
    } else {
        chain->checking_slots |= bit;
        chain->checking_exit_slots |= exit_bit;
    }
    if (!(slot->flags & SEN_SLOT_CACHEABLE))
        chain->uncacheable_slots |= bit;
    return !has_kind || slot->compile(context, &chain->instances[slot->rule_kind]);
}

static bool is_in_common_chain(const struct sen_slot_type *slot)
{
    return slot->rule_kind == SEN_KIND_ANY || slot->flags & SEN_SLOT_GLOBAL;
}

/* The caller frees `rules.items`, which has space for `max_rule_count` or is NULL. */
static struct sen_compile_context make_context(const struct sen_active_rules *rules,
                                               const struct sen_rule_set *rule_set,
                                               const struct sen_slot_chain *previous_chain,
                                               size_t max_rule_count, uint64_t now_ns)
{
    struct sen_compile_context context = rules->base_context;
    context.now_ns = now_ns;
    context.rules.items = malloc((max_rule_count + 1) * sizeof(struct sen_resolved_rule *));
    context.previous_states = previous_chain ? previous_chain->states : nullptr;
    context.remote_factory = rule_set->remote_factory;
    return context;
}

bool sen_compile_common_chain(struct sen_active_rules *rules, struct sen_rule_set *rule_set,
                              uint64_t now_ns)
{
    struct sen_slot_chain *chain = rule_set->common_chain = calloc(1, sizeof *chain);
    if (!chain)
        return false;
    chain->slots = rules->slots.types;
    chain->is_common = true;

    const struct sen_rule_set *current = sen_load_relaxed(&rules->current);
    struct sen_compile_context context = make_context(
        rules, rule_set, current ? current->common_chain : nullptr, rule_set->rule_count, now_ns);
    context.states = &chain->states;
    bool is_compiled = context.rules.items != nullptr;
    for (size_t i = 0; is_compiled && i < rules->slots.count; i++) {
        const struct sen_slot_type *slot = chain->slots[i];
        if (!is_in_common_chain(slot))
            continue;
        context.rules.count = 0;
        struct sen_rule_iterator iterator = { .rule_set = rule_set };
        for (const struct sen_resolved_rule *rule;
             slot->rule_kind != SEN_KIND_ANY && (rule = sen_next_rule(&iterator));)
            if (rule->definition->kind == slot->rule_kind)
                context.rules.items[context.rules.count++] = rule;
        is_compiled = add_slot(chain, i, &context);
    }
    free(context.rules.items);
    return is_compiled;
}

/* Pattern rules of a kind apply unless a rule of that kind, other than a shadow, names the
 * resource. */
static bool add_resource_slot(struct sen_slot_chain *chain, size_t index,
                              struct sen_compile_context *context,
                              const struct sen_rule_set *rule_set,
                              const struct sen_rule_references *references)
{
    const sen_kind_t kind = chain->slots[index]->rule_kind;
    context->rules.count = 0;
    append_rules(&context->rules, references->own, kind);
    if (!has_enforced_rule(context->rules) &&
        !append_matching_rules(&context->rules, rule_set, context->resource, kind))
        return false;
    context->relating_rules =
        (struct sen_rule_list){ .items = context->rules.items + context->rules.count };
    append_rules(&context->relating_rules, references->relating, kind);
    chain->has_own_rules |= context->rules.count > 0;
    return add_slot(chain, index, context);
}

bool sen_compile_chain(sen_resource_t *resource, const struct sen_rule_set *rule_set,
                       const struct sen_rule_references *references, uint64_t now_ns)
{
    if (rule_set->common_chain->checking_exit_slots)
        sen_store_relaxed(&resource->has_exit_checks, true);
    const size_t reference_count = references->own.count + references->relating.count;
    if (reference_count + rule_set->pattern_count == 0)
        return true;
    struct sen_slot_chain *chain = malloc(sizeof *chain);
    if (!chain)
        return false;
    *chain = *rule_set->common_chain;
    chain->is_common = false;
    chain->states = nullptr;
    chain->is_named_by_rule = reference_count > 0;

    const struct sen_active_rules *rules = resource->registry->rules;
    const unsigned parity = rule_set->generation & 1;
    struct sen_compile_context context =
        make_context(rules, rule_set, sen_load_relaxed(&resource->chains[!parity]),
                     reference_count + rule_set->pattern_count, now_ns);
    context.resource = resource;
    context.states = &chain->states;
    bool is_compiled = context.rules.items != nullptr;
    for (size_t i = 0; is_compiled && i < rules->slots.count; i++)
        is_compiled = is_in_common_chain(chain->slots[i]) ||
                      add_resource_slot(chain, i, &context, rule_set, references);
    free(context.rules.items);

    if (!is_compiled || !(chain->is_named_by_rule || chain->has_own_rules)) {
        sen_slot_chain_free(chain);
        return is_compiled;
    }
    if (chain->checking_exit_slots)
        sen_store_relaxed(&resource->has_exit_checks, true);
    sen_store_release(&resource->chains[parity], chain);
    return true;
}

/* No rule names a resource that did not exist, so only patterns can apply to it. */
static bool compile_new_resource(sen_resource_t *resource, uint64_t now_ns)
{
    static const struct sen_rule_references none;
    struct sen_active_rules *rules = resource->registry->rules;
    return sen_compile_chain(resource, sen_load_relaxed(&rules->current), &none, now_ns) &&
           (!rules->staged || sen_compile_chain(resource, rules->staged, &none, now_ns));
}

static void free_chains(sen_resource_t *resource)
{
    sen_slot_chain_free(sen_load_relaxed(&resource->chains[0]));
    sen_slot_chain_free(sen_load_relaxed(&resource->chains[1]));
}

static bool is_named_by_rule(sen_resource_t *resource)
{
    return sen_get_chain(resource)->is_named_by_rule;
}

static bool has_idle_rules(sen_resource_t *resource, uint64_t idle_ns, uint64_t now_ns)
{
    return sen_slot_chain_is_idle(sen_get_chain(resource), idle_ns, now_ns);
}

const struct sen_resource_ops sen_chain_resource_ops = { compile_new_resource, free_chains,
                                                         is_named_by_rule, has_idle_rules };
