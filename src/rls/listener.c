/* Binding TCP and Unix sockets. */
#include "rls/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int report_failure(int fd, const char *name, const char *address_text, sen_error_t *error)
{
    sen_error_set(error, SEN_ERROR_IO, "cannot listen for %s on %s: %m", name, address_text);
    if (fd >= 0)
        close(fd);
    return -1;
}

static int bind_and_listen(const struct addrinfo *info, int fd)
{
    const int enabled = 1;
    const int disabled = 0;
    /* Accepted sockets inherit TCP_NODELAY. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &enabled, sizeof enabled);
    if (info->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &disabled, sizeof disabled);
    return bind(fd, info->ai_addr, info->ai_addrlen) == 0 ? listen(fd, SOMAXCONN) : -1;
}

int sen_rls_listen_tcp(sen_engine_t *engine, const char *name, struct rls_address address,
                       sen_error_t *error)
{
    char port[NI_MAXSERV];
    char address_text[NI_MAXHOST + NI_MAXSERV];
    (void)snprintf(port, sizeof port, "%d", address.port);
    (void)snprintf(address_text, sizeof address_text, "%s port %s", address.host, port);

    struct addrinfo *info;
    int status =
        getaddrinfo(address.host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &info);
    if (status != 0)
        return sen_error_set(error, SEN_ERROR_IO, "cannot listen for %s on %s: %s", name,
                             address_text, gai_strerror(status));
    int fd = open_socket(info->ai_family);
    if (fd < 0 || bind_and_listen(info, fd) != 0 ||
        getsockname(fd, info->ai_addr, &info->ai_addrlen) != 0) {
        fd = report_failure(fd, name, address_text, error);
    } else {
        getnameinfo(info->ai_addr, info->ai_addrlen, nullptr, 0, port, sizeof port, NI_NUMERICSERV);
        sen_log(engine, SEN_LOG_INFO, "%s on %s port %s", name, address.host, port);
    }
    freeaddrinfo(info);
    return fd;
}

static bool is_stale_socket(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    int fd = open_socket(AF_UNIX);
    if (fd < 0)
        return false;
    bool is_stale = connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
                    errno == ECONNREFUSED;
    close(fd);
    return is_stale;
}

int sen_rls_listen_unix(sen_engine_t *engine, const char *name, const char *path,
                        sen_error_t *error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return report_failure(-1, name, path, error);
    }
    memcpy(address.sun_path, path, strlen(path) + 1);
    if (is_stale_socket(&address))
        unlink(path);
    int fd = open_socket(AF_UNIX);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(fd, SOMAXCONN) != 0)
        return report_failure(fd, name, path, error);
    sen_log(engine, SEN_LOG_INFO, "%s on %s", name, path);
    return fd;
}
