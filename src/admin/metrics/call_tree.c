/* Arranging the rows of SEN_BY_PARENT as a tree. */
#include "admin/metrics/call_tree.h"

/* Java Sentinel's name for calls without an entrance. */
#define DEFAULT_ENTRANCE "sentinel_default_context"
#define MAX_DEPTH 64

struct tree_walk {
    struct sen_snapshot_row **rows; /* of one entrance, sorted by parent */
    size_t count;
    size_t last_id;
    sen_tree_visitor_t *visit;
    void *user;
};

static size_t find_first_child(const struct tree_walk *walk, const char *parent)
{
    size_t low = 0;
    size_t high = walk->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(walk->rows[middle]->totals.parent, parent) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A resource's children appear only under its first node, so the walk ends on cycles too. */
static void visit_subtree(struct tree_walk *walk, struct sen_snapshot_row *row, size_t parent_id,
                          size_t depth)
{
    const char *name = row->totals.resource;
    const struct sen_call_tree_node node = { ++walk->last_id, parent_id, depth, row };

    row->is_visited = true;
    walk->visit(walk->user, &node);
    for (size_t i = find_first_child(walk, name);
         depth < MAX_DEPTH && *name && i < walk->count && !walk->rows[i]->is_visited &&
         strcmp(walk->rows[i]->totals.parent, name) == 0;
         i++)
        visit_subtree(walk, walk->rows[i], node.id, depth + 1);
}

static void visit_entrance(struct tree_walk *walk, const char *name)
{
    struct sen_snapshot_row sum = { .totals = { .resource = name,
                                                .resource_length = strlen(name) } };
    const struct sen_call_tree_node node = { .id = ++walk->last_id, .row = &sum };

    for (size_t i = 0; i < walk->count && !*walk->rows[i]->totals.parent; i++) {
        sen_traffic_add(&sum.recent.second, &walk->rows[i]->recent.second);
        sen_traffic_add(&sum.recent.minute, &walk->rows[i]->recent.minute);
        sum.totals.stats.in_flight += walk->rows[i]->totals.stats.in_flight;
    }
    walk->visit(walk->user, &node);

    /* Rows without a parent sort first. A row still unvisited after them has an evicted parent. */
    for (size_t i = 0; i < walk->count; i++) {
        if (!walk->rows[i]->is_visited)
            visit_subtree(walk, walk->rows[i], node.id, 1);
    }
}

int sen_call_tree_visit(sen_admin_request_t *request, sen_tree_visitor_t *visit, void *user)
{
    struct tree_walk walk = { .visit = visit, .user = user };
    struct sen_snapshot *snapshot =
        sen_snapshot_create(request, SEN_BY_PARENT, SEN_EMPTY_ARG, SEN_ROW_NO_METRIC);

    if (!snapshot)
        return -1;
    for (size_t start = 0; start < snapshot->count; start += walk.count) {
        const char *entrance = snapshot->rows[start]->totals.entrance;
        walk.rows = snapshot->rows + start;
        walk.count = 1;
        while (start + walk.count < snapshot->count &&
               strcmp(walk.rows[walk.count]->totals.entrance, entrance) == 0)
            walk.count++;
        visit_entrance(&walk, *entrance ? entrance : DEFAULT_ENTRANCE);
    }
    return 0;
}
