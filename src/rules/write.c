/* Writing rules as a document, field by field. */
#include "document/scalar.h"
#include "document/writer.h"
#include "rules/dialects/dialects.h"
#include "rules/field.h"

#include <stdio.h>
#include <string.h>

static void write_items(struct sen_document_writer *writer, const char *key, const sen_rule_t *rule)
{
    sen_writer_open(writer, key, '[');
    for (size_t i = 0; i < rule->item_count; i++) {
        const sen_param_item_t *item = &rule->items[i];
        char count[SEN_FIELD_TEXT_SIZE];
        sen_writer_open(writer, nullptr, '{');
        sen_writer_add_string(writer, "object", item->object);
        if (item->class_type)
            sen_writer_add_string(writer, "classType", item->class_type);
        sen_writer_add_literal(writer, "count",
                               sen_scalar_format_number(sen_number(item->count), count));
        sen_writer_close(writer, '}');
    }
    sen_writer_close(writer, ']');
}

/* Returns the text of a field in a document, or NULL if the field is omitted. */
static const char *format_field(const sen_field_t *field, const sen_rule_t *rule,
                                sen_format_t format, char buffer[SEN_FIELD_TEXT_SIZE])
{
    const struct sen_field_descriptor *descriptor = sen_get_field_descriptor(field);
    if (descriptor->if_inapplicable == SEN_REJECT_VALUE && !sen_field_applies(field, rule))
        return nullptr;
    const char *text = sen_field_format(field, rule, buffer);
    /* Java's -1 keeps a system rule without thresholds recognizable as a system rule. */
    if (!text && descriptor->negative_is_unset && field->type == SEN_FIELD_NUMBER)
        return "-1";
    /* Java's tools read the JSON, and need numbers. People read the YAML. */
    if (text && field->type == SEN_FIELD_ENUM && format == SEN_YAML)
        return sen_choice_parse(field->choices, text, nullptr)->name;
    return text;
}

/* Closes the nested object `group` and opens that of `name`, if they differ. Returns the key. */
static const char *enter_group(struct sen_document_writer *writer, char group[SEN_FIELD_TEXT_SIZE],
                               const char *name)
{
    const char *dot = strchr(name, '.');
    size_t length = dot ? (size_t)(dot - name) : 0;
    if (strlen(group) != length || strncmp(group, name, length) != 0) {
        if (group[0])
            sen_writer_close(writer, '}');
        (void)snprintf(group, SEN_FIELD_TEXT_SIZE, "%.*s", (int)length, name);
        if (group[0])
            sen_writer_open(writer, group, '{');
    }
    return dot ? dot + 1 : name;
}

static void write_rule(struct sen_document_writer *writer, const sen_rule_t *rule)
{
    char group[SEN_FIELD_TEXT_SIZE] = "";
    sen_writer_open(writer, nullptr, '{');
    const sen_field_t *field;
    for (size_t i = 0; (field = sen_field_at(rule->kind, i)); i++) {
        char buffer[SEN_FIELD_TEXT_SIZE];
        const char *text = format_field(field, rule, writer->format, buffer);
        if (!text && field->type != SEN_FIELD_ITEMS)
            continue;
        const char *key = enter_group(writer, group, field->name);
        if (!text)
            write_items(writer, key, rule);
        else if (field->type == SEN_FIELD_TEXT ||
                 (field->type == SEN_FIELD_DURATION && writer->format == SEN_JSON))
            sen_writer_add_string(writer, key, text);
        else
            sen_writer_add_literal(writer, key, text);
    }
    enter_group(writer, group, "");
    sen_writer_close(writer, '}');
}

static void write_kind(struct sen_document_writer *writer, const char *key,
                       const sen_rules_t *rules, sen_kind_t kind)
{
    const sen_rule_t *array = sen_rules_array(rules);
    sen_writer_open(writer, key, '[');
    for (size_t i = 0; i < sen_rules_count(rules); i++)
        if (array[i].kind == kind)
            write_rule(writer, &array[i]);
    sen_writer_close(writer, ']');
}

char *sen_rules_write(const sen_rules_t *rules, sen_kind_t kind, sen_format_t format,
                      sen_error_t *error)
{
    if ((format != SEN_JSON && format != SEN_YAML) || (kind && !sen_kind_name(kind))) {
        sen_error_set(error, SEN_ERROR_INVALID, "there is no such format or kind of rule");
        return nullptr;
    }
    struct sen_document_writer writer;
    const bool has_sections = kind == SEN_KIND_ANY || !sen_is_kind_inferable(kind);
    sen_writer_init(&writer, format, has_sections ? 2 : 1);
    if (has_sections) {
        sen_writer_open(&writer, nullptr, '{');
        for (sen_kind_t section = SEN_KIND_FLOW; section < SEN_KIND_COUNT; section++)
            if (kind == SEN_KIND_ANY || kind == section)
                write_kind(&writer, sen_kind_name(section), rules, section);
        sen_writer_close(&writer, '}');
    } else {
        write_kind(&writer, nullptr, rules, kind);
    }
    return sen_writer_finish(&writer, error);
}

char *sen_rule_write(const sen_rule_t *rule, sen_error_t *error)
{
    if (!rule || !sen_kind_name(rule->kind)) {
        sen_error_set(error, SEN_ERROR_INVALID, "the rule does not come from a list");
        return nullptr;
    }
    struct sen_document_writer writer;
    sen_writer_init(&writer, SEN_JSON, 0);
    write_rule(&writer, rule);
    return sen_writer_finish(&writer, error);
}
