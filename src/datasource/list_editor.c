/* Keeping, patching, deleting and inserting the entries of a list, in the style of that list. */
#include "datasource/list_editor.h"

#include "base/bytes.h"
#include "datasource/lists.h"
#include "document/key_normalization.h"
#include "rules/diff.h"
#include "rules/field.h"
#include "rules/list.h"

/* The text of an entry, with its comma. If it shares no line with other values, its whole lines. */
struct entry_layout {
    size_t start;
    size_t end;
    size_t comma_offset; /* 0 if there is no comma */
    bool has_own_lines;
    int indent;
};

struct list_edit {
    struct sen_document_editor *editor;
    enum sen_edit_granularity granularity;
    bool is_block;
    const sen_rule_t *new_rules;
    size_t new_count;
    size_t written_count;       /* of new_rules */
    const sen_rule_t **matches; /* for each of new_rules: the old rule with its id, or NULL */
    const sen_rule_t *old_rule; /* of the current entry; NULL if entries are not matched to rules */
};

/* A rule as sen_rule_write writes it. Its values are JSON, which is also valid YAML. */
struct rule_json {
    char *text;
    struct sen_document_editor document;
};

/* Skips the characters in `whitespace`, and JSON and YAML comments. */
static size_t skip_whitespace(const char *text, size_t offset, const char *whitespace)
{
    for (;;) {
        offset += strspn(text + offset, whitespace);
        const char *start = text + offset;
        const char *comment_end = strncmp(start, "/*", 2) == 0 ? strstr(start + 2, "*/") : nullptr;
        if (comment_end)
            offset = (size_t)(comment_end - text) + 2;
        else if (*start == '#' || strncmp(start, "//", 2) == 0)
            offset += strcspn(start, "\n");
        else
            return offset;
    }
}

static struct entry_layout get_layout(const struct list_edit *edit, const struct sen_element *entry)
{
    const char *text = edit->editor->text;
    const struct sen_source_span span = sen_document_get_span(edit->editor, entry);
    struct entry_layout layout = { .start = span.start, .end = span.end };
    const size_t next_token = skip_whitespace(text, span.end, SEN_WHITESPACE);
    if (!edit->is_block && text[next_token] == ',') {
        layout.comma_offset = next_token;
        layout.end = next_token + 1;
    }

    size_t start = span.start;
    while (edit->is_block && start > 0 && text[start] != '-')
        start--;
    size_t line_start = start;
    while (line_start > 0 && (text[line_start - 1] == ' ' || text[line_start - 1] == '\t'))
        line_start--;
    const size_t line_end = skip_whitespace(text, layout.end, " \t\r");
    layout.indent = (int)(start - line_start);
    layout.has_own_lines = (line_start == 0 || text[line_start - 1] == '\n') &&
                           (!text[line_end] || text[line_end] == '\n');
    if (layout.has_own_lines) {
        layout.start = line_start;
        layout.end = line_end + (text[line_end] == '\n');
    }
    return layout;
}

static void insert_block_rule(struct sen_document_editor *editor, const sen_rule_t *rule,
                              int indent)
{
    sen_rules_t *list = sen_rules_copy(rule, 1);
    char *text = list ? sen_rules_write(list, rule->kind, SEN_YAML, nullptr) : nullptr;
    editor->output.failed |= !text;
    for (char *rest = text, *line; rest && (line = strtok_r(rest, "\n", &rest));)
        sen_document_insert(editor, "%*s%s\n", indent, "", line);
    free(text);
    sen_rules_free(list);
}

static void insert_inline_rule(struct sen_document_editor *editor, const sen_rule_t *rule,
                               const struct entry_layout *style, bool needs_comma)
{
    char *text = sen_rule_write(rule, nullptr);
    editor->output.failed |= !text;
    if (text)
        sen_document_insert(editor, "%*s%s%s%s", style->has_own_lines ? style->indent : 0, "", text,
                            needs_comma ? "," : "", style->has_own_lines ? "\n" : "");
    free(text);
}

/* Inserts new rules, up to the first one that matches the current entry or a later entry. */
static void insert_new_rules(struct list_edit *edit, const struct entry_layout *style)
{
    struct sen_document_editor *editor = edit->editor;
    while (edit->written_count < edit->new_count) {
        const sen_rule_t *match = edit->matches[edit->written_count];
        if (match && match >= edit->old_rule)
            return;
        const sen_rule_t *rule = &edit->new_rules[edit->written_count++];
        if (style->has_own_lines && editor->cursor == editor->length)
            sen_document_copy_line(editor, editor->length);
        if (edit->is_block)
            insert_block_rule(editor, rule, style->indent);
        else
            insert_inline_rule(editor, rule, style, edit->written_count < edit->new_count);
    }
}

