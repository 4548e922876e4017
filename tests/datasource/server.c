/* Helpers for tests of sources that run a server on loopback. */
#include "server.h"

#include <fcntl.h>

void create_certificate(void)
{
    run_shell_command(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        " -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem");
}

int count_inheritable_sockets(void)
{
    int count = 0;
    for (int fd = 3; fd < 256; fd++) {
        int family = 0;
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof family });
        count += family == AF_INET && !(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    }
    return count;
}
