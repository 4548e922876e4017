/* The set of servers: routing keys to them, and running their I/O. */
#include "io/redis/client.h"

#include <stdio.h>

static void add_server(struct sen_redis_client *client, size_t index, const char *endpoint)
{
    struct sen_redis_server *server = &client->servers[index];

    server->client = client;
    server->is_in_use = true;
    server->owns_slots = server->has_failed = server->has_heartbeat = false;
    server->next_heartbeat_ns = 0;
    snprintf(server->endpoint, sizeof server->endpoint, "%s", endpoint);
    STAILQ_INIT(&server->calls);
    server->is_up = true;
    client->server_count = sen_max(client->server_count, index + 1);
}

int sen_redis_client_init(struct sen_redis_client *client, const char *url, uint32_t timeout_ms,
                          sen_error_t *error)
{
    if (sen_redis_parse_url(&client->topology, url, true, error) != 0)
        return -1;
    client->timeout_ns = timeout_ms * SEN_NS_PER_MS;

    const bool is_single = client->topology.kind == SEN_REDIS_SINGLE;
    add_server(client, 0, is_single ? client->topology.seeds[0] : "");
    client->servers[0].owns_slots = true;
    if (!is_single) {
        /* Server 0 is a placeholder for all slots until discovery has found the primaries. */
        client->servers[0].is_up = false;
        client->servers[0].next_heartbeat_ns = SEN_NEVER;
        client->discovery.is_stale = true;
    }
    return 0;
}

void sen_redis_client_disconnect(struct sen_redis_client *client)
{
    sen_redis_discovery_disconnect(&client->discovery);
    for (size_t i = 0; i < client->server_count; i++)
        sen_redis_server_disconnect(&client->servers[i]);
}

void sen_redis_client_clear(struct sen_redis_client *client)
{
    sen_redis_client_disconnect(client);
    sen_redis_topology_clear(&client->topology);
}

void sen_redis_client_restart(struct sen_redis_client *client)
{
    client->last_error = (sen_error_t){ 0 };
    client->has_fatal_error = false;
    client->discovery.failure_count = client->discovery.last_query_ns = 0;
    for (size_t i = 0; i < client->server_count; i++) {
        struct sen_redis_server *server = &client->servers[i];
        server->has_failed = server->has_heartbeat = false;
        if (server->next_heartbeat_ns != SEN_NEVER)
            server->next_heartbeat_ns = 0;
    }
}

/* Redis Cluster's hash: CRC-16/XMODEM of the key or, if it is not empty, of its {hash tag}. */
uint16_t sen_redis_compute_hash_slot(const char *key, size_t length)
{
    const char *tag = memchr(key, '{', length);
    const char *tag_end = tag ? memchr(tag, '}', length - (size_t)(tag - key)) : nullptr;
    unsigned crc = 0;

    if (tag_end && tag_end > tag + 1) {
        key = tag + 1;
        length = (size_t)(tag_end - key);
    }
    for (size_t i = 0; i < length; i++) {
        unsigned x = (crc >> 8 ^ (unsigned char)key[i]) & 0xff;
        x ^= x >> 4;
        crc = crc << 8 ^ x << 12 ^ x << 5 ^ x;
    }
    return (uint16_t)(crc % SEN_REDIS_HASH_SLOTS);
}

struct sen_redis_server *sen_redis_get_server(struct sen_redis_client *client, const char *endpoint,
                                              const char *reporter)
{
    const char *colon = endpoint[0] == ':' ? strrchr(reporter, ':') : nullptr;
    size_t free_index = client->server_count;
    char full_endpoint[SEN_REDIS_ENDPOINT_SIZE];

    snprintf(full_endpoint, sizeof full_endpoint, "%.*s%s", colon ? (int)(colon - reporter) : 0,
             reporter, endpoint);
    for (size_t i = 0; i < client->server_count; i++) {
        if (!client->servers[i].is_in_use)
            free_index = sen_min(free_index, i);
        else if (strcmp(client->servers[i].endpoint, full_endpoint) == 0)
            return &client->servers[i];
    }
    if (free_index == SEN_REDIS_MAX_SERVERS) {
        sen_redis_record_error(client, reporter, "the Cluster has more than 256 primaries");
        return nullptr;
    }
    add_server(client, free_index, full_endpoint);
    return &client->servers[free_index];
}

void sen_redis_client_run(struct sen_redis_client *client)
{
    sen_redis_discovery_run(client);
    for (size_t i = 0; i < client->server_count; i++)
        sen_redis_server_run(&client->servers[i]);
}

void sen_redis_set_wait_deadline(sen_wait_t *wait, uint64_t deadline_ns)
{
    if (deadline_ns == SEN_NEVER)
        return;
    const uint64_t left_ns = sen_saturating_sub(deadline_ns, sen_read_clock_ns(CLOCK_MONOTONIC));
    sen_wait_at_most(wait, (int64_t)sen_round_up_to_ms(left_ns));
}

static void add_connection_wait(const struct sen_redis_server *server, sen_wait_t *wait)
{
    if (wait->count < SEN_WAIT_MAX)
        sen_redis_add_wait(server->connection, wait);
    else if (!STAILQ_EMPTY(&server->calls))
        sen_wait_at_most(wait, 1);
}

void sen_redis_client_add_wait(struct sen_redis_client *client, sen_wait_t *wait)
{
    uint64_t deadline_ns = sen_redis_discovery_get_due_ns(client);

    if (client->discovery.is_in_flight)
        sen_redis_add_wait(client->discovery.connection, wait);
    /* `wait` holds only SEN_WAIT_MAX descriptors, so connections with pending replies go first. */
    for (size_t i = 0; i < client->server_count; i++) {
        const struct sen_redis_server *server = &client->servers[i];
        const struct sen_redis_script_call *oldest = STAILQ_FIRST(&server->calls);
        if (server->owns_slots)
            deadline_ns = sen_min(deadline_ns, server->next_heartbeat_ns);
        if (server->first_untimed_call)
            deadline_ns = 0;
        if (oldest && !oldest->is_late)
            deadline_ns = sen_min(deadline_ns, oldest->deadline_ns);
        if (oldest)
            add_connection_wait(server, wait);
    }
    for (size_t i = 0; i < client->server_count; i++)
        if (client->servers[i].connection && STAILQ_EMPTY(&client->servers[i].calls))
            add_connection_wait(&client->servers[i], wait);
    sen_redis_set_wait_deadline(wait, deadline_ns);
}

bool sen_redis_client_has_started(const struct sen_redis_client *client)
{
    if (client->has_fatal_error ||
        client->discovery.failure_count >= sen_max(1, client->topology.seed_count))
        return true;
    for (size_t i = 0; i < client->server_count; i++) {
        const struct sen_redis_server *server = &client->servers[i];
        if (server->owns_slots && !server->has_failed && !(server->has_heartbeat && server->is_up))
            return false;
    }
    return !client->discovery.is_stale;
}

bool sen_redis_client_is_degraded(const struct sen_redis_client *client)
{
    for (size_t i = 0; i < client->server_count; i++)
        if (client->servers[i].owns_slots && !client->servers[i].is_up)
            return true;
    return false;
}

void sen_redis_record_error(struct sen_redis_client *client, const char *endpoint,
                            const char *reason)
{
    const struct sen_redis_address *address = &client->topology.server;
    const char *scheme = address->tls ? "rediss://" : "redis://";

    client->failure_count++;
    sen_error_set(&client->last_error, SEN_ERROR_IO, "%s%s: %s",
                  endpoint[0] ? scheme : address->label, endpoint, reason);
}
