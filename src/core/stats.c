/*
 * Reading statistics. Counts move from thread caches to call paths to resources only under the
 * registry lock, so a sum taken under it misses none. Rows are copied first, and visited later.
 */
#include "core/stats.h"

#include "core/node/reservation.h"
#include "core/pending_entry.h"
#include "core/process.h"
#include "core/shared_state.h"

void sen_stats_add_counters(sen_stats_t *stats, struct sen_counters *counters)
{
    if (!counters)
        return;
    stats->passes += sen_load_relaxed(&counters->values[SEN_PASSES]);
    stats->completions += sen_load_relaxed(&counters->values[SEN_COMPLETIONS]);
    stats->errors += sen_load_relaxed(&counters->values[SEN_ERRORS]);
    stats->response_us += sen_load_relaxed(&counters->values[SEN_RESPONSE_US]);
    stats->shadow_blocks += sen_load_relaxed(&counters->values[SEN_SHADOW_BLOCKS]);
    stats->rate_limited += sen_load_relaxed(&counters->values[SEN_RATE_LIMITED]);
    for (sen_verdict_t verdict = SEN_BLOCK_FLOW; verdict < SEN_VERDICT_COUNT; verdict++) {
        const uint64_t count = sen_load_relaxed(&counters->values[sen_get_block_counter(verdict)]);
        stats->blocks_by[verdict] += count;
        stats->blocks += count;
    }
}

static void add_path(sen_stats_t *stats, struct sen_call_path *path)
{
    sen_stats_add_counters(stats, &path->counters);
    SEN_FOR_EACH_THREAD_CACHE (cache, path)
        sen_stats_add_counters(stats, &cache->counters);
    stats->in_flight += sen_count_path_in_flight(path);
}

static sen_stats_t sum_node(struct sen_statistic_node *node, enum sen_node_type type,
                            struct sen_counters *evicted_counters)
{
    sen_stats_t stats = { 0 };
    sen_stats_add_counters(&stats, evicted_counters);
    SEN_FOR_EACH_CALL_PATH (path, node, type)
        add_path(&stats, path);
    return stats;
}

static sen_stats_t sum_resource(sen_resource_t *resource)
{
    return sum_node(&resource->node, SEN_RESOURCE_NODE,
                    sen_load_relaxed(&resource->evicted_counters));
}

static struct sen_thread_record *begin_reading(sen_engine_t *engine)
{
    struct sen_thread_record *thread = sen_begin_read_section();
    sen_recover_from_fork(engine);
    return thread;
}

static void copy_row(void *target, const sen_stats_row_t *row)
{
    *(sen_stats_row_t *)target = *row;
}

bool sen_stats_get(sen_engine_t *engine, const char *resource, sen_stats_t *stats)
{
    const sen_arg_t name = sen_arg_from_string(resource);
    if (sen_load_relaxed(&engine->shared_state)) {
        sen_stats_row_t row = { 0 };
        sen_stats_each(engine, SEN_BY_RESOURCE, name.data, copy_row, &row);
        *stats = row.stats;
        return row.resource != nullptr;
    }

    struct sen_thread_record *thread = begin_reading(engine);
    pthread_mutex_lock(&engine->nodes.lock);
    sen_resource_t *found = sen_find_resource(&engine->nodes, name);
    *stats = found ? sum_resource(found) : (sen_stats_t){ 0 };
    pthread_mutex_unlock(&engine->nodes.lock);
    sen_end_read_section(thread);
    return found != nullptr;
}

void sen_engine_stats(sen_engine_t *engine, sen_engine_stats_t *stats)
{
    struct sen_node_registry *nodes = &engine->nodes;
    struct sen_thread_record *thread = begin_reading(engine);
    pthread_mutex_lock(&nodes->lock);
    *stats = (sen_engine_stats_t){
        .inbound =
            sum_node(&nodes->inbound_node, SEN_INBOUND_NODE, &nodes->evicted_inbound_counters),
        .resources = nodes->resources.count - 1, /* excluding the default overflow resource */
        .routes = nodes->call_paths.count,
        .lanes = sen_load_relaxed(&nodes->thread_cache_count),
        .rules = sen_load_relaxed(&engine->rules.current)->rule_count,
        .loads = sen_load_relaxed(&engine->rules.load_count),
        .failed_loads = sen_load_relaxed(&engine->rules.failed_load_count),
        .evictions = sen_load_relaxed(&nodes->eviction_count) +
                     sen_load_relaxed(&engine->keyed_states.eviction_count),
        .overflows = sen_load_relaxed(&nodes->overflow_count) +
                     sen_load_relaxed(&engine->keyed_states.overflow_count),
    };
    pthread_mutex_unlock(&nodes->lock);
    sen_end_read_section(thread);
    sen_reclaim_memory(engine);

    struct sen_shared_state *shared = sen_load_acquire(&engine->shared_state);
    if (shared)
        shared->ops->sum_engine_stats(shared, stats);
}

struct listed_row {
    uint64_t group_hash; /* of the names that its call paths have in common */
    struct listed_row *next;
    sen_stats_row_t row;
};

struct listing {
    sen_scope_t scope;
    struct listed_row *rows;
    struct sen_arena arena;
};

