/* Startup and shutdown code of the example servers. Any failure exits the program. */
#ifndef EXAMPLES_SERVING_H
#define EXAMPLES_SERVING_H

#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline uint16_t parse_port(const char *text)
{
    char *end;
    unsigned long port = strtoul(text, &end, 10);

    if (end == text || *end || port > UINT16_MAX)
        errx(2, "a port is a number from 0 to 65535, not \"%s\"", text);
    return (uint16_t)port;
}

static inline struct sockaddr_in make_loopback_address(uint16_t port)
{
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons(port),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

/* Blocks SIGINT and SIGTERM in this thread and its future threads, and returns them for sigwait. */
static inline sigset_t block_stop_signals(void)
{
    sigset_t stop_signals;

    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
    return stop_signals;
}

/* Returns a listening socket, and prints its address, because a `port` of 0 selects a free port. */
static inline int open_listener(uint16_t port)
{
    struct sockaddr_in address = make_loopback_address(port);
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        err(1, "cannot listen on port %u", port);
    printf("listening on 127.0.0.1:%u\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

#endif
