/* The bounded table of counters, and their keys in Redis. */
#include "cluster/redis/counter.h"

#include "base/hash.h"

#include <openssl/sha.h>

#include <stdio.h>

#define MAX_VALUE_SIZE 512 /* a key contains the digest of a longer value */
#define EVICTION_ATTEMPTS 16

/* The parts of a key. A name contains no separator, so different counters have different keys. */
struct key_parts {
    const struct sen_redis_counter_table *table;
    const sen_token_counter_t *id;
    const char *separator; /* "" without a value, " " before a value, or "}" before a digest */
    sen_arg_t suffix;
};

void sen_counter_table_init(struct sen_redis_counter_table *table, const char *prefix,
                            size_t max_count)
{
    table->prefix_length = (size_t)snprintf(table->prefix, sizeof table->prefix, "%s", prefix);
    table->max_per_shard = (max_count + SEN_REDIS_SHARD_COUNT - 1) / SEN_REDIS_SHARD_COUNT;
    for (size_t i = 0; i < SEN_REDIS_SHARD_COUNT; i++) {
        pthread_mutex_init(&table->shards[i].lock, nullptr);
        TAILQ_INIT(&table->shards[i].lru_list);
        table->shards[i].last_serial = i;
    }
}

void sen_counter_table_set_fork_lock(struct sen_redis_counter_table *table,
                                     pthread_mutex_t *fork_lock)
{
    for (size_t i = 0; i < SEN_REDIS_SHARD_COUNT; i++) {
        pthread_mutex_lock(&table->shards[i].lock);
        table->shards[i].fork_lock = fork_lock;
        pthread_mutex_unlock(&table->shards[i].lock);
    }
}

static void drop_lease(struct sen_redis_counter *counter)
{
    struct sen_lease_state *lease = &counter->lease;

    for (struct sen_redis_request *request; (request = STAILQ_FIRST(&counter->requests));) {
        STAILQ_REMOVE_HEAD(&counter->requests, next);
        free(request);
    }
    if (counter->is_active)
        LIST_REMOVE(counter, active_entry);
    counter->is_queued = counter->is_syncing = counter->is_active = false;
    lease->baseline = lease->held_units = lease->recorded = lease->valid_until_ns = 0;
    lease->usage.count = lease->needed = lease->last_no_wait_ns = lease->expected_ns = 0;
    lease->miss_count = 0;

    const uint64_t serial = counter->shard->last_serial += SEN_REDIS_SHARD_COUNT;
    sen_store_relaxed(&counter->serial, serial);
    sen_store_relaxed(&counter->leased, sen_get_lease_tag(serial));
    sen_store_relaxed(&counter->usable_until_ns, 0);
    sen_store_relaxed(&counter->block_until_ns, 0);
    sen_store_relaxed(&counter->access_flags, 0);
}

void sen_counter_table_drop_leases(struct sen_redis_counter_table *table)
{
    for (size_t i = 0; i < SEN_REDIS_SHARD_COUNT; i++)
        for (struct sen_redis_counter *counter = TAILQ_FIRST(&table->shards[i].lru_list); counter;
             counter = TAILQ_NEXT(counter, lru_entry))
            drop_lease(counter);
}

void sen_counter_table_free(struct sen_redis_counter_table *table)
{
    sen_counter_table_drop_leases(table);
    for (size_t i = 0; i < SEN_REDIS_SHARD_COUNT; i++) {
        struct sen_redis_shard *shard = &table->shards[i];
        for (struct sen_redis_counter *counter = TAILQ_FIRST(&shard->lru_list), *next; counter;
             counter = next) {
            next = TAILQ_NEXT(counter, lru_entry);
            free(counter->key);
            free(counter);
        }
        sen_hash_table_clear(&shard->table);
        pthread_mutex_destroy(&shard->lock);
    }
}

static void mark_recently_used(struct sen_redis_counter *counter)
{
    TAILQ_REMOVE(&counter->shard->lru_list, counter, lru_entry);
    TAILQ_INSERT_TAIL(&counter->shard->lru_list, counter, lru_entry);
}

static bool is_in_use(const struct sen_redis_counter *counter)
{
    return counter->is_queued || counter->is_syncing || counter->lease.held_units > 0 ||
           !STAILQ_EMPTY(&counter->requests);
}

/* Returns whether evicting `counter` would change no verdict, even during an outage. */
static bool is_stale(struct sen_redis_counter *counter, uint64_t now_ns)
{
    return !counter->is_active && sen_load_relaxed(&counter->reset_ns) < now_ns &&
           counter->lease.last_call_ns + SEN_NS_PER_SECOND < now_ns;
}

