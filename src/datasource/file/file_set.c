/* sen_files_t: watching a file or a directory tree, and reading it once writers have finished. */
#include <sentinel/files.h>

#include "base/error.h"
#include "base/hash.h"
#include "platform/file_watch.h"
#include "rules/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

/* A user has only about a hundred inotify instances. Further files rely on stat() and leases. */
#define MAX_WATCHES 8
#define MAX_DEPTH 8

struct sen_files {
    uint64_t signature; /* of the last listing */
    bool has_started;
    bool is_dirty;
    bool is_retrying; /* the files have not changed since a transient failure */
    struct sen_file_watch watches[MAX_WATCHES];
    char path[];
};

struct file_listing {
    sen_file_t *files;
    size_t file_count;
    size_t visited_count; /* includes directories */
    uint64_t signature;
    sen_error_t error;
};

static int is_listed(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[strlen(entry->d_name) - 1] != '~';
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int set_errno_error(struct file_listing *listing, const char *path)
{
    return sen_error_set(&listing->error, errno == ENOMEM ? SEN_ERROR_MEMORY : SEN_ERROR_IO,
                         "%s: %m", path);
}

static int add_file(struct file_listing *listing, const char *path, const struct stat *status)
{
    const size_t count = listing->file_count;

    listing->signature =
        sen_hash_file_status(status, XXH64(path, strlen(path), listing->signature));
    if ((count & (count - 1)) == 0) {
        sen_file_t *files = reallocarray(listing->files, 2 * count + 1, sizeof *files);
        if (!files)
            return set_errno_error(listing, path);
        listing->files = files;
    }
    char *path_copy = strdup(path);
    if (!path_copy)
        return set_errno_error(listing, path);
    listing->files[listing->file_count++] = (sen_file_t){ .path = path_copy };
    return 0;
}

static int list_files(struct file_listing *listing, const char *path, int depth)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return set_errno_error(listing, path);
    if (listing->visited_count++ > SEN_FILES_MAX || depth > MAX_DEPTH)
        return sen_error_set(&listing->error, SEN_ERROR_LIMIT,
                             "%s: more than %d files, or %d levels of directories", path,
                             SEN_FILES_MAX, MAX_DEPTH);
    if (!S_ISDIR(status.st_mode))
        return add_file(listing, path, &status);

    struct dirent **entries;
    const int entry_count = scandir(path, &entries, is_listed, compare_names);
    if (entry_count < 0)
        return set_errno_error(listing, path);
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    int result = 0;
    for (int i = 0; i < entry_count; i++) {
        char child_path[PATH_MAX + NAME_MAX + 2];
        (void)snprintf(child_path, sizeof child_path, "%s%s%s", path, separator,
                       entries[i]->d_name);
        result = result == 0 ? list_files(listing, child_path, depth + 1) : result;
        free(entries[i]);
    }
    free(entries);
    return result;
}

static void free_listing(struct file_listing *listing)
{
    for (size_t i = 0; i < listing->file_count; i++) {
        free((void *)listing->files[i].path);
        free((void *)listing->files[i].text);
    }
    free(listing->files);
}

/* Fills the zeroed `listing`, and returns whether anything has changed since the last one. */
static bool poll_changes(sen_files_t *files, struct file_listing *listing)
{
    if (list_files(listing, files->path, 0) != 0)
        listing->signature = XXH64(listing->error.message, strlen(listing->error.message), 0);
    bool has_changed = listing->signature != files->signature;
    files->signature = listing->signature;
    for (size_t i = 0; i < listing->file_count && i < MAX_WATCHES; i++)
        has_changed |= sen_file_watch_poll(&files->watches[i], listing->files[i].path);
    files->is_dirty |= has_changed;
    files->is_retrying &= !has_changed;
    return has_changed;
}

static bool has_writer(sen_files_t *files, const struct file_listing *listing)
{
    for (size_t i = 0; i < listing->file_count; i++)
        if (sen_file_watch_has_writer(i < MAX_WATCHES ? &files->watches[i] : &SEN_FILE_WATCH_INIT,
                                      listing->files[i].path))
            return true;
    return false;
}

static void read_files(struct file_listing *listing)
{
    size_t total_size = 0;
    for (size_t i = 0; i < listing->file_count && listing->error.code == SEN_OK; i++) {
        sen_file_t *file = &listing->files[i];
        file->text = sen_read_rule_file(file->path, &file->length, &listing->error);
        total_size += file->length;
        if (file->text && total_size > SEN_DOCUMENT_MAX)
            sen_error_set(&listing->error, SEN_ERROR_LIMIT, "%s: the files total over %zu MiB",
                          file->path, SEN_DOCUMENT_MAX >> 20);
    }
}

static int deliver_files(sen_files_t *files, struct file_listing *listing, sen_files_fn *callback,
                         void *user, sen_error_t *error)
{
    sen_error_t *failure = &listing->error;
    const bool was_retrying = files->is_retrying;
    const bool was_read = failure->code == SEN_OK;

    files->is_retrying = false;
    if (was_read && callback(user, listing->files, listing->file_count, failure) == 0)
        return 0;
    /* A shortage of memory or descriptors can end without any change to the files. */
    files->is_retrying =
        failure->code == SEN_ERROR_MEMORY || (!was_read && failure->code == SEN_ERROR_IO);
    if (was_retrying && files->is_retrying)
        return 0;
    if (error)
        *error = *failure;
    return -1;
}

int sen_files_poll(sen_files_t *files, sen_files_fn *take, void *user, sen_error_t *error)
{
    struct file_listing listing = { 0 };
    struct file_listing listing_after_read = { 0 };
    const bool is_first = !files->has_started;
    const bool has_changed = poll_changes(files, &listing);
    const bool needs_read = files->is_dirty || files->is_retrying;
    int status = 0;

    files->has_started = true;
    if (is_first || (needs_read && !has_changed && !has_writer(files, &listing))) {
        files->is_dirty = false;
        read_files(&listing);
        if (!poll_changes(files, &listing_after_read) || is_first)
            status = deliver_files(files, &listing, take, user, error);
    }
    free_listing(&listing_after_read);
    free_listing(&listing);
    return status;
}

sen_files_t *sen_files_new(const char *path, sen_error_t *error)
{
    const size_t path_size = strlen(path) + 1;
    sen_files_t *files = calloc(1, sizeof *files + path_size);
    if (!files) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    memcpy(files->path, path, path_size);
    for (size_t i = 0; i < MAX_WATCHES; i++)
        files->watches[i] = SEN_FILE_WATCH_INIT;
    return files;
}

void sen_files_free(sen_files_t *files)
{
    for (size_t i = 0; files && i < MAX_WATCHES; i++)
        sen_file_watch_close(&files->watches[i]);
    free(files);
}
