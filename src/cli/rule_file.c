/* Reading a rule file that is named on the command line. */
#include "cli/rule_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void print_diagnostic(void *error_printed, const sen_error_t *diagnostic, bool is_warning)
{
    sen_cli_print_error("%s%s", is_warning ? "warning: " : "", diagnostic->message);
    *(bool *)error_printed |= !is_warning;
}

/* Reads one byte past the limit, so that the parser detects a file that is too large. */
static bool read_file(const char *path, const char *name, char *text, size_t *length)
{
    const bool is_named = strcmp(path, "-") != 0;
    FILE *file = is_named ? fopen(path, "re") : stdin;

    *length = file ? fread(text, 1, SEN_DOCUMENT_MAX + 1, file) : 0;
    bool succeeded = file && !ferror(file);
    if (!succeeded)
        sen_cli_print_error("%s: cannot be read: %s", name, strerror(errno));
    if (file && is_named)
        fclose(file);
    return succeeded;
}

sen_rules_t *sen_cli_read_rules(const char *path, sen_kind_t kind, sen_items_t **items)
{
    bool error_printed = false;
    sen_parse_options_t options = { .name = strcmp(path, "-") == 0 ? "stdin" : path,
                                    .kind = kind,
                                    .report = print_diagnostic,
                                    .report_user = &error_printed };
    char *text = sen_cli_check_alloc(malloc(SEN_DOCUMENT_MAX + 1));
    sen_rules_t *rules = nullptr;
    sen_error_t error;
    size_t length;

    if (read_file(path, options.name, text, &length)) {
        sen_format_t format = sen_format_of(path, text, length);
        rules = sen_rules_parse(text, length, format, &options, &error);
        if (!rules && !error_printed)
            sen_cli_print_error("%s", error.message);
        if (rules && items)
            *items = sen_cli_check_alloc(sen_items_parse(text, length, format, nullptr, nullptr));
    }
    free(text);
    return rules;
}
