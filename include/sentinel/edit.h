/*
 * Editing rules in their sources. An edit reads the store, writes the change to it, and only then
 * activates the new rules. It blocks until the store responds, so an event loop should run it on
 * another thread. If allocation fails after the write, the edit still succeeds, and the source
 * activates the change when it next reads the store.
 *
 * A failed edit changes nothing, and reports one of these codes:
 *   SEN_ERROR_INVALID    A rule is invalid, or two rules have the same id. The error's `field`
 *                        names the field.
 *   SEN_ERROR_NOT_FOUND  No rule of the kind has the id, or no source has the name.
 *   SEN_ERROR_READ_ONLY  The rule's source, which the message names, is not writable; or its
 *                        document has a form that an edit cannot preserve; or no source is
 *                        writable.
 *   SEN_ERROR_CONFLICT   The revision is stale; or the store has a change to the same rules that
 *                        the engine had not loaded (that change is then active); or the store
 *                        contains an invalid document.
 *   SEN_ERROR_IO         The store failed. If it applied the write and only its reply was lost,
 *                        the source loads the change when it next reads the store.
 *
 * In every function, `options` may be NULL.
 */
#ifndef SENTINEL_EDIT_H
#define SENTINEL_EDIT_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

/*
 * Returns the revision of the rules of `kind` in `rules`, which must come from sen_rules_get. A
 * revision is a hash of the content, the ids and the order of those rules. It is the same in every
 * process, is below 2^53, and is never 0.
 */
SEN_API uint64_t sen_rules_revision(const sen_rule_t *rules, size_t count, sen_kind_t kind);

typedef struct sen_edit_options {
    /* The edit fails unless this is the current revision of the active rules, either of the edited
     * kind or of all kinds. For an update or a deletion, the revision of that one rule is also
     * accepted. Default: the revision is not checked. */
    uint64_t revision;
    /* The name of the source to edit. For an update or a deletion, the default is the source that
     * has the id, and only one source may have it. Otherwise, the default is the most recently
     * added writable source for the kind. */
    const char *source;
    uint64_t reserved[6];
} sen_edit_options_t;

/*
 * Adds `rule` with a new id, and stores that id in `*id` unless `id` is NULL. `rule->id` is
 * ignored.
 */
SEN_API int sen_rule_add(sen_engine_t *engine, const sen_rule_t *rule,
                         const sen_edit_options_t *options, int64_t *id, sen_error_t *error);

/* Replaces the rule that has the kind and id of `rule`. */
SEN_API int sen_rule_update(sen_engine_t *engine, const sen_rule_t *rule,
                            const sen_edit_options_t *options, sen_error_t *error);

SEN_API int sen_rule_delete(sen_engine_t *engine, sen_kind_t kind, int64_t id,
                            const sen_edit_options_t *options, sen_error_t *error);

/*
 * Replaces the rules of `kind` in one source. A rule keeps its id if that source already has a rule
 * with the id, and otherwise gets a new one. The rules of other sources do not change, so omit them
 * from `rules`.
 */
SEN_API int sen_rules_replace(sen_engine_t *engine, sen_kind_t kind, const sen_rule_t *rules,
                              size_t count, const sen_edit_options_t *options, sen_error_t *error);

/*
 * Like sen_rules_replace, for each kind whose bit (1u << kind) is set in `kinds`, in one write to
 * one source. A store with a separate document for each kind is instead written one document at a
 * time, and on failure the message says which documents were written.
 */
SEN_API int sen_rules_replace_kinds(sen_engine_t *engine, uint32_t kinds, const sen_rule_t *rules,
                                    size_t count, const sen_edit_options_t *options,
                                    sen_error_t *error);

SEN_END_DECLS

#endif
