/* Finding rules with a misspelled resource, given the resource names that a program uses. */
#ifndef SENTINEL_NAMES_H
#define SENTINEL_NAMES_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

/*
 * Returns the element of `names` with the smallest edit distance from `name`, ignoring letter case.
 * Returns NULL if no element is similar.
 */
SEN_API const char *sen_name_nearest(const char *name, const char *const *names, size_t count);

/*
 * Receives a rule whose `field`, "resource" or "refResource", matches no resource of the program.
 * `nearest` is the result of sen_name_nearest for that field.
 */
typedef void sen_unmatched_fn(void *user, const sen_rule_t *rule, const char *field,
                              const char *nearest);

/*
 * Calls `unmatched`, in the order of `rules`, for each resource or pattern that matches none of
 * `names`. It also checks the related resource of each rule with the relate strategy.
 *
 * Failure:   allocation fails.
 */
SEN_API int sen_rules_check_names(const sen_rules_t *rules, const char *const *names, size_t count,
                                  sen_unmatched_fn *unmatched, void *user, sen_error_t *error);

SEN_END_DECLS

#endif
