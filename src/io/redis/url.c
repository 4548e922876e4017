/* Parsing Redis URLs, by splitting a copy of the URL in place. */
#include "io/redis/url.h"

#include "base/error.h"

#include <openssl/err.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tls_files {
    char cacert[PATH_MAX];
    char cert[PATH_MAX];
    char key[PATH_MAX];
};

static int reject_url(sen_error_t *error, const char *reason)
{
    return sen_error_set(error, SEN_ERROR_INVALID, "Redis URL: %s", reason);
}

/* Ends `text` at the first `separator`, and returns the rest, which is empty if there is none. */
static char *split_at(char *text, char separator)
{
    char *rest = strchrnul(text, separator);
    if (*rest)
        *rest++ = '\0';
    return rest;
}

/* Returns false if `text` has a malformed %XX escape or %00, or does not fit in `size` bytes. */
static bool percent_decode(char *output, size_t size, const char *text)
{
    size_t length = 0;

    for (; *text; text++) {
        int byte = (unsigned char)*text;
        if (byte == '%') {
            const int high = OPENSSL_hexchar2int((unsigned char)*++text);
            const int low = high >= 0 ? OPENSSL_hexchar2int((unsigned char)*++text) : -1;
            byte = low >= 0 ? high * 16 + low : 0;
        }
        if (byte == 0 || length + 1 == size)
            return false;
        output[length++] = (char)byte;
    }
    output[length] = '\0';
    return true;
}

static bool is_number(const char *text, long max)
{
    return text[0] && !text[strspn(text, "0123456789")] && strtol(text, nullptr, 10) <= max;
}

/* `text` is "password" or "user:password". */
static bool parse_credentials(struct sen_redis_address *address, char *text)
{
    const char *user = strchr(text, ':') ? strsep(&text, ":") : "";

    return percent_decode(address->user, sizeof address->user, user) &&
           percent_decode(address->password, sizeof address->password, text);
}

/* `text` is "host" or "[host]", optionally followed by ":port". */
static int parse_endpoint(struct sen_redis_address *address, char *text, const char *default_port,
                          sen_error_t *error)
{
    const bool has_brackets = text[0] == '[';
    char *host = text + has_brackets;
    char *host_end = has_brackets ? strchr(host, ']') : strchrnul(host, ':');
    const char *suffix = host_end ? host_end + has_brackets : "";
    const char *port = suffix[0] == ':' ? suffix + 1 : default_port;

    if (!host_end || host_end == host || (suffix[0] && suffix[0] != ':'))
        return reject_url(error, "the host is missing or malformed");
    *host_end = '\0';
    if (!percent_decode(address->host, sizeof address->host, host))
        return reject_url(error, "the host is too long, or has a % that is not %XX");
    if (!percent_decode(address->port, sizeof address->port, port) ||
        !is_number(address->port, 65535))
        return reject_url(error, "the port must be a number up to 65535");
    return 0;
}

static int parse_seeds(struct sen_redis_topology *topology, char *hosts, sen_error_t *error)
{
    const char *default_port = topology->kind == SEN_REDIS_SENTINEL ? "26379" : "6379";
    struct sen_redis_address other_seed;

    for (char *host; (host = strsep(&hosts, topology->kind == SEN_REDIS_SINGLE ? "" : ","));) {
        struct sen_redis_address *seed = topology->seed_count ? &other_seed : &topology->server;
        if (topology->seed_count == SEN_REDIS_MAX_SEEDS)
            return reject_url(error, "it may name at most 16 hosts");
        if (parse_endpoint(seed, host, default_port, error) != 0)
            return -1;
        snprintf(topology->seeds[topology->seed_count++], SEN_REDIS_ENDPOINT_SIZE, "%s:%s",
                 seed->host, seed->port);
    }
    return 0;
}

