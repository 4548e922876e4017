/* A directory uses open addressing, and writes each slot once, with one compare-and-swap. */
#include "cluster/shm/directory.h"

/* A slot has the low half of the key, 40 bits of the high half, and the record's cache line. */
#define LINE_MASK UINT64_C(0xffffff)
#define NO_SPACE LINE_MASK

#define MAX_PROBES 64

/* Returns NULL if `slot` is empty, or if `size` bytes at its line would exceed the arena. */
static void *get_record(const struct sen_shm_directory *directory, sen_atomic_pair_t slot,
                        size_t size)
{
    const size_t offset = (slot.value & LINE_MASK) * SEN_CACHE_LINE_SIZE;
    return slot.key && offset + size <= directory->arena_size ? directory->arena + offset : nullptr;
}

/* Returns the slot that has `key`, or the empty slot for it, or NULL. `observed` gets its value. */
static sen_atomic_pair_t *find_slot(const struct sen_shm_directory *directory, sen_shm_key_t key,
                                    sen_atomic_pair_t *observed)
{
    for (size_t i = 0; i < MAX_PROBES; i++) {
        sen_atomic_pair_t *slot =
            &directory->slots[((key.low64 >> 1) + i) & (directory->slot_count - 1)];
        *observed = sen_pair_load(slot);
        if (observed->key == 0 ||
            (observed->key == (key.low64 | 1) && !((observed->value ^ key.high64) & ~LINE_MASK)))
            return slot;
    }
    return nullptr;
}

void *sen_shm_find_record(const struct sen_shm *shm, const struct sen_shm_record *record)
{
    const struct sen_shm_directory *directory = &shm->directories[record->directory_id];
    sen_atomic_pair_t observed;
    if (!find_slot(directory, record->key, &observed))
        return nullptr;
    return get_record(directory, observed, record->zeroed_size);
}

/* Returns the line of a new record, or NO_SPACE. If it loses the race for a slot, it is unused. */
static uint64_t allocate_record(struct sen_shm *shm, const struct sen_shm_record *record,
                                size_t size)
{
    const struct sen_shm_directory *directory = &shm->directories[record->directory_id];
    const size_t max_end = directory->arena_size >> record->is_untrusted;
    size = (size + SEN_CACHE_LINE_SIZE - 1) / SEN_CACHE_LINE_SIZE * SEN_CACHE_LINE_SIZE;
    uint64_t offset = sen_load_relaxed(directory->used_bytes);
    do {
        if (offset > max_end || size > max_end - offset)
            return NO_SPACE;
    } while (!atomic_compare_exchange_weak(directory->used_bytes, &offset, offset + size));

    unsigned char *bytes = directory->arena + offset;
    if (!sen_shm_allocate_range(shm, bytes, size)) {
        atomic_compare_exchange_strong(directory->used_bytes, &(uint64_t){ offset + size }, offset);
        return NO_SPACE;
    }
    memset(bytes, 0, size);
    bytes += record->zeroed_size;
    for (size_t i = 0; i < record->part_count; i++)
        bytes = mempcpy(bytes, record->parts[i].data, record->parts[i].size);
    return offset / SEN_CACHE_LINE_SIZE;
}

void *sen_shm_get_or_create_record(struct sen_shm *shm, const struct sen_shm_record *record)
{
    const struct sen_shm_directory *directory = &shm->directories[record->directory_id];
    size_t size = record->zeroed_size;
    for (size_t i = 0; i < record->part_count; i++)
        size += record->parts[i].size;

    uint64_t line = NO_SPACE;
    sen_atomic_pair_t observed;
    for (sen_atomic_pair_t *slot; (slot = find_slot(directory, record->key, &observed));) {
        if (observed.key)
            return get_record(directory, observed, size);
        if (line == NO_SPACE)
            line = allocate_record(shm, record, size);
        if (line == NO_SPACE && !record->caches_failure)
            break;
        sen_pair_compare_exchange(slot, observed, record->key.low64 | 1,
                                  (record->key.high64 & ~LINE_MASK) | line);
    }
    return nullptr;
}

bool sen_shm_is_directory_valid(const struct sen_shm_directory *directory)
{
    for (size_t i = 0; i < directory->slot_count; i++) {
        const sen_atomic_pair_t slot = sen_pair_load(&directory->slots[i]);
        const uint64_t line = slot.value & LINE_MASK;
        const bool is_allocated = line * SEN_CACHE_LINE_SIZE < atomic_load(directory->used_bytes);
        if (slot.key ? line != NO_SPACE && !is_allocated : slot.value != 0)
            return false;
    }
    const uint64_t used_bytes = atomic_load(directory->used_bytes);
    return used_bytes <= directory->arena_size && used_bytes % SEN_CACHE_LINE_SIZE == 0;
}

void *sen_shm_next_record(struct sen_shm_iterator *iterator, size_t min_size)
{
    const struct sen_shm_directory *directory = iterator->directory;
    if (atomic_load(directory->used_bytes) == 0)
        return nullptr;
    for (size_t i = iterator->next_index; i < directory->slot_count; i++) {
        unsigned char *bytes = get_record(directory, sen_pair_load(&directory->slots[i]), min_size);
        if (bytes) {
            const size_t offset = (size_t)(bytes - directory->arena);
            iterator->next_index = i + 1;
            iterator->max_extra_size = directory->arena_size - offset - min_size;
            return bytes;
        }
    }
    return nullptr;
}
