/* Converting rows to a JSON document. Values are left for the rule parser to validate. */
#include "datasource/sqlite/tables.h"

#include "base/error.h"
#include "document/json_text.h"
#include "rules/list.h"

#include <inttypes.h>
#include <math.h>

/* Each item is an object with three members. */
#define MAX_ITEM_VALUES ((size_t)4 * SEN_RULES_MAX)

/* Runs `sql`, which it frees, and stores each column of the first row in `values`. */
static int query_integers(const struct sen_tables *tables, sqlite3_str *sql, int64_t *values,
                          sen_error_t *error)
{
    sqlite3_stmt *statement = sen_tables_prepare(tables, sql, error);
    if (!statement)
        return -1;

    const int status =
        sqlite3_step(statement) == SQLITE_ROW ? 0 : sen_tables_set_error(tables, error);
    for (int column = 0; column < sqlite3_data_count(statement); column++)
        values[column] = sqlite3_column_int64(statement, column);
    sqlite3_finalize(statement);
    return status;
}

/* Returns NULL if the value is not UTF-8, if memory ran out, or with `*is_too_large` set. */
static json_t *read_column(sqlite3_stmt *row, int column, const sen_field_t *field,
                           bool *is_too_large)
{
    const int type = sqlite3_column_type(row, column);

    if (type == SQLITE_INTEGER) {
        const int64_t value = sqlite3_column_int64(row, column);
        const bool is_boolean = field->type == SEN_FIELD_BOOL && (value == 0 || value == 1);
        return is_boolean ? json_boolean(value) : json_integer(value);
    }
    if (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(row, column)))
        return json_real(sqlite3_column_double(row, column));

    const char *text = (const char *)sqlite3_column_text(row, column);
    const size_t length = (size_t)sqlite3_column_bytes(row, column);
    if (!text || field->type != SEN_FIELD_ITEMS)
        return json_stringn(text, length);

    /* jansson allocates about a hundred bytes for each value, so they are counted first. */
    *is_too_large = sen_json_count_values(text, length) > MAX_ITEM_VALUES;
    if (*is_too_large)
        return nullptr;
    json_t *items = sen_json_parse(text, length, 0, nullptr);
    return items ? items : json_stringn(text, length);
}

/* Takes ownership of `value`. `name` may have the form "object.member". */
static int set_member(json_t *rule, const char *name, json_t *value)
{
    const char *dot = strchr(name, '.');
    if (!dot)
        return json_object_set_new(rule, name, value);

    const size_t object_length = (size_t)(dot - name);
    if (!json_object_getn(rule, name, object_length))
        json_object_setn_new(rule, name, object_length, json_object());
    return json_object_set_new(json_object_getn(rule, name, object_length), dot + 1, value);
}

/* The index of a column in `row` is that of its field. */
static int append_row(const struct sen_tables *tables, sen_kind_t kind, sqlite3_stmt *row,
                      struct sen_buffer *json, sen_error_t *error)
{
    const int64_t id = sqlite3_column_int64(row, 0);
    json_t *rule = json_pack("{sI}", "id", (json_int_t)id);
    bool is_too_large = false;

    for (int column = 1; rule && column < sqlite3_column_count(row); column++) {
        const sen_field_t *field = sen_field_at(kind, (size_t)column);
        if (sqlite3_column_type(row, column) != SQLITE_NULL &&
            set_member(rule, field->name, read_column(row, column, field, &is_too_large)) != 0) {
            json_decref(rule);
            return sen_error_set(error, is_too_large ? SEN_ERROR_LIMIT : SEN_ERROR_IO,
                                 "%s: %s_rule id %" PRId64 ": %s: %s", tables->path,
                                 sen_kind_name(kind), id, sqlite3_column_name(row, column),
                                 is_too_large ? "too many items" : "not UTF-8");
        }
    }
    sen_json_append(json, rule, JSON_COMPACT);
    json_decref(rule);
    if (json->size > SEN_DOCUMENT_MAX)
        return sen_error_set(error, SEN_ERROR_LIMIT, "%s: the rules total over %zu MiB",
                             tables->path, SEN_DOCUMENT_MAX >> 20);
    return json->failed ? sen_set_out_of_memory(error) : 0;
}

