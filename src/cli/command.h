/* The interface of a sentinelctl command, and the option parsing and messages that they share. */
#ifndef SEN_CLI_COMMAND_H
#define SEN_CLI_COMMAND_H

#include <sentinel/sentinel.h>

#include <getopt.h>
#include <stdio.h>

enum sen_cli_status { SEN_CLI_OK, SEN_CLI_FAILED, SEN_CLI_USAGE_ERROR };

/* To add a command, define one of these in a new file and list it in main.c. */
struct sen_cli_command {
    const char *name;
    const char *summary;
    const char *arguments; /* follows the name in the usage line */
    const char *help;      /* --help prints it after the usage line */
    /* argv[0] is the command's name. Returns the exit status. */
    enum sen_cli_status (*run)(int argc, char **argv);
};

extern const struct sen_cli_command sen_check_command, sen_replay_command, sen_top_command,
    sen_rules_command;

/* As getopt_long, but an unknown option or a missing value exits with a usage error. */
int sen_cli_next_option(const struct sen_cli_command *command, int argc, char **argv,
                        const struct option *options);

/* Returns the kind called `name`, or exits with a usage error. */
sen_kind_t sen_cli_parse_kind(const struct sen_cli_command *command, const char *name);

/* Returns the names of all rule kinds, as "a, b or c", in a static buffer. */
const char *sen_cli_list_kinds(void);

/* Prints an error and the usage line of `command`, and exits with SEN_CLI_USAGE_ERROR. */
[[noreturn, gnu::format(printf, 2, 3)]] void
sen_cli_exit_with_usage(const struct sen_cli_command *command, const char *format, ...);

/* Returns `memory`, or exits with an error if it is NULL. */
[[gnu::returns_nonnull]] void *sen_cli_check_alloc(void *memory);

/* Prints a line to standard error, with control characters escaped. */
[[gnu::format(printf, 1, 2)]] void sen_cli_print_error(const char *format, ...);

/* Prints untrusted `text` with control characters escaped, so that a terminal ignores them. */
void sen_cli_print_escaped(FILE *stream, const char *text);

#endif
