/* Attaching the shared-memory file to an engine, as its token backend and its shared state. */
#include "cluster/shm/gauge.h"
#include "cluster/token_service.h"

#include <stdio.h>

/* How long the status stays degraded after an error. */
#define DEGRADED_DURATION_NS (10 * SEN_NS_PER_SECOND)

static const struct sen_shared_state_ops shared_state_ops = {
    .get_counters = sen_shm_get_counters,
    .list_stats = sen_shm_list_stats,
    .sum_engine_stats = sen_shm_sum_engine_stats,
    .publish_control = sen_shm_publish_control,
    .apply_controls = sen_shm_apply_controls,
};

static void get_status(void *self, sen_cluster_status_t *status)
{
    struct sen_shm *shm = self;
    const char *error = sen_load_relaxed(&shm->last_error);
    sen_shm_reap_members(shm);
    status->backend = "shared-memory";
    status->members = sen_shm_count_members(shm);
    status->failures = sen_load_relaxed(&shm->failure_count);
    if (!error)
        return;
    status->degraded = sen_read_clock_ns(CLOCK_MONOTONIC_COARSE) <
                       sen_load_relaxed(&shm->last_error_ns) + DEGRADED_DURATION_NS;
    (void)snprintf(status->last_error, sizeof status->last_error, "%.160s: %s", shm->path, error);
}

static void prepare_fork(void *self)
{
    pthread_mutex_lock(&((struct sen_shm *)self)->join_lock);
}

/* A child joins only when it uses the engine, because most children only call exec. */
static void finish_fork(void *self, bool is_child)
{
    struct sen_shm *shm = self;
    if (is_child)
        sen_shm_reset_membership(shm);
    pthread_mutex_unlock(&shm->join_lock);
}

static void resume_membership(void *self)
{
    sen_shm_ensure_member(self);
}

static void free_shm(void *self)
{
    struct sen_shm *shm = self;
    sen_shm_remove_member(shm);
    sen_shm_close_file(shm);
    pthread_mutex_destroy(&shm->join_lock);
    free(shm->path);
    free(shm);
}

static int attach_to_engine(struct sen_shm *shm, sen_error_t *error)
{
    /* The application may change its working directory before it forks. */
    char *absolute_path = realpath(shm->path, nullptr);
    if (absolute_path) {
        free(shm->path);
        shm->path = absolute_path;
    }
    sen_shm_reset_membership(shm);
    if (!sen_shm_ensure_member(shm))
        return sen_error_set(error, SEN_ERROR_LIMIT, "%s: has %u members, which is its max_members",
                             shm->path, shm->superblock.max_members);

    const sen_backend_t backend = {
        .decide = sen_shm_decide,
        .release = sen_shm_release_unit,
        .status = get_status,
        .before_fork = prepare_fork,
        .after_fork = finish_fork,
        .resume = resume_membership,
        .finish = free_shm,
        .self = shm,
    };
    if (sen_cluster_use(shm->engine, &backend, error) != 0)
        return -1;
    shm->shared_state.ops = &shared_state_ops;
    shm->shared_state.controls_version = &shm->header->controls_version;
    sen_attach_shared_state(shm->engine, &shm->shared_state);
    return 0;
}

int sen_cluster_use_shared_memory_with(sen_engine_t *engine, const char *path,
                                       const sen_shared_memory_options_t *options,
                                       sen_error_t *error)
{
    static const sen_shared_memory_options_t defaults;
    if (!path || !*path)
        return sen_error_set(error, SEN_ERROR_INVALID, "the shared-memory file needs a path");
    if (sen_find_token_service(engine))
        return sen_error_set(error, SEN_ERROR_CONFLICT,
                             "%s: the engine has a token backend already", path);
    struct sen_shm *shm = sen_alloc_cache_aligned(sizeof *shm);
    if (!shm || !(shm->path = strdup(path))) {
        free(shm);
        return sen_error_set(error, SEN_ERROR_MEMORY, "%s: out of memory", path);
    }
    shm->engine = engine;
    shm->fd = shm->member_fd = -1;
    pthread_mutex_init(&shm->join_lock, nullptr);
    if (sen_shm_open_file(shm, options ? options : &defaults, error) == 0 &&
        attach_to_engine(shm, error) == 0)
        return 0;
    free_shm(shm);
    return -1;
}

int sen_cluster_use_shared_memory(sen_engine_t *engine, const char *path, sen_error_t *error)
{
    return sen_cluster_use_shared_memory_with(engine, path, nullptr, error);
}
