/* Deciding one request: matching its descriptors to rules, and counting their hits. */
#ifndef SEN_RLS_SERVICE_DECISION_H
#define SEN_RLS_SERVICE_DECISION_H

#include "rls/service/service.h"

/* The state of one descriptor of a request. */
struct rls_descriptor_check {
    const struct rls_rule *rule; /* NULL if none applies */
    bool has_counter;            /* `rule` is set and is not unlimited */
    bool skip_charge;            /* another descriptor is over its limit, so this one only peeks */
    Sen__Unit unit;
    uint64_t hit_count;
    sen_quota_call_t call;
};

/* A request of 8 descriptors must be able to use the budget that is reserved for small calls. */
static_assert(8 * sizeof(struct rls_descriptor_check) <= 4096);

struct rls_decision {
    /* The caller sets these, and zeroes the rest. */
    struct rls_service *service;
    struct rls_rule_tree *rules; /* a reference, which sen_rls_decision_free releases */
    struct sen_arena *arena;
    const Sen__RateLimitRequest *request;
    /* Runs on any thread once the decision can advance. If it is NULL, advancing blocks instead. */
    void (*on_ready)(void *user);
    void *user;

    enum { RLS_MATCHING, RLS_PEEKING, RLS_COUNTING } stage;
    _Atomic size_t pending_count;
    struct rls_descriptor_check *checks; /* one per descriptor */
    struct rls_status status;

    /* sen_rls_build_response sets these. `response` lacks the dynamic metadata. */
    Sen__RateLimitResponse response;
    json_t *metadata; /* allocated from `metadata_arena` */
    struct sen_arena metadata_arena;
};

/* Returns true once `status` is final. After false, do not access `decision` before `on_ready`. */
bool sen_rls_advance_decision(struct rls_decision *decision);

void sen_rls_decision_free(struct rls_decision *decision);

#endif
