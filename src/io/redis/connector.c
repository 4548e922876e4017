/* Resolving a Redis server's host name and connecting a socket to it, without blocking. */
#include "io/redis/connector.h"

#include "io/thread.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

/* getaddrinfo() cannot be polled or cancelled, so each lookup of a name runs on its own thread. */
struct sen_host_lookup {
    atomic_int reference_count; /* the connector, and the thread while it runs */
    atomic_bool is_done;        /* publishes `status` and `addresses` */
    int done_fd;
    int status;
    struct addrinfo *addresses;
    char host[256];
    char port[6];
};

static void unref_lookup(struct sen_host_lookup *lookup)
{
    if (!lookup || atomic_fetch_sub(&lookup->reference_count, 1) > 1)
        return;
    if (lookup->addresses)
        freeaddrinfo(lookup->addresses);
    if (lookup->done_fd >= 0)
        close(lookup->done_fd);
    free(lookup);
}

static void resolve_host(struct sen_host_lookup *lookup, int flags)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags };
    lookup->status = getaddrinfo(lookup->host, lookup->port, &hints, &lookup->addresses);
}

static void *run_lookup_thread(void *argument)
{
    struct sen_host_lookup *lookup = argument;

    resolve_host(lookup, 0);
    atomic_store(&lookup->is_done, true);
    eventfd_write(lookup->done_fd, 1);
    unref_lookup(lookup);
    return nullptr;
}

/* Returns 0 or an errno value. A numeric host is resolved at once, without a thread. */
static int start_lookup(struct sen_redis_connector *connector,
                        const struct sen_redis_address *address)
{
    struct sen_host_lookup *lookup = connector->lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return ENOMEM;
    lookup->reference_count = 1;
    lookup->done_fd = -1;
    memcpy(lookup->host, address->host, sizeof lookup->host);
    memcpy(lookup->port, address->port, sizeof lookup->port);

    resolve_host(lookup, AI_NUMERICHOST);
    lookup->is_done = lookup->status == 0;
    if (lookup->is_done)
        return 0;
    lookup->done_fd = eventfd(0, EFD_CLOEXEC);
    if (lookup->done_fd < 0)
        return errno;

    pthread_t thread;
    lookup->reference_count = 2;
    if (!sen_start_thread(&thread, run_lookup_thread, lookup)) {
        lookup->reference_count = 1;
        return errno;
    }
    pthread_detach(thread);
    return 0;
}

/* Returns 0 if the socket is connected or connecting, or else an errno value. */
static int start_connect(struct sen_redis_connector *connector, const struct sockaddr *peer,
                         socklen_t size)
{
    connector->fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connector->fd < 0)
        return errno;
    if (peer->sa_family != AF_UNIX)
        setsockopt(connector->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    connector->is_connected = connect(connector->fd, peer, size) == 0;
    return connector->is_connected || errno == EINPROGRESS ? 0 : errno;
}

/* Returns 0 if the socket is connected or still connecting, or else an errno value. */
static int poll_connect(struct sen_redis_connector *connector)
{
    int error_number = 0;

    if (poll(&(struct pollfd){ .fd = connector->fd, .events = POLLOUT }, 1, 0) <= 0)
        return 0;
    getsockopt(connector->fd, SOL_SOCKET, SO_ERROR, &error_number, &(socklen_t){ sizeof(int) });
    connector->is_connected = error_number == 0;
    return error_number;
}

/* Tries the host's addresses in order. Returns 0, or the errno value of the last one. */
static int connect_to_candidates(struct sen_redis_connector *connector)
{
    int error_number = EDESTADDRREQ;

    if (!connector->candidate)
        connector->candidate = connector->lookup->addresses;
    for (const struct addrinfo *peer; (peer = connector->candidate);) {
        error_number = connector->fd < 0 ? start_connect(connector, peer->ai_addr, peer->ai_addrlen)
                                         : poll_connect(connector);
        if (error_number == 0)
            break;
        if (connector->fd >= 0)
            close(connector->fd);
        connector->fd = -1;
        connector->candidate = peer->ai_next;
    }
    return error_number;
}

int sen_redis_connector_advance(struct sen_redis_connector *connector,
                                const struct sen_redis_address *address, sen_error_t *error)
{
    int error_number = 0;

    if (connector->is_connected)
        return 0;
    if (address->socket_path[0]) {
        struct sockaddr_un peer = { .sun_family = AF_UNIX };
        memcpy(peer.sun_path, address->socket_path, sizeof peer.sun_path);
        error_number = start_connect(connector, (struct sockaddr *)&peer, sizeof peer);
    } else if (!connector->lookup) {
        error_number = start_lookup(connector, address);
    }
    if (connector->lookup && atomic_load(&connector->lookup->is_done)) {
        if (connector->lookup->status != 0)
            return sen_error_set(error, SEN_ERROR_IO, "%s: cannot resolve the host: %s",
                                 address->label, gai_strerror(connector->lookup->status));
        error_number = connect_to_candidates(connector);
    }
    if (error_number == 0)
        return 0;
    errno = error_number;
    return sen_error_set(error, SEN_ERROR_IO, "%s: cannot connect: %m", address->label);
}

void sen_redis_connector_add_wait(const struct sen_redis_connector *connector, sen_wait_t *wait)
{
    if (connector->fd >= 0)
        sen_wait_for_fd(wait, connector->fd, false, true);
    else if (connector->lookup && connector->lookup->done_fd >= 0)
        sen_wait_for_fd(wait, connector->lookup->done_fd, true, false);
    else
        sen_wait_at_most(wait, 0);
}

void sen_redis_connector_close(struct sen_redis_connector *connector)
{
    if (connector->fd >= 0)
        close(connector->fd);
    unref_lookup(connector->lookup);
}
