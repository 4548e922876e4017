/* Inserting and evicting keys, and the overflow states. */
#include "core/limiter/keyed_state.h"

#include "platform/clock.h"

/* A table's overflow has at most this many states, and at most a megabyte. */
#define MAX_OVERFLOW_STATES 16384
#define MAX_OVERFLOW_PAIRS 65536

/* After this many tables have an overflow of full width, a pooled table gets a fraction of it. */
#define MAX_WIDE_OVERFLOWS 32
#define NARROW_OVERFLOW_DIVISOR 2048

/* The keys that a pooled table may hold even when the pool is full. */
#define UNPOOLED_KEY_COUNT 4

#define EVICTION_TICK_NS (500 * SEN_NS_PER_MS)

void sen_keyed_state_init(struct sen_keyed_state *keys, struct sen_keyed_state_pool *pool,
                          size_t pair_count, sen_atomic_pair_t *fallback_state)
{
    keys->pool = pool;
    keys->lock =
        &pool->locks[sen_fetch_add_relaxed(&pool->table_count, 1) % SEN_KEYED_STATE_LOCK_COUNT];
    keys->pair_count = (uint32_t)pair_count;
    keys->fallback_state = fallback_state;
}

sen_arg_t sen_shorten_key(const struct sen_keyed_state_pool *pool, sen_arg_t key,
                          unsigned char *buffer)
{
    if (key.size <= SEN_MAX_KEY_SIZE)
        return key;
    const XXH128_hash_t digest =
        XXH3_128bits_withSecret(key.data, key.size, pool->secret.bytes, sizeof pool->secret.bytes);
    memcpy(buffer, key.data, SEN_KEY_PREFIX_SIZE);
    memcpy(buffer + SEN_KEY_PREFIX_SIZE, &digest, sizeof digest);
    return (sen_arg_t){ buffer, SEN_MAX_KEY_SIZE + 1 };
}

static uint64_t get_tick(const struct sen_eviction_policy *policy)
{
    return policy->now_ns / EVICTION_TICK_NS + 1;
}

static size_t get_entry_size(const struct sen_keyed_state *keys, size_t key_size)
{
    return sizeof(struct sen_keyed_entry) + keys->pair_count * sizeof(sen_atomic_pair_t) + key_size;
}

static uint32_t get_wide_state_count(const struct sen_keyed_state *keys)
{
    return (uint32_t)sen_min(MAX_OVERFLOW_STATES, MAX_OVERFLOW_PAIRS / keys->pair_count);
}

sen_atomic_pair_t *sen_keyed_state_get_overflow(struct sen_keyed_state *keys, uint64_t hash)
{
    sen_atomic_pair_t *states = sen_load_acquire(&keys->overflow_states);
    return states ? states + (hash >> 32) % keys->overflow_state_count * keys->pair_count : nullptr;
}

static bool close_if_idle(const uint64_t *item, void *user)
{
    const struct sen_eviction_policy *policy = user;
    struct sen_keyed_entry *entry = sen_container_of(item, struct sen_keyed_entry, hash);
    if (!policy->is_evictable(policy, entry))
        return false;
    atomic_store(&entry->is_closed, true);
    if (policy->is_evictable(policy, entry))
        return true;
    atomic_store(&entry->is_closed, false);
    return false;
}

/* A call's new entries are still idle, so its limiters would evict each other's endlessly. */
static bool close_if_idle_and_old(const uint64_t *item, void *policy)
{
    const struct sen_keyed_entry *entry = sen_container_of(item, struct sen_keyed_entry, hash);
    return entry->created_tick != (uint8_t)get_tick(policy) && close_if_idle(item, policy);
}

static void remove_entry(struct sen_keyed_state *keys, struct sen_keyed_entry *entry)
{
    sen_hash_table_remove(&keys->table, &entry->hash);
    sen_retire_object(keys->pool->retire_list, &entry->retired, sen_free_retired_object,
                      get_entry_size(keys, entry->key_size));
}

