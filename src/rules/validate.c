/* Applying defaults and checking a rule: field by field, and then with its kind's `validate`. */
#include "rules/validate.h"

#include "base/error.h"
#include "document/key_normalization.h"
#include "rules/pattern.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

bool sen_report_rule_problem(struct sen_parsed_rule *parsed, sen_error_code_t code, uint32_t line,
                             const char *key, const char *format, ...)
{
    if (!sen_is_problem_reported(parsed->diagnostics, code))
        return false;
    SEN_FORMAT_CAUSE(cause, format);
    char suffix[128] = "";
    if (parsed->rule.resource)
        (void)snprintf(suffix, sizeof suffix, " (resource \"%.100s\")", parsed->rule.resource);
    return sen_report_problem(parsed->diagnostics, code, line ? line : parsed->line, key,
                              "%.60s[%zu]%s%.80s: %s%s", parsed->section, parsed->index,
                              key ? "." : "", key ? key : "", cause, suffix);
}

bool sen_report_field_problem(struct sen_parsed_rule *parsed, sen_error_code_t code,
                              const char *field_name, const char *format, ...)
{
    SEN_FORMAT_CAUSE(cause, format);
    const sen_field_t *field = sen_field_named(parsed->rule.kind, field_name);
    if (!field)
        return sen_report_rule_problem(parsed, code, 0, field_name, "%s", cause);
    const size_t index = sen_get_field_index(parsed, field);
    if (parsed->invalid_field_mask & 1U << index)
        return false;
    if (code != SEN_WARNING)
        parsed->invalid_field_mask |= 1U << index;
    const char *key = parsed->field_keys[index] ? parsed->field_keys[index] : field_name;
    return sen_report_rule_problem(parsed, code, parsed->field_lines[index], key, "%s", cause);
}

/* Text must be UTF-8, or the rule could not be written to a document. */
static int check_text(const char *text, size_t max_length, sen_error_t *error)
{
    size_t length = 0;
    bool is_ascii = true;
    for (; text[length]; length++)
        is_ascii &= (unsigned char)text[length] < 0x80;
    if (length > max_length)
        return sen_error_set(error, SEN_ERROR_LIMIT, "is %zu bytes long; the limit is %zu", length,
                             max_length);
    if (is_ascii)
        return 0;
    json_error_t json_error;
    json_t *string = json_pack_ex(&json_error, 0, "s", text);
    if (string) {
        json_decref(string);
        return 0;
    }
    if (json_error_code(&json_error) == json_error_invalid_utf8)
        return sen_error_set(error, SEN_ERROR_INVALID, "must be UTF-8");
    return sen_set_out_of_memory(error);
}

static int check_value(const sen_field_t *field, sen_value_t value, sen_error_t *error)
{
    if (field->type == SEN_FIELD_TEXT)
        return check_text(value.text, (size_t)field->max, error);
    if (field->type == SEN_FIELD_BOOL || field->type == SEN_FIELD_ENUM)
        return 0;
    return sen_field_check_range(field, value, error);
}

static sen_value_t get_default(const sen_field_t *field, const sen_rule_t *rule)
{
    if (sen_get_field_descriptor(field)->compute_default) {
        const int64_t integer = sen_get_field_descriptor(field)->compute_default(rule);
        return (sen_value_t){ .set = integer != 0, .integer = integer };
    }
    return (sen_value_t){ field->has_default, (int64_t)field->default_number, field->default_number,
                          field->default_text };
}

/* Returns the value of a field that does not apply to `parsed`, in which it is `value`. */
static sen_value_t resolve_inapplicable_value(struct sen_parsed_rule *parsed,
                                              const sen_field_t *field, sen_value_t value)
{
    const struct sen_field_descriptor *descriptor = sen_get_field_descriptor(field);
    const enum sen_inapplicable_action action = descriptor->if_inapplicable;
    if (action == SEN_CLEAR_VALUE)
        return (sen_value_t){ 0 };
    if (action == SEN_KEEP_VALUE && value.set && check_value(field, value, nullptr) == 0)
        return value;
    const sen_value_t default_value = get_default(field, &parsed->rule);
    if (action == SEN_REJECT_VALUE && value.set && value.integer != default_value.integer)
        SEN_REJECT_FIELD(parsed, field->name, "applies only %s", descriptor->condition_text);
    return default_value;
}

static void validate_field(struct sen_parsed_rule *parsed, const sen_field_t *field)
{
    const struct sen_field_descriptor *descriptor = sen_get_field_descriptor(field);
    sen_rule_t *rule = &parsed->rule;
    sen_value_t value = sen_field_get(field, rule);
    if (field->type == SEN_FIELD_ENUM && !value.set && sen_field_is_nonzero(descriptor, rule))
        SEN_REJECT_FIELD(parsed, field->name, "is not one that a %s rule can have",
                         sen_kind_name(rule->kind));
    if (value.set && field->type == SEN_FIELD_TEXT)
        value.set = value.text[strspn(value.text, SEN_WHITESPACE)] != '\0';
    if (descriptor->negative_is_unset && sen_value_to_double(field, value) < 0)
        value.set = false;

    if (!sen_field_applies(field, rule)) {
        value = resolve_inapplicable_value(parsed, field, value);
    } else if (value.set) {
        sen_error_t error;
        if (check_value(field, value, &error) != 0)
            sen_report_field_problem(parsed, error.code, field->name, "%s", error.message);
        if (!descriptor->zero_is_unset)
            return;
    } else if (field->required) {
        SEN_REJECT_FIELD(parsed, field->name, "is required");
    } else {
        value = get_default(field, rule);
    }
    sen_field_set(field, rule, value, nullptr);
}

