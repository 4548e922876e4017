/*
 * Descriptions of the fields of each kind of rule, for code that stores rules or that generates
 * forms and schemas. The names, numbers and ranges are those of rule documents. The tables are
 * static, so pointers into them are always valid.
 */
#ifndef SENTINEL_FIELDS_H
#define SENTINEL_FIELDS_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

typedef enum sen_field_type {
    SEN_FIELD_TEXT = 1,
    SEN_FIELD_BOOL,
    SEN_FIELD_INTEGER,
    SEN_FIELD_NUMBER,
    SEN_FIELD_ENUM,
    /* Nanoseconds in this API, and text with a unit, such as "0.25s", in a document. */
    SEN_FIELD_DURATION,
    SEN_FIELD_ITEMS /* a rule's `items`: [{"object": "42", "classType": "long", "count": 3}] */
} sen_field_type_t;

typedef struct sen_choice {
    const char *name;    /* such as "pacing"; NULL ends the array */
    int32_t number;      /* the number in a document */
    int32_t value;       /* the enumerator in a sen_rule_t */
    const char *aliases; /* other accepted names, separated by spaces */
} sen_choice_t;

/* Only the library creates this struct, so later versions may append members. */
typedef struct sen_field {
    const char *name; /* "count", or "tokenBucket.maxTokens" for a member of a nested object */
    const char *help; /* a one-line description, for a form */
    sen_field_type_t type;
    bool required; /* required in every rule to which the field applies */
    /* The field has a constant default. Otherwise, an omitted field stays unset or is derived from
     * other fields. */
    bool has_default;
    double default_number;
    const char *default_text;
    double min, max;             /* for text, `max` is the maximum length in bytes */
    const sen_choice_t *choices; /* for SEN_FIELD_ENUM */
} sen_field_t;

/*
 * Return the field of `kind` at `index` (from 0), or with `name` in any spelling that a document
 * may use. Return NULL if there is no such field.
 */
SEN_API const sen_field_t *sen_field_at(sen_kind_t kind, size_t index);
SEN_API const sen_field_t *sen_field_named(sen_kind_t kind, const char *name);

/*
 * Returns whether `field` affects `rule`. For example, warmUpPeriodSec affects only rules with
 * warm-up.
 */
SEN_API bool sen_field_applies(const sen_field_t *field, const sen_rule_t *rule);

/* A field's value as in a document: 0 is an actual zero, and an enum has its document number. */
typedef struct sen_value {
    bool set;         /* false if the field is omitted */
    int64_t integer;  /* BOOL, INTEGER, ENUM, DURATION; for ITEMS, the number of items */
    double number;    /* NUMBER */
    const char *text; /* TEXT */
} sen_value_t;

/* Returns the value of `field` in `rule`. The `text` of the result is still owned by `rule`. */
SEN_API sen_value_t sen_field_get(const sen_field_t *field, const sen_rule_t *rule);

/*
 * Store a value in `rule`. sen_field_set takes a value as sen_field_get returns it. sen_field_parse
 * takes text such as "8.0", "pacing", "true" or "250ms", and blank text omits the field. Neither
 * accepts a field of the type SEN_FIELD_ITEMS.
 *
 * Ownership: `rule` points to the caller's text until sen_rules_new copies it.
 * Failure:   the field cannot represent the value. Ranges are checked later, by sen_rules_new.
 */
SEN_API int sen_field_set(const sen_field_t *field, sen_rule_t *rule, sen_value_t value,
                          sen_error_t *error);
SEN_API int sen_field_parse(const sen_field_t *field, sen_rule_t *rule, const char *text,
                            sen_error_t *error);

#define SEN_FIELD_TEXT_SIZE 32

/*
 * Formats the value of `field` as text that sen_field_parse accepts. The result points into
 * `buffer` or into `rule`. Returns NULL if the field is omitted or has the type SEN_FIELD_ITEMS.
 */
SEN_API const char *sen_field_format(const sen_field_t *field, const sen_rule_t *rule,
                                     char buffer[SEN_FIELD_TEXT_SIZE]);

SEN_END_DECLS

#endif
