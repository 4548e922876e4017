/* The benchmark's command line. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int print_usage(void)
{
    fprintf(stderr,
            "usage: bench                   time every scenario on 1 and 2 threads\n"
            "       bench SCENARIO THREADS  time one, on 1 to %d threads\n"
            "       bench memory            measure the heap per resource and per thread\n"
            "       bench load              time rule loads, and the calls made during them\n"
            "scenarios:",
            MAX_THREADS);
    for (size_t i = 0; i < scenario_count; i++)
        fprintf(stderr, " %s", scenarios[i].name);
    fprintf(stderr, "\n");
    return 2;
}

static int run_scenario(const char *name, const char *thread_count_text)
{
    const struct scenario *scenario = find_scenario(name);
    char *end;
    unsigned long thread_count = strtoul(thread_count_text, &end, 10);

    if (!scenario || *end || thread_count < 1 || thread_count > MAX_THREADS)
        return print_usage();
    report_scenario(scenario, (unsigned)thread_count);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return run_scenario(argv[1], argv[2]);
    if (argc == 1)
        report_all_scenarios();
    else if (argc == 2 && strcmp(argv[1], "memory") == 0)
        report_memory();
    else if (argc == 2 && strcmp(argv[1], "load") == 0)
        report_load();
    else
        return print_usage();
    return 0;
}
