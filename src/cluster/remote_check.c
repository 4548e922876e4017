/* Checking a call against a clusterMode rule: in the backend or, if that fails, by the fallback. */
#include "cluster/remote_check.h"

#include "cluster/fallback.h"
#include "cluster/remote_limiter.h"
#include "core/pending_entry.h"

/* After this many takes fail despite granted peeks, the last result applies to every rule. */
#define MAX_FAILED_ACQUIRES 4

struct remote_acquire {
    struct sen_pending_acquire acquire;
    struct sen_limiter_binding *binding;
    const sen_backend_t *backend;
    struct sen_backend_response *response; /* set if an earlier attempt was granted the permits */
    bool needs_refund;
    sen_token_request_t request;
    sen_token_answer_t answer;
};

/* Returns NULL while the engine has no usable backend. */
SEN_INLINE const sen_backend_t *get_backend(const struct sen_rule_limiter *limiter)
{
    struct sen_token_service *service = limiter->remote->service;
    return sen_likely(sen_load_acquire(&service->is_attached)) ? &service->backend : nullptr;
}

SEN_INLINE bool is_decided(sen_token_result_t result)
{
    return result == SEN_TOKEN_GRANTED || result == SEN_TOKEN_REFUSED;
}

SEN_INLINE void make_request(sen_token_request_t *request,
                             const struct sen_limiter_binding *binding, sen_token_mode_t mode,
                             bool no_wait)
{
    const struct sen_rule_limiter *limiter = binding->limiter;
    request->counter = limiter->remote->counter;
    request->limit = limiter->remote->limit;
    if (limiter->key_source != SEN_UNKEYED)
        request->counter.value = binding->full_key;
    if (sen_unlikely(binding->limit != &limiter->limit)) {
        request->limit =
            sen_make_remote_limit(limiter->remote, binding->limit, binding->result.threshold);
        request->counter.named |=
            limiter->key_source == SEN_KEYED_BY_ARGUMENT && !limiter->is_pooled;
    }
    request->mode = mode;
    request->no_wait = no_wait;
    request->prioritized = binding->request.bucket_choice == SEN_CURRENT_OR_NEXT_BUCKET;
    request->n = binding->request.permit_count;
    request->now_ns = binding->request.now_ns;
    request->wall_ns = 0;
    request->max_wait_ns = binding->limit->shape == SEN_SHAPE_PACER
                               ? sen_min(binding->request.max_wait_ns, binding->limit->max_queue_ns)
                               : binding->request.max_wait_ns;
    memset(request->receipt, 0, sizeof request->receipt);
    memset(request->reserved, 0, sizeof request->reserved);
}

/* A perMember rule's threshold is reported for all members together. */
SEN_INLINE void scale_threshold(struct sen_limiter_binding *binding)
{
    if (sen_unlikely(binding->limiter->remote->limit.per_member) &&
        binding->result.answer.members > 1)
        binding->result.threshold *= binding->result.answer.members;
}

static sen_token_result_t apply_remotely(struct sen_limiter_binding *binding, sen_token_mode_t mode,
                                         bool can_wait)
{
    const sen_backend_t *backend = get_backend(binding->limiter);
    if (!backend)
        return sen_local_limiter_ops.apply(binding, mode, can_wait);
    sen_token_request_t request;
    make_request(&request, binding, mode, !can_wait);
    if (sen_unlikely(mode == SEN_TOKEN_REFUND)) {
        sen_refund_to_backend(backend, &request, &binding->result.answer);
        return SEN_TOKEN_GRANTED;
    }
    const sen_token_result_t result = sen_call_backend(backend, &request, &binding->result.answer);
    scale_threshold(binding);
    return result;
}

static void set_result(struct remote_acquire *remote, struct sen_entry_context *context,
                       bool granted)
{
    struct sen_limiter_binding *binding = remote->binding;
    binding->result.answer = remote->answer;
    scale_threshold(binding);
    if (!binding->limiter->uses_precise_clock)
        sen_correct_for_clock_lag(context, granted,
                                  sen_get_limit_span_ns(&binding->limiter->remote->limit),
                                  &binding->result.answer);
    if (granted)
        sen_record_rule_pass(context, &binding->result);
}

