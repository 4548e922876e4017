/* The statistics in the file: a record per member index, stripe and call path, summed on demand. */
#include "base/arena.h"
#include "cluster/shm/directory.h"
#include "cluster/shm/members.h"
#include "core/chain/active_rules.h"
#include "core/node/call_path_table.h"
#include "core/stats.h"

enum name_index { RESOURCE, ORIGIN, ENTRANCE, PARENT, NAME_COUNT };

struct record_id {
    uint16_t member_index;
    uint8_t stripe;
    uint8_t is_inbound;
    uint16_t name_sizes[NAME_COUNT];
};

/* A later member with the same index continues in the same record. */
struct stats_record {
    struct sen_shared_counters shared; /* in_flight_adjustment's low half is a generation */
    _Atomic uint8_t is_declared;
    _Atomic uint8_t has_rules;
    struct record_id id;
    char names[];
};

/* Completions are read first, so that a concurrent exit cannot make the result too small. */
static uint32_t count_unfinished(struct stats_record *record)
{
    struct sen_counters *counters = &record->shared.counters;
    const uint64_t completion_count = sen_load_acquire(&counters->values[SEN_COMPLETIONS]);
    return (uint32_t)(sen_load_relaxed(&counters->values[SEN_PASSES]) - completion_count);
}

static struct stats_record *get_or_create_record(struct sen_shm *shm, struct record_id id,
                                                 const sen_arg_t names[NAME_COUNT],
                                                 bool is_untrusted)
{
    sen_arg_t parts[1 + NAME_COUNT] = { { &id, sizeof id } };
    for (size_t i = 0; i < NAME_COUNT; i++) {
        parts[1 + i] = names[i].size ? names[i] : SEN_EMPTY_ARG;
        id.name_sizes[i] = (uint16_t)names[i].size;
    }
    struct sen_shm_record record = {
        .directory_id = SEN_SHM_STATISTICS,
        .key = sen_shm_hash_bytes(shm, parts[0]),
        .zeroed_size = offsetof(struct stats_record, id),
        .parts = parts,
        .part_count = 1 + NAME_COUNT,
        .is_untrusted = is_untrusted,
    };
    for (size_t i = 0; i < NAME_COUNT; i++)
        if (names[i].size)
            record.key = sen_shm_extend_key(shm, record.key, names[i]);
    return sen_shm_get_or_create_record(shm, &record);
}

/* Without space for the whole path, a call counts under its resource, or else "(overflow)". */
static struct stats_record *get_path_record(struct sen_shm *shm, struct record_id id,
                                            struct sen_call_path *path)
{
    sen_resource_t *resource = sen_get_path_resource(path);
    const sen_resource_t *parent = sen_find_parent_resource(path);
    const struct sen_slot_chain *chain = sen_get_chain(resource);
    const bool is_declared = sen_load_relaxed(&resource->is_declared);
    const sen_arg_t names[NAME_COUNT] = { sen_get_resource_name(resource),
                                          sen_get_path_name(path, SEN_ORIGIN_NODE),
                                          sen_get_path_name(path, SEN_ENTRANCE_NODE),
                                          parent ? sen_get_resource_name(parent) : SEN_EMPTY_ARG };
    struct stats_record *record = get_or_create_record(shm, id, names, true);
    if (!record)
        record = get_or_create_record(shm, id, (sen_arg_t[NAME_COUNT]){ names[RESOURCE] },
                                      !chain->is_named_by_rule && !is_declared);
    if (!record)
        return get_or_create_record(
            shm, id, (sen_arg_t[NAME_COUNT]){ sen_arg_from_string("(overflow)") }, false);
    sen_store_relaxed(&record->is_declared, is_declared);
    sen_store_relaxed(&record->has_rules, chain->has_own_rules);
    return record;
}

struct sen_shared_counters *sen_shm_get_counters(struct sen_shared_state *shared,
                                                 struct sen_call_path *path, unsigned stripe)
{
    struct sen_shm *shm = sen_get_shm(shared);
    const sen_shm_member_t member = sen_shm_ensure_member(shm);
    if (!member)
        return &shm->discarded_counters;
    const struct record_id id = { .member_index = (uint16_t)sen_shm_get_member_index(member),
                                  .stripe = (uint8_t)stripe,
                                  .is_inbound = path->nodes[SEN_INBOUND_NODE] != nullptr };
    struct stats_record *record = get_path_record(shm, id, path);
    if (!record) {
        sen_shm_record_error(shm, "it or its file system has no space for more statistics");
        return &shm->discarded_counters;
    }

    /* The unfinished calls of an earlier generation are no longer in flight. */
    const uint32_t generation = sen_shm_get_generation(member);
    uint64_t observed = sen_load_relaxed(&record->shared.in_flight_adjustment);
    if ((uint32_t)observed != generation)
        atomic_compare_exchange_strong(&record->shared.in_flight_adjustment, &observed,
                                       (uint64_t)count_unfinished(record) << 32 | generation);
    return &record->shared;
}

/* Returns the next record whose names lie within the arena, and sets `names` to them. */
static struct stats_record *read_next_record(struct sen_shm_iterator *iterator,
                                             sen_arg_t names[NAME_COUNT])
{
    const size_t min_size = offsetof(struct stats_record, names);
    for (struct stats_record *record; (record = sen_shm_next_record(iterator, min_size));) {
        size_t size = 0;
        for (size_t i = 0; i < NAME_COUNT; i++) {
            names[i] = (sen_arg_t){ record->names + size, record->id.name_sizes[i] };
            size += names[i].size;
        }
        if (size <= iterator->max_extra_size)
            return record;
    }
    return nullptr;
}

