/*
 * A rule as Sentinel's dashboard represents it, here called a row. The dashboard keeps only the
 * fields that it knows, fills in Java's defaults, and splits a system rule into one row for each
 * threshold. It sends a row back unchanged unless a user edited it.
 *
 * Each `rule` is valid JSON from sen_rules_to_json. A NULL result means that memory ran out.
 */
#ifndef SEN_ADMIN_DASHBOARD_DASHBOARD_RULE_H
#define SEN_ADMIN_DASHBOARD_DASHBOARD_RULE_H

#include <sentinel/rules.h>

#include <jansson.h>

/* Returns the array of the rows of `rule`. */
json_t *sen_dashboard_rules_create(sen_kind_t kind, const json_t *rule);

/* Returns a copy of `rule` with the values of `row`. A system rule keeps only that threshold. */
json_t *sen_dashboard_rule_expand(sen_kind_t kind, const json_t *rule, const json_t *row);

/* Returns the fields of `rule` that are in `sent`, but that the dashboard would never send. */
json_t *sen_dashboard_rule_get_extra_fields(sen_kind_t kind, const json_t *rule,
                                            const json_t *sent);

/* Copies to `rule` the fields that differ between `old_row` and `new_row`. */
int sen_dashboard_rule_apply_edit(sen_kind_t kind, json_t *rule, const json_t *old_row,
                                  const json_t *new_row, sen_error_t *error);

/* Removes `row` from `rule`, and returns whether `rule` still has a row. */
bool sen_dashboard_rule_remove(sen_kind_t kind, json_t *rule, const json_t *row);

/* Returns the resource of `row`, or the name of its system threshold. */
const char *sen_dashboard_rule_get_name(const json_t *row);

#endif
