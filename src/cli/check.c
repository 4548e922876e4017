/* sentinelctl check: validates rule files, and prints the parsed rules. */
#include "base/buffer.h"
#include "cli/line_reader.h"
#include "cli/rule_file.h"

#include <sentinel/names.h>

#define MAX_NAMES 1000000

struct check_state {
    sen_kind_t kind;
    bool json;
    char **names;
    size_t name_count;
    const char *path;   /* of the file that is being checked */
    bool has_unmatched; /* that file has a rule for a resource that is not in `names` */
};

static bool add_name(struct check_state *check, const char *name)
{
    if (check->name_count == MAX_NAMES)
        return false;
    check->names[check->name_count++] = sen_cli_check_alloc(strdup(name));
    return true;
}

static bool read_names(struct check_state *check, const char *path)
{
    struct sen_line_reader reader;
    size_t initial_count = check->name_count;

    if (!sen_lines_open(&reader, path))
        return false;
    while (sen_lines_read_next(&reader)) {
        if (reader.length > SEN_NAME_MAX)
            sen_lines_report_error(&reader, "the name is longer than %d bytes", SEN_NAME_MAX);
        else if (!add_name(check, reader.line))
            sen_lines_report_error(&reader, "there are more than %d names", MAX_NAMES);
    }
    if (check->name_count == initial_count && !reader.failed)
        sen_lines_report_error(&reader, "the file holds no resource names");
    sen_lines_close(&reader);
    return !reader.failed;
}

static void report_unmatched(void *user, const sen_rule_t *rule, const char *field,
                             const char *nearest)
{
    struct check_state *check = user;

    check->has_unmatched = true;
    sen_cli_print_error("%s: %s rule: %s: \"%s\" matches no resource of the program%s%s%s",
                        check->path, sen_kind_name(rule->kind), field,
                        strcmp(field, "resource") == 0 ? rule->resource : rule->ref_resource,
                        nearest ? "; did you mean \"" : "", nearest ? nearest : "",
                        nearest ? "\"?" : "");
}

static bool check_resource_names(struct check_state *check, const char *path,
                                 const sen_rules_t *rules)
{
    sen_error_t error;

    check->path = path;
    check->has_unmatched = false;
    if (sen_rules_check_names(rules, (const char *const *)check->names, check->name_count,
                              report_unmatched, check, &error) != 0) {
        sen_cli_print_error("%s: %s", path, error.message);
        return false;
    }
    return !check->has_unmatched;
}

static void print_counts(const char *path, const sen_rules_t *rules)
{
    size_t total = sen_rules_count(rules);
    const char *separator = " (";

    sen_cli_print_escaped(stdout, path);
    printf(": ok, %zu rule%s", total, total == 1 ? "" : "s");
    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        size_t count = 0;
        for (size_t i = 0; i < total; i++)
            count += sen_rules_array(rules)[i].kind == kind;
        if (count > 0) {
            printf("%s%zu %s", separator, count, sen_kind_name(kind));
            separator = ", ";
        }
    }
    puts(total > 0 ? ")" : "");
}

/* Prints the rules of all `lists` as one document. */
static bool print_document(sen_rules_t *const *lists, size_t list_count)
{
    struct sen_buffer array = { 0 };
    for (size_t i = 0; i < list_count; i++)
        sen_buffer_append(&array, sen_rules_array(lists[i]),
                          sen_rules_count(lists[i]) * sizeof(sen_rule_t));
    const size_t rule_count = array.size / sizeof(sen_rule_t);
    void *all_rules = sen_cli_check_alloc(sen_buffer_detach(&array));

    sen_error_t error;
    sen_rules_t *rules = sen_rules_new(all_rules, rule_count, &error);
    char *text = rules ? sen_rules_write(rules, SEN_KIND_ANY, SEN_JSON, &error) : nullptr;
    bool written = text != nullptr;

    if (written)
        fputs(text, stdout);
    else
        sen_cli_print_error("sentinelctl check: the files together: %s", error.message);
    free(text);
    sen_rules_free(rules);
    free(all_rules);
    return written;
}

static bool check_files(struct check_state *check, char *const *paths, size_t count)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
    sen_rules_t **lists = sen_cli_check_alloc(calloc(count, sizeof *lists));
    bool all_valid = true;

    for (size_t i = 0; i < count; i++) {
        lists[i] = sen_cli_read_rules(paths[i], check->kind, nullptr);
        if (!lists[i] ||
            (check->name_count > 0 && !check_resource_names(check, paths[i], lists[i])))
            all_valid = false;
        else if (!check->json)
            print_counts(paths[i], lists[i]);
    }
    if (all_valid && check->json)
        all_valid = print_document(lists, count);

    for (size_t i = 0; i < count; i++)
        sen_rules_free(lists[i]);
    free(lists);
    return all_valid;
}

static bool parse_options(struct check_state *check, int argc, char **argv)
{
    static const struct option options[] = {
        { "kind", required_argument, nullptr, 'k' },
        { "json", no_argument, nullptr, 'j' },
        { "resource", required_argument, nullptr, 'n' },
        { "resources", required_argument, nullptr, 'f' },
        { 0 },
    };
    const struct sen_cli_command *command = &sen_check_command;

    for (int option; (option = sen_cli_next_option(command, argc, argv, options)) != -1;) {
        check->json |= option == 'j';
        if (option == 'k')
            check->kind = sen_cli_parse_kind(command, optarg);
        if (option == 'n' && !add_name(check, optarg))
            sen_cli_exit_with_usage(command, "there are more than %d names", MAX_NAMES);
        if (option == 'f' && !read_names(check, optarg))
            return false;
    }
    if (optind == argc)
        sen_cli_exit_with_usage(command, "give at least one rule file");
    return true;
}

static enum sen_cli_status run_check(int argc, char **argv)
{
    /* Untouched pages of this array use no memory. */
    static char *names[MAX_NAMES];
    struct check_state check = { .names = names };
    bool valid = parse_options(&check, argc, argv) &&
                 check_files(&check, argv + optind, (size_t)(argc - optind));

    for (size_t i = 0; i < check.name_count; i++)
        free(names[i]);
    return valid ? SEN_CLI_OK : SEN_CLI_FAILED;
}

const struct sen_cli_command sen_check_command = {
    .name = "check",
    .summary = "Validate rule files",
    .arguments = "[--kind KIND] [--json] [--resources FILE] [--resource NAME]... FILE...",
    .help = "Lists every error in the JSON or YAML rule files, and exits with 1 if there is one.\n"
            "A file may be - for standard input.\n"
            "\n"
            "  --kind KIND       The files hold only rules of this kind\n"
            "  --json            Print the parsed rules as one document, with the defaults\n"
            "  --resources FILE  The program's resource names, one a line. A rule for any other\n"
            "                    resource is an error, which suggests the nearest name\n"
            "  --resource NAME   One more such name\n",
    .run = run_check,
};
