/*
 * An intrusive hash table with lock-free reads. An item is a pointer to the uint64_t hash inside
 * the caller's object, from which sen_container_of recovers the object.
 *
 * Threads: writers hold a lock of the table's owner. Readers hold that lock too, or are in a read
 *          section (epoch.h).
 */
#ifndef SEN_BASE_HASH_TABLE_H
#define SEN_BASE_HASH_TABLE_H

#include "base/compiler.h"
#include "base/retire_list.h"

struct sen_hash_table_buckets {
    struct sen_retired_object retired;
    size_t mask;
    _Atomic(char *) tagged_items[]; /* an item plus its tag, or NULL */
};

/* A zeroed table is empty. */
struct sen_hash_table {
    _Atomic(struct sen_hash_table_buckets *) buckets;
    uint32_t count;
    uint32_t tombstone_count;
};

/* Replaces a removed item, so that probes continue past it. */
extern uint64_t sen_hash_table_tombstone __attribute__((visibility("hidden")));

/* Three hash bits, stored in the pointer, let a probe skip most items without reading them. */
SEN_INLINE size_t sen_hash_table_get_tag(uint64_t hash)
{
    return hash >> 61;
}

SEN_INLINE uint64_t *sen_hash_table_untag(char *tagged_item)
{
    return tagged_item ? (void *)(tagged_item - (uintptr_t)tagged_item % sizeof(uint64_t))
                       : nullptr;
}

/* Returns the item that has `hash` and satisfies `has_key`, or NULL. `has_key` may be NULL. */
SEN_INLINE uint64_t *sen_hash_table_find(const struct sen_hash_table *table, uint64_t hash,
                                         bool (*has_key)(const uint64_t *item, const void *key),
                                         const void *key)
{
    struct sen_hash_table_buckets *buckets =
        sen_load_acquire(&((struct sen_hash_table *)table)->buckets);
    if (!buckets)
        return nullptr;
    for (size_t i = hash;; i++) {
        char *tagged_item = atomic_load(&buckets->tagged_items[i & buckets->mask]);
        if (!tagged_item)
            return nullptr;
        uint64_t *item = sen_hash_table_untag(tagged_item);
        if ((uintptr_t)tagged_item % sizeof(uint64_t) == sen_hash_table_get_tag(hash) &&
            *item == hash && item != &sen_hash_table_tombstone && (!has_key || has_key(item, key)))
            return item;
    }
}

/*
 * Ensures capacity for one insertion, and shrinks a table that is nearly empty. Returns false if
 * memory ran out. Replaced buckets go to `retire_list`, or are freed at once if it is NULL.
 */
bool sen_hash_table_reserve(struct sen_hash_table *table, struct sen_retire_list *retire_list);

/*
 * Initializes a table that takes `max_count` insertions without sen_hash_table_reserve, and so
 * without allocating. Returns false if memory ran out.
 */
bool sen_hash_table_init_fixed(struct sen_hash_table *table, size_t max_count);

/* Removes every item but keeps the buckets. The table must have no concurrent reader. */
void sen_hash_table_reset(struct sen_hash_table *table);

/* Call sen_hash_table_reserve first, unless the table's capacity is fixed. */
void sen_hash_table_insert(struct sen_hash_table *table, uint64_t *item);

/* `item` must be in the table. This is safe during an iteration. */
void sen_hash_table_remove(struct sen_hash_table *table, const uint64_t *item);

/* Frees the buckets but not the items, and leaves the table empty. */
void sen_hash_table_clear(struct sen_hash_table *table);

/* As sen_hash_table_clear, and passes to free() each object, whose hash is at `hash_offset`. */
void sen_hash_table_free_items(struct sen_hash_table *table, size_t hash_offset);

/* An iteration visits, exactly once, each item that is in the table from its start to its end. */
struct sen_hash_table_iterator {
    struct sen_hash_table_buckets *buckets;
    size_t next_index;
};

static inline struct sen_hash_table_iterator
sen_hash_table_iterate(const struct sen_hash_table *table)
{
    return (struct sen_hash_table_iterator){
        .buckets = sen_load_acquire(&((struct sen_hash_table *)table)->buckets),
    };
}

/* Returns NULL at the end. */
uint64_t *sen_hash_table_next(struct sen_hash_table_iterator *iterator);

/* The position of a table's search for an item to evict. It starts zeroed. */
struct sen_eviction_cursor {
    size_t position;
    uint32_t failure_count; /* failed searches less successful ones, in `tick` */
    uint32_t tick;
};

/*
 * Calls `try_evict` on a few items from `cursor` on, and returns the first for which it returns
 * true, or NULL. After repeated failures in the same `tick`, a search tries only one item.
 */
uint64_t *sen_hash_table_evict(struct sen_hash_table *table, struct sen_eviction_cursor *cursor,
                               uint64_t tick, bool (*try_evict)(const uint64_t *item, void *user),
                               void *user);

#endif
