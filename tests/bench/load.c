/* The time to load many JSON rules, and the latency of calls made during the load. */
#include "bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { ROUND_COUNT = 5 };

struct caller {
    sen_engine_t *engine;
    struct name *name;
    pthread_t thread;
    atomic_bool started;
    atomic_bool stop;
    double worst_us;
    long sleep_count; /* voluntary context switches, which do not depend on the machine's load */
};

static long count_voluntary_switches(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void *run_caller(void *argument)
{
    struct caller *caller = argument;
    uint64_t worst_ns = 0;

    /* The first calls of a name or a thread may take locks, so they are not measured. */
    for (int i = 0; i < 100000; i++)
        call_name(caller->engine, caller->name);
    long initial_sleep_count = count_voluntary_switches();
    caller->started = true;
    for (uint64_t before_ns = read_clock_ns(); !caller->stop;) {
        if (!call_name(caller->engine, caller->name))
            errx(1, "a call was blocked during a load");
        uint64_t after_ns = read_clock_ns();
        if (after_ns - before_ns > worst_ns)
            worst_ns = after_ns - before_ns;
        before_ns = after_ns;
    }
    caller->worst_us = (double)worst_ns / 1e3;
    caller->sleep_count = count_voluntary_switches() - initial_sleep_count;
    return nullptr;
}

static char *create_document(size_t rule_count, int limit)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        err(1, "document");
    for (size_t i = 0; i < rule_count; i++)
        fprintf(out, "%c{\"resource\": \"res-%zu\", \"grade\": 1, \"count\": %d}\n",
                i == 0 ? '[' : ',', i, limit);
    if (fputs("]", out) < 0 || fclose(out) != 0)
        err(1, "document");
    return text;
}

struct results {
    double load_ms[ROUND_COUNT];
    double worst_us[ROUND_COUNT];
    long sleep_count;
};

/* Loads `document` into `loaded_engine` while another thread calls `called_engine`. */
static void load_during_calls(sen_engine_t *loaded_engine, sen_engine_t *called_engine,
                              const char *document, struct results *results, size_t round)
{
    struct caller caller = { .engine = called_engine, .name = create_names("res-", 1) };
    size_t length = strlen(document);
    sen_error_t error;

    caller.thread = start_bench_thread(run_caller, &caller);
    while (!caller.started)
        sleep_for_ms(1);
    uint64_t start_ns = read_clock_ns();
    if (sen_rules_load_text(loaded_engine, document, length, SEN_JSON, &error) != 0)
        errx(1, "%s", error.message);
    results->load_ms[round] = (double)(read_clock_ns() - start_ns) / 1e6;
    caller.stop = true;
    pthread_join(caller.thread, nullptr);
    results->worst_us[round] = caller.worst_us;
    results->sleep_count += caller.sleep_count;
    free(caller.name);
}

static void print_results(size_t rule_count, const char *label, struct results *results)
{
    double median_us = compute_median(results->worst_us, ROUND_COUNT);

    printf("%6zu rules, %-15s %8.1f ms %9.0f us %9.0f us %8ld\n", rule_count, label,
           compute_median(results->load_ms, ROUND_COUNT), median_us,
           results->worst_us[ROUND_COUNT - 1], results->sleep_count);
}

static void report_rules(size_t rule_count)
{
    char *document = create_document(rule_count, 1000000000);
    char *changed_document = create_document(rule_count, 2000000000);
    struct results first_load = { 0 };
    struct results reload = { 0 };
    struct results other_engine_load = { 0 };

    for (size_t round = 0; round < ROUND_COUNT; round++) {
        sen_engine_t *engine = create_default_engine();
        sen_engine_t *other_engine = create_default_engine();

        load_during_calls(engine, engine, document, &first_load, round);
        load_during_calls(engine, engine, changed_document, &reload, round);
        /* The two engines share nothing, so this measures the machine's noise. */
        load_during_calls(other_engine, engine, document, &other_engine_load, round);
        sen_engine_free(other_engine);
        sen_engine_free(engine);
    }
    print_results(rule_count, "first load", &first_load);
    print_results(rule_count, "all changed", &reload);
    print_results(rule_count, "another engine", &other_engine_load);
    free(changed_document);
    free(document);
}

void report_load(void)
{
    printf("%d loads from JSON each, and the worst call that another thread made meanwhile.\n\n",
           ROUND_COUNT);
    printf("%-29s %11s %12s %12s %8s\n", "", "median load", "median worst", "worst", "sleeps");
    report_rules(10000);
    report_rules(100000);
}
