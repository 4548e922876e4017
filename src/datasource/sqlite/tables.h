/* The rule tables of a SQLite database: a table per kind, and a column per field. */
#ifndef SEN_DATASOURCE_SQLITE_TABLES_H
#define SEN_DATASOURCE_SQLITE_TABLES_H

#include <sentinel/fields.h>
#include <sentinel/source.h>

#include <sqlite3.h>

/* Increment this when the field tables gain or lose a field. */
#define SEN_SCHEMA_VERSION 1

/* A database may predate this kind and later ones. It then lacks their tables, and has no rules. */
#define SEN_FIRST_OPTIONAL_KIND (SEN_KIND_PARAM + 1)

/* One app's rows, of one kind or of all, in a database. */
struct sen_tables {
    sqlite3 *db;
    char *path;
    const char *app;
    sen_kind_t kind;
};

/* Reports the last failure on `db`, and returns -1. SQLITE_BUSY becomes SEN_ERROR_CONFLICT. */
int sen_tables_set_error(const struct sen_tables *tables, sen_error_t *error);

/* A NULL `sql` is reported as a failed allocation. */
int sen_tables_execute(const struct sen_tables *tables, const char *sql, sen_error_t *error);

/* Frees `sql`, and binds the app to the parameter ?1 if there is one. Returns NULL on failure. */
sqlite3_stmt *sen_tables_prepare(const struct sen_tables *tables, sqlite3_str *sql,
                                 sen_error_t *error);

/* Appends ", name" for each field of `kind` except field 0, which is always `id`. */
void sen_append_column_names(sqlite3_str *sql, sen_kind_t kind);

/* Creates the tables if they do not exist. No transaction may be open. */
int sen_tables_create(const struct sen_tables *tables, sen_error_t *error);

/*
 * Returns the rows as a JSON document with one rule on each line, which starts with {"id":N. The
 * caller frees its text, which is NULL if the app has never had a row. Requires a transaction.
 */
int sen_tables_read(const struct sen_tables *tables, sen_document_t *document, sen_error_t *error);

/* Writes the differences between two lists; `old_rules` may be NULL. Requires a transaction. */
int sen_tables_write(const struct sen_tables *tables, const sen_rules_t *old_rules,
                     const sen_rules_t *new_rules, sen_error_t *error);

#endif
