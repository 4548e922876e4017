/*
 * Finding, creating and evicting the entries of a set-associative table.
 *
 * Only creation takes a lock, on one set. The lock of a dead member is taken over. The lock of a
 * stopped member is awaited once, until a timeout; new keys of that set then use overflow states.
 */
#include "cluster/shm/keyed_table.h"

#include "cluster/shm/gauge.h"

#include <sched.h>

/* A tag has 44 bits of the key, an 18-bit sequence number and a status. An unused way's is 0. */
enum tag_status { INITIALIZING = 1, READY, EVICTING };
#define STATUS_MASK UINT64_C(3)
#define SEQUENCE_STEP UINT64_C(4)
#define KEY_MASK (~UINT64_C(0xfffff))

/* A flag in a set's lock word: a wait for this holder has already timed out. */
#define LOCK_STALLED (UINT64_C(1) << 31)
#define LOCK_TIMEOUT_NS (100 * SEN_NS_PER_MS)

static uint64_t replace_status(uint64_t tag, enum tag_status status)
{
    return (tag & ~STATUS_MASK) | status;
}

SEN_INLINE size_t get_set_index(const struct sen_shm_lookup *lookup)
{
    return (size_t)((sen_u128)lookup->key.high64 * lookup->table->set_count >> 64);
}

SEN_INLINE struct sen_shm_set *get_set(const struct sen_shm_lookup *lookup)
{
    return &lookup->table->sets[get_set_index(lookup)];
}

/* Entries are stored way by way, so the file's memory use grows with the number of keys. */
SEN_INLINE size_t get_entry_index(const struct sen_shm_lookup *lookup, size_t way)
{
    return way * lookup->table->set_count + get_set_index(lookup);
}

SEN_INLINE struct sen_shm_entry *get_entry(const struct sen_shm_lookup *lookup, size_t way)
{
    const struct sen_shm_table *table = lookup->table;
    return (void *)(table->entries + get_entry_index(lookup, way) * table->entry_size);
}

SEN_INLINE bool matches_key(const struct sen_shm_lookup *lookup, uint64_t tag)
{
    return !((tag ^ lookup->key.low64) & KEY_MASK);
}

SEN_INLINE _Atomic uint32_t *get_pin(const struct sen_shm_lookup *lookup, uint32_t member_index,
                                     size_t way)
{
    return &lookup->shm->pins[member_index][get_entry_index(lookup, way) % SEN_SHM_PIN_COUNT];
}

SEN_INLINE void pin_entry(struct sen_shm_lookup *lookup, size_t way)
{
    lookup->pin = get_pin(lookup, sen_shm_get_member_index(lookup->member), way);
    atomic_fetch_add(lookup->pin, 1);
}

/* An eviction marks the tag and then reads the pins, so it either sees this pin or is cancelled. */
SEN_INLINE bool pin_if_key_matches(struct sen_shm_lookup *lookup, size_t way)
{
    _Atomic uint64_t *tag_word = &get_set(lookup)->tags[way];
    pin_entry(lookup, way);
    uint64_t tag = atomic_load(tag_word);
    while (matches_key(lookup, tag) && (tag & STATUS_MASK) == EVICTING &&
           !atomic_compare_exchange_weak(tag_word, &tag, replace_status(tag, READY))) {
    }
    if (matches_key(lookup, tag) && (tag & STATUS_MASK) >= READY &&
        sen_load_relaxed(&get_entry(lookup, way)->key_high) == lookup->key.high64)
        return true;
    sen_shm_unpin_entry(lookup);
    return false;
}

struct sen_shm_entry *sen_shm_find_entry(struct sen_shm_lookup *lookup)
{
    const struct sen_shm_set *set = get_set(lookup);
    uint64_t tag;
    for (size_t way = 0; way < SEN_SHM_WAY_COUNT && (tag = atomic_load(&set->tags[way])); way++)
        if (matches_key(lookup, tag) && pin_if_key_matches(lookup, way))
            return get_entry(lookup, way);
    return nullptr;
}

bool sen_shm_confirm_absent(struct sen_shm_lookup *lookup)
{
    /* A new sequence number makes a concurrent init_entry copy the overflow state again. */
    struct sen_shm_set *set = get_set(lookup);
    for (size_t way = 0; way < SEN_SHM_WAY_COUNT; way++) {
        uint64_t tag = atomic_load(&set->tags[way]);
        while (matches_key(lookup, tag) && (tag & STATUS_MASK) == INITIALIZING &&
               !atomic_compare_exchange_weak(
                   &set->tags[way], &tag, (tag & KEY_MASK) | ((tag + SEQUENCE_STEP) & ~KEY_MASK))) {
        }
    }
    const bool is_absent = !sen_shm_find_entry(lookup);
    sen_shm_unpin_entry(lookup);
    return is_absent;
}

