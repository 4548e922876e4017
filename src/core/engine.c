/* Creating and freeing an engine, declaring its resources, and adding and removing listeners. */
#include "core/engine.h"

#include "base/error.h"
#include "core/engine_impl.h"
#include "core/extension.h"
#include "core/overflow.h"
#include "core/process.h"

static void set_config(sen_engine_t *engine, const sen_config_t *given)
{
    sen_config_t *config = &engine->config;
    if (given)
        *config = *given;
    config->app = strdup(config->app && *config->app ? config->app : program_invocation_short_name);
    config->max_resources = config->max_resources ? config->max_resources : 50000;
    config->max_routes = config->max_routes ? config->max_routes : 100000;
    config->max_values = config->max_values ? config->max_values : 100000;
    config->max_lanes = config->max_lanes ? config->max_lanes : 200000;
}

/* Gives each module its settings, and its pointers to the modules below it. */
static void connect_modules(sen_engine_t *engine, struct sen_slot_list slots)
{
    const sen_config_t *config = &engine->config;
    engine->clock = (struct sen_clock){ config->clock_ns, config->clock_user };

    engine->nodes.resource_ops = &sen_chain_resource_ops;
    engine->nodes.rules = &engine->rules;
    engine->nodes.max_call_paths = config->max_routes;
    engine->nodes.max_thread_caches = config->max_lanes;

    engine->keyed_states.secret = engine->nodes.secret;
    engine->keyed_states.retire_list = &engine->nodes.retire_list;
    engine->keyed_states.default_max_keys = config->max_values;
    engine->keyed_states.evict_pooled_key = sen_evict_pooled_key;

    engine->rules.slots = slots;
    engine->rules.base_context = (struct sen_compile_context){
        .engine = engine,
        .secret = &engine->nodes.secret,
        .retired_rules = &engine->rules.retire_list,
        .keyed_states = &engine->keyed_states,
        .clock = &engine->clock,
    };
    sen_init_engine_locks(engine);
}

static bool activate_empty_rule_set(struct sen_active_rules *rules)
{
    struct sen_rule_set *rule_set = sen_rule_set_new(nullptr, nullptr);
    const bool is_compiled = rule_set && sen_compile_common_chain(rules, rule_set, 0);
    sen_store_relaxed(&rules->current, rule_set);
    return is_compiled;
}

sen_engine_t *sen_create_engine(const sen_config_t *config, struct sen_slot_list slots,
                                sen_error_t *error)
{
    sen_engine_t *engine = sen_alloc_cache_aligned(sizeof *engine);
    if (!engine) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    if (!sen_init_hash_secret(&engine->nodes.secret)) {
        sen_error_set(error, SEN_ERROR_IO, "cannot get random bytes for the hash key: %m");
        free(engine);
        return nullptr;
    }

    set_config(engine, config);
    connect_modules(engine, slots);
    if (engine->config.app && activate_empty_rule_set(&engine->rules) &&
        sen_create_default_overflow_resource(engine) && sen_register_engine(engine))
        return engine;
    sen_engine_free(engine);
    sen_set_out_of_memory(error);
    return nullptr;
}

void sen_engine_free(sen_engine_t *engine)
{
    if (!engine)
        return;
    sen_unregister_engine(engine);
    sen_free_extensions(engine);
    sen_free_call_paths(&engine->nodes);
    sen_free_resources(&engine->nodes);
    sen_rule_set_free(sen_load_relaxed(&engine->rules.current));
    sen_retire_list_drain(&engine->nodes.retire_list);
    sen_retire_list_drain(&engine->rules.retire_list);
    sen_per_thread_array_free(&engine->nodes.thread_states);
    free((char *)engine->config.app);
    free(engine);
}

const sen_config_t *sen_engine_config(const sen_engine_t *engine)
{
    return &engine->config;
}

sen_resource_t *sen_resource_sized(sen_engine_t *engine, const char *name, size_t length)
{
    if (!engine || !name || length == 0 || length > SEN_NAME_MAX)
        return nullptr;
    struct sen_node_registry *registry = &engine->nodes;
    const sen_arg_t key = { name, length };

    struct sen_thread_record *thread = sen_begin_read_section();
    sen_resource_t *resource = sen_find_resource(registry, key);
    const bool is_declared = resource && sen_load_acquire(&resource->is_declared);
    sen_end_read_section(thread);
    if (is_declared)
        return resource;

    const uint64_t now_ns = sen_clock_read_coarse(&engine->clock);
    pthread_mutex_lock(&registry->lock);
    resource = sen_get_or_create_resource(registry, key, now_ns);
    if (resource && !atomic_exchange(&resource->is_declared, true))
        registry->declared_resource_count++;
    pthread_mutex_unlock(&registry->lock);
    sen_reclaim_if_due(registry);
    return resource;
}

sen_resource_t *sen_resource(sen_engine_t *engine, const char *name)
{
    return sen_resource_sized(engine, name, name ? strlen(name) : 0);
}

const char *sen_resource_name(const sen_resource_t *resource)
{
    return resource->name;
}

int sen_listener_add(sen_engine_t *engine, const sen_listener_t *listener, sen_error_t *error)
{
    return sen_listeners_add(&engine->listeners, listener, error);
}

void sen_listener_remove(sen_engine_t *engine, const sen_listener_t *listener)
{
    sen_listeners_remove(&engine->listeners, listener);
}
