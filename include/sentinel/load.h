/*
 * Loading rules into an engine. A load atomically replaces all rules of one source, while calls
 * continue. A rule keeps its state if it limits the same calls in the same way as before.
 */
#ifndef SENTINEL_LOAD_H
#define SENTINEL_LOAD_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

typedef struct sen_load_options {
    /* The name of the source. Default: the path for a file, "text" for text, and "code" for
     * structs. */
    const char *source;
    /* The only kind that the document may contain. Default: inferred from its fields. */
    sen_kind_t kind;
    uint64_t reserved[6];
} sen_load_options_t;

/* Load a rule document. Warnings are sent to the log callback. `options` may be NULL. */
SEN_API int sen_rules_load_file(sen_engine_t *engine, const char *path, sen_error_t *error);
SEN_API int sen_rules_load_file_with(sen_engine_t *engine, const char *path,
                                     const sen_load_options_t *options, sen_error_t *error);
SEN_API int sen_rules_load_text(sen_engine_t *engine, const char *text, size_t length,
                                sen_format_t format, sen_error_t *error);
SEN_API int sen_rules_load_text_with(sen_engine_t *engine, const char *text, size_t length,
                                     sen_format_t format, const sen_load_options_t *options,
                                     sen_error_t *error);

/* Load copies of `rules`. A `count` of 0 removes all rules of the source. */
SEN_API int sen_rules_load(sen_engine_t *engine, const sen_rule_t *rules, size_t count,
                           sen_error_t *error);
SEN_API int sen_rules_load_with(sen_engine_t *engine, const sen_rule_t *rules, size_t count,
                                const sen_load_options_t *options, sen_error_t *error);

/*
 * Return copies of active rules, each with its `source` set.
 *
 * sen_rules_get returns the rules of `source`. If `source` is NULL, it returns those of all
 * sources, in the order of each source's first load. sen_rules_unmatched returns the rules that
 * match no resource that the program has declared or called.
 *
 * Ownership: the caller frees the result with sen_rules_free.
 * Failure:   returns NULL if allocation fails.
 */
SEN_API sen_rules_t *sen_rules_get(sen_engine_t *engine, const char *source, sen_error_t *error);
SEN_API sen_rules_t *sen_rules_unmatched(sen_engine_t *engine, sen_error_t *error);

SEN_END_DECLS

#endif
