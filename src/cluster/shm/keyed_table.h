/*
 * The bounded tables of limiter state by key. Lookups are lock-free. A member pins an entry while
 * it uses it, so a member that is stopped partway never writes to the state of another key.
 */
#ifndef SEN_CLUSTER_SHM_KEYED_TABLE_H
#define SEN_CLUSTER_SHM_KEYED_TABLE_H

#include "cluster/shm/directory.h"
#include "cluster/shm/members.h"

struct sen_shm_entry {
    _Atomic uint64_t key_high;      /* the entry's tag holds most of the low half of the key */
    _Atomic uint64_t busy_until_ns; /* the state is idle after this time; unused for a gauge */
    sen_atomic_pair_t state[];
};

/* One member's lookup of one key. */
struct sen_shm_lookup {
    struct sen_shm *shm;
    const struct sen_shm_table *table;
    sen_shm_key_t key;
    sen_shm_member_t member;
    _Atomic uint32_t *pin; /* the pin count that protects the entry that was found, or NULL */
};

/* Returns the key's entry, pinned, or NULL. */
struct sen_shm_entry *sen_shm_find_entry(struct sen_shm_lookup *lookup);

/*
 * Returns the key's entry, pinned, and creates it if necessary. A new rate limiter starts as a copy
 * of the record `overflow`, if that exists. Returns NULL if the key must use that record instead.
 */
struct sen_shm_entry *sen_shm_get_or_create_entry(struct sen_shm_lookup *lookup,
                                                  const struct sen_shm_record *overflow,
                                                  uint64_t now_ns);

/*
 * Call this after acquiring from an overflow state. Returns true if the key still has no entry, so
 * that a future entry will include the acquisition. Otherwise the caller must roll it back.
 */
bool sen_shm_confirm_absent(struct sen_shm_lookup *lookup);

SEN_INLINE void sen_shm_unpin_entry(struct sen_shm_lookup *lookup)
{
    if (lookup->pin)
        atomic_fetch_sub(lookup->pin, 1);
    lookup->pin = nullptr;
}

#endif
