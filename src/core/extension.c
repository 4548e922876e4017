/* An engine's list of extensions, and running their hooks. */
#include "core/extension.h"

#include "core/engine_impl.h"

/* The list only grows, at its head, so it can be read without a lock. */
struct sen_extension {
    struct sen_extension *next;
    const struct sen_extension_type *type;
    alignas(16) unsigned char state[];
};

void *sen_find_extension(sen_engine_t *engine, const struct sen_extension_type *type)
{
    for (struct sen_extension *item = sen_load_acquire(&engine->extensions); item;
         item = item->next)
        if (item->type == type)
            return item->state;
    return nullptr;
}

void *sen_get_or_create_extension(sen_engine_t *engine, const struct sen_extension_type *type)
{
    void *state = sen_find_extension(engine, type);
    if (state)
        return state;

    pthread_mutex_lock(&engine->nodes.lock);
    state = sen_find_extension(engine, type);
    struct sen_extension *item = state ? nullptr : calloc(1, sizeof *item + type->state_size);
    if (item) {
        item->next = sen_load_relaxed(&engine->extensions);
        item->type = type;
        state = item->state;
        if (type->init)
            type->init(state, engine);
        sen_store_release(&engine->extensions, item);
    }
    pthread_mutex_unlock(&engine->nodes.lock);
    return state;
}

/* Runs the hook at `hook_offset` in sen_extension_type, for `first` and each later extension. */
static void run_hooks(struct sen_extension *first, size_t hook_offset)
{
    for (struct sen_extension *item = first; item; item = item->next) {
        void (*hook)(void *state);
        memcpy((void *)&hook, (const char *)item->type + hook_offset, sizeof hook);
        if (hook)
            hook(item->state);
    }
}

#define RUN_HOOKS(engine, hook)                                                                    \
    run_hooks(sen_load_acquire(&(engine)->extensions), offsetof(struct sen_extension_type, hook))

void sen_resume_extensions(sen_engine_t *engine)
{
    RUN_HOOKS(engine, resume);
}

void sen_notify_extensions_of_load(sen_engine_t *engine)
{
    RUN_HOOKS(engine, on_rules_loaded);
}

void sen_run_before_fork_hooks(sen_engine_t *engine)
{
    engine->forking_extensions = sen_load_acquire(&engine->extensions);
    run_hooks(engine->forking_extensions, offsetof(struct sen_extension_type, before_fork));
}

void sen_run_after_fork_hooks(sen_engine_t *engine, bool is_child)
{
    for (struct sen_extension *item = engine->forking_extensions; item; item = item->next)
        if (item->type->after_fork)
            item->type->after_fork(item->state, is_child);
}

void sen_free_extensions(sen_engine_t *engine)
{
    RUN_HOOKS(engine, stop);
    RUN_HOOKS(engine, after_stop);
    RUN_HOOKS(engine, destroy);
    for (struct sen_extension *item = sen_load_relaxed(&engine->extensions), *next; item;
         item = next) {
        next = item->next;
        free(item);
    }
}
