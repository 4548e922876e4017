/* Reading the kernel's text files line by line, without allocating and regardless of the locale. */
#ifndef SEN_PLATFORM_PROCFS_H
#define SEN_PLATFORM_PROCFS_H

#include <stddef.h>
#include <stdint.h>

/* Far below PATH_MAX, because the caller may be a coroutine with a small stack. */
#define SEN_PROCFS_PATH_MAX 1024

struct sen_procfs_file {
    int fd;
    size_t start, end; /* the unread part of `buffer` */
    char buffer[2048];
};

/* Opens the path `directory` followed by `name`. On success, the caller closes `file->fd`. */
bool sen_procfs_open_file(struct sen_procfs_file *file, const char *directory, const char *name);

/* Returns the next line, valid until the next call, or NULL. Skips lines that exceed the buffer. */
char *sen_procfs_read_line(struct sen_procfs_file *file);

/*
 * Finds the first line of a file that starts with `prefix`, and parses the `count` unsigned
 * integers after it, which are separated by single characters. Returns false if they are missing.
 */
bool sen_procfs_read_numbers(const char *directory, const char *name, const char *prefix,
                             uint64_t *numbers, size_t count);

#endif
