/* Reading a text file by lines. Byte-order marks, CRLF and blank lines are accepted. */
#ifndef SEN_CLI_LINE_READER_H
#define SEN_CLI_LINE_READER_H

#include <stdint.h>
#include <stdio.h>

struct sen_line_reader {
    const char *name;
    FILE *stream;
    char *buffer;
    bool failed; /* an error has been printed */

    const char *line; /* the current line: trimmed, NUL-terminated, and inside `buffer` */
    size_t length;
    uint64_t line_number; /* from 1 */
};

/* A `path` of "-" is standard input. On failure it prints an error, and needs no closing. */
bool sen_lines_open(struct sen_line_reader *reader, const char *path);
void sen_lines_close(struct sen_line_reader *reader);

/* Advances to the next line that is not blank. Returns false at the end or if `failed` is set. */
bool sen_lines_read_next(struct sen_line_reader *reader);

/* Prints an error for the current line, sets `failed` and returns false. */
[[gnu::format(printf, 2, 3)]] bool sen_lines_report_error(struct sen_line_reader *reader,
                                                          const char *format, ...);

#endif
