/* The Redis source: it reads the key after each channel message, and edits it with WATCH. */
#include <sentinel/redis.h>

#include "base/error.h"
#include "datasource/redis/document.h"
#include "io/redis/connection.h"

#include <sentinel/engine.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_MS 3000

/* Both connections are used this often, to detect a dead server or a SET without a PUBLISH. */
#define HEALTH_CHECK_MS 10000

#define MAX_REDIRECTS 4
#define MAX_MESSAGES_PER_RUN 256

struct redis_store {
    struct sen_redis_topology topology;
    struct sen_redis_address key_owner; /* in a cluster, the server that has the key */
    char *key;
    char *channel;
    struct sen_redis_document document;
    int64_t timeout_ms;

    /* The state of watch_key. A subscribed connection cannot GET, so there are two. */
    struct sen_redis_connection *subscriber;
    struct sen_redis_connection *reader;
    bool needs_read;
    bool is_reading;       /* a GET is in progress */
    bool is_superseded;    /* an edit has read the key since that GET was sent */
    bool is_caught_up;     /* no message was unconfirmed at that GET, or has arrived since */
    int unconfirmed_count; /* SUBSCRIBE commands without a reply */
    int redirect_count;
    int64_t health_check_at_ms;
};

/* Frees `reply`, and returns -1. */
static int reject_reply(const struct redis_store *store, redisReply *reply, sen_error_t *error)
{
    sen_error_set(error, SEN_ERROR_IO, "%s: %s: %.200s", store->key_owner.label, store->key,
                  reply->type == REDIS_REPLY_ERROR ? reply->str : "unexpected reply");
    freeReplyObject(reply);
    return -1;
}

/* Returns false unless `reply` is a cluster's "MOVED slot host:port". */
static bool follow_redirect(struct redis_store *store, const redisReply *reply)
{
    return sen_redis_has_error_prefix(reply, "MOVED ") &&
           sen_redis_address_set_endpoint(&store->key_owner, strrchr(reply->str, ' ') + 1);
}

/* Takes ownership of `reply`. */
static int deliver_value(struct redis_store *store, sen_source_t *source, redisReply *reply,
                         bool is_caught_up, sen_error_t *error)
{
    if (reply->type != REDIS_REPLY_STRING && reply->type != REDIS_REPLY_NIL)
        return reject_reply(store, reply, error);
    sen_redis_document_deliver(&store->document, reply, is_caught_up, source);
    return 0;
}

static int read_key(void *state, sen_source_t *source, sen_error_t *error)
{
    struct redis_store *store = state;
    redisReply *reply = nullptr;
    int redirect_count = 0;

    store->is_superseded = store->is_reading;
    do {
        struct sen_redis_connection *connection =
            sen_redis_open_connection(&store->key_owner, "", store->timeout_ms, error);
        freeReplyObject(reply);
        if (connection)
            sen_redis_queue_command(connection, "GET %s", store->key);
        reply = connection ? sen_redis_await_reply(connection, error) : nullptr;
        sen_redis_close_connection(connection);
    } while (reply && redirect_count++ < MAX_REDIRECTS && follow_redirect(store, reply));

    if (reply && deliver_value(store, source, reply, false, error) == 0)
        return 0;
    store->key_owner = store->topology.server;
    store->needs_read = store->subscriber != nullptr; /* only a delivery clears the error */
    return -1;
}

/* Waits for `count` replies. Returns the last, or NULL if one is missing or is an error. */
static redisReply *await_replies(const struct redis_store *store,
                                 struct sen_redis_connection *connection, int count,
                                 sen_error_t *error)
{
    for (;;) {
        redisReply *reply = sen_redis_await_reply(connection, error);
        if (reply && reply->type == REDIS_REPLY_ERROR) {
            reject_reply(store, reply, error);
            return nullptr;
        }
        if (!reply || --count == 0)
            return reply;
        freeReplyObject(reply);
    }
}

static int set_conflict_error(const struct redis_store *store, sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_CONFLICT, "%s: %s: keeps changing",
                         store->key_owner.label, store->key);
}

