/* A node's counts are upper bounds, so a check revokes reservations before it blocks a call. */
#include "core/chain/node_check.h"

#include "core/node/reservation.h"
#include "limit/gauge.h"

/* Unless this is an inspection, the node then makes no reservation for two ticks. */
static SEN_NOINLINE void make_counts_exact(const struct sen_entry_context *context,
                                           struct sen_node_ref target)
{
    const uint32_t until_tick = (uint32_t)sen_get_tick(context->now_ns) + 2;
    if (!context->is_inspection && sen_load_relaxed(&target.node->exact_until_tick) < until_tick)
        sen_store_relaxed(&target.node->exact_until_tick, until_tick);
    sen_revoke_node_reservations(target.node, target.type);
}

bool sen_check_node_permits(struct sen_entry_context *context, struct sen_node_ref target,
                            uint64_t capacity, bool may_occupy, struct sen_rule_result *result)
{
    struct sen_statistic_node *node = target.node;
    sen_token_answer_t *answer = &result->answer;
    const sen_token_limit_t limit = sen_make_node_limit(capacity);
    const struct sen_acquire_request request = sen_make_acquire_request(context, may_occupy);
    const bool is_shadow = result->rule->definition->shadow;

    bool granted;
    for (bool is_exact = false;; is_exact = true) {
        /* Read before the window: a reservation is uncounted only after it has been refunded. */
        is_exact = is_exact || atomic_load(&node->permit_reservation_count) == 0;
        granted = sen_leap_array_evaluate(node->leap_array, &limit, sen_pair_load(node->leap_array),
                                          &request, answer);
        if (is_exact || answer->wait_ns == SEN_NEVER ||
            (answer->wait_ns == 0 && !context->is_inspection))
            break;
        make_counts_exact(context, target);
    }
    sen_correct_for_clock_lag(context, granted, 2 * SEN_TICK_NS, answer);
    if (!granted && !context->has_stateful_check && !is_shadow) {
        context->plan.has_cached_block = true;
        context->cached_block =
            (struct sen_cached_block){ SEN_WHILE_NODE_IS_FULL, result->rule, node,
                                       .capacity = capacity, .threshold = result->threshold };
    }
    context->has_stateful_check = true;
    if (!granted || is_shadow)
        return granted;

    if (node == context->nodes[target.type]) {
        uint64_t *effective_limit = &context->effective_limits.permits[target.type];
        *effective_limit = sen_min(*effective_limit, capacity);
        context->occupies_next_bucket |= answer->wait_ns > 0;
    }
    if (answer->wait_ns > 0 || context->is_inspection)
        sen_record_rule_pass(context, result);
    return true;
}

uint64_t sen_count_node_in_flight(struct sen_entry_context *context, struct sen_node_ref target)
{
    if (atomic_load(&target.node->concurrency_reservation_count) != 0)
        make_counts_exact(context, target);
    return sen_gauge_read(&target.node->gauge);
}

bool sen_check_node_concurrency(struct sen_entry_context *context, struct sen_node_ref target,
                                uint64_t capacity, uint64_t required_units,
                                struct sen_rule_result *result)
{
    uint64_t in_flight_count = sen_gauge_read(&target.node->gauge);
    if (context->is_inspection ||
        (in_flight_count + required_units > capacity && required_units <= capacity))
        in_flight_count = sen_count_node_in_flight(context, target);
    context->has_stateful_check = true;
    const bool granted =
        sen_gauge_evaluate(in_flight_count, capacity, required_units, &result->answer);
    if (!granted || result->rule->definition->shadow)
        return granted;

    if (target.node == context->nodes[target.type]) {
        /* The statistic slot requires permit_count free units on every node. */
        uint64_t *effective_limit = &context->effective_limits.concurrency[target.type];
        *effective_limit =
            sen_min(*effective_limit, capacity + context->request.permit_count - required_units);
    }
    if (context->is_inspection)
        sen_record_rule_pass(context, result);
    return true;
}
