/* The state for one Nacos cluster: configuration, current server, API version and access token. */
#ifndef SEN_DATASOURCE_NACOS_CLIENT_H
#define SEN_DATASOURCE_NACOS_CLIENT_H

#include <sentinel/nacos.h>

struct sen_nacos_client {
    sen_nacos_config_t config;           /* a deep copy, with defaults; `namespace_id` may be "" */
    char *servers[SEN_NACOS_SERVER_MAX]; /* base URLs, with no trailing slash */
    size_t server_count;
    size_t server_index;
    bool is_v3;          /* the current server lacks the v1 API */
    char *authorization; /* the header with the access token, or NULL */
    int64_t renew_at_ms; /* when to log in again */
};

/* `client` starts zeroed. Call sen_nacos_client_destroy after a failure too. */
int sen_nacos_client_init(struct sen_nacos_client *client, const sen_nacos_config_t *config,
                          sen_error_t *error);
void sen_nacos_client_destroy(struct sen_nacos_client *client);
void sen_nacos_client_drop_token(struct sen_nacos_client *client);

/* Checks `name` against Nacos's naming rule, which also makes it safe in a URL or a form. */
int sen_nacos_check_name(const char *label, const char *name, size_t max_length,
                         sen_error_t *error);

#endif