/* Returns the rule's object, or NULL if memory ran out. Call free_rule_json in either case. */
static const struct sen_element *make_rule_json(struct rule_json *json, const sen_rule_t *rule)
{
    json->text = sen_rule_write(rule, nullptr);
    const bool is_open =
        sen_document_open(&json->document, json->text ? json->text : "", SEN_JSON, nullptr);
    return is_open ? json->document.tree.first : nullptr;
}

static void free_rule_json(struct rule_json *json)
{
    sen_document_close(&json->document);
    free(json->text);
}

/* Returns the member that `key` matches, or NULL. */
static const struct sen_element *find_member(const struct rule_json *json, const char *key)
{
    const struct sen_element *member = json->document.tree.first->first;
    while (member && !sen_key_matches(key, member->key))
        member = member->next;
    return member;
}

/* A NULL `member` gives "null". */
static sen_arg_t get_value_text(const struct rule_json *json, const struct sen_element *member)
{
    if (!member)
        return sen_arg_from_string("null");
    const struct sen_source_span span = sen_element_get_span(member);
    return (sen_arg_t){ json->text + span.start, span.end - span.start };
}

/* Returns the new text of the field that `key` matches. Its size is 0 if it does not change. */
static sen_arg_t get_changed_value(const struct list_edit *edit, const struct rule_json *old_json,
                                   const struct rule_json *new_json, const char *key)
{
    const struct sen_element *member = find_member(new_json, key);
    const struct sen_element *old_member = find_member(old_json, key);
    const sen_arg_t value = get_value_text(new_json, member);
    /* The id is always written, because a derived id would change with the rule's other fields. */
    const bool is_id = (member || old_member) && sen_key_matches(key, "id");
    if (!is_id && sen_bytes_equal(get_value_text(old_json, old_member), value.data, value.size))
        return (sen_arg_t){ 0 };
    const sen_field_t *field = sen_field_named(edit->old_rule->kind, key);
    if (edit->editor->format != SEN_YAML || !member || !field || field->type != SEN_FIELD_ENUM)
        return value;
    return sen_arg_from_string(sen_choice_parse(field->choices, member->text, nullptr)->name);
}

static void patch_fields(const struct list_edit *edit, const struct sen_element *entry,
                         const struct rule_json *old_json, const struct rule_json *new_json)
{
    const struct sen_element *member = entry->first;
    for (; member && !member->is_inherited; member = member->next) {
        const sen_arg_t value = get_changed_value(edit, old_json, new_json, member->key);
        if (value.size > 0)
            sen_document_replace_value(edit->editor, member, value);
    }
    for (member = new_json->document.tree.first->first; member; member = member->next) {
        const struct sen_element *existing = sen_element_find_member(entry, member->key);
        const sen_arg_t value = get_changed_value(edit, old_json, new_json, member->key);
        if (value.size > 0 && (!existing || existing->is_inherited))
            sen_document_add_member(edit->editor, entry, member->key, value);
    }
}

static void patch_entry(const struct list_edit *edit, const struct sen_element *entry,
                        const sen_rule_t *new_rule)
{
    struct rule_json old_json;
    struct rule_json new_json;
    const bool has_old_json = make_rule_json(&old_json, edit->old_rule) != nullptr;
    if (!make_rule_json(&new_json, new_rule) || !has_old_json)
        edit->editor->output.failed = true;
    else if (entry->type == SEN_ITEM_MAP && entry->first)
        patch_fields(edit, entry, &old_json, &new_json);
    free_rule_json(&old_json);
    free_rule_json(&new_json);
}

/* Keeps `entry`, with any patches, if it matches the next new rule. Returns whether it did. */
static bool keep_entry(struct list_edit *edit, const struct sen_element *entry,
                       const struct entry_layout *layout)
{
    if (!edit->old_rule || edit->matches[edit->written_count] != edit->old_rule)
        return false;
    const sen_rule_t *new_rule = &edit->new_rules[edit->written_count];
    const bool is_changed = !sen_rule_equals(edit->old_rule, new_rule);
    if (is_changed && edit->granularity == SEN_REWRITE_RULES)
        return false;
    if (is_changed || edit->granularity == SEN_REWRITE_RULES)
        patch_entry(edit, entry, new_rule);

    const bool is_last = ++edit->written_count == edit->new_count;
    if (!edit->is_block && !is_last && !layout->comma_offset) {
        sen_document_copy_until(edit->editor, sen_document_get_span(edit->editor, entry).end);
        sen_document_insert(edit->editor, ",");
    } else if (is_last && layout->comma_offset && entry->next) {
        sen_document_delete_range(edit->editor, layout->comma_offset, layout->comma_offset + 1);
    }
    return true;
}

