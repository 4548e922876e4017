/* Naming, appending to and rotating the files of the logs. */
#include "admin/logs/log_files.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_FILE_SIZE ((uint64_t)50 << 20)
#define DEFAULT_FILE_COUNT 6
#define BLOCK_LOG "sentinel-block.log"
#define BLOCK_NAME_SIZE 40
#define INDEX_SUFFIX ".idx"
#define DATE_LENGTH 10 /* of yyyy-MM-dd */

/* Writes all of `bytes` or none, so a full disk leaves no partial line. Returns their offset. */
static off_t append_to_file(int dir_fd, const char *name, const void *bytes, size_t size)
{
    int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0640);
    if (fd < 0)
        return -1;

    off_t offset = lseek(fd, 0, SEEK_END);
    ssize_t written = write(fd, bytes, size);
    if (written != (ssize_t)size) {
        if (written > 0 && ftruncate(fd, offset) == 0)
            errno = ENOSPC;
        offset = -1;
    }
    int error_number = errno;
    close(fd);
    errno = error_number;
    return offset;
}

static bool is_full(const struct sen_log_files *files, int dir_fd, const char *name)
{
    struct stat status;
    return fstatat(dir_fd, name, &status, 0) == 0 &&
           (uint64_t)status.st_size >= files->max_file_size;
}

static bool is_metric_file(const struct sen_log_files *files, const char *name)
{
    size_t length = strlen(files->prefix);
    return strncmp(name, files->prefix, length) == 0 && strlen(name + length) >= DATE_LENGTH &&
           strspn(name + length, "0123456789-.") == strlen(name + length);
}

static bool has_date(const struct sen_log_files *files, const char *date, const char *name)
{
    return *name && strncmp(name + strlen(files->prefix), date, DATE_LENGTH) == 0;
}

/* `newest` is the last file of `date`, or NULL. Selects it, or the next one if it is full. */
static void select_metric_file(struct sen_log_files *files, int dir_fd, const char *date,
                               const char *newest)
{
    char number[24] = "";

    if (newest) {
        const char *suffix = newest + strlen(files->prefix) + DATE_LENGTH;
        unsigned long next =
            (*suffix ? strtoul(suffix + 1, nullptr, 10) : 0) + is_full(files, dir_fd, newest);
        if (next > 0)
            (void)snprintf(number, sizeof number, ".%lu", next);
    }
    (void)snprintf(files->metric_file, sizeof files->metric_file, "%s%.*s%s", files->prefix,
                   DATE_LENGTH, date, number);
}

static void remove_metric_file(int dir_fd, const char *name)
{
    char index[NAME_MAX + sizeof INDEX_SUFFIX];

    (void)snprintf(index, sizeof index, "%s" INDEX_SUFFIX, name);
    unlinkat(dir_fd, name, 0);
    unlinkat(dir_fd, index, 0);
}

static int rotate_metric_files(struct sen_log_files *files, int dir_fd, const char *date)
{
    struct dirent **entries;
    int count = scandir(files->directory, &entries, nullptr, versionsort);
    if (count < 0)
        return -1;

    const char *newest = nullptr;
    for (int i = 0; i < count; i++) {
        if (is_metric_file(files, entries[i]->d_name) && has_date(files, date, entries[i]->d_name))
            newest = entries[i]->d_name;
    }
    select_metric_file(files, dir_fd, date, newest);

    uint32_t file_count = 1;
    for (int i = count - 1; i >= 0; i--) {
        const char *name = entries[i]->d_name;
        if (is_metric_file(files, name) && strcmp(name, files->metric_file) != 0 &&
            ++file_count > files->max_file_count)
            remove_metric_file(dir_fd, name);
        free(entries[i]);
    }
    free((void *)entries);
    return 0;
}

