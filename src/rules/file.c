/* Reading a whole rule file. */
#include "rules/file.h"

#include "base/buffer.h"
#include "document/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_SIZE = 4096 };

static void set_error_from_errno(sen_error_t *error)
{
    char buffer[128];
    // NOLINTNEXTLINE(clang-analyzer-unix.Errno): a failed malloc sets it too
    sen_error_set(error, errno == ENOMEM ? SEN_ERROR_MEMORY : SEN_ERROR_IO, "cannot be read: %s",
                  strerror_r(errno, buffer, sizeof buffer));
}

static char *read_all(int fd, size_t *length, sen_error_t *error)
{
    struct sen_buffer text = { 0 };
    while (text.size <= SEN_DOCUMENT_MAX && sen_buffer_reserve(&text, READ_SIZE)) {
        const ssize_t read_size = read(fd, text.data + text.size, READ_SIZE);
        *length = text.size;
        if (read_size == 0)
            return text.data;
        if (read_size > 0)
            text.size += (size_t)read_size;
        else if (errno != EINTR)
            break;
    }
    if (text.size > SEN_DOCUMENT_MAX)
        sen_set_document_too_large(error);
    else
        set_error_from_errno(error);
    free(text.data);
    return nullptr;
}

static char *read_path(const char *path, bool may_block, size_t *length, sen_error_t *error)
{
    int fd = open(path ? path : "", O_RDONLY | O_CLOEXEC | O_NOCTTY | (may_block ? 0 : O_NONBLOCK));
    struct stat status;
    char *text = nullptr;
    if (fd < 0 || fstat(fd, &status) != 0)
        set_error_from_errno(error);
    else if (!may_block && !S_ISREG(status.st_mode))
        sen_error_set(error, SEN_ERROR_IO, "is not a regular file");
    else if ((uint64_t)status.st_size > SEN_DOCUMENT_MAX)
        sen_set_document_too_large(error);
    else
        text = read_all(fd, length, error);
    if (fd >= 0)
        close(fd);
    return text;
}

char *sen_read_stream(const char *path, size_t *length, sen_error_t *error)
{
    return read_path(path, true, length, error);
}

char *sen_read_rule_file(const char *path, size_t *length, sen_error_t *error)
{
    char *text = read_path(path, false, length, error);
    if (!text && error)
        sen_error_set(error, error->code, "%s: %s", path, error->message);
    return text;
}
