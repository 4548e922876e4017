/* Starting and stopping the admin's components. */
#include "admin/dashboard/heartbeat.h"
#include "admin/routes.h"
#include "admin/server.h"
#include "admin/state.h"

#include <sentinel/engine.h>

#include <unistd.h>

/* An empty string becomes NULL, so that an empty environment variable means "not set". */
static sen_admin_config_t apply_defaults(const sen_admin_config_t *original)
{
    sen_admin_config_t config = original ? *original : (sen_admin_config_t){ 0 };
    const char **strings[] = { &config.host,      &config.token,     &config.host_names,
                               &config.dashboard, &config.advertise, &config.dashboard_ranges,
                               &config.log_dir };

    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++) {
        if (*strings[i] && **strings[i] == '\0')
            *strings[i] = nullptr;
    }
    if (!config.host || strcasecmp(config.host, "localhost") == 0)
        config.host = "127.0.0.1";
    return config;
}

static int open_port(sen_admin_t *admin, const sen_admin_config_t *config, sen_error_t *error)
{
    if (sen_server_listen(admin, config->port, error) != 0)
        return -1;
    if (config->dashboard && !(admin->heartbeat = sen_heartbeat_new(admin, config, error)))
        return -1;
    if (sen_server_start(admin, error) != 0 ||
        (admin->heartbeat && sen_heartbeat_start(admin->heartbeat, error) != 0))
        return -1;

    if (!admin->access.on_loopback && !config->token && !admin->access.has_dashboard &&
        !config->open_metrics)
        sen_log(admin->engine, SEN_LOG_WARNING,
                "the admin port is off loopback and has no token, so it rejects every request");
    return 0;
}

static int start_components(sen_admin_t *admin, const sen_admin_config_t *config,
                            sen_error_t *error)
{
    if (!admin->engine)
        return sen_error_set(error, SEN_ERROR_INVALID, "the admin port needs an engine");
    if (!sen_address_parse(config->host, &admin->address))
        return sen_error_set(error, SEN_ERROR_INVALID, "host: \"%s\" is not an IP address",
                             config->host);
    if (config->port < SEN_ADMIN_NO_PORT || config->port > UINT16_MAX)
        return sen_error_set(error, SEN_ERROR_INVALID, "port: must be 1 to 65535, got %d",
                             config->port);
    if (config->port == SEN_ADMIN_NO_PORT && config->dashboard)
        return sen_error_set(error, SEN_ERROR_INVALID, "dashboard: needs a port to call");

    const bool on_loopback = sen_address_is_loopback(&admin->address);
    if (sen_access_init(&admin->access, config, on_loopback, error) != 0 ||
        !(admin->monitor = sen_monitor_new(admin->engine, config, error)) ||
        sen_monitor_start(admin->monitor, error) != 0)
        return -1;
    return config->port == SEN_ADMIN_NO_PORT ? 0 : open_port(admin, config, error);
}

sen_admin_t *sen_admin_start(sen_engine_t *engine, const sen_admin_config_t *config,
                             sen_error_t *error)
{
    const sen_admin_config_t settings = apply_defaults(config);
    sen_admin_t *admin = malloc(sizeof *admin);
    if (!admin) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    *admin = (sen_admin_t){ .engine = engine,
                            .pid = getpid(),
                            .collect = settings.collect,
                            .collect_user = settings.collect_user,
                            .listen_fd = -1,
                            .access.lock = PTHREAD_MUTEX_INITIALIZER,
                            .client_revisions.lock = PTHREAD_MUTEX_INITIALIZER,
                            .edit_queue.lock = PTHREAD_MUTEX_INITIALIZER };
    sen_scheduler_init(&admin->edit_queue.scheduler);
    if (start_components(admin, &settings, error) == 0)
        return admin;
    sen_admin_stop(admin);
    return nullptr;
}

void sen_admin_stop(sen_admin_t *admin)
{
    if (!admin)
        return;
    /* A forked child frees nothing: another thread may have been modifying any of the memory. */
    if (admin->pid != getpid()) {
        sen_listener_remove(admin->engine, &admin->monitor->listener);
        if (admin->listen_fd >= 0)
            close(admin->listen_fd);
        admin->listen_fd = -1;
        return;
    }

    sen_server_stop(admin);
    sen_heartbeat_free(admin->heartbeat);
    sen_monitor_free(admin->monitor);
    sen_access_free(&admin->access);
    for (struct sen_custom_command *command = admin->commands, *next; command; command = next) {
        next = command->next;
        free(command);
    }
    free(admin);
}

int sen_admin_port(const sen_admin_t *admin)
{
    return admin->port;
}

const char *sen_admin_url(const sen_admin_t *admin)
{
    return admin->url;
}
