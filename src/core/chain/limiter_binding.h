/*
 * How a slot uses a rule limiter. `compile` opens it. on_entry binds the call to the state and the
 * limit of its key, and checks the binding. The inline parts are shared with the fast path.
 */
#ifndef SEN_CORE_CHAIN_LIMITER_BINDING_H
#define SEN_CORE_CHAIN_LIMITER_BINDING_H

#include "core/chain/entry_context.h"
#include "core/limiter/rule_limiter.h"

/* One call's use of one rule limiter. */
struct sen_limiter_binding {
    struct sen_pending_acquire acquire;
    const struct sen_rule_limiter *limiter;
    sen_arg_t full_key;            /* as the call gave it */
    struct sen_hashed_key key;     /* in its stored form; set only if the limiter is keyed */
    struct sen_keyed_entry *entry; /* NULL if `state` is the single state or an overflow state */
    sen_atomic_pair_t *state;
    const sen_token_limit_t *limit;
    sen_token_limit_t adjusted_limit;
    struct sen_acquire_request request;
    struct sen_rule_result result;
    sen_token_mode_t mode; /* in which `acquire` commits */
};

/* Where a limiter counts: in its own state, or in the token backend for a clusterMode rule. */
struct sen_limiter_ops {
    /* Implements sen_check_limiter, once the binding's request is set. */
    enum sen_check_result (*check)(struct sen_limiter_binding *binding,
                                   struct sen_entry_context *context, sen_token_mode_t mode);
    /*
     * For the fast path: takes, peeks or refunds at once. Any result other than granted or refused
     * means that nothing changed, and that the chain must decide.
     */
    sen_token_result_t (*apply)(struct sen_limiter_binding *binding, sen_token_mode_t mode,
                                bool can_wait);
    /* Returns the permits of the key in `entry` that are in use. */
    uint64_t (*get_usage)(const struct sen_rule_limiter *limiter, struct sen_keyed_entry *entry,
                          uint64_t now_ns);
    /* For warm-up: returns the passes of the last second, given those of this process. */
    uint64_t (*count_passes)(const struct sen_limiter_binding *binding, uint64_t now_ns,
                             uint64_t local_pass_count);
};

extern const struct sen_limiter_ops sen_local_limiter_ops __attribute__((visibility("hidden")));

/* The token service's hook for the limiters of clusterMode rules. */
struct sen_remote_factory {
    /* Sets `ops` and `remote`; may change the limit and `*identity`. False if memory ran out. */
    bool (*attach)(struct sen_remote_factory *factory, struct sen_rule_limiter *limiter,
                   struct sen_compile_context *context, uint64_t *identity);
};

/*
 * Completes `limiter` and gives it its state, as sen_get_rule_state does. Returns false if memory
 * ran out. In either case, the slot's `destroy` must call sen_limiter_close.
 */
bool sen_open_rule_limiter(struct sen_rule_limiter *limiter, struct sen_compile_context *context,
                           uint64_t identity, bool *is_new);

/* Points `binding` at the state and the limit of `key`, which is in its stored form. */
SEN_INLINE void sen_bind_key(struct sen_limiter_binding *binding,
                             const struct sen_rule_limiter *limiter, sen_arg_t key, uint64_t now_ns)
{
    binding->limiter = limiter;
    binding->limit = &limiter->limit;
    binding->result.rule = limiter->rule;
    binding->result.threshold = limiter->threshold;
    binding->state = limiter->state->single_state;
    binding->entry = nullptr;
    if (limiter->key_source == SEN_UNKEYED)
        return;

    struct sen_keyed_state *keys = &limiter->state->keys;
    const uint64_t hash = sen_hash_bytes(&limiter->pool->secret, key);
    binding->full_key = key;
    binding->key = (struct sen_hashed_key){ key, hash, keys->pair_count };
    const struct sen_limit_override *override = sen_limiter_find_override(limiter, key, hash);
    if (override) {
        binding->limit = &override->limit;
        binding->result.threshold = override->threshold;
    }
    struct sen_keyed_entry *entry = sen_keyed_state_find(keys, &binding->key);
    if (sen_unlikely(!entry || atomic_load(&entry->is_closed)))
        entry = sen_limiter_create_entry(limiter, binding->key, override != nullptr, now_ns);
    binding->entry = entry;
    binding->state =
        sen_likely(entry) ? entry->state : sen_limiter_get_overflow_state(limiter, hash);
}

