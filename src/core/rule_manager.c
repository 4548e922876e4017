/*
 * Activating a rule group.
 *
 * Every step that can fail comes first, while the old rules stay active. One pointer store then
 * switches every resource, and the old rules are retired without waiting for any reader.
 */
#include "core/rule_manager.h"

#include "core/controls.h"
#include "core/overflow.h"

/* One rule's reference to one resource, in a list that starts at its first_rule_reference. */
struct rule_reference {
    const struct sen_resolved_rule *rule;
    sen_resource_t *resource;
    uint32_t next; /* 1 + an index, or 0 at the end */
    bool is_related_resource;
};

struct load {
    sen_engine_t *engine;
    struct sen_rule_set *rule_set;
    uint64_t now_ns;
    struct rule_reference *references;
    uint32_t reference_count;
    const struct sen_resolved_rule **buffer; /* for one resource's own and relating rules */
};

static sen_resource_t *get_or_create_resource(struct load *load, const char *name)
{
    struct sen_node_registry *registry = &load->engine->nodes;
    sen_resource_t *resource = sen_find_resource(registry, sen_arg_from_string(name));
    if (resource)
        return resource;
    pthread_mutex_lock(&registry->lock);
    resource = sen_get_or_create_resource(registry, sen_arg_from_string(name), load->now_ns);
    pthread_mutex_unlock(&registry->lock);
    return resource;
}

static const char *get_related_name(struct sen_slot_list slots, const sen_rule_t *definition)
{
    for (size_t i = 0; i < slots.count; i++)
        if (slots.types[i]->rule_kind == definition->kind && slots.types[i]->get_related_resource)
            return slots.types[i]->get_related_resource(definition);
    return nullptr;
}

/* Finds the runtime switch and the related resource of each rule. `group` may be NULL. */
static bool resolve_rules(struct load *load, struct sen_rule_group *group)
{
    for (size_t i = 0; group && i < group->rule_count; i++) {
        struct sen_resolved_rule *rule = &group->rules[i];
        const char *key = rule->definition->runtime_key;
        const char *related_name = get_related_name(load->engine->rules.slots, rule->definition);
        if ((key && !(rule->runtime_switch = sen_get_or_create_switch(load->engine, key))) ||
            (related_name &&
             !(rule->related_resource = get_or_create_resource(load, related_name))))
            return false;
    }
    return true;
}

/* Creates every resource that a rule names. */
static bool collect_references(struct load *load)
{
    struct sen_rule_iterator iterator = { .rule_set = load->rule_set };
    for (const struct sen_resolved_rule *rule; (rule = sen_next_rule(&iterator));) {
        if (rule->definition->resource && !rule->definition->regex) {
            sen_resource_t *resource = get_or_create_resource(load, rule->definition->resource);
            if (!resource)
                return false;
            load->references[load->reference_count++] =
                (struct rule_reference){ rule, resource, 0, false };
        }
        if (rule->related_resource)
            load->references[load->reference_count++] =
                (struct rule_reference){ rule, rule->related_resource, 0, true };
    }
    return true;
}

/* Builds each resource's list of references, and the rule set's named_resources. */
static bool link_references(struct load *load)
{
    struct sen_rule_set *rule_set = load->rule_set;
    rule_set->named_resources = calloc(load->reference_count + 1U, sizeof(sen_resource_t *));
    if (!rule_set->named_resources)
        return false;
    for (uint32_t i = load->reference_count; i > 0; i--) {
        struct rule_reference *reference = &load->references[i - 1];
        reference->next = reference->resource->first_rule_reference;
        reference->resource->first_rule_reference = i;
    }
    for (uint32_t i = 0; i < load->reference_count; i++) {
        sen_resource_t *resource = load->references[i].resource;
        if (resource->first_rule_reference == i + 1)
            rule_set->named_resources[rule_set->named_resource_count++] = resource;
    }
    return true;
}

/*
 * Iterates the resources whose chain or exit checks `rule_set` can affect, some twice. Named ones
 * come first, in allocation order, which has better locality than the order of the table.
 */
struct chain_iterator {
    const struct sen_rule_set *rule_set;
    struct sen_resource_iterator all_resources;
    size_t named_index;
};

static sen_resource_t *get_next_resource(struct chain_iterator *iterator)
{
    const struct sen_rule_set *rule_set = iterator->rule_set;
    if (iterator->named_index < rule_set->named_resource_count)
        return rule_set->named_resources[iterator->named_index++];
    const struct sen_slot_chain *common = rule_set->common_chain; /* NULL if memory ran out */
    const bool affects_all = rule_set->pattern_count > 0 || (common && common->checking_exit_slots);
    return affects_all ? sen_next_resource(&iterator->all_resources) : nullptr;
}

static bool compile_resource(struct load *load, sen_resource_t *resource)
{
    /* It has been visited already, or was created during the load and compiled itself. */
    if (sen_load_acquire(&resource->chains[load->rule_set->generation & 1]))
        return true;

    struct sen_rule_references references = {
        .own.items = load->buffer,
        .relating.items = load->buffer + load->rule_set->rule_count,
    };
    for (uint32_t i = resource->first_rule_reference; i; i = load->references[i - 1].next) {
        const struct rule_reference *reference = &load->references[i - 1];
        struct sen_rule_list *list =
            reference->is_related_resource ? &references.relating : &references.own;
        list->items[list->count++] = reference->rule;
    }
    return sen_compile_chain(resource, load->rule_set, &references, load->now_ns);
}

