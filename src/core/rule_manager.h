/* The rule manager: activating a source's rules, and reporting the load. */
#ifndef SEN_CORE_RULE_MANAGER_H
#define SEN_CORE_RULE_MANAGER_H

#include <sentinel/load.h>

/*
 * Replaces the active rules of `source` with `rules`. It runs no callback except the clock, so the
 * caller may hold a lock. The caller must call sen_report_load once it holds none.
 *
 * Ownership: takes `rules`, on failure too.
 */
int sen_commit_rules(sen_engine_t *engine, const char *source, sen_rules_t *rules,
                     sen_error_t *error);

struct sen_remote_factory;

/*
 * Compiles the active rules again, keeping their states. From then on, `remote_factory` attaches
 * each clusterMode rule. Returns false, with nothing changed, if memory ran out.
 */
bool sen_recompile_rules(sen_engine_t *engine, struct sen_remote_factory *remote_factory);

/* Counts a load, logs it and notifies the listeners. `failure` is NULL if the load succeeded. */
void sen_report_load(sen_engine_t *engine, const char *source, size_t rule_count,
                     const sen_error_t *failure);

/* Returns the number of successful loads that have been reported. */
uint64_t sen_get_load_count(sen_engine_t *engine);

/* Returns options that send a document's warnings to the engine's log. */
sen_parse_options_t sen_make_parse_options(sen_engine_t *engine, const char *name, sen_kind_t kind);

#endif
