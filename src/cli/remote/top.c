/* sentinelctl top: the busiest resources of a running service, redrawn each second. */
#include "cli/remote/client.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define NON_ROW_LINE_COUNT 4
#define CLEAR_SCREEN "\033[H\033[2J"
#define DISABLE_WRAP "\033[?7l"
#define ENABLE_WRAP "\033[?7h"

struct top_options {
    struct sen_rest_client client;
    const char *sort;
    const char *search;
    bool is_live;
};

/* Returns object[window][key], or object[key] if `window` is NULL. */
static double get_metric(const json_t *object, const char *window, const char *key)
{
    return json_number_value(
        json_object_get(window ? json_object_get(object, window) : object, key));
}

static void print_member(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    sen_cli_print_escaped(stdout, text ? text : "");
}

static void print_table(const json_t *status, const json_t *resources)
{
    print_member(status, "app");
    printf(": resources %.0f, rules %.0f, open breakers %.0f, failing sources %.0f%s\n\n",
           get_metric(status, nullptr, "resources"), get_metric(status, nullptr, "rules"),
           get_metric(status, nullptr, "openBreakers"),
           get_metric(status, nullptr, "failingSources"),
           json_is_true(json_object_get(status, "enabled")) ? "" : "; RULES ARE NOT ENFORCED");
    printf("%8s %8s %7s %8s %6s %9s %9s  %s\n", "PASS/S", "BLOCK/S", "ERR/S", "RT MS", "FLIGHT",
           "PASS/MIN", "BLOCK/MIN", "RESOURCE");
    for (size_t i = 0; i < json_array_size(resources); i++) {
        const json_t *row = json_array_get(resources, i);
        printf("%8.0f %8.0f %7.0f %8.1f %6.0f %9.0f %9.0f  ", get_metric(row, "second", "passes"),
               get_metric(row, "second", "blocks"), get_metric(row, "second", "errors"),
               get_metric(row, "second", "responseMs"), get_metric(row, nullptr, "inFlight"),
               get_metric(row, "minute", "passes"), get_metric(row, "minute", "blocks"));
        print_member(row, "name");
        putchar('\n');
    }
}

/* Each frame restores the terminal's modes, so Ctrl-C needs no handler. */
static bool draw_frame(const struct top_options *top)
{
    struct winsize terminal_size = { 0 };
    char limit[24] = "";
    if (top->is_live && ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal_size) == 0 &&
        terminal_size.ws_row > NON_ROW_LINE_COUNT)
        snprintf(limit, sizeof limit, "%d", terminal_size.ws_row - NON_ROW_LINE_COUNT);
    const struct sen_rest_request status_request = { "GET", .path = "status" };
    const struct sen_rest_request resources_request = { "GET", "resources",
                                                        .query = { { "sort", top->sort },
                                                                   { "search", top->search },
                                                                   { "limit",
                                                                     *limit ? limit : nullptr } } };
    json_t *status = sen_rest_send_request(&top->client, &status_request);
    json_t *response = status ? sen_rest_send_request(&top->client, &resources_request) : nullptr;
    bool drawn = response != nullptr;

    if (drawn) {
        fputs(top->is_live ? CLEAR_SCREEN DISABLE_WRAP : "", stdout);
        print_table(status, json_object_get(response, "resources"));
        fputs(top->is_live ? ENABLE_WRAP : "", stdout);
        fflush(stdout);
    }
    json_decref(status);
    json_decref(response);
    return drawn;
}

static enum sen_cli_status run_top(int argc, char **argv)
{
    static const struct option options[] = { { "sort", required_argument, nullptr, 's' },
                                             { "search", required_argument, nullptr, 'f' },
                                             { "once", no_argument, nullptr, '1' },
                                             SEN_REST_OPTIONS,
                                             { 0 } };
    struct top_options top = { .sort = "calls", .is_live = isatty(STDOUT_FILENO) };

    for (int option; (option = sen_rest_next_option(&top.client, &sen_top_command, argc, argv,
                                                    options)) != -1;) {
        if (option == '1')
            top.is_live = false;
        else
            *(option == 's' ? &top.sort : &top.search) = optarg;
    }
    if (optind < argc)
        sen_cli_exit_with_usage(&sen_top_command, "unexpected \"%s\"; an address goes after --url",
                                argv[optind]);

    setvbuf(stdout, nullptr, _IOFBF, 0);
    if (!draw_frame(&top))
        return SEN_CLI_FAILED;
    /* Later failures are not fatal, so that the display resumes when a service restarts. */
    while (top.is_live && !ferror(stdout)) {
        sleep(1);
        draw_frame(&top);
    }
    return SEN_CLI_OK;
}

const struct sen_cli_command sen_top_command = {
    .name = "top",
    .summary = "Watch the traffic of a running service",
    .arguments = "[--sort KEY] [--search TEXT] [--once] [--url URL] [--token TOKEN]",
    .help =
        "Shows the busiest resources, and redraws them each second until Ctrl-C.\n\n"
        "  --sort KEY     calls (the default), passes, blocks, errors, response, inFlight or name\n"
        "  --search TEXT  Only the resources whose names contain TEXT\n"
        "  --once         Print all rows once, as when the output is not a "
        "terminal\n" SEN_REST_HELP,
    .run = run_top,
};
