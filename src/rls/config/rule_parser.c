/* The parts that both rule formats share: files, domains, limits and diagnostics. */
#include "rls/config/rule_parser.h"

#include <sentinel/names.h>

#include <stdarg.h>
#include <stdio.h>

enum { MAX_LOGGED_DIAGNOSTICS = 100, CAUSE_SIZE = 640, MAX_ITEMS = 200000 };

/* Counts a diagnostic, and returns whether to log it. */
static bool count_diagnostic(struct rls_parser *parser, sen_log_level_t level)
{
    size_t *count = level == SEN_LOG_WARNING ? &parser->warning_count : &parser->error_count;
    return !parser->limit_exceeded && ++*count <= MAX_LOGGED_DIAGNOSTICS;
}

void sen_rls_report(struct rls_parser *parser, sen_log_level_t level, sen_item_t item,
                    const char *format, ...)
{
    if (!count_diagnostic(parser, level))
        return;
    char cause[CAUSE_SIZE];
    va_list args;
    va_start(args);
    (void)vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    sen_log(parser->engine, level, "%s:%u: %.80s%s%s", parser->file_path, item.line,
            item.key ? item.key : "", item.key ? ": " : "", cause);
}

void *sen_rls_check_alloc(struct rls_parser *parser, void *memory)
{
    parser->out_of_memory |= !memory;
    if (!memory && count_diagnostic(parser, SEN_LOG_ERROR))
        sen_log(parser->engine, SEN_LOG_ERROR, "%s: out of memory", parser->file_path);
    return memory;
}

sen_item_t sen_rls_get_member(sen_item_t map, const char *key)
{
    sen_item_t member = map.type == SEN_ITEM_MAP ? sen_item_first(map) : (sen_item_t){ 0 };
    while (member.type && strcmp(member.key, key) != 0)
        member = sen_item_next(member);
    return member.type > SEN_ITEM_NULL ? member : (sen_item_t){ .line = map.line, .key = key };
}

bool sen_rls_expect_type(struct rls_parser *parser, sen_item_t item, sen_item_type_t type)
{
    static const char *const names[] = { [SEN_ITEM_NULL] = "nothing",
                                         [SEN_ITEM_SCALAR] = "a single value",
                                         [SEN_ITEM_LIST] = "a list",
                                         [SEN_ITEM_MAP] = "a mapping" };
    if (item.type && item.type != type)
        sen_rls_report_error(parser, item, "expected %s, got %s", names[type], names[item.type]);
    return item.type == type;
}

const char *sen_rls_get_text(struct rls_parser *parser, sen_item_t map, const char *key)
{
    sen_item_t member = sen_rls_get_member(map, key);
    return sen_rls_expect_type(parser, member, SEN_ITEM_SCALAR) ? member.text : "";
}

bool sen_rls_is_listed(const char *key, const char *const *keys)
{
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys != nullptr;
}

void sen_rls_report_unknown_key(struct rls_parser *parser, sen_log_level_t level, sen_item_t member,
                                const char *const *keys, const char *cause)
{
    size_t key_count = 0;
    while (keys[key_count])
        key_count++;
    const char *nearest = sen_name_nearest(member.key, keys, key_count);
    if (nearest)
        sen_rls_report(parser, level, member, "%s; did you mean %s?", cause, nearest);
    else
        sen_rls_report(parser, level, member, "%s", cause);
}

/* Each document has its own limits, but with YAML aliases many small files can each reach them. */
bool sen_rls_charge_item(struct rls_parser *parser, sen_item_t item, size_t text_size)
{
    parser->text_size += text_size;
    if (++parser->item_count <= MAX_ITEMS && parser->text_size <= SEN_DOCUMENT_MAX)
        return true;
    if (!parser->limit_exceeded) {
        parser->error_count++;
        sen_log(parser->engine, SEN_LOG_ERROR,
                "%s:%u: the files hold more than %d descriptors, names and metadata values, or "
                "more than %zu MiB of their text",
                parser->file_path, item.line, MAX_ITEMS, SEN_DOCUMENT_MAX >> 20);
    }
    parser->limit_exceeded = true;
    return false;
}

struct rls_node *sen_rls_define_node(struct rls_parser *parser, sen_item_t item,
                                     struct rls_node *parent, const char *key, const char *value)
{
    if (parent->depth == RLS_MAX_DEPTH) {
        sen_rls_report_error(parser, item, "a descriptor has at most %d entries", RLS_MAX_DEPTH);
        return nullptr;
    }
    if (!sen_rls_charge_item(parser, item, strlen(key) + strlen(value)))
        return nullptr;
    struct rls_node *node = sen_rls_add_node(parser->tree, parent, key, value);
    if (sen_rls_check_alloc(parser, node)) {
        node->file_path = parser->file_path;
        node->line = item.line;
    }
    return node;
}