/* Returns false if a live member has held the lock for longer than LOCK_TIMEOUT_NS. */
static bool lock_set(const struct sen_shm_lookup *lookup)
{
    _Atomic uint64_t *lock = &get_set(lookup)->lock;
    sen_shm_member_t last_holder = 0;
    uint64_t deadline_ns = 0;
    for (unsigned attempt = 0;; attempt++) {
        uint64_t observed = atomic_load(lock);
        if (!sen_shm_is_member_alive(lookup->shm, observed & ~LOCK_STALLED)) {
            if (atomic_compare_exchange_strong(lock, &observed, lookup->member))
                return true;
        } else if (observed & LOCK_STALLED) {
            if (!sen_shm_reap_members_if_due(lookup->shm))
                return false;
        } else if (attempt < 8) {
            sched_yield();
        } else {
            const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
            deadline_ns = observed == last_holder ? deadline_ns : now_ns + LOCK_TIMEOUT_NS;
            last_holder = observed;
            sen_shm_reap_member(lookup->shm, sen_shm_get_member_index(observed));
            if (now_ns > deadline_ns)
                atomic_compare_exchange_strong(lock, &observed, observed | LOCK_STALLED);
            else
                sen_sleep_ns(20000);
        }
    }
}

static bool holds_gauges(const struct sen_shm_lookup *lookup)
{
    return lookup->table == &lookup->shm->tables[SEN_SHM_GAUGE_TABLE];
}

static bool is_idle(const struct sen_shm_lookup *lookup, size_t way, uint64_t now_ns)
{
    const struct sen_shm_entry *entry = get_entry(lookup, way);
    if (holds_gauges(lookup))
        return sen_shm_count_units(lookup->shm, entry->state) == 0;
    return atomic_load(&entry->busy_until_ns) <= now_ns;
}

static bool is_pinned(const struct sen_shm_lookup *lookup, size_t way)
{
    for (uint32_t index = sen_shm_get_member_index_end(lookup->shm); index-- > 0;)
        if (atomic_load(get_pin(lookup, index, way)) != 0 &&
            atomic_load(&lookup->shm->generations[index]) & 1)
            return true;
    return false;
}

/*
 * Returns a way that is tagged INITIALIZING for the key, or SEN_SHM_WAY_COUNT. The set must be
 * locked, so an entry that is already INITIALIZING was abandoned by a dead member.
 */
static size_t claim_way(const struct sen_shm_lookup *lookup, uint64_t now_ns)
{
    _Atomic uint64_t *tags = get_set(lookup)->tags;
    const uint64_t new_tag = (lookup->key.low64 & KEY_MASK) | INITIALIZING;

    /* Ways are first used in order, so that a lookup can stop at the first unused one. */
    for (size_t way = 0; way < SEN_SHM_WAY_COUNT; way++) {
        const uint64_t tag = atomic_load(&tags[way]);
        if ((tag & STATUS_MASK) >= READY)
            continue;
        if (tag == 0 &&
            !sen_shm_allocate_range(lookup->shm, get_entry(lookup, way), lookup->table->entry_size))
            break;
        atomic_store(&tags[way], new_tag);
        return way;
    }

    for (size_t i = 0; i < SEN_SHM_WAY_COUNT; i++) {
        const size_t way = ((uint16_t)lookup->key.low64 + i) % SEN_SHM_WAY_COUNT;
        const uint64_t tag = atomic_load(&tags[way]);
        if ((tag & STATUS_MASK) < READY || !is_idle(lookup, way, now_ns))
            continue;
        uint64_t evicting_tag = replace_status(tag, EVICTING);
        atomic_store(&tags[way], evicting_tag);
        if (!is_pinned(lookup, way) && is_idle(lookup, way, now_ns) &&
            atomic_compare_exchange_strong(&tags[way], &evicting_tag, new_tag)) {
            sen_fetch_add_relaxed(&lookup->shm->header->eviction_count, 1);
            return way;
        }
    }
    return SEN_SHM_WAY_COUNT;
}

static struct sen_shm_entry *init_entry(struct sen_shm_lookup *lookup, size_t way,
                                        const struct sen_shm_record *overflow)
{
    _Atomic uint64_t *tag_word = &get_set(lookup)->tags[way];
    struct sen_shm_entry *entry = get_entry(lookup, way);
    sen_store_relaxed(&entry->key_high, lookup->key.high64);
    sen_store_relaxed(&entry->busy_until_ns, 0);
    pin_entry(lookup, way);

    uint64_t tag = atomic_load(tag_word);
    do {
        const sen_atomic_pair_t *source =
            holds_gauges(lookup) ? nullptr : sen_shm_find_record(lookup->shm, overflow);
        for (size_t i = 0; i < overflow->zeroed_size / sizeof *source; i++) {
            const sen_atomic_pair_t pair =
                source ? sen_pair_load(&source[i]) : (sen_atomic_pair_t){ 0 };
            __atomic_store_n(&entry->state[i].key, pair.key, __ATOMIC_RELAXED);
            __atomic_store_n(&entry->state[i].value, pair.value, __ATOMIC_RELAXED);
        }
    } while (!atomic_compare_exchange_strong(tag_word, &tag, replace_status(tag, READY)));
    return entry;
}

struct sen_shm_entry *sen_shm_get_or_create_entry(struct sen_shm_lookup *lookup,
                                                  const struct sen_shm_record *overflow,
                                                  uint64_t now_ns)
{
    const bool is_locked = lock_set(lookup);
    struct sen_shm_entry *entry = sen_shm_find_entry(lookup);
    if (!is_locked)
        return entry;
    const size_t way = entry ? SEN_SHM_WAY_COUNT : claim_way(lookup, now_ns);
    if (way < SEN_SHM_WAY_COUNT)
        entry = init_entry(lookup, way, overflow);
    atomic_store(&get_set(lookup)->lock, 0);
    if (!entry)
        sen_shm_reap_members_if_due(lookup->shm); /* dead members may hold pins or units */
    return entry;
}