static void roll_back(struct sen_pending_acquire *acquire)
{
    struct remote_acquire *remote = sen_container_of(acquire, struct remote_acquire, acquire);
    if (remote->response)
        remote->response->is_used = false;
    else if (remote->needs_refund)
        sen_refund_to_backend(remote->backend, &remote->request, &remote->answer);
}

static bool commit(struct sen_pending_acquire *acquire, struct sen_entry_context *context)
{
    struct remote_acquire *remote = sen_container_of(acquire, struct remote_acquire, acquire);
    const sen_backend_t *backend = remote->backend;
    const sen_token_mode_t mode = remote->request.mode;
    sen_token_result_t result = SEN_TOKEN_GRANTED;
    if (remote->response)
        remote->response->is_used = true;
    else
        result = sen_call_backend(backend, &remote->request, &remote->answer);
    if (mode == SEN_TOKEN_TAKE && result != SEN_TOKEN_GRANTED) {
        context->last_failed_acquire =
            (struct sen_failed_acquire){ context->last_failed_acquire.failure_count + 1,
                                         remote->request.counter.hash, result, remote->answer };
        return false;
    }

    remote->needs_refund = mode != SEN_TOKEN_REPORT && is_decided(result);
    const struct sen_held_permit unit = { backend->release, .owner = backend->self,
                                          .value = remote->answer.receipt[0] };
    if (remote->needs_refund && remote->request.limit.shape == SEN_SHAPE_CONCURRENCY &&
        !sen_add_held_permit(context->entry, unit)) {
        context->out_of_memory = true;
        roll_back(acquire);
        return false;
    }
    if (mode == SEN_TOKEN_TAKE)
        set_result(remote, context, true);
    return true;
}

static void add_pending_acquire(struct remote_acquire *remote, struct sen_entry_context *context,
                                sen_token_mode_t mode)
{
    remote->request.mode = mode;
    remote->acquire.commit = commit;
    remote->acquire.roll_back = roll_back;
    enum sen_acquire_order order = SEN_REFUNDABLE;
    if (mode == SEN_TOKEN_REPORT || remote->request.limit.shape == SEN_SHAPE_PACER)
        order = SEN_SOMETIMES_REFUNDABLE;
    if (remote->backend->no_refund && remote->request.limit.shape != SEN_SHAPE_CONCURRENCY)
        order = SEN_NOT_REFUNDABLE;
    sen_add_pending_acquire(context, &remote->acquire, order);
}

/* Sets remote->answer from an earlier attempt's response, from a failed take, or by peeking. */
static sen_token_result_t get_answer(struct remote_acquire *remote,
                                     struct sen_entry_context *context)
{
    const struct sen_failed_acquire *failed = &context->last_failed_acquire;
    if (context->request.pending_entry)
        remote->response =
            sen_find_backend_response(context->request.pending_entry, &remote->request);
    if (remote->response) {
        remote->answer = remote->response->answer;
        return remote->response->result;
    }
    if (failed->failure_count > 0 && (failed->counter_hash == remote->request.counter.hash ||
                                      failed->failure_count >= MAX_FAILED_ACQUIRES)) {
        remote->answer = failed->answer;
        return failed->result;
    }
    const sen_token_mode_t mode = remote->request.mode;
    remote->request.mode = SEN_TOKEN_PEEK;
    const sen_token_result_t result =
        sen_call_backend(remote->backend, &remote->request, &remote->answer);
    remote->request.mode = mode;
    /* Without a peek, assume that the take will succeed. If it fails, the chain restarts. */
    const bool is_take = mode == SEN_TOKEN_TAKE && !context->is_inspection;
    return remote->backend->no_peek && is_take ? SEN_TOKEN_GRANTED : result;
}

