/* Reading the kernel's text files line by line. */
#include "platform/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool sen_procfs_open_file(struct sen_procfs_file *file, const char *directory, const char *name)
{
    if (snprintf(file->buffer, sizeof file->buffer, "%s%s", directory, name) >=
        (int)sizeof file->buffer)
        return false;
    file->fd = open(file->buffer, O_RDONLY | O_CLOEXEC);
    file->start = file->end = 0;
    return file->fd >= 0;
}

char *sen_procfs_read_line(struct sen_procfs_file *file)
{
    bool is_overlong = false;

    for (;;) {
        char *line = file->buffer + file->start;
        size_t unread_size = file->end - file->start;
        char *newline = memchr(line, '\n', unread_size);

        if (newline) {
            *newline = '\0';
            file->start += (size_t)(newline - line) + 1;
            if (!is_overlong)
                return line;
            is_overlong = false;
            continue;
        }
        if (unread_size == sizeof file->buffer) {
            is_overlong = true;
            unread_size = 0;
        }
        memmove(file->buffer, line, unread_size);
        ssize_t read_size = TEMP_FAILURE_RETRY(
            read(file->fd, file->buffer + unread_size, sizeof file->buffer - unread_size));
        if (read_size <= 0)
            return nullptr;
        file->start = 0;
        file->end = unread_size + (size_t)read_size;
    }
}

static bool parse_numbers(char *text, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (*text < '0' || *text > '9')
            return false;
        numbers[i] = strtoull(text, &text, 10);
        text += *text != '\0';
    }
    return true;
}

bool sen_procfs_read_numbers(const char *directory, const char *name, const char *prefix,
                             uint64_t *numbers, size_t count)
{
    struct sen_procfs_file file;
    if (!sen_procfs_open_file(&file, directory, name))
        return false;

    size_t length = strlen(prefix);
    char *line = sen_procfs_read_line(&file);
    while (line && strncmp(line, prefix, length) != 0)
        line = sen_procfs_read_line(&file);
    close(file.fd);
    return line && parse_numbers(line + length, numbers, count);
}
