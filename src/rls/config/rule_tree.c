/* Building the rule tree, and matching descriptors against it. */
#include "rls/config/rule_tree.h"

struct rls_rule_tree *sen_rls_rule_tree_new(void)
{
    struct rls_rule_tree *tree = calloc(1, sizeof *tree);
    if (!tree || !sen_init_hash_secret(&tree->secret)) {
        free(tree);
        return nullptr;
    }
    tree->last_node = &tree->root;
    return tree;
}

void sen_rls_rule_tree_free(struct rls_rule_tree *tree)
{
    if (!tree)
        return;
    for (struct rls_node *node = &tree->root; node; node = node->next) {
        sen_hash_table_clear(&node->children);
        if (node->rule)
            json_decref(node->rule->metadata);
    }
    sen_arena_free(&tree->arena);
    free(tree);
}

/* The odd multiplier makes the hash differ if `key` and `value` are swapped. */
static uint64_t hash_entry(const struct rls_rule_tree *tree, rls_bytes key, rls_bytes value)
{
    const uint64_t hash = sen_hash_bytes(&tree->secret, (sen_arg_t){ key.data, key.len });
    return value.len
               ? hash + 3 * sen_hash_bytes(&tree->secret, (sen_arg_t){ value.data, value.len })
               : hash;
}

struct rls_node *sen_rls_add_node(struct rls_rule_tree *tree, struct rls_node *parent,
                                  const char *key, const char *value)
{
    struct rls_node *node = sen_arena_alloc(&tree->arena, sizeof *node);
    key = sen_arena_copy(&tree->arena, sen_arg_from_string(key));
    value = sen_arena_copy(&tree->arena, sen_arg_from_string(value));
    if (!node || !key || !value || !sen_hash_table_reserve(&parent->children, nullptr))
        return nullptr;
    *node = (struct rls_node){ .key = rls_make_bytes(key),
                               .value = rls_make_bytes(value),
                               .parent = parent,
                               .depth = parent == &tree->root ? 0 : parent->depth + 1 };
    node->hash = hash_entry(tree, node->key, node->value);
    sen_hash_table_insert(&parent->children, &node->hash);
    tree->last_node->next = node;
    tree->last_node = node;
    return node;
}

void sen_rls_enable_wildcards(struct rls_node *node)
{
    struct rls_node *parent = node->parent;
    *(parent->last_wildcard ? &parent->last_wildcard->next_wildcard : &parent->first_wildcard) =
        node;
    parent->last_wildcard = node;
}

static bool has_entry(const uint64_t *item, const void *key_and_value)
{
    const struct rls_node *node = sen_container_of(item, struct rls_node, hash);
    const rls_bytes *entry = key_and_value;
    return rls_compare_bytes(node->key, entry[0]) == 0 &&
           rls_compare_bytes(node->value, entry[1]) == 0;
}

struct rls_node *sen_rls_find_child(const struct rls_rule_tree *tree, const struct rls_node *parent,
                                    rls_bytes key, rls_bytes value)
{
    uint64_t *item = sen_hash_table_find(&parent->children, hash_entry(tree, key, value), has_entry,
                                         (rls_bytes[]){ key, value });
    return item ? sen_container_of(item, struct rls_node, hash) : nullptr;
}

/* Each literal part is searched for once, from the end of the previous one, so time is linear. */
static bool matches_pattern(const char *pattern, rls_bytes bytes)
{
    const char *cursor = rls_get_chars(bytes);
    size_t remaining = bytes.len;
    size_t size = strcspn(pattern, "*");
    if (size > remaining || memcmp(cursor, pattern, size) != 0)
        return false;
    if (pattern[size] == '\0')
        return size == remaining;

    for (;;) {
        cursor += size;
        remaining -= size;
        pattern += size + 1;
        size = strcspn(pattern, "*");
        if (pattern[size] == '\0')
            return size <= remaining && memcmp(cursor + remaining - size, pattern, size) == 0;
        const char *found = memmem(cursor, remaining, pattern, size);
        if (!found)
            return false;
        remaining -= (size_t)(found - cursor);
        cursor = found;
    }
}

/* An exact value takes precedence over wildcards, and those over the key without a value. */
static const struct rls_node *select_child(const struct rls_rule_tree *tree,
                                           const struct rls_node *parent, const Sen__Entry *entry)
{
    const struct rls_node *child =
        entry->value.len ? sen_rls_find_child(tree, parent, entry->key, entry->value) : nullptr;
    if (child)
        return child;
    for (child = parent->first_wildcard; child; child = child->next_wildcard)
        if ((!child->value.len || matches_pattern(rls_get_chars(child->value), entry->value)) &&
            matches_pattern(rls_get_chars(child->key), entry->key))
            return child;
    return sen_rls_find_child(tree, parent, entry->key, (rls_bytes){ 0 });
}

const struct rls_rule *sen_rls_match_descriptor(const struct rls_rule_tree *tree,
                                                const struct rls_node *domain,
                                                const Sen__RateLimitDescriptor *descriptor)
{
    const struct rls_node *node = domain;
    for (size_t i = 0; node && i < descriptor->n_entries; i++)
        node = select_child(tree, node, descriptor->entries[i]);
    return node && node != domain ? node->rule : nullptr;
}

void sen_rls_get_node_path(const struct rls_node *node,
                           const struct rls_node *path[RLS_MAX_DEPTH + 1])
{
    for (; node->parent; node = node->parent)
        path[node->depth] = node;
}
