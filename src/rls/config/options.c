/* The table of options and environment variables, and the parser for each type of value. */
#include "rls/config/options.h"

#include "base/error.h"
#include "rls/config/environment.h"

#include <arpa/inet.h>
#include <sentinel/names.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum value_type { TEXT, BOOLEAN, PORT, COUNT, DURATION, TIMEOUT, RATIO, LOG_LEVEL };

struct rls_option {
    const char *flag;
    const char *variable;
    enum value_type type;
    size_t offset;
    const char *argument; /* this and `help` are for the usage text */
    const char *help;
};

#define FIELD(member) offsetof(struct rls_settings, member)

/* clang-format off */
static const struct rls_option options[] = {
    { "--rules", "SENTINEL_RLS_RULE_FILE_PATH", TEXT, FIELD(rules_path), "PATH",
      "a rule file, or a directory of them; changes take effect" },
    { "--host", nullptr, TEXT, FIELD(host), "ADDRESS", "where every port listens (127.0.0.1)" },
    { nullptr, "GRPC_PORT", PORT, FIELD(grpc.port), nullptr, nullptr },
    { "--grpc-port", "SENTINEL_RLS_GRPC_PORT", PORT, FIELD(grpc.port), "PORT", "gRPC (10245)" },
    { "--admin-port", nullptr, PORT, FIELD(admin_port), "PORT",
      "the console, /metrics and the paths below (8719)" },
    { "--http-port", "PORT", PORT, FIELD(http.port), "PORT",
      "only /json, /healthcheck and /rlconfig, with no token (off)" },
    { "--open-metrics", nullptr, BOOLEAN, FIELD(open_metrics), "",
      "off loopback, serve /metrics without SENTINEL_ADMIN_TOKEN" },
    { "--redis", nullptr, TEXT, FIELD(redis_url), "URL", "share the counters with other replicas" },
    { "--redis-timeout", nullptr, DURATION, FIELD(redis_timeout_ms), "TIME",
      "after which a call is counted locally (15ms)" },
    { "--app", nullptr, TEXT, FIELD(app), "NAME", "replicas of one name share counters (sentinel-rls)" },
    { "--replicas", nullptr, COUNT, FIELD(replicas), "N",
      "how many share each limit until Redis has first answered (10)" },
    { "--threads", nullptr, COUNT, FIELD(threads), "N", "event loops (1)" },
    { "--max-keys", nullptr, COUNT, FIELD(max_keys), "N", "counters in memory for each unit (1000000)" },
    { "--max-connections", nullptr, COUNT, FIELD(max_connections), "N", "gRPC connections (4096)" },
    { "--idle-timeout", nullptr, TIMEOUT, FIELD(idle_timeout_ms), "TIME",
      "closes a connection that has had no call (15m)" },
    { "--drain-delay", nullptr, DURATION, FIELD(drain_delay_ms), "TIME",
      "how long to keep serving, unhealthy, after SIGTERM (0s)" },
    { "--tls-cert", nullptr, TEXT, FIELD(tls.cert), "FILE", "serve gRPC over TLS with this PEM chain" },
    { "--tls-key", nullptr, TEXT, FIELD(tls.key), "FILE", "the private key of --tls-cert" },
    { "--tls-client-ca", nullptr, TEXT, FIELD(tls.client_ca), "FILE",
      "require client certificates from this authority" },
    { "--tls-client-san", nullptr, TEXT, FIELD(tls.client_san), "NAME", "require this DNS name in client certificates" },
    { "--access-log", "SENTINEL_RLS_ACCESS_LOG", BOOLEAN, FIELD(access_log), "",
      "print a line for each descriptor" },
    { nullptr, "SENTINEL_ADMIN_TOKEN", TEXT, FIELD(admin_token), nullptr, nullptr },
    { nullptr, "HOST", TEXT, FIELD(http.host), nullptr, nullptr },
    { nullptr, "GRPC_HOST", TEXT, FIELD(grpc.host), nullptr, nullptr },
    { nullptr, "GRPC_UDS", TEXT, FIELD(grpc_socket), nullptr, nullptr },
    { nullptr, "DEBUG_HOST", TEXT, FIELD(debug.host), nullptr, nullptr },
    { nullptr, "DEBUG_PORT", PORT, FIELD(debug.port), nullptr, nullptr },
    { nullptr, "PROMETHEUS_PATH", TEXT, FIELD(metrics_path), nullptr, nullptr },
    { nullptr, "GRPC_MAX_CONNECTION_AGE", TIMEOUT, FIELD(max_age_ms), nullptr, nullptr },
    { nullptr, "GRPC_MAX_CONNECTION_AGE_GRACE", TIMEOUT, FIELD(max_age_grace_ms), nullptr, nullptr },
    { nullptr, "CACHE_KEY_PREFIX", TEXT, FIELD(redis_prefix), nullptr, nullptr },
    { nullptr, "MERGE_DOMAIN_CONFIG", BOOLEAN, FIELD(merge_domains), nullptr, nullptr },
    { nullptr, "SHADOW_MODE", BOOLEAN, FIELD(shadow_mode), nullptr, nullptr },
    { nullptr, "QUOTA_MODE", BOOLEAN, FIELD(quota_mode), nullptr, nullptr },
    { nullptr, "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", BOOLEAN, FIELD(peek_before_charge), nullptr, nullptr },
    { nullptr, "RESPONSE_DYNAMIC_METADATA", BOOLEAN, FIELD(dynamic_metadata), nullptr, nullptr },
    { nullptr, "LIMIT_RESPONSE_HEADERS_ENABLED", BOOLEAN, FIELD(response_headers), nullptr, nullptr },
    { nullptr, "LIMIT_LIMIT_HEADER", TEXT, FIELD(header_names[0]), nullptr, nullptr },
    { nullptr, "LIMIT_REMAINING_HEADER", TEXT, FIELD(header_names[1]), nullptr, nullptr },
    { nullptr, "LIMIT_RESET_HEADER", TEXT, FIELD(header_names[2]), nullptr, nullptr },
    { nullptr, "NEAR_LIMIT_RATIO", RATIO, FIELD(near_limit_ratio), nullptr, nullptr },
    { nullptr, "HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED", BOOLEAN, FIELD(health_requires_rules), nullptr, nullptr },
    { nullptr, "REDIS_HEALTH_CHECK_ACTIVE_CONNECTION", BOOLEAN, FIELD(health_requires_redis), nullptr, nullptr },
    { nullptr, "LOG_LEVEL", LOG_LEVEL, FIELD(log_level), nullptr, nullptr },
};
/* clang-format on */

