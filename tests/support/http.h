/* An HTTP/1.1 client that makes one request per connection. Any thread may use it. */
#ifndef TESTS_SUPPORT_HTTP_H
#define TESTS_SUPPORT_HTTP_H

#include <stddef.h>

/* Both strings are NUL-terminated. They are empty, and `status` is 0, if no response arrived. */
struct http_response {
    int status;
    char *headers;    /* the status line and the header lines, each with its CRLF */
    const char *body; /* as received: a chunked body is not decoded */
    size_t body_size;
};

/* Sends the request that format_http_request builds to `port` of 127.0.0.1. */
struct http_response send_http_request(int port, const char *method_and_path, const char *headers,
                                       const char *body);

/*
 * Returns a request for the caller to free. `method_and_path` is such as "GET /version". Each line
 * of `headers` ends in CRLF; unless the first is a Host header, one is added for 127.0.0.1 and
 * `port`. `headers` and `body` may be NULL.
 */
char *format_http_request(int port, const char *method_and_path, const char *headers,
                          const char *body);

/* Sends any `size` bytes on the socket `fd`, reads until the server closes it, and closes `fd`. */
struct http_response send_raw_http_request(int fd, const char *request, size_t size);

/* Returns the value of the header `name`, which ends at the next CR, or NULL if it is absent. */
const char *find_http_header(const struct http_response *response, const char *name);

/* Zeroes `response`, which may already be zeroed. */
void free_http_response(struct http_response *response);

#endif
