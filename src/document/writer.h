/* Writing a document value by value, as JSON or as YAML. */
#ifndef SEN_DOCUMENT_WRITER_H
#define SEN_DOCUMENT_WRITER_H

#include "base/buffer.h"

#include <sentinel/rules.h>

#include <yaml.h>

/* A failure sets text.failed, so only the result of sen_writer_finish needs a check. */
struct sen_document_writer {
    sen_format_t format;
    struct sen_buffer text;
    yaml_emitter_t emitter;
    unsigned depth;
    unsigned line_depth; /* JSON: each value up to this depth starts a line */
    bool is_first;       /* JSON: the open list or object has no value yet */
};

void sen_writer_init(struct sen_document_writer *writer, sen_format_t format, unsigned line_depth);

/* In each, `key` is NULL outside an object. `bracket` is one of { } [ ]. */
void sen_writer_open(struct sen_document_writer *writer, const char *key, char bracket);
void sen_writer_close(struct sen_document_writer *writer, char bracket);
void sen_writer_add_string(struct sen_document_writer *writer, const char *key, const char *text);
void sen_writer_add_literal(struct sen_document_writer *writer, const char *key, const char *text);

/* Returns the text, for free(), or NULL if memory ran out. */
char *sen_writer_finish(struct sen_document_writer *writer, sen_error_t *error);

#endif
