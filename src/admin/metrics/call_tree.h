/* The call tree: each entrance, with the resources called from it and from each other. */
#ifndef SEN_ADMIN_METRICS_CALL_TREE_H
#define SEN_ADMIN_METRICS_CALL_TREE_H

#include "admin/metrics/snapshot.h"

struct sen_call_tree_node {
    size_t id;        /* from 1 */
    size_t parent_id; /* 0 for an entrance */
    size_t depth;
    /* The row of an entrance has its name as the resource, and the sum of its children. */
    const struct sen_snapshot_row *row;
};

typedef void sen_tree_visitor_t(void *user, const struct sen_call_tree_node *node);

/* Calls `visit` for each node, depth first. If it fails, it has visited none. */
int sen_call_tree_visit(sen_admin_request_t *request, sen_tree_visitor_t *visit, void *user);

#endif