enum { OPTION_COUNT = sizeof options / sizeof *options };

static const struct rls_settings defaults = {
    .host = "127.0.0.1",
    .grpc.port = 10245,
    .http.port = RLS_PORT_OFF,
    .debug.port = RLS_PORT_OFF,
    .metrics.port = RLS_PORT_OFF,
    .admin_port = RLS_PORT_UNSET,
    .metrics_path = "/metrics",
    .app = "sentinel-rls",
    /* By default Envoy times out after 20 ms, and then allows the request uncounted. */
    .redis_timeout_ms = 15,
    .threads = 1,
    .max_connections = 4096,
    .idle_timeout_ms = 15 * 60000,
    .max_age_ms = 24 * 3600000,
    .max_age_grace_ms = 3600000,
    .header_names = { "RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset" },
    .near_limit_ratio = 0.8,
};

static bool parse_integer(const char *text, long min, long max, int *value)
{
    char *end;
    long number = strtol(text, &end, 10);
    *value = (int)number;
    return end != text && *end == '\0' && number >= min && number <= max;
}

/* Parses Go's duration syntax, such as "90s" or "1h30m". */
static bool parse_duration(const char *text, uint64_t *duration_ms)
{
    static const struct {
        const char *name;
        double duration_ms;
    } units[] = { { "ms", 1 }, { "s", 1e3 }, { "m", 6e4 }, { "h", 3.6e6 }, { nullptr, 0 } };
    double total = 0;
    for (const char *cursor = strcmp(text, "0") == 0 ? "" : text; *cursor;) {
        char *end;
        double number = strtod(cursor, &end);
        size_t unit = 0;
        while (units[unit].name && strncmp(end, units[unit].name, strlen(units[unit].name)) != 0)
            unit++;
        total += number * units[unit].duration_ms;
        if (end == cursor || !units[unit].name || !(number >= 0 && total < 1e15))
            return false;
        cursor = end + strlen(units[unit].name);
    }
    *duration_ms = (uint64_t)total;
    return true;
}

