/*
 * A statistic node holds the counts that a rule can limit. There is one for each resource
 * (Sentinel's ClusterNode), for each of its origins and entrances, and for all inbound traffic.
 * A node counts recent permits and calls in flight even without a rule, so a new rule starts from
 * the true counts.
 */
#ifndef SEN_CORE_NODE_STATISTIC_NODE_H
#define SEN_CORE_NODE_STATISTIC_NODE_H

#include "base/atomic.h"
#include "limit/leap_array.h"

enum sen_node_type {
    SEN_ORIGIN_NODE,
    SEN_ENTRANCE_NODE,
    SEN_RESOURCE_NODE,
    SEN_INBOUND_NODE,
    SEN_NODE_TYPE_COUNT
};

/* The first two types are the named nodes of named_node.h. */
#define SEN_NAMED_NODE_TYPE_COUNT 2

/* A tick is the length of one bucket of a node's window. */
#define SEN_TICK_NS (500 * SEN_NS_PER_MS)

static inline uint64_t sen_get_tick(uint64_t now_ns)
{
    return now_ns / SEN_TICK_NS + 1;
}

/* Two buckets. The ring keeps four, because warm-up reads the whole previous second. */
static inline sen_token_limit_t sen_make_node_limit(uint64_t capacity)
{
    return (sen_token_limit_t){ .shape = SEN_SHAPE_WINDOW,
                                .buckets = 2,
                                .ring_mask = 3,
                                .period_ns = SEN_TICK_NS,
                                .capacity = capacity };
}

/* `leap_array` and `gauge` are upper bounds: they include unused reservations (reservation.h). */
struct sen_statistic_node {
    sen_atomic_pair_t leap_array[5];
    uint64_t gauge;
    _Atomic int32_t permit_reservation_count;      /* thread caches that may hold permits */
    _Atomic int32_t concurrency_reservation_count; /* thread caches that may hold units */
    _Atomic uint32_t exact_until_tick;             /* nothing is reserved before this tick */
    _Atomic int32_t overflow_pin_count; /* of an overflow resource: the pins of all its paths */
    _Atomic(struct sen_call_path *) first_path;
};

/* The tightest limit on each of a call's nodes; SEN_UNLIMITED where no rule sets one. */
struct sen_effective_limits {
    uint64_t permits[SEN_NODE_TYPE_COUNT];
    uint64_t concurrency[SEN_NODE_TYPE_COUNT];
};

/*
 * These act on an array indexed by node type, and skip its NULL elements. An acquisition succeeds
 * on all nodes or on none. `required_count` and `unit_count` are as in sen_gauge_acquire.
 */
bool sen_nodes_acquire_concurrency(struct sen_statistic_node *const *nodes, const uint64_t *limits,
                                   uint64_t required_count, uint64_t unit_count);
void sen_nodes_release_concurrency(struct sen_statistic_node *const *nodes, uint64_t unit_count);

/* Stores in `ticks` the bucket that was charged on each node, for a refund. */
bool sen_nodes_acquire_permits(struct sen_statistic_node *const *nodes, const uint64_t *limits,
                               const struct sen_acquire_request *request, uint64_t *ticks);
void sen_nodes_refund_permits(struct sen_statistic_node *const *nodes, const uint64_t *ticks,
                              uint64_t permit_count);

#endif
