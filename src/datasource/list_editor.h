/* Editing one list of rules in a document, with as few changes to its text as possible. */
#ifndef SEN_DATASOURCE_LIST_EDITOR_H
#define SEN_DATASOURCE_LIST_EDITOR_H

#include "document/editor.h"

enum sen_edit_granularity {
    SEN_REWRITE_FIELDS, /* only the fields that change */
    SEN_REWRITE_RULES,  /* the rules that change; the other rules get an explicit id */
    SEN_REWRITE_LIST    /* every rule; only the comments between rules remain */
};

/*
 * Edits `list`, which parses as the rules of `kind` in `old_rules`, to hold those in `new_rules`.
 * Both must be sorted by kind, with unique ids. Failure to allocate sets editor->output.failed.
 */
void sen_edit_rule_list(struct sen_document_editor *editor, const struct sen_element *list,
                        sen_kind_t kind, const sen_rules_t *old_rules, const sen_rules_t *new_rules,
                        enum sen_edit_granularity granularity);

#endif
