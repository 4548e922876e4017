/* Checking the resources that rules name against those that a program has. */
#include <sentinel/names.h>

#include "base/error.h"
#include "base/integer.h"
#include "document/key_normalization.h"
#include "rules/pattern.h"

#include <stdlib.h>
#include <string.h>

/* Each suggestion compares every name, so suggestions stop after MAX_COMPARISONS. */
enum { MAX_EDIT_DISTANCE = 8, MAX_COMPARISONS = 5000000 };

const char *sen_name_nearest(const char *name, const char *const *names, size_t count)
{
    size_t max_distance = sen_min(strlen(name) / 3 + 1, MAX_EDIT_DISTANCE);
    const char *nearest = nullptr;
    for (size_t i = 0; i < count; i++) {
        size_t distance = sen_compute_edit_distance(name, names[i], max_distance);
        if (distance == 0)
            return names[i];
        if (distance <= max_distance) {
            nearest = names[i];
            max_distance = distance - 1;
        }
    }
    return nearest;
}

struct name_check {
    const char *const *names;
    const char **sorted;
    size_t count;
    size_t comparison_count;
    sen_unmatched_fn *unmatched;
    void *user;
};

static void report_unmatched(struct name_check *check, const sen_rule_t *rule, const char *field,
                             const char *name)
{
    check->comparison_count += check->count;
    bool may_suggest = check->comparison_count <= MAX_COMPARISONS;
    check->unmatched(check->user, rule, field,
                     may_suggest ? sen_name_nearest(name, check->names, check->count) : nullptr);
}

static void check_name(struct name_check *check, const sen_rule_t *rule, const char *field,
                       const char *name)
{
    if (!bsearch(&name, check->sorted, check->count, sizeof name, sen_compare_string_pointers))
        report_unmatched(check, rule, field, name);
}

static int check_pattern(struct name_check *check, const sen_rule_t *rule, sen_error_t *error)
{
    struct sen_pattern *pattern = sen_pattern_new(rule, error);
    if (!pattern)
        return -1;
    bool matched = false;
    bool out_of_memory = false;
    for (size_t i = 0; i < check->count && !matched; i++)
        matched =
            sen_pattern_matches(pattern, check->names[i], strlen(check->names[i]), &out_of_memory);
    sen_pattern_free(pattern);
    if (out_of_memory)
        return sen_set_out_of_memory(error);
    if (!matched)
        report_unmatched(check, rule, "resource", rule->resource);
    return 0;
}

int sen_rules_check_names(const sen_rules_t *rules, const char *const *names, size_t count,
                          sen_unmatched_fn *unmatched, void *user, sen_error_t *error)
{
    struct name_check check = {
        names, calloc(count + 1, sizeof *names), count, 0, unmatched, user
    };
    if (!check.sorted)
        return sen_set_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        check.sorted[i] = names[i];
    qsort(check.sorted, count, sizeof *names, sen_compare_string_pointers);

    int status = 0;
    for (size_t i = 0; i < sen_rules_count(rules) && status == 0; i++) {
        const sen_rule_t *rule = &sen_rules_array(rules)[i];
        if (rule->regex)
            status = check_pattern(&check, rule, error);
        else if (rule->resource)
            check_name(&check, rule, "resource", rule->resource);
        if (rule->strategy == SEN_STRATEGY_RELATE)
            check_name(&check, rule, "refResource", rule->ref_resource);
    }
    free(check.sorted);
    return status;
}