static bool parse_log_level(const char *text, sen_log_level_t *level)
{
    static const char *const names[] = { "trace",   "debug", "info",  "warn",
                                         "warning", "error", "fatal", "panic" };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *level = i < 3 ? SEN_LOG_INFO : i < 5 ? SEN_LOG_WARNING : SEN_LOG_ERROR;
            return true;
        }
    }
    return false;
}

/* Returns NULL on success, or else a description of the expected value. */
static const char *parse_value(enum value_type type, const char *text, void *target)
{
    char *end;
    switch (type) {
    case TEXT:
        *(const char **)target = text;
        return nullptr;
    case BOOLEAN:
        return sen_rls_parse_boolean(text, target) ? nullptr : "true or false";
    case PORT:
        *(int *)target = RLS_PORT_OFF;
        return strcasecmp(text, "off") == 0 || parse_integer(text, 0, 65535, target)
                   ? nullptr
                   : "a port up to 65535, 0 for any, or off";
    case COUNT:
        return parse_integer(text, 1, 100000000, target) ? nullptr : "a number from 1 to 100000000";
    case DURATION:
    case TIMEOUT:
        if (!parse_duration(text, target))
            return "a time such as 500ms, 30s or 1h30m";
        /* Zero disables a timeout, as in envoyproxy/ratelimit. */
        if (type == TIMEOUT && *(uint64_t *)target == 0)
            *(uint64_t *)target = UINT64_MAX;
        return nullptr;
    case RATIO:
        *(double *)target = strtod(text, &end);
        return !*end && *(double *)target >= 0 && *(double *)target <= 1 ? nullptr
                                                                         : "a number from 0 to 1";
    default:
        return parse_log_level(text, target) ? nullptr : "debug, info, warn or error";
    }
}

static int set_option(struct rls_settings *settings, const struct rls_option *option,
                      const char *name, const char *text, sen_error_t *error)
{
    const char *expected = parse_value(option->type, text, (char *)settings + option->offset);
    if (expected)
        return sen_error_set(error, SEN_ERROR_INVALID, "%s: expected %s, got \"%s\"", name,
                             expected, text);
    return 0;
}

static const struct rls_option *find_option(const char *argument, sen_error_t *error)
{
    const char *flags[OPTION_COUNT + 1] = { "--check" };
    size_t count = 1;
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    for (const struct rls_option *option = options; option < options + OPTION_COUNT; option++) {
        if (option->flag && strcmp(option->flag, name) == 0)
            return option;
        if (option->flag)
            flags[count++] = option->flag;
    }
    const char *nearest = sen_name_nearest(name, flags, count);
    sen_error_set(error, SEN_ERROR_INVALID, "unknown option %s; %s %s", name,
                  nearest ? "did you mean" : "see", nearest ? nearest : "--help");
    return nullptr;
}

static bool parse_action(struct rls_settings *settings, const char *argument)
{
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        settings->action = RLS_HELP;
    else if (strcmp(argument, "--version") == 0)
        settings->action = RLS_VERSION;
    else if (strcmp(argument, "--check") != 0)
        return false;
    else if (settings->action == RLS_SERVE)
        settings->action = RLS_CHECK;
    return true;
}

static int parse_arguments(struct rls_settings *settings, char **argv, sen_error_t *error)
{
    for (const char *previous = ""; *argv; previous = *argv++) {
        if (parse_action(settings, *argv))
            continue;
        if (**argv != '-' && strcmp(previous, "--check") == 0) {
            settings->rules_path = *argv;
            continue;
        }
        const struct rls_option *option = find_option(*argv, error);
        if (!option)
            return -1;
        const char *equals = strchr(*argv, '=');
        const char *text = equals ? equals + 1 : option->type == BOOLEAN ? "on" : *++argv;
        if (!text || !*text)
            return sen_error_set(error, SEN_ERROR_INVALID, "%s needs a value", option->flag);
        if (set_option(settings, option, option->flag, text, error) != 0)
            return -1;
    }
    return 0;
}

