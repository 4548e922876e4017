/* Creating, removing and iterating resources. */
#include "core/node/resource.h"

static void destroy_resource(struct sen_retired_object *retired)
{
    sen_resource_t *resource = sen_container_of(retired, sen_resource_t, root_path.retired);
    resource->registry->resource_ops->free_chains(resource);
    sen_per_thread_array_free(&resource->root_path.thread_caches);
    free(sen_load_relaxed(&resource->success_counters));
    free(sen_load_relaxed(&resource->evicted_counters));
    free(resource);
}

void sen_remove_resource(sen_resource_t *resource)
{
    struct sen_node_registry *registry = resource->registry;
    registry->sharded_resource_count -= resource->overflow_mode == SEN_OVERFLOW_SHARDED;
    sen_hash_table_remove(&registry->resources, &resource->hash);
    sen_retire_object(&registry->retire_list, &resource->root_path.retired, destroy_resource,
                      sizeof *resource);
}

sen_resource_t *sen_create_resource(struct sen_node_registry *registry, sen_arg_t name,
                                    const struct sen_pattern_matches *overflow_matches,
                                    uint64_t now_ns)
{
    /* A zero key ends the pattern keys. */
    const size_t key_count = overflow_matches ? overflow_matches->count + 1 : 0;
    const size_t size =
        offsetof(sen_resource_t, name) + name.size + 1 + key_count * sizeof(uint64_t);
    sen_resource_t *resource = nullptr;
    if (!sen_hash_table_reserve(&registry->resources, &registry->retire_list) ||
        !(resource = calloc(1, sen_max(size, sizeof *resource))))
        return nullptr;
    resource->registry = registry;
    resource->is_overflow = resource->root_path.is_overflow = overflow_matches != nullptr;
    resource->hash = sen_hash_resource_name(registry, name, resource->is_overflow);
    resource->name_length = (uint16_t)name.size;
    memcpy(resource->name, name.data, name.size);
    if (key_count > 1)
        memcpy(resource->name + name.size + 1, overflow_matches->keys,
               overflow_matches->count * sizeof(uint64_t));
    resource->root_path.nodes[SEN_RESOURCE_NODE] = &resource->node;
    sen_store_relaxed(&resource->node.first_path, &resource->root_path);
    sen_store_relaxed(&resource->cached_path, &resource->root_path);

    if (!registry->resource_ops->compile_chains(resource, now_ns)) {
        destroy_resource(&resource->root_path.retired);
        return nullptr;
    }
    sen_hash_table_insert(&registry->resources, &resource->hash);
    return resource;
}

sen_resource_t *sen_get_or_create_resource(struct sen_node_registry *registry, sen_arg_t name,
                                           uint64_t now_ns)
{
    sen_resource_t *resource = sen_find_resource(registry, name);
    return resource ? resource : sen_create_resource(registry, name, nullptr, now_ns);
}

sen_resource_t *sen_find_parent_resource(const struct sen_call_path *path)
{
    if (path->parent_hash == 0)
        return nullptr;
    const struct sen_hash_table *resources = &sen_get_path_resource(path)->registry->resources;
    return sen_get_item_resource(
        sen_hash_table_find(resources, path->parent_hash, nullptr, nullptr));
}

bool sen_overflow_matches_pattern(const sen_resource_t *resource, uint64_t pattern_key)
{
    const unsigned char *cursor = (const unsigned char *)resource->name + resource->name_length + 1;
    for (uint64_t key; (key = sen_load_word(cursor, sizeof key)) != 0; cursor += sizeof key)
        if (key == pattern_key)
            return true;
    return false;
}

void sen_free_resources(struct sen_node_registry *registry)
{
    struct sen_resource_iterator iterator = sen_iterate_resources(registry, nullptr);
    for (sen_resource_t *resource; (resource = sen_next_resource(&iterator));)
        destroy_resource(&resource->root_path.retired);
    sen_hash_table_clear(&registry->resources);
    free(registry->overflow_ticks);
}

struct sen_resource_iterator sen_iterate_resources(struct sen_node_registry *registry,
                                                   const char *name)
{
    if (!name)
        return (struct sen_resource_iterator){ .table =
                                                   sen_hash_table_iterate(&registry->resources) };
    return (struct sen_resource_iterator){ .single = sen_find_resource(registry,
                                                                       sen_arg_from_string(name)) };
}

sen_resource_t *sen_next_resource(struct sen_resource_iterator *iterator)
{
    sen_resource_t *single = iterator->single;
    iterator->single = nullptr;
    return single ? single : sen_get_item_resource(sen_hash_table_next(&iterator->table));
}
