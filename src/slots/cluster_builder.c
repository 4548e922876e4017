/*
 * The cluster builder slot gives the call its statistic nodes: those of its resource, its origin
 * and its entrance, and the inbound node. For the first call on a path it builds the missing nodes,
 * and the path that links them. If max_routes leaves no capacity, the call shares overflow nodes.
 *
 * As in Sentinel, "cluster" means all the call paths of one resource. It is unrelated to
 * clusterMode.
 */
#include "core/chain/active_rules.h"
#include "core/chain/entry_context.h"
#include "core/node/eviction.h"
#include "core/node/reservation.h"
#include "slots/default_chain.h"

#include <stdio.h>

/* The number of overflow nodes for the origins of a resource in SEN_OVERFLOW_SHARDED mode. */
#define OVERFLOW_SHARD_COUNT 64

/* Untrusted input can name any number of resources under a pattern. Only this many are sharded. */
#define MAX_SHARDED_RESOURCES 512

#define OVERFLOW_NAME_SIZE 24

/* All the functions before pin_new_path run under the registry lock. */

static bool is_named_by_rule(sen_resource_t *resource, enum sen_node_type type, sen_arg_t name)
{
    return sen_slot_chain_has_rule_for_name(sen_get_chain(resource), resource, type, name);
}

static void enter_overflow_mode(sen_resource_t *resource)
{
    struct sen_node_registry *registry = resource->registry;
    if (resource->overflow_mode > SEN_OVERFLOW_UNDECIDED)
        return;
    /* Sharding helps only a rule that limits each origin separately. */
    if (!(sen_load_relaxed(&resource->unnamed_node_mask) & 1U << SEN_ORIGIN_NODE))
        resource->overflow_mode = SEN_OVERFLOW_UNDECIDED;
    else if (registry->sharded_resource_count < MAX_SHARDED_RESOURCES ||
             sen_get_chain(resource)->is_named_by_rule)
        resource->overflow_mode = SEN_OVERFLOW_SHARDED;
    else
        resource->overflow_mode = SEN_OVERFLOW_SINGLE_NODE;
    registry->sharded_resource_count += resource->overflow_mode == SEN_OVERFLOW_SHARDED;
}

/* Returns the key of the overflow node for `key`, whose name it writes to `name`. */
static struct sen_node_key make_overflow_key(const sen_resource_t *resource,
                                             enum sen_node_type type,
                                             const struct sen_node_key *key,
                                             char name[OVERFLOW_NAME_SIZE])
{
    if (type != SEN_ORIGIN_NODE || resource->overflow_mode != SEN_OVERFLOW_SHARDED)
        return (struct sen_node_key){ sen_arg_from_string("(overflow)"), true, true };
    const uint64_t hash = sen_hash_node_key(&resource->registry->secret, key);
    (void)snprintf(name, OVERFLOW_NAME_SIZE, "(overflow %u)",
                   (unsigned)(hash % OVERFLOW_SHARD_COUNT));
    return (struct sen_node_key){ sen_arg_from_string(name), true, true };
}

/* Returns the overflow node in which a rule may have counted this origin's calls, or NULL. */
static struct sen_statistic_node *find_previous_node(sen_resource_t *resource,
                                                     const struct sen_node_key *origin)
{
    if (resource->overflow_mode <= SEN_OVERFLOW_UNDECIDED || origin->is_overflow ||
        origin->name.size == 0 || is_named_by_rule(resource, SEN_ORIGIN_NODE, origin->name))
        return nullptr;
    char name[OVERFLOW_NAME_SIZE];
    const struct sen_node_key key = make_overflow_key(resource, SEN_ORIGIN_NODE, origin, name);
    return sen_find_named_node(resource, SEN_ORIGIN_NODE, &key);
}

/*
 * A new node starts with the passes that may have been its own, in each bucket that a rule reads:
 * from the previous second, for warm-up, to the next bucket, for occupied permits.
 */
static void seed_node(struct sen_named_node *named, const struct sen_node_key *key, uint64_t now_ns)
{
    struct sen_statistic_node *previous =
        named->type == SEN_ORIGIN_NODE ? find_previous_node(named->resource, key) : nullptr;
    if (!previous && named->name_length > 0)
        return;
    const sen_token_limit_t limit = sen_make_node_limit(SEN_UNLIMITED);
    const uint64_t now_tick = sen_get_tick(now_ns);
    for (uint64_t tick = sen_max(1, sen_saturating_sub(now_tick, 3)); tick <= now_tick + 1;
         tick++) {
        const struct sen_acquire_request request = {
            .now_ns = (sen_min(tick, now_tick) - 1) * SEN_TICK_NS,
            .permit_count = previous ? sen_count_node_passes(previous, SEN_ORIGIN_NODE, tick)
                                     : sen_count_unnamed_passes(named->resource, named->type, tick),
            .bucket_choice = tick > now_tick ? SEN_NEXT_BUCKET : SEN_CURRENT_BUCKET,
        };
        if (request.permit_count > 0)
            sen_leap_array_apply(named->node.leap_array, &limit, &request, SEN_TOKEN_CHARGE,
                                 &(sen_token_answer_t){ 0 });
    }
}

static struct sen_statistic_node *get_or_build_node(sen_resource_t *resource,
                                                    enum sen_node_type type,
                                                    const struct sen_node_key *key, uint64_t now_ns)
{
    struct sen_statistic_node *node = sen_find_named_node(resource, type, key);
    if (!node && (node = sen_create_named_node(resource, type, key)))
        seed_node(sen_get_named_node(node), key, now_ns);
    return node;
}

