/* The list of an engine's sources, their statuses, and their locks around fork(). */
#include "datasource/source_impl.h"

#include "base/error.h"
#include "core/extension.h"

#include <string.h>

struct source_registry {
    pthread_mutex_t lock;
    pthread_cond_t unpinned;
    sen_source_t *sources;
};

static void init_registry(void *state, sen_engine_t *)
{
    struct source_registry *registry = state;
    pthread_mutex_init(&registry->lock, nullptr);
    pthread_cond_init(&registry->unpinned, nullptr);
}

/* Waits for each open transaction, so that the child inherits no store library in mid-call. */
static void prepare_fork(void *state)
{
    struct source_registry *registry = state;

    pthread_mutex_lock(&registry->lock);
    for (sen_source_t *source = registry->sources; source; source = source->next)
        pthread_mutex_lock(&source->transaction_lock);
}

static void finish_fork(void *state, bool is_child)
{
    struct source_registry *registry = state;

    for (sen_source_t *source = registry->sources; source; source = source->next) {
        if (is_child) {
            source->needs_fork_reset = source->is_stopped = true;
            source->pin_count = 0;
        }
        pthread_mutex_unlock(&source->transaction_lock);
    }
    if (is_child)
        pthread_cond_init(&registry->unpinned, nullptr);
    pthread_mutex_unlock(&registry->lock);
}

/* It needs no `stop`: each source is freed by its task. */
static const struct sen_extension_type registry_extension = {
    .state_size = sizeof(struct source_registry),
    .init = init_registry,
    .before_fork = prepare_fork,
    .after_fork = finish_fork,
};

/* Returns NULL if the engine has never had a source. */
static struct source_registry *lock_registry(sen_engine_t *engine)
{
    struct source_registry *registry = sen_find_extension(engine, &registry_extension);
    if (registry)
        pthread_mutex_lock(&registry->lock);
    return registry;
}

int sen_registry_insert(sen_source_t *source, sen_error_t *error)
{
    if (!sen_get_or_create_extension(source->engine, &registry_extension))
        return sen_set_out_of_memory(error);

    struct source_registry *registry = lock_registry(source->engine);
    sen_source_t **link = &registry->sources;
    size_t source_count = 0;
    int status = 0;

    for (; *link && strcmp((*link)->name, source->name) != 0; link = &(*link)->next)
        source_count++;
    if (*link)
        status = sen_error_set(error, SEN_ERROR_CONFLICT, "%s: is a source already", source->name);
    else if (source_count == SEN_SOURCE_MAX)
        status = sen_error_set(error, SEN_ERROR_LIMIT, "%s: the engine has %d sources already",
                               source->name, SEN_SOURCE_MAX);
    else
        *link = source;
    pthread_mutex_unlock(&registry->lock);
    return status;
}

void sen_registry_erase(sen_source_t *source)
{
    struct source_registry *registry = lock_registry(source->engine);
    if (!registry)
        return;

    sen_source_t **link = &registry->sources;
    while (*link && *link != source)
        link = &(*link)->next;
    *link = source->next; /* both are NULL if `source` is not in the list */
    pthread_mutex_unlock(&registry->lock);
}

void sen_registry_set_visible(sen_source_t *source, bool is_visible)
{
    struct source_registry *registry = lock_registry(source->engine);
    source->is_visible = is_visible;
    while (!is_visible && source->pin_count > 0)
        pthread_cond_wait(&registry->unpinned, &registry->lock);
    pthread_mutex_unlock(&registry->lock);
}

void sen_registry_resume(void *source)
{
    sen_source_t *resumed = source;
    struct source_registry *registry = lock_registry(resumed->engine);
    resumed->is_stopped = false;
    pthread_mutex_unlock(&registry->lock);
}

static sen_source_t *find_source(const struct source_registry *registry, const char *name,
                                 sen_kind_t kind)
{
    sen_source_t *newest_match = nullptr;
    for (sen_source_t *source = registry->sources; source; source = source->next)
        if (source->is_visible &&
            (name ? strcmp(source->name, name) == 0
                  : source->is_writable && sen_source_holds_kind(source, kind)))
            newest_match = source;
    return newest_match;
}

sen_source_t *sen_registry_pin(sen_engine_t *engine, const char *name, sen_kind_t kind)
{
    struct source_registry *registry = lock_registry(engine);
    if (!registry)
        return nullptr;

    sen_source_t *source = find_source(registry, name, kind);
    if (source)
        source->pin_count++;
    pthread_mutex_unlock(&registry->lock);
    return source;
}

void sen_registry_unpin(sen_source_t *source)
{
    struct source_registry *registry = lock_registry(source->engine);
    if (source->pin_count > 0) /* it is 0 in the child if a callback forked */
        source->pin_count--;
    pthread_cond_broadcast(&registry->unpinned);
    pthread_mutex_unlock(&registry->lock);
}

const char *sen_source_state_name(sen_source_state_t state)
{
    static const char *const names[] = { nullptr, "ok", "failing", "snapshot", "stopped" };
    return (size_t)state < sizeof names / sizeof *names ? names[state] : nullptr;
}

void sen_source_status(sen_source_t *source, sen_source_status_t *status)
{
    struct source_registry *registry = lock_registry(source->engine);

    /* status_lock is held only under the registry's or transaction_lock, so never at a fork. */
    pthread_mutex_lock(&source->status_lock);
    *status = source->status;
    pthread_mutex_unlock(&source->status_lock);

    if (source->is_stopped)
        status->state = SEN_SOURCE_STOPPED;
    for (sen_kind_t kind = 1; kind < SEN_KIND_COUNT; kind++)
        if (find_source(registry, nullptr, kind) == source)
            status->write_target |= 1U << kind;
    pthread_mutex_unlock(&registry->lock);
}

void sen_source_each(sen_engine_t *engine,
                     void (*visit)(void *user, const sen_source_status_t *status), void *user)
{
    struct source_registry *registry = lock_registry(engine);
    sen_source_t *pinned[SEN_SOURCE_MAX];
    size_t pinned_count = 0;
    if (!registry)
        return;

    for (sen_source_t *source = registry->sources; source; source = source->next) {
        if (source->is_visible) {
            source->pin_count++;
            pinned[pinned_count++] = source;
        }
    }
    pthread_mutex_unlock(&registry->lock);

    for (size_t i = 0; i < pinned_count; i++) {
        sen_source_status_t status;
        sen_source_status(pinned[i], &status);
        visit(user, &status);
        sen_registry_unpin(pinned[i]);
    }
}
