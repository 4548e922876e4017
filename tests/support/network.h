/* TCP ports and sockets on 127.0.0.1. All sockets are close-on-exec. */
#ifndef TESTS_SUPPORT_NETWORK_H
#define TESTS_SUPPORT_NETWORK_H

/*
 * Returns an unused port. A socket stays bound to it, without listening, until the process exits,
 * so the kernel gives it to no other test. A server that sets SO_REUSEADDR can listen on it.
 */
int reserve_port(void);

/* Returns a socket with SO_REUSEADDR that is bound to `port`, or fails the test. */
int bind_loopback(int port);

/* Returns a connected socket, or -1. */
int connect_loopback(int port);

bool is_port_listening(int port);

/* Returns the port of a URL such as "http://127.0.0.1:8719/", or fails the test. */
int parse_url_port(const char *url);

#endif
