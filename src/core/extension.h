/*
 * Extensions: how an optional module, such as the rule sources or the token service, keeps its own
 * state in an engine and takes part in its life cycle.
 */
#ifndef SEN_CORE_EXTENSION_H
#define SEN_CORE_EXTENSION_H

#include <sentinel/base.h>

/* The address of this struct identifies the extension. Each hook may be NULL. */
struct sen_extension_type {
    size_t state_size;
    /* Initializes the zeroed state. It runs under an engine lock, and must not call the engine. */
    void (*init)(void *state, sen_engine_t *engine);
    /* Runs first in sen_engine_free, newest extension first, while the engine is usable. */
    void (*stop)(void *state);
    /* Runs once every extension has stopped, so no background work is left. */
    void (*after_stop)(void *state);
    /* Runs last, and frees what the state owns. It must not call the engine. */
    void (*destroy)(void *state);
    /* The engine takes its own locks after before_fork, and releases them before after_fork. */
    void (*before_fork)(void *state);
    void (*after_fork)(void *state, bool is_child);
    /* Runs in sen_engine_after_fork, before any task resumes. */
    void (*resume)(void *state);
    /* Runs after each successful load, under no lock. */
    void (*on_rules_loaded)(void *state);
};

/* Returns the engine's state for `type`, created on first use; NULL if memory ran out. */
void *sen_get_or_create_extension(sen_engine_t *engine, const struct sen_extension_type *type);

/* Returns that state, or NULL if it has not been created. Lock-free. */
void *sen_find_extension(sen_engine_t *engine, const struct sen_extension_type *type);

/* These run the hooks of all of an engine's extensions. */
void sen_resume_extensions(sen_engine_t *engine);
void sen_notify_extensions_of_load(sen_engine_t *engine);
void sen_run_before_fork_hooks(sen_engine_t *engine);
void sen_run_after_fork_hooks(sen_engine_t *engine, bool is_child);
void sen_free_extensions(sen_engine_t *engine);

#endif
