/* The Redis backend's lifecycle: attaching it to an engine, its task, fork(), and shutdown. */
#include "base/bytes.h"
#include "base/error.h"
#include "cluster/redis/backend.h"

#include <sentinel/engine.h>
#include <sentinel/redis.h>

#include <stdio.h>

#define START_TIMEOUT_NS SEN_NS_PER_SECOND
#define MIN_STOP_TIMEOUT_NS (100 * SEN_NS_PER_MS)

static void do_due_work(struct sen_redis_backend *backend)
{
    sen_redis_review_counters(backend);
    sen_redis_start_syncs(backend);
    const uint64_t read_start_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    sen_redis_client_run(&backend->client);
    /* Replies can queue more syncs, which should be sent in the same run. */
    if (sen_redis_start_syncs(backend))
        sen_redis_client_run(&backend->client);
    sen_redis_expire_requests(backend, read_start_ns);
}

/* Empties `requests`, and calls their `done` callbacks if `calls_done` is set. */
static void finish_requests(struct sen_redis_request_list *requests, bool calls_done)
{
    for (struct sen_redis_request *request; (request = STAILQ_FIRST(requests)); free(request)) {
        STAILQ_REMOVE_HEAD(requests, next);
        if (calls_done && request->done)
            request->done(request->user, request->result, &request->answer);
    }
}

static void prepare_wait(struct sen_redis_backend *backend, sen_wait_t *wait)
{
    /* Clear this first, so that work which the checks below miss wakes the task. */
    backend->is_running = false;
    pthread_mutex_lock(&backend->queue_lock);
    if (!STAILQ_EMPTY(&backend->queue))
        sen_wait_at_most(wait, 0);
    pthread_mutex_unlock(&backend->queue_lock);
    sen_redis_set_wait_deadline(wait, backend->next_review_ns);
    if (!LIST_EMPTY(&backend->syncs))
        sen_redis_set_wait_deadline(wait, backend->next_timeout_ns);
    sen_redis_client_add_wait(&backend->client, wait);
}

static bool is_degraded(const struct sen_redis_backend *backend)
{
    return sen_redis_client_is_degraded(&backend->client) ||
           sen_read_clock_ns(CLOCK_MONOTONIC) < backend->counter_down_until_ns + SEN_NS_PER_SECOND;
}

static void run_task(void *self, sen_wait_t *wait)
{
    struct sen_redis_backend *backend = self;
    struct sen_redis_request_list completed = STAILQ_HEAD_INITIALIZER(completed);
    char reason[sizeof backend->client.last_error.message];

    pthread_mutex_lock(&backend->lock);
    backend->is_running = true;
    do_due_work(backend);
    STAILQ_CONCAT(&completed, &backend->completed);
    /* A flapping server causes at most one log line a second. */
    const bool degraded = is_degraded(backend);
    const bool logs_change =
        degraded != backend->has_logged_degraded &&
        sen_read_clock_ns(CLOCK_MONOTONIC) >= backend->last_log_ns + SEN_NS_PER_SECOND;
    if (logs_change) {
        backend->has_logged_degraded = degraded;
        backend->last_log_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
        memcpy(reason, backend->client.last_error.message, sizeof reason);
    }
    prepare_wait(backend, wait);
    pthread_mutex_unlock(&backend->lock);

    finish_requests(&completed, true);
    if (logs_change && degraded)
        sen_log(backend->engine, SEN_LOG_WARNING, "clusterMode rules use their fallbacks: %s",
                reason);
    else if (logs_change)
        sen_log(backend->engine, SEN_LOG_INFO, "clusterMode rules count in Redis again");
}

/* Does the task's work on the calling thread. The task must not run meanwhile. */
static void run_until(struct sen_redis_backend *backend, uint64_t timeout_ns,
                      bool (*is_done)(const struct sen_redis_client *client))
{
    const uint64_t deadline_ns = sen_read_clock_ns(CLOCK_MONOTONIC) + timeout_ns;

    do_due_work(backend);
    while (!is_done(&backend->client) && sen_read_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        sen_wait_t wait = { .timeout_ms = -1 };
        prepare_wait(backend, &wait);
        sen_redis_set_wait_deadline(&wait, deadline_ns);
        sen_wait_block(&wait);
        do_due_work(backend);
    }
}

static bool is_idle(const struct sen_redis_client *client)
{
    for (size_t i = 0; i < client->server_count; i++)
        if (client->servers[i].is_up && !STAILQ_EMPTY(&client->servers[i].calls))
            return false;
    return true;
}

