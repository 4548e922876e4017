/* The files of the two logs. Each write reopens them, so a file that was moved is recreated. */
#ifndef SEN_ADMIN_LOGS_LOG_FILES_H
#define SEN_ADMIN_LOGS_LOG_FILES_H

#include "base/buffer.h"

#include <sentinel/admin.h>

#include <limits.h>

#define SEN_LOG_APP_NAME_SIZE 160 /* leaves space for the rest of a file name */

struct sen_log_files {
    char *directory; /* absolute; NULL until opened. The owner frees it */
    uint64_t max_file_size;
    uint32_t max_file_count;
    char prefix[SEN_LOG_APP_NAME_SIZE + 16]; /* "<app>-metrics.log." */
    char metric_file[NAME_MAX - 4];          /* the current one; empty before the first write */
};

/* The lines of one second. */
struct sen_log_batch {
    int64_t second;
    char date[32];
    struct sen_buffer metric_lines;
    struct sen_buffer block_lines;
};

/* Creates config->log_dir if it is missing. Fails if it is not a writable directory. */
int sen_log_files_open(struct sen_log_files *files, const char *app,
                       const sen_admin_config_t *config, sen_error_t *error);

/* Returns 0 or an errno value. */
int sen_log_files_write(struct sen_log_files *files, const struct sen_log_batch *batch);

#endif
