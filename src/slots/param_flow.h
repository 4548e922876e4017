/* The param flow slot's instance. */
#ifndef SEN_SLOTS_PARAM_FLOW_H
#define SEN_SLOTS_PARAM_FLOW_H

#include "core/limiter/rule_limiter.h"

/*
 * A count below 1 turns a window into a pacer, and all the states of a limiter have one shape. A
 * rule with counts on both sides of 1 therefore has a second limiter, directly after its first, for
 * the items whose shape differs from the rule's.
 */
struct sen_param_flow_instance {
    size_t limiter_count;
    struct sen_rule_limiter limiters[];
};

#endif
