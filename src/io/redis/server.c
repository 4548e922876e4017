/* One server: the script calls in flight on its connection, their redirects and their deadlines. */
#include "io/redis/client.h"

#include <stdio.h>

/* A connection outlives the timeout by this long, so that late replies are still processed. */
#define LATE_REPLY_GRACE_MS 2000
#define MAX_REDIRECTS 5

static void mark_down(struct sen_redis_server *server)
{
    /* Increment first, so that a thread that sees `is_up` cleared also sees the new count. */
    if (server->is_up)
        server->client->outage_count++;
    server->is_up = false;
}

void sen_redis_server_disconnect(struct sen_redis_server *server)
{
    mark_down(server);
    sen_redis_close_connection(server->connection);
    server->connection = nullptr;
    server->sent_script_mask = 0;
    server->first_untimed_call = nullptr;
    for (struct sen_redis_script_call *call; (call = STAILQ_FIRST(&server->calls));) {
        STAILQ_REMOVE_HEAD(&server->calls, next);
        call->on_reply(call, nullptr);
    }
}

static void fail_server(struct sen_redis_server *server, bool is_fatal)
{
    server->client->has_fatal_error |= is_fatal;
    server->has_failed = true;
    sen_redis_server_disconnect(server);
}

/* The connection has already described the failure in `last_error`. */
static void handle_connection_failure(struct sen_redis_server *server)
{
    server->client->failure_count++;
    fail_server(server, server->connection && sen_redis_is_auth_failure(server->connection));
}

static void queue_eval(struct sen_redis_server *server, const struct sen_redis_script_call *call)
{
    const bool is_cached = server->sent_script_mask & 1U << call->script->id;

    server->sent_script_mask |= 1U << call->script->id;
    if (call->awaits_asking)
        sen_redis_queue_command(server->connection, "ASKING");
    sen_redis_queue_command(server->connection, "%s %s 1 %b %b", is_cached ? "EVALSHA" : "EVAL",
                            is_cached ? call->script->sha1 : call->script->text, call->key,
                            call->key_length, call->input, call->input_size);
}

void sen_redis_server_send(struct sen_redis_server *server, struct sen_redis_script_call *call)
{
    struct sen_redis_client *client = server->client;
    const int64_t timeout_ms = (int64_t)(client->timeout_ns / SEN_NS_PER_MS) + LATE_REPLY_GRACE_MS;

    call->deadline_ns = 0;
    STAILQ_INSERT_TAIL(&server->calls, call, next);
    if (!server->first_untimed_call)
        server->first_untimed_call = call;
    client->round_trip_count++;
    if (!server->connection)
        server->connection = sen_redis_open_connection(&client->topology.server, server->endpoint,
                                                       timeout_ms, &client->last_error);
    if (server->connection)
        queue_eval(server, call);
    else
        handle_connection_failure(server);
}

/* Returns the server on which to retry `call` after the error `reply`, or NULL if there is none. */
static struct sen_redis_server *follow_redirect(struct sen_redis_server *server,
                                                struct sen_redis_script_call *call,
                                                const redisReply *reply)
{
    struct sen_redis_client *client = server->client;
    const bool is_moved = sen_redis_has_error_prefix(reply, "MOVED ");

    if (call->redirect_count++ == MAX_REDIRECTS)
        return nullptr;
    if (sen_redis_has_error_prefix(reply, "NOSCRIPT ")) {
        server->sent_script_mask &= ~(1U << call->script->id);
        return server;
    }
    if (!is_moved && !sen_redis_has_error_prefix(reply, "ASK "))
        return nullptr;

    struct sen_redis_server *target =
        sen_redis_get_server(client, strrchr(reply->str, ' ') + 1, server->endpoint);
    call->awaits_asking = !is_moved;
    if (target && is_moved) {
        client->topology.kind = SEN_REDIS_CLUSTER;
        client->slot_owners[call->hash_slot] = (uint8_t)(target - client->servers);
        target->owns_slots = client->discovery.is_stale = true;
    }
    return target;
}

