/* Detecting that a file may have changed, or is being written. */
#ifndef SEN_PLATFORM_FILE_WATCH_H
#define SEN_PLATFORM_FILE_WATCH_H

#include "platform/file_path.h"

#include <stdint.h>
#include <sys/stat.h>

/* Starts as SEN_FILE_WATCH_INIT. */
struct sen_file_watch {
    int inotify_fd; /* -1 if unavailable; stat() still detects changes */
    int file_wd;    /* inotify watch descriptors, negative if unavailable */
    int directory_wd;
    char name[NAME_MAX + 1];
    uint64_t signature; /* 0 while the file does not exist */
    bool has_unclosed_write;
    bool was_renamed_in; /* the last event was a rename, so the content is complete */
};

#define SEN_FILE_WATCH_INIT ((struct sen_file_watch){ .inotify_fd = -1 })

/* Hashes the fields of `status` that change when a file is written or replaced. */
uint64_t sen_hash_file_status(const struct stat *status, uint64_t seed);

/* Returns whether the file at `path` may have changed since the previous call. */
bool sen_file_watch_poll(struct sen_file_watch *watch, const char *path);

/* Returns whether some process has the file open for writing. */
bool sen_file_watch_has_writer(struct sen_file_watch *watch, const char *path);

/* Closes the inotify instance. The next poll opens another. */
void sen_file_watch_close(struct sen_file_watch *watch);

#endif