static int read_metrics_address(struct rls_settings *settings, sen_error_t *error)
{
    bool enabled = false;
    if (sen_rls_get_boolean_variable("USE_PROMETHEUS", &enabled, error) != 0)
        return -1;
    const char *address = sen_rls_get_variable("PROMETHEUS_ADDR", ":9090");
    const char *colon = strrchr(address, ':');
    if (!enabled)
        return 0;
    if (!colon || !parse_integer(colon + 1, 0, 65535, &settings->metrics.port))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "PROMETHEUS_ADDR: expected [HOST]:PORT, got \"%s\"", address);
    const size_t has_brackets = address[0] == '[' && colon - address > 2;
    const sen_arg_t host = { address + has_brackets, (size_t)(colon - address) - 2 * has_brackets };
    if (colon > address && !(settings->metrics.host = sen_arena_copy(&settings->strings, host)))
        return sen_set_out_of_memory(error);
    return 0;
}

static bool is_ip_address(const char *text)
{
    struct in6_addr unused;
    return inet_pton(AF_INET, text, &unused) == 1 || inet_pton(AF_INET6, text, &unused) == 1;
}

static void apply_default_host(struct rls_settings *settings)
{
    struct rls_address *addresses[] = { &settings->grpc, &settings->http, &settings->debug,
                                        &settings->metrics };
    /* Some shells set HOST to the machine's name, which must not open a port to the network. */
    if (settings->http.host && !is_ip_address(settings->http.host))
        settings->http.host = nullptr;
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++)
        if (!addresses[i]->host)
            addresses[i]->host = settings->host;
}

/* Returns an error message, or NULL if `settings` are valid. */
static const char *validate_settings(const struct rls_settings *settings)
{
    const struct rls_tls_settings *tls = &settings->tls;
    if (!settings->rules_path)
        return "no rules: give --rules PATH, or set SENTINEL_RLS_RULE_FILE_PATH or RUNTIME_ROOT";
    if (settings->grpc.port == RLS_PORT_OFF)
        return "the gRPC port cannot be off";
    if (settings->threads > RLS_MAX_THREADS)
        return "--threads: at most 256";
    if (settings->redis_timeout_ms < 1 || settings->redis_timeout_ms > 10000)
        return "--redis-timeout: from 1ms to 10s";
    if (!tls->cert != !tls->key || (tls->client_ca && !tls->cert))
        return "TLS needs both a certificate and its key";
    if (tls->client_san && !tls->client_ca)
        return "--tls-client-san needs --tls-client-ca";
    return nullptr;
}

int sen_rls_parse_options(struct rls_settings *settings, char **argv, sen_error_t *error)
{
    *settings = defaults;
    /* When the server replaces envoyproxy/ratelimit, the ports default to that server's. */
    if (sen_rls_has_runtime_variables()) {
        settings->grpc.port = 8081;
        settings->http.port = 8080;
        settings->debug.port = 6070;
    }
    for (const struct rls_option *option = options; option < options + OPTION_COUNT; option++) {
        const char *text =
            option->variable ? sen_rls_get_variable(option->variable, nullptr) : nullptr;
        if (text && set_option(settings, option, option->variable, text, error) != 0)
            return -1;
    }
    if (parse_arguments(settings, argv, error) != 0)
        return -1;
    if (settings->action == RLS_HELP || settings->action == RLS_VERSION)
        return 0;
    if (sen_rls_read_runtime_variables(settings, error) != 0 ||
        sen_rls_read_redis_variables(settings, error) != 0 ||
        sen_rls_read_tls_variables(settings, error) != 0 ||
        read_metrics_address(settings, error) != 0)
        return -1;
    apply_default_host(settings);
    const char *message = validate_settings(settings);
    return message ? sen_error_set(error, SEN_ERROR_INVALID, "%s", message) : 0;
}

void sen_rls_print_usage(FILE *stream)
{
    enum { FLAG_COLUMN_WIDTH = 21 };
    fputs("Usage: sentinel-rls --rules PATH [OPTION]...\n"
          "       sentinel-rls --check PATH\n\n"
          "A rate limit service for Envoy. With --check, it validates the rules and exits.\n\n",
          stream);
    for (const struct rls_option *option = options; option < options + OPTION_COUNT; option++)
        if (option->flag)
            fprintf(stream, "  %s %-*s %s\n", option->flag,
                    FLAG_COLUMN_WIDTH - (int)strlen(option->flag), option->argument, option->help);
    fputs("\nA port may be 0 for any free one, or off. The environment variables of Sentinel's\n"
          "token server and of envoyproxy/ratelimit are read too.\n",
          stream);
}
