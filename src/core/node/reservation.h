/* Making and revoking the reservations of thread caches, and the exact counts that this yields. */
#ifndef SEN_CORE_NODE_RESERVATION_H
#define SEN_CORE_NODE_RESERVATION_H

#include "core/node/named_node.h"
#include "core/node/thread_cache.h"

/*
 * For the cache's own thread, after a call of `permit_count` has passed under `limits`: reserves a
 * batch if every node is far from its limit. On success the caller must store `plan` in the cache.
 */
bool sen_reserve_permits(struct sen_thread_cache *cache, const struct sen_effective_limits *limits,
                         uint64_t now_ns, uint64_t permit_count, struct sen_check_plan *plan);

/* Refunds permits that were acquired from the cache's reservation for a call that did not pass. */
void sen_refund_reserved_permits(struct sen_thread_cache *cache, uint64_t permit_count);

/* Refunds the unused permits and units. Both return whether no call is in flight on a cache. */
bool sen_revoke_reservation(struct sen_thread_cache *cache);
bool sen_revoke_path_reservations(struct sen_call_path *path);

/* Makes the counts of `node` exact. */
void sen_revoke_node_reservations(struct sen_statistic_node *node, enum sen_node_type type);

/* Returns the exact number of permits that passed in bucket `tick`. */
uint64_t sen_count_node_passes(struct sen_statistic_node *node, enum sen_node_type type,
                               uint64_t tick);

/* Returns how many of the resource's passes in bucket `tick` had no name of `type`. */
uint64_t sen_count_unnamed_passes(sen_resource_t *resource, enum sen_node_type type, uint64_t tick);

uint64_t sen_count_path_in_flight(struct sen_call_path *path);

/* Counts the calls in flight that started before calls without a name of `type` got a node. */
uint64_t sen_count_presplit_in_flight(sen_resource_t *resource, enum sen_node_type type);

#endif
