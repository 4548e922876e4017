/* The public task API: an extension that gives each engine a scheduler. */
#include "base/error.h"
#include "core/extension.h"
#include "io/event_loop.h"

static void init_scheduler(void *state, sen_engine_t *)
{
    sen_scheduler_init(state);
}

static void destroy_scheduler(void *state)
{
    sen_scheduler_destroy(state);
}

static void prepare_fork(void *state)
{
    sen_scheduler_before_fork(state);
}

static void finish_fork(void *state, bool is_child)
{
    sen_scheduler_after_fork(state, is_child);
}

static const struct sen_extension_type scheduler_extension = {
    .state_size = sizeof(struct sen_scheduler),
    .init = init_scheduler,
    .stop = destroy_scheduler,
    .before_fork = prepare_fork,
    .after_fork = finish_fork,
};

int sen_engine_fd(sen_engine_t *engine, sen_error_t *error)
{
    struct sen_scheduler *scheduler = sen_get_or_create_extension(engine, &scheduler_extension);
    return scheduler ? sen_scheduler_get_fd(scheduler, error) : sen_set_out_of_memory(error);
}

void sen_engine_poll(sen_engine_t *engine)
{
    struct sen_scheduler *scheduler = sen_find_extension(engine, &scheduler_extension);
    if (scheduler)
        sen_scheduler_poll(scheduler);
}

int sen_engine_after_fork(sen_engine_t *engine, sen_error_t *error)
{
    struct sen_scheduler *scheduler = sen_find_extension(engine, &scheduler_extension);
    sen_resume_extensions(engine);
    return scheduler ? sen_scheduler_resume(scheduler, error) : 0;
}

sen_task_t *sen_task_new(sen_engine_t *engine, const sen_task_config_t *config, sen_error_t *error)
{
    struct sen_scheduler *scheduler = sen_get_or_create_extension(engine, &scheduler_extension);
    if (scheduler)
        return sen_scheduler_add_task(scheduler, config, error);
    sen_set_out_of_memory(error);
    return nullptr;
}

void sen_task_wake(sen_task_t *task)
{
    sen_scheduler_wake_task(task);
}

void sen_task_free(sen_task_t *task)
{
    sen_scheduler_remove_task(task);
}
