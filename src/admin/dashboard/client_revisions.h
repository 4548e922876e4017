/*
 * The rule revisions that each client of the rule commands last listed, and the recently rejected
 * pushes. The protocol carries no revision, so this is how a stale push is detected.
 */
#ifndef SEN_ADMIN_DASHBOARD_CLIENT_REVISIONS_H
#define SEN_ADMIN_DASHBOARD_CLIENT_REVISIONS_H

#include "admin/request.h"

#include <pthread.h>

#define SEN_MAX_RULE_CLIENTS 32
#define SEN_MAX_PUSH_REJECTIONS 5

struct sen_client_revision {
    struct in6_addr peer;
    bool has_token;
    char user_agent[128]; /* distinguishes an operator's curl from a dashboard on its machine */
    uint64_t revisions[SEN_KIND_COUNT]; /* 0 if the client has not listed that kind */
    uint64_t last_access;
};

/* Starts zeroed, except for `lock`. */
struct sen_client_revisions {
    pthread_mutex_t lock; /* the server's and the edit queue's threads both use this struct */
    struct sen_client_revision clients[SEN_MAX_RULE_CLIENTS];
    uint64_t access_count;
    struct sen_push_rejection {
        int64_t time_ms;
        sen_error_t error;
    } rejections[SEN_MAX_PUSH_REJECTIONS]; /* newest last; time_ms is 0 if unused */
};

/* Both add the client of `request` if it is new, and evict the least recently used one. */
uint64_t sen_client_revisions_get(struct sen_client_revisions *table,
                                  const sen_admin_request_t *request, sen_kind_t kind);
void sen_client_revisions_set(struct sen_client_revisions *table,
                              const sen_admin_request_t *request, sen_kind_t kind,
                              uint64_t revision);

/* The console shows rejected pushes, because the dashboard hides most of them. */
void sen_record_push_rejection(struct sen_client_revisions *table, const sen_error_t *error);
json_t *sen_list_push_rejections(struct sen_client_revisions *table);

#endif
