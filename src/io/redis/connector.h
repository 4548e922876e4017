/* Resolving a Redis server's host name and connecting a socket to it, without blocking. */
#ifndef SEN_IO_REDIS_CONNECTOR_H
#define SEN_IO_REDIS_CONNECTOR_H

#include "io/redis/url.h"

#include <sentinel/task.h>

/* Starts zeroed, except that `fd` is -1. */
struct sen_redis_connector {
    int fd; /* non-blocking and close-on-exec */
    bool is_connected;
    struct sen_host_lookup *lookup;
    const struct addrinfo *candidate; /* the address that `fd` is connecting to */
};

/* Continues until `is_connected` is set or the next step would block. Returns -1 on failure. */
int sen_redis_connector_advance(struct sen_redis_connector *connector,
                                const struct sen_redis_address *address, sen_error_t *error);

/* Adds to `wait` the event that the next step needs. Call it only if `is_connected` is false. */
void sen_redis_connector_add_wait(const struct sen_redis_connector *connector, sen_wait_t *wait);

/* Closes the socket, and abandons a lookup in progress. */
void sen_redis_connector_close(struct sen_redis_connector *connector);

#endif
