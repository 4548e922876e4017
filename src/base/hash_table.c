/* Writing and iterating the hash table: linear probing, with a load factor of at most one half. */
#include "base/hash_table.h"

#include <string.h>

uint64_t sen_hash_table_tombstone;

static char *tag_item(uint64_t *item)
{
    return (char *)item + sen_hash_table_get_tag(*item);
}

/* Returns the item in bucket `index`, modulo the capacity; NULL if it is empty or a tombstone. */
static uint64_t *get_item(struct sen_hash_table_buckets *buckets, size_t index)
{
    uint64_t *item =
        sen_hash_table_untag(sen_load_acquire(&buckets->tagged_items[index & buckets->mask]));
    return item == &sen_hash_table_tombstone ? nullptr : item;
}

/* Returns the first bucket of the probe sequence of `hash` that holds `item`, which may be NULL. */
static _Atomic(char *) *find_bucket(struct sen_hash_table_buckets *buckets, uint64_t hash,
                                    const uint64_t *item)
{
    size_t index = hash;
    while (get_item(buckets, index) != item)
        index++;
    return &buckets->tagged_items[index & buckets->mask];
}

static size_t get_allocation_size(size_t capacity)
{
    return sizeof(struct sen_hash_table_buckets) + capacity * sizeof(char *);
}

static struct sen_hash_table_buckets *allocate_buckets(size_t min_capacity)
{
    size_t capacity = 4;
    while (capacity < min_capacity)
        capacity *= 2;
    struct sen_hash_table_buckets *buckets = calloc(1, get_allocation_size(capacity));
    if (buckets)
        buckets->mask = capacity - 1;
    return buckets;
}

bool sen_hash_table_init_fixed(struct sen_hash_table *table, size_t max_count)
{
    *table = (struct sen_hash_table){ .buckets = allocate_buckets(2 * max_count) };
    return sen_load_relaxed(&table->buckets) != nullptr;
}

void sen_hash_table_reset(struct sen_hash_table *table)
{
    struct sen_hash_table_buckets *buckets = sen_load_relaxed(&table->buckets);
    if (table->count + table->tombstone_count > 0)
        memset(buckets->tagged_items, 0, (buckets->mask + 1) * sizeof(char *));
    table->count = table->tombstone_count = 0;
}

bool sen_hash_table_reserve(struct sen_hash_table *table, struct sen_retire_list *retire_list)
{
    struct sen_hash_table_buckets *old = sen_load_relaxed(&table->buckets);
    const size_t new_count = (size_t)table->count + 1;
    const bool has_capacity = old && 2 * (new_count + table->tombstone_count) <= old->mask + 1;
    if (has_capacity && old->mask < 32 * new_count)
        return true;

    /* A load factor of at most 0.4 leaves headroom for tombstones before the next rebuild. */
    struct sen_hash_table_buckets *buckets = allocate_buckets((5 * new_count + 1) / 2);
    if (!buckets)
        return has_capacity;

    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(table);
    for (uint64_t *item; (item = sen_hash_table_next(&iterator));)
        sen_store_relaxed(find_bucket(buckets, *item, nullptr), tag_item(item));
    table->tombstone_count = 0;
    atomic_store(&table->buckets, buckets);
    if (old && retire_list)
        sen_retire_object(retire_list, &old->retired, sen_free_retired_object,
                          get_allocation_size(old->mask + 1));
    else
        free(old);
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the check does not see atomic stores
void sen_hash_table_insert(struct sen_hash_table *table, uint64_t *item)
{
    _Atomic(char *) *bucket = find_bucket(sen_load_relaxed(&table->buckets), *item, nullptr);
    if (atomic_exchange(bucket, tag_item(item)))
        table->tombstone_count--;
    table->count++;
}

void sen_hash_table_remove(struct sen_hash_table *table, const uint64_t *item)
{
    atomic_store(find_bucket(sen_load_relaxed(&table->buckets), *item, item),
                 (char *)&sen_hash_table_tombstone);
    table->count--;
    table->tombstone_count++;
}

void sen_hash_table_clear(struct sen_hash_table *table)
{
    free(sen_load_relaxed(&table->buckets));
    sen_store_relaxed(&table->buckets, nullptr);
    table->count = table->tombstone_count = 0;
}

void sen_hash_table_free_items(struct sen_hash_table *table, size_t hash_offset)
{
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(table);
    for (uint64_t *item; (item = sen_hash_table_next(&iterator));)
        free((char *)item - hash_offset);
    sen_hash_table_clear(table);
}

uint64_t *sen_hash_table_next(struct sen_hash_table_iterator *iterator)
{
    uint64_t *item = nullptr;
    while (!item && iterator->buckets && iterator->next_index <= iterator->buckets->mask)
        item = get_item(iterator->buckets, iterator->next_index++);
    return item;
}

static uint64_t *get_next_candidate(struct sen_hash_table *table, size_t *position)
{
    /* An odd stride visits every bucket. A stride of 1 would empty the buckets behind the cursor
     * and fill those ahead of it, where probe sequences would grow long. */
    const size_t stride = 0x9e3779b1;
    uint64_t *item = nullptr;
    while (!item && table->count > 0)
        item = get_item(sen_load_relaxed(&table->buckets), *position += stride);
    return item;
}

uint64_t *sen_hash_table_evict(struct sen_hash_table *table, struct sen_eviction_cursor *cursor,
                               uint64_t tick, bool (*try_evict)(const uint64_t *item, void *user),
                               void *user)
{
    /* Each attempt is a cache miss, so a table in which every item is in use gets few of them. */
    cursor->failure_count = cursor->tick == (uint32_t)tick ? cursor->failure_count : 0;
    cursor->tick = (uint32_t)tick;
    for (int attempts = cursor->failure_count < 4 ? 16 : 1; attempts > 0; attempts--) {
        uint64_t *item = get_next_candidate(table, &cursor->position);
        if (item && try_evict(item, user)) {
            cursor->failure_count -= cursor->failure_count > 0;
            return item;
        }
    }
    cursor->failure_count += cursor->failure_count < 8;
    return nullptr;
}
