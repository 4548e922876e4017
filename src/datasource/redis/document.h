/*
 * Selecting a Redis source's document: the key's value or, as in Java Sentinel, a document that was
 * published after the key last changed.
 */
#ifndef SEN_DATASOURCE_REDIS_DOCUMENT_H
#define SEN_DATASOURCE_REDIS_DOCUMENT_H

#include <sentinel/source.h>

#include <hiredis/hiredis.h>

/* Starts zeroed, except for `format` and `kind`. It owns its replies, which may be NULL. */
struct sen_redis_document {
    sen_format_t format;
    sen_kind_t kind;
    redisReply *value;            /* the last reply to GET: a string or nil */
    redisReply *pending_message;  /* the newest message, until it is evaluated */
    redisReply *previous_message; /* the one before it, unless that was evaluated */
    redisReply *active_message;   /* the message that overrides `value` */
};

/* Returns whether a reply to GET equals the last one. */
bool sen_redis_document_has_value(const struct sen_redis_document *document,
                                  const redisReply *value);

/* Takes ownership of a message from the channel. */
void sen_redis_document_add_message(struct sen_redis_document *document, redisReply *message);
void sen_redis_document_drop_pending(struct sen_redis_document *document);

/* Takes ownership of a reply to GET, and delivers the document. `is_caught_up` means that the GET
 * was sent after every message so far had been confirmed by a subscription reply. */
void sen_redis_document_deliver(struct sen_redis_document *document, redisReply *value,
                                bool is_caught_up, sen_source_t *source);

/* Frees every reply, so that the next value counts as a change. */
void sen_redis_document_reset(struct sen_redis_document *document);

#endif
