/* Parsing and formatting numbers, booleans and durations, independently of the locale. */
#ifndef SEN_DOCUMENT_SCALAR_H
#define SEN_DOCUMENT_SCALAR_H

#include <sentinel/fields.h>

/* Each ignores surrounding whitespace, and returns false if `text` is not of its type. */
bool sen_scalar_parse_number(const char *text, double *number);
bool sen_scalar_parse_integer(const char *text, int64_t *integer);
bool sen_scalar_parse_bool(const char *text, int64_t *value);
bool sen_scalar_parse_duration(const char *text, int64_t *ns);

/* Each writes text that parses as exactly the same value, and returns `buffer`. */
const char *sen_scalar_format_number(double number, char buffer[SEN_FIELD_TEXT_SIZE]);
const char *sen_scalar_format_duration(int64_t ns, char buffer[SEN_FIELD_TEXT_SIZE]);

#endif