/* Checks the limiter's local state in place of the backend, unless the fallback passes all. */
static enum sen_check_result check_fallback(struct remote_acquire *remote,
                                            struct sen_entry_context *context,
                                            sen_token_mode_t mode)
{
    struct sen_limiter_binding *binding = remote->binding;
    const sen_rule_t *rule = binding->limiter->rule->definition;
    const sen_cluster_config_t *config = &rule->cluster_config;
    remote->response = nullptr;
    if (!context->is_inspection)
        sen_fetch_add_relaxed(&binding->limiter->remote->service->fallback_count, 1);
    if (mode == SEN_TOKEN_TAKE && !rule->shadow && binding->limit->shape != SEN_SHAPE_CONCURRENCY)
        add_pending_acquire(remote, context, SEN_TOKEN_REPORT);
    if (config->fallback == SEN_FALLBACK_ADMIT)
        return SEN_CHECK_PASS;
    if (config->fallback == SEN_FALLBACK_LOCAL && config->fallback_count == 0)
        return sen_local_limiter_ops.check(binding, context, mode);

    sen_token_limit_t *limit = sen_adjust_limit(binding);
    if (config->fallback_count != 0) {
        sen_change_threshold(limit, binding->result.threshold, sen_number(config->fallback_count));
        binding->result.threshold = sen_number(config->fallback_count);
    } else if (!remote->request.limit.per_member) {
        sen_divide_limit(limit, &remote->answer);
        binding->result.threshold /= (double)sen_max(1, remote->answer.members);
    }
    sen_start_fallback(binding->state, sen_get_fallback_marker(binding), limit,
                       binding->request.now_ns, &remote->answer);
    return sen_local_limiter_ops.check(binding, context, mode);
}

static enum sen_check_result apply_decision(struct remote_acquire *remote,
                                            struct sen_entry_context *context,
                                            sen_token_mode_t mode, bool granted)
{
    struct sen_limiter_binding *binding = remote->binding;
    if (granted && mode == SEN_TOKEN_TAKE && !context->is_inspection) {
        add_pending_acquire(remote, context, SEN_TOKEN_TAKE);
        if (binding->limit->shape != SEN_SHAPE_CONCURRENCY)
            return SEN_CHECK_PASS;
        /* A later fallback needs this process's calls in flight, so count them locally too. */
        return sen_local_limiter_ops.check(binding, context, SEN_TOKEN_CHARGE);
    }
    if (!granted && context->single_limiter == binding->limiter && context->is_first_stateful &&
        binding->limiter->key_source == SEN_UNKEYED) {
        context->plan.has_cached_block = true;
        context->cached_block.condition = SEN_WHILE_LIMITER_IS_FULL;
    }
    if (granted && context->is_inspection)
        remote->answer.wait_ns = 0;
    set_result(remote, context, granted);
    return granted ? SEN_CHECK_PASS : SEN_CHECK_BLOCK;
}

/*
 * Each process keeps its own warm-up curve, driven by the traffic of all. The fallback marker's
 * value holds a second (the high 14 bits) and the peak usage of the backend's window in it.
 */
static uint64_t pack_second(uint64_t now_ns)
{
    return now_ns / SEN_NS_PER_SECOND << 50;
}

static void record_peak_usage(const struct remote_acquire *remote)
{
    const sen_token_limit_t *limit = &remote->request.limit;
    uint64_t *peak = &sen_get_fallback_marker(remote->binding)->value;
    const uint64_t observed = __atomic_load_n(peak, __ATOMIC_RELAXED);
    const uint64_t second = pack_second(remote->request.now_ns);
    const uint64_t member_count = limit->per_member ? sen_max(1, remote->answer.members) : 1;
    const uint64_t usage =
        sen_saturating_sub(limit->capacity, remote->answer.remaining / member_count);
    if ((observed & ~SEN_MAX_PERMITS) != second || usage > (observed & SEN_MAX_PERMITS))
        __atomic_store_n(peak, second | usage, __ATOMIC_RELAXED);
}

