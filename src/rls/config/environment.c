/* Deriving the rule path, Redis URL and TLS settings from envoyproxy/ratelimit's variables. */
#include "rls/config/environment.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/url.h"

#include <strings.h>
#include <unistd.h>

enum { MAX_SETTING_SIZE = 4095 };

const char *sen_rls_get_variable(const char *name, const char *default_value)
{
    const char *value = getenv(name);
    return value && *value ? value : default_value;
}

bool sen_rls_parse_boolean(const char *text, bool *value)
{
    static const char *const words[] = { "false", "true", "off", "on", "no",
                                         "yes",   "0",    "1",   "f",  "t" };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

int sen_rls_get_boolean_variable(const char *name, bool *value, sen_error_t *error)
{
    const char *text = sen_rls_get_variable(name, "false");
    if (sen_rls_parse_boolean(text, value))
        return 0;
    return sen_error_set(error, SEN_ERROR_INVALID, "%s: expected true or false, got \"%s\"", name,
                         text);
}

/* Copies `buffer` to `*setting`, and frees it. `variables` names its source for the error. */
static int store_setting(struct rls_settings *settings, struct sen_buffer buffer,
                         const char *variables, const char **setting, sen_error_t *error)
{
    *setting = buffer.failed
                   ? nullptr
                   : sen_arena_copy(&settings->strings, (sen_arg_t){ buffer.data, buffer.size });
    free(buffer.data);
    if (buffer.size > MAX_SETTING_SIZE)
        return sen_error_set(error, SEN_ERROR_LIMIT, "%s: longer than %d bytes together", variables,
                             MAX_SETTING_SIZE);
    return *setting ? 0 : sen_set_out_of_memory(error);
}

bool sen_rls_has_runtime_variables(void)
{
    return sen_rls_get_variable("RUNTIME_ROOT", nullptr) ||
           sen_rls_get_variable("RUNTIME_SUBDIRECTORY", nullptr);
}

int sen_rls_read_runtime_variables(struct rls_settings *settings, sen_error_t *error)
{
    if (settings->rules_path || !sen_rls_has_runtime_variables())
        return 0;
    struct sen_buffer path = { 0 };
    sen_buffer_append_string(&path,
                             sen_rls_get_variable("RUNTIME_ROOT", "/srv/runtime_data/current"));
    sen_buffer_append_string(&path,
                             sen_rls_get_variable("RUNTIME_SUBDIRECTORY", nullptr) ? "/" : "");
    sen_buffer_append_string(&path, sen_rls_get_variable("RUNTIME_SUBDIRECTORY", ""));
    sen_buffer_append_string(&path, "/");
    sen_buffer_append_string(&path, sen_rls_get_variable("RUNTIME_APPDIRECTORY", "config"));
    return store_setting(settings, path, "RUNTIME_*", &settings->rules_path, error);
}

/* `credentials` is "password" or "user:password". */
static const char *get_password(const char *credentials)
{
    const char *colon = strchr(credentials, ':');
    return colon ? colon + 1 : credentials;
}

static size_t get_user_length(const char *credentials)
{
    return strchr(credentials, ':') ? strcspn(credentials, ":") : 0;
}

static void append_parameter(struct sen_buffer *url, const char **separator, const char *name,
                             const char *value, size_t length)
{
    if (length == 0)
        return;
    sen_buffer_append_string(url, *separator);
    sen_url_append_encoded(url, name, value, length);
    *separator = "&";
}

static void append_parameters(struct sen_buffer *url, const char *query, bool tls, bool is_sentinel)
{
    const char *separator = *query ? "&" : "?";
    static const char *const files[][2] = { { "cacert=", "REDIS_TLS_CACERT" },
                                            { "cert=", "REDIS_TLS_CLIENT_CERT" },
                                            { "key=", "REDIS_TLS_CLIENT_KEY" } };
    for (size_t i = 0; tls && i < sizeof files / sizeof *files; i++) {
        const char *path = strstr(query, files[i][0]) ? "" : sen_rls_get_variable(files[i][1], "");
        append_parameter(url, &separator, files[i][0], path, strlen(path));
    }
    const char *credentials = is_sentinel ? sen_rls_get_variable("REDIS_SENTINEL_AUTH", "") : "";
    append_parameter(url, &separator, "sentinel_user=", credentials, get_user_length(credentials));
    append_parameter(url, &separator, "sentinel_password=", get_password(credentials),
                     strlen(get_password(credentials)));
}

static void append_credentials(struct sen_buffer *url)
{
    const char *credentials = sen_rls_get_variable("REDIS_AUTH", nullptr);
    if (!credentials)
        return;
    sen_url_append_encoded(url, "", credentials, get_user_length(credentials));
    sen_url_append_encoded(url, ":", get_password(credentials), strlen(get_password(credentials)));
    sen_buffer_append_string(url, "@");
}

/* `base_url` may be empty. A variant in its scheme, such as "+cluster", overrides `variant`. */
static void append_scheme(struct sen_buffer *url, const char *base_url, bool tls,
                          const char *variant)
{
    /* store_setting rejects a URL whose scheme is cut here. */
    const size_t scheme_length = sen_min(strcspn(base_url, "+:"), MAX_SETTING_SIZE);
    if (tls || scheme_length == 0)
        sen_buffer_append_string(url, tls ? "rediss" : "redis");
    else
        sen_buffer_append(url, base_url, scheme_length);
    if (base_url[scheme_length] == '+')
        sen_buffer_append(url, base_url + scheme_length, strcspn(base_url + scheme_length, ":"));
    else
        sen_buffer_append_string(url, variant);
    sen_buffer_append_string(url, "://");
}

/* Credentials and TLS also apply to --redis: ignoring them would leave the connection insecure. */
int sen_rls_read_redis_variables(struct rls_settings *settings, sen_error_t *error)
{
    const char *address =
        settings->redis_url ? settings->redis_url : sen_rls_get_variable("REDIS_URL", nullptr);
    const char *type =
        settings->redis_url ? "single" : sen_rls_get_variable("REDIS_TYPE", "single");
    const bool is_sentinel = strcasecmp(type, "sentinel") == 0;
    const bool is_cluster = strcasecmp(type, "cluster") == 0;
    bool tls = false;
    if (!address)
        return 0;
    if (!is_sentinel && !is_cluster && strcasecmp(type, "single") != 0)
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "REDIS_TYPE: expected SINGLE, SENTINEL or CLUSTER, got \"%s\"", type);
    if (is_sentinel && !strchr(address, ','))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "REDIS_URL: with REDIS_TYPE=SENTINEL, expected MASTER,HOST:PORT,...");
    if (sen_rls_get_boolean_variable("REDIS_TLS", &tls, error) != 0)
        return -1;

    struct sen_buffer url = { 0 };
    const char *scheme_end = is_sentinel ? nullptr : strstr(address, "://");
    const char *hosts = scheme_end    ? scheme_end + 3
                        : is_sentinel ? strchr(address, ',') + 1
                                      : address;
    tls |=
        scheme_end && (strncmp(address, "rediss", 6) == 0 || strncmp(address, "valkeys", 7) == 0);
    if (hosts[0] == '/')
        sen_buffer_append_string(&url, "unix://");
    else
        append_scheme(&url, scheme_end ? address : "", tls,
                      is_sentinel  ? "+sentinel"
                      : is_cluster ? "+cluster"
                                   : "");
    if (!strchr(hosts, '@'))
        append_credentials(&url);
    sen_buffer_append_string(&url, hosts);
    if (is_sentinel)
        sen_url_append_encoded(&url, "/", address, strcspn(address, ","));
    append_parameters(&url, strchrnul(hosts, '?'), tls, is_sentinel);
    return store_setting(settings, url, "REDIS_*", &settings->redis_url, error);
}

