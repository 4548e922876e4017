/* Converting between JSON text and jansson values, with every allocation failure detected. */
#ifndef SEN_DOCUMENT_JSON_TEXT_H
#define SEN_DOCUMENT_JSON_TEXT_H

#include "base/buffer.h"

#include <jansson.h>

/* Replaces json_loadb. Returns NULL on failure, and fills in `error` unless it is NULL. */
json_t *sen_json_parse(const char *text, size_t length, size_t flags, json_error_t *error);

/* Returns whether the sen_json_parse that filled in `error` failed to allocate. */
static inline bool sen_json_is_out_of_memory(const json_error_t *error)
{
    return error->text[0] == '\0';
}

/*
 * Returns the number of values in the arrays and objects of `text`, in which an empty one counts as
 * holding one. It does not allocate, so it can bound the cost of parsing untrusted input.
 */
size_t sen_json_count_values(const char *text, size_t length);

/* Appends the text of `value`, with json_dumps's `flags`. A NULL `value` sets buffer->failed. */
void sen_json_append(struct sen_buffer *buffer, const json_t *value, size_t flags);

/* Replaces json_dumps. Returns text for free(), or NULL if `value` is NULL or memory ran out. */
char *sen_json_print(const json_t *value, size_t flags);

#endif
