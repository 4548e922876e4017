/* Building the JSON of replies. As in jansson, NULL means a failed allocation, and propagates. */
#ifndef SEN_ADMIN_JSON_H
#define SEN_ADMIN_JSON_H

#include "admin/text.h"
#include "document/json_text.h"

/* Each escapes untrusted bytes with SEN_ESCAPE_PLAIN. */
json_t *sen_json_from_name(sen_arg_t name);
json_t *sen_json_from_string(const char *string);

/* Returns a JSON integer if `number` is integral, and otherwise a real. */
json_t *sen_json_from_number(double number);

/* Appends `item`, and takes ownership of it. On failure it frees `*array` and sets it to NULL. */
void sen_json_push(json_t **array, json_t *item);

/* Adds `fields` to `object` and returns it. Takes ownership of both. */
json_t *sen_json_merge(json_t *object, json_t *fields);

/* Appends `value` with numbers that parse back exactly, and takes ownership of it. */
void sen_append_exact_json(struct sen_buffer *text, json_t *value);

#endif
