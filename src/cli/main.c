/* sentinelctl: selects the command, and handles --help and --version. */
#include "cli/command.h"

#include <errno.h>
#include <string.h>

static const struct sen_cli_command *const commands[] = {
    &sen_check_command, &sen_replay_command, &sen_top_command, &sen_rules_command, nullptr,
};

static void print_overview(FILE *stream)
{
    fputs("Usage: sentinelctl COMMAND [ARGUMENT...]\n\nCommands:\n", stream);
    for (const struct sen_cli_command *const *command = commands; *command; command++)
        fprintf(stream, "  %-10s  %s\n", (*command)->name, (*command)->summary);
    fputs("\nOptions:\n"
          "  -h, --help  Show this help or, after a command, that command's\n"
          "  --version   Show the version\n",
          stream);
}

static const struct sen_cli_command *find_command(const char *name)
{
    const struct sen_cli_command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

/* Returns whether `option` or `short_option` appears anywhere before "--". */
static bool has_option(char **argv, const char *option, const char *short_option)
{
    while (*++argv && strcmp(*argv, "--") != 0) {
        if (strcmp(*argv, option) == 0 || strcmp(*argv, short_option) == 0)
            return true;
    }
    return false;
}

static enum sen_cli_status dispatch_command(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return SEN_CLI_USAGE_ERROR;
    }
    if (has_option(argv, "--version", "-V")) {
        printf("sentinelctl %s\n", sen_version());
        return SEN_CLI_OK;
    }

    bool is_help_command = strcmp(argv[1], "help") == 0;
    bool needs_help = is_help_command || has_option(argv, "--help", "-h");
    const struct sen_cli_command *command = find_command(argv[is_help_command && argc > 2 ? 2 : 1]);

    if (needs_help && command) {
        printf("Usage: sentinelctl %s %s\n\n%s", command->name, command->arguments, command->help);
        if (strstr(command->arguments, "--kind"))
            printf("\nKIND is %s.\n", sen_cli_list_kinds());
        return SEN_CLI_OK;
    }
    if (command)
        return command->run(argc - 1, argv + 1);
    if (!needs_help)
        sen_cli_print_error("sentinelctl: unknown command \"%s\"", argv[1]);
    print_overview(needs_help ? stdout : stderr);
    return needs_help ? SEN_CLI_OK : SEN_CLI_USAGE_ERROR;
}

int main(int argc, char **argv)
{
    setvbuf(stderr, nullptr, _IOLBF, 0);
    enum sen_cli_status status = dispatch_command(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        sen_cli_print_error("sentinelctl: cannot write the output: %s", strerror(errno));
        return SEN_CLI_FAILED;
    }
    return (int)status;
}