/* Returns NULL if memory ran out. */
static struct sen_call_path *build_path(const struct sen_resolved_path_key *key, uint64_t now_ns)
{
    struct sen_statistic_node *nodes[SEN_NAMED_NODE_TYPE_COUNT] = { nullptr };
    bool has_nodes = true;
    for (enum sen_node_type type = 0; has_nodes && type < SEN_NAMED_NODE_TYPE_COUNT; type++)
        has_nodes =
            !key->node_keys[type].has_node ||
            (nodes[type] = get_or_build_node(key->resource, type, &key->node_keys[type], now_ns));
    struct sen_call_path *path = has_nodes ? sen_create_call_path(key, nodes) : nullptr;
    if (!path)
        sen_remove_unused_named_nodes(key->resource->registry, nodes);
    return path;
}

static bool has_calls_in_flight(struct sen_statistic_node *origin)
{
    SEN_FOR_EACH_CALL_PATH (path, origin, SEN_ORIGIN_NODE)
        if (sen_count_path_in_flight(path) > 0)
            return true;
    return false;
}

static bool ensure_capacity(const struct sen_resolved_path_key *key, uint64_t now_ns)
{
    sen_resource_t *resource = key->resource;
    struct sen_node_registry *registry = resource->registry;
    const struct sen_node_key *origin = &key->node_keys[SEN_ORIGIN_NODE];
    if (origin->name.size > SEN_NAME_MAX ||
        key->node_keys[SEN_ENTRANCE_NODE].name.size > SEN_NAME_MAX)
        return false;

    /* Calls in flight cannot move to a new node, so an origin leaves overflow only without any. */
    struct sen_statistic_node *previous = find_previous_node(resource, origin);
    if (previous && !sen_find_named_node(resource, SEN_ORIGIN_NODE, origin) &&
        has_calls_in_flight(previous))
        return false;
    return registry->call_paths.count < registry->max_call_paths ||
           sen_evict_call_path(registry, now_ns);
}

/*
 * An overflow path keeps only the names that verdicts depend on: those that a rule names, and an
 * origin that already has a node. That bounds the number of these paths too.
 */
static struct sen_call_path *get_or_build_overflow_path(struct sen_resolved_path_key key,
                                                        uint64_t now_ns)
{
    sen_resource_t *resource = key.resource;
    sen_fetch_add_relaxed(&resource->registry->overflow_count, 1);
    enter_overflow_mode(resource);
    char names[SEN_NAMED_NODE_TYPE_COUNT][OVERFLOW_NAME_SIZE];
    for (enum sen_node_type type = 0; type < SEN_NAMED_NODE_TYPE_COUNT; type++) {
        struct sen_node_key *node_key = &key.node_keys[type];
        if (node_key->name.size > 0 && !is_named_by_rule(resource, type, node_key->name) &&
            !(type == SEN_ORIGIN_NODE && sen_find_named_node(resource, type, node_key)))
            *node_key = make_overflow_key(resource, type, node_key, names[type]);
    }
    key.parent_hash = 0;
    struct sen_call_path *path = sen_find_resolved_path(&key);
    path = path ? path : build_path(&key, now_ns);
    return path ? path : &resource->root_path;
}

static void get_or_build_path(struct sen_entry_context *context)
{
    /* The call may have stalled, and a new node must be seeded with the newest passes. */
    const uint64_t latest_tick = sen_load_acquire(&context->registry->latest_tick);
    const uint64_t now_ns =
        sen_max(context->now_ns, sen_saturating_sub(latest_tick, 1) * SEN_TICK_NS);
    const struct sen_resolved_path_key key =
        sen_resolve_path_key(context->resource, &context->request.key);
    struct sen_call_path *path = sen_find_resolved_path(&key);
    if (!path && ensure_capacity(&key, now_ns))
        path = build_path(&key, now_ns);
    context->is_overflow_path = !path;
    context->path = path ? path : get_or_build_overflow_path(key, now_ns);
}

/* Returns false if the call has to look up its resource again. */
static SEN_NOINLINE bool pin_new_path(struct sen_entry_context *context)
{
    sen_resource_t *resource = context->resource;
    pthread_mutex_lock(&context->registry->lock);
    const bool is_evicted = sen_load_relaxed(&resource->root_path.pin_count) < 0;
    if (!is_evicted) {
        get_or_build_path(context);
        sen_pin_call_path(context);
    }
    pthread_mutex_unlock(&context->registry->lock);

    /* Until the pin, another call could have created a resource for a name that is in overflow. */
    if (is_evicted || (resource->is_overflow &&
                       sen_find_resource(context->registry, context->request.resource_name))) {
        sen_drop_call_path(context);
        return false;
    }
    sen_mark_path_used(context->path, context->now_ns);
    return true;
}

static enum sen_check_result build_nodes(const void *, struct sen_entry_context *context)
{
    if (sen_unlikely(!context->path) && !pin_new_path(context)) {
        context->resource = nullptr;
        return SEN_CHECK_RESTART;
    }
    context->nodes =
        sen_get_call_nodes(context->path, context->request.key.is_inbound, context->node_buffer);
    return SEN_CHECK_PASS;
}

const struct sen_slot_type sen_cluster_builder_slot = {
    .flags = SEN_SLOT_BOOKKEEPING | SEN_SLOT_CACHEABLE,
    .on_entry = build_nodes,
};
