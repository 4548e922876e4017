/* Changing the rules in a document while preserving its comments, layout and other content. */
#ifndef SEN_DATASOURCE_DOCUMENT_EDITOR_H
#define SEN_DATASOURCE_DOCUMENT_EDITOR_H

#include <sentinel/rules.h>

/*
 * Returns an edited copy of `text` that parses as `new_rules`, with their ids. `text` must parse as
 * `old_rules`. Both lists must be sorted by kind; only the kinds that `options` allows are used.
 *
 * Ownership: the caller passes the result to free().
 * Failure:   returns NULL; with SEN_ERROR_READ_ONLY if more than the rules would have to change.
 */
char *sen_edit_rule_document(const char *text, sen_format_t format,
                             const sen_parse_options_t *options, const sen_rules_t *old_rules,
                             const sen_rules_t *new_rules, sen_error_t *error);

#endif
