/* Finding the primaries, by querying a Redis Sentinel or any node of a Redis Cluster. */
#include "io/redis/client.h"

#include <stdio.h>

#define QUERY_TIMEOUT_MS 500

void sen_redis_discovery_disconnect(struct sen_redis_discovery *discovery)
{
    sen_redis_close_connection(discovery->connection);
    discovery->connection = nullptr;
    discovery->is_in_flight = false;
}

uint64_t sen_redis_discovery_get_due_ns(const struct sen_redis_client *client)
{
    const struct sen_redis_discovery *discovery = &client->discovery;

    if (client->topology.kind == SEN_REDIS_SINGLE || discovery->is_in_flight)
        return SEN_NEVER;
    if (discovery->last_query_ns == 0 ||
        (discovery->failure_count > 0 && discovery->failure_count < client->topology.seed_count))
        return 0;
    if (discovery->is_stale || sen_redis_client_is_degraded(client))
        return discovery->last_query_ns + client->heartbeat_interval_ns / 5;
    /* A Cluster sends redirects, but a primary that Sentinels replaced may still accept writes. */
    if (client->topology.kind == SEN_REDIS_SENTINEL)
        return discovery->last_query_ns + client->heartbeat_interval_ns;
    return SEN_NEVER;
}

/* Goes round-robin through the seeds and, in a Cluster, the servers that are up. */
static const char *select_endpoint(struct sen_redis_client *client)
{
    const size_t seed_count = client->topology.seed_count;
    const size_t candidate_count =
        seed_count + (client->topology.kind == SEN_REDIS_CLUSTER ? client->server_count : 0);

    for (size_t attempt = 0; attempt < candidate_count; attempt++) {
        const size_t index = client->discovery.next_candidate++ % candidate_count;
        if (index < seed_count)
            return client->topology.seeds[index];
        if (client->servers[index - seed_count].is_up)
            return client->servers[index - seed_count].endpoint;
    }
    return "";
}

static int send_query(struct sen_redis_client *client)
{
    struct sen_redis_discovery *discovery = &client->discovery;
    const struct sen_redis_topology *topology = &client->topology;
    const bool is_sentinel = topology->kind == SEN_REDIS_SENTINEL;

    /* Change the endpoint: one that is partitioned from the rest would repeat a stale answer. */
    if (sen_redis_client_is_degraded(client))
        sen_redis_discovery_disconnect(discovery);
    if (!discovery->connection) {
        snprintf(discovery->endpoint, sizeof discovery->endpoint, "%s", select_endpoint(client));
        discovery->connection =
            sen_redis_open_connection(is_sentinel ? &topology->sentinel : &topology->server,
                                      discovery->endpoint, QUERY_TIMEOUT_MS, &client->last_error);
    }
    discovery->last_query_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    discovery->is_in_flight = true;
    if (!discovery->connection)
        return -1;
    if (is_sentinel)
        sen_redis_queue_command(discovery->connection, "SENTINEL get-master-addr-by-name %s",
                                topology->primary_name);
    else
        sen_redis_queue_command(discovery->connection, "CLUSTER SLOTS");
    return 0;
}

static bool is_array(const redisReply *reply, size_t min_elements)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= min_elements;
}

/* Returns NULL, or the reason why `reply` is unusable. */
static const char *apply_primary(struct sen_redis_client *client, const redisReply *reply)
{
    struct sen_redis_server *server = &client->servers[0];
    char endpoint[SEN_REDIS_ENDPOINT_SIZE];

    if (!is_array(reply, 2) || !reply->element[0]->str || !reply->element[1]->str)
        return "the Sentinel has no primary of that name";
    snprintf(endpoint, sizeof endpoint, "%s:%s", reply->element[0]->str, reply->element[1]->str);
    if (strcmp(endpoint, server->endpoint) != 0) {
        if (server->is_up)
            sen_redis_record_error(client, server->endpoint, "is no longer the primary");
        sen_redis_server_disconnect(server);
        memcpy(server->endpoint, endpoint, sizeof endpoint);
        server->has_failed = false;
        server->next_heartbeat_ns = 0;
    }
    return nullptr;
}

