/* TCP ports and sockets on 127.0.0.1. */
#include "support/network.h"

#include "support/failure.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

static struct sockaddr_in make_loopback_address(int port)
{
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons((uint16_t)port),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static int create_socket(void)
{
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require_success(fd >= 0);
    return fd;
}

int bind_loopback(int port)
{
    const struct sockaddr_in address = make_loopback_address(port);
    const int fd = create_socket();
    const int enabled = 1;

    require_success(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled) == 0);
    require_success(bind(fd, (const struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

int reserve_port(void)
{
    struct sockaddr_in address = { 0 };
    socklen_t size = sizeof address;

    require_success(getsockname(bind_loopback(0), (struct sockaddr *)&address, &size) == 0);
    return ntohs(address.sin_port);
}

int connect_loopback(int port)
{
    const struct sockaddr_in address = make_loopback_address(port);
    const int fd = create_socket();

    if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

bool is_port_listening(int port)
{
    const int fd = connect_loopback(port);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

int parse_url_port(const char *url)
{
    const char *colon = strrchr(url, ':');
    const long port = colon ? strtol(colon + 1, nullptr, 10) : 0;

    if (port <= 0)
        fail_test("no port in the URL \"%s\"", url);
    return (int)port;
}
