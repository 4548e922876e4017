/* A service with an admin port on loopback and a manual clock, and a client for that port. */
#ifndef TESTS_ADMIN_SERVICE_H
#define TESTS_ADMIN_SERVICE_H

#include "support/files.h"
#include "support/http.h"
#include "support/test.h"

#include <jansson.h>
#include <sentinel/admin.h>
#include <sentinel/sentinel.h>
#include <sentinel/source.h>

#define TOKEN "s3cret"
#define AUTHORIZED "Authorization: Bearer " TOKEN "\r\n"
#define DASHBOARD_AGENT "User-Agent: Apache-HttpAsyncClient/4.1.3\r\n"

extern struct admin_fixture {
    sen_engine_t *engine;
    sen_admin_t *admin;
    struct temp_directory directory;
    char rule_path[96];
    _Atomic uint64_t now_ns;
    const char *peer; /* the client's source address; default 127.0.0.1 */
} service;

/* Starts the service on a writable file of YAML `rules`. Only end_second samples its traffic. */
void start_service_with(const char *rules, sen_admin_config_t config);

/* Starts the service with TOKEN, and with 127.0.0.1 as the dashboard's address. */
void start_service(const char *rules);

/* Stops the service and starts it again on the same file. */
void restart_service(void);

/* A cmocka teardown. */
int stop_service(void **state);
#define SERVICE_TEST(test) cmocka_unit_test_teardown(test, stop_service)

/* Loads YAML `rules` as the read-only source "built-in". */
void load_read_only(const char *rules);

/* An in-memory store, which is read only when it is added and before each write. */
extern struct admin_test_store {
    const char *_Atomic text; /* JSON */
    _Atomic bool full;        /* writes fail */
    void (*_Atomic before_write)(void);
} store;

/* Adds `store` as the writable source "store". */
void add_store(sen_kind_t kind, const char *rules);

/* Makes `count` calls that exit at once, and returns how many passed. */
int make_calls(const char *resource, int count, const sen_call_t *options);

/* Samples one second, and returns its start in milliseconds since the epoch. */
int64_t end_second(void);

/* Returns whether a message to the log callback has contained `substring`. */
bool was_logged(const char *substring);

/* The reply to the last request. */
extern struct http_response reply;

int connect_to_port(void);

/* Sends any bytes, and reads until the server closes the connection. Returns the status, or 0. */
int send_raw_request(const char *request, size_t size);

/* The arguments are those of format_http_request. Returns the status, or 0. */
int send_request(const char *method_and_path, const char *headers, const char *body);

/* Sends a request with the token. In `body`, ' is replaced by ". */
int send_authorized(const char *method_and_path, const char *body);

/* Returns the reply's JSON value at a path such as "rules.0.count", or NULL. "" is the root. */
json_t *get_reply_value(const char *path);

/* In `expected_json`, ' is replaced by ". */
void assert_reply(const char *path, const char *expected_json);

/* Formats into one of eight buffers, which are reused in rotation. */
const char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
