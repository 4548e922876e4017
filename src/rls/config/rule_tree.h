/*
 * The rules: for each domain, a tree with one level per descriptor entry. Both file formats produce
 * this tree, which is immutable once it is active.
 */
#ifndef SEN_RLS_CONFIG_RULE_TREE_H
#define SEN_RLS_CONFIG_RULE_TREE_H

#include "base/hash.h"
#include "base/hash_table.h"
#include "rls/protocol.h"

#include <jansson.h>

#define RLS_MAX_DEPTH 32

struct rls_node {
    uint64_t hash;   /* of `key` and `value` */
    rls_bytes key;   /* in a domain node, the domain's name */
    rls_bytes value; /* empty matches any value */
    struct rls_node *parent;
    struct sen_hash_table children;
    struct rls_node *first_wildcard, *last_wildcard, *next_wildcard;
    struct rls_rule *rule; /* in a domain node, the rule of descriptors with a limit override */
    struct rls_node *next; /* lists all nodes, in the order of the files */
    const char *file_path;
    uint32_t line;
    uint32_t depth;      /* 0 in a domain node */
    bool shares_counter; /* all values that its wildcard matches use one counter */
    bool value_to_metric;
};

struct rls_rule {
    const struct rls_node *node;
    double count;
    Sen__Unit unit;
    bool is_sentinel_format; /* blocked hits are not counted */
    bool unlimited;
    bool shadow_mode;
    bool quota_mode;
    bool detailed_metric;
    rls_bytes name;
    rls_bytes *replaces;
    size_t replaces_count;
    json_t *metadata;
    struct rls_rule_metrics *metrics; /* set when the tree is activated */
};

struct rls_rule_tree {
    struct sen_arena arena;
    struct sen_hash_secret secret;
    struct rls_node root; /* its children are the domains, and its `next` is the first node */
    struct rls_node *last_node;
    size_t rule_count; /* excludes the rules of domain nodes */
    _Atomic size_t reference_count;
    struct rls_rule_tree *next_retired;
};

/* These two return NULL on failure. */
struct rls_rule_tree *sen_rls_rule_tree_new(void);
struct rls_node *sen_rls_add_node(struct rls_rule_tree *tree, struct rls_node *parent,
                                  const char *key, const char *value);

void sen_rls_rule_tree_free(struct rls_rule_tree *tree);

/* Makes each `*` in the node's key and value match any sequence of bytes. */
void sen_rls_enable_wildcards(struct rls_node *node);

/* Returns the child of `parent` that has exactly this key and value, or NULL. */
struct rls_node *sen_rls_find_child(const struct rls_rule_tree *tree, const struct rls_node *parent,
                                    rls_bytes key, rls_bytes value);

/* Returns the rule for `descriptor`, or NULL. Matching never backtracks to an earlier entry. */
const struct rls_rule *sen_rls_match_descriptor(const struct rls_rule_tree *tree,
                                                const struct rls_node *domain,
                                                const Sen__RateLimitDescriptor *descriptor);

/* Fills `path` by depth, from the domain node down to `node`. */
void sen_rls_get_node_path(const struct rls_node *node,
                           const struct rls_node *path[RLS_MAX_DEPTH + 1]);

#endif