/* The whole document is published, because Java Sentinel's subscribers apply the message. */
static int compare_and_set(const struct redis_store *store, struct sen_redis_connection *connection,
                           const char *text, size_t length, sen_error_t *error)
{
    sen_redis_queue_command(connection, "WATCH %s", store->key);
    sen_redis_queue_command(connection, "GET %s", store->key);
    redisReply *reply = await_replies(store, connection, 2, error);
    if (!reply)
        return -1;
    const bool is_unchanged = sen_redis_document_has_value(&store->document, reply);
    freeReplyObject(reply);
    if (!is_unchanged)
        return set_conflict_error(store, error);

    /* MULTI is not pipelined: if the server rejected it, the SET would run unconditionally. */
    sen_redis_queue_command(connection, "MULTI");
    reply = await_replies(store, connection, 1, error);
    if (!reply)
        return -1;
    freeReplyObject(reply);

    sen_redis_queue_command(connection, "SET %s %b", store->key, text, length);
    sen_redis_queue_command(connection, "PUBLISH %s %b", store->channel, text, length);
    sen_redis_queue_command(connection, "EXEC");
    reply = await_replies(store, connection, 3, error);
    if (!reply)
        return -1;
    const bool is_committed = reply->type == REDIS_REPLY_ARRAY;
    freeReplyObject(reply);
    return is_committed ? 0 : set_conflict_error(store, error);
}

static int write_key(void *state, const sen_change_t *change, sen_error_t *error)
{
    struct redis_store *store = state;
    struct sen_redis_connection *connection =
        sen_redis_open_connection(&store->key_owner, "", store->timeout_ms, error);
    const int status =
        connection ? compare_and_set(store, connection, change->text, change->length, error) : -1;
    sen_redis_close_connection(connection);
    if (status == 0)
        sen_redis_document_reset(&store->document);
    return status;
}

static void disconnect_store(void *state)
{
    struct redis_store *store = state;

    sen_redis_close_connection(store->subscriber);
    sen_redis_close_connection(store->reader);
    store->subscriber = store->reader = nullptr;
    store->needs_read = store->is_reading = store->is_superseded = false;
    store->redirect_count = store->unconfirmed_count = 0;
    sen_redis_document_drop_pending(&store->document);
    store->key_owner = store->topology.server;
}

/* A repeated SUBSCRIBE acts as a PING that needs no further permission. */
static void queue_subscribe(struct redis_store *store)
{
    store->unconfirmed_count++;
    store->health_check_at_ms = sen_task_now_ms() + HEALTH_CHECK_MS;
    sen_redis_queue_command(store->subscriber, "SUBSCRIBE %s", store->channel);
}

/* The key is read after each confirmation. From then on no change can be missed, and every earlier
 * message has arrived, so an old message cannot revert a newer edit. */
static int poll_subscriber(struct redis_store *store, sen_wait_t *wait, sen_error_t *error)
{
    const bool is_due = !store->subscriber || sen_task_now_ms() >= store->health_check_at_ms;

    if (!store->subscriber)
        store->subscriber =
            sen_redis_open_connection(&store->topology.server, "", store->timeout_ms, error);
    if (!store->subscriber)
        return -1;
    if (is_due)
        queue_subscribe(store);

    for (int i = 0; i < MAX_MESSAGES_PER_RUN; i++) {
        redisReply *reply;
        if (sen_redis_poll_reply(store->subscriber, &reply, error) != 0)
            return -1;
        if (!reply)
            return 0;
        if (reply->type == REDIS_REPLY_ERROR)
            return reject_reply(store, reply, error);
        if (sen_redis_is_message(reply)) {
            sen_redis_document_add_message(&store->document, reply);
            store->is_caught_up = false;
            queue_subscribe(store);
        } else {
            freeReplyObject(reply);
            store->unconfirmed_count--;
            store->needs_read = true;
        }
    }
    sen_wait_at_most(wait, 0);
    return 0;
}

/* Takes ownership of `reply`. */
static int handle_get_reply(struct redis_store *store, sen_source_t *source, redisReply *reply,
                            sen_error_t *error)
{
    const bool is_superseded = store->is_superseded;

    store->is_reading = store->is_superseded = false;
    if (store->redirect_count++ < MAX_REDIRECTS && follow_redirect(store, reply)) {
        sen_redis_close_connection(store->reader);
        store->reader = nullptr;
    } else {
        store->redirect_count = 0;
        if (!is_superseded)
            return deliver_value(store, source, reply, store->is_caught_up, error);
    }
    store->needs_read = true;
    freeReplyObject(reply);
    return 0;
}

