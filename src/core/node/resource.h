/* Resources, and the table that finds them by name. */
#ifndef SEN_CORE_NODE_RESOURCE_H
#define SEN_CORE_NODE_RESOURCE_H

#include "core/node/call_path.h"
#include "core/node/registry.h"

/* How a resource counts the origins for which there was no capacity for a call path. */
enum sen_overflow_mode : uint8_t {
    SEN_OVERFLOW_NONE,
    SEN_OVERFLOW_UNDECIDED,  /* in one node, while no rule limits each origin separately */
    SEN_OVERFLOW_SHARDED,    /* in several nodes, by hash; final */
    SEN_OVERFLOW_SINGLE_NODE /* in one node; final */
};

/* The fields that every call reads come last, next to the name. */
struct sen_resource {
    struct sen_statistic_node node;
    _Atomic(sen_atomic_pair_t *) success_counters;   /* of closed thread caches; may be NULL */
    _Atomic(struct sen_counters *) evicted_counters; /* of evicted call paths; may be NULL */
    uint32_t first_rule_reference;                   /* temporary data of the rule manager */
    atomic_bool is_declared;                         /* by sen_resource, so it is never evicted */
    bool is_overflow;                     /* shared by the names for which there was no capacity */
    enum sen_overflow_mode overflow_mode; /* under the registry lock */
    /* Bit `type`: no call from before that bit of unnamed_node_mask was set is in flight. */
    _Atomic uint8_t presplit_done_mask;
    /* Indexed by the parity of a rule set's generation; NULL if it has no rule in that set. */
    _Atomic(struct sen_slot_chain *) chains[2];
    struct sen_call_path root_path; /* of outbound calls without an origin, entrance or parent */
    uint64_t hash;
    struct sen_node_registry *registry;
    _Atomic(struct sen_call_path *) cached_path; /* a busy path, compared before any hashing */
    _Atomic uint32_t cache_version;
    uint16_t name_length;
    /* Bit `type`: a rule needs calls without a name of that type to have their own node. */
    _Atomic uint8_t unnamed_node_mask;
    atomic_bool has_exit_checks; /* a checking slot of its chain may have an on_exit hook */
    char name[];                 /* an overflow resource stores its pattern keys after the NUL */
};

static inline sen_arg_t sen_get_resource_name(const sen_resource_t *resource)
{
    return (sen_arg_t){ resource->name, resource->name_length };
}

static inline sen_resource_t *sen_get_path_resource(const struct sen_call_path *path)
{
    return sen_container_of(path->nodes[SEN_RESOURCE_NODE], sen_resource_t, node);
}

/* Converts an item of the resource table, which may be NULL. */
static inline sen_resource_t *sen_get_item_resource(const uint64_t *item)
{
    return item ? sen_container_of(item, sen_resource_t, hash) : nullptr;
}

/* A thread cache is valid while this is unchanged. Each term only grows, so any change shows. */
SEN_INLINE uint32_t sen_get_cache_version(struct sen_node_registry *registry,
                                          sen_resource_t *resource)
{
    return sen_load_acquire(&registry->cache_version) +
           (uint32_t)sen_load_acquire(&registry->latest_tick) +
           sen_load_acquire(&resource->cache_version);
}

static inline void sen_invalidate_resource_caches(sen_resource_t *resource)
{
    atomic_fetch_add(&resource->cache_version, 1);
}

SEN_INLINE bool sen_resource_has_name(const uint64_t *item, const void *name)
{
    const sen_resource_t *resource = sen_container_of(item, sen_resource_t, hash);
    return sen_bytes_equal(*(const sen_arg_t *)name, resource->name, resource->name_length);
}

/* An overflow resource has a different hash, so no caller can reach it by its name. */
SEN_INLINE uint64_t sen_hash_resource_name(const struct sen_node_registry *registry, sen_arg_t name,
                                           bool is_overflow)
{
    return sen_hash_bytes(&registry->secret, name) + is_overflow;
}

/* In a read section. Both return NULL if there is no such resource. */
SEN_INLINE sen_resource_t *sen_find_resource(struct sen_node_registry *registry, sen_arg_t name)
{
    const uint64_t hash = sen_hash_resource_name(registry, name, false);
    return sen_get_item_resource(
        sen_hash_table_find(&registry->resources, hash, sen_resource_has_name, &name));
}

sen_resource_t *sen_find_parent_resource(const struct sen_call_path *path);

/* The keys of the patterns that a name matches, and their combined hash. */
struct sen_pattern_matches {
    uint64_t *keys;
    size_t count;
    uint64_t hash;
};

/*
 * Under the registry lock, and regardless of max_resources. With `overflow_matches`, the resource
 * is an overflow resource for names that match those patterns. Returns NULL if memory ran out.
 */
sen_resource_t *sen_create_resource(struct sen_node_registry *registry, sen_arg_t name,
                                    const struct sen_pattern_matches *overflow_matches,
                                    uint64_t now_ns);

/* Under the registry lock: finds the resource, or creates it as sen_create_resource does. */
sen_resource_t *sen_get_or_create_resource(struct sen_node_registry *registry, sen_arg_t name,
                                           uint64_t now_ns);

/* Under the registry lock: retires a resource whose only call path is its root path. */
void sen_remove_resource(sen_resource_t *resource);

/* Returns whether the names that share the overflow `resource` match the pattern `pattern_key`. */
bool sen_overflow_matches_pattern(const sen_resource_t *resource, uint64_t pattern_key);

void sen_free_resources(struct sen_node_registry *registry);

struct sen_resource_iterator {
    struct sen_hash_table_iterator table;
    sen_resource_t *single;
};

/* In a read section. Iterates all resources or, if `name` is not NULL, the one with that name. */
struct sen_resource_iterator sen_iterate_resources(struct sen_node_registry *registry,
                                                   const char *name);
sen_resource_t *sen_next_resource(struct sen_resource_iterator *iterator);

#endif
