/*
 * Reading the members of a rule's object. A dialect consumes the keys that it knows and stores
 * their values in the rule's fields; the remaining keys are then reported.
 */
#ifndef SEN_RULES_DIALECTS_OBJECT_READER_H
#define SEN_RULES_DIALECTS_OBJECT_READER_H

#include "document/key_normalization.h"
#include "document/tree.h"
#include "rules/validate.h"

#define SEN_MAX_OBJECT_KEYS 128

struct sen_object_reader {
    struct sen_parsed_rule *parsed;
    const char *path; /* of a nested object, such as "tokenBucket"; NULL for the rule itself */
    size_t count;
    const struct sen_element *members[SEN_MAX_OBJECT_KEYS];
    char initials[SEN_MAX_OBJECT_KEYS];       /* to skip most members quickly; 0 once consumed */
    bool is_overridable[SEN_MAX_OBJECT_KEYS]; /* by an earlier member with the same key */
};

/* Returns false, after reporting an error, if `map` is no map or has too many keys. */
bool sen_object_open(struct sen_object_reader *object, struct sen_parsed_rule *parsed,
                     const char *path, const struct sen_element *map);

/* Adds the members of `map`, overriding those of `object`. Fails as sen_object_open does. */
bool sen_object_merge(struct sen_object_reader *object, const struct sen_element *map);

/* Returns the first remaining member that matches one of `words` and is not null, or NULL. */
const struct sen_element *sen_object_find(const struct sen_object_reader *object,
                                          const char *words);

/* Consumes the member `word`, and reports any duplicate. Returns NULL if it is absent or null. */
const struct sen_element *sen_object_consume(struct sen_object_reader *object, const char *word);

/* Consumes each of `words`. */
void sen_object_ignore(struct sen_object_reader *object, const char *words);

/* Consumes each of `words`, and reports those whose value is not null, 0, false or empty. */
void sen_object_reject(struct sen_object_reader *object, sen_error_code_t code, const char *words,
                       const char *cause);

/* Consumes `key` and stores it in the field `field_name`. Returns the member, or NULL. */
const struct sen_element *sen_object_read_field(struct sen_object_reader *object, const char *key,
                                                const char *field_name);

bool sen_report_member_problem(const struct sen_object_reader *object, sen_error_code_t code,
                               const struct sen_element *member, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#define SEN_REJECT_MEMBER(object, ...)                                                             \
    sen_report_member_problem(object, SEN_ERROR_INVALID, __VA_ARGS__)

/* Parses `scalar`, if it is not NULL, into `field`. `key` is a dialect's name for it, or NULL. */
void sen_store_field(struct sen_parsed_rule *parsed, const sen_field_t *field, const char *key,
                     const struct sen_element *scalar);

#endif
