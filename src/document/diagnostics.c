/* Formatting problems as "rules.yaml:12: cause", and passing them to the caller's callback. */
#include "document/diagnostics.h"

enum { MAX_ERRORS = 10000, MAX_WARNINGS = 1000 };

struct sen_diagnostics sen_make_diagnostics(const sen_parse_options_t *options,
                                            sen_error_t *first_error)
{
    return (struct sen_diagnostics){ .options = options ? *options : (sen_parse_options_t){ 0 },
                                     .first_error = first_error };
}

/* Messages quote truncated untrusted input and go into logs and JSON, so control characters and
 * incomplete UTF-8 sequences are replaced with '?'. */
static void sanitize_text(char *text)
{
    for (unsigned char *byte = (unsigned char *)text; *byte; byte++) {
        const size_t expected = (size_t)(*byte >= 0xC2) + (*byte >= 0xE0) + (*byte >= 0xF0);
        size_t continuation_count = 0;
        while (continuation_count < expected && (byte[continuation_count + 1] & 0xC0) == 0x80)
            continuation_count++;
        if (*byte < ' ' || continuation_count < expected || (*byte >= 0x7F && !expected) ||
            *byte > 0xF4)
            *byte = '?';
        else
            byte += continuation_count;
    }
}

bool sen_is_problem_reported(const struct sen_diagnostics *diagnostics, sen_error_code_t code)
{
    if (code == SEN_WARNING &&
        (!diagnostics->options.report || diagnostics->warning_count >= MAX_WARNINGS))
        return false;
    return !diagnostics->stopped;
}

bool sen_report_problem(struct sen_diagnostics *diagnostics, sen_error_code_t code, uint32_t line,
                        const char *field, const char *format, ...)
{
    if (!sen_is_problem_reported(diagnostics, code))
        return false;
    SEN_FORMAT_CAUSE(cause, format);

    const sen_parse_options_t *options = &diagnostics->options;
    char location[320] = "";
    if (options->name && line)
        (void)snprintf(location, sizeof location, "%.300s:%u: ", options->name, line);
    else if (options->name)
        (void)snprintf(location, sizeof location, "%.300s: ", options->name);
    else if (line)
        (void)snprintf(location, sizeof location, "line %u: ", line);

    const bool is_warning = code == SEN_WARNING;
    diagnostics->warning_count += is_warning;
    diagnostics->error_count += !is_warning;
    const bool is_last = diagnostics->error_count == MAX_ERRORS;
    sen_error_t problem;
    sen_error_set(&problem, is_warning ? SEN_ERROR_INVALID : code, "%s%s%s", location, cause,
                  is_last ? "; stopping after so many errors" : "");
    problem.line = line;
    (void)snprintf(problem.field, sizeof problem.field, "%s", field ? field : "");
    sanitize_text(problem.message);
    sanitize_text(problem.field);

    if (!is_warning && diagnostics->error_count == 1 && diagnostics->first_error)
        *diagnostics->first_error = problem;
    if (options->report)
        options->report(options->report_user, &problem, is_warning);
    diagnostics->stopped = is_last || !options->report || code == SEN_ERROR_MEMORY;
    return false;
}

bool sen_report_out_of_memory(struct sen_diagnostics *diagnostics)
{
    return sen_report_problem(diagnostics, SEN_ERROR_MEMORY, 0, nullptr, "out of memory");
}