/* `range` is an element of CLUSTER SLOTS: the first slot, the last slot, and [host, port]. */
static bool apply_slot_range(struct sen_redis_client *client, const redisReply *range)
{
    char endpoint[SEN_REDIS_ENDPOINT_SIZE];

    if (!is_array(range, 3) || !is_array(range->element[2], 2))
        return false;
    const long long first = range->element[0]->integer;
    const long long last = range->element[1]->integer;
    redisReply *const *primary = range->element[2]->element;
    snprintf(endpoint, sizeof endpoint, "%s:%lld", primary[0]->str ? primary[0]->str : "",
             primary[1]->integer);
    struct sen_redis_server *server =
        sen_redis_get_server(client, endpoint, client->discovery.endpoint);
    if (!server || first < 0 || last >= SEN_REDIS_HASH_SLOTS)
        return false;
    for (long long slot = first; slot <= last; slot++)
        sen_store_relaxed(&client->slot_owners[slot], (uint8_t)(server - client->servers));
    return true;
}

static void remove_unused_servers(struct sen_redis_client *client)
{
    bool owns_slots[SEN_REDIS_MAX_SERVERS] = { false };

    for (size_t slot = 0; slot < SEN_REDIS_HASH_SLOTS; slot++)
        owns_slots[client->slot_owners[slot]] = true;
    for (size_t i = 0; i < client->server_count; i++) {
        struct sen_redis_server *server = &client->servers[i];
        server->owns_slots = owns_slots[i];
        if (!owns_slots[i] && (!server->is_up || STAILQ_EMPTY(&server->calls))) {
            server->is_up = server->is_in_use = false;
            sen_redis_server_disconnect(server);
        }
    }
}

/* Returns NULL, or the reason why `reply` is unusable. */
static const char *apply_slot_map(struct sen_redis_client *client, const redisReply *reply)
{
    bool is_valid = is_array(reply, 1);

    for (size_t i = 0; is_valid && i < reply->elements; i++)
        is_valid = apply_slot_range(client, reply->element[i]);
    remove_unused_servers(client);
    sen_redis_discovery_disconnect(&client->discovery);
    return is_valid ? nullptr : "the Cluster has no usable slot map";
}

static bool handle_reply(struct sen_redis_client *client, const redisReply *reply)
{
    const char *reason = reply->str;

    if (reply->type == REDIS_REPLY_ERROR)
        client->has_fatal_error |= !sen_redis_has_error_prefix(reply, "LOADING") &&
                                   !sen_redis_has_error_prefix(reply, "BUSY");
    else if (client->topology.kind == SEN_REDIS_SENTINEL)
        reason = apply_primary(client, reply);
    else
        reason = apply_slot_map(client, reply);
    if (reason)
        sen_redis_record_error(client, client->discovery.endpoint, reason);
    return !reason;
}

void sen_redis_discovery_run(struct sen_redis_client *client)
{
    struct sen_redis_discovery *discovery = &client->discovery;
    const uint64_t due_ns = sen_redis_discovery_get_due_ns(client);
    const bool is_due = due_ns != SEN_NEVER && due_ns <= sen_read_clock_ns(CLOCK_MONOTONIC);
    redisReply *reply = nullptr;

    if (!is_due && !discovery->is_in_flight)
        return;
    if ((is_due && send_query(client) != 0) ||
        sen_redis_poll_reply(discovery->connection, &reply, &client->last_error) != 0) {
        client->failure_count++;
        client->has_fatal_error |=
            discovery->connection && sen_redis_is_auth_failure(discovery->connection);
    } else if (!reply) {
        return;
    }

    const bool has_succeeded = reply && handle_reply(client, reply);
    freeReplyObject(reply);
    discovery->is_in_flight = false;
    discovery->is_stale = !has_succeeded;
    discovery->failure_count = has_succeeded ? 0 : discovery->failure_count + 1;
    if (!has_succeeded)
        sen_redis_discovery_disconnect(discovery);
}
