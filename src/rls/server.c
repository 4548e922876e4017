/* Starting the workers and the ports, and the main thread's event loop. */
#include "rls/server.h"

#include "rls/grpc/worker.h"
#include "rls/listener.h"
#include "rls/service/http_ports.h"

#include <sentinel/redis.h>

#include <sys/resource.h>
#include <unistd.h>

enum { TLS_FILE_COUNT = 3, ACCEPT_BATCH_SIZE = 256 };

struct server {
    struct rls_service *service;
    struct rls_http_ports http_ports;
    struct rls_worker *workers[RLS_MAX_THREADS];
    int worker_count;
    int next_worker;
    int listen_fd;
    SSL_CTX *tls;
    sen_files_t *tls_files[TLS_FILE_COUNT];
    bool is_stopping;

    uv_loop_t loop; /* its `data` is the server */
    uv_poll_t listen_poll;
    uv_signal_t sigterm, sigint;
    uv_timer_t reload_timer, stop_timer;
};

static int on_tls_file_changed(void *changed, const sen_file_t *, size_t, sen_error_t *)
{
    *(bool *)changed = true;
    return 0;
}

/* Changed certificates apply to new connections. On failure the previous ones stay in use. */
static int reload_tls(struct server *server, sen_error_t *error)
{
    bool changed = false;
    for (size_t i = 0; i < TLS_FILE_COUNT; i++)
        if (server->tls_files[i] &&
            sen_files_poll(server->tls_files[i], on_tls_file_changed, &changed, error) != 0)
            changed = true;
    if (!changed)
        return 0;
    const struct rls_tls_settings *settings = &server->service->settings->tls;
    SSL_CTX *tls = sen_rls_create_tls_context(settings, error);
    if (!tls)
        return -1;
    SSL_CTX_free(server->tls);
    server->tls = tls;
    sen_log(server->service->engine, SEN_LOG_INFO, "%s: loaded for %sTLS", settings->cert,
            settings->client_ca ? "mutual " : "");
    return 0;
}

static int start_tls(struct server *server, sen_error_t *error)
{
    const struct rls_tls_settings *settings = &server->service->settings->tls;
    const char *paths[TLS_FILE_COUNT] = { settings->cert, settings->key, settings->client_ca };
    for (size_t i = 0; i < TLS_FILE_COUNT; i++)
        if (paths[i] && !(server->tls_files[i] = sen_files_new(paths[i], error)))
            return -1;
    return reload_tls(server, error);
}

static void update_health(struct server *server)
{
    struct rls_service *service = server->service;
    bool is_healthy = !server->is_stopping;
    if (service->settings->health_requires_rules)
        is_healthy = is_healthy && service->rules->root.children.count > 0;
    if (service->settings->health_requires_redis) {
        sen_cluster_status_t status;
        sen_cluster_status(service->engine, &status);
        is_healthy = is_healthy && !status.degraded;
    }
    if (atomic_exchange(&service->is_healthy, is_healthy) != is_healthy)
        for (int i = 0; i < server->worker_count; i++)
            sen_rls_wake_worker(server->workers[i], false);
}

