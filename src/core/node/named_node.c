/* The table of named nodes. */
#include "core/node/named_node.h"

struct table_key {
    const sen_resource_t *resource;
    enum sen_node_type type;
    const struct sen_node_key *node_key;
};

static uint64_t hash_key(const struct table_key *key)
{
    const struct sen_hash_secret *secret = &key->resource->registry->secret;
    return sen_hash_combine(secret, key->resource->hash + key->type,
                            sen_hash_node_key(secret, key->node_key));
}

static bool has_key(const uint64_t *item, const void *expected)
{
    struct sen_named_node *named = sen_container_of(item, struct sen_named_node, hash);
    const struct table_key *key = expected;
    return named->resource == key->resource && named->type == key->type &&
           sen_node_has_key(&named->node, key->node_key);
}

struct sen_statistic_node *sen_find_named_node(const sen_resource_t *resource,
                                               enum sen_node_type type,
                                               const struct sen_node_key *key)
{
    const struct table_key table_key = { resource, type, key };
    uint64_t *item = sen_hash_table_find(&resource->registry->named_nodes, hash_key(&table_key),
                                         has_key, &table_key);
    return item ? &sen_container_of(item, struct sen_named_node, hash)->node : nullptr;
}

struct sen_statistic_node *sen_create_named_node(sen_resource_t *resource, enum sen_node_type type,
                                                 const struct sen_node_key *key)
{
    struct sen_node_registry *registry = resource->registry;
    struct sen_named_node *named = nullptr;
    if (!sen_hash_table_reserve(&registry->named_nodes, &registry->retire_list) ||
        !(named = calloc(1, sizeof *named + key->name.size + 1)))
        return nullptr;
    named->hash = hash_key(&(struct table_key){ resource, type, key });
    named->resource = resource;
    named->type = type;
    named->name_length = (uint16_t)key->name.size;
    named->is_overflow = key->is_overflow;
    memcpy(named->name, key->name.data, key->name.size);
    sen_hash_table_insert(&registry->named_nodes, &named->hash);
    return &named->node;
}

void sen_remove_unused_named_nodes(struct sen_node_registry *registry,
                                   struct sen_statistic_node *const *nodes)
{
    for (size_t type = 0; type < SEN_NAMED_NODE_TYPE_COUNT; type++) {
        if (!nodes[type] || sen_load_relaxed(&nodes[type]->first_path))
            continue;
        struct sen_named_node *named = sen_get_named_node(nodes[type]);
        sen_hash_table_remove(&registry->named_nodes, &named->hash);
        sen_retire_object(&registry->retire_list, &named->retired, sen_free_retired_object,
                          sizeof *named + named->name_length);
    }
}