struct rls_rule *sen_rls_define_rule(struct rls_parser *parser, struct rls_node *node)
{
    node->rule = sen_arena_alloc(&parser->tree->arena, sizeof *node->rule);
    if (sen_rls_check_alloc(parser, node->rule))
        *node->rule = (struct rls_rule){ .node = node };
    parser->tree->rule_count += node->depth > 0;
    return node->rule;
}

struct rls_node *sen_rls_define_domain(struct rls_parser *parser, sen_item_t document,
                                       bool is_sentinel_format)
{
    sen_item_t item = sen_rls_get_member(document, "domain");
    const char *name = sen_rls_get_text(parser, document, "domain");
    if (!*name) {
        sen_rls_report_error(parser, item, "is required");
        return nullptr;
    }
    struct rls_node *root = &parser->tree->root;
    struct rls_node *domain =
        sen_rls_find_child(parser->tree, root, rls_make_bytes(name), (rls_bytes){ 0 });
    if (domain && parser->merge_domains && domain->rule &&
        domain->rule->is_sentinel_format == is_sentinel_format)
        return domain;
    if (domain) {
        const char *hint = parser->merge_domains ? ", in the other format"
                                                 : "; MERGE_DOMAIN_CONFIG=true would join them";
        sen_rls_report_error(parser, item, "\"%.100s\" is also defined at %s:%u%s", name,
                             domain->file_path, domain->line, hint);
        return nullptr;
    }

    domain = sen_rls_define_node(parser, item, root, name, "");
    if (!domain || !sen_rls_define_rule(parser, domain))
        return nullptr;
    domain->rule->is_sentinel_format = is_sentinel_format;
    domain->rule->detailed_metric = true;
    return domain;
}

static bool has_sentinel_format(sen_item_t document)
{
    sen_item_t descriptor = sen_item_first(sen_rls_get_member(document, "descriptors"));
    for (; descriptor.type; descriptor = sen_item_next(descriptor))
        if (sen_rls_get_member(descriptor, "resources").type ||
            sen_rls_get_member(descriptor, "count").type)
            return true;
    return false;
}

static void on_syntax_diagnostic(void *user, const sen_error_t *diagnostic, bool is_warning)
{
    struct rls_parser *parser = user;
    const sen_log_level_t level = is_warning ? SEN_LOG_WARNING : SEN_LOG_ERROR;
    parser->out_of_memory |= diagnostic->code == SEN_ERROR_MEMORY;
    if (count_diagnostic(parser, level))
        sen_log(parser->engine, level, "%s", diagnostic->message);
}

static void parse_documents(struct rls_parser *parser, const sen_items_t *items)
{
    bool is_empty = true;
    for (sen_item_t document = sen_items_first(items); document.type;
         document = sen_item_next(document)) {
        is_empty &= document.type == SEN_ITEM_NULL;
        if (document.type == SEN_ITEM_NULL || !sen_rls_expect_type(parser, document, SEN_ITEM_MAP))
            continue;
        if (has_sentinel_format(document))
            sen_rls_parse_sentinel_document(parser, document);
        else
            sen_rls_parse_ratelimit_document(parser, document);
    }
    if (is_empty)
        sen_rls_report_error(parser, (sen_item_t){ .line = 1 }, "is empty; expected a domain");
}

static void parse_file(struct rls_parser *parser, const sen_file_t *file)
{
    char *path = sen_arena_copy(&parser->tree->arena, sen_arg_from_string(file->path));
    parser->file_path = path ? path : file->path;
    if (!sen_rls_check_alloc(parser, path))
        return;
    const sen_parse_options_t options = { .name = path,
                                          .report = on_syntax_diagnostic,
                                          .report_user = parser };
    /* Sentinel and envoyproxy/ratelimit parse every file as YAML, which is a superset of JSON. */
    sen_items_t *items = sen_items_parse(file->text, file->length, SEN_YAML, &options, nullptr);
    if (items)
        parse_documents(parser, items);
    sen_items_free(items);
}

struct rls_rule_tree *sen_rls_parse_rule_files(struct rls_parser *parser, const sen_file_t *files,
                                               size_t count)
{
    parser->file_path = "rules";
    parser->tree = sen_rls_check_alloc(parser, sen_rls_rule_tree_new());
    for (size_t i = 0; parser->tree && !parser->limit_exceeded && i < count; i++)
        parse_file(parser, &files[i]);

    if (parser->error_count > MAX_LOGGED_DIAGNOSTICS)
        sen_log(parser->engine, SEN_LOG_ERROR, "and %zu more errors",
                parser->error_count - MAX_LOGGED_DIAGNOSTICS);
    if (parser->error_count == 0)
        return parser->tree;
    sen_rls_rule_tree_free(parser->tree);
    return nullptr;
}
