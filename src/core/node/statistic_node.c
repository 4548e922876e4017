/* Acquiring from and refunding to all the nodes of a call. */
#include "core/node/statistic_node.h"

#include "limit/gauge.h"

static void release_concurrency(struct sen_statistic_node *const *nodes, size_t type_count,
                                uint64_t unit_count)
{
    for (size_t type = 0; type < type_count; type++)
        if (nodes[type])
            sen_gauge_release(&nodes[type]->gauge, unit_count);
}

bool sen_nodes_acquire_concurrency(struct sen_statistic_node *const *nodes, const uint64_t *limits,
                                   uint64_t required_count, uint64_t unit_count)
{
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++) {
        if (nodes[type] &&
            !sen_gauge_acquire(&nodes[type]->gauge, limits[type], required_count, unit_count)) {
            release_concurrency(nodes, type, unit_count);
            return false;
        }
    }
    return true;
}

void sen_nodes_release_concurrency(struct sen_statistic_node *const *nodes, uint64_t unit_count)
{
    release_concurrency(nodes, SEN_NODE_TYPE_COUNT, unit_count);
}

static void refund_permits(struct sen_statistic_node *const *nodes, size_t type_count,
                           const uint64_t *ticks, uint64_t permit_count)
{
    const sen_token_limit_t limit = sen_make_node_limit(0);
    for (size_t type = 0; type < type_count; type++)
        if (nodes[type])
            sen_leap_array_refund(nodes[type]->leap_array, &limit, ticks[type], permit_count);
}

bool sen_nodes_acquire_permits(struct sen_statistic_node *const *nodes, const uint64_t *limits,
                               const struct sen_acquire_request *request, uint64_t *ticks)
{
    sen_token_limit_t limit = sen_make_node_limit(0);
    for (size_t type = 0; type < SEN_NODE_TYPE_COUNT; type++) {
        if (!nodes[type])
            continue;
        limit.capacity = limits[type];
        sen_token_answer_t answer;
        if (!sen_leap_array_apply(nodes[type]->leap_array, &limit, request, SEN_TOKEN_TAKE,
                                  &answer)) {
            refund_permits(nodes, type, ticks, request->permit_count);
            return false;
        }
        ticks[type] = answer.receipt[0];
    }
    return true;
}

void sen_nodes_refund_permits(struct sen_statistic_node *const *nodes, const uint64_t *ticks,
                              uint64_t permit_count)
{
    refund_permits(nodes, SEN_NODE_TYPE_COUNT, ticks, permit_count);
}
