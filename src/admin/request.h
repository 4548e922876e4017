/* One request to the admin: its route, its parameters, and setting its reply. */
#ifndef SEN_ADMIN_REQUEST_H
#define SEN_ADMIN_REQUEST_H

#include "admin/address.h"
#include "admin/json.h"
#include "io/http_server/server.h"

#include <sentinel/admin.h>
#include <sentinel/rules.h>

#define SEN_MAX_BODY_VALUES 1000000
#define SEN_CONTENT_JSON "application/json"
#define SEN_CONTENT_TEXT "text/plain; charset=utf-8"

/*
 * Returns 0 after setting the reply, or -1 after calling sen_reject or filling in request->error.
 * Every function that takes a request reports failure in this way, by returning -1 or NULL.
 */
typedef int sen_handler_t(sen_admin_request_t *request);

enum sen_permission {
    SEN_PERMISSION_NONE, /* the console's static files, which contain no data */
    SEN_PERMISSION_METRICS,
    SEN_PERMISSION_READ,
    SEN_PERMISSION_WRITE
};

struct sen_http_route {
    const char *method; /* NULL for a command, which accepts GET and POST */
    const char *path;   /* {key} matches the rest of the path; any other {name}, one segment */
    sen_handler_t *handle;
    enum sen_permission permission;
    bool for_dashboard;      /* the dashboard may call it without the token */
    const char *description; /* of a command, for /api */
    bool edits_rules;        /* it may block on a store, so it runs on the edit queue's thread */
};

struct sen_admin_request {
    struct sen_http_exchange http;
    sen_admin_t *admin;
    sen_engine_t *engine;
    const struct sen_http_route *route;
    sen_admin_request_t *next; /* in the edit queue */
    struct in6_addr peer;
    const char *path_arguments[2]; /* where the route's {placeholders} start in the path */
    bool is_rest;                  /* errors are sent as JSON */
    bool has_token;
    struct sen_http_parameters parameters;

    /* sen_request_finish frees these, without waiting for the client to read the reply. */
    struct sen_arena scratch;
    struct sen_adopted_object *adopted_objects;
    json_t *json_body;

    sen_error_t error;
    uint64_t revision; /* sent as the ETag, unless it is 0 */
    char etag[24];
    char content_type[128];
};

/*
 * Each returns its argument, which sen_request_finish frees, or NULL if memory ran out. A NULL
 * `value` is a failed allocation; with NULL `rules`, request->error must be filled in already.
 */
json_t *sen_request_adopt_json(sen_admin_request_t *request, json_t *value);
const sen_rules_t *sen_request_adopt_rules(sen_admin_request_t *request, sen_rules_t *rules);

/* Allocates an uninitialized array in request->scratch. Returns NULL if memory ran out. */
void *sen_request_alloc(sen_admin_request_t *request, size_t count, size_t element_size);

/* Decodes the query and, for a command, the form in the body. */
int sen_request_parse_parameters(sen_admin_request_t *request);

/* Reads a non-negative integer. Leaves `value` unchanged if the parameter is absent. */
int sen_request_get_integer(sen_admin_request_t *request, const char *name, int64_t *value);

/* Returns false unless `text` is a non-negative decimal integer. */
bool sen_parse_integer(const char *text, int64_t *value);

/* Parses NUL-terminated `text` into request->json_body. Error messages call it `name`. */
int sen_request_parse_json(sen_admin_request_t *request, const char *name, sen_arg_t text);
int sen_request_parse_body(sen_admin_request_t *request);

/* Logs a change that the request made, with the peer's address. */
void sen_request_log_change(const sen_admin_request_t *request, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Starts a reply with status 200, and returns the buffer for its body. */
struct sen_buffer *sen_reply_begin(sen_admin_request_t *request, const char *content_type);

/* Each sets a reply with status 200, and returns 0. The second takes ownership of `value`. */
int sen_reply_text(sen_admin_request_t *request, const char *text);
int sen_reply_json(sen_admin_request_t *request, json_t *value);

/* Sets an error reply and returns -1. `field` names the invalid parameter or field, or is NULL. */
int sen_reject(sen_admin_request_t *request, unsigned status, const char *field, const char *format,
               ...) __attribute__((format(printf, 4, 5)));

/* Completes the reply, given the handler's `result`. Call it once, before the reply is sent. */
void sen_request_finish(sen_admin_request_t *request, int result);

#endif
