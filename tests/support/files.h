/* Temporary directories, and reading and writing whole files. I/O errors fail the test. */
#ifndef TESTS_SUPPORT_FILES_H
#define TESTS_SUPPORT_FILES_H

#include <stddef.h>

struct temp_directory {
    char path[32]; /* empty if there is no directory */
};

struct temp_directory create_temp_directory(void);

/* Removes the directory with its contents, if there is one, and empties `directory->path`. */
void remove_temp_directory(struct temp_directory *directory);

/*
 * A cmocka setup and teardown: the first makes a new temporary directory the working directory,
 * and the second restores the previous one and removes it. `state` is unused. Both return 0.
 */
int enter_temp_directory(void **state);
int leave_temp_directory(void **state);

/* Returns the absolute path of $BUILD, or of "build", as resolved when the program started. */
const char *get_build_directory(void);

void write_text_file(const char *path, const char *text);

/* Returns the NUL-terminated contents, which the caller frees; NULL if `path` cannot be opened. */
char *read_text_file(const char *path);

/* Returns false if `path` cannot be opened. */
bool file_contains(const char *path, const char *substring);

/*
 * Reads `fd` until end of file or an error, and closes it. Returns the NUL-terminated bytes for the
 * caller to free, and stores their number in `size` unless that is NULL.
 */
char *read_and_close(int fd, size_t *size);

/* Does not count names that start with a dot. */
int count_directory_entries(const char *path);

#endif
