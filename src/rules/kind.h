/* The registry of rule kinds. kind_table.c defines them, and says how to add one. */
#ifndef SEN_RULES_KIND_H
#define SEN_RULES_KIND_H

#include "rules/field.h"

#define SEN_MAX_FIELDS 32 /* of one kind; sen_parsed_rule has a 32-bit mask of them */

struct sen_parsed_rule;

/* The members after `field_count` are optional. Lists of names are separated by single spaces. */
struct sen_rule_kind {
    const char *name; /* in lower case; also names its section and its SQLite table */
    const struct sen_field_descriptor *fields;
    size_t field_count;
    const char *section_aliases;
    /* Keys that identify the kind outside a section. Without them, sen_parse_options_t must. */
    const char *hint_keys;
    /* Checks the fields against each other, after defaults are set and each field is checked. */
    void (*validate)(struct sen_parsed_rule *parsed);
    const struct sen_golang_form *golang_form; /* how sentinel-golang writes the kind */
};

extern const struct sen_rule_kind sen_rule_kinds[SEN_KIND_COUNT];

/* Returns NULL for SEN_KIND_ANY, and for a value that is not a kind. */
static inline const struct sen_rule_kind *sen_get_rule_kind(sen_kind_t kind)
{
    return kind > SEN_KIND_ANY && kind < SEN_KIND_COUNT ? &sen_rule_kinds[kind] : nullptr;
}

#endif
