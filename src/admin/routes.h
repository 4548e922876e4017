/* Routing and authorizing requests. Nothing here depends on the listening socket. */
#ifndef SEN_ADMIN_ROUTES_H
#define SEN_ADMIN_ROUTES_H

#include "admin/request.h"

#define SEN_REST_PREFIX "/api/v1/"
#define SEN_MAX_BODY_SIZE ((size_t)16 << 20)
#define SEN_MAX_READ_BODY_SIZE ((size_t)64 << 10) /* for routes that may need no token */

/* The built-in routes. The last has a NULL path. */
extern const struct sen_http_route sen_admin_routes[];

/* A command from sen_admin_add_command. It is freed by sen_admin_stop. */
struct sen_custom_command {
    struct sen_http_route route;
    void (*run)(void *user, sen_admin_request_t *request);
    void *user;
    struct sen_custom_command *next;
    char strings[];
};

/*
 * The steps of a request, before and after its body is read. The first finds the route, checks
 * access and sets the body limit; the second decodes the parameters. If both succeed, the caller
 * runs request->route->handle. It calls sen_request_finish in every case.
 */
int sen_accept_request_headers(sen_admin_t *admin, sen_admin_request_t *request);
int sen_accept_request_body(sen_admin_request_t *request);

#endif
