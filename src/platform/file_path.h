/* Resolving file paths. */
#ifndef SEN_PLATFORM_FILE_PATH_H
#define SEN_PLATFORM_FILE_PATH_H

#include <limits.h>

struct sen_path_parts {
    char directory[PATH_MAX];
    char name[NAME_MAX + 1];
};

/*
 * Follows the symbolic links at the end of `path`, and splits their target, which need not exist.
 * Returns false with errno set if the path is too long or the links form a loop.
 */
bool sen_resolve_path(const char *path, struct sen_path_parts *parts);

/* Returns `path` made absolute, which the caller frees; or NULL with errno set. */
char *sen_make_absolute_path(const char *path);

#endif