static int write_metric_lines(struct sen_log_files *files, int dir_fd,
                              const struct sen_log_batch *batch)
{
    if (batch->metric_lines.size == 0)
        return 0;
    if ((!has_date(files, batch->date, files->metric_file) ||
         is_full(files, dir_fd, files->metric_file)) &&
        rotate_metric_files(files, dir_fd, batch->date) != 0)
        return -1;

    off_t offset = append_to_file(dir_fd, files->metric_file, batch->metric_lines.data,
                                  batch->metric_lines.size);
    if (offset < 0)
        return -1;

    char index[NAME_MAX + 1];
    uint64_t entry[] = { htobe64((uint64_t)batch->second), htobe64((uint64_t)offset) };
    (void)snprintf(index, sizeof index, "%s" INDEX_SUFFIX, files->metric_file);
    return append_to_file(dir_fd, index, entry, sizeof entry) < 0 ? -1 : 0;
}

static const char *format_block_name(char name[BLOCK_NAME_SIZE], uint32_t number)
{
    (void)snprintf(name, BLOCK_NAME_SIZE, number > 0 ? BLOCK_LOG ".%" PRIu32 : BLOCK_LOG, number);
    return name;
}

/* Increments the suffixes up to the first unused one. The oldest file may be overwritten. */
static void rotate_block_files(const struct sen_log_files *files, int dir_fd)
{
    char from[BLOCK_NAME_SIZE];
    char to[BLOCK_NAME_SIZE];
    uint32_t number = 0;

    while (number + 1 < files->max_file_count &&
           faccessat(dir_fd, format_block_name(to, number), F_OK, 0) == 0)
        number++;
    for (; number > 0; number--)
        (void)renameat(dir_fd, format_block_name(from, number - 1), dir_fd,
                       format_block_name(to, number));
    unlinkat(dir_fd, BLOCK_LOG, 0);
}

static int write_block_lines(const struct sen_log_files *files, int dir_fd,
                             const struct sen_buffer *lines)
{
    if (lines->size == 0)
        return 0;
    if (is_full(files, dir_fd, BLOCK_LOG))
        rotate_block_files(files, dir_fd);
    return append_to_file(dir_fd, BLOCK_LOG, lines->data, lines->size) < 0 ? -1 : 0;
}

int sen_log_files_write(struct sen_log_files *files, const struct sen_log_batch *batch)
{
    if (batch->metric_lines.failed || batch->block_lines.failed)
        return ENOMEM;
    int dir_fd = open(files->directory, O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return errno;

    int error_number = write_metric_lines(files, dir_fd, batch) != 0 ? errno : 0;
    if (write_block_lines(files, dir_fd, &batch->block_lines) != 0)
        error_number = errno;
    close(dir_fd);
    return error_number;
}

/* Returns the absolute path, which a later chdir does not affect, or NULL with errno set. */
static char *create_directory(const char *path)
{
    char *parent = strdup(path);
    if (!parent)
        return nullptr;
    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0750);
        *slash = '/';
    }
    free(parent);

    if (mkdir(path, 0750) != 0 && errno != EEXIST)
        return nullptr;
    int dir_fd = open(path, O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return nullptr;
    close(dir_fd);
    return access(path, W_OK) == 0 ? realpath(path, nullptr) : nullptr;
}

int sen_log_files_open(struct sen_log_files *files, const char *app,
                       const sen_admin_config_t *config, sen_error_t *error)
{
    char name[SEN_LOG_APP_NAME_SIZE];

    *files = (struct sen_log_files){
        .max_file_size = config->log_file_size ? config->log_file_size : DEFAULT_FILE_SIZE,
        .max_file_count = config->log_files ? config->log_files : DEFAULT_FILE_COUNT,
    };
    (void)snprintf(name, sizeof name, "%s", app);
    for (char *c = name; (c = strpbrk(c, "./")); c++)
        *c = '-';
    (void)snprintf(files->prefix, sizeof files->prefix, "%s-metrics.log.", name);
    files->directory = create_directory(config->log_dir);
    if (!files->directory)
        return sen_error_set(error, SEN_ERROR_IO, "log_dir: %s: %m", config->log_dir);
    return 0;
}
