/*
 * The process's memory, descriptors and threads. Requests and reloads make each fluctuate, so the
 * test compares the minimum of each tenth of the run, which only a leak raises.
 */
#include "soak.h"

#include "support/heap.h"

#include <limits.h>

#define INTERVAL_COUNT 10
#define KB 1000

/* The console's history fills for five minutes, though slowly after its first minute or so. */
#define HISTORY_S 300
#define HISTORY_KB_PER_S 20

static long read_heap_kb(void)
{
    return (long)(get_heap_bytes() / KB);
}

static long read_status_kb(const char *field)
{
    char text[4096] = "";
    FILE *file = fopen("/proc/self/status", "re");

    assert_true(file && fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    const char *line = strstr(text, field);
    return line ? strtol(line + strlen(field), nullptr, 10) * 1024 / KB : -1;
}

/* Includes free space in the heap, the stacks, and all other writable mappings. */
static long read_mapped_kb(void)
{
    return read_status_kb("VmData:");
}

/* Printed but not checked: it keeps rising as preallocated tables are first touched. */
static long read_resident_kb(void)
{
    return read_status_kb("VmRSS:");
}

static long count_descriptors(void)
{
    return count_directory_entries("/proc/self/fd");
}

static long count_threads(void)
{
    return count_directory_entries("/proc/self/task");
}

static struct metric {
    const char *name;
    long (*read)(void);
    long max_growth;
    bool includes_history;
    long minima[INTERVAL_COUNT];
} metrics[] = {
    { "heap kB", read_heap_kb, 300, .includes_history = true },
    { "mapped kB", read_mapped_kb, 4000, .includes_history = true },
    { "resident kB", read_resident_kb, .max_growth = LONG_MAX },
    { "descriptors", count_descriptors, .max_growth = 0 },
    { "threads", count_threads, .max_growth = 0 },
};

void sample_resource_usage(unsigned tick, unsigned tick_count)
{
    for (struct metric *metric = metrics; metric < metrics + LENGTH(metrics); metric++) {
        long *minimum = &metric->minima[(uint64_t)tick * INTERVAL_COUNT / tick_count];
        const long value = metric->read();
        *minimum = *minimum && *minimum < value ? *minimum : value;
    }
}

void check_resource_usage(unsigned tick_count)
{
    const long seconds = tick_count / TICKS_PER_SECOND;
    const long filling_s = (seconds < HISTORY_S ? seconds : HISTORY_S) - seconds / 2;
    const long history_kb = filling_s > 0 ? filling_s * HISTORY_KB_PER_S : 0;
    unsigned failure_count = 0;

    for (const struct metric *metric = metrics; metric < metrics + LENGTH(metrics); metric++) {
        const long growth = metric->minima[INTERVAL_COUNT - 1] - metric->minima[INTERVAL_COUNT / 2];
        const bool grew = growth > metric->max_growth + (metric->includes_history ? history_kb : 0);

        print_message("%-12s", metric->name);
        for (size_t interval = 0; interval < INTERVAL_COUNT; interval++)
            print_message(" %6ld", metric->minima[interval]);
        print_message("%s\n", grew ? "  GREW" : "");
        failure_count += grew;
    }
    assert_int_equal(failure_count, 0);
}
