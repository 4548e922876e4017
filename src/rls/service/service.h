/* The state that all threads share: the active rules, the counters, the metrics and the health. */
#ifndef SEN_RLS_SERVICE_SERVICE_H
#define SEN_RLS_SERVICE_SERVICE_H

#include "rls/config/settings.h"
#include "rls/service/rule_metrics.h"

#include <sentinel/files.h>

enum rls_event {
    RLS_LOAD_SUCCEEDED,
    RLS_LOAD_FAILED,
    RLS_REQUEST_DECIDED,
    RLS_CALL_FAILED,
    RLS_DESCRIPTOR_DEGRADED,
    RLS_REQUEST_SHADOWED,
    RLS_UNKNOWN_DOMAIN,
    RLS_CONNECTION_REJECTED,
    RLS_EVENT_COUNT
};

struct rls_service {
    const struct rls_settings *settings;
    sen_engine_t *engine;
    sen_quota_t *quotas[RLS_UNIT_COUNT];
    sen_files_t *rule_files;
    pthread_mutex_t lock; /* keeps `rules` from being replaced while a reference is added */
    _Atomic(struct rls_rule_tree *) rules;
    struct rls_rule_tree *retired_rules; /* the reloading thread frees them, so no call waits */
    atomic_bool is_healthy;
    struct rls_metrics_table metrics;
    struct sen_arena_budget budget; /* for the heap memory of all calls */
    _Atomic size_t connection_count;
    _Atomic uint64_t event_counts[RLS_EVENT_COUNT];
};

/* Initializes a zeroed `service`, and loads its rules. Close it even on failure. */
int sen_rls_service_open(struct rls_service *service, sen_engine_t *engine,
                         const struct rls_settings *settings, sen_error_t *error);
void sen_rls_service_close(struct rls_service *service);

/* Reloads the rules if their files have changed. Only one thread may call it. */
void sen_rls_reload_rules(struct rls_service *service);

/* Returns a reference to the active rules. sen_rls_release_rules ignores NULL. */
struct rls_rule_tree *sen_rls_acquire_rules(struct rls_service *service);
void sen_rls_release_rules(struct rls_rule_tree *rules);

/* As sen_rls_acquire_rules, but lock-free while the thread's reference in `*cache` is current. */
struct rls_rule_tree *sen_rls_acquire_cached_rules(struct rls_service *service,
                                                   struct rls_rule_tree **cache);

static inline void rls_count_event(struct rls_service *service, enum rls_event event)
{
    sen_fetch_add_relaxed(&service->event_counts[event], 1);
}

/* A sen_metrics_collect_t whose `user` is the service. */
void sen_rls_collect_metrics(void *user, sen_metrics_t *metrics);

#endif