static bool evict_entry(struct sen_keyed_state *keys, const struct sen_eviction_policy *policy,
                        bool (*try_close)(const uint64_t *item, void *policy))
{
    uint64_t *item = sen_hash_table_evict(&keys->table, &keys->eviction_cursor, get_tick(policy),
                                          try_close, (void *)policy);
    if (item) {
        remove_entry(keys, sen_container_of(item, struct sen_keyed_entry, hash));
        sen_fetch_add_relaxed(&keys->pool->eviction_count, 1);
    }
    return item != nullptr;
}

static bool has_calls_in_flight(const sen_atomic_pair_t *state,
                                const struct sen_eviction_policy *policy)
{
    return state && policy->counts_in_flight && sen_pair_load(state).value > 0;
}

/*
 * The key may have been counted in `previous_state`, so the entry starts as a copy of that. Calls
 * in flight cannot be copied, so the key stays in overflow while there are any.
 */
static bool insert_entry(struct sen_keyed_state *keys, struct sen_keyed_entry *entry,
                         sen_atomic_pair_t *previous_state,
                         const struct sen_eviction_policy *policy)
{
    sen_store_relaxed(&entry->is_closed, true);
    sen_hash_table_insert(&keys->table, &entry->hash);
    if (has_calls_in_flight(previous_state, policy)) {
        remove_entry(keys, entry);
        return false;
    }
    for (size_t i = 0; previous_state && !policy->counts_in_flight && i < keys->pair_count; i++) {
        const sen_atomic_pair_t pair = sen_pair_load(&previous_state[i]);
        sen_pair_store(&entry->state[i], pair.key, pair.value);
    }
    atomic_store(&entry->is_closed, false);
    return true;
}

/* Returns the shared state that may have counted `key` so far, or NULL. */
static sen_atomic_pair_t *get_previous_state(struct sen_keyed_state *keys,
                                             const struct sen_hashed_key *key,
                                             const struct sen_eviction_policy *policy)
{
    if (policy->max_keys == SIZE_MAX && !keys->has_named_key_in_overflow)
        return nullptr;
    sen_atomic_pair_t *state = sen_keyed_state_get_overflow(keys, key->hash);
    return state || !keys->has_used_fallback ? state : keys->fallback_state;
}

/* The fallback state may have counted any key, so each overflow state starts as a copy of it. */
static void create_overflow_states(struct sen_keyed_state *keys,
                                   const struct sen_eviction_policy *policy)
{
    const bool is_wide = policy->max_pooled_keys == 0 ||
                         sen_load_relaxed(&keys->pool->wide_overflow_count) < MAX_WIDE_OVERFLOWS;
    const uint32_t wide_count = get_wide_state_count(keys);
    keys->overflow_state_count = is_wide ? wide_count : 1 + wide_count / NARROW_OVERFLOW_DIVISOR;
    const size_t pair_count = (size_t)keys->overflow_state_count * keys->pair_count;
    const sen_atomic_pair_t *fallback = keys->has_used_fallback ? keys->fallback_state : nullptr;
    sen_atomic_pair_t *states =
        has_calls_in_flight(fallback, policy) ? nullptr : calloc(pair_count, sizeof *states);
    for (size_t i = 0; states && fallback && !policy->counts_in_flight && i < pair_count; i++)
        states[i] = sen_pair_load(&fallback[i % keys->pair_count]);
    keys->has_used_fallback |= !states;
    sen_fetch_add_relaxed(&keys->pool->wide_overflow_count, states && is_wide);
    sen_store_release(&keys->overflow_states, states);
}

static bool is_pool_full(struct sen_keyed_state *keys, const struct sen_eviction_policy *policy)
{
    return policy->max_pooled_keys > 0 &&
           sen_load_relaxed(&keys->pool->pooled_key_count) >= policy->max_pooled_keys;
}

static bool is_table_full(struct sen_keyed_state *keys, const struct sen_eviction_policy *policy)
{
    return keys->table.count >= policy->max_keys ||
           (policy->max_keys != SIZE_MAX && keys->table.count >= UNPOOLED_KEY_COUNT &&
            is_pool_full(keys, policy));
}

