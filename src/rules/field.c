/* Getting, setting, parsing and formatting one field of a rule, through its descriptor. */
#include "rules/field.h"

#include "document/key_normalization.h"
#include "document/scalar.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A field as sen_rule_t stores it. */
union stored_value {
    bool flag;
    int32_t int32;
    int64_t int64;
    double number;
    const char *text;
};

static union stored_value load_stored_value(const struct sen_field_descriptor *descriptor,
                                            const sen_rule_t *rule)
{
    union stored_value stored = { .int64 = 0 };
    memcpy(&stored, (const char *)rule + descriptor->offset, descriptor->size);
    return stored;
}

bool sen_field_is_nonzero(const struct sen_field_descriptor *descriptor, const sen_rule_t *rule)
{
    return load_stored_value(descriptor, rule).int64 != 0;
}

bool sen_field_applies(const sen_field_t *field, const sen_rule_t *rule)
{
    const struct sen_field_descriptor *descriptor = sen_get_field_descriptor(field);
    return !descriptor->applies || descriptor->applies(rule);
}

sen_value_t sen_field_get(const sen_field_t *field, const sen_rule_t *rule)
{
    const struct sen_field_descriptor *descriptor = sen_get_field_descriptor(field);
    union stored_value stored = load_stored_value(descriptor, rule);

    if (field->choices) {
        for (const sen_choice_t *choice = field->choices; choice->name; choice++)
            if (choice->value == stored.int32)
                return (sen_value_t){ .set = true, .integer = choice->number };
        return (sen_value_t){ 0 };
    }
    switch (field->type) {
    case SEN_FIELD_TEXT:
        return (sen_value_t){ .set = stored.text != nullptr, .text = stored.text };
    case SEN_FIELD_BOOL:
        return (sen_value_t){ .set = true, .integer = stored.flag };
    case SEN_FIELD_NUMBER:
        return (sen_value_t){ .set = stored.number != 0, .number = sen_number(stored.number) };
    case SEN_FIELD_ITEMS:
        return (sen_value_t){ .set = rule->item_count > 0, .integer = rule->item_count };
    default: {
        const int64_t integer =
            descriptor->size == sizeof stored.int32 ? stored.int32 : stored.int64;
        const bool is_set = integer != 0 || (descriptor->zero_is_unset && field->has_default);
        return (sen_value_t){ .set = is_set, .integer = integer == SEN_ZERO ? 0 : integer };
    }
    }
}

double sen_value_to_double(const sen_field_t *field, sen_value_t value)
{
    return field->type == SEN_FIELD_NUMBER ? value.number : (double)value.integer;
}

static const char *format_value(const sen_field_t *field, sen_value_t value,
                                char buffer[SEN_FIELD_TEXT_SIZE])
{
    switch (field->type) {
    case SEN_FIELD_TEXT:
        return value.text;
    case SEN_FIELD_BOOL:
        return value.integer ? "true" : "false";
    case SEN_FIELD_NUMBER:
        return sen_scalar_format_number(value.number, buffer);
    case SEN_FIELD_DURATION:
        return sen_scalar_format_duration(value.integer, buffer);
    default:
        (void)snprintf(buffer, SEN_FIELD_TEXT_SIZE, "%" PRId64, value.integer);
        return buffer;
    }
}

const char *sen_field_format(const sen_field_t *field, const sen_rule_t *rule,
                             char buffer[SEN_FIELD_TEXT_SIZE])
{
    sen_value_t value = sen_field_get(field, rule);
    return value.set && field->type != SEN_FIELD_ITEMS ? format_value(field, value, buffer)
                                                       : nullptr;
}

int sen_field_check_range(const sen_field_t *field, sen_value_t value, sen_error_t *error)
{
    double number = sen_value_to_double(field, value);
    if (number >= field->min && number <= field->max)
        return 0;
    const bool is_high = number > field->max;
    const double bound = is_high ? field->max : field->min;
    char bound_text[SEN_FIELD_TEXT_SIZE];
    char value_text[SEN_FIELD_TEXT_SIZE];
    return sen_error_set(error, SEN_ERROR_INVALID, "must be %s %s, got %s", is_high ? "<=" : ">=",
                         field->type == SEN_FIELD_DURATION
                             ? sen_scalar_format_duration((int64_t)bound, bound_text)
                             : sen_scalar_format_number(bound, bound_text),
                         format_value(field, value, value_text));
}

const sen_choice_t *sen_choice_parse(const sen_choice_t *choices, const char *text,
                                     sen_error_t *error)
{
    int64_t number = 0;
    bool is_numeric = sen_scalar_parse_integer(text, &number);
    for (const sen_choice_t *choice = choices; choice->name; choice++)
        if (is_numeric
                ? choice->number == number
                : sen_key_matches(text, choice->name) || sen_key_matches_any(text, choice->aliases))
            return choice;

    char list[160] = "";
    for (const sen_choice_t *choice = choices; choice->name; choice++) {
        size_t length = strlen(list);
        const char *separator = choice[1].name ? ", " : " or ";
        (void)snprintf(list + length, sizeof list - length, "%s%d (%s)", length ? separator : "",
                       choice->number, choice->name);
    }
    sen_error_set(error, SEN_ERROR_INVALID, "must be %s, got %.60s", list, text);
    return nullptr;
}

