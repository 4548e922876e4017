/* Resource patterns, with limits on the cost of a match. */
#ifndef SEN_RULES_PATTERN_H
#define SEN_RULES_PATTERN_H

#include <sentinel/rules.h>

struct sen_pattern;

/* Compiles the resource of a `regex` rule, or returns NULL with the cause in `error`. */
struct sen_pattern *sen_pattern_new(const sen_rule_t *rule, sen_error_t *error);
void sen_pattern_free(struct sen_pattern *pattern);

/* Returns the size of the compiled form, which can be thousands of times that of the text. */
size_t sen_pattern_get_size(const struct sen_pattern *pattern);

/*
 * Returns whether `name`, which may hold any bytes, matches. A match that exceeds a limit returns
 * true, so that no name can evade a rule. If memory runs out, it also sets `*out_of_memory`.
 *
 * Threads: any.
 */
bool sen_pattern_matches(const struct sen_pattern *pattern, const char *name, size_t length,
                         bool *out_of_memory);

#endif
