/* An HTTP/1 server on libmicrohttpd. It buffers each request's body and each response in full. */
#ifndef SEN_IO_HTTP_SERVER_SERVER_H
#define SEN_IO_HTTP_SERVER_SERVER_H

#include "base/arena.h"
#include "base/buffer.h"

#include <sys/socket.h>

#define SEN_HTTP_MAX_RESPONSE_HEADERS 6
#define SEN_HTTP_MAX_PARAMETERS 32

/* A request and its response. It starts zeroed, and is freed once the response is sent. */
struct sen_http_exchange {
    struct MHD_Connection *connection;
    struct sen_arena arena; /* holds `body`; handlers may allocate from it too */
    const char *method;
    const char *path; /* percent-decoded, without the query */
    const struct sockaddr *peer;
    sen_arg_t body; /* followed by a NUL; `data` is NULL if there is no body */
    size_t body_capacity;
    size_t max_body_size; /* from the config; on_headers may change it */
    bool body_discarded;  /* it exceeded max_body_size, or arena.out_of_memory is set */
    bool is_suspended;

    /* The handler sets these. The strings must outlive the exchange. */
    unsigned status;
    const char *content_type;
    struct sen_buffer response; /* the server frees `data`; `failed` closes the connection */
    struct {
        const char *name; /* NULL: this element is unused */
        const char *value;
    } headers[SEN_HTTP_MAX_RESPONSE_HEADERS];
};

/* The server references its config, which must outlive it. */
struct sen_http_server_config {
    /* Optional. Runs before the body is read; setting `status` responds without reading it. */
    void (*on_headers)(void *user, struct sen_http_exchange *exchange);
    /* Runs after the body is read. Sets the response, or calls sen_http_suspend_exchange. */
    void (*on_request)(void *user, struct sen_http_exchange *exchange);
    void *user;
    size_t exchange_size; /* of the caller's struct that starts with the exchange; 0 if none */
    size_t max_body_size;
    struct sen_arena_budget *budget; /* caps the arenas of all exchanges; may be NULL */

    bool thread_per_connection; /* so that on_request may block. Otherwise one thread serves all */
    unsigned max_connections;
    unsigned max_peer_connections; /* from one address; 0: no limit */
    unsigned idle_timeout_s;
    /* Connections beyond this many get a short timeout and close after one response, so that idle
     * clients cannot occupy all of max_connections. 0: no limit. Needs the single thread. */
    unsigned max_keep_alive_connections;
};

struct sen_http_server;

/*
 * Serves on threads that block all signals. Takes ownership of `listen_fd`, even on failure, when
 * it returns NULL with errno set.
 */
struct sen_http_server *sen_http_server_start(int listen_fd,
                                              const struct sen_http_server_config *config);

/* Closes all sockets and joins the threads. No exchange may be suspended. NULL is ignored. */
void sen_http_server_stop(struct sen_http_server *server);

/* Returns the value of a request header, or NULL. */
const char *sen_http_get_header(const struct sen_http_exchange *exchange, const char *name);

/* Returns the descriptor of the exchange's connection. */
int sen_http_get_socket(const struct sen_http_exchange *exchange);

/* Names and values are decoded, followed by a NUL, and valid as long as the exchange. */
struct sen_http_parameters {
    size_t count; /* may exceed the length of `items`, which holds only the first ones */
    struct sen_http_parameter {
        sen_arg_t name;
        sen_arg_t value;
    } items[SEN_HTTP_MAX_PARAMETERS];
};

/* Adds the parameters of the query, then those of `form`. Returns false if memory ran out. */
bool sen_http_parse_parameters(struct sen_http_exchange *exchange, sen_arg_t form,
                               struct sen_http_parameters *parameters);

/* Defers the response until any thread has set it and resumes. Needs the single thread. */
void sen_http_suspend_exchange(struct sen_http_exchange *exchange);
void sen_http_resume_exchange(struct sen_http_exchange *exchange);

#endif