static void wait_for_prefetch(struct sen_redis_backend *backend)
{
    run_until(backend, sen_min(START_TIMEOUT_NS, backend->client.timeout_ns), is_idle);
}

/* Returns the leases and the membership, so that other members need not wait for their expiry. */
static void finish_task(void *self)
{
    struct sen_redis_backend *backend = self;
    struct sen_redis_client *client = &backend->client;
    const uint64_t timeout_ns = sen_max(MIN_STOP_TIMEOUT_NS, client->timeout_ns);

    backend->task = nullptr;
    backend->is_stopping = true;
    if (!backend->is_suspended) {
        run_until(backend, timeout_ns, is_idle);
        backend->members.is_unregistering = true;
        for (size_t i = 0; i < client->server_count; i++)
            if (client->servers[i].is_up && client->servers[i].next_heartbeat_ns != SEN_NEVER)
                sen_redis_send_heartbeat(&client->servers[i]);
        run_until(backend, timeout_ns, is_idle);
    }
    sen_redis_client_disconnect(client);
    sen_redis_start_syncs(backend);
    finish_requests(&backend->completed, true);
}

static void destroy_backend(void *self)
{
    struct sen_redis_backend *backend = self;

    sen_task_free(backend->task);
    sen_redis_client_clear(&backend->client);
    for (size_t i = 0; i < SEN_REDIS_MAX_SERVERS; i++)
        free(backend->members.heartbeats[i].probe_key);
    free(backend->members.key);
    sen_counter_table_free(&backend->counters);
    pthread_mutex_destroy(&backend->lock);
    pthread_mutex_destroy(&backend->queue_lock);
    free(backend);
}

/* This also covers `queue_lock`, which is only taken under `lock` or a shard's lock. */
static void prepare_fork(void *self)
{
    struct sen_redis_backend *backend = self;

    pthread_mutex_lock(&backend->lock);
    sen_counter_table_set_fork_lock(&backend->counters, &backend->lock);
}

/* Drops what belongs to the parent: its connections, requests, leases and membership. */
static void suspend_in_child(struct sen_redis_backend *backend)
{
    /* This prevents wakeups, which would write to the parent's descriptor or to a closed one. */
    backend->is_running = true;
    sen_redis_client_disconnect(&backend->client);
    finish_requests(&backend->completed, false);
    sen_counter_table_drop_leases(&backend->counters);
    STAILQ_INIT(&backend->queue);
    backend->is_suspended = true;
    /* The child ranks last of one more member. It may have siblings, so that is not confirmed. */
    backend->members.is_confirmed = false;
    sen_redis_set_member_count(backend, backend->members.count + 1, backend->members.count);
    sen_error_set(&backend->client.last_error, SEN_ERROR_IO,
                  "this process was forked, and has not called sen_engine_after_fork");
}

static void finish_fork(void *self, bool is_child)
{
    struct sen_redis_backend *backend = self;

    /* A thread of the parent may have held a shard's lock, to read its `fork_lock`. */
    for (size_t i = 0; is_child && i < SEN_REDIS_SHARD_COUNT; i++)
        pthread_mutex_init(&backend->counters.shards[i].lock, nullptr);
    sen_counter_table_set_fork_lock(&backend->counters, nullptr);
    if (is_child)
        suspend_in_child(backend);
    pthread_mutex_unlock(&backend->lock);
}

static void resume_in_child(void *self)
{
    struct sen_redis_backend *backend = self;
    struct sen_counter_queue deferred = STAILQ_HEAD_INITIALIZER(deferred);

    pthread_mutex_lock(&backend->lock);
    backend->is_suspended = false;
    sen_redis_client_restart(&backend->client);
    sen_redis_register_member(&backend->members, &backend->client.last_error);
    /* Counters that were queued during the suspension must not sync before a server is up. */
    sen_redis_move_queue(backend, &deferred, &backend->queue);
    run_until(backend, START_TIMEOUT_NS, sen_redis_client_has_started);
    sen_redis_move_queue(backend, &backend->queue, &deferred);
    wait_for_prefetch(backend);
    pthread_mutex_unlock(&backend->lock);
}

static void get_status(void *self, sen_cluster_status_t *status)
{
    struct sen_redis_backend *backend = self;

    pthread_mutex_lock(&backend->lock);
    status->backend = "redis";
    status->degraded = is_degraded(backend);
    status->members = backend->members.count;
    status->round_trips = backend->client.round_trip_count;
    status->failures = backend->client.failure_count;
    snprintf(status->last_error, sizeof status->last_error, "%.255s",
             backend->client.last_error.message);
    pthread_mutex_unlock(&backend->lock);
}

