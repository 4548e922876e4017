/* Parsing options, and printing errors. */
#include "cli/command.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MESSAGE_SIZE 8192

int sen_cli_next_option(const struct sen_cli_command *command, int argc, char **argv,
                        const struct option *options)
{
    int option = getopt_long(argc, argv, ":", options, nullptr);

    if (option == ':')
        sen_cli_exit_with_usage(command, "%s needs a value", argv[optind - 1]);
    if (option == '?' && optopt && argv[optind - 1][1] != '-')
        sen_cli_exit_with_usage(command, "unknown option -%c", optopt);
    if (option == '?')
        sen_cli_exit_with_usage(command, "unknown option %s", argv[optind - 1]);
    return option;
}

const char *sen_cli_list_kinds(void)
{
    static char list[256];

    for (int kind = SEN_KIND_ANY + 1, length = 0; kind < SEN_KIND_COUNT; kind++) {
        const char *separator = length == 0 ? "" : kind + 1 < SEN_KIND_COUNT ? ", " : " or ";
        snprintf(list + length, sizeof list - (size_t)length, "%s%s", separator,
                 sen_kind_name((sen_kind_t)kind));
        length = (int)strlen(list);
    }
    return list;
}

sen_kind_t sen_cli_parse_kind(const struct sen_cli_command *command, const char *name)
{
    sen_kind_t kind = sen_kind_named(name);
    if (kind == SEN_KIND_ANY)
        sen_cli_exit_with_usage(command, "--kind must be %s, got \"%s\"", sen_cli_list_kinds(),
                                name);
    return kind;
}

void sen_cli_exit_with_usage(const struct sen_cli_command *command, const char *format, ...)
{
    char message[MAX_MESSAGE_SIZE];
    va_list args;

    va_start(args);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    sen_cli_print_error("sentinelctl %s: %s", command->name, message);
    fprintf(stderr, "Usage: sentinelctl %s %s\n", command->name, command->arguments);
    exit(SEN_CLI_USAGE_ERROR);
}

void *sen_cli_check_alloc(void *memory)
{
    if (!memory) {
        fputs("sentinelctl: out of memory\n", stderr);
        exit(SEN_CLI_FAILED);
    }
    return memory;
}

void sen_cli_print_error(const char *format, ...)
{
    char message[MAX_MESSAGE_SIZE];
    va_list args;

    va_start(args);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    /* If both streams go to one file, the error must follow the output that preceded it. */
    fflush(stdout);
    sen_cli_print_escaped(stderr, message);
    fputc('\n', stderr);
}

void sen_cli_print_escaped(FILE *stream, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (byte[0] == 0xc2 && byte[1] >= 0x80 && byte[1] <= 0x9f)
            fprintf(stream, "\\u%04x", *++byte);
        else if (*byte < ' ' || *byte == 0x7f)
            fprintf(stream, "\\x%02x", *byte);
        else
            fputc(*byte, stream);
    }
}