int sen_rls_read_tls_variables(struct rls_settings *settings, sen_error_t *error)
{
    struct rls_tls_settings *tls = &settings->tls;
    bool use_tls = false;
    if (sen_rls_get_boolean_variable("GRPC_SERVER_USE_TLS", &use_tls, error) != 0)
        return -1;
    if (!use_tls && !tls->cert)
        return 0;
    tls->cert = tls->cert ? tls->cert : sen_rls_get_variable("GRPC_SERVER_TLS_CERT", nullptr);
    tls->key = tls->key ? tls->key : sen_rls_get_variable("GRPC_SERVER_TLS_KEY", nullptr);
    tls->client_ca =
        tls->client_ca ? tls->client_ca : sen_rls_get_variable("GRPC_CLIENT_TLS_CACERT", nullptr);
    tls->client_san =
        tls->client_san ? tls->client_san : sen_rls_get_variable("GRPC_CLIENT_TLS_SAN", nullptr);
    if (tls->cert)
        return 0;
    return sen_error_set(error, SEN_ERROR_INVALID,
                         "GRPC_SERVER_USE_TLS needs GRPC_SERVER_TLS_CERT and GRPC_SERVER_TLS_KEY");
}

#define NO_XDS "rules come from files, not xDS"
#define NO_STATSD "the statistics are in Prometheus's format, at /metrics"
#define NO_MEMCACHED "counters are in memory or in Redis"
#define ONE_CONNECTION "all calls are pipelined on one connection to each Redis"

