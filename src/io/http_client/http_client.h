/* A non-blocking HTTP client on libcurl, for one request at a time. It uses no proxy. */
#ifndef SEN_IO_HTTP_CLIENT_HTTP_CLIENT_H
#define SEN_IO_HTTP_CLIENT_HTTP_CLIENT_H

#include "base/buffer.h"

#include <sentinel/task.h>

#include <curl/curl.h>

#define SEN_HTTP_CLIENT_MAX_HEADERS 2

/* Only `url`, `timeout_ms` and `max_body_size` are required. */
struct sen_http_client_request {
    const char *url;
    const char *method; /* default: POST if there is a `body`, and otherwise GET */
    const char *body;   /* a URL-encoded form, unless `headers` has a Content-Type */
    const char *headers[SEN_HTTP_CLIENT_MAX_HEADERS];       /* "Name: value" */
    const char *saved_headers[SEN_HTTP_CLIENT_MAX_HEADERS]; /* static strings, as "Name:" */
    const char *ca_file, *cert_file, *key_file;
    long timeout_ms;
    long connect_timeout_ms;
    size_t max_body_size; /* of the response */
    bool is_ipv4_only;
};

struct sen_http_client_response {
    CURLcode result; /* CURLE_WRITE_ERROR: `body.failed`, or the body exceeds max_body_size */
    char error_message[CURL_ERROR_SIZE]; /* unless CURLE_OK; may hold addresses and durations */
    bool was_sent;                       /* the request may have reached the server */
    long status;
    struct sen_buffer body;                              /* NUL-terminated */
    char saved_headers[SEN_HTTP_CLIENT_MAX_HEADERS][64]; /* the values, truncated; "" if absent */
};

/* Starts zeroed, and must not move after first use. The owner calls curl_global_init. */
struct sen_http_client {
    struct sen_http_client_response response; /* valid from completion to the next request */
    CURLM *multi;
    CURL *transfer; /* NULL unless a request is in progress */
    struct sen_http_client_request request;
    struct curl_slist *header_list;
    int sockets_plus_one[SEN_WAIT_MAX]; /* each open socket's descriptor + 1; 0 if unused */
    struct {
        int fd;
        int events; /* CURL_POLL_*; 0 if unused */
    } polled[SEN_WAIT_MAX];
};

/* Copies `request` and starts it. Returns false if memory ran out. */
bool sen_http_client_start(struct sen_http_client *client,
                           const struct sen_http_client_request *request);

/* Continues the request. Returns true once `response` is complete; otherwise adds to `wait`. */
bool sen_http_client_poll(struct sen_http_client *client, sen_wait_t *wait);

/* Cancels any request, frees the response, and leaves `client` zeroed. */
void sen_http_client_close(struct sen_http_client *client);

/* Replaces sen_http_client_close in a forked child: it writes nothing to inherited sockets. */
void sen_http_client_abandon(struct sen_http_client *client);

/* Appends `prefix`, then `value` percent-encoded, as in "&name=a%20b". */
void sen_http_append_escaped(struct sen_buffer *buffer, const char *prefix, const char *value);

#endif
