/* The degrade slot: one circuit breaker for each rule. */
#include "slots/breaker_control.h"
#include "slots/circuit_breaker.h"
#include "slots/default_chain.h"
#include "slots/rule_limits.h"

#include <math.h>

#define UNASSIGNED SIZE_MAX

static uint64_t convert_to_ns(double amount, uint64_t unit_ns)
{
    return (uint64_t)fmin(round(amount * (double)unit_ns), 0x1p61);
}

static bool compile_rule(struct sen_compile_context *context, struct sen_degrade_rule *degrade)
{
    static const struct sen_rule_state_type state_type = { .reset_in_flight =
                                                               sen_breaker_reset_in_flight };
    const sen_rule_t *rule = degrade->rule->definition;
    degrade->window = sen_make_window_limit((uint64_t)rule->stat_interval_ms * SEN_NS_PER_MS,
                                            (uint32_t)rule->sample_count, false, SEN_MAX_PERMITS);
    degrade->grade = rule->grade;
    degrade->threshold =
        sen_number(rule->grade == SEN_GRADE_SLOW_RATIO ? rule->slow_ratio_threshold : rule->count);
    degrade->slow_call_ns = convert_to_ns(sen_number(rule->count), SEN_NS_PER_MS);
    degrade->open_duration_ns = convert_to_ns(rule->time_window_sec, SEN_NS_PER_SECOND);
    degrade->min_exit_count = sen_to_uint64(rule->min_request_amount);

    const size_t size = sizeof(struct sen_circuit_breaker) +
                        2 * sen_limit_get_pair_count(&degrade->window) * sizeof(sen_atomic_pair_t);
    bool is_new;
    degrade->breaker = sen_get_rule_state(context, sen_hash_rule_identity(context->secret, rule),
                                          &state_type, size, &is_new);
    if (degrade->breaker && is_new)
        degrade->breaker->success_counter_index = UNASSIGNED;
    return degrade->breaker != nullptr;
}

/* An index never changes. A sliding window gets none, because a success counter has no buckets. */
static void assign_success_counters(struct sen_degrade_instance *instance)
{
    unsigned used_mask = 0;
    for (size_t i = 0; i < instance->rule_count; i++)
        if (instance->rules[i].breaker->success_counter_index < SEN_NO_SUCCESS_COUNTER)
            used_mask |= 1U << instance->rules[i].breaker->success_counter_index;
    for (size_t i = 0; i < instance->rule_count; i++) {
        size_t *index = &instance->rules[i].breaker->success_counter_index;
        if (*index != UNASSIGNED)
            continue;
        *index = instance->rules[i].window.buckets == 1
                     ? sen_min((size_t)__builtin_ctz(~used_mask), SEN_NO_SUCCESS_COUNTER)
                     : SEN_NO_SUCCESS_COUNTER;
        used_mask |= 1U << *index;
    }
}

static bool compile_rules(struct sen_compile_context *context, void **output)
{
    struct sen_degrade_instance *instance =
        calloc(1, sizeof *instance + context->rules.count * sizeof(struct sen_degrade_rule));
    *output = instance;
    if (!instance)
        return false;
    for (; instance->rule_count < context->rules.count; instance->rule_count++) {
        struct sen_degrade_rule *degrade = &instance->rules[instance->rule_count];
        degrade->rule = context->rules.items[instance->rule_count];
        if (!compile_rule(context, degrade))
            return false;
    }
    assign_success_counters(instance);
    return true;
}

static enum sen_check_result check_call(const void *compiled, struct sen_entry_context *context)
{
    const struct sen_degrade_instance *instance = compiled;
    for (size_t i = 0; i < instance->rule_count; i++) {
        const struct sen_degrade_rule *degrade = &instance->rules[i];
        if (!sen_is_rule_enabled(degrade->rule))
            continue;
        if (degrade->grade == SEN_GRADE_SLOW_RATIO)
            context->plan.timing |= SEN_TIME_START;
        /* A closed breaker's pass is cacheable: each transition invalidates the caches. */
        const sen_atomic_pair_t state_word = sen_pair_load(&degrade->breaker->state_word);
        if (sen_unpack_breaker_state(state_word.key) == SEN_BREAKER_CLOSED ||
            context->is_inspection)
            continue;
        const uint64_t retry_ns = sen_breaker_check_probe(degrade, state_word, context);
        if (retry_ns == 0)
            continue;
        const struct sen_rule_result result = {
            degrade->rule,
            degrade->threshold,
            { .wait_ns = retry_ns, .reset_ns = retry_ns == SEN_NEVER ? 0 : retry_ns },
        };
        if (sen_block_call(context, SEN_BLOCK_DEGRADE, &result, SEN_EMPTY_ARG) == SEN_CHECK_BLOCK)
            return SEN_CHECK_BLOCK;
    }
    return SEN_CHECK_PASS;
}

static void record_exit(const void *compiled, struct sen_exit_context *context)
{
    const struct sen_degrade_instance *instance = compiled;
    const struct sen_degrade_rule *end = instance->rules + instance->rule_count;
    for (const struct sen_degrade_rule *degrade = instance->rules; degrade < end; degrade++)
        if (sen_is_rule_enabled(degrade->rule) && !sen_breaker_try_count_success(degrade, context))
            sen_breaker_record_exit(degrade, context);
}

static bool is_idle(const void *compiled, uint64_t idle_ns, uint64_t now_ns)
{
    const struct sen_degrade_instance *instance = compiled;
    for (size_t i = 0; i < instance->rule_count; i++)
        if (!sen_breaker_is_idle(&instance->rules[i], idle_ns, now_ns))
            return false;
    return true;
}

const struct sen_slot_type sen_degrade_slot = {
    .rule_kind = SEN_KIND_DEGRADE,
    .flags = SEN_SLOT_CACHEABLE,
    .compile = compile_rules,
    .on_entry = check_call,
    .on_exit = record_exit,
    .is_idle = is_idle,
    .apply_control = sen_apply_breaker_control,
};