static const struct {
    const char *name;          /* a trailing `*` matches any suffix */
    const char *neutral_value; /* the value that requests no feature */
    const char *explanation;
} unsupported_variables[] = {
    { "CONFIG_TYPE", "FILE", NO_XDS },
    { "CONFIG_GRPC_XDS_*", "false", NO_XDS },
    { "XDS_CLIENT_*", "false", NO_XDS },
    { "FORCE_START_WITHOUT_INITIAL_CONFIG", "false", "the rules are read before the ports open" },
    { "RUNTIME_IGNOREDOTFILES", "true", "files that start with a dot are always ignored" },
    { "USE_STATSD", "false", NO_STATSD },
    { "USE_DOG_STATSD*", "false", NO_STATSD },
    { "STATSD_*", "", NO_STATSD },
    { "STATS_FLUSH_INTERVAL", "", NO_STATSD },
    { "DISABLE_STATS", "false", NO_STATSD },
    { "EXTRA_TAGS", "", NO_STATSD },
    { "PROMETHEUS_MAPPER_YAML", "", "the series have the default names" },
    { "PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS", "false", "response times are not recorded" },
    { "TRACING_*", "false", "there is no tracing" },
    { "LOG_FORMAT", "text", "the log is text" },
    { "BACKEND_TYPE", "redis", NO_MEMCACHED },
    { "MEMCACHE_*", "false", NO_MEMCACHED },
    { "LOCAL_CACHE_SIZE_IN_BYTES", "0", "every hit is counted" },
    { "EXPIRATION_JITTER_MAX_SECONDS", "0", "keys expire with their windows" },
    { "USE_CALENDAR_MONTH_RATE_LIMIT", "false", "a month has 30 days" },
    { "REDIS_PERSECOND*", "false", "one Redis counts all units" },
    { "REDIS_POOL_*", "", ONE_CONNECTION },
    { "REDIS_PIPELINE_*", "0", ONE_CONNECTION },
    { "REDIS_CLUSTER_PIPELINE_PARALLELISM", "", ONE_CONNECTION },
    { "REDIS_TIMEOUT", "", "see --redis-timeout" },
    { "REDIS_STARTUP_*", "", "the server starts without Redis, and keeps trying" },
    { "REDIS_TLS_SKIP_HOSTNAME_VERIFICATION", "false", "the name is checked; see sni= in the URL" },
};

void sen_rls_log_unsupported_variables(sen_engine_t *engine)
{
    for (char **entry = environ; *entry; entry++) {
        const size_t length = strcspn(*entry, "=");
        const char *value = *entry + length + ((*entry)[length] == '=');
        for (size_t i = 0;
             *value && i < sizeof unsupported_variables / sizeof *unsupported_variables; i++) {
            const char *name = unsupported_variables[i].name;
            const size_t prefix_length = strcspn(name, "*");
            if (strncmp(*entry, name, prefix_length) == 0 &&
                (name[prefix_length] || prefix_length == length) &&
                strcasecmp(value, unsupported_variables[i].neutral_value) != 0)
                sen_log(engine, SEN_LOG_WARNING, "%.*s is not supported and has no effect: %s",
                        (int)length, *entry, unsupported_variables[i].explanation);
        }
    }
}
