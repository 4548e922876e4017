/* The private description of a rule's field. Parsing, validation, copying and writing use it. */
#ifndef SEN_RULES_FIELD_H
#define SEN_RULES_FIELD_H

#include <sentinel/fields.h>

/* What validation does with a value in a rule to which its field does not apply. */
enum sen_inapplicable_action {
    SEN_CLEAR_VALUE,
    SEN_KEEP_VALUE,  /* if it is in range, else reset it: Java's tools always send the field */
    SEN_RESET_VALUE, /* to the default */
    SEN_REJECT_VALUE /* unless it is the default: the rule's author expects an effect */
};

/* The two functions may read only the fields that precede this one in its table. */
struct sen_field_descriptor {
    sen_field_t field; /* first, so that a pointer to it converts to the descriptor */
    uint16_t offset;   /* in sen_rule_t */
    uint8_t size;
    bool zero_is_unset;     /* a zero is stored as 0, not SEN_ZERO */
    bool negative_is_unset; /* as Java's -1 */
    bool is_origin_list;    /* the text is a list in the format of origin_list.h */
    enum sen_inapplicable_action if_inapplicable;
    bool (*applies)(const sen_rule_t *rule);            /* NULL if it always applies */
    const char *condition_text;                         /* describes `applies` in an error */
    int64_t (*compute_default)(const sen_rule_t *rule); /* may be NULL; returns 0 for none */
};

static inline const struct sen_field_descriptor *sen_get_field_descriptor(const sen_field_t *field)
{
    return (const struct sen_field_descriptor *)field;
}

bool sen_field_is_nonzero(const struct sen_field_descriptor *descriptor, const sen_rule_t *rule);

/* `field` may have any numeric type. */
double sen_value_to_double(const sen_field_t *field, sen_value_t value);

/* Returns -1 if `value` is out of range. The message in `error` does not name the field. */
int sen_field_check_range(const sen_field_t *field, sen_value_t value, sen_error_t *error);

/* Returns the choice whose name, alias or number is `text`; or NULL, and fills in `error`. */
const sen_choice_t *sen_choice_parse(const sen_choice_t *choices, const char *text,
                                     sen_error_t *error);

static inline bool sen_rule_has_token_bucket(const sen_rule_t *rule)
{
    const sen_token_bucket_t *bucket = &rule->token_bucket;
    return bucket->fill_interval_ns || bucket->max_tokens || bucket->tokens_per_fill;
}

#endif
