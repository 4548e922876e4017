/* The position of each region in the file, and the allocation of its storage. */
#include "cluster/shm/shm.h"

#define MIB ((size_t)1 << 20)

/* An allocation in a full file system is slow, so none is tried for this long after a failure. */
#define ALLOCATION_RETRY_NS (250 * SEN_NS_PER_MS)

static const struct sen_shm_directory directory_sizes[SEN_SHM_DIRECTORY_COUNT] = {
    [SEN_SHM_NAMED] = { .slot_count = 32768, .arena_size = 32 * MIB },
    [SEN_SHM_OVERFLOW] = { .slot_count = 16384, .arena_size = 8 * MIB },
    [SEN_SHM_STATISTICS] = { .slot_count = 262144, .arena_size = 32 * MIB },
    [SEN_SHM_CONTROLS] = { .slot_count = 16384, .arena_size = MIB },
};

/* For windows of up to 2, 17, 129 and 1,025 buckets. A table holds max_values / divisor keys. */
static const struct {
    size_t pair_count, divisor;
} table_sizes[SEN_SHM_TABLE_COUNT] = {
    { 2, 1 }, { 18, 1 }, { 130, 16 }, { SEN_SHM_MAX_PAIRS, 128 }, [SEN_SHM_GAUGE_TABLE] = { 0, 16 },
};

static size_t round_up_to_lines(size_t size)
{
    return (size + SEN_CACHE_LINE_SIZE - 1) / SEN_CACHE_LINE_SIZE * SEN_CACHE_LINE_SIZE;
}

static void *append_region(struct sen_shm *shm, size_t size)
{
    const size_t offset = shm->size;
    shm->size += round_up_to_lines(size);
    return shm->header ? (unsigned char *)shm->header + offset : nullptr;
}

void sen_shm_compute_layout(struct sen_shm *shm)
{
    const size_t max_members = shm->superblock.max_members;
    shm->size = round_up_to_lines(sizeof *shm->header);
    shm->generations = append_region(shm, max_members * sizeof *shm->generations);
    shm->pins = append_region(shm, max_members * sizeof *shm->pins);
    for (size_t i = 0; i < SEN_SHM_DIRECTORY_COUNT; i++) {
        struct sen_shm_directory *directory = &shm->directories[i];
        *directory = directory_sizes[i];
        directory->slots = append_region(shm, directory->slot_count * sizeof *directory->slots);
        directory->used_bytes = shm->header ? &shm->header->arena_used_bytes[i] : nullptr;
    }
    for (size_t i = 0; i < SEN_SHM_TABLE_COUNT; i++) {
        /* Keys are spread unevenly. With half of the entries in use, one set in 7,000 is full. */
        const size_t entry_count = 2 * (shm->superblock.max_values / table_sizes[i].divisor);
        struct sen_shm_table *table = &shm->tables[i];
        table->set_count = entry_count / SEN_SHM_WAY_COUNT + 1;
        table->sets = append_region(shm, table->set_count * sizeof *table->sets);
        table->pair_count =
            i == SEN_SHM_GAUGE_TABLE ? (max_members + 1) / 2 : table_sizes[i].pair_count;
        table->entry_size = round_up_to_lines((1 + table->pair_count) * sizeof(sen_atomic_pair_t));
    }
    shm->preallocated_size = shm->size;

    for (size_t i = 0; i < SEN_SHM_DIRECTORY_COUNT; i++)
        shm->directories[i].arena = append_region(shm, shm->directories[i].arena_size);
    for (struct sen_shm_table *table = shm->tables; table < shm->tables + SEN_SHM_TABLE_COUNT;
         table++)
        table->entries =
            append_region(shm, table->set_count * SEN_SHM_WAY_COUNT * table->entry_size);
}

bool sen_shm_allocate_range(struct sen_shm *shm, const void *start, size_t size)
{
    const off_t offset = (const unsigned char *)start - (const unsigned char *)shm->header;
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC_COARSE);
    if (now_ns < sen_load_relaxed(&shm->full_until_ns))
        return false;
    if (TEMP_FAILURE_RETRY(fallocate(shm->fd, FALLOC_FL_KEEP_SIZE, offset, (off_t)size)) == 0 ||
        errno == EOPNOTSUPP)
        return true;
    sen_store_relaxed(&shm->full_until_ns, now_ns + ALLOCATION_RETRY_NS);
    sen_shm_record_error(shm, "its file system is full");
    return false;
}
