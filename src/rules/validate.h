/* The validation that every rule passes, whether it comes from a struct or a document. */
#ifndef SEN_RULES_VALIDATE_H
#define SEN_RULES_VALIDATE_H

#include "document/diagnostics.h"
#include "rules/kind.h"

/* A rule that is not in a list yet, with the source locations that its error messages need. */
struct sen_parsed_rule {
    sen_rule_t rule;
    struct sen_diagnostics *diagnostics;
    struct sen_parse_context *context; /* NULL for a rule from a struct */
    const char *section;               /* with `index`, as in flow[2] */
    size_t index;
    bool is_isolation;   /* its section is sentinel-golang's "isolation" */
    size_t pattern_size; /* set by validation */
    uint32_t line;
    uint32_t invalid_field_mask;
    uint32_t field_lines[SEN_MAX_FIELDS];   /* 0 stands for `line` */
    const char *field_keys[SEN_MAX_FIELDS]; /* a dialect's name for the field, or NULL */
};

/* Returns the index of `field`, which must belong to the kind of `parsed`, in the arrays above. */
static inline size_t sen_get_field_index(const struct sen_parsed_rule *parsed,
                                         const sen_field_t *field)
{
    return (size_t)(sen_get_field_descriptor(field) - sen_rule_kinds[parsed->rule.kind].fields);
}

/* Reports a problem with `key`, or with the whole rule if `key` is NULL. `line` may be 0. */
bool sen_report_rule_problem(struct sen_parsed_rule *parsed, sen_error_code_t code, uint32_t line,
                             const char *key, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Reports a problem with a field, unless that field already has an error. */
bool sen_report_field_problem(struct sen_parsed_rule *parsed, sen_error_code_t code,
                              const char *field_name, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#define SEN_REJECT_FIELD(parsed, ...)                                                              \
    sen_report_field_problem(parsed, SEN_ERROR_INVALID, __VA_ARGS__)
#define SEN_WARN_FIELD(parsed, ...) sen_report_field_problem(parsed, SEN_WARNING, __VA_ARGS__)

/* Fills in the defaults of `parsed`, whose kind must be set, and reports all its problems. */
void sen_validate_rule(struct sen_parsed_rule *parsed);

/* Validates only `resource`, for a valid rule whose resource has been replaced. */
void sen_validate_resource(struct sen_parsed_rule *parsed);

/* Reports each field that is set but belongs to other kinds. Only a struct can have one. */
void sen_reject_foreign_fields(struct sen_parsed_rule *parsed);

#endif
