/* A list of rules: one allocation that holds the rules, then their items, then their text. */
#include "rules/list.h"

#include "rules/origin_list.h"
#include "rules/validate.h"

#include <stdlib.h>
#include <string.h>

struct sen_rules {
    size_t count;
    unsigned kind_mask; /* bit (1 << kind) is set if the kind has a rule or had an empty list */
    sen_rule_t rules[];
};

/* Most rules have these values, so they are shared instead of copied. */
static const char default_origin[] = "default";
static const char default_class[] = "java.lang.String";

/* The destination of items and text. If `text` is NULL, only `size` is computed. */
struct packer {
    sen_param_item_t *items;
    char *text;
    size_t size;
};

static void append_text(struct packer *packer, const char *bytes, size_t size)
{
    if (packer->text)
        memcpy(packer->text + packer->size, bytes, size);
    packer->size += size;
}

static const char *pack_text(struct packer *packer, const char *text, const char *shared_text)
{
    if (!text || (shared_text && strcmp(text, shared_text) == 0))
        return text ? shared_text : nullptr;
    size_t start = packer->size;
    append_text(packer, text, strlen(text) + 1);
    return packer->text ? packer->text + start : nullptr;
}

/* Copies an origin list without its whitespace and empty names. */
static const char *pack_origin_list(struct packer *packer, const char *list)
{
    size_t start = packer->size;
    for (sen_arg_t name; (name = sen_origin_list_read_name(&list)).size > 0;) {
        if (packer->size > start)
            append_text(packer, ",", 1);
        append_text(packer, name.data, name.size);
    }
    append_text(packer, "", 1);
    return packer->text + start;
}

/* Replaces the text and items of `rule`, except `source`, with copies. */
static void pack_rule(struct packer *packer, sen_rule_t *rule)
{
    const struct sen_rule_kind *kind = &sen_rule_kinds[rule->kind];
    for (size_t i = 0; i < kind->field_count; i++) {
        if (kind->fields[i].field.type != SEN_FIELD_TEXT)
            continue;
        const char **text = (const char **)((char *)rule + kind->fields[i].offset);
        const bool is_list = kind->fields[i].is_origin_list && *text;
        /* When measuring, the original length of a list is a sufficient upper bound. */
        *text = is_list && packer->text
                    ? pack_origin_list(packer, *text)
                    : pack_text(packer, *text, is_list ? nullptr : default_origin);
    }

    const sen_param_item_t *items = rule->items;
    rule->items = rule->item_count ? packer->items : nullptr;
    for (size_t i = 0; i < rule->item_count; i++) {
        sen_param_item_t item = items[i];
        item.object = pack_text(packer, item.object, nullptr);
        item.class_type =
            pack_text(packer, item.class_type ? item.class_type : default_class, default_class);
        if (packer->items)
            *packer->items++ = item;
    }
}

size_t sen_get_rule_payload_size(const sen_rule_t *rule)
{
    struct packer packer = { 0 };
    sen_rule_t copy = *rule;
    pack_rule(&packer, &copy);
    return packer.size + rule->item_count * sizeof *rule->items;
}

/* Consecutive rules with the same `source` pointer share one copy of it. */
sen_rules_t *sen_rules_gather(const sen_rule_t *const *rules, size_t count)
{
    size_t size = sizeof(sen_rules_t) + count * sizeof(sen_rule_t);
    size_t item_count = 0;
    for (size_t i = 0; i < count; i++) {
        size += sen_get_rule_payload_size(rules[i]);
        item_count += rules[i]->item_count;
        if (rules[i]->source && (i == 0 || rules[i]->source != rules[i - 1]->source))
            size += strlen(rules[i]->source) + 1;
    }
    sen_rules_t *list = malloc(size);
    if (!list)
        return nullptr;

    list->count = count;
    list->kind_mask = 0;
    struct packer packer = { .items = (sen_param_item_t *)(list->rules + count) };
    packer.text = (char *)(packer.items + item_count);
    for (size_t i = 0; i < count; i++) {
        sen_rule_t *rule = &list->rules[i];
        *rule = *rules[i];
        pack_rule(&packer, rule);
        list->kind_mask |= 1U << rule->kind;
        const bool has_same_source = i > 0 && rule->source == rules[i - 1]->source;
        rule->source =
            has_same_source ? rule[-1].source : pack_text(&packer, rule->source, nullptr);
    }
    return list;
}

sen_rules_t *sen_rules_copy(const sen_rule_t *rules, size_t count)
{
    const sen_rule_t **pointers = calloc(count + 1, sizeof(const sen_rule_t *));
    for (size_t i = 0; pointers && i < count; i++)
        pointers[i] = &rules[i];
    sen_rules_t *list = pointers ? sen_rules_gather(pointers, count) : nullptr;
    free(pointers);
    return list;
}

static sen_rule_t validate_struct(const sen_rule_t *rule, size_t index,
                                  struct sen_diagnostics *diagnostics)
{
    struct sen_parsed_rule parsed = { .rule = *rule, .diagnostics = diagnostics, .index = index };
    parsed.rule.source = nullptr;
    if (parsed.rule.kind == SEN_KIND_ANY)
        parsed.rule.kind = SEN_KIND_FLOW;
    parsed.section = sen_kind_name(parsed.rule.kind);
    if (!parsed.section) {
        parsed.section = "rules";
        sen_report_rule_problem(&parsed, SEN_ERROR_INVALID, 0, "kind", "is not a kind of rule");
        return parsed.rule;
    }
    sen_reject_foreign_fields(&parsed);
    if (!diagnostics->error_count)
        sen_validate_rule(&parsed);
    return parsed.rule;
}

sen_rules_t *sen_rules_new(const sen_rule_t *rules, size_t count, sen_error_t *error)
{
    struct sen_diagnostics diagnostics = { .first_error = error };
    if (count > SEN_RULES_MAX) {
        sen_error_set(error, SEN_ERROR_LIMIT, "more than %d rules", SEN_RULES_MAX);
        return nullptr;
    }
    if (count > 0 && !rules) {
        sen_error_set(error, SEN_ERROR_INVALID, "the array of rules is NULL");
        return nullptr;
    }
    sen_rule_t *validated = malloc((count + 1) * sizeof *validated);
    for (size_t i = 0; validated && i < count && !diagnostics.error_count; i++)
        validated[i] = validate_struct(&rules[i], i, &diagnostics);
    sen_rules_t *list =
        validated && !diagnostics.error_count ? sen_rules_copy(validated, count) : nullptr;
    if (!list && !diagnostics.error_count)
        sen_report_out_of_memory(&diagnostics);
    free(validated);
    return list;
}

void sen_rules_free(sen_rules_t *rules)
{
    free(rules);
}

size_t sen_rules_count(const sen_rules_t *rules)
{
    return rules ? rules->count : 0;
}

const sen_rule_t *sen_rules_array(const sen_rules_t *rules)
{
    return rules ? rules->rules : nullptr;
}

bool sen_rules_names_kind(const sen_rules_t *rules, sen_kind_t kind)
{
    return rules && sen_get_rule_kind(kind) && (rules->kind_mask & (1U << kind));
}

void sen_rules_add_kinds(sen_rules_t *rules, unsigned kind_mask)
{
    rules->kind_mask |= kind_mask;
}

void sen_rules_set_source(sen_rules_t *rules, const char *source)
{
    for (size_t i = 0; i < rules->count; i++)
        rules->rules[i].source = source;
}
