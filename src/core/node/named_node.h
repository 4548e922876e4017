/* Named nodes: the statistic nodes of a resource's origins and entrances. */
#ifndef SEN_CORE_NODE_NAMED_NODE_H
#define SEN_CORE_NODE_NAMED_NODE_H

#include "core/node/resource.h"

/* It exists for as long as some call path refers to it. */
struct sen_named_node {
    struct sen_retired_object retired;
    struct sen_statistic_node node;
    uint64_t hash;
    sen_resource_t *resource;
    enum sen_node_type type;
    uint16_t name_length;
    bool is_overflow; /* shared by the names for which there was no capacity */
    char name[];
};

struct sen_node_key {
    sen_arg_t name;
    bool has_node; /* an empty name has a node only if the resource's unnamed_node_mask says so */
    bool is_overflow;
};

static inline struct sen_named_node *sen_get_named_node(struct sen_statistic_node *node)
{
    return sen_container_of(node, struct sen_named_node, node);
}

SEN_INLINE uint64_t sen_hash_node_key(const struct sen_hash_secret *secret,
                                      const struct sen_node_key *key)
{
    return key->has_node ? sen_hash_bytes(secret, key->name) : 0;
}

/* `node` may be NULL, which matches a key without a node. */
SEN_INLINE bool sen_node_has_key(struct sen_statistic_node *node, const struct sen_node_key *key)
{
    if (!node || !key->has_node)
        return !node && !key->has_node;
    const struct sen_named_node *named = sen_get_named_node(node);
    return named->is_overflow == key->is_overflow &&
           sen_bytes_equal(key->name, named->name, named->name_length);
}

/* Among a resource's paths, this is true of exactly one for each non-empty name of `type`. */
static inline bool sen_is_first_path_of_name(const struct sen_call_path *path,
                                             enum sen_node_type type)
{
    struct sen_statistic_node *node = path->nodes[type];
    return node && sen_load_acquire(&node->first_path) == path &&
           sen_get_named_node(node)->name_length > 0;
}

/* Under the registry lock. They return NULL if the node does not exist or memory ran out. */
struct sen_statistic_node *sen_find_named_node(const sen_resource_t *resource,
                                               enum sen_node_type type,
                                               const struct sen_node_key *key);
struct sen_statistic_node *sen_create_named_node(sen_resource_t *resource, enum sen_node_type type,
                                                 const struct sen_node_key *key);

/* Under the registry lock: retires each named node in `nodes`, by type, that has no call path. */
void sen_remove_unused_named_nodes(struct sen_node_registry *registry,
                                   struct sen_statistic_node *const *nodes);

#endif
