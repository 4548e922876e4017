/*
 * Keyed state: a bounded table of limiter state by key, such as a param value or an origin. Lookups
 * are lock-free, in a read section. In a full table a new key evicts an idle one; if none is idle,
 * new keys share overflow states by hash.
 *
 * A pattern rule has a table for each matching name, and untrusted input can supply any number of
 * names. Those tables are therefore pooled: they also have a common cap, and evicting an idle key
 * from one frees capacity in the others.
 */
#ifndef SEN_CORE_LIMITER_KEYED_STATE_H
#define SEN_CORE_LIMITER_KEYED_STATE_H

#include "base/atomic_pair.h"
#include "base/hash.h"
#include "base/hash_table.h"

/* A longer key is stored as a prefix and a keyed 128-bit digest, in SEN_MAX_KEY_SIZE + 1 bytes. */
#define SEN_MAX_KEY_SIZE 256
#define SEN_KEY_PREFIX_SIZE (SEN_MAX_KEY_SIZE + 1 - 16)

#define SEN_KEYED_STATE_LOCK_COUNT 8

/* What all the keyed states of an engine share. */
struct sen_keyed_state_pool {
    struct sen_hash_secret secret;
    struct sen_retire_list *retire_list;
    size_t default_max_keys;
    /* Evicts an idle key from any pooled table, if it finds one. Called under no lock. */
    void (*evict_pooled_key)(struct sen_keyed_state_pool *pool, uint64_t now_ns);

    /* The tables share a few locks, so that all can be taken around fork(). */
    alignas(SEN_CACHE_LINE_SIZE) pthread_mutex_t locks[SEN_KEYED_STATE_LOCK_COUNT];
    /* For evict_pooled_key: its search position, and the hash of the last resource it shrank. */
    struct sen_eviction_cursor resource_cursor;
    uint64_t last_shrunk_hash;
    _Atomic uint32_t table_count;
    _Atomic size_t pooled_key_count, wide_overflow_count;
    _Atomic uint64_t eviction_count, overflow_count;
};

struct sen_keyed_entry {
    struct sen_retired_object retired;
    _Atomic uint64_t block_count;
    uint64_t hash;
    uint16_t key_size;
    atomic_bool is_closed;     /* it is being created or evicted */
    uint8_t created_tick;      /* the low bits */
    sen_atomic_pair_t state[]; /* followed by the key */
};

struct sen_keyed_state {
    struct sen_hash_table table;
    uint32_t pair_count;           /* of each key's state */
    uint32_t pooled_key_count;     /* this table's part of the pool's count */
    uint32_t overflow_state_count; /* set before overflow_states is published */
    bool has_used_fallback;
    bool has_named_key_in_overflow;
    struct sen_eviction_cursor eviction_cursor;
    struct sen_keyed_state_pool *pool;
    pthread_mutex_t *lock;
    _Atomic(sen_atomic_pair_t *) overflow_states;
    sen_atomic_pair_t *fallback_state; /* shared if overflow_states cannot be allocated, or NULL */
};

struct sen_hashed_key {
    sen_arg_t bytes;
    uint64_t hash;
    size_t pair_count; /* of the table, which locates the key in an entry */
};

/* Initializes a zeroed table. `fallback_state` may be NULL. */
void sen_keyed_state_init(struct sen_keyed_state *keys, struct sen_keyed_state_pool *pool,
                          size_t pair_count, sen_atomic_pair_t *fallback_state);
void sen_keyed_state_free(struct sen_keyed_state *keys);

/* Returns `key` or, if it is over SEN_MAX_KEY_SIZE, its stored form, written to `buffer`. */
sen_arg_t sen_shorten_key(const struct sen_keyed_state_pool *pool, sen_arg_t key,
                          unsigned char *buffer);

static inline sen_arg_t sen_get_entry_key(const struct sen_keyed_entry *entry, size_t pair_count)
{
    return (sen_arg_t){ entry->state + pair_count, entry->key_size };
}

SEN_INLINE bool sen_keyed_entry_has_key(const uint64_t *item, const void *expected)
{
    const struct sen_hashed_key *key = expected;
    const struct sen_keyed_entry *entry = sen_container_of(item, struct sen_keyed_entry, hash);
    return sen_bytes_equal(key->bytes, entry->state + key->pair_count, entry->key_size);
}

SEN_INLINE struct sen_keyed_entry *sen_keyed_state_find(struct sen_keyed_state *keys,
                                                        const struct sen_hashed_key *key)
{
    uint64_t *item = sen_hash_table_find(&keys->table, key->hash, sen_keyed_entry_has_key, key);
    return item ? sen_container_of(item, struct sen_keyed_entry, hash) : nullptr;
}

/* The caps and the eviction test, which the table's owner supplies with each insertion. */
struct sen_eviction_policy {
    size_t max_keys;        /* SIZE_MAX when inserting a key that a rule names */
    size_t max_pooled_keys; /* 0 if the table is not pooled */
    uint64_t now_ns;
    bool counts_in_flight; /* the state is a gauge, so it cannot be copied */
    bool (*is_evictable)(const struct sen_eviction_policy *policy, struct sen_keyed_entry *entry);
    const void *owner; /* for is_evictable */
};

/* Returns NULL if the key has to use an overflow state. */
struct sen_keyed_entry *sen_keyed_state_get_or_create(struct sen_keyed_state *keys,
                                                      const struct sen_hashed_key *key,
                                                      const struct sen_eviction_policy *policy);

/* Frees pool capacity by evicting an idle key, or by leaving the pool if `policy` is not pooled. */
bool sen_keyed_state_shrink(struct sen_keyed_state *keys, const struct sen_eviction_policy *policy);

/* Returns the overflow state for `hash`, or NULL if the table has none. */
sen_atomic_pair_t *sen_keyed_state_get_overflow(struct sen_keyed_state *keys, uint64_t hash);

/*
 * After an acquisition from `entry`, or from overflow if that is NULL: returns whether that state
 * still belongs to `key`. If not, the caller must refund. An entry is closed before its state is
 * tested for eviction or copied, so either the caller or the evicting thread sees the other.
 */
SEN_INLINE bool sen_keyed_state_confirm(struct sen_keyed_state *keys,
                                        const struct sen_hashed_key *key,
                                        struct sen_keyed_entry *entry)
{
    return entry ? !atomic_load(&entry->is_closed) : !sen_keyed_state_find(keys, key);
}

/* `entry` is NULL for an overflow state. Returning false stops the iteration. */
typedef bool sen_state_visitor_fn(void *user, sen_atomic_pair_t *state,
                                  struct sen_keyed_entry *entry);

/* Returns false if `visit` did. */
bool sen_keyed_state_for_each(struct sen_keyed_state *keys, sen_state_visitor_fn *visit,
                              void *user);

#endif
