/* The HTTP/1 ports: the admin port, and envoyproxy/ratelimit's HTTP, debug and metrics ports. */
#ifndef SEN_RLS_SERVICE_HTTP_PORTS_H
#define SEN_RLS_SERVICE_HTTP_PORTS_H

#include "io/http_server/server.h"
#include "rls/service/endpoints.h"

enum { RLS_HTTP_PORT_COUNT = 3 };

struct rls_http_ports {
    struct sen_http_server_config configs[RLS_HTTP_PORT_COUNT];
    struct sen_http_server *servers[RLS_HTTP_PORT_COUNT];
    sen_admin_t *admin;
    struct rls_admin_command {
        struct rls_service *service;
        const struct rls_endpoint *endpoint;
    } commands[RLS_ENDPOINT_COUNT];
};

/* Opens the ports that the settings enable. `ports` starts zeroed. Close it even on failure. */
int sen_rls_open_http_ports(struct rls_http_ports *ports, struct rls_service *service,
                            sen_error_t *error);
void sen_rls_close_http_ports(struct rls_http_ports *ports);

#endif
