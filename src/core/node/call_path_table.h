/* Finding, inserting and removing call paths. */
#ifndef SEN_CORE_NODE_CALL_PATH_TABLE_H
#define SEN_CORE_NODE_CALL_PATH_TABLE_H

#include "core/node/named_node.h"

/* What a call states about itself or inherits from its parent. An absent name is empty. */
struct sen_call_path_key {
    sen_arg_t names[SEN_NAMED_NODE_TYPE_COUNT];
    uint64_t parent_hash;
    bool is_inbound;
};

/* The key of the table: a sen_call_path_key resolved against a resource's unnamed_node_mask. */
struct sen_resolved_path_key {
    sen_resource_t *resource;
    struct sen_node_key node_keys[SEN_NAMED_NODE_TYPE_COUNT];
    uint64_t parent_hash;
    bool is_inbound;
};

SEN_INLINE struct sen_resolved_path_key sen_resolve_path_key(sen_resource_t *resource,
                                                             const struct sen_call_path_key *key)
{
    const unsigned mask = sen_load_acquire(&resource->unnamed_node_mask);
    const sen_arg_t origin = key->names[SEN_ORIGIN_NODE];
    const sen_arg_t entrance = key->names[SEN_ENTRANCE_NODE];
    return (struct sen_resolved_path_key){
        .resource = resource,
        .node_keys = { { origin, origin.size > 0 || mask & 1U << SEN_ORIGIN_NODE, false },
                       { entrance, entrance.size > 0 || mask & 1U << SEN_ENTRANCE_NODE, false } },
        .parent_hash = key->parent_hash,
        .is_inbound = key->is_inbound,
    };
}

/* Returns the path's origin or entrance, NUL-terminated; empty if it has none. */
SEN_INLINE sen_arg_t sen_get_path_name(const struct sen_call_path *path, enum sen_node_type type)
{
    if (!path->nodes[type])
        return SEN_EMPTY_ARG;
    const struct sen_named_node *named = sen_get_named_node(path->nodes[type]);
    return (sen_arg_t){ named->name, named->name_length };
}

/* In a read section. Both return NULL if there is no such path. */
struct sen_call_path *sen_find_call_path(sen_resource_t *resource,
                                         const struct sen_call_path_key *key);
struct sen_call_path *sen_find_resolved_path(const struct sen_resolved_path_key *key);

/* Under the registry lock. `named_nodes` match `key`. Returns NULL if memory ran out. */
struct sen_call_path *sen_create_call_path(const struct sen_resolved_path_key *key,
                                           struct sen_statistic_node *const *named_nodes);

/* Under the registry lock: retires `path`, and those of its named nodes that have no other path. */
void sen_remove_call_path(struct sen_call_path *path);

/* Frees all paths except the root paths, and all named nodes. */
void sen_free_call_paths(struct sen_node_registry *registry);

#endif