/* `text` is "hosts[/db]" or, for Sentinels, "hosts/primary_name[/db]". */
static int parse_hosts_and_path(struct sen_redis_topology *topology, char *text, sen_error_t *error)
{
    char *path = split_at(text, '/');

    if (topology->kind == SEN_REDIS_SENTINEL) {
        const char *name = path;
        path = split_at(path, '/');
        if (!name[0] || strlen(name) >= sizeof topology->primary_name)
            return reject_url(error,
                              "the primary's name must follow the Sentinels, as in host/mymaster");
        snprintf(topology->primary_name, sizeof topology->primary_name, "%s", name);
    }
    if (parse_seeds(topology, text, error) != 0)
        return -1;
    if (!percent_decode(topology->server.db, sizeof topology->server.db, path))
        return reject_url(error, "only a database number may follow the port");
    return 0;
}

static int parse_options(struct sen_redis_topology *topology, struct tls_files *files, char *query,
                         sen_error_t *error)
{
    struct sen_redis_address *sentinel = &topology->sentinel;
    const bool has_sentinels = topology->kind == SEN_REDIS_SENTINEL;
    const struct {
        const char *prefix;
        char *value; /* NULL if this kind of topology lacks the option */
        size_t size;
    } options[] = {
        { "db=", topology->server.db, sizeof topology->server.db },
        { "sni=", topology->server.tls_name, sizeof topology->server.tls_name },
        { "cacert=", files->cacert, sizeof files->cacert },
        { "cert=", files->cert, sizeof files->cert },
        { "key=", files->key, sizeof files->key },
        { "sentinel_user=", has_sentinels ? sentinel->user : nullptr, sizeof sentinel->user },
        { "sentinel_password=", has_sentinels ? sentinel->password : nullptr,
          sizeof sentinel->password },
    };

    for (const char *text; (text = strsep(&query, "&"));) {
        bool is_valid = !text[0];
        for (size_t i = 0; !is_valid && i < sizeof options / sizeof *options; i++) {
            const size_t length = strlen(options[i].prefix);
            is_valid = options[i].value && strncmp(text, options[i].prefix, length) == 0 &&
                       percent_decode(options[i].value, options[i].size, text + length);
        }
        if (!is_valid)
            return reject_url(error,
                              "an option is malformed, or is not db, cacert, cert, key or sni");
    }
    return 0;
}

