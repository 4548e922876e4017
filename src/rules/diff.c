/* A sort-merge join of two lists. */
#include "rules/diff.h"

#include "base/error.h"

#include <sentinel/edit.h>

#include <stdlib.h>

typedef int compare_function(const void *a, const void *b);

/* Orders by key and then by address, which makes the sort stable. */
static int compare_item_pointers(const void *a, const void *b, void *compare_keys)
{
    const char *left = *(const void *const *)a;
    const char *right = *(const void *const *)b;
    const int order = (*(compare_function **)compare_keys)(left, right);
    return order != 0 ? order : (left > right) - (left < right);
}

int sen_diff_lists(struct sen_diff_list old_list, struct sen_diff_list new_list,
                   int (*compare_keys)(const void *a, const void *b),
                   int (*visit)(void *user, const void *old_item, const void *new_item), void *user)
{
    qsort_r(old_list.items, old_list.count, sizeof(void *), compare_item_pointers, &compare_keys);
    qsort_r(new_list.items, new_list.count, sizeof(void *), compare_item_pointers, &compare_keys);

    int status = 0;
    for (size_t i = 0, j = 0; status == 0 && (i < old_list.count || j < new_list.count);) {
        int order = i < old_list.count ? -1 : 1;
        if (i < old_list.count && j < new_list.count)
            order = compare_keys(old_list.items[i], new_list.items[j]);
        const void *old_item = order <= 0 ? old_list.items[i++] : nullptr;
        const void *new_item = order >= 0 ? new_list.items[j++] : nullptr;
        status = visit(user, old_item, new_item);
    }
    return status;
}

static int compare_ids(const void *a, const void *b)
{
    const sen_rule_t *left = a;
    const sen_rule_t *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

/* `items` is NULL if memory ran out. */
static struct sen_diff_list select_rules(const sen_rules_t *rules, sen_kind_t kind)
{
    struct sen_diff_list list = { .items = calloc(sen_rules_count(rules) + 1, sizeof(void *)) };
    for (size_t i = 0; list.items && i < sen_rules_count(rules); i++)
        if (sen_rules_array(rules)[i].kind == kind)
            list.items[list.count++] = &sen_rules_array(rules)[i];
    return list;
}

int sen_diff_rules(const sen_rules_t *old_rules, const sen_rules_t *new_rules, sen_kind_t kind,
                   int (*visit)(void *user, const void *old_rule, const void *new_rule), void *user,
                   sen_error_t *error)
{
    const struct sen_diff_list old_list = select_rules(old_rules, kind);
    const struct sen_diff_list new_list = select_rules(new_rules, kind);
    const int status = old_list.items && new_list.items
                           ? sen_diff_lists(old_list, new_list, compare_ids, visit, user)
                           : sen_set_out_of_memory(error);
    free(old_list.items);
    free(new_list.items);
    return status;
}

bool sen_rule_equals(const sen_rule_t *a, const sen_rule_t *b)
{
    return sen_rules_revision(a, 1, SEN_KIND_ANY) == sen_rules_revision(b, 1, SEN_KIND_ANY);
}
