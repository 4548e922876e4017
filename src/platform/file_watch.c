/*
 * Three change detectors for a file. stat() works through any link and on any file system. inotify
 * detects edits within one timestamp, and writes that have not been followed by a close. A file
 * lease shows exactly whether there is a writer, but only the file's owner may take one.
 */
#include "platform/file_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FILE_EVENTS (IN_MODIFY | IN_CLOSE_WRITE)
#define DIRECTORY_EVENTS (FILE_EVENTS | IN_CREATE | IN_DELETE | IN_MOVE | IN_EXCL_UNLINK)

/* Enough to drain a full queue. Without a bound, a busy directory would be read forever. */
#define MAX_READS_PER_POLL 256

/* Returns whether `event` may concern the file. */
static bool handle_event(struct sen_file_watch *watch, const struct inotify_event *event)
{
    const bool matches_name =
        event->wd == watch->directory_wd && event->len > 0 && strcmp(event->name, watch->name) == 0;

    if (event->mask & IN_Q_OVERFLOW) {
        watch->was_renamed_in = false;
        return true;
    }
    if (!matches_name && !(event->wd == watch->file_wd && event->mask & FILE_EVENTS))
        return false;
    watch->has_unclosed_write = event->mask & IN_MODIFY;
    watch->was_renamed_in = event->mask & IN_MOVED_TO;
    return true;
}

static bool read_events(struct sen_file_watch *watch)
{
    alignas(struct inotify_event) char buffer[16384];
    bool has_changed = false;

    for (int i = 0; i < MAX_READS_PER_POLL; i++) {
        const ssize_t size = read(watch->inotify_fd, buffer, sizeof buffer);
        if (size <= 0)
            break;
        for (size_t offset = 0; offset < (size_t)size;) {
            const struct inotify_event *event = (const void *)(buffer + offset);
            has_changed |= handle_event(watch, event);
            offset += sizeof *event + event->len;
        }
    }
    return has_changed;
}

/* Returns whether `path` refers to another inode than `*wd` did. */
static bool renew_watch(int inotify_fd, int *wd, const char *path, uint32_t events)
{
    const int old_wd = *wd;
    *wd = inotify_add_watch(inotify_fd, path, events);
    if (old_wd > 0 && old_wd != *wd)
        inotify_rm_watch(inotify_fd, old_wd);
    return old_wd != *wd;
}

/* The directory's watch covers a recreated file, and the file's watch a bind-mounted one. */
static void renew_watches(struct sen_file_watch *watch, const char *path)
{
    struct sen_path_parts parts;

    if (!sen_resolve_path(path, &parts))
        return;
    renew_watch(watch->inotify_fd, &watch->file_wd, path, FILE_EVENTS);
    if (renew_watch(watch->inotify_fd, &watch->directory_wd, parts.directory, DIRECTORY_EVENTS) ||
        strcmp(watch->name, parts.name) != 0)
        watch->has_unclosed_write = watch->was_renamed_in = false;
    memcpy(watch->name, parts.name, sizeof watch->name);
}

uint64_t sen_hash_file_status(const struct stat *status, uint64_t seed)
{
    const uint64_t fields[] = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
                                (uint64_t)status->st_ctim.tv_sec,
                                (uint64_t)status->st_ctim.tv_nsec };
    return XXH64(fields, sizeof fields, seed);
}

bool sen_file_watch_poll(struct sen_file_watch *watch, const char *path)
{
    struct stat status;
    const uint64_t signature = stat(path, &status) == 0 ? sen_hash_file_status(&status, 0) : 0;
    bool has_changed = signature != watch->signature;

    watch->signature = signature;
    if (watch->inotify_fd < 0)
        watch->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->inotify_fd >= 0) {
        has_changed |= read_events(watch);
        renew_watches(watch, path);
    }
    return has_changed;
}

static bool is_on_local_file_system(int fd)
{
    struct statfs file_system;
    if (fstatfs(fd, &file_system) != 0)
        return false;
    const uint32_t type = (uint32_t)file_system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC || type == F2FS_SUPER_MAGIC;
}

bool sen_file_watch_has_writer(struct sen_file_watch *watch, const char *path)
{
    bool has_writer = watch->has_unclosed_write;
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == EWOULDBLOCK;

    /* The kernel sends a signal if a writer opens the file during the lease. The default, SIGIO,
     * would terminate the process; SIGURG is ignored. */
    if (fcntl(fd, F_SETSIG, SIGURG) == 0) {
        if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
            fcntl(fd, F_SETLEASE, F_UNLCK);
            has_writer = watch->has_unclosed_write = false;
        } else if (errno == EAGAIN && is_on_local_file_system(fd)) {
            has_writer = true; /* a network file system may deny a lease without a writer */
        }
    }
    close(fd);
    return has_writer;
}

void sen_file_watch_close(struct sen_file_watch *watch)
{
    if (watch->inotify_fd >= 0)
        close(watch->inotify_fd);
    watch->inotify_fd = watch->file_wd = watch->directory_wd = -1;
}