/* Removes an old counter from shard->table for reuse: a stale one or, if `is_full`, any unnamed. */
static struct sen_redis_counter *evict_counter(struct sen_redis_shard *shard, bool is_full,
                                               uint64_t now_ns)
{
    for (size_t i = sen_min(shard->table.count, is_full ? EVICTION_ATTEMPTS : 1); i > 0; i--) {
        struct sen_redis_counter *oldest = TAILQ_FIRST(&shard->lru_list);
        if (!is_in_use(oldest) && (is_stale(oldest, now_ns) || (is_full && !oldest->is_named))) {
            sen_hash_table_remove(&shard->table, &oldest->hash);
            free(oldest->key);
            return oldest;
        }
        if (is_full || oldest->is_active)
            mark_recently_used(oldest);
    }
    return nullptr;
}

static struct sen_redis_counter *allocate_counter(struct sen_redis_shard *shard)
{
    struct sen_redis_counter *counter = sen_alloc_cache_aligned(sizeof *counter);

    if (counter) {
        counter->shard = shard;
        STAILQ_INIT(&counter->requests);
        TAILQ_INSERT_TAIL(&shard->lru_list, counter, lru_entry);
    }
    return counter;
}

/* A counter that a rule names is added even to a full shard. */
static struct sen_redis_counter *add_counter(struct sen_redis_shard *shard,
                                             const struct key_parts *parts, uint64_t hash,
                                             uint64_t now_ns)
{
    const sen_token_counter_t *id = parts->id;
    const bool is_full = shard->table.count >= parts->table->max_per_shard;

    if (!sen_hash_table_reserve(&shard->table, nullptr))
        return nullptr;
    char *key = malloc(parts->table->prefix_length + id->name_length + parts->suffix.size + 2);
    struct sen_redis_counter *counter = key ? evict_counter(shard, is_full, now_ns) : nullptr;
    if (key && !counter && (!is_full || id->named))
        counter = allocate_counter(shard);
    if (!counter) {
        free(key);
        return nullptr;
    }
    char *end = mempcpy(stpcpy(key, parts->table->prefix), id->name, id->name_length);
    end = mempcpy(stpcpy(end, parts->separator), parts->suffix.data, parts->suffix.size);
    drop_lease(counter);
    counter->lease = (struct sen_lease_state){ .last_call_ns = now_ns };
    sen_store_relaxed(&counter->available, 0);
    sen_store_relaxed(&counter->reset_ns, 0);
    counter->hash = hash;
    counter->key = key;
    counter->key_length = (size_t)(end - key);
    counter->name_length = id->name_length;
    counter->hash_slot = sen_redis_compute_hash_slot(key, counter->key_length);
    counter->is_named = id->named;
    sen_hash_table_insert(&shard->table, &counter->hash);
    return counter;
}

static bool has_key(const uint64_t *item, const void *key)
{
    const struct sen_redis_counter *counter =
        sen_container_of(item, struct sen_redis_counter, hash);
    const struct key_parts *parts = key;
    const char *name = counter->key + parts->table->prefix_length;
    const char *suffix = name + counter->name_length + (parts->separator[0] != '\0');

    return counter->name_length == parts->id->name_length &&
           name[counter->name_length] == parts->separator[0] &&
           memcmp(name, parts->id->name, counter->name_length) == 0 &&
           sen_bytes_equal(parts->suffix, suffix,
                           counter->key_length - (size_t)(suffix - counter->key));
}

struct sen_redis_counter *sen_lock_counter(struct sen_redis_counter_table *table,
                                           const sen_token_counter_t *id, uint64_t now_ns)
{
    struct key_parts parts = { table, id, " ", id->value };
    unsigned char digest[SHA256_DIGEST_LENGTH];

    if (!id->value.data) {
        parts = (struct key_parts){ table, id, "", { "", 0 } };
    } else if (id->value.size > MAX_VALUE_SIZE) {
        parts = (struct key_parts){ table, id, "}", { digest, sizeof digest } };
        if (!SHA256(id->value.data, id->value.size, digest))
            return nullptr;
    }
    /* id->hash is secret, so untrusted values cannot be chosen to collide. */
    const uint64_t hash = XXH3_64bits_withSeed(parts.suffix.data, parts.suffix.size, id->hash);
    /* The shard's own table uses the lowest and the highest bits. */
    struct sen_redis_shard *shard = &table->shards[(hash >> 32) % SEN_REDIS_SHARD_COUNT];

    sen_lock_shard(shard);
    uint64_t *item = sen_hash_table_find(&shard->table, hash, has_key, &parts);
    struct sen_redis_counter *counter = item
                                            ? sen_container_of(item, struct sen_redis_counter, hash)
                                            : add_counter(shard, &parts, hash, now_ns);
    if (!counter)
        sen_unlock_shard(shard);
    else if (counter->lease.period_start_ns + SEN_NS_PER_SECOND / 10 < now_ns)
        mark_recently_used(counter);
    return counter;
}
