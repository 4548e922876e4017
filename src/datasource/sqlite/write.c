/* Writing an edit as a diff, which preserves the other rows and any columns that operators add. */
#include "datasource/sqlite/tables.h"

#include "base/error.h"
#include "document/json_text.h"
#include "rules/diff.h"

#include <inttypes.h>

/* ?1 is the app, and the fields follow in order, starting with the id. */
#define ID_PARAMETER 2

struct table_writer {
    const struct sen_tables *tables;
    sen_kind_t kind;
    sqlite3_stmt *upsert; /* both are prepared for the first changed rule */
    sqlite3_stmt *deletion;
    sen_error_t *error;
};

static void append_parameters(sqlite3_str *sql, sen_kind_t kind)
{
    for (size_t i = 1; sen_field_at(kind, i); i++)
        sqlite3_str_appendf(sql, ", ?%d", ID_PARAMETER + (int)i);
}

static int prepare_statements(struct table_writer *writer)
{
    const char *name = sen_kind_name(writer->kind);
    sqlite3_str *sql = sqlite3_str_new(nullptr);

    sqlite3_str_appendf(sql, "INSERT INTO %s_rule (app, id", name);
    sen_append_column_names(sql, writer->kind);
    sqlite3_str_appendall(sql, ") VALUES (?1, ?2");
    append_parameters(sql, writer->kind);
    sqlite3_str_appendall(sql, ") ON CONFLICT (id) DO UPDATE SET (app");
    sen_append_column_names(sql, writer->kind);
    sqlite3_str_appendall(sql, ") = (?1");
    append_parameters(sql, writer->kind);
    sqlite3_str_appendall(sql, ") WHERE app = ?1");
    writer->upsert = sen_tables_prepare(writer->tables, sql, writer->error);
    if (!writer->upsert)
        return -1;

    sql = sqlite3_str_new(nullptr);
    sqlite3_str_appendf(sql, "DELETE FROM %s_rule WHERE app = ?1 AND id = ?2", name);
    writer->deletion = sen_tables_prepare(writer->tables, sql, writer->error);
    return writer->deletion ? 0 : -1;
}

static int run_statement(const struct table_writer *writer, sqlite3_stmt *statement,
                         const sen_rule_t *rule)
{
    const struct sen_tables *tables = writer->tables;

    sqlite3_bind_int64(statement, ID_PARAMETER, rule->id);
    const int status =
        sqlite3_step(statement) == SQLITE_DONE ? 0 : sen_tables_set_error(tables, writer->error);
    sqlite3_reset(statement);
    if (status != 0 || sqlite3_changes(tables->db) == 1)
        return status;
    return sen_error_set(writer->error, SEN_ERROR_IO,
                         "%s: %s_rule id %" PRId64 " belongs to another app", tables->path,
                         sen_kind_name(writer->kind), rule->id);
}

/* `name` may have the form "object.member". */
static int bind_field(sqlite3_stmt *statement, int index, const json_t *rule, const char *name)
{
    const char *dot = strchr(name, '.');
    const json_t *outer = json_object_getn(rule, name, strcspn(name, "."));
    const json_t *value = dot ? json_object_get(outer, dot + 1) : outer;

    if (json_is_string(value))
        return sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_STATIC);
    if (json_is_real(value))
        return sqlite3_bind_double(statement, index, json_real_value(value));
    if (json_is_integer(value) || json_is_boolean(value))
        return sqlite3_bind_int64(statement, index,
                                  json_integer_value(value) + json_is_true(value));
    if (!json_is_array(value))
        return sqlite3_bind_null(statement, index);
    char *items = sen_json_print(value, 0);
    return items ? sqlite3_bind_text(statement, index, items, -1, free) : SQLITE_NOMEM;
}

/* The values come from the rule's JSON form, which is known to parse back to the same rule. */
static int upsert_rule(const struct table_writer *writer, const sen_rule_t *rule)
{
    char *text = sen_rule_write(rule, writer->error);
    json_t *object = text ? sen_json_parse(text, strlen(text), 0, nullptr) : nullptr;
    const sen_field_t *field;
    bool is_bound = object != nullptr;

    for (size_t i = 1; is_bound && (field = sen_field_at(writer->kind, i)); i++)
        is_bound =
            bind_field(writer->upsert, ID_PARAMETER + (int)i, object, field->name) == SQLITE_OK;
    const int status = is_bound ? run_statement(writer, writer->upsert, rule)
                                : sen_set_out_of_memory(writer->error);
    json_decref(object);
    free(text);
    return status;
}

static int write_change(void *user, const void *old_rule, const void *new_rule)
{
    struct table_writer *writer = user;

    if (old_rule && new_rule && sen_rule_equals(old_rule, new_rule))
        return 0;
    if (!writer->upsert && prepare_statements(writer) != 0)
        return -1;
    if (old_rule && !new_rule)
        return run_statement(writer, writer->deletion, old_rule);
    return upsert_rule(writer, new_rule);
}

int sen_tables_write(const struct sen_tables *tables, const sen_rules_t *old_rules,
                     const sen_rules_t *new_rules, sen_error_t *error)
{
    char *sql = sqlite3_mprintf("INSERT OR IGNORE INTO sentinel_app VALUES (%Q)", tables->app);
    int status = sen_tables_execute(tables, sql, error);

    sqlite3_free(sql);
    for (sen_kind_t kind = 1; status == 0 && kind < SEN_KIND_COUNT; kind++) {
        struct table_writer writer = { .tables = tables, .kind = kind, .error = error };
        status = sen_diff_rules(old_rules, new_rules, kind, write_change, &writer, error);
        sqlite3_finalize(writer.upsert);
        sqlite3_finalize(writer.deletion);
    }
    return status;
}
