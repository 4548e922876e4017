/* Opening and binding rule limiters, and the operations of one that counts in its own state. */
#include "core/chain/limiter_binding.h"

#include "limit/gauge.h"

bool sen_open_rule_limiter(struct sen_rule_limiter *limiter, struct sen_compile_context *context,
                           uint64_t identity, bool *is_new)
{
    static const struct sen_rule_state_type state_type = { sen_limiter_state_destroy,
                                                           sen_limiter_state_is_busy,
                                                           sen_limiter_state_reset_in_flight };
    const sen_rule_t *definition = limiter->rule->definition;
    limiter->ops = &sen_local_limiter_ops;
    limiter->pool = context->keyed_states;
    limiter->is_pooled = definition->regex;
    limiter->has_fallback_marker = definition->cluster_mode;
    limiter->supports_fast_path = !limiter->has_warm_up && !definition->shadow &&
                                  limiter->limit.shape != SEN_SHAPE_CONCURRENCY;
    struct sen_remote_factory *factory = context->remote_factory;
    if (definition->cluster_mode && factory &&
        !factory->attach(factory, limiter, context, &identity))
        return false;

    const size_t size = sizeof(struct sen_limiter_state) +
                        sen_limiter_get_pair_count(limiter) * sizeof(sen_atomic_pair_t);
    identity = sen_hash_combine(context->secret, identity, limiter->limit.shape);
    struct sen_limiter_state *state =
        sen_get_rule_state(context, identity, &state_type, size, is_new);
    if (!state)
        return false;
    sen_limiter_attach_state(limiter, state, *is_new, context->clock, context->now_ns);
    if (context->resource) {
        limiter->next = (*context->states)->first_limiter;
        (*context->states)->first_limiter = limiter;
    }
    return true;
}

struct sen_limiter_binding *sen_bind_call(const struct sen_rule_limiter *limiter,
                                          struct sen_entry_context *context)
{
    const sen_arg_t key = sen_limiter_get_key(limiter, context->request.call,
                                              context->request.key.names[SEN_ORIGIN_NODE]);
    if (!key.data)
        return nullptr;
    const bool is_long = limiter->key_source != SEN_UNKEYED && key.size > SEN_MAX_KEY_SIZE;
    struct sen_limiter_binding *binding =
        sen_alloc_for_call(context, sizeof *binding + (is_long ? SEN_MAX_KEY_SIZE + 1 : 0));
    if (!binding)
        return nullptr;
    const sen_arg_t stored_key =
        is_long ? sen_shorten_key(limiter->pool, key, (unsigned char *)(binding + 1)) : key;
    sen_bind_key(binding, limiter, stored_key, context->now_ns);
    binding->full_key = key;
    return binding;
}

enum sen_check_result sen_block_by_limiter(struct sen_limiter_binding *binding,
                                           struct sen_entry_context *context)
{
    const struct sen_rule_limiter *limiter = binding->limiter;
    const sen_arg_t detail = sen_limiter_get_key(limiter, context->request.call, SEN_EMPTY_ARG);
    const enum sen_check_result result =
        sen_block_call(context, limiter->verdict, &binding->result, detail);
    sen_count_key_block(binding, context->request.permit_count);
    if (result == SEN_CHECK_BLOCK && limiter->counts_rate_limited)
        context->entry->flags |= SEN_ENTRY_RATE_LIMITED;
    return result;
}

void sen_retain_pacer(const struct sen_limiter_binding *binding)
{
    const uint64_t retention_ns =
        sen_pacer_get_retention_ns(binding->limit, binding->request.permit_count);
    const uint64_t until_ns = binding->result.answer.receipt[0] + retention_ns;
    sen_pacer_retain(binding->state, until_ns);
    if (retention_ns > SEN_PACER_RETENTION_MARGIN_NS)
        sen_limiter_state_retain(binding->limiter->state, until_ns);
}

static sen_token_result_t apply_locally(struct sen_limiter_binding *binding, sen_token_mode_t mode,
                                        bool)
{
    return sen_apply_locally(binding, mode);
}

static void correct_for_clock_lag(struct sen_limiter_binding *binding,
                                  struct sen_entry_context *context, bool granted)
{
    if (!binding->limiter->uses_precise_clock)
        sen_correct_for_clock_lag(context, granted, sen_get_limit_span_ns(binding->limit),
                                  &binding->result.answer);
}

static void release_concurrency_unit(void *gauge, uint64_t)
{
    sen_gauge_release(gauge, 1);
}

static void roll_back(struct sen_pending_acquire *acquire)
{
    sen_apply_locally(sen_container_of(acquire, struct sen_limiter_binding, acquire),
                      SEN_TOKEN_REFUND);
}

static bool commit(struct sen_pending_acquire *acquire, struct sen_entry_context *context)
{
    struct sen_limiter_binding *binding =
        sen_container_of(acquire, struct sen_limiter_binding, acquire);
    if (sen_apply_locally(binding, binding->mode) != SEN_TOKEN_GRANTED)
        return false;
    const struct sen_held_permit unit = { release_concurrency_unit,
                                          .owner = &binding->state->value };
    if (binding->limit->shape == SEN_SHAPE_CONCURRENCY &&
        !sen_add_held_permit(context->entry, unit)) {
        context->out_of_memory = true;
        roll_back(acquire);
        return false;
    }
    if (binding->mode == SEN_TOKEN_TAKE) {
        correct_for_clock_lag(binding, context, true);
        sen_record_rule_pass(context, &binding->result);
    }
    return true;
}

static enum sen_check_result check_locally(struct sen_limiter_binding *binding,
                                           struct sen_entry_context *context, sen_token_mode_t mode)
{
    if (mode != SEN_TOKEN_CHARGE &&
        sen_apply_locally(binding, SEN_TOKEN_PEEK) != SEN_TOKEN_GRANTED) {
        correct_for_clock_lag(binding, context, false);
        return SEN_CHECK_BLOCK;
    }
    if (mode == SEN_TOKEN_PEEK) {
        correct_for_clock_lag(binding, context, true);
        sen_record_rule_pass(context, &binding->result);
        return SEN_CHECK_PASS;
    }
    if (sen_unlikely(context->is_inspection) && mode == SEN_TOKEN_TAKE) {
        binding->result.answer.wait_ns = 0;
        sen_record_rule_pass(context, &binding->result);
    }
    binding->mode = mode;
    binding->acquire.commit = commit;
    binding->acquire.roll_back = roll_back;
    /* A pacer can refund only the last call in its queue. */
    sen_add_pending_acquire(context, &binding->acquire,
                            binding->limit->shape == SEN_SHAPE_PACER ? SEN_SOMETIMES_REFUNDABLE
                                                                     : SEN_REFUNDABLE);
    return SEN_CHECK_PASS;
}

static uint64_t get_local_usage(const struct sen_rule_limiter *limiter,
                                struct sen_keyed_entry *entry, uint64_t now_ns)
{
    return sen_limit_get_usage(entry->state, sen_limiter_get_entry_limit(limiter, entry), now_ns);
}

static uint64_t count_local_passes(const struct sen_limiter_binding *, uint64_t,
                                   uint64_t local_pass_count)
{
    return local_pass_count;
}

const struct sen_limiter_ops sen_local_limiter_ops = { check_locally, apply_locally,
                                                       get_local_usage, count_local_passes };
