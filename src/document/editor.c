/* Locating elements in a document's text, and building the edited copy. */
#include "document/editor.h"

#include "base/error.h"

static bool index_characters(struct sen_document_editor *editor)
{
    uint32_t *next = editor->character_offsets = calloc(editor->length + 2, sizeof *next);
    for (uint32_t offset = 0; next && offset <= editor->length; offset++)
        if (((unsigned char)editor->text[offset] & 0xC0) != 0x80)
            *next++ = offset;
    return next != nullptr;
}

bool sen_document_open(struct sen_document_editor *editor, const char *text, sen_format_t format,
                       sen_error_t *error)
{
    *editor = (struct sen_document_editor){
        .text = text,
        .length = strlen(text),
        .format = format,
        .diagnostics.first_error = error,
        .tree = { .diagnostics = &editor->diagnostics, .has_spans = true },
        .has_crlf = strstr(text, "\r\n") != nullptr,
    };
    editor->has_byte_order_mark = sen_skip_byte_order_mark(&editor->text, &editor->length);
    if (format == SEN_YAML && !index_characters(editor))
        return sen_report_out_of_memory(&editor->diagnostics);
    return sen_tree_parse(&editor->tree, editor->text, editor->length, format);
}

void sen_document_close(struct sen_document_editor *editor)
{
    sen_tree_free(&editor->tree);
    free(editor->character_offsets);
    free(editor->output.data);
}

static void append_output(struct sen_document_editor *editor, const char *bytes, size_t length)
{
    if (!editor->output.data && editor->has_byte_order_mark)
        sen_buffer_append_string(&editor->output, SEN_BYTE_ORDER_MARK);
    sen_buffer_append(&editor->output, bytes, length);
}

char *sen_document_finish(struct sen_document_editor *editor, sen_error_t *error)
{
    append_output(editor, editor->text + editor->cursor, editor->length - editor->cursor);
    editor->cursor = 0;
    char *output = sen_buffer_detach(&editor->output);
    if (!output)
        sen_set_out_of_memory(error);
    return output;
}

struct sen_source_span sen_document_get_span(const struct sen_document_editor *editor,
                                             const struct sen_element *element)
{
    const struct sen_source_span span = sen_element_get_span(element);
    const uint32_t *offsets = editor->character_offsets;
    return offsets ? (struct sen_source_span){ offsets[span.start], offsets[span.end] } : span;
}

size_t sen_document_find_line_start(const struct sen_document_editor *editor, size_t offset)
{
    const char *newline = memrchr(editor->text, '\n', offset);
    return newline ? (size_t)(newline - editor->text) + 1 : 0;
}

size_t sen_document_find_next_line(const struct sen_document_editor *editor, size_t offset)
{
    const char *newline = strchr(editor->text + offset, '\n');
    return newline ? (size_t)(newline - editor->text) + 1 : editor->length;
}

int sen_document_get_indent(const struct sen_document_editor *editor,
                            const struct sen_element *element)
{
    const size_t start = sen_document_get_span(editor, element).start;
    return (int)strspn(editor->text + sen_document_find_line_start(editor, start), " ");
}

void sen_document_copy_until(struct sen_document_editor *editor, size_t end)
{
    if (end <= editor->cursor)
        return;
    append_output(editor, editor->text + editor->cursor, end - editor->cursor);
    editor->cursor = end;
}

void sen_document_delete_range(struct sen_document_editor *editor, size_t start, size_t end)
{
    sen_document_copy_until(editor, start);
    if (end > editor->cursor)
        editor->cursor = end;
}

void sen_document_copy_line(struct sen_document_editor *editor, size_t offset)
{
    sen_document_copy_until(editor, sen_document_find_next_line(editor, offset));
    if (editor->output.size > 0 && editor->output.data[editor->output.size - 1] != '\n')
        sen_document_insert(editor, "\n");
}

void sen_document_insert(struct sen_document_editor *editor, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args);
    const int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0) {
        editor->output.failed = true;
        return;
    }
    const char *line = text;
    for (const char *newline; editor->has_crlf && (newline = strchr(line, '\n'));) {
        append_output(editor, line, (size_t)(newline - line));
        append_output(editor, "\r\n", 2);
        line = newline + 1;
    }
    append_output(editor, line, strlen(line));
    free(text);
}

void sen_document_replace_value(struct sen_document_editor *editor,
                                const struct sen_element *element, sen_arg_t value)
{
    const struct sen_source_span span = sen_document_get_span(editor, element);
    sen_document_delete_range(editor, span.start, span.end);
    /* The span of an omitted value is empty, and directly follows the colon. */
    sen_document_insert(editor, "%s%.*s", span.start == span.end ? " " : "", (int)value.size,
                        (const char *)value.data);
}

void sen_document_add_member(struct sen_document_editor *editor, const struct sen_element *map,
                             const char *key, sen_arg_t value)
{
    if (map->is_block) {
        const struct sen_source_span span = sen_document_get_span(editor, map);
        const size_t column = span.start - sen_document_find_line_start(editor, span.start);
        sen_document_copy_line(editor, span.end);
        sen_document_insert(editor, "%*s%s: %.*s\n", (int)column, "", key, (int)value.size,
                            (const char *)value.data);
        return;
    }
    const struct sen_element *last = map->first;
    while (last->next && !last->next->is_inherited)
        last = last->next;
    sen_document_copy_until(editor, sen_document_get_span(editor, last).end);
    if (last->line == map->line)
        sen_document_insert(editor, ", ");
    else
        sen_document_insert(editor, ",\n%*s", sen_document_get_indent(editor, last), "");
    const char *quote = editor->format == SEN_JSON ? "\"" : "";
    sen_document_insert(editor, "%s%s%s: %.*s", quote, key, quote, (int)value.size,
                        (const char *)value.data);
}
