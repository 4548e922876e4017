/* sentinel-rls: a rate limit service for Envoy. */
#include "rls/config/environment.h"
#include "rls/config/options.h"
#include "rls/server.h"

#include <time.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Each rule's history takes a few kilobytes. Hits on further rules share one resource. */
enum { MAX_RULES_IN_CONSOLE = 10000 };

static void write_log(void *user, sen_log_level_t level, const char *message)
{
    static const char *const level_names[] = { "info", "warning", "error" };
    const struct rls_settings *settings = user;
    if (settings->action == RLS_CHECK) {
        if (level == SEN_LOG_INFO)
            puts(message);
        else
            fprintf(stderr, "%s: %s\n", level_names[level], message);
    } else if (level >= settings->log_level) {
        char timestamp[sizeof "2000-01-01T00:00:00Z"] = "";
        struct tm now;
        if (gmtime_r(&(time_t){ time(nullptr) }, &now))
            (void)strftime(timestamp, sizeof timestamp, "%FT%TZ", &now);
        fprintf(stderr, "%s %s: %s\n", timestamp, level_names[level], message);
    }
}

static int run_service(struct rls_settings *settings)
{
    sen_error_t error;
    const sen_config_t config = { .app = settings->app,
                                  .log = write_log,
                                  .log_user = settings,
                                  .max_resources = MAX_RULES_IN_CONSOLE };
    sen_engine_t *engine = sen_engine_new(&config, &error);
    if (!engine) {
        write_log(settings, SEN_LOG_ERROR, error.message);
        return EXIT_FAILED;
    }
    sen_rls_log_unsupported_variables(engine);

    struct rls_service service = { 0 };
    int status = sen_rls_service_open(&service, engine, settings, &error);
    if (status == 0 && settings->action == RLS_SERVE)
        status = sen_rls_run_server(&service, &error);
    if (status != 0)
        sen_log(engine, SEN_LOG_ERROR, "%s", error.message);
    sen_rls_service_close(&service);
    sen_engine_free(engine);
    return status == 0 ? 0 : EXIT_FAILED;
}

int main(int argc, char **argv)
{
    struct rls_settings settings;
    sen_error_t error;
    int status = 0;
    if (sen_rls_parse_options(&settings, argv + (argc > 0), &error) != 0) {
        fprintf(stderr, "sentinel-rls: %s\n", error.message);
        status = EXIT_USAGE;
    } else if (settings.action == RLS_HELP) {
        sen_rls_print_usage(stdout);
    } else if (settings.action == RLS_VERSION) {
        printf("sentinel-rls %s\n", sen_version());
    } else {
        status = run_service(&settings);
    }
    sen_arena_free(&settings.strings);
    return status;
}
