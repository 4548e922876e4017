/* sen_entry_explain. A pass on the fast path records no rule, so its limits are read on demand. */
#include "core/engine_impl.h"
#include "rules/list.h"

/* Runs the checking slots for a call of 0 permits, which leaves the tightest limit in `entry`. */
static void inspect_limits(struct sen_entry_impl *entry, uint64_t now_ns)
{
    static const sen_call_t empty_call;
    sen_engine_t *engine = sen_get_engine(entry->registry);
    struct sen_entry_context context = {
        .request = { .engine = engine,
                     .call = &empty_call,
                     .key = { .names = { sen_get_entry_name(entry, SEN_ORIGIN_NODE),
                                         sen_get_entry_name(entry, SEN_ENTRANCE_NODE) },
                              .is_inbound = sen_is_entry_inbound(entry) } },
        .entry = entry,
        .registry = entry->registry,
        .clock = &engine->clock,
        .now_ns = now_ns,
        .is_inspection = true,
        .resource = sen_get_path_resource(entry->path),
        .path = entry->path,
    };
    const struct sen_rule_set *rule_set;
    context.chain = sen_load_chain(&engine->rules, context.resource, &rule_set);
    context.rule_set_generation = rule_set->generation;
    context.remaining_slots = context.chain->checking_slots;
    context.nodes =
        sen_get_call_nodes(entry->path, context.request.key.is_inbound, context.node_buffer);
    const uint32_t flags = entry->flags;
    sen_reset_checks(&context);
    entry->flags = flags;
    sen_run_next_slots(&context);
    sen_event_queue_clear(&context.events);
}

/* After a reload, finds the rule by its fingerprint. Returns NULL if it has changed or is gone. */
static const sen_rule_t *find_deciding_rule(const struct sen_entry_impl *entry)
{
    const struct sen_deciding_rule *deciding = &entry->deciding_rule;
    const struct sen_rule_set *rule_set =
        sen_load_acquire(&sen_get_engine(entry->registry)->rules.current);
    if (!deciding->rule)
        return nullptr;
    if (rule_set->generation == deciding->rule_set_generation)
        return deciding->rule->definition;

    struct sen_rule_iterator iterator = { .rule_set = rule_set };
    for (const struct sen_resolved_rule *rule; (rule = sen_next_rule(&iterator));)
        if (rule->fingerprint == deciding->fingerprint)
            return rule->definition;
    return nullptr;
}

bool sen_entry_explain(const sen_entry_t *public_entry, sen_explanation_t *info)
{
    *info = (sen_explanation_t){ 0 };
    struct sen_entry_impl entry = *sen_get_entry_impl(public_entry);
    const bool needs_inspection = sen_is_entry_in_flight(&entry) && entry.wait_ns == 0;
    if (!needs_inspection && !(entry.flags & SEN_ENTRY_HAS_RULE))
        return false;

    const uint64_t now_ns =
        needs_inspection ? sen_clock_read_coarse(&sen_get_engine(entry.registry)->clock) : 0;
    struct sen_thread_record *thread = sen_begin_read_section();
    if (needs_inspection)
        inspect_limits(&entry, now_ns);
    const bool has_rule = entry.flags & SEN_ENTRY_HAS_RULE;
    const sen_rule_t *definition = has_rule ? find_deciding_rule(&entry) : nullptr;
    sen_rules_t *copy = definition ? sen_rules_gather(&definition, 1) : nullptr;
    sen_end_read_section(thread);
    if (!has_rule)
        return false;

    *info = (sen_explanation_t){
        .verdict = entry.deciding_rule.verdict,
        .kind = entry.deciding_rule.kind,
        .limit = entry.deciding_rule.threshold,
        .remaining = entry.deciding_rule.remaining,
        .reset_ms = sen_round_up_to_ms(entry.deciding_rule.reset_ns),
        .rule = copy ? sen_rules_array(copy) : nullptr,
        .storage = copy,
    };
    return true;
}

void sen_explanation_free(sen_explanation_t *info)
{
    sen_rules_free(info->storage);
    info->storage = nullptr;
    info->rule = nullptr;
}
