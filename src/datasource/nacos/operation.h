/* One operation of Nacos's HTTP API, including any login, API fallback and failover. */
#ifndef SEN_DATASOURCE_NACOS_OPERATION_H
#define SEN_DATASOURCE_NACOS_OPERATION_H

#include "datasource/nacos/client.h"
#include "io/http_client/http_client.h"

#include <jansson.h>

enum sen_nacos_request_type {
    SEN_NACOS_GET,
    SEN_NACOS_LISTEN, /* completes at once, without changes, if the server lacks the v1 API */
    SEN_NACOS_PUBLISH,
    SEN_NACOS_VERSION,
    SEN_NACOS_LOGIN /* a request that precedes the operation's own */
};

enum sen_nacos_progress { SEN_NACOS_DONE, SEN_NACOS_FAILED, SEN_NACOS_PENDING };

/* The caller sets the first group of fields, which are borrowed, and zeroes the others. */
struct sen_nacos_operation {
    struct sen_nacos_client *client;
    struct sen_http_client *http;
    enum sen_nacos_request_type type;
    const char *data_id;
    const char *payload;  /* LISTEN: the encoded entries. PUBLISH: the document */
    const char *base_md5; /* PUBLISH: "" if no document exists; NULL skips the comparison */
    bool is_yaml;         /* an input of PUBLISH, and a result of GET */

    /* The result, valid until sen_nacos_clear_result. GET: the document, or NULL. LISTEN: the
     * encoded entries that have changed. VERSION: the version, or NULL from Nacos 3.0 on. */
    const char *text;
    size_t length;
    char md5[33];

    /* The request in progress. */
    enum sen_nacos_request_type request_type;
    const char *server;
    size_t server_index;
    bool is_v3;
    json_t *reply;

    bool has_logged_in; /* on the current server, during this operation */
    size_t failed_server_count;
};

/* Starts or continues `operation`. Adds to `wait` if it returns SEN_NACOS_PENDING. */
enum sen_nacos_progress sen_nacos_poll_operation(struct sen_nacos_operation *operation,
                                                 sen_wait_t *wait, sen_error_t *error);

/* Blocks until `operation` completes. Returns 0 or -1. */
int sen_nacos_run_operation(struct sen_nacos_operation *operation, sen_error_t *error);

void sen_nacos_clear_result(struct sen_nacos_operation *operation);

#endif
