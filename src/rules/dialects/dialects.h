/* Mapping the forms that rules have in documents (Java's, Go's, Envoy's) onto sen_rule_t. */
#ifndef SEN_RULES_DIALECTS_DIALECTS_H
#define SEN_RULES_DIALECTS_DIALECTS_H

#include "base/buffer.h"
#include "rules/dialects/object_reader.h"

#define SEN_MAX_UNKNOWN_KEYS 256 /* distinct ones, in the rules of one document */

/* The state of parsing one text. */
struct sen_parse_context {
    struct sen_tree tree;
    struct sen_buffer rules; /* of sen_rule_t: the valid ones so far, whose text is in `tree` */
    size_t rule_count;
    size_t payload_size;
    unsigned kind_mask; /* bit (1 << kind) is set if the kind has a list, even an empty one */
    const char *unknown_keys[SEN_MAX_UNKNOWN_KEYS]; /* sorted; each gets one warning */
    size_t unknown_key_count;
};

/* sections.c */

/* Finds and reads all the rules in context->tree. */
void sen_read_documents(struct sen_parse_context *context);

/* Returns the first section of `kind`, or NULL. SEN_KIND_ANY finds rules outside any section. */
const struct sen_element *sen_find_rules(const struct sen_element *root, sen_kind_t kind);

/* kind_hint.c */

/* Returns whether `map` is a rule rather than a document. */
bool sen_is_rule_object(const struct sen_element *map);

/* `rules` is a rule or a list of rules. Returns SEN_KIND_ANY if their keys identify no kind. */
sen_kind_t sen_infer_rule_kind(const struct sen_element *rules);
bool sen_is_kind_inferable(sen_kind_t kind);

/* entry.c */

/* Reads one entry of a list of rules, in any dialect. `parsed` has its kind and location. */
void sen_read_entry(struct sen_parsed_rule *parsed, const struct sen_element *entry);

/* Estimates the number of rules that `entry` expands to, without reading it. */
size_t sen_count_entry_rules(const struct sen_element *entry);

/* Appends a validated rule to its context, unless one of its fields is invalid. */
void sen_add_parsed_rule(const struct sen_parsed_rule *parsed);

/* Reports the error, and stops parsing. */
bool sen_report_too_many_rules(struct sen_diagnostics *diagnostics, uint32_t line);

/* java.c */

/* Consumes every key that is the name of a field: Java Sentinel's form is also the native one. */
void sen_read_java_fields(struct sen_object_reader *object);

/* A dialect's keys for a param rule's list of items, and for the three members of an item. */
struct sen_item_keys {
    const char *list, *object, *type, *count;
    const sen_choice_t *types; /* NULL if the type is the name of a Java class */
};
void sen_read_param_items(struct sen_object_reader *object, const struct sen_item_keys *keys);

/* golang.c */

struct sen_golang_form {
    const char *golang_keys, *java_keys; /* the keys that only that dialect has */
    const char *missing_keys_cause;      /* for a rule with neither; NULL reads it as Java's */
    const char *group_rule_key, *group_resources_key; /* of one rule for many resources, or NULL */
    void (*read_rule)(struct sen_object_reader *object);
};

extern const struct sen_golang_form sen_golang_flow_form, sen_golang_degrade_form,
    sen_golang_system_form, sen_golang_param_form;

/* envoy.c */

/* Reads the local rate limits anywhere under `root`, and adds their number to `*count`. */
void sen_read_envoy(struct sen_parse_context *context, const struct sen_element *root,
                    size_t *count);

/* Consumes Envoy's runtime_enabled, which native rules may have too. */
void sen_read_runtime_switch(struct sen_object_reader *object);

/* unknown_keys.c */

/* Reports the remaining members. `known_keys` is NULL for an object that holds a rule's fields. */
void sen_report_unknown_keys(struct sen_object_reader *object, const char *known_keys);

#endif
