/* Setting and reading controls. A switch is never freed, so its position outlasts its rules. */
#include "core/controls.h"

#include "core/extension.h"

#define MAX_SWITCHES 100000

static void free_switches(void *table)
{
    sen_hash_table_free_items(table, offsetof(struct sen_runtime_switch, hash));
}

/* The state is the table of switches, which is written under the registry lock. */
static const struct sen_extension_type switches_extension = {
    .state_size = sizeof(struct sen_hash_table),
    .destroy = free_switches,
};

static struct sen_runtime_switch *get_item_switch(const uint64_t *item)
{
    return item ? sen_container_of(item, struct sen_runtime_switch, hash) : nullptr;
}

static bool has_key(const uint64_t *item, const void *key)
{
    return strcmp(get_item_switch(item)->key, key) == 0;
}

static uint64_t hash_key(sen_engine_t *engine, const char *key)
{
    return sen_hash_bytes(&engine->nodes.secret, sen_arg_from_string(key));
}

static struct sen_runtime_switch *get_or_create_switch(sen_engine_t *engine, const char *key,
                                                       size_t max_count, bool *is_full)
{
    struct sen_hash_table *table = sen_get_or_create_extension(engine, &switches_extension);
    *is_full = false;
    if (!table)
        return nullptr;
    const uint64_t hash = hash_key(engine, key);
    const size_t key_size = strlen(key) + 1;

    pthread_mutex_lock(&engine->nodes.lock);
    struct sen_runtime_switch *found =
        get_item_switch(sen_hash_table_find(table, hash, has_key, key));
    *is_full = table->count >= max_count;
    if (!found && !*is_full && sen_hash_table_reserve(table, &engine->nodes.retire_list) &&
        (found = calloc(1, sizeof *found + key_size))) {
        found->hash = hash;
        memcpy(found->key, key, key_size);
        sen_hash_table_insert(table, &found->hash);
    }
    pthread_mutex_unlock(&engine->nodes.lock);
    return found;
}

struct sen_runtime_switch *sen_get_or_create_switch(sen_engine_t *engine, const char *key)
{
    bool is_full;
    return get_or_create_switch(engine, key, SIZE_MAX, &is_full);
}

static int set_switch_locally(sen_engine_t *engine, const char *key, sen_switch_t position,
                              sen_error_t *error)
{
    const size_t length = sen_arg_from_string(key).size;
    if (length == 0 || length > SEN_NAME_MAX)
        return sen_error_set(error, SEN_ERROR_INVALID, "a switch's key must have 1 to %d bytes",
                             SEN_NAME_MAX);
    if (position > SEN_SWITCH_OFF)
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "switch %s: position %u is not a sen_switch_t", key,
                             (unsigned)position);

    bool is_full;
    struct sen_runtime_switch *found = get_or_create_switch(engine, key, MAX_SWITCHES, &is_full);
    if (!found && is_full)
        return sen_error_set(error, SEN_ERROR_LIMIT, "switch %s: an engine has at most %d switches",
                             key, MAX_SWITCHES);
    if (!found)
        return sen_error_set(error, SEN_ERROR_MEMORY, "switch %s: out of memory", key);
    if (atomic_exchange(&found->position, position) != position)
        sen_invalidate_caches(&engine->nodes);
    return 0;
}

int sen_switch_set(sen_engine_t *engine, const char *key, sen_switch_t position, sen_error_t *error)
{
    if (set_switch_locally(engine, key, position, error) != 0)
        return -1;
    return sen_publish_control(engine, (struct sen_control){ SEN_CONTROL_SWITCH, key, 0, position },
                               error);
}

sen_switch_t sen_switch_get(sen_engine_t *engine, const char *key)
{
    sen_sync_controls(engine);
    const struct sen_hash_table *table = sen_find_extension(engine, &switches_extension);
    if (!table || !key)
        return SEN_SWITCH_DEFAULT;
    struct sen_thread_record *thread = sen_begin_read_section();
    struct sen_runtime_switch *found =
        get_item_switch(sen_hash_table_find(table, hash_key(engine, key), has_key, key));
    sen_end_read_section(thread);
    return found ? sen_load_relaxed(&found->position) : SEN_SWITCH_DEFAULT;
}

int sen_switch_each(sen_engine_t *engine,
                    void (*visit)(void *user, const char *key, sen_switch_t position), void *user)
{
    sen_sync_controls(engine);
    const struct sen_hash_table *table = sen_find_extension(engine, &switches_extension);
    if (!table)
        return 0;
    pthread_mutex_lock(&engine->nodes.lock);
    struct sen_runtime_switch **switches =
        calloc(table->count + 1U, sizeof(struct sen_runtime_switch *));
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(table);
    for (size_t i = 0; switches && i < table->count; i++)
        switches[i] = get_item_switch(sen_hash_table_next(&iterator));
    pthread_mutex_unlock(&engine->nodes.lock);
    if (!switches)
        return -1;

    for (size_t i = 0; switches[i]; i++)
        visit(user, switches[i]->key, sen_load_relaxed(&switches[i]->position));
    free(switches);
    return 0;
}

void sen_apply_control(sen_engine_t *engine, const struct sen_control *control)
{
    if (control->kind == SEN_CONTROL_ENGINE) {
        const bool is_disabled = control->position != 0;
        if (atomic_exchange(&engine->is_disabled, is_disabled) != is_disabled)
            sen_invalidate_caches(&engine->nodes);
    } else if (control->kind == SEN_CONTROL_SWITCH) {
        set_switch_locally(engine, control->name, control->position, nullptr);
    } else {
        for (size_t i = 0; i < engine->rules.slots.count; i++)
            if (engine->rules.slots.types[i]->apply_control)
                engine->rules.slots.types[i]->apply_control(engine, control);
    }
}

void sen_engine_set_enabled(sen_engine_t *engine, bool enabled)
{
    const struct sen_control control = { SEN_CONTROL_ENGINE, "", 0, !enabled };
    sen_apply_control(engine, &control);
    sen_publish_control(engine, control, nullptr);
}

bool sen_engine_enabled(const sen_engine_t *engine)
{
    sen_sync_controls((sen_engine_t *)engine);
    return !sen_load_relaxed(&((sen_engine_t *)engine)->is_disabled);
}
