/* Watching a file, or all files under a directory, for programs that parse the files themselves. */
#ifndef SENTINEL_FILES_H
#define SENTINEL_FILES_H

#include <sentinel/base.h>

SEN_BEGIN_DECLS

typedef struct sen_files sen_files_t;

#define SEN_FILES_MAX 10000   /* their total size is limited to SEN_DOCUMENT_MAX */
#define SEN_FILES_POLL_MS 250 /* the interval at which to call sen_files_poll */

typedef struct sen_file {
    const char *path;
    const char *text; /* not NUL-terminated */
    size_t length;
} sen_file_t;

/* Receives all files, sorted by path. They are valid until the callback returns. */
typedef int sen_files_fn(void *user, const sen_file_t *files, size_t count, sen_error_t *error);

/*
 * Starts to watch `path`, and follows symbolic links. In a directory, it skips names that start
 * with a dot or end with a tilde.
 *
 * Ownership: the caller frees the result with sen_files_free.
 * Threads:   calls on one sen_files_t must not overlap.
 * Failure:   returns NULL if allocation fails.
 */
SEN_API sen_files_t *sen_files_new(const char *path, sen_error_t *error);
SEN_API void sen_files_free(sen_files_t *files);

/*
 * Passes the files to `take` on the first call, and again after each change. A change is passed on
 * only once the files are the same as at the previous call and no writer has them open.
 *
 * Failure:   `take` fails, or the files cannot be read. A failure is reported once, until the files
 *            change. If the files could not be read or `take` ran out of memory, later calls retry.
 */
SEN_API int sen_files_poll(sen_files_t *files, sen_files_fn *take, void *user, sen_error_t *error);

SEN_END_DECLS

#endif