static void handle_error_reply(struct sen_redis_server *server, struct sen_redis_script_call *call,
                               const redisReply *reply)
{
    struct sen_redis_server *target = follow_redirect(server, call, reply);

    if (target) {
        sen_redis_server_send(target, call);
        return;
    }
    /* An error that concerns one key must not mark the server as down for the other keys. */
    call->is_rejected = (sen_redis_has_error_prefix(reply, "ERR ") &&
                         !sen_redis_has_error_prefix(reply, "ERR max")) ||
                        sen_redis_has_error_prefix(reply, "WRONGTYPE ") ||
                        sen_redis_has_error_prefix(reply, "NOPERM ");
    sen_redis_record_error(server->client, server->endpoint, reply->str);
    if (call->is_heartbeat || !call->is_rejected)
        fail_server(server, call->is_rejected || sen_redis_has_error_prefix(reply, "NOAUTH "));
    call->on_reply(call, nullptr);
}

static void handle_reply(struct sen_redis_server *server, const redisReply *reply)
{
    struct sen_redis_script_call *call = STAILQ_FIRST(&server->calls);

    if (call && call->awaits_asking) {
        call->awaits_asking = false;
        return;
    }
    if (!call || (reply->type != REDIS_REPLY_ERROR &&
                  (reply->type != REDIS_REPLY_STRING || reply->len != call->output_size))) {
        sen_redis_record_error(server->client, server->endpoint, "sent an unexpected reply");
        fail_server(server, false);
        return;
    }
    if (server->first_untimed_call == call)
        server->first_untimed_call = STAILQ_NEXT(call, next);
    STAILQ_REMOVE_HEAD(&server->calls, next);
    if (reply->type == REDIS_REPLY_ERROR)
        handle_error_reply(server, call, reply);
    else
        call->on_reply(call, reply->str);
}

/*
 * A timeout starts once the call has been offered to the socket, and a reply is late only if a read
 * that began after the deadline did not find it. A stall of this process is therefore not an
 * outage.
 */
static void check_deadlines(struct sen_redis_server *server, uint64_t read_start_ns)
{
    struct sen_redis_client *client = server->client;
    struct sen_redis_script_call *oldest = STAILQ_FIRST(&server->calls);
    struct sen_redis_script_call *untimed = server->first_untimed_call;
    const uint64_t now_ns = untimed ? sen_read_clock_ns(CLOCK_MONOTONIC) : 0;

    for (; untimed; untimed = STAILQ_NEXT(untimed, next))
        untimed->deadline_ns = now_ns + client->timeout_ns;
    server->first_untimed_call = nullptr;
    if (!oldest || oldest->is_late || oldest->deadline_ns > read_start_ns)
        return;
    oldest->is_late = true;
    if (server->is_up || server->has_failed) {
        char reason[64];
        snprintf(reason, sizeof reason, "no reply within %u ms",
                 (unsigned)(client->timeout_ns / SEN_NS_PER_MS));
        sen_redis_record_error(client, server->endpoint, reason);
        server->has_failed = false;
    }
    if (server->is_up && server->next_heartbeat_ns != SEN_NEVER)
        server->next_heartbeat_ns = 0;
    mark_down(server);
}

void sen_redis_server_run(struct sen_redis_server *server)
{
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);

    if (server->owns_slots && server->next_heartbeat_ns <= now_ns)
        server->client->send_heartbeat(server);
    while (server->connection) {
        redisReply *reply = nullptr;
        if (sen_redis_poll_reply(server->connection, &reply, &server->client->last_error) != 0)
            handle_connection_failure(server);
        if (!reply)
            break;
        handle_reply(server, reply);
        freeReplyObject(reply);
    }
    check_deadlines(server, now_ns);
}
