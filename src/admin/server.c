/* Listening on the admin port, and passing its requests to their handlers. */
#include "admin/server.h"

#include "admin/routes.h"
#include "admin/state.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_PORT_ATTEMPTS 1000

static int open_listening_socket(const struct in6_addr *address, int port)
{
    union sen_endpoint endpoint;
    socklen_t size = sen_endpoint_init(&endpoint, address, port);
    int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
                    bind(fd, &endpoint.any, size) != 0 || listen(fd, SEN_MAX_CONNECTIONS) != 0)) {
        int saved_errno = errno;
        close(fd);
        errno = saved_errno;
        return -1;
    }
    return fd;
}

int sen_server_listen(sen_admin_t *admin, int port, sen_error_t *error)
{
    const int first_port = port == 0                    ? SEN_ADMIN_DEFAULT_PORT
                           : port == SEN_ADMIN_ANY_PORT ? 0
                                                        : port;
    char host[INET6_ADDRSTRLEN];

    sen_address_format(&admin->address, host);
    for (int i = 0; i < (port == 0 ? MAX_PORT_ATTEMPTS : 1); i++) {
        admin->listen_fd = open_listening_socket(&admin->address, first_port + i);
        if (admin->listen_fd >= 0 || errno != EADDRINUSE)
            break;
    }
    if (admin->listen_fd < 0 ||
        (admin->port = sen_get_local_address(admin->listen_fd, &admin->address)) < 0)
        return sen_error_set(error, SEN_ERROR_IO, "cannot listen on %s port %d: %m", host,
                             first_port);

    const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&admin->address);
    const char *loopback = is_ipv4 ? "127.0.0.1" : "::1";
    (void)snprintf(admin->url, sizeof admin->url, is_ipv4 ? "http://%s:%d/" : "http://[%s]:%d/",
                   sen_address_is_wildcard(&admin->address) ? loopback : host, admin->port);
    return 0;
}

static void on_headers(void *admin, struct sen_http_exchange *exchange)
{
    sen_admin_request_t *request = sen_container_of(exchange, sen_admin_request_t, http);

    if (sen_accept_request_headers(admin, request) != 0)
        sen_request_finish(request, -1);
}

static void on_request(void *, struct sen_http_exchange *exchange)
{
    sen_admin_request_t *request = sen_container_of(exchange, sen_admin_request_t, http);

    if (sen_accept_request_body(request) != 0)
        sen_request_finish(request, -1);
    else if (request->route->edits_rules)
        sen_edit_queue_submit(&request->admin->edit_queue, request);
    else
        sen_request_finish(request, request->route->handle(request));
}

/* There is one thread, so any number of reading clients use at most one of the host's cores. */
int sen_server_start(sen_admin_t *admin, sen_error_t *error)
{
    admin->server_config = (struct sen_http_server_config){
        .on_headers = on_headers,
        .on_request = on_request,
        .user = admin,
        .exchange_size = sizeof(sen_admin_request_t),
        .max_connections = SEN_MAX_CONNECTIONS,
        .max_peer_connections = admin->access.on_loopback ? 0 : SEN_MAX_PEER_CONNECTIONS,
        .max_keep_alive_connections = SEN_MAX_KEEP_ALIVE_CONNECTIONS,
        .idle_timeout_s = SEN_IDLE_TIMEOUT_S,
    };
    admin->server = sen_http_server_start(admin->listen_fd, &admin->server_config);
    if (admin->server)
        return 0;
    admin->listen_fd = -1;
    return sen_error_set(error, SEN_ERROR_IO, "cannot start the HTTP server: %m");
}

void sen_server_stop(sen_admin_t *admin)
{
    sen_edit_queue_close(&admin->edit_queue);
    if (admin->server)
        sen_http_server_stop(admin->server);
    else if (admin->listen_fd >= 0)
        close(admin->listen_fd);
}