/* YAML allows dashes at the indent of their key, but requires brackets to be indented further. */
static int get_empty_list_indent(const struct sen_document_editor *editor,
                                 const struct sen_element *list, int entry_indent)
{
    size_t line_start =
        sen_document_find_line_start(editor, sen_document_get_span(editor, list->first).start);
    for (uint32_t line = list->first->line; line > list->line && line_start > 0; line--)
        line_start = sen_document_find_line_start(editor, line_start - 1);
    const int key_indent = (int)strspn(editor->text + line_start, " ");
    return entry_indent > key_indent ? entry_indent : key_indent + 2;
}

static void edit_entries(struct list_edit *edit, const struct sen_element *list)
{
    struct sen_document_editor *editor = edit->editor;
    for (const struct sen_element *entry = list->first; entry; entry = entry->next) {
        const struct entry_layout layout = get_layout(edit, entry);
        sen_document_copy_until(editor, layout.start);
        if (entry == list->first)
            insert_new_rules(edit, &layout);
        if (!keep_entry(edit, entry, &layout))
            sen_document_delete_range(editor, layout.start, layout.end);
        sen_document_copy_until(editor, layout.end);
        if (edit->old_rule)
            edit->old_rule++;
        insert_new_rules(edit, &layout);
        if (edit->new_count == 0 && edit->is_block && !entry->next)
            sen_document_insert(editor, "%*s[]\n",
                                get_empty_list_indent(editor, list, layout.indent), "");
    }
}

/* An empty list has brackets even in a block-style document, so the root decides the style. */
static void fill_empty_list(struct list_edit *edit, const struct sen_element *list)
{
    struct sen_document_editor *editor = edit->editor;
    const struct sen_element *root = editor->tree.first;
    const struct sen_source_span span = sen_document_get_span(editor, list);
    const size_t line_start = sen_document_find_line_start(editor, span.start);
    const int indent = sen_document_get_indent(editor, list);
    const bool starts_line = line_start + (size_t)indent == span.start;

    edit->is_block = editor->format == SEN_YAML && (root->is_block || root == list);
    if (!edit->is_block) {
        sen_document_copy_until(editor, span.start + 1);
        sen_document_insert(editor, "\n");
        insert_new_rules(edit,
                         &(struct entry_layout){ .has_own_lines = true, .indent = indent + 2 });
        sen_document_insert(editor, "%*s", indent, "");
        return;
    }
    sen_document_delete_range(editor, starts_line ? line_start : span.start - 1, span.end);
    if (starts_line && strchr("\r\n", editor->text[span.end]))
        sen_document_delete_range(editor, span.end, sen_document_find_next_line(editor, span.end));
    else
        sen_document_copy_line(editor, span.end);
    insert_new_rules(edit, &(struct entry_layout){ .indent = starts_line ? indent : indent + 2 });
}

static int record_match(void *user, const void *old_rule, const void *new_rule)
{
    struct list_edit *edit = user;
    if (new_rule)
        edit->matches[(const sen_rule_t *)new_rule - edit->new_rules] = old_rule;
    return 0;
}

void sen_edit_rule_list(struct sen_document_editor *editor, const struct sen_element *list,
                        sen_kind_t kind, const sen_rules_t *old_rules, const sen_rules_t *new_rules,
                        enum sen_edit_granularity granularity)
{
    struct list_edit edit = { .editor = editor,
                              .granularity = granularity,
                              .is_block = list->is_block,
                              .new_rules = sen_lists_find_first(new_rules, kind),
                              .new_count = sen_lists_count(new_rules, kind) };
    /* If an entry expands to several rules, entries cannot be matched to rules by index. */
    if (granularity != SEN_REWRITE_LIST &&
        sen_element_count_children(list) == sen_lists_count(old_rules, kind))
        edit.old_rule = sen_lists_find_first(old_rules, kind);

    /* The extra element stays NULL, so no entry is kept once every new rule is written. */
    edit.matches = calloc(edit.new_count + 1, sizeof(const sen_rule_t *));
    if (!edit.matches || (edit.old_rule && sen_diff_rules(old_rules, new_rules, kind, record_match,
                                                          &edit, nullptr) != 0))
        editor->output.failed = true;
    else if (list->first)
        edit_entries(&edit, list);
    else if (edit.new_count > 0)
        fill_empty_list(&edit, list);
    free(edit.matches);
}
