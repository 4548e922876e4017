/*
 * Evicting call paths and resources that are idle: those that, if created again, would give the
 * same verdicts. Call these functions under the registry lock, in a read section.
 */
#ifndef SEN_CORE_NODE_EVICTION_H
#define SEN_CORE_NODE_EVICTION_H

#include "core/node/resource.h"

/* Both return whether the table now has capacity for one more item. `excluded` is never evicted. */
bool sen_evict_call_path(struct sen_node_registry *registry, uint64_t now_ns);
bool sen_evict_resource(struct sen_node_registry *registry, size_t max_count, uint64_t now_ns,
                        const sen_resource_t *excluded);

/*
 * Returns whether the counts of the overflow `resource` can no longer affect a verdict for a name
 * whose last call there was at least `idle_ticks` ago.
 */
bool sen_overflow_counts_have_expired(sen_resource_t *resource, uint64_t idle_ticks,
                                      uint64_t now_ns);

#endif
