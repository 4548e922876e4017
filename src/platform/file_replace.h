/* Replacing a file's content atomically and durably. */
#ifndef SEN_PLATFORM_FILE_REPLACE_H
#define SEN_PLATFORM_FILE_REPLACE_H

#include <sentinel/base.h>

/* Returns 0 to allow the replacement. */
typedef int sen_precondition_fn(void *user, sen_error_t *error);

/*
 * Writes `text` to a temporary file, and renames it over the target of `path`. Symbolic links, the
 * mode and, where the process may set it, the owner are preserved. `precondition` may be NULL; no
 * other call for that directory, in any process, runs between it and the rename.
 *
 * Failure: the file is unchanged, unless only the final fsync failed. SEN_ERROR_CONFLICT if locking
 *          the directory timed out.
 */
int sen_replace_file(const char *path, const char *text, size_t length,
                     sen_precondition_fn *precondition, void *user, sen_error_t *error);

#endif
