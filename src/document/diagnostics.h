/* Reporting the errors and warnings of one load. */
#ifndef SEN_DOCUMENT_DIAGNOSTICS_H
#define SEN_DOCUMENT_DIAGNOSTICS_H

#include <sentinel/rules.h>

#include <stdarg.h>
#include <stdio.h>

/* The code that makes a problem a warning. */
#define SEN_WARNING SEN_OK

struct sen_diagnostics {
    sen_parse_options_t options;
    sen_error_t *first_error; /* may be NULL */
    size_t error_count;
    size_t warning_count;
    bool stopped; /* further problems are discarded, so parsing may end */
};

/* Declares the string `name`, formatted from `format` and the function's variable arguments. */
#define SEN_FORMAT_CAUSE(name, format)                                                             \
    char name[640];                                                                                \
    va_list args;                                                                                  \
    va_start(args);                                                                                \
    (void)vsnprintf(name, sizeof(name), format, args);                                             \
    va_end(args)

/* `options` and `first_error` may be NULL. */
struct sen_diagnostics sen_make_diagnostics(const sen_parse_options_t *options,
                                            sen_error_t *first_error);

/* Returns false if a problem with `code` would be discarded, and so need not be formatted. */
bool sen_is_problem_reported(const struct sen_diagnostics *diagnostics, sen_error_code_t code);

/* `line` may be 0 and `field` NULL. Every sen_report_* returns false, for its caller to return. */
bool sen_report_problem(struct sen_diagnostics *diagnostics, sen_error_code_t code, uint32_t line,
                        const char *field, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

bool sen_report_out_of_memory(struct sen_diagnostics *diagnostics);

#endif