static void check_sample_count(struct sen_parsed_rule *parsed, const char *field_name,
                               int64_t interval_ms, int32_t sample_count)
{
    if (interval_ms > 0 && sample_count > 0 && interval_ms % sample_count != 0)
        SEN_REJECT_FIELD(parsed, field_name, "must divide the window of %" PRId64 " ms, got %d",
                         interval_ms, sample_count);
}

static void check_resource(struct sen_parsed_rule *parsed)
{
    const char *name = parsed->rule.resource;
    const size_t length = name ? strlen(name) : 0;
    if (sen_trim_whitespace(&name, length) != length)
        SEN_WARN_FIELD(parsed, "resource",
                       "begins or ends with a space, which is part of the name");
    if (!name || !parsed->rule.regex || length > SEN_NAME_MAX)
        return;
    sen_error_t error;
    struct sen_pattern *pattern = sen_pattern_new(&parsed->rule, &error);
    if (!pattern)
        sen_report_field_problem(parsed, error.code, "resource", "%s", error.message);
    parsed->pattern_size = pattern ? sen_pattern_get_size(pattern) : 0;
    sen_pattern_free(pattern);
}

/* On failure, `*key` is the name of the invalid member of `item`. */
static int check_item(const sen_param_item_t *item, const char **key, sen_error_t *error)
{
    *key = item->object ? "count" : "object";
    if (!item->object || item->count == 0)
        return sen_error_set(error, SEN_ERROR_INVALID, "is required");
    const sen_value_t count = { .set = true, .number = sen_number(item->count) };
    if (sen_field_check_range(sen_field_named(SEN_KIND_PARAM, "count"), count, error) != 0)
        return -1;
    *key = "object";
    if (check_text(item->object, SEN_NAME_MAX, error) != 0)
        return -1;
    *key = "classType";
    return item->class_type ? check_text(item->class_type, SEN_NAME_MAX, error) : 0;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(((const sen_param_item_t *)a)->object, ((const sen_param_item_t *)b)->object);
}

static bool check_items(struct sen_parsed_rule *parsed)
{
    const sen_field_t *field = sen_field_named(parsed->rule.kind, "paramFlowItemList");
    const sen_param_item_t *items = parsed->rule.items;
    const size_t count = parsed->rule.item_count;
    if (!items || count > (size_t)field->max)
        return SEN_REJECT_FIELD(parsed, field->name, "is NULL, but item_count is not 0");
    for (size_t i = 0; i < count; i++) {
        sen_error_t error;
        const char *key = nullptr;
        if (check_item(&items[i], &key, &error) != 0)
            return sen_report_field_problem(parsed, error.code, field->name, "item %zu: %s %s", i,
                                            key, error.message);
    }

    sen_param_item_t *sorted = malloc(count * sizeof *sorted);
    if (!sorted)
        return sen_report_out_of_memory(parsed->diagnostics);
    memcpy(sorted, items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_items);
    bool is_valid = true;
    for (const sen_param_item_t *item = sorted + 1; is_valid && item < sorted + count; item++)
        if (compare_items(item - 1, item) == 0 && item[-1].count != item->count)
            is_valid = SEN_REJECT_FIELD(parsed, field->name,
                                        "\"%.60s\" has two counts; values are compared as text",
                                        item->object);
    free(sorted);
    return is_valid;
}

void sen_validate_rule(struct sen_parsed_rule *parsed)
{
    sen_rule_t *rule = &parsed->rule;
    const struct sen_rule_kind *kind = &sen_rule_kinds[rule->kind];
    for (size_t i = 0; i < kind->field_count; i++)
        validate_field(parsed, &kind->fields[i].field);

    check_resource(parsed);
    check_sample_count(parsed, "sampleCount", rule->stat_interval_ms, rule->sample_count);
    if (rule->cluster_mode) {
        sen_cluster_config_t *cluster = &rule->cluster_config;
        check_sample_count(parsed, "clusterConfig.sampleCount", cluster->window_interval_ms,
                           cluster->sample_count);
        if (!cluster->fallback)
            cluster->fallback = SEN_FALLBACK_SHARE;
    }
    if (kind->validate)
        kind->validate(parsed);
    if (rule->item_count > 0)
        check_items(parsed);
}

void sen_validate_resource(struct sen_parsed_rule *parsed)
{
    validate_field(parsed, sen_field_named(parsed->rule.kind, "resource"));
    check_resource(parsed);
}

void sen_reject_foreign_fields(struct sen_parsed_rule *parsed)
{
    sen_rule_t remainder = parsed->rule;
    const sen_field_t *field;
    for (size_t i = 0; (field = sen_field_at(remainder.kind, i)); i++)
        sen_field_set(field, &remainder, (sen_value_t){ 0 }, nullptr);

    for (sen_kind_t kind = SEN_KIND_FLOW; kind < SEN_KIND_COUNT; kind++)
        for (size_t i = 0; kind != remainder.kind && (field = sen_field_at(kind, i)); i++)
            if (sen_field_is_nonzero(sen_get_field_descriptor(field), &remainder) ||
                (field->type == SEN_FIELD_ITEMS && remainder.item_count > 0))
                sen_report_rule_problem(parsed, SEN_ERROR_INVALID, 0, field->name,
                                        "is not a field of a %s rule",
                                        sen_kind_name(remainder.kind));
}
