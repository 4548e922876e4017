/* Validating and copying a Nacos source's configuration. */
#include "datasource/nacos/client.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.:"
#define SERVER_SEPARATORS ", \t\r\n"
#define OWNED_STRING_COUNT 7

int sen_nacos_check_name(const char *label, const char *name, size_t max_length, sen_error_t *error)
{
    if (name[0] && strlen(name) <= max_length && !name[strspn(name, NAME_CHARACTERS)])
        return 0;
    return sen_error_set(error, SEN_ERROR_INVALID,
                         "Nacos %s \"%.300s\": must be 1 to %zu letters, digits or any of _-.:",
                         label, name, max_length);
}

static const char **get_owned_string(sen_nacos_config_t *config, size_t index)
{
    const char **strings[OWNED_STRING_COUNT] = {
        &config->namespace_id, &config->group,     &config->username, &config->password,
        &config->ca_file,      &config->cert_file, &config->key_file,
    };
    return strings[index];
}

/* The error message omits the address, which may contain a password by mistake. */
static int add_server(struct sen_nacos_client *client, const char *text, size_t length,
                      sen_error_t *error)
{
    char address[512];
    char *url;

    snprintf(address, sizeof address, "%.*s", (int)length, text);
    const char *host = strstr(address, "://") ? strstr(address, "://") + 3 : address;
    const bool has_scheme = host != address;
    if (length >= sizeof address || strpbrk(address, "@?#") || !host[0] || host[0] == '/' ||
        (has_scheme && strncmp(address, "http://", 7) != 0 && strncmp(address, "https://", 8) != 0))
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "Nacos server %zu: must be host[:port] or an http or https URL, with "
                             "no user, password or query",
                             client->server_count + 1);

    const char *path = host + strcspn(host, "/");
    const char *after_ipv6 = host[0] == '[' ? host + strcspn(host, "]") : host;
    const bool has_port = after_ipv6 + strcspn(after_ipv6, ":/") < path;
    const size_t path_length = strlen(path) - (address[length - 1] == '/');
    if (asprintf(&url, "%s%.*s%s%.*s%s", has_scheme ? "" : "http://", (int)(path - address),
                 address, has_scheme || has_port ? "" : ":8848", (int)path_length, path,
                 path[0] ? "" : "/nacos") < 0)
        return sen_set_out_of_memory(error);
    client->servers[client->server_count++] = url;
    return 0;
}

static int add_servers(struct sen_nacos_client *client, const char *list, sen_error_t *error)
{
    for (const char *cursor = list ? list : ""; *(cursor += strspn(cursor, SERVER_SEPARATORS));) {
        const size_t length = strcspn(cursor, SERVER_SEPARATORS);
        if (client->server_count == SEN_NACOS_SERVER_MAX)
            return sen_error_set(error, SEN_ERROR_LIMIT, "Nacos: more than %d servers",
                                 SEN_NACOS_SERVER_MAX);
        if (add_server(client, cursor, length, error) != 0)
            return -1;
        cursor += length;
    }
    if (client->server_count == 0)
        return sen_error_set(error, SEN_ERROR_INVALID, "Nacos: no server is given");
    return 0;
}

int sen_nacos_client_init(struct sen_nacos_client *client, const sen_nacos_config_t *config,
                          sen_error_t *error)
{
    sen_nacos_config_t effective = *config;

    /* Omitting the public namespace is the only way to select it that every version accepts. */
    if (!config->namespace_id || strcmp(config->namespace_id, "public") == 0)
        effective.namespace_id = "";
    effective.group = config->group ? config->group : "SENTINEL_GROUP";
    effective.username = config->username && config->username[0] ? config->username : nullptr;
    effective.password = config->password ? config->password : "";

    client->config.timeout_ms = config->timeout_ms ? config->timeout_ms : 3000;
    client->config.poll_ms = config->poll_ms ? config->poll_ms : 2000;
    client->config.unguarded_writes = config->unguarded_writes;
    for (size_t i = 0; i < OWNED_STRING_COUNT; i++) {
        const char *string = *get_owned_string(&effective, i);
        if (string && !(*get_owned_string(&client->config, i) = strdup(string)))
            return sen_set_out_of_memory(error);
    }

    if (sen_nacos_check_name("group", effective.group, 128, error) != 0 ||
        (effective.namespace_id[0] &&
         sen_nacos_check_name("namespace", effective.namespace_id, 64, error) != 0))
        return -1;
    return add_servers(client, config->servers, error);
}

static void free_secret(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    free(secret);
}

void sen_nacos_client_drop_token(struct sen_nacos_client *client)
{
    free_secret(client->authorization);
    client->authorization = nullptr;
}

void sen_nacos_client_destroy(struct sen_nacos_client *client)
{
    sen_nacos_client_drop_token(client);
    for (size_t i = 0; i < OWNED_STRING_COUNT; i++)
        free_secret((char *)*get_owned_string(&client->config, i));
    for (size_t i = 0; i < client->server_count; i++)
        free(client->servers[i]);
}
