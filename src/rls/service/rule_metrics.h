/* Hit counters for each rule, under envoyproxy/ratelimit's metric names. They survive reloads. */
#ifndef SEN_RLS_SERVICE_RULE_METRICS_H
#define SEN_RLS_SERVICE_RULE_METRICS_H

#include "rls/config/rule_tree.h"

#include <sentinel/admin.h>
#include <sentinel/quota.h>

struct rls_metrics_table {
    sen_engine_t *engine;
    double near_limit_ratio;
    struct sen_hash_secret secret;
    pthread_mutex_t lock; /* guards the fields below, and each entry's reference count */
    struct sen_hash_table entries;
    size_t detailed_count; /* entries that are named by values from requests */
};

/* Initializes a zeroed `table`. */
int sen_rls_metrics_table_init(struct rls_metrics_table *table, sen_engine_t *engine,
                               double near_limit_ratio, sen_error_t *error);
void sen_rls_metrics_table_free(struct rls_metrics_table *table);

/* Sets each rule's `metrics`, or returns false if memory ran out. Detach them in either case. */
bool sen_rls_attach_metrics(struct rls_metrics_table *table, struct rls_rule_tree *rules);
void sen_rls_detach_metrics(struct rls_metrics_table *table, struct rls_rule_tree *rules);

/* Returns "domain.key_value.key", truncated to SEN_NAME_MAX bytes. */
rls_bytes sen_rls_get_rule_name(const struct rls_rule *rule);

/* Counts the hits of a completed `call`, here and on the engine resource named after `rule`. */
void sen_rls_record_hits(struct rls_metrics_table *table, const struct rls_rule *rule,
                         const Sen__RateLimitDescriptor *descriptor, const sen_quota_call_t *call);

void sen_rls_write_rule_metrics(struct rls_metrics_table *table, sen_metrics_t *output);

#endif