/* `name` is the origin or entrance, as the scope says. The arena records an allocation failure. */
static struct listed_row *add_row(struct listing *listing, sen_resource_t *resource, sen_arg_t name,
                                  const sen_resource_t *parent)
{
    struct sen_arena *arena = &listing->arena;
    struct listed_row *listed = sen_arena_alloc(arena, sizeof *listed);
    if (!listed)
        return nullptr;
    const char *name_copy = name.size > 0 ? sen_arena_copy(arena, name) : "";
    *listed = (struct listed_row){
        .next = listing->rows,
        .row = { .resource = sen_arena_copy(arena, sen_get_resource_name(resource)),
                 .resource_length = resource->name_length,
                 .origin = listing->scope == SEN_BY_ORIGIN ? name_copy : "",
                 .entrance = listing->scope == SEN_BY_ORIGIN ? "" : name_copy,
                 .parent = parent ? sen_arena_copy(arena, sen_get_resource_name(parent)) : "",
                 .declared = sen_load_relaxed(&resource->is_declared),
                 .ruled = sen_get_chain(resource)->has_own_rules },
    };
    listing->rows = listed;
    return listed;
}

/* `groups` holds the resource's rows by group_hash. */
static bool add_path_to_group(struct listing *listing, struct sen_hash_table *groups,
                              struct sen_call_path *path)
{
    sen_resource_t *resource = sen_get_path_resource(path);
    const struct sen_hash_secret *secret = &resource->registry->secret;
    const sen_arg_t name = sen_get_path_name(
        path, listing->scope == SEN_BY_ORIGIN ? SEN_ORIGIN_NODE : SEN_ENTRANCE_NODE);
    const sen_resource_t *parent =
        listing->scope == SEN_BY_PARENT ? sen_find_parent_resource(path) : nullptr;
    const uint64_t hash =
        sen_hash_combine(secret, sen_hash_bytes(secret, name), parent ? parent->hash : 0);

    uint64_t *item = sen_hash_table_find(groups, hash, nullptr, nullptr);
    struct listed_row *listed =
        item ? sen_container_of(item, struct listed_row, group_hash) : nullptr;
    if (!listed) {
        if (!sen_hash_table_reserve(groups, nullptr) ||
            !(listed = add_row(listing, resource, name, parent)))
            return false;
        listed->group_hash = hash;
        sen_hash_table_insert(groups, &listed->group_hash);
    }
    add_path(&listed->row.stats, path);
    return true;
}

static bool list_resource(struct listing *listing, sen_resource_t *resource)
{
    if (listing->scope == SEN_BY_RESOURCE) {
        const sen_stats_t stats = sum_resource(resource);
        if (resource->is_overflow && stats.passes + stats.blocks == 0)
            return true;
        struct listed_row *listed = add_row(listing, resource, SEN_EMPTY_ARG, nullptr);
        if (listed)
            listed->row.stats = stats;
        return listed != nullptr;
    }

    struct sen_hash_table groups = { .count = 0 };
    bool is_listed = true;
    SEN_FOR_EACH_CALL_PATH (path, &resource->node, SEN_RESOURCE_NODE) {
        sen_stats_t stats = { 0 };
        add_path(&stats, path);
        if (stats.passes + stats.blocks > 0)
            is_listed = is_listed && add_path_to_group(listing, &groups, path);
    }
    sen_hash_table_clear(&groups);
    return is_listed;
}

int sen_stats_each_local(sen_engine_t *engine, sen_scope_t scope, const char *resource,
                         void (*visit)(void *user, const sen_stats_row_t *row), void *user)
{
    struct listing listing = { .scope = scope };
    bool is_listed = true;

    struct sen_thread_record *thread = begin_reading(engine);
    struct sen_resource_iterator iterator = sen_iterate_resources(&engine->nodes, resource);
    for (sen_resource_t *next; is_listed && (next = sen_next_resource(&iterator));) {
        pthread_mutex_lock(&engine->nodes.lock);
        is_listed = list_resource(&listing, next) && !listing.arena.out_of_memory;
        pthread_mutex_unlock(&engine->nodes.lock);
    }
    sen_end_read_section(thread);
    sen_reclaim_memory(engine);

    for (struct listed_row *listed = listing.rows; is_listed && listed; listed = listed->next)
        visit(user, &listed->row);
    sen_arena_free(&listing.arena);
    return is_listed ? 0 : -1;
}

int sen_stats_each(sen_engine_t *engine, sen_scope_t scope, const char *resource,
                   void (*visit)(void *user, const sen_stats_row_t *row), void *user)
{
    struct sen_shared_state *shared = sen_load_acquire(&engine->shared_state);
    return shared ? shared->ops->list_stats(shared, scope, resource, visit, user)
                  : sen_stats_each_local(engine, scope, resource, visit, user);
}

void sen_record_calls(sen_engine_t *engine, sen_arg_t resource_name,
                      const struct sen_call_counts *counts)
{
    sen_call_t call = { .count = counts->pass_count, .inbound = true };
    sen_entry_t entry;
    if (counts->pass_count > 0) {
        sen_entry_named(engine, resource_name.data, resource_name.size, &call, &entry);
        sen_exit(&entry, SEN_SUCCESS);
    }
    if (counts->block_count == 0)
        return;

    /* With no checking slots, only the bookkeeping slots run. */
    const struct sen_partial_check block = { 0, SEN_BLOCK_FLOW, SEN_RETRY_NEVER,
                                             counts->slot_name };
    call.count = counts->block_count;
    struct sen_entry_request request;
    sen_init_entry_request(&request, engine, nullptr, resource_name, &call, false);
    request.partial_check = &block;
    sen_decide_request(&request, sen_get_entry_impl(&entry));
}
