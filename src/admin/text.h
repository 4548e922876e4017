/* Appending text to a buffer, and escaping the untrusted names that go into it. */
#ifndef SEN_ADMIN_TEXT_H
#define SEN_ADMIN_TEXT_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/bytes.h"
#include "base/error.h"

void sen_append_uint(struct sen_buffer *text, uint64_t number);

/* Do not use it for floating point, whose format would depend on the host's locale. */
void sen_append_format(struct sen_buffer *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Frees the data and leaves the buffer empty. */
void sen_text_free(struct sen_buffer *text);

enum sen_escape_style {
    SEN_ESCAPE_PLAIN,
    SEN_ESCAPE_QUOTED,          /* " and \ get a backslash */
    SEN_ESCAPE_PIPES,           /* | becomes _ */
    SEN_ESCAPE_PIPES_AND_COMMAS /* both become _ */
};

/*
 * Appends `name` as printable UTF-8. Any other byte becomes U+FFFD and two hex digits. U+FFFD
 * itself is escaped too, so distinct names stay distinct.
 */
void sen_append_escaped(struct sen_buffer *text, sen_arg_t name, enum sen_escape_style style);

/* Reverses SEN_ESCAPE_PLAIN. The result is NUL-terminated; its data is NULL if memory ran out. */
sen_arg_t sen_unescape_name(struct sen_arena *arena, const char *escaped);

/* Returns whether `name` contains `substring`, ignoring ASCII case. NULL matches every name. */
bool sen_name_contains(sen_arg_t name, const char *substring);

#endif