static int create_tls_context(struct sen_redis_address *address, const struct tls_files *files,
                              sen_error_t *error)
{
    SSL_CTX *tls = address->tls = SSL_CTX_new(TLS_client_method());
    const char *key = files->key[0] ? files->key : files->cert;
    const char *failed_path = nullptr;

    if (!tls)
        return sen_set_out_of_memory(error);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    /* Without a passphrase, OpenSSL would prompt for one on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");

    if (!files->cacert[0])
        SSL_CTX_set_default_verify_paths(tls);
    else if (SSL_CTX_load_verify_locations(tls, files->cacert, nullptr) != 1)
        failed_path = files->cacert;
    if (files->cert[0] && SSL_CTX_use_certificate_chain_file(tls, files->cert) != 1)
        failed_path = files->cert;
    else if (key[0] && SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) != 1)
        failed_path = key;
    ERR_clear_error();
    if (!failed_path)
        return 0;
    return sen_error_set(error, SEN_ERROR_INVALID,
                         "Redis URL: %s: cannot be read, or is not the expected kind of PEM file",
                         failed_path);
}

static void update_label(struct sen_redis_address *address)
{
    const bool is_ipv6 = strchr(address->host, ':') != nullptr;

    if (address->socket_path[0])
        snprintf(address->label, sizeof address->label, "unix://%s%s%s", address->socket_path,
                 address->db[0] ? "?db=" : "", address->db);
    else
        snprintf(address->label, sizeof address->label, "%s://%s%s%s:%s%s%s",
                 address->tls ? "rediss" : "redis", is_ipv6 ? "[" : "", address->host,
                 is_ipv6 ? "]" : "", address->port, address->db[0] ? "/" : "", address->db);
}

/* Parses the URL's query, and checks the settings that depend on it. */
static int apply_options(struct sen_redis_topology *topology, char *query, bool uses_tls,
                         sen_error_t *error)
{
    struct sen_redis_address *server = &topology->server;
    struct tls_files files = { 0 };

    if (parse_options(topology, &files, query, error) != 0)
        return -1;
    if (server->db[0] && !is_number(server->db, INT_MAX))
        return reject_url(error, "the database must be a number");
    if (strcmp(server->db, "0") == 0)
        server->db[0] = '\0'; /* a Cluster has no SELECT command */
    if (topology->kind == SEN_REDIS_CLUSTER && server->db[0])
        return reject_url(error, "a Cluster has only database 0");
    if (!uses_tls && (files.cacert[0] || files.cert[0] || files.key[0] || server->tls_name[0]))
        return reject_url(error, "cacert, cert, key and sni need rediss://");
    if (uses_tls && create_tls_context(server, &files, error) != 0)
        return -1;

    update_label(server);
    topology->sentinel.tls = server->tls;
    memcpy(topology->sentinel.tls_name, server->tls_name, sizeof server->tls_name);
    return 0;
}

static int parse_parts(struct sen_redis_topology *topology, char *url, bool allows_discovery,
                       sen_error_t *error)
{
    struct sen_redis_address *server = &topology->server;
    const char *scheme = url;
    char *scheme_end = url + strcspn(url, "+:");

    if (allows_discovery && strncmp(scheme_end, "+sentinel://", 12) == 0)
        topology->kind = SEN_REDIS_SENTINEL;
    else if (allows_discovery && strncmp(scheme_end, "+cluster://", 11) == 0)
        topology->kind = SEN_REDIS_CLUSTER;
    else if (strncmp(scheme_end, "://", 3) != 0)
        scheme = "";
    *scheme_end = '\0';

    const bool is_unix = strcmp(scheme, "unix") == 0 && topology->kind == SEN_REDIS_SINGLE;
    const bool uses_tls = strcmp(scheme, "rediss") == 0 || strcmp(scheme, "valkeys") == 0;
    if (!is_unix && !uses_tls && strcmp(scheme, "redis") != 0 && strcmp(scheme, "valkey") != 0)
        return reject_url(error, "it must start with redis://, rediss:// or unix://");
    char *rest = strchr(scheme_end + 1, '/') + 2;

    /* Use the last @, so that no part of a password with an unescaped @ or / becomes a host. */
    char *credentials_end = is_unix && rest[0] == '/' ? nullptr : strrchr(rest, '@');
    if (credentials_end) {
        *credentials_end = '\0';
        if (!parse_credentials(server, rest))
            return reject_url(error,
                              "the user or password is too long, or has a % that is not %XX");
        rest = credentials_end + 1;
    }

    char *query = split_at(rest, '?');
    if (is_unix &&
        (rest[0] != '/' || !percent_decode(server->socket_path, sizeof server->socket_path, rest)))
        return reject_url(error, "a socket's path must be absolute, and under 108 bytes");
    if (!is_unix && parse_hosts_and_path(topology, rest, error) != 0)
        return -1;
    return apply_options(topology, query, uses_tls, error);
}

int sen_redis_parse_url(struct sen_redis_topology *topology, const char *url, bool allows_discovery,
                        sen_error_t *error)
{
    char *copy = strdup(url ? url : "");

    *topology = (struct sen_redis_topology){ .kind = SEN_REDIS_SINGLE };
    if (!copy)
        return sen_set_out_of_memory(error);
    const size_t length = strlen(copy);
    const int status = parse_parts(topology, copy, allows_discovery, error);
    OPENSSL_cleanse(copy, length);
    free(copy);
    return status;
}

bool sen_redis_address_set_endpoint(struct sen_redis_address *address, const char *endpoint)
{
    const char *colon = strrchr(endpoint, ':');
    if (!colon || !is_number(colon + 1, 65535) ||
        (size_t)(colon - endpoint) >= sizeof address->host)
        return false;

    if (colon > endpoint)
        snprintf(address->host, sizeof address->host, "%.*s", (int)(colon - endpoint), endpoint);
    snprintf(address->port, sizeof address->port, "%.5s", colon + 1);
    address->socket_path[0] = '\0';
    update_label(address);
    return true;
}

void sen_redis_topology_clear(struct sen_redis_topology *topology)
{
    SSL_CTX_free(topology->server.tls);
    OPENSSL_cleanse(topology, sizeof *topology);
}
