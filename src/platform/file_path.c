/* Resolving file paths. */
#include "platform/file_path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINK_DEPTH 40

char *sen_make_absolute_path(const char *path)
{
    char directory[PATH_MAX];
    char *absolute;

    if (path[0] == '/')
        return strdup(path);
    if (!getcwd(directory, sizeof directory) || asprintf(&absolute, "%s/%s", directory, path) < 0)
        return nullptr;
    return absolute;
}

/* `length` is the result of snprintf. */
static bool check_length(int length, size_t capacity)
{
    if (length >= 0 && (size_t)length < capacity)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

bool sen_resolve_path(const char *path, struct sen_path_parts *parts)
{
    char current[PATH_MAX];
    char target[PATH_MAX];

    int length = snprintf(current, sizeof current, "%s%s", path[0] == '/' ? "" : "./", path);
    for (int depth = 0; depth < MAX_LINK_DEPTH; depth++) {
        if (!check_length(length, sizeof current))
            return false;
        const char *name = strrchr(current, '/') + 1;
        snprintf(parts->directory, sizeof parts->directory, "%.*s", (int)(name - current), current);

        const ssize_t target_size = readlink(current, target, sizeof target);
        if (target_size <= 0)
            return check_length(snprintf(parts->name, sizeof parts->name, "%s", name),
                                sizeof parts->name);
        length = snprintf(current, sizeof current, "%s%.*s",
                          target[0] == '/' ? "" : parts->directory, (int)target_size, target);
    }
    errno = ELOOP;
    return false;
}