static void update_pooled_key_count(struct sen_keyed_state *keys, bool is_pooled)
{
    const uint32_t old_count = keys->pooled_key_count;
    keys->pooled_key_count =
        is_pooled ? (uint32_t)sen_saturating_sub(keys->table.count, UNPOOLED_KEY_COUNT) : 0;
    if (keys->pooled_key_count != old_count)
        sen_fetch_add_relaxed(&keys->pool->pooled_key_count,
                              (size_t)keys->pooled_key_count - old_count);
}

static struct sen_keyed_entry *create_entry(struct sen_keyed_state *keys,
                                            const struct sen_hashed_key *key,
                                            const struct sen_eviction_policy *policy)
{
    sen_atomic_pair_t *previous_state = get_previous_state(keys, key, policy);
    struct sen_keyed_entry *entry = nullptr;
    if (has_calls_in_flight(previous_state, policy) ||
        (is_table_full(keys, policy) && !evict_entry(keys, policy, close_if_idle)) ||
        !sen_hash_table_reserve(&keys->table, keys->pool->retire_list) ||
        !(entry = calloc(1, get_entry_size(keys, key->bytes.size))))
        return nullptr;
    entry->hash = key->hash;
    entry->created_tick = (uint8_t)get_tick(policy);
    entry->key_size = (uint16_t)key->bytes.size;
    memcpy(entry->state + keys->pair_count, key->bytes.data, key->bytes.size);
    return insert_entry(keys, entry, previous_state, policy) ? entry : nullptr;
}

struct sen_keyed_entry *sen_keyed_state_get_or_create(struct sen_keyed_state *keys,
                                                      const struct sen_hashed_key *key,
                                                      const struct sen_eviction_policy *policy)
{
    if (is_pool_full(keys, policy))
        keys->pool->evict_pooled_key(keys->pool, policy->now_ns);
    pthread_mutex_lock(keys->lock);
    struct sen_keyed_entry *entry = sen_keyed_state_find(keys, key);
    if (!entry)
        entry = create_entry(keys, key, policy);
    if (!entry && !sen_load_relaxed(&keys->overflow_states))
        create_overflow_states(keys, policy);
    keys->has_named_key_in_overflow |= !entry && policy->max_keys == SIZE_MAX;
    update_pooled_key_count(keys, policy->max_pooled_keys > 0);
    pthread_mutex_unlock(keys->lock);
    if (!entry)
        sen_fetch_add_relaxed(&keys->pool->overflow_count, 1);
    return entry;
}

bool sen_keyed_state_shrink(struct sen_keyed_state *keys, const struct sen_eviction_policy *policy)
{
    const bool is_pooled = policy->max_pooled_keys > 0;
    pthread_mutex_lock(keys->lock);
    const bool has_shrunk = keys->pooled_key_count > 0 &&
                            (!is_pooled || evict_entry(keys, policy, close_if_idle_and_old));
    if (has_shrunk) {
        sen_hash_table_reserve(&keys->table, keys->pool->retire_list);
        update_pooled_key_count(keys, is_pooled);
    }
    pthread_mutex_unlock(keys->lock);
    return has_shrunk;
}

bool sen_keyed_state_for_each(struct sen_keyed_state *keys, sen_state_visitor_fn *visit, void *user)
{
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&keys->table);
    for (uint64_t *item; (item = sen_hash_table_next(&iterator));) {
        struct sen_keyed_entry *entry = sen_container_of(item, struct sen_keyed_entry, hash);
        if (!visit(user, entry->state, entry))
            return false;
    }
    sen_atomic_pair_t *states = sen_load_acquire(&keys->overflow_states);
    for (size_t i = 0; states && i < keys->overflow_state_count; i++)
        if (!visit(user, states + i * keys->pair_count, nullptr))
            return false;
    return true;
}

void sen_keyed_state_free(struct sen_keyed_state *keys)
{
    sen_atomic_pair_t *states = sen_load_relaxed(&keys->overflow_states);
    update_pooled_key_count(keys, false);
    if (states && keys->overflow_state_count == get_wide_state_count(keys))
        atomic_fetch_sub(&keys->pool->wide_overflow_count, 1);
    sen_hash_table_free_items(&keys->table, offsetof(struct sen_keyed_entry, hash));
    free(states);
}