static int normalize_options(sen_redis_options_t *options, sen_error_t *error)
{
    options->prefix = options->prefix ? options->prefix : "sentinel:";
    options->timeout_ms = options->timeout_ms ? options->timeout_ms : 20;
    options->max_counters = options->max_counters ? options->max_counters : 100000;
    options->assumed_members = options->assumed_members ? options->assumed_members : 10;
    if (strlen(options->prefix) > SEN_REDIS_MAX_PREFIX || strpbrk(options->prefix, "{}"))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "a Redis prefix must have at most %d bytes, and no braces",
                             SEN_REDIS_MAX_PREFIX);
    if (options->timeout_ms > 60000)
        return sen_error_set(error, SEN_ERROR_LIMIT, "a Redis timeout_ms must be at most 60,000");
    return 0;
}

static struct sen_redis_backend *create_backend(sen_engine_t *engine,
                                                const sen_redis_options_t *options)
{
    const sen_config_t *config = sen_engine_config(engine);
    struct sen_redis_backend *backend = sen_alloc_cache_aligned(sizeof *backend);

    if (!backend ||
        asprintf(&backend->members.key, "%smembers{%s}", options->prefix, config->app) < 0) {
        free(backend);
        return nullptr;
    }
    sen_counter_table_init(&backend->counters, options->prefix, options->max_counters);
    sen_redis_init_scripts(backend->scripts);
    pthread_mutex_init(&backend->lock, nullptr);
    pthread_mutex_init(&backend->queue_lock, nullptr);
    STAILQ_INIT(&backend->queue);
    STAILQ_INIT(&backend->completed);
    backend->engine = engine;
    backend->has_custom_clock = config->clock_ns != nullptr;
    backend->allows_credit = options->credit;
    backend->next_review_ns = backend->next_timeout_ns = SEN_NEVER;
    backend->client.send_heartbeat = sen_redis_send_heartbeat;
    backend->members.assumed_count = options->assumed_members;
    sen_redis_set_member_count(backend, 1, 0);
    return backend;
}

static int start_backend(struct sen_redis_backend *backend, const char *url,
                         const sen_redis_options_t *options, sen_error_t *error)
{
    const sen_task_config_t task = {
        .run = run_task,
        .before_fork = prepare_fork,
        .after_fork = finish_fork,
        .resume = resume_in_child,
        .finish = finish_task,
        .user = backend,
        .no_thread = options->no_thread,
    };
    const sen_backend_t hooks = {
        .decide = sen_redis_decide,
        .ask = sen_redis_ask,
        .release = sen_redis_release,
        .status = get_status,
        .expect = sen_redis_prefetch,
        .finish = destroy_backend,
        .self = backend,
        .timeout_ms = options->timeout_ms,
    };

    if (sen_redis_client_init(&backend->client, url, options->timeout_ms, error) != 0 ||
        sen_redis_register_member(&backend->members, error) != 0)
        return -1;
    run_until(backend, START_TIMEOUT_NS, sen_redis_client_has_started);
    if (backend->client.has_fatal_error)
        return sen_error_set(error, SEN_ERROR_IO, "%s", backend->client.last_error.message);
    backend->task = sen_task_new(backend->engine, &task, error);
    if (!backend->task || sen_cluster_use(backend->engine, &hooks, error) != 0)
        return -1;
    pthread_mutex_lock(&backend->lock);
    wait_for_prefetch(backend);
    pthread_mutex_unlock(&backend->lock);
    /* That changed the descriptors and deadlines that the task waits for. */
    sen_task_wake(backend->task);
    return 0;
}

int sen_cluster_use_redis_with(sen_engine_t *engine, const char *url,
                               const sen_redis_options_t *options, sen_error_t *error)
{
    sen_redis_options_t settings = options ? *options : (sen_redis_options_t){ 0 };

    if (normalize_options(&settings, error) != 0)
        return -1;
    struct sen_redis_backend *backend = create_backend(engine, &settings);
    if (!backend)
        return sen_set_out_of_memory(error);
    if (start_backend(backend, url, &settings, error) == 0)
        return 0;
    destroy_backend(backend);
    return -1;
}

int sen_cluster_use_redis(sen_engine_t *engine, const char *url, sen_error_t *error)
{
    return sen_cluster_use_redis_with(engine, url, nullptr, error);
}
