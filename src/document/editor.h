/*
 * Editing a document's text by copying it from start to end, with deletions and insertions.
 * Offsets are in bytes of `text`, and the calls that make one output must not go back in it.
 */
#ifndef SEN_DOCUMENT_EDITOR_H
#define SEN_DOCUMENT_EDITOR_H

#include "base/buffer.h"
#include "document/tree.h"

struct sen_document_editor {
    const char *text; /* after any byte order mark */
    size_t length;
    sen_format_t format;
    struct sen_diagnostics diagnostics;
    struct sen_tree tree;

    bool has_byte_order_mark;
    bool has_crlf;
    uint32_t *character_offsets; /* for YAML, whose spans count characters; otherwise NULL */
    size_t cursor;               /* the text before it has been copied or deleted */
    struct sen_buffer output;
};

/* Parses `text`, which it borrows. Call sen_document_close even if it returns false. */
bool sen_document_open(struct sen_document_editor *editor, const char *text, sen_format_t format,
                       sen_error_t *error);
void sen_document_close(struct sen_document_editor *editor);

/* Copies the remaining text and rewinds. Returns the output, for free(); NULL if memory ran out. */
char *sen_document_finish(struct sen_document_editor *editor, sen_error_t *error);

/* Returns the span of `element` in bytes. */
struct sen_source_span sen_document_get_span(const struct sen_document_editor *editor,
                                             const struct sen_element *element);

/* These return the start of the line that contains `offset`, and the start of the next line. */
size_t sen_document_find_line_start(const struct sen_document_editor *editor, size_t offset);
size_t sen_document_find_next_line(const struct sen_document_editor *editor, size_t offset);

/* Returns the number of leading spaces of the line on which `element` starts. */
int sen_document_get_indent(const struct sen_document_editor *editor,
                            const struct sen_element *element);

void sen_document_copy_until(struct sen_document_editor *editor, size_t end);
void sen_document_delete_range(struct sen_document_editor *editor, size_t start, size_t end);

/* Copies to the end of the line that contains `offset`, and adds a line end if it has none. */
void sen_document_copy_line(struct sen_document_editor *editor, size_t offset);

/* Inserts text at the cursor, converting each "\n" to the document's line end. */
void sen_document_insert(struct sen_document_editor *editor, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void sen_document_replace_value(struct sen_document_editor *editor,
                                const struct sen_element *element, sen_arg_t value);

/* Adds a member at the end of `map`, which must not be empty. */
void sen_document_add_member(struct sen_document_editor *editor, const struct sen_element *map,
                             const char *key, sen_arg_t value);

#endif
