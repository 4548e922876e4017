/* The schema, which is derived from the field tables, and helpers for all statements. */
#include "datasource/sqlite/tables.h"

#include "base/error.h"

int sen_tables_set_error(const struct sen_tables *tables, sen_error_t *error)
{
    const int status = sqlite3_errcode(tables->db);
    const sen_error_code_t code = status == SQLITE_BUSY     ? SEN_ERROR_CONFLICT
                                  : status == SQLITE_NOMEM  ? SEN_ERROR_MEMORY
                                  : status == SQLITE_TOOBIG ? SEN_ERROR_LIMIT
                                                            : SEN_ERROR_IO;
    sen_error_set(error, code, "%s: %s", tables->path, sqlite3_errmsg(tables->db));
    return -1;
}

int sen_tables_execute(const struct sen_tables *tables, const char *sql, sen_error_t *error)
{
    if (!sql)
        return sen_set_out_of_memory(error);
    const int status = sqlite3_exec(tables->db, sql, nullptr, nullptr, nullptr);
    return status == SQLITE_OK ? 0 : sen_tables_set_error(tables, error);
}

sqlite3_stmt *sen_tables_prepare(const struct sen_tables *tables, sqlite3_str *sql,
                                 sen_error_t *error)
{
    char *text = sqlite3_str_finish(sql);
    sqlite3_stmt *statement = nullptr;

    if (!text)
        sen_set_out_of_memory(error);
    else if (sqlite3_prepare_v2(tables->db, text, -1, &statement, nullptr) != SQLITE_OK)
        sen_tables_set_error(tables, error);
    else if (sqlite3_bind_parameter_count(statement) > 0)
        sqlite3_bind_text(statement, 1, tables->app, -1, SQLITE_STATIC);
    sqlite3_free(text);
    return statement;
}

/* "tokenBucket.maxTokens" becomes token_bucket_max_tokens. */
static void append_column_name(sqlite3_str *sql, const sen_field_t *field)
{
    for (const char *c = field->name; *c; c++) {
        const bool is_upper = *c >= 'A' && *c <= 'Z';
        if (is_upper || *c == '.')
            sqlite3_str_appendchar(sql, 1, '_');
        if (*c != '.')
            sqlite3_str_appendchar(sql, 1, (char)(is_upper ? *c - 'A' + 'a' : *c));
    }
}

void sen_append_column_names(sqlite3_str *sql, sen_kind_t kind)
{
    const sen_field_t *field;
    for (size_t i = 1; (field = sen_field_at(kind, i)); i++) {
        sqlite3_str_appendall(sql, ", ");
        append_column_name(sql, field);
    }
}

static const char *get_affinity(sen_field_type_t type)
{
    if (type == SEN_FIELD_BOOL || type == SEN_FIELD_INTEGER || type == SEN_FIELD_ENUM)
        return "INTEGER";
    return type == SEN_FIELD_NUMBER ? "REAL" : "TEXT";
}

static void append_table_definition(sqlite3_str *sql, sen_kind_t kind)
{
    const char *name = sen_kind_name(kind);
    const sen_field_t *field;

    sqlite3_str_appendf(sql,
                        "CREATE TABLE IF NOT EXISTS %s_rule (\n"
                        "  id INTEGER PRIMARY KEY AUTOINCREMENT CHECK (id > 0),\n"
                        "  app TEXT NOT NULL",
                        name);
    for (size_t i = 1; (field = sen_field_at(kind, i)); i++) {
        sqlite3_str_appendall(sql, ",\n  ");
        append_column_name(sql, field);
        sqlite3_str_appendf(sql, " %s", get_affinity(field->type));
    }
    sqlite3_str_appendf(sql,
                        "\n);"
                        "CREATE INDEX IF NOT EXISTS %s_rule_by_app ON %s_rule (app);"
                        "CREATE TRIGGER IF NOT EXISTS %s_rule_notes_app AFTER INSERT ON %s_rule"
                        " WHEN NOT EXISTS (SELECT 1 FROM sentinel_app WHERE app = NEW.app)"
                        " BEGIN INSERT INTO sentinel_app VALUES (NEW.app); END;",
                        name, name, name, name);
}

int sen_tables_create(const struct sen_tables *tables, sen_error_t *error)
{
    const bool is_new = sen_tables_execute(tables, "SELECT 1 FROM sentinel_schema", nullptr) != 0;
    if (is_new && sqlite3_errcode(tables->db) != SQLITE_ERROR)
        return sen_tables_set_error(tables, error);

    /* sentinel_app distinguishes deleted rules from a recreated database. */
    sqlite3_str *sql = sqlite3_str_new(tables->db);
    sqlite3_str_appendall(sql, is_new ? "BEGIN IMMEDIATE;" : "BEGIN;");
    if (is_new)
        sqlite3_str_appendf(sql,
                            "CREATE TABLE IF NOT EXISTS sentinel_schema (version INTEGER NOT NULL);"
                            "INSERT INTO sentinel_schema SELECT %d"
                            " WHERE NOT EXISTS (SELECT 1 FROM sentinel_schema);"
                            "CREATE TABLE IF NOT EXISTS sentinel_app (app TEXT PRIMARY KEY);",
                            SEN_SCHEMA_VERSION);
    for (sen_kind_t kind = is_new ? 1 : SEN_FIRST_OPTIONAL_KIND; kind < SEN_KIND_COUNT; kind++)
        append_table_definition(sql, kind);
    sqlite3_str_appendall(sql, "COMMIT");

    char *text = sqlite3_str_finish(sql);
    const int status = sen_tables_execute(tables, text, error);
    sqlite3_free(text);
    return status;
}
