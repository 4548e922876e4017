/*
 * One pipelined, authenticated connection to a Redis server. Only sen_redis_await_reply blocks.
 * hiredis only encodes commands and parses replies: its own sockets raise SIGPIPE, survive exec,
 * block on DNS, and have no TLS before version 1.0.
 *
 * Threads: one at a time.
 * Failure: after any failure, the connection can only be closed.
 */
#ifndef SEN_IO_REDIS_CONNECTION_H
#define SEN_IO_REDIS_CONNECTION_H

#include "io/redis/url.h"

#include <sentinel/task.h>

#include <hiredis/hiredis.h>

#include <string.h>

/*
 * Connects to a copy of `address`, with the host and port of `endpoint` unless that is empty. The
 * connection fails if a reply is pending and the server sends nothing for `timeout_ms`.
 */
struct sen_redis_connection *sen_redis_open_connection(const struct sen_redis_address *address,
                                                       const char *endpoint, int64_t timeout_ms,
                                                       sen_error_t *error);

/* Sends nothing, so a forked child may close its parent's connection. NULL is ignored. */
void sen_redis_close_connection(struct sen_redis_connection *connection);

/*
 * Queues a command. `format` is that of redisFormatCommand: each %s or %b is one argument. If
 * memory runs out, nothing more is sent, and the next sen_redis_poll_reply fails.
 */
void sen_redis_queue_command(struct sen_redis_connection *connection, const char *format, ...);

/*
 * Does the pending I/O, and sets `*reply` to the next reply (which may be an error reply) or
 * Pub/Sub message. Call it until it sets `*reply` to NULL, and then call sen_redis_add_wait.
 *
 * Ownership: the caller passes `*reply` to freeReplyObject.
 */
int sen_redis_poll_reply(struct sen_redis_connection *connection, redisReply **reply,
                         sen_error_t *error);

/* Adds the connection's descriptor and deadline to `wait`. */
void sen_redis_add_wait(const struct sen_redis_connection *connection, sen_wait_t *wait);

/* Blocks until the next reply arrives. Returns NULL on failure. */
redisReply *sen_redis_await_reply(struct sen_redis_connection *connection, sen_error_t *error);

/* After a failure, returns whether the login or the certificate was rejected. */
bool sen_redis_is_auth_failure(const struct sen_redis_connection *connection);

/* Returns whether `reply` is a Pub/Sub message and not the reply to a command. */
bool sen_redis_is_message(const redisReply *reply);

static inline bool sen_redis_has_error_prefix(const redisReply *reply, const char *prefix)
{
    return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, prefix, strlen(prefix)) == 0;
}

#endif
