/* Writing one change to several sources, which share no transaction. */
#ifndef SEN_ADMIN_SOURCE_WRITES_H
#define SEN_ADMIN_SOURCE_WRITES_H

#include <sentinel/rules.h>

/* Replaces the rules of `source` whose kinds are in `kind_mask`. */
struct sen_source_write {
    const char *source;
    uint32_t kind_mask;
    const sen_rule_t *rules;
    size_t rule_count;
};

/*
 * Performs the writes in order. `base` is the active rules from which they were computed. The first
 * write is checked against `revision`, as in sen_edit_options_t, and the others against `base`.
 *
 * Failure: earlier writes are rolled back, and the message names any that could not be. A deleted
 *          rule that is restored gets a new id. `error` must not be NULL.
 */
int sen_commit_source_writes(sen_engine_t *engine, const struct sen_source_write *writes,
                             size_t count, const sen_rules_t *base, uint64_t revision,
                             sen_error_t *error);

#endif