static void set_load_state(sen_engine_t *engine, struct sen_rule_set *staged, bool pauses_eviction)
{
    pthread_mutex_lock(&engine->nodes.lock);
    engine->rules.staged = staged;
    engine->nodes.is_eviction_paused = pauses_eviction;
    pthread_mutex_unlock(&engine->nodes.lock);
}

static bool compile_rule_set(struct load *load, struct sen_rule_group *group)
{
    sen_engine_t *engine = load->engine;
    if (!load->references || !load->buffer || !resolve_rules(load, group) ||
        !sen_compile_common_chain(&engine->rules, load->rule_set, load->now_ns) ||
        !collect_references(load) || !link_references(load))
        return false;

    set_load_state(engine, load->rule_set, true);
    bool is_compiled = true;
    struct chain_iterator iterator = { load->rule_set,
                                       sen_iterate_resources(&engine->nodes, nullptr), 0 };
    for (sen_resource_t *resource; (resource = get_next_resource(&iterator));) {
        is_compiled = is_compiled && compile_resource(load, resource);
        resource->first_rule_reference = 0;
    }
    return is_compiled;
}

static void destroy_chain(struct sen_retired_object *retired)
{
    sen_slot_chain_free(sen_container_of(retired, struct sen_slot_chain, retired));
}

static void destroy_rule_set(struct sen_retired_object *retired)
{
    sen_rule_set_free(sen_container_of(retired, struct sen_rule_set, retired));
}

/* Retires `rule_set`, which is not active, and its chains. */
static void retire_rule_set(sen_engine_t *engine, struct sen_rule_set *rule_set)
{
    struct chain_iterator iterator = { rule_set, sen_iterate_resources(&engine->nodes, nullptr),
                                       0 };
    for (sen_resource_t *resource; (resource = get_next_resource(&iterator));) {
        _Atomic(struct sen_slot_chain *) *link = &resource->chains[rule_set->generation & 1];
        struct sen_slot_chain *chain = sen_load_acquire(link);
        sen_store_release(link, nullptr);
        sen_store_relaxed(&resource->has_exit_checks,
                          sen_get_chain(resource)->checking_exit_slots != 0);
        if (chain)
            sen_retire_object(&engine->rules.retire_list, &chain->retired, destroy_chain, 0);
    }
    sen_retire_object(&engine->rules.retire_list, &rule_set->retired, destroy_rule_set, 0);
}

/* No cache may stay valid across the switch, or a thread could use an old rule after a new one. */
static void switch_rule_set(sen_engine_t *engine, struct sen_rule_set *rule_set)
{
    pthread_mutex_lock(&engine->nodes.lock);
    atomic_store(&engine->rules.is_switching, true);
    sen_invalidate_caches(&engine->nodes);
    atomic_store(&engine->rules.current, rule_set);
    sen_invalidate_caches(&engine->nodes);
    atomic_store(&engine->rules.is_switching, false);
    engine->rules.staged = nullptr;
    pthread_mutex_unlock(&engine->nodes.lock);
}

/* Under load_lock, in a read section. */
static bool replace_rule_set(sen_engine_t *engine, struct sen_rule_group *group,
                             struct sen_remote_factory *remote_factory, uint64_t now_ns)
{
    struct sen_rule_set *old = sen_load_relaxed(&engine->rules.current);
    struct load load = { .engine = engine,
                         .rule_set = sen_rule_set_new(old, group),
                         .now_ns = now_ns };
    if (!load.rule_set)
        return false;
    if (remote_factory)
        load.rule_set->remote_factory = remote_factory;
    const size_t max_references = 2 * load.rule_set->rule_count + 1;
    load.references = calloc(max_references, sizeof *load.references);
    load.buffer = malloc(max_references * sizeof(struct sen_resolved_rule *));

    set_load_state(engine, nullptr, true);
    const bool is_compiled = compile_rule_set(&load, group);
    switch_rule_set(engine, is_compiled ? load.rule_set : old);
    retire_rule_set(engine, is_compiled ? old : load.rule_set);
    set_load_state(engine, nullptr, false);
    sen_trim_resources(engine, now_ns);
    free(load.references);
    free(load.buffer);
    return is_compiled;
}

/* A NULL `group` or `remote_factory` keeps the current one. Takes the caller's group reference. */
static bool commit_group(sen_engine_t *engine, struct sen_rule_group *group,
                         struct sen_remote_factory *remote_factory)
{
    const uint64_t now_ns = sen_clock_read_coarse(&engine->clock);
    pthread_mutex_lock(&engine->rules.load_lock);
    struct sen_thread_record *thread = sen_begin_read_section();
    const bool is_replaced = replace_rule_set(engine, group, remote_factory, now_ns);
    sen_end_read_section(thread);
    pthread_mutex_unlock(&engine->rules.load_lock);

    if (group)
        sen_rule_group_unref(group);
    sen_reclaim_memory(engine);
    return is_replaced;
}

int sen_commit_rules(sen_engine_t *engine, const char *source, sen_rules_t *rules,
                     sen_error_t *error)
{
    struct sen_rule_group *group =
        sen_rule_group_new(source, rules, &engine->nodes.secret, &engine->rules.retire_list, error);
    if (!group)
        return -1;
    if (!commit_group(engine, group, nullptr))
        return sen_error_set(error, SEN_ERROR_MEMORY, "%s: out of memory", source);
    return 0;
}

bool sen_recompile_rules(sen_engine_t *engine, struct sen_remote_factory *remote_factory)
{
    return commit_group(engine, nullptr, remote_factory);
}
