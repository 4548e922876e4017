/* A rule source for SQLite databases. Link with sentinel-sqlite. */
#ifndef SENTINEL_SQLITE_H
#define SENTINEL_SQLITE_H

#include <sentinel/source.h>

SEN_BEGIN_DECLS

/*
 * Loads the rows whose `app` equals the engine's from the tables flow_rule, degrade_rule and so on,
 * one for each kind. It loads them now, and again within a second of a commit by any process. A
 * writable source creates the file and the tables if they do not exist. `options` may be NULL.
 *
 * Ownership: the engine owns the result, until sen_source_remove or sen_engine_free.
 * Failure:   returns NULL in the cases listed for sen_source_add.
 */
SEN_API sen_source_t *sen_rules_watch_sqlite(sen_engine_t *engine, const char *path,
                                             const sen_source_options_t *options,
                                             sen_error_t *error);

SEN_END_DECLS

#endif
