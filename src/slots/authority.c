/* The authority slot: an origin must be on no deny list and, if there are allow lists, on one. */
#include "core/chain/entry_context.h"
#include "rules/origin_list.h"
#include "slots/default_chain.h"

struct authority_rule {
    const struct sen_resolved_rule *rule;
    struct sen_origin_list *origins;
};

struct authority_instance {
    size_t rule_count;
    struct authority_rule rules[];
};

static bool compile_rules(struct sen_compile_context *context, void **output)
{
    struct authority_instance *instance =
        calloc(1, sizeof *instance + context->rules.count * sizeof(struct authority_rule));
    *output = instance;
    for (size_t i = 0; instance && i < context->rules.count; i++) {
        const struct sen_resolved_rule *rule = context->rules.items[i];
        struct sen_origin_list *origins = sen_origin_list_new(rule->definition->limit_app, nullptr);
        if (!origins)
            return false;
        instance->rules[instance->rule_count++] = (struct authority_rule){ rule, origins };
    }
    return instance != nullptr;
}

static void destroy_instance(void *compiled)
{
    struct authority_instance *instance = compiled;
    for (size_t i = 0; i < instance->rule_count; i++)
        sen_origin_list_free(instance->rules[i].origins);
}

static bool is_listed(const struct authority_rule *authority, sen_arg_t origin)
{
    return sen_origin_list_contains(authority->origins, origin.data, origin.size);
}

/* A shadow allow list allows no origin, but is evaluated as if all shadow lists were enforced. */
static bool is_allowed(const struct authority_instance *instance, sen_arg_t origin,
                       bool includes_shadows)
{
    for (size_t i = 0; i < instance->rule_count; i++) {
        const struct authority_rule *authority = &instance->rules[i];
        const sen_rule_t *definition = authority->rule->definition;
        if (definition->strategy == SEN_STRATEGY_ALLOW &&
            (includes_shadows || !definition->shadow) && sen_is_rule_enabled(authority->rule) &&
            is_listed(authority, origin))
            return true;
    }
    return false;
}

static enum sen_check_result check_call(const void *compiled, struct sen_entry_context *context)
{
    const struct authority_instance *instance = compiled;
    const sen_arg_t origin = context->request.key.names[SEN_ORIGIN_NODE];
    bool is_on_enforced_allow_list = false;
    for (size_t i = 0; i < instance->rule_count; i++) {
        const struct authority_rule *authority = &instance->rules[i];
        const sen_rule_t *definition = authority->rule->definition;
        if (!sen_is_rule_enabled(authority->rule))
            continue;

        bool passes;
        if (definition->strategy == SEN_STRATEGY_DENY) {
            passes = !is_listed(authority, origin);
        } else {
            passes = is_on_enforced_allow_list || is_allowed(instance, origin, definition->shadow);
            is_on_enforced_allow_list |= passes && !definition->shadow;
        }
        if (passes)
            continue;
        const struct sen_rule_result result = { .rule = authority->rule,
                                                .answer.wait_ns = SEN_NEVER };
        if (sen_block_call(context, SEN_BLOCK_AUTHORITY, &result, origin) == SEN_CHECK_BLOCK)
            return SEN_CHECK_BLOCK;
    }
    return SEN_CHECK_PASS;
}

const struct sen_slot_type sen_authority_slot = {
    .rule_kind = SEN_KIND_AUTHORITY,
    .flags = SEN_SLOT_CACHEABLE, /* the result depends only on the call path */
    .compile = compile_rules,
    .destroy = destroy_instance,
    .on_entry = check_call,
};
