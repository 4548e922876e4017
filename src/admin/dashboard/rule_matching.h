/* Matching the rows of a pushed list to those of the active rules. Most pushed rows have no id. */
#ifndef SEN_ADMIN_DASHBOARD_RULE_MATCHING_H
#define SEN_ADMIN_DASHBOARD_RULE_MATCHING_H

#include "admin/request.h"

/* One row (dashboard_rule.h) of one rule. */
struct sen_diff_item {
    size_t rule_index;
    json_t *rule; /* borrowed */
    json_t *row;
    json_t *extra_fields;        /* NULL for an active rule */
    struct sen_diff_item *match; /* NULL if the row was removed or is new */
    char *key;                   /* of the last round in which it was a candidate */
};

struct sen_diff_items {
    struct sen_diff_item *items;
    size_t count;
};

/*
 * Fills in a zeroed `list` with the rows of `rules`. `sent` is the pushed array from which they
 * were parsed, or NULL. Call sen_diff_items_free afterwards, even if this fails.
 */
int sen_diff_items_init(struct sen_diff_items *list, sen_kind_t kind, const json_t *rules,
                        const json_t *sent, sen_error_t *error);
void sen_diff_items_free(struct sen_diff_items *list);

/*
 * Sets `match` in both lists. With `allow_renames`, rows that differ only in their resource match.
 * Fails if different rules have identical rows, and the push changes only some of those rows.
 */
int sen_match_rules(sen_admin_request_t *request, struct sen_diff_items *active,
                    struct sen_diff_items *pushed, bool allow_renames);

#endif
