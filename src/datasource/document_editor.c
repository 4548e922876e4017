/*
 * Editing a document one kind at a time. The editor does not handle all that JSON and YAML allow,
 * so each result is verified by parsing it, and a wrong one is retried at a coarser granularity.
 */
#include "datasource/document_editor.h"

#include "base/bytes.h"
#include "base/error.h"
#include "datasource/list_editor.h"
#include "datasource/lists.h"
#include "rules/dialects/dialects.h"

struct document_edit {
    sen_format_t format;
    const sen_parse_options_t *options;
    const sen_rules_t *old_rules;
    const sen_rules_t *new_rules;
    sen_kind_t kind; /* the kind being edited; the lower kinds are done */
};

/* Returns the list whose rules of `kind` the document must have once edit->kind is edited. */
static const sen_rules_t *get_expected_rules(const struct document_edit *edit, sen_kind_t kind)
{
    if (edit->options->kind != SEN_KIND_ANY && edit->options->kind != kind)
        return nullptr;
    return kind <= edit->kind ? edit->new_rules : edit->old_rules;
}

/* Returns a kind other than edit->kind that has rules in the document, or SEN_KIND_ANY. */
static sen_kind_t find_other_kind(const struct document_edit *edit)
{
    sen_kind_t kind = SEN_KIND_COUNT - 1;
    while (kind != SEN_KIND_ANY &&
           (kind == edit->kind || !sen_lists_find_first(get_expected_rules(edit, kind), kind)))
        kind--;
    return kind;
}

/* Returns the section of edit->kind, or else the rules outside any section if it may use them. */
static const struct sen_element *find_rules(const struct document_edit *edit,
                                            const struct sen_element *root)
{
    const struct sen_element *section = sen_find_rules(root, edit->kind);
    const bool is_kind_implied = edit->options->kind || sen_is_kind_inferable(edit->kind);
    const bool may_be_bare = sen_lists_find_first(edit->old_rules, edit->kind) ||
                             (is_kind_implied && find_other_kind(edit) == SEN_KIND_ANY);
    return section || !may_be_bare ? section : sen_find_rules(root, SEN_KIND_ANY);
}

/* Gives edit->kind an empty list, in place of a single rule or a null, or as a new section. */
static void add_empty_list(struct sen_document_editor *editor, const struct document_edit *edit)
{
    const struct sen_element *root = editor->tree.first;
    const struct sen_element *rules = find_rules(edit, root);
    const char *name = sen_kind_name(edit->kind);

    if (rules) {
        sen_document_replace_value(editor, rules, sen_arg_from_string("[]"));
    } else if (root && sen_find_rules(root, SEN_KIND_ANY) == root) {
        /* The root becomes a section too. An empty one can be of any other kind. */
        const sen_kind_t root_kind = find_other_kind(edit);
        const char *root_name = sen_kind_name(root_kind ? root_kind : SEN_KIND_FLOW);
        const struct sen_source_span span = sen_document_get_span(editor, root);
        if (root->is_block) {
            sen_document_copy_until(editor, sen_document_find_line_start(editor, span.start));
            sen_document_insert(editor, "%s:\n", root_name);
            sen_document_copy_line(editor, span.end);
            sen_document_insert(editor, "%s: []\n", name);
        } else {
            sen_document_copy_until(editor, span.start);
            sen_document_insert(editor, "{\"%s\": ", root_name);
            sen_document_copy_until(editor, span.end);
            sen_document_insert(editor, ",\n\"%s\": []}", name);
        }
    } else if (sen_element_is(root, SEN_ITEM_MAP) && root->first) {
        sen_document_add_member(editor, root, name, sen_arg_from_string("[]"));
    }
}

/* Returns 1 if `text` parses as expected, 0 if not, and -1 if memory or a limit ran out. */
static int verify_text(const struct document_edit *edit, const char *text, sen_error_t *error)
{
    sen_rules_t *parsed = sen_rules_parse(text, strlen(text), edit->format, edit->options, error);
    if (!parsed)
        return error->code == SEN_ERROR_INVALID ? 0 : -1;

    sen_rules_t *actual = sen_lists_assign_ids(parsed);
    int result = actual ? 1 : sen_set_out_of_memory(error);
    for (sen_kind_t kind = SEN_KIND_FLOW; result > 0 && kind < SEN_KIND_COUNT; kind++)
        result = sen_lists_equal(actual, get_expected_rules(edit, kind), kind);
    sen_rules_free(actual);
    sen_rules_free(parsed);
    return result;
}

static char *reject_edit(const struct document_edit *edit, sen_error_t *error)
{
    sen_error_set(error, SEN_ERROR_READ_ONLY,
                  "%s: its %s rules are in a form that an edit cannot keep; change it by hand, or "
                  "put them in one list",
                  edit->options->name, sen_kind_name(edit->kind));
    return nullptr;
}

static char *edit_list(struct sen_document_editor *editor, const struct document_edit *edit,
                       const struct sen_element *list, sen_error_t *error)
{
    for (enum sen_edit_granularity granularity = SEN_REWRITE_FIELDS;
         granularity <= SEN_REWRITE_LIST; granularity++) {
        sen_edit_rule_list(editor, list, edit->kind, edit->old_rules, edit->new_rules, granularity);
        char *text = sen_document_finish(editor, error);
        const int result = text ? verify_text(edit, text, error) : -1;
        if (result > 0)
            return text;
        free(text);
        if (result < 0)
            return nullptr;
    }
    return reject_edit(edit, error);
}

static char *edit_kind(const struct document_edit *edit, const char *text, bool may_add_list,
                       sen_error_t *error)
{
    struct sen_document_editor editor;
    char *result = nullptr;

    if (sen_document_open(&editor, text, edit->format, error)) {
        const struct sen_element *rules = find_rules(edit, editor.tree.first);
        if (sen_element_is(rules, SEN_ITEM_LIST)) {
            result = edit_list(&editor, edit, rules, error);
        } else if (may_add_list && (rules || !sen_lists_find_first(edit->old_rules, edit->kind))) {
            add_empty_list(&editor, edit);
            char *text_with_list = sen_document_finish(&editor, error);
            result = text_with_list ? edit_kind(edit, text_with_list, false, error) : nullptr;
            free(text_with_list);
        } else {
            reject_edit(edit, error);
        }
    } else if (error->code == SEN_ERROR_INVALID) {
        reject_edit(edit, error);
    }
    sen_document_close(&editor);
    return result;
}

char *sen_edit_rule_document(const char *text, sen_format_t format,
                             const sen_parse_options_t *options, const sen_rules_t *old_rules,
                             const sen_rules_t *new_rules, sen_error_t *error)
{
    struct document_edit edit = { format, options, old_rules, new_rules, SEN_KIND_FLOW };
    char *current = strdup(text);
    if (!current)
        sen_set_out_of_memory(error);
    for (; current && edit.kind < SEN_KIND_COUNT; edit.kind++) {
        if ((options->kind != SEN_KIND_ANY && options->kind != edit.kind) ||
            sen_lists_equal(old_rules, new_rules, edit.kind))
            continue;
        char *edited = edit_kind(&edit, current, true, error);
        free(current);
        current = edited;
    }
    return current;
}
