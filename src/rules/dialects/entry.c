/* One entry of a list of rules: unwrapping it, choosing its dialect, expanding its resources. */
#include "rules/dialects/dialects.h"

#include "rules/list.h"

/* `resources` multiplies text and items, and patterns compile: a document's size bounds neither. */
#define MAX_PAYLOAD_SIZE (2 * SEN_DOCUMENT_MAX)

bool sen_report_too_many_rules(struct sen_diagnostics *diagnostics, uint32_t line)
{
    sen_report_problem(diagnostics, SEN_ERROR_LIMIT, line, nullptr,
                       "more than %d rules or %zu MiB of them, with `resources` expanded",
                       SEN_RULES_MAX, MAX_PAYLOAD_SIZE >> 20);
    diagnostics->stopped = true;
    return false;
}

void sen_add_parsed_rule(const struct sen_parsed_rule *parsed)
{
    struct sen_parse_context *context = parsed->context;
    if (parsed->invalid_field_mask)
        return;
    context->payload_size += sen_get_rule_payload_size(&parsed->rule) + parsed->pattern_size;
    if (context->rule_count == SEN_RULES_MAX || context->payload_size > MAX_PAYLOAD_SIZE)
        sen_report_too_many_rules(parsed->diagnostics, parsed->line);
    else if (sen_buffer_append(&context->rules, &parsed->rule, sizeof parsed->rule))
        context->rule_count++;
    else
        sen_report_out_of_memory(parsed->diagnostics);
}

/*
 * Merges in the rule that the dashboard nests under `rule`, or a group under its group_rule_key.
 * Sets `*resources` if the entry has a list of resources.
 */
static bool unwrap_rule(struct sen_object_reader *object, bool has_resource_field,
                        const struct sen_element **resources)
{
    const struct sen_golang_form *form = sen_rule_kinds[object->parsed->rule.kind].golang_form;
    const struct sen_element *nested = sen_object_consume(object, "rule");
    if (!nested && form && form->group_rule_key) {
        nested = sen_object_consume(object, form->group_rule_key);
        *resources = sen_object_consume(object, form->group_resources_key);
    }
    if (nested && !sen_object_merge(object, nested))
        return false;
    if (*resources) {
        /* A group's rule is a template, whose own resource and id are overwritten. */
        sen_object_ignore(object, "resource id");
    } else if (has_resource_field) {
        *resources = sen_object_consume(object, "resources");
        if (*resources && sen_object_consume(object, "resource"))
            return SEN_REJECT_MEMBER(object, *resources, "give either resource or resources");
    }
    if (sen_element_is(*resources, SEN_ITEM_LIST) && !(*resources)->first)
        return SEN_REJECT_MEMBER(object, *resources, "names no resource");
    if (sen_element_is(*resources, SEN_ITEM_SCALAR) && strchr((*resources)->text, ','))
        return SEN_REJECT_MEMBER(object, *resources,
                                 "must be a list, such as [a, b], since a name may hold a comma");
    return true;
}

static bool read_dialect(struct sen_object_reader *object, const struct sen_element *entry)
{
    struct sen_parsed_rule *parsed = object->parsed;
    sen_rule_t *rule = &parsed->rule;
    const struct sen_golang_form *form = sen_rule_kinds[rule->kind].golang_form;
    const struct sen_element *java = form ? sen_object_find(object, form->java_keys) : nullptr;
    const struct sen_element *golang = form ? sen_object_find(object, form->golang_keys) : nullptr;
    if (java && golang)
        return SEN_REJECT_MEMBER(object, golang,
                                 "is sentinel-golang's key, but %.60s is Java Sentinel's; the two "
                                 "number their enums differently, so use one form",
                                 java->key);
    if (golang) {
        /* Go's patterns match any part of a name. */
        const bool has_partial_match_key = sen_object_find(object, "partialMatch") != nullptr;
        form->read_rule(object);
        if (!has_partial_match_key)
            rule->partial_match = rule->regex;
    } else {
        sen_read_java_fields(object);
        if (parsed->is_isolation && !rule->grade)
            rule->grade = SEN_GRADE_CONCURRENCY;
    }
    sen_report_unknown_keys(object, nullptr);
    /* Keys whose values are null identify the dialect too: such a rule sets no threshold. */
    if (form && form->missing_keys_cause && !java && !golang &&
        !sen_element_find_member(entry, form->java_keys))
        return sen_report_rule_problem(parsed, SEN_ERROR_INVALID, 0, nullptr, "%s",
                                       form->missing_keys_cause);
    return true;
}

size_t sen_count_entry_rules(const struct sen_element *entry)
{
    const struct sen_element *member = entry->type == SEN_ITEM_MAP ? entry->first : nullptr;
    while (member && !(member->type == SEN_ITEM_LIST &&
                       sen_key_matches_any(member->key, "resources flowResources cbResources")))
        member = member->next;
    return member ? sen_element_count_children(member) : 1;
}

void sen_read_entry(struct sen_parsed_rule *parsed, const struct sen_element *entry)
{
    const sen_field_t *resource_field = sen_field_named(parsed->rule.kind, "resource");
    const struct sen_element *resources = nullptr;
    struct sen_object_reader object;
    if (!sen_object_open(&object, parsed, nullptr, entry) ||
        !unwrap_rule(&object, resource_field != nullptr, &resources))
        return;
    /* Set first, so that every message can name the resource. */
    if (resource_field)
        parsed->rule.resource = sen_element_get_text(
            resources ? sen_element_get_first(resources) : sen_object_find(&object, "resource"));
    if (!read_dialect(&object, entry))
        return;
    if (!resources) {
        sen_validate_rule(parsed);
        sen_add_parsed_rule(parsed);
        return;
    }

    const struct sen_element *first = sen_element_next_entry(resources, nullptr);
    for (const struct sen_element *name = first; name;
         name = sen_element_next_entry(resources, name)) {
        sen_store_field(parsed, resource_field, resources->key, name);
        (name == first ? sen_validate_rule : sen_validate_resource)(parsed);
        sen_add_parsed_rule(parsed);
        if (parsed->invalid_field_mask || parsed->diagnostics->stopped)
            return;
        parsed->rule.id = 0; /* only the first rule gets the entry's id */
    }
}
