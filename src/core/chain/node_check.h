/*
 * Checking a call against a limit on a statistic node. Each check is exact. If the node is one of
 * the call's own, the limit also becomes an effective limit, which reservations respect; so a slot
 * that uses only these checks stays cacheable.
 */
#ifndef SEN_CORE_CHAIN_NODE_CHECK_H
#define SEN_CORE_CHAIN_NODE_CHECK_H

#include "core/chain/entry_context.h"

/* The node that a rule reads: one of the call's own, or that of another resource. */
struct sen_node_ref {
    struct sen_statistic_node *node;
    enum sen_node_type type;
};

/* If the call lacks that node, returns the resource's node, which counts at least as much. */
SEN_INLINE struct sen_node_ref sen_get_call_node(const struct sen_entry_context *context,
                                                 enum sen_node_type type)
{
    type = context->nodes[type] ? type : SEN_RESOURCE_NODE;
    return (struct sen_node_ref){ context->nodes[type], type };
}

/*
 * Both return whether the call fits under `capacity`, and fill in `result->answer`; the caller sets
 * the rest of `result` first. A call needs `required_units` free units, and then holds one.
 */
bool sen_check_node_permits(struct sen_entry_context *context, struct sen_node_ref target,
                            uint64_t capacity, bool may_occupy, struct sen_rule_result *result);
bool sen_check_node_concurrency(struct sen_entry_context *context, struct sen_node_ref target,
                                uint64_t capacity, uint64_t required_units,
                                struct sen_rule_result *result);

/* Returns the exact number of calls in flight. */
uint64_t sen_count_node_in_flight(struct sen_entry_context *context, struct sen_node_ref target);

#endif
