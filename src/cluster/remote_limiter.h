/* The limiter of a clusterMode rule, described in the token backend's terms. */
#ifndef SEN_CLUSTER_REMOTE_LIMITER_H
#define SEN_CLUSTER_REMOTE_LIMITER_H

#include "core/chain/limiter_binding.h"

/* An engine's attachment to its token backend. token_service.c manages it. */
struct sen_token_service {
    struct sen_remote_factory factory;
    sen_backend_t backend;
    sen_engine_t *engine;
    atomic_bool is_claimed;   /* by a sen_cluster_use that is running or has succeeded */
    atomic_bool is_attached;  /* while this is false, clusterMode rules count locally */
    bool is_forking;          /* the backend's before_fork has run */
    atomic_bool is_suspended; /* in a forked child, until the backend is resumed */
    _Atomic uint64_t fallback_count;
};

struct sen_remote_limiter {
    struct sen_token_service *service;
    sen_token_counter_t counter; /* without a value */
    sen_token_limit_t limit;
    double window_scale; /* the length of the backend's window, in windows of the rule */
    uint64_t memo[SEN_MEMO_WORDS];
    char name[];
};

/* Calls the backend's `decide`. An operation that the backend lacks gives SEN_TOKEN_UNAVAILABLE. */
SEN_INLINE sen_token_result_t sen_call_backend(const sen_backend_t *backend,
                                               const sen_token_request_t *request,
                                               sen_token_answer_t *answer)
{
    *answer = (sen_token_answer_t){ 0 };
    if (sen_unlikely(backend->no_peek || backend->no_refund) &&
        ((request->mode == SEN_TOKEN_PEEK && backend->no_peek) ||
         (request->mode == SEN_TOKEN_REFUND && backend->no_refund)))
        return SEN_TOKEN_UNAVAILABLE;
    return backend->decide(backend->self, request, answer);
}

/* Sets `limiter->remote`, as sen_remote_factory's `attach` describes. */
bool sen_create_remote_limiter(struct sen_token_service *service, struct sen_rule_limiter *limiter,
                               struct sen_compile_context *context, uint64_t *identity);

/* Converts `limit`, whose rule states it as `threshold`, to the backend's window. */
sen_token_limit_t sen_make_remote_limit(const struct sen_remote_limiter *remote,
                                        const sen_token_limit_t *limit, double threshold);

#endif
