/* Parsing a document in either format, and the public view of its tree (sentinel/document.h). */
#include "document/key_normalization.h"
#include "document/scalar.h"
#include "document/tree.h"

struct sen_items {
    struct sen_tree tree;
};

bool sen_skip_byte_order_mark(const char **text, size_t *length)
{
    const size_t size = strlen(SEN_BYTE_ORDER_MARK);
    if (*length < size || memcmp(*text, SEN_BYTE_ORDER_MARK, size) != 0)
        return false;
    *text += size;
    *length -= size;
    return true;
}

sen_format_t sen_format_of(const char *path, const char *text, size_t length)
{
    const char *dot = path ? strrchr(path, '.') : nullptr;
    if (dot && sen_key_matches_any(dot + 1, "json jsonc"))
        return SEN_JSON;
    if (!text || (dot && sen_key_matches_any(dot + 1, "yaml yml")))
        return SEN_YAML;
    sen_skip_byte_order_mark(&text, &length);
    return sen_trim_whitespace(&text, length) > 0 && strchr("[{/", *text) ? SEN_JSON : SEN_YAML;
}

int sen_set_document_too_large(sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_LIMIT, "the document is larger than the limit of %zu MiB",
                         SEN_DOCUMENT_MAX >> 20);
}

bool sen_tree_parse(struct sen_tree *tree, const char *text, size_t length, sen_format_t format)
{
    const sen_kind_t kind = tree->diagnostics->options.kind;
    sen_error_t error = { 0 };
    if (length > SEN_DOCUMENT_MAX)
        sen_set_document_too_large(&error);
    else if (format != SEN_JSON && format != SEN_YAML)
        sen_error_set(&error, SEN_ERROR_INVALID, "the format must be SEN_JSON or SEN_YAML");
    else if (kind != SEN_KIND_ANY && !sen_kind_name(kind))
        sen_error_set(&error, SEN_ERROR_INVALID, "there is no such kind of rule");
    if (error.code != SEN_OK)
        return sen_report_problem(tree->diagnostics, error.code, 0, nullptr, "%s", error.message);
    if (!text || length == 0)
        return true;
    sen_skip_byte_order_mark(&text, &length);
    return (format == SEN_JSON ? sen_tree_parse_json : sen_tree_parse_yaml)(tree, text, length);
}

sen_items_t *sen_items_parse(const char *text, size_t length, sen_format_t format,
                             const sen_parse_options_t *options, sen_error_t *error)
{
    struct sen_diagnostics diagnostics = sen_make_diagnostics(options, error);
    diagnostics.options.kind = SEN_KIND_ANY; /* the tree holds no rules, so any value is accepted */
    sen_items_t *items = calloc(1, sizeof *items);
    if (!items) {
        sen_report_out_of_memory(&diagnostics);
        return nullptr;
    }
    items->tree.diagnostics = &diagnostics;
    const bool is_parsed = sen_tree_parse(&items->tree, text, length, format);
    items->tree.diagnostics = nullptr;
    if (is_parsed && diagnostics.error_count == 0)
        return items;
    sen_items_free(items);
    return nullptr;
}

void sen_items_free(sen_items_t *items)
{
    if (items)
        sen_tree_free(&items->tree);
    free(items);
}

static sen_item_t make_item(const struct sen_element *element)
{
    if (!element)
        return (sen_item_t){ .type = SEN_ITEM_NONE };
    return (sen_item_t){ .type = (sen_item_type_t)element->type,
                         .line = element->line,
                         .key = element->key,
                         .text = sen_element_get_text(element),
                         .quoted = element->is_quoted,
                         .opaque = element };
}

sen_item_t sen_items_first(const sen_items_t *items)
{
    return make_item(items->tree.first);
}

sen_item_t sen_item_first(sen_item_t parent)
{
    return make_item(sen_element_get_first(parent.opaque));
}

sen_item_t sen_item_next(sen_item_t item)
{
    const struct sen_element *element = item.opaque;
    return make_item(element ? element->next : nullptr);
}

bool sen_item_number(sen_item_t item, double *number)
{
    return item.text && sen_scalar_parse_number(item.text, number);
}

bool sen_item_bool(sen_item_t item, bool *truth)
{
    int64_t value = 0;
    if (!item.text || !sen_scalar_parse_bool(item.text, &value))
        return false;
    *truth = value != 0;
    return true;
}
