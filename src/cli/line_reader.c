/* Reading and trimming lines, and reporting errors with their line number. */
#include "cli/line_reader.h"

#include "cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A line of a trace may hold a whole rule document. Untouched pages of the buffer use no memory. */
#define MAX_LINE_MIB 16
#define BUFFER_SIZE ((MAX_LINE_MIB << 20) + 2)

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool sen_lines_open(struct sen_line_reader *reader, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;

    *reader = (struct sen_line_reader){ .name = is_stdin ? "stdin" : path,
                                        .stream = is_stdin ? stdin : fopen(path, "re") };
    if (!reader->stream) {
        sen_cli_print_error("%s: cannot open: %s", path, strerror(errno));
        return false;
    }
    reader->buffer = sen_cli_check_alloc(malloc(BUFFER_SIZE));
    return true;
}

void sen_lines_close(struct sen_line_reader *reader)
{
    if (reader->stream != stdin)
        fclose(reader->stream);
    free(reader->buffer);
}

static bool read_line(struct sen_line_reader *reader)
{
    reader->line_number++;
    if (!fgets(reader->buffer, BUFFER_SIZE, reader->stream))
        return ferror(reader->stream) &&
               sen_lines_report_error(reader, "cannot read: %s", strerror(errno));

    reader->length = strlen(reader->buffer);
    if (reader->length > 0 && (reader->buffer[reader->length - 1] == '\n' || feof(reader->stream)))
        return true;
    if (reader->length == BUFFER_SIZE - 1)
        return sen_lines_report_error(reader, "the line is longer than %d MiB", MAX_LINE_MIB);
    return sen_lines_report_error(reader, "the line holds a NUL byte; the file must be UTF-8 text");
}

bool sen_lines_read_next(struct sen_line_reader *reader)
{
    while (!reader->failed && read_line(reader)) {
        char *start = reader->buffer;
        char *end = start + reader->length;

        /* Concatenated files may have a byte-order mark on any line. */
        if (strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            start += strlen(BYTE_ORDER_MARK);
        while (start < end && isspace((unsigned char)*start))
            start++;
        while (start < end && isspace((unsigned char)end[-1]))
            end--;
        if (memchr(start, '\r', (size_t)(end - start))) {
            sen_lines_report_error(reader, "lines end in CR alone; save the file with LF or CRLF");
        } else if (start < end) {
            *end = '\0';
            reader->length = (size_t)(end - start);
            reader->line = start;
            return true;
        }
    }
    return false;
}

bool sen_lines_report_error(struct sen_line_reader *reader, const char *format, ...)
{
    char message[2048];
    va_list args;

    va_start(args);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    sen_cli_print_error("%s:%" PRIu64 ": %s", reader->name, reader->line_number, message);
    reader->failed = true;
    return false;
}
