/* A client for the REST API of a running service. */
#ifndef SEN_CLI_REMOTE_CLIENT_H
#define SEN_CLI_REMOTE_CLIENT_H

#include "base/buffer.h"
#include "cli/command.h"

#include <jansson.h>

struct sen_rest_client {
    const char *url;
    const char *token; /* may be NULL */
};

/* The options of every command that calls a service, and their help text. */
#define SEN_REST_OPTIONS                                                                           \
    { "url", required_argument, nullptr, 'u' }, { "token", required_argument, nullptr, 't' }
#define SEN_REST_HELP                                                                              \
    "  --url URL      The admin port. Default: $SENTINEL_ADMIN_URL, or http://127.0.0.1:8719\n"    \
    "  --token TOKEN  Default: $SENTINEL_ADMIN_TOKEN, which other users cannot see\n"

/* As sen_cli_next_option, but stores SEN_REST_OPTIONS in `client`, which starts zeroed. */
int sen_rest_next_option(struct sen_rest_client *client, const struct sen_cli_command *command,
                         int argc, char **argv, const struct option *options);

struct sen_rest_request {
    const char *method;
    const char *path; /* after /api/v1/ */
    struct {
        const char *name, *value; /* omitted if `value` is NULL */
    } query[3];
    const char *body; /* JSON, or NULL */
};

/* Returns the response, for json_decref, or prints an error and returns NULL. */
json_t *sen_rest_send_request(const struct sen_rest_client *client,
                              const struct sen_rest_request *request);

/* Returns the HTTP status and sets `response`, or returns 0 and sets `error_message`. */
long sen_rest_transfer(const struct sen_rest_request *request, const char *url,
                       const char *authorization, struct sen_buffer *response,
                       const char **error_message);

#endif
