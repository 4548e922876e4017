/* Selecting between a key's value and the last message on its channel. */
#include "datasource/redis/document.h"

#include <string.h>

static void replace_reply(redisReply **field, redisReply *reply)
{
    freeReplyObject(*field);
    *field = reply;
}

static const redisReply *get_payload(const redisReply *message)
{
    return message->element[2];
}

/* `a` may be NULL. */
static bool are_replies_equal(const redisReply *a, const redisReply *b)
{
    return a && a->type == b->type && a->len == b->len &&
           (b->len == 0 || memcmp(a->str, b->str, (size_t)b->len) == 0);
}

bool sen_redis_document_has_value(const struct sen_redis_document *document,
                                  const redisReply *value)
{
    return are_replies_equal(document->value, value);
}

void sen_redis_document_add_message(struct sen_redis_document *document, redisReply *message)
{
    replace_reply(&document->previous_message, document->pending_message);
    document->pending_message = message;
}

void sen_redis_document_drop_pending(struct sen_redis_document *document)
{
    replace_reply(&document->pending_message, nullptr);
    replace_reply(&document->previous_message, nullptr);
}

static bool is_valid_document(const struct sen_redis_document *document, const redisReply *text)
{
    sen_rules_t *rules = sen_rules_parse(text->str, (size_t)text->len, document->format,
                                         &(sen_parse_options_t){ .kind = document->kind }, nullptr);
    const bool is_valid = rules != nullptr;
    sen_rules_free(rules);
    return is_valid;
}

static void deliver_text(const struct sen_redis_document *document, const redisReply *text,
                         sen_source_t *source)
{
    sen_source_deliver(source, &(sen_document_t){ .text = text->str,
                                                  .length = (size_t)text->len,
                                                  .format = document->format });
}

static void evaluate_message(struct sen_redis_document *document, sen_source_t *source)
{
    const redisReply *text = get_payload(document->pending_message);

    if (are_replies_equal(document->value, text)) {
        replace_reply(&document->active_message, nullptr);
    } else if (is_valid_document(document, text)) {
        replace_reply(&document->active_message, document->pending_message);
        document->pending_message = nullptr;
    } else if (text->str && strspn(text->str, "[{") > 0) {
        deliver_text(document, text, source); /* it looks like rules, so its error is reported */
    }
    sen_redis_document_drop_pending(document);
}

void sen_redis_document_deliver(struct sen_redis_document *document, redisReply *value,
                                bool is_caught_up, sen_source_t *source)
{
    /* A new value overrides all messages, unless it was published and another message followed. */
    if (!are_replies_equal(document->value, value)) {
        const redisReply *previous = document->previous_message;
        replace_reply(&document->active_message, nullptr);
        if (!previous || !are_replies_equal(get_payload(previous), value))
            sen_redis_document_drop_pending(document);
    }
    replace_reply(&document->value, value);
    if (document->pending_message && is_caught_up)
        evaluate_message(document, source);
    deliver_text(document, document->active_message ? get_payload(document->active_message) : value,
                 source);
}

void sen_redis_document_reset(struct sen_redis_document *document)
{
    replace_reply(&document->value, nullptr);
    replace_reply(&document->active_message, nullptr);
    sen_redis_document_drop_pending(document);
}
