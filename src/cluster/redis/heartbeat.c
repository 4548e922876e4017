/* Heartbeats, which count the members and detect that a server has recovered. */
#include "base/backoff.h"
#include "cluster/redis/backend.h"

#include <stdio.h>
#include <sys/random.h>

#define MEMBER_LIFETIME_INTERVALS 4
#define MIN_DELAY_NS (50 * SEN_NS_PER_MS)
#define MAX_MEMBERS 1000000

int sen_redis_register_member(struct sen_redis_members *members, sen_error_t *error)
{
    uint64_t random_bits;

    if (getrandom(&random_bits, sizeof random_bits, 0) != sizeof random_bits)
        return sen_error_set(error, SEN_ERROR_IO, "getrandom failed: %m");
    members->own_id = (double)(random_bits >> 12) + 1;
    members->heartbeat_delay_ns = 0;
    members->last_heartbeat_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    return 0;
}

void sen_redis_set_member_count(struct sen_redis_backend *backend, unsigned count, unsigned rank)
{
    /* Processes tend to start together, so after one change check again soon. */
    if (count != backend->members.count)
        backend->members.heartbeat_delay_ns = 0;
    backend->members.count = count;
    backend->members.rank = rank;
    /* All members together send at most 1,000 heartbeats a second. */
    backend->client.heartbeat_interval_ns = sen_max(SEN_NS_PER_SECOND, count * SEN_NS_PER_MS);
}

static void update_members(struct sen_redis_backend *backend, bool was_up, const char *output,
                           uint64_t now_ns)
{
    struct sen_redis_members *members = &backend->members;
    const uint64_t interval_ns = backend->client.heartbeat_interval_ns;
    double reply[2];

    /* After an outage or a stall, live members may be missing until their own next heartbeats. */
    if (!was_up || now_ns > members->last_heartbeat_ns + 2 * interval_ns)
        members->hold_count_until_ns = now_ns + MEMBER_LIFETIME_INTERVALS * interval_ns;
    members->last_heartbeat_ns = now_ns;
    if (!output)
        return;
    sen_copy_little_endian(reply, output, sizeof reply);
    const uint64_t count = sen_min(sen_max(1, sen_clamp_to_uint64(reply[0])), MAX_MEMBERS);
    const uint64_t rank = sen_min(sen_clamp_to_uint64(reply[1]), count - 1);
    if (count < members->count && now_ns < members->hold_count_until_ns)
        return;
    sen_redis_set_member_count(backend, (unsigned)count, (unsigned)rank);
    members->is_confirmed = true;
}

static void on_reply(struct sen_redis_script_call *call, const char *output)
{
    struct sen_redis_server *server =
        sen_container_of(call, struct sen_redis_heartbeat, call)->server;
    struct sen_redis_backend *backend =
        sen_container_of(server->client, struct sen_redis_backend, client);
    struct sen_redis_members *members = &backend->members;
    const uint64_t interval_ns = backend->client.heartbeat_interval_ns;
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    uint64_t delay_ns = interval_ns;

    if (call->key == members->key)
        update_members(backend, server->is_up, output, now_ns);
    if (!output) {
        delay_ns = interval_ns / 10;
    } else if (call->is_late) {
        delay_ns = interval_ns / 100 + (server->has_heartbeat ? backend->client.timeout_ns : 0);
    } else {
        server->has_heartbeat = server->is_up = true;
        server->has_failed = false;
        if (call->key == members->key) {
            const uint64_t min_ns = sen_max(MIN_DELAY_NS, members->count * SEN_NS_PER_MS);
            delay_ns = sen_double_delay(members->heartbeat_delay_ns, min_ns, interval_ns);
            members->heartbeat_delay_ns = delay_ns;
        }
    }
    server->next_heartbeat_ns = now_ns + delay_ns;
}

static bool owns_key(const struct sen_redis_server *server, const char *key)
{
    const uint16_t hash_slot = sen_redis_compute_hash_slot(key, strlen(key));
    return sen_redis_get_slot_owner(server->client, hash_slot) == server;
}

/* Returns `members_key` if the heartbeat's server owns it, or else a key that the server owns. */
static const char *select_key(struct sen_redis_heartbeat *heartbeat, const char *members_key)
{
    const int stem_length = (int)strcspn(members_key, "{");
    const size_t size = (size_t)stem_length + sizeof "{probe 4294967295}";

    if (owns_key(heartbeat->server, members_key))
        return members_key;
    if (!heartbeat->probe_key)
        heartbeat->probe_key = calloc(1, size);
    for (unsigned i = 0; heartbeat->probe_key && i < 16 * SEN_REDIS_HASH_SLOTS; i++) {
        if (heartbeat->probe_key[0] && owns_key(heartbeat->server, heartbeat->probe_key))
            return heartbeat->probe_key;
        snprintf(heartbeat->probe_key, size, "%.*s{probe %u}", stem_length, members_key, i);
    }
    return members_key;
}

void sen_redis_send_heartbeat(struct sen_redis_server *server)
{
    struct sen_redis_client *client = server->client;
    struct sen_redis_backend *backend = sen_container_of(client, struct sen_redis_backend, client);
    struct sen_redis_members *members = &backend->members;
    struct sen_redis_heartbeat *heartbeat = &members->heartbeats[server - client->servers];
    const uint64_t ttl_ms =
        MEMBER_LIFETIME_INTERVALS * client->heartbeat_interval_ns / SEN_NS_PER_MS;

    heartbeat->server = server;
    const char *key = select_key(heartbeat, members->key);
    const double input[] = { key == members->key ? members->own_id : 1,
                             members->is_unregistering ? 0 : (double)ttl_ms };
    sen_copy_little_endian(heartbeat->input, input, sizeof input);
    heartbeat->call = (struct sen_redis_script_call){
        .script = &backend->scripts[SEN_SCRIPT_HEARTBEAT],
        .key = key,
        .key_length = strlen(key),
        .hash_slot = sen_redis_compute_hash_slot(key, strlen(key)),
        .input = heartbeat->input,
        .input_size = sizeof input,
        .output_size = 2 * sizeof(double),
        .on_reply = on_reply,
        .is_heartbeat = true,
    };
    server->next_heartbeat_ns = SEN_NEVER;
    sen_redis_server_send(server, &heartbeat->call);
}