static int append_table(const struct sen_tables *tables, sen_kind_t kind, struct sen_buffer *json,
                        sen_error_t *error)
{
    sqlite3_str *sql = sqlite3_str_new(tables->db);
    sqlite3_str_appendall(sql, "SELECT id");
    sen_append_column_names(sql, kind);
    sqlite3_str_appendf(sql, " FROM %s_rule WHERE app = ?1 ORDER BY id", sen_kind_name(kind));
    sqlite3_stmt *row = sen_tables_prepare(tables, sql, error);
    if (!row)
        return -1;

    int status = 0;
    sen_buffer_append_string(json, json->size == 0 ? "{\"" : ",\"");
    sen_buffer_append_string(json, sen_kind_name(kind));
    sen_buffer_append_string(json, "\":[");
    for (int index = 0, step; status == 0 && (step = sqlite3_step(row)) != SQLITE_DONE; index++) {
        sen_buffer_append_string(json, index == 0 ? "\n" : ",\n");
        status = step == SQLITE_ROW ? append_row(tables, kind, row, json, error)
                                    : sen_tables_set_error(tables, error);
    }
    sen_buffer_append_string(json, "\n]");
    sqlite3_finalize(row);
    return status;
}

static bool holds_kind(const struct sen_tables *tables, sen_kind_t kind)
{
    if (tables->kind != SEN_KIND_ANY && tables->kind != kind)
        return false;
    if (kind < SEN_FIRST_OPTIONAL_KIND)
        return true;
    char table[64];
    sqlite3_snprintf(sizeof table, table, "%s_rule", sen_kind_name(kind));
    return sqlite3_table_column_metadata(tables->db, nullptr, table, nullptr, nullptr, nullptr,
                                         nullptr, nullptr, nullptr) != SQLITE_ERROR;
}

static int check_schema_version(const struct sen_tables *tables, sen_error_t *error)
{
    sqlite3_str *sql = sqlite3_str_new(tables->db);
    int64_t version = 0;

    sqlite3_str_appendall(sql, "SELECT max(version) FROM sentinel_schema");
    if (query_integers(tables, sql, &version, error) != 0)
        return -1;
    if (version != SEN_SCHEMA_VERSION)
        return sen_error_set(error, SEN_ERROR_IO,
                             "%s: its schema is version %" PRId64 ", and this library's is %d",
                             tables->path, version, SEN_SCHEMA_VERSION);
    return 0;
}

int sen_tables_read(const struct sen_tables *tables, sen_document_t *document, sen_error_t *error)
{
    enum { NEXT_ID, IS_KNOWN_APP, ROW_COUNT };
    int64_t summary[3] = { 0 };

    if (check_schema_version(tables, error) != 0)
        return -1;
    /* Counting the rows is much faster than reading them, so the limit is checked first. */
    sqlite3_str *sql = sqlite3_str_new(tables->db);
    sqlite3_str_appendall(sql, "SELECT (SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence"
                               " WHERE name GLOB '*_rule'),"
                               " (SELECT count(*) FROM sentinel_app WHERE app = ?1), 0");
    for (sen_kind_t kind = 1; kind < SEN_KIND_COUNT; kind++)
        if (holds_kind(tables, kind))
            sqlite3_str_appendf(sql, " + (SELECT count(*) FROM %s_rule WHERE app = ?1)",
                                sen_kind_name(kind));
    if (query_integers(tables, sql, summary, error) != 0)
        return -1;
    if (summary[ROW_COUNT] > SEN_RULES_MAX)
        return sen_error_set(error, SEN_ERROR_LIMIT, "%s: more than %d rules", tables->path,
                             SEN_RULES_MAX);

    struct sen_buffer json = { 0 };
    int status = 0;
    for (sen_kind_t kind = 1; status == 0 && kind < SEN_KIND_COUNT; kind++)
        if (holds_kind(tables, kind))
            status = append_table(tables, kind, &json, error);
    if (status == 0 && !sen_buffer_append_string(&json, "}"))
        status = sen_set_out_of_memory(error);

    *document = (sen_document_t){ .length = json.size, .next_id = summary[NEXT_ID] };
    if (status == 0 && (summary[ROW_COUNT] > 0 || summary[IS_KNOWN_APP]))
        document->text = json.data;
    else
        free(json.data);
    return status;
}
