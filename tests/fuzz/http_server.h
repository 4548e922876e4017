/* A fake libmicrohttpd, through which a request reaches the admin's code without a socket. */
#ifndef TESTS_FUZZ_HTTP_SERVER_H
#define TESTS_FUZZ_HTTP_SERVER_H

#include <stddef.h>

struct fake_response {
    unsigned status;
    char *content_type; /* the caller frees this and `body` */
    char *body;
    size_t size;
};

/*
 * Serves a request line, headers, a blank line and a body, and modifies `request`. The header Peer
 * sets the client's IPv4 address, which is 127.0.0.1 by default.
 */
struct fake_response serve_request(char *request);

#endif