static int encode_choice(const sen_field_t *field, sen_value_t value, union stored_value *stored,
                         sen_error_t *error)
{
    const sen_choice_t *choice = field->choices;
    while (choice->name && choice->number != value.integer)
        choice++;
    if (!choice->name) {
        char text[SEN_FIELD_TEXT_SIZE];
        choice = sen_choice_parse(field->choices, format_value(field, value, text), error);
    }
    if (!choice)
        return -1;
    stored->int32 = choice->value;
    return 0;
}

static int encode_number(const struct sen_field_descriptor *descriptor, sen_value_t value,
                         union stored_value *stored, sen_error_t *error)
{
    double number = sen_value_to_double(&descriptor->field, value);
    bool is_32_bit = descriptor->size == sizeof stored->int32;
    if (number < 0 && descriptor->negative_is_unset)
        return 0;
    /* A value that would overflow or equal SEN_ZERO is outside the range of every field. */
    if (number <= SEN_ZERO || (is_32_bit && number > INT32_MAX))
        return sen_field_check_range(&descriptor->field, value, error);
    if (number == 0 && !descriptor->zero_is_unset)
        value = (sen_value_t){ .integer = SEN_ZERO, .number = SEN_ZERO };

    if (descriptor->field.type == SEN_FIELD_NUMBER)
        stored->number = value.number;
    else if (is_32_bit)
        stored->int32 = (int32_t)value.integer;
    else
        stored->int64 = value.integer;
    return 0;
}

static int encode_value(const sen_field_t *field, sen_value_t value, union stored_value *stored,
                        sen_error_t *error)
{
    if (field->choices)
        return encode_choice(field, value, stored, error);
    switch (field->type) {
    case SEN_FIELD_TEXT:
        stored->text = value.text;
        return 0;
    case SEN_FIELD_BOOL:
        stored->flag = value.integer != 0;
        return 0;
    case SEN_FIELD_ITEMS:
        return sen_error_set(error, SEN_ERROR_INVALID, "must be a list");
    default:
        return encode_number(sen_get_field_descriptor(field), value, stored, error);
    }
}

/* Sets error->field, and returns -1. */
static int set_error_field(const sen_field_t *field, sen_error_t *error)
{
    if (error)
        (void)snprintf(error->field, sizeof error->field, "%s", field->name);
    return -1;
}

int sen_field_set(const sen_field_t *field, sen_rule_t *rule, sen_value_t value, sen_error_t *error)
{
    const struct sen_field_descriptor *descriptor = sen_get_field_descriptor(field);
    union stored_value stored = { .int64 = 0 };
    if (value.set && encode_value(field, value, &stored, error) != 0)
        return set_error_field(field, error);
    memcpy((char *)rule + descriptor->offset, &stored, descriptor->size);
    if (field->type == SEN_FIELD_ITEMS)
        rule->item_count = 0;
    return 0;
}

/* Returns NULL on success, or else a description of the expected text. */
static const char *parse_scalar(sen_field_type_t type, const char *text, sen_value_t *value)
{
    switch (type) {
    case SEN_FIELD_BOOL:
        return sen_scalar_parse_bool(text, &value->integer) ? nullptr : "true or false";
    case SEN_FIELD_INTEGER:
        return sen_scalar_parse_integer(text, &value->integer) ? nullptr : "a whole number";
    case SEN_FIELD_NUMBER:
        return sen_scalar_parse_number(text, &value->number) ? nullptr
                                                             : "a number, such as 1500 or 0.5";
    case SEN_FIELD_DURATION:
        return sen_scalar_parse_duration(text, &value->integer) ? nullptr
                                                                : "a duration such as 1s or 250ms";
    default:
        return nullptr;
    }
}

int sen_field_parse(const sen_field_t *field, sen_rule_t *rule, const char *text,
                    sen_error_t *error)
{
    sen_value_t value = { .set = text && text[strspn(text, SEN_WHITESPACE)], .text = text };
    if (value.set && field->type == SEN_FIELD_ENUM) {
        const sen_choice_t *choice = sen_choice_parse(field->choices, text, error);
        if (!choice)
            return set_error_field(field, error);
        value.integer = choice->number;
    } else if (value.set) {
        const char *expected = parse_scalar(field->type, text, &value);
        if (expected) {
            sen_error_set(error, SEN_ERROR_INVALID, "must be %s, got \"%.60s\"", expected, text);
            return set_error_field(field, error);
        }
    }
    return sen_field_set(field, rule, value, error);
}
