/* Replacing a file's content atomically and durably. */
#include "platform/file_replace.h"

#include "platform/clock.h"
#include "platform/file_path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_TIMEOUT_MS 500

static bool lock_directory(int directory_fd)
{
    for (int waited_ms = 0; flock(directory_fd, LOCK_EX | LOCK_NB) != 0; waited_ms++) {
        if (errno != EWOULDBLOCK || waited_ms == LOCK_TIMEOUT_MS)
            return false;
        sen_sleep_ns(SEN_NS_PER_MS);
    }
    return true;
}

static bool write_all(int fd, const char *text, size_t length)
{
    while (length > 0) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(fd, text, length));
        if (written < 0)
            return false;
        text += written;
        length -= (size_t)written;
    }
    return true;
}

static bool copy_permissions(int fd, const struct stat *original)
{
    /* Only root may change the owner, but another user may still be able to set the group. */
    if (fchown(fd, original->st_uid, original->st_gid) != 0 &&
        fchown(fd, (uid_t)-1, original->st_gid) != 0 && errno != EPERM && errno != EINVAL)
        return false;
    return fchmod(fd, original->st_mode & 07777) == 0;
}

static bool write_temporary_file(int directory_fd, const char *name, const char *temporary_name,
                                 const char *text, size_t length)
{
    struct stat original;
    const bool exists = fstatat(directory_fd, name, &original, 0) == 0;

    /* rename() ignores the target's mode, so write access is checked here. */
    if (exists && faccessat(directory_fd, name, W_OK, AT_EACCESS) != 0)
        return false;
    unlinkat(directory_fd, temporary_name, 0);
    const int fd = openat(directory_fd, temporary_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          exists ? 0600 : 0666);
    if (fd < 0)
        return false;

    const bool succeeded = (!exists || copy_permissions(fd, &original)) &&
                           write_all(fd, text, length) && fsync(fd) == 0;
    const int saved_errno = errno;
    close(fd);
    errno = saved_errno;
    return succeeded;
}

static int set_write_error(const char *path, sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_IO, "%s: cannot write: %m", path);
}

int sen_replace_file(const char *path, const char *text, size_t length,
                     sen_precondition_fn *precondition, void *user, sen_error_t *error)
{
    struct sen_path_parts parts;
    char temporary_name[NAME_MAX + 1];

    if (!sen_resolve_path(path, &parts))
        return set_write_error(path, error);
    const int directory_fd = open(parts.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0)
        return set_write_error(path, error);
    if (!lock_directory(directory_fd)) {
        sen_error_set(error, errno == EWOULDBLOCK ? SEN_ERROR_CONFLICT : SEN_ERROR_IO,
                      "%s: cannot lock its directory: %m", path);
        close(directory_fd);
        return -1;
    }

    /* The name is fixed, so that killed writers leave at most one temporary file. */
    snprintf(temporary_name, sizeof temporary_name, ".%.200s.sentinel-draft", parts.name);
    int status = 0;
    if (!write_temporary_file(directory_fd, parts.name, temporary_name, text, length))
        status = set_write_error(path, error);
    if (status == 0 && precondition)
        status = precondition(user, error);
    if (status == 0 && (renameat(directory_fd, temporary_name, directory_fd, parts.name) != 0 ||
                        fsync(directory_fd) != 0))
        status = set_write_error(path, error);
    if (status != 0)
        unlinkat(directory_fd, temporary_name, 0);

    flock(directory_fd, LOCK_UN); /* a child between fork and exec may share the descriptor */
    close(directory_fd);
    return status;
}