static void add_record(const struct sen_shm *shm, sen_stats_t *stats, struct stats_record *record)
{
    sen_stats_add_counters(stats, &record->shared.counters);
    const uint64_t adjustment = sen_load_relaxed(&record->shared.in_flight_adjustment);
    const int32_t in_flight = (int32_t)(count_unfinished(record) - (uint32_t)(adjustment >> 32));
    if (in_flight > 0 &&
        sen_shm_is_generation_alive(shm, record->id.member_index, (uint32_t)adjustment))
        stats->in_flight += (uint64_t)in_flight;
}

struct summed_row {
    uint64_t hash; /* of the row's names */
    sen_stats_row_t row;
};

struct listing {
    struct sen_shm *shm;
    struct sen_hash_table rows;
    struct sen_arena arena; /* its out_of_memory flag covers the whole listing */
};

static sen_stats_row_t *get_or_create_row(struct listing *listing,
                                          const sen_arg_t names[NAME_COUNT])
{
    const struct sen_hash_secret *secret = &listing->shm->engine->nodes.secret;
    uint64_t hash = 0;
    for (size_t i = 0; i < NAME_COUNT; i++)
        hash = sen_hash_combine(secret, hash, names[i].size ? sen_hash_bytes(secret, names[i]) : 0);
    uint64_t *item = sen_hash_table_find(&listing->rows, hash, nullptr, nullptr);
    if (item)
        return &sen_container_of(item, struct summed_row, hash)->row;

    const char *copies[NAME_COUNT];
    for (size_t i = 0; i < NAME_COUNT; i++)
        copies[i] = names[i].size ? sen_arena_copy(&listing->arena, names[i]) : "";
    struct summed_row *sum = sen_arena_alloc(&listing->arena, sizeof *sum);
    listing->arena.out_of_memory |= !sen_hash_table_reserve(&listing->rows, nullptr);
    if (!sum || listing->arena.out_of_memory)
        return nullptr;
    sum->hash = hash;
    sum->row = (sen_stats_row_t){ .resource = copies[RESOURCE],
                                  .resource_length = names[RESOURCE].size,
                                  .origin = copies[ORIGIN],
                                  .entrance = copies[ENTRANCE],
                                  .parent = copies[PARENT] };
    sen_hash_table_insert(&listing->rows, &sum->hash);
    return &sum->row;
}

/* Only the local engine has the resources without calls, and the currently active rules. */
static void merge_local_row(void *listing, const sen_stats_row_t *local)
{
    const sen_arg_t names[NAME_COUNT] = { { local->resource, local->resource_length } };
    sen_stats_row_t *row = get_or_create_row(listing, names);
    if (row) {
        row->declared |= local->declared;
        row->ruled = local->ruled;
    }
}

static void sum_records(struct listing *listing, sen_scope_t scope, const char *resource)
{
    struct sen_shm *shm = listing->shm;
    struct sen_shm_iterator iterator = { .directory = &shm->directories[SEN_SHM_STATISTICS] };
    sen_arg_t names[NAME_COUNT];
    for (struct stats_record *record; (record = read_next_record(&iterator, names));) {
        if (resource && !sen_bytes_equal(names[RESOURCE], resource, strlen(resource)))
            continue;
        /* Names that `scope` does not group by become empty. */
        names[ORIGIN].size *= scope == SEN_BY_ORIGIN;
        names[ENTRANCE].size *= scope == SEN_BY_ENTRANCE || scope == SEN_BY_PARENT;
        names[PARENT].size *= scope == SEN_BY_PARENT;
        sen_stats_row_t *row = get_or_create_row(listing, names);
        if (!row)
            return;
        row->declared |= sen_load_relaxed(&record->is_declared) != 0;
        row->ruled |= sen_load_relaxed(&record->has_rules) != 0;
        add_record(shm, &row->stats, record);
    }
}

int sen_shm_list_stats(struct sen_shared_state *shared, sen_scope_t scope, const char *resource,
                       void (*visit)(void *user, const sen_stats_row_t *row), void *user)
{
    struct listing listing = { .shm = sen_get_shm(shared) };
    int result = 0;
    sen_shm_reap_members(listing.shm);
    sum_records(&listing, scope, resource);
    if (scope == SEN_BY_RESOURCE)
        result =
            sen_stats_each_local(listing.shm->engine, scope, resource, merge_local_row, &listing);
    if (listing.arena.out_of_memory)
        result = -1;

    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&listing.rows);
    for (uint64_t *item; result == 0 && (item = sen_hash_table_next(&iterator));)
        visit(user, &sen_container_of(item, struct summed_row, hash)->row);
    sen_hash_table_clear(&listing.rows);
    sen_arena_free(&listing.arena);
    return result;
}

void sen_shm_sum_engine_stats(struct sen_shared_state *shared, sen_engine_stats_t *stats)
{
    struct sen_shm *shm = sen_get_shm(shared);
    sen_shm_reap_members(shm);
    stats->evictions += sen_load_relaxed(&shm->header->eviction_count);
    stats->overflows += sen_load_relaxed(&shm->header->overflow_count);
    stats->inbound = (sen_stats_t){ 0 };

    struct sen_shm_iterator iterator = { .directory = &shm->directories[SEN_SHM_STATISTICS] };
    sen_arg_t names[NAME_COUNT];
    for (struct stats_record *record; (record = read_next_record(&iterator, names));)
        if (record->id.is_inbound)
            add_record(shm, &stats->inbound, record);
}