/* Returns NULL if the call lacks the limiter's argument, or if memory ran out. */
struct sen_limiter_binding *sen_bind_call(const struct sen_rule_limiter *limiter,
                                          struct sen_entry_context *context);

/* Returns a copy of the binding's limit, which replaces it and which the caller may change. */
static inline sen_token_limit_t *sen_adjust_limit(struct sen_limiter_binding *binding)
{
    binding->adjusted_limit = *binding->limit;
    binding->limit = &binding->adjusted_limit;
    return &binding->adjusted_limit;
}

/*
 * As sen_require_per_call_check, for a rule that only takes from `limiter`. If it is the only
 * per-call check, the fast path takes from the limiter without running the chain.
 */
SEN_INLINE void sen_require_limiter_check(struct sen_entry_context *context,
                                          const struct sen_rule_limiter *limiter)
{
    context->is_first_stateful = !context->has_stateful_check;
    sen_require_per_call_check(context);
    if (limiter->supports_fast_path)
        context->single_limiter = limiter;
}

/*
 * Checks `request` against the limiter. The slot must have required a per-call check.
 *
 * SEN_TOKEN_TAKE adds a pending acquisition if the call fits, SEN_TOKEN_PEEK acquires nothing, and
 * SEN_TOKEN_CHARGE always passes and adds one. SEN_CHECK_BLOCK means that the call does not fit:
 * the slot then passes the binding to sen_block_by_limiter, or its result to sen_block_call.
 */
SEN_INLINE enum sen_check_result sen_check_limiter(struct sen_limiter_binding *binding,
                                                   struct sen_entry_context *context,
                                                   struct sen_acquire_request request,
                                                   sen_token_mode_t mode)
{
    binding->request = request;
    if (binding->limiter->uses_precise_clock)
        binding->request.now_ns = sen_get_precise_ns(context);
    return binding->limiter->ops->check(binding, context, mode);
}

/* As sen_block_call, with the binding's result. */
enum sen_check_result sen_block_by_limiter(struct sen_limiter_binding *binding,
                                           struct sen_entry_context *context);

/* Counts a block for sen_hot_values. */
SEN_INLINE void sen_count_key_block(const struct sen_limiter_binding *binding,
                                    uint64_t permit_count)
{
    if (binding->entry && binding->limiter->key_source == SEN_KEYED_BY_ARGUMENT)
        sen_fetch_add_relaxed(&binding->entry->block_count, permit_count);
}

static inline sen_atomic_pair_t *sen_get_warm_up_state(const struct sen_limiter_binding *binding)
{
    return binding->state + sen_limit_get_pair_count(&binding->limiter->limit);
}

static inline sen_atomic_pair_t *sen_get_fallback_marker(const struct sen_limiter_binding *binding)
{
    return sen_get_warm_up_state(binding) + binding->limiter->has_warm_up;
}

/* Returns the length of the limit's window or period, which bounds a retry time. */
SEN_INLINE uint64_t sen_get_limit_span_ns(const sen_token_limit_t *limit)
{
    return limit->shape == SEN_SHAPE_WINDOW ? limit->period_ns * limit->buckets : limit->period_ns;
}

/* Keeps a pacer from being evicted before the permits that it has just granted are paid for. */
void sen_retain_pacer(const struct sen_limiter_binding *binding);

/* The local `apply`. It refunds a take whose key has meanwhile moved to another state. */
SEN_INLINE sen_token_result_t sen_apply_locally(struct sen_limiter_binding *binding,
                                                sen_token_mode_t mode)
{
    sen_token_answer_t *answer = &binding->result.answer;
    const bool granted =
        sen_limit_apply(binding->state, binding->limit, &binding->request, mode, answer);
    if (mode != SEN_TOKEN_CHARGE && (mode != SEN_TOKEN_TAKE || !granted))
        return granted ? SEN_TOKEN_GRANTED : SEN_TOKEN_REFUSED;

    if (sen_unlikely(binding->request.permit_count > 1) && binding->limit->shape == SEN_SHAPE_PACER)
        sen_retain_pacer(binding);
    if (binding->limiter->key_source == SEN_UNKEYED ||
        sen_keyed_state_confirm(&binding->limiter->state->keys, &binding->key, binding->entry))
        return SEN_TOKEN_GRANTED;
    sen_limit_apply(binding->state, binding->limit, &binding->request, SEN_TOKEN_REFUND, answer);
    return SEN_TOKEN_UNAVAILABLE;
}

#endif
