/* Matching the items of an old list with those of a new one. It uses the public API only. */
#ifndef SEN_RULES_DIFF_H
#define SEN_RULES_DIFF_H

#include <sentinel/rules.h>

/* Pointers into one array of any type. */
struct sen_diff_list {
    const void **items;
    size_t count;
};

/*
 * Matches old and new items whose keys are equal; items with the same key match in array order.
 * `compare_keys` takes two items. `visit` is called in key order, once for each match and once for
 * each unmatched item, with NULL for the other one. Both lists are left sorted by key.
 *
 * Returns 0, or the first nonzero result of `visit`, which stops the iteration.
 */
int sen_diff_lists(struct sen_diff_list old_list, struct sen_diff_list new_list,
                   int (*compare_keys)(const void *a, const void *b),
                   int (*visit)(void *user, const void *old_item, const void *new_item),
                   void *user);

/*
 * Calls sen_diff_lists on the rules of `kind`, with their ids as keys. The items are pointers into
 * sen_rules_array. A NULL list is empty. Returns -1, and fills in `error`, if memory ran out.
 */
int sen_diff_rules(const sen_rules_t *old_rules, const sen_rules_t *new_rules, sen_kind_t kind,
                   int (*visit)(void *user, const void *old_rule, const void *new_rule), void *user,
                   sen_error_t *error);

/* Returns whether two rules from lists have the same kind and fields, ignoring `source`. */
bool sen_rule_equals(const sen_rule_t *a, const sen_rule_t *b);

#endif