static enum sen_check_result check_remotely(struct sen_limiter_binding *binding,
                                            struct sen_entry_context *context,
                                            sen_token_mode_t mode)
{
    const sen_backend_t *backend = get_backend(binding->limiter);
    if (!backend)
        return sen_local_limiter_ops.check(binding, context, mode);
    struct remote_acquire *remote = sen_alloc_for_call(context, sizeof *remote);
    if (!remote)
        return SEN_CHECK_PASS;
    const bool affects_verdict =
        !context->is_inspection && !binding->limiter->rule->definition->shadow;
    const bool can_wait = !context->request.call->no_sleep || context->request.is_async;
    remote->binding = binding;
    remote->backend = backend;
    remote->response = nullptr;
    make_request(&remote->request, binding, mode,
                 !affects_verdict || !can_wait || mode == SEN_TOKEN_CHARGE);
    if (mode == SEN_TOKEN_CHARGE) {
        add_pending_acquire(remote, context, SEN_TOKEN_CHARGE);
        return sen_local_limiter_ops.check(binding, context, mode);
    }

    const sen_token_result_t result = get_answer(remote, context);
    if (is_decided(result)) {
        if (binding->limiter->has_warm_up && !backend->no_peek)
            record_peak_usage(remote);
        return apply_decision(remote, context, mode, result == SEN_TOKEN_GRANTED);
    }
    if (result != SEN_TOKEN_ASK || !backend->ask ||
        sen_has_timed_out(context->request.pending_entry))
        return check_fallback(remote, context, mode);
    if (!affects_verdict)
        return SEN_CHECK_PASS;
    if (can_wait)
        return sen_queue_backend_request(context, backend, &remote->request, &remote->answer);
    binding->result.answer = (sen_token_answer_t){ .wait_ns = SEN_NS_PER_MS };
    return SEN_CHECK_BLOCK;
}

/* Peeks for 0 permits, and returns the backend's limit in `request`. */
static sen_token_result_t inspect_counter(const struct sen_rule_limiter *limiter,
                                          const sen_token_limit_t *limit, sen_arg_t key,
                                          uint64_t now_ns, sen_token_request_t *request,
                                          sen_token_answer_t *answer)
{
    const struct sen_limiter_binding binding = {
        .limiter = limiter, .full_key = key, .limit = limit, .request.now_ns = now_ns
    };
    make_request(request, &binding, SEN_TOKEN_PEEK, true);
    return sen_call_backend(&limiter->remote->service->backend, request, answer);
}

static uint64_t get_remote_usage(const struct sen_rule_limiter *limiter,
                                 struct sen_keyed_entry *entry, uint64_t now_ns)
{
    if (!get_backend(limiter))
        return sen_local_limiter_ops.get_usage(limiter, entry, now_ns);
    const sen_token_limit_t *limit = sen_limiter_get_entry_limit(limiter, entry);
    const sen_arg_t key = sen_get_entry_key(entry, limiter->state->keys.pair_count);
    sen_token_request_t request;
    sen_token_answer_t answer;
    if (!is_decided(inspect_counter(limiter, limit, key, now_ns, &request, &answer)) ||
        limit->shape == SEN_SHAPE_PACER)
        return answer.reset_ns > 0;
    const uint64_t member_count = request.limit.per_member ? sen_max(1, answer.members) : 1;
    return sen_saturating_sub(request.limit.capacity * member_count, answer.remaining);
}

/* A pacer keeps no count, so each member is assumed to have passed as much as this one. */
static uint64_t count_remote_passes(const struct sen_limiter_binding *binding, uint64_t now_ns,
                                    uint64_t local_pass_count)
{
    const struct sen_rule_limiter *limiter = binding->limiter;
    if (!get_backend(limiter))
        return local_pass_count;
    if (limiter->limit.shape == SEN_SHAPE_PACER) {
        sen_token_request_t request;
        sen_token_answer_t answer;
        inspect_counter(limiter, &limiter->limit, binding->full_key, now_ns, &request, &answer);
        return local_pass_count * (request.limit.per_member ? 1 : sen_max(1, answer.members));
    }
    const uint64_t peak =
        __atomic_load_n(&sen_get_fallback_marker(binding)->value, __ATOMIC_RELAXED);
    if ((peak & ~SEN_MAX_PERMITS) != pack_second(now_ns - SEN_NS_PER_SECOND))
        return local_pass_count;
    const double peak_rate = (double)(peak & SEN_MAX_PERMITS) / limiter->remote->window_scale;
    return sen_max(local_pass_count, (uint64_t)peak_rate);
}

const struct sen_limiter_ops sen_remote_limiter_ops = { check_remotely, apply_remotely,
                                                        get_remote_usage, count_remote_passes };
