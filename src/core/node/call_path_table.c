/* The table of call paths, and each node's list of its paths. */
#include "core/node/call_path_table.h"

SEN_INLINE uint64_t hash_key(const struct sen_resolved_path_key *key)
{
    const struct sen_hash_secret *secret = &key->resource->registry->secret;
    /* Each term is already a keyed hash. The factors make the sums depend on the terms' order. */
    const uint64_t position = key->resource->hash + 3 * key->parent_hash + key->is_inbound;
    const uint64_t names = sen_hash_node_key(secret, &key->node_keys[SEN_ORIGIN_NODE]) +
                           3 * sen_hash_node_key(secret, &key->node_keys[SEN_ENTRANCE_NODE]);
    return sen_hash_combine(secret, position, names);
}

SEN_INLINE bool has_key(const uint64_t *item, const void *expected)
{
    const struct sen_call_path *path = sen_container_of(item, struct sen_call_path, hash);
    const struct sen_resolved_path_key *key = expected;
    return sen_node_has_key(path->nodes[SEN_ORIGIN_NODE], &key->node_keys[SEN_ORIGIN_NODE]) &&
           sen_node_has_key(path->nodes[SEN_ENTRANCE_NODE], &key->node_keys[SEN_ENTRANCE_NODE]) &&
           path->parent_hash == key->parent_hash &&
           (path->nodes[SEN_INBOUND_NODE] != nullptr) == key->is_inbound &&
           path->nodes[SEN_RESOURCE_NODE] == &key->resource->node;
}

SEN_INLINE struct sen_call_path *find_path(const struct sen_resolved_path_key *key)
{
    sen_resource_t *resource = key->resource;
    struct sen_call_path *cached_path = sen_load_acquire(&resource->cached_path);
    if (has_key(&cached_path->hash, key))
        return cached_path;
    if (has_key(&resource->root_path.hash, key))
        return &resource->root_path;
    uint64_t *item =
        sen_hash_table_find(&resource->registry->call_paths, hash_key(key), has_key, key);
    return item ? sen_container_of(item, struct sen_call_path, hash) : nullptr;
}

struct sen_call_path *sen_find_call_path(sen_resource_t *resource,
                                         const struct sen_call_path_key *key)
{
    const struct sen_resolved_path_key resolved_key = sen_resolve_path_key(resource, key);
    return find_path(&resolved_key);
}

struct sen_call_path *sen_find_resolved_path(const struct sen_resolved_path_key *key)
{
    return find_path(key);
}

static void link_path(struct sen_call_path *path, enum sen_node_type type)
{
    struct sen_call_path *first = sen_load_relaxed(&path->nodes[type]->first_path);
    sen_store_relaxed(&path->links[type].next, first);
    if (first)
        first->links[type].previous = path;
    sen_store_release(&path->nodes[type]->first_path, path);
}

/* The path keeps its own links, for readers that are positioned on it. */
static void unlink_path(struct sen_call_path *path, enum sen_node_type type)
{
    struct sen_call_path *previous = path->links[type].previous;
    struct sen_call_path *next = sen_load_relaxed(&path->links[type].next);
    sen_store_release(previous ? &previous->links[type].next : &path->nodes[type]->first_path,
                      next);
    if (next)
        next->links[type].previous = previous;
}

struct sen_call_path *sen_create_call_path(const struct sen_resolved_path_key *key,
                                           struct sen_statistic_node *const *named_nodes)
{
    struct sen_node_registry *registry = key->resource->registry;
    struct sen_call_path *path = nullptr;
    if (!sen_hash_table_reserve(&registry->call_paths, &registry->retire_list) ||
        !(path = calloc(1, sizeof *path)))
        return nullptr;
    path->nodes[SEN_ORIGIN_NODE] = named_nodes[SEN_ORIGIN_NODE];
    path->nodes[SEN_ENTRANCE_NODE] = named_nodes[SEN_ENTRANCE_NODE];
    path->nodes[SEN_RESOURCE_NODE] = &key->resource->node;
    path->nodes[SEN_INBOUND_NODE] = key->is_inbound ? &registry->inbound_node : nullptr;
    path->is_overflow = key->resource->is_overflow;
    path->parent_hash = key->parent_hash;
    path->hash = hash_key(key);
    for (enum sen_node_type type = 0; type < SEN_NODE_TYPE_COUNT; type++)
        if (path->nodes[type])
            link_path(path, type);
    sen_hash_table_insert(&registry->call_paths, &path->hash);
    return path;
}

void sen_remove_call_path(struct sen_call_path *path)
{
    sen_resource_t *resource = sen_get_path_resource(path);
    struct sen_node_registry *registry = resource->registry;
    sen_hash_table_remove(&registry->call_paths, &path->hash);
    struct sen_call_path *expected = path;
    atomic_compare_exchange_strong(&resource->cached_path, &expected, &resource->root_path);

    for (enum sen_node_type type = 0; type < SEN_NODE_TYPE_COUNT; type++)
        if (path->nodes[type])
            unlink_path(path, type);
    sen_remove_unused_named_nodes(registry, path->nodes);
    sen_retire_object(&registry->retire_list, &path->retired, sen_free_retired_object,
                      sizeof *path);
}

void sen_free_call_paths(struct sen_node_registry *registry)
{
    struct sen_hash_table_iterator iterator = sen_hash_table_iterate(&registry->call_paths);
    for (uint64_t *item; (item = sen_hash_table_next(&iterator));) {
        struct sen_call_path *path = sen_container_of(item, struct sen_call_path, hash);
        sen_per_thread_array_free(&path->thread_caches);
        free(path);
    }
    sen_hash_table_clear(&registry->call_paths);
    sen_hash_table_free_items(&registry->named_nodes, offsetof(struct sen_named_node, hash));
}