static int poll_reader(struct redis_store *store, sen_source_t *source, sen_error_t *error)
{
    for (;;) {
        if (store->needs_read && !store->is_reading) {
            if (!store->reader)
                store->reader =
                    sen_redis_open_connection(&store->key_owner, "", store->timeout_ms, error);
            if (!store->reader)
                return -1;
            sen_redis_queue_command(store->reader, "GET %s", store->key);
            store->needs_read = false;
            store->is_reading = true;
            store->is_caught_up = store->unconfirmed_count <= 0;
        }

        redisReply *reply = nullptr;
        if (store->reader && sen_redis_poll_reply(store->reader, &reply, error) != 0) {
            if (store->is_reading)
                return -1;
            /* A server may close an idle connection, unless it is subscribed. */
            sen_redis_close_connection(store->reader);
            store->reader = nullptr;
        }
        if (!reply)
            return 0;
        if (handle_get_reply(store, source, reply, error) != 0)
            return -1;
    }
}

static int watch_key(void *state, sen_source_t *source, sen_wait_t *wait, sen_error_t *error)
{
    struct redis_store *store = state;

    if (poll_subscriber(store, wait, error) != 0 || poll_reader(store, source, error) != 0) {
        disconnect_store(store);
        wait->timeout_ms = -1; /* selects the source's backoff */
        return -1;
    }
    sen_redis_add_wait(store->subscriber, wait);
    if (store->reader)
        sen_redis_add_wait(store->reader, wait);
    sen_wait_at_most(wait, store->health_check_at_ms - sen_task_now_ms());
    return 0;
}

static void free_store(void *state)
{
    struct redis_store *store = state;

    disconnect_store(store);
    sen_redis_document_reset(&store->document);
    sen_redis_topology_clear(&store->topology);
    OPENSSL_cleanse(&store->key_owner, sizeof store->key_owner);
    free(store->key);
    free(store->channel);
    free(store);
}

static const sen_source_type_t redis_type = {
    .name = "redis",
    .read = read_key,
    .watch = watch_key,
    .write = write_key,
    .forked = disconnect_store,
    .free = free_store,
};

static int init_store(struct redis_store *store, const sen_redis_source_config_t *config,
                      const char *app, sen_kind_t kind, sen_error_t *error)
{
    const char *kind_name = sen_kind_name(kind);

    if (sen_redis_parse_url(&store->topology, config->url, false, error) != 0)
        return -1;
    store->key_owner = store->topology.server;
    store->document.kind = kind;
    store->document.format = config->format ? config->format : SEN_JSON;
    store->timeout_ms = config->timeout_ms ? config->timeout_ms : DEFAULT_TIMEOUT_MS;

    if (config->key)
        store->key = strdup(config->key);
    else if (asprintf(&store->key, "sentinel:%s:%s%srules", app, kind_name ? kind_name : "",
                      kind_name ? "-" : "") < 0)
        store->key = nullptr;
    /* A server's databases share its channels, so the default channel names the database. */
    const char *db =
        strtol(store->topology.server.db, nullptr, 10) != 0 ? store->topology.server.db : "";
    if (config->channel)
        store->channel = strdup(config->channel);
    else if (store->key && asprintf(&store->channel, "%s%s%s", store->key, *db ? "@" : "", db) < 0)
        store->channel = nullptr;
    return store->key && store->channel ? 0 : sen_set_out_of_memory(error);
}

sen_source_t *sen_rules_watch_redis(sen_engine_t *engine, const sen_redis_source_config_t *config,
                                    const sen_source_options_t *options, sen_error_t *error)
{
    sen_source_options_t effective = options ? *options : (sen_source_options_t){ 0 };
    struct redis_store *store = calloc(1, sizeof *store);
    char default_name[SEN_NAME_MAX + 1];

    if (!store) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    if (init_store(store, config, sen_engine_config(engine)->app, effective.kind, error) != 0) {
        free_store(store);
        return nullptr;
    }
    snprintf(default_name, sizeof default_name, "%s#%s", store->topology.server.label, store->key);
    effective.name = effective.name ? effective.name : default_name;
    return sen_source_add(engine, &redis_type, store, &effective, error);
}