/* Assigns connections round-robin, because Envoy opens only a few and keeps them open. */
static void accept_connections(uv_poll_t *poll, int, int)
{
    struct server *server = poll->loop->data;
    for (int i = 0; i < ACCEPT_BATCH_SIZE; i++) {
        int fd = accept4(server->listen_fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
            uv_poll_stop(poll); /* on_reload_timer restarts it */
        if (fd < 0)
            return;
        if (sen_rls_worker_add_connection(server->workers[server->next_worker], fd, server->tls))
            server->next_worker = (server->next_worker + 1) % server->worker_count;
    }
}

static void on_reload_timer(uv_timer_t *timer)
{
    struct server *server = timer->loop->data;
    sen_error_t error;
    sen_rls_reload_rules(server->service);
    if (reload_tls(server, &error) != 0)
        sen_log(server->service->engine, SEN_LOG_ERROR, "%s; the last valid files stay in use",
                error.message);
    update_health(server);
    fflush(stdout);
    uv_poll_start(&server->listen_poll, UV_READABLE, accept_connections);
    /* The interval starts now, so that a slow reload does not shorten it. */
    uv_update_time(timer->loop);
    uv_timer_start(timer, on_reload_timer, SEN_FILES_POLL_MS, 0);
}

static void on_stop_timer(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

/* A second signal skips the rest of the drain delay. */
static void on_stop_signal(uv_signal_t *handle, int)
{
    struct server *server = handle->loop->data;
    const uint64_t delay_ms = server->is_stopping ? 0 : server->service->settings->drain_delay_ms;
    uv_timer_start(&server->stop_timer, on_stop_timer, delay_ms, 0);
    server->is_stopping = true;
    update_health(server);
    sen_log(server->service->engine, SEN_LOG_INFO, "stopping: health is off");
}

/* `action` is SIG_BLOCK or SIG_UNBLOCK. */
static void mask_stop_signals(int action)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(action, &signals, nullptr);
}

/* Returns 0 or a libuv error code. */
static int run_main_loop(struct server *server)
{
    uv_loop_t *loop = &server->loop;
    int status = uv_loop_init(loop);
    if (status != 0)
        return status;
    loop->data = server;
    uv_timer_init(loop, &server->stop_timer);
    uv_timer_init(loop, &server->reload_timer);
    uv_timer_start(&server->reload_timer, on_reload_timer, SEN_FILES_POLL_MS, 0);
    if ((status = uv_signal_init(loop, &server->sigterm)) == 0 &&
        (status = uv_signal_init(loop, &server->sigint)) == 0 &&
        (status = uv_poll_init(loop, &server->listen_poll, server->listen_fd)) == 0) {
        uv_signal_start(&server->sigterm, on_stop_signal, SIGTERM);
        uv_signal_start(&server->sigint, on_stop_signal, SIGINT);
        uv_poll_start(&server->listen_poll, UV_READABLE, accept_connections);
        sen_log(server->service->engine, SEN_LOG_INFO, "ready");
        mask_stop_signals(SIG_UNBLOCK);
        uv_run(loop, UV_RUN_DEFAULT);
        mask_stop_signals(SIG_BLOCK);
        /* Closing the listener would reset the connections in its backlog. */
        accept_connections(&server->listen_poll, 0, 0);
    }
    sen_rls_close_loop(loop);
    return status;
}

static int attach_redis(sen_engine_t *engine, const struct rls_settings *settings,
                        sen_error_t *error)
{
    sen_log(engine, SEN_LOG_INFO, "counting in %s", settings->redis_url ? "Redis" : "memory");
    if (!settings->redis_url)
        return 0;
    const sen_redis_options_t options = { .prefix = settings->redis_prefix,
                                          .timeout_ms = (uint32_t)settings->redis_timeout_ms,
                                          .assumed_members = (uint32_t)settings->replicas };
    return sen_cluster_use_redis_with(engine, settings->redis_url, &options, error);
}

static int start_server(struct server *server, sen_error_t *error)
{
    struct rls_service *service = server->service;
    const struct rls_settings *settings = service->settings;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });

    if (attach_redis(service->engine, settings, error) != 0 || start_tls(server, error) != 0)
        return -1;
    server->listen_fd =
        settings->grpc_socket
            ? sen_rls_listen_unix(service->engine, "gRPC", settings->grpc_socket, error)
            : sen_rls_listen_tcp(service->engine, "gRPC", settings->grpc, error);
    if (server->listen_fd < 0)
        return -1;
    update_health(server);
    for (; server->worker_count < settings->threads; server->worker_count++)
        if (!(server->workers[server->worker_count] = sen_rls_worker_start(service, error)))
            return -1;
    return sen_rls_open_http_ports(&server->http_ports, service, error);
}

static void stop_server(struct server *server)
{
    const char *socket_path = server->service->settings->grpc_socket;
    if (server->listen_fd >= 0) {
        close(server->listen_fd);
        if (socket_path)
            unlink(socket_path);
    }
    for (int i = 0; i < server->worker_count; i++)
        sen_rls_wake_worker(server->workers[i], true);
    for (int i = 0; i < server->worker_count; i++)
        sen_rls_worker_join(server->workers[i]);
    sen_rls_close_http_ports(&server->http_ports);
    for (size_t i = 0; i < TLS_FILE_COUNT; i++)
        sen_files_free(server->tls_files[i]);
    SSL_CTX_free(server->tls);
}

int sen_rls_run_server(struct rls_service *service, sen_error_t *error)
{
    struct server server = { .service = service, .listen_fd = -1 };
    /* Every thread inherits this mask, so a signal stays pending unless the main loop runs. */
    mask_stop_signals(SIG_BLOCK);
    (void)signal(SIGPIPE, SIG_IGN);
    int status = start_server(&server, error);
    if (status == 0 && (status = run_main_loop(&server)) != 0)
        status = sen_error_set(error, SEN_ERROR_IO, "cannot start the main loop: %s",
                               uv_strerror(status));
    stop_server(&server);
    return status;
}
