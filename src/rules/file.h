/* Reading a whole rule file, up to SEN_DOCUMENT_MAX. */
#ifndef SEN_RULES_FILE_H
#define SEN_RULES_FILE_H

#include <sentinel/rules.h>

/*
 * Reads a regular file. Any other type of file is rejected without blocking.
 *
 * Ownership: the caller passes the text to free(). It is not NUL-terminated.
 * Failure:   returns NULL, with the path and the cause in `error`.
 */
char *sen_read_rule_file(const char *path, size_t *length, sen_error_t *error);

/* Reads a file of any type, blocking until a pipe ends. The message does not include `path`. */
char *sen_read_stream(const char *path, size_t *length, sen_error_t *error);

#endif
