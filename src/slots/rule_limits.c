/* The limits and the identities of rules. */
#include "slots/rule_limits.h"

sen_token_limit_t sen_make_concurrency_limit(double count)
{
    return (sen_token_limit_t){ .shape = SEN_SHAPE_CONCURRENCY, .capacity = sen_to_uint64(count) };
}

sen_token_limit_t sen_make_pacer_limit(const sen_rule_t *rule, double count, uint64_t period_ns)
{
    return (sen_token_limit_t){
        .shape = SEN_SHAPE_PACER,
        .period_ns = period_ns,
        .rate = count,
        .max_queue_ns = sen_to_uint64(rule->max_queueing_time_ms) * SEN_NS_PER_MS,
    };
}

sen_token_limit_t sen_make_rate_limit(const sen_rule_t *rule, double count)
{
    const uint64_t interval_ns = (uint64_t)rule->stat_interval_ms * SEN_NS_PER_MS;
    if (count > 0 && count < 1)
        return (
            sen_token_limit_t){ .shape = SEN_SHAPE_PACER, .period_ns = interval_ns, .rate = count };
    return sen_make_window_limit(interval_ns, (uint32_t)rule->sample_count, rule->strict_window,
                                 sen_to_uint64(count));
}

bool sen_needs_precise_clock(const sen_rule_t *rule, const sen_token_limit_t *limit)
{
    return limit->shape == SEN_SHAPE_PACER || limit->shape == SEN_SHAPE_BUCKET ||
           (limit->shape == SEN_SHAPE_WINDOW && rule->strict_window);
}

uint64_t sen_hash_rule_identity(const struct sen_hash_secret *secret, const sen_rule_t *rule)
{
    const bool has_reference =
        rule->strategy == SEN_STRATEGY_RELATE || rule->strategy == SEN_STRATEGY_CHAIN;
    const uint64_t fields[] = {
        rule->kind,
        rule->kind == SEN_KIND_FLOW ? sen_hash_bytes(secret, sen_arg_from_string(rule->limit_app))
                                    : 0,
        rule->strategy,
        has_reference ? sen_hash_bytes(secret, sen_arg_from_string(rule->ref_resource)) : 0,
        (uint64_t)rule->param_idx,
        rule->grade,
        rule->control_behavior,
        (uint64_t)rule->stat_interval_ms,
        (uint64_t)rule->sample_count,
        rule->strict_window,
        (uint64_t)rule->duration_in_sec,
    };
    return sen_hash_bytes(secret, (sen_arg_t){ fields, sizeof fields });
}
