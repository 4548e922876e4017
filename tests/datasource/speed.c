/* Times an edit of one rule, and its arrival at a second engine, by store and size. */
#include "platform/clock.h"

#include <sentinel/nacos.h>
#include <sentinel/redis.h>
#include <sentinel/sentinel.h>
#include <sentinel/sqlite.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ROUND_COUNT 5

enum store_type { FILE_STORE, SQLITE, REDIS, NACOS, STORE_COUNT };

static const char *const store_names[] = { "file", "SQLite", "Redis", "Nacos" };
static const char *locations[STORE_COUNT] = { "speed.json", "speed.db" };
static sen_error_t error;

static void exit_unless(bool has_succeeded)
{
    if (!has_succeeded) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static double read_clock_ms(void)
{
    return (double)sen_read_clock_ns(CLOCK_MONOTONIC) / 1e6;
}

static sen_source_t *open_store(sen_engine_t **engine, enum store_type store)
{
    sen_source_options_t options = { .writable = true };
    const char *location = locations[store];
    sen_source_t *source = nullptr;

    *engine = sen_engine_new(&(sen_config_t){ .app = "sources-speed" }, &error);
    exit_unless(*engine != nullptr);
    if (store == FILE_STORE)
        source = sen_rules_watch_file_with(*engine, location, &options, &error);
    else if (store == SQLITE)
        source = sen_rules_watch_sqlite(*engine, location, &options, &error);
    else if (store == REDIS)
        source = sen_rules_watch_redis(*engine, &(sen_redis_source_config_t){ .url = location },
                                       &options, &error);
    else
        source = sen_rules_watch_nacos(*engine, &(sen_nacos_config_t){ .servers = location },
                                       &options, &error);
    exit_unless(source != nullptr);
    return source;
}

static void fill_store(sen_engine_t *engine, size_t count)
{
    sen_rule_t *rules = calloc(count, sizeof *rules);
    char (*resources)[40] = calloc(count, sizeof *resources);

    exit_unless(rules && resources);
    for (size_t i = 0; i < count; i++) {
        snprintf(resources[i], sizeof *resources, "GET:/api/items/%zu", i);
        rules[i] = (sen_rule_t){ .resource = resources[i], .count = 100 };
    }
    exit_unless(sen_rules_replace(engine, SEN_KIND_FLOW, rules, count, nullptr, &error) == 0);
    free(resources);
    free(rules);
}

static void wait_for_rule_count(sen_source_t *source, size_t count)
{
    sen_source_status_t status;
    for (sen_source_status(source, &status); status.rule_count != count;
         sen_source_status(source, &status))
        usleep(200);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure_store(enum store_type store, size_t count)
{
    sen_engine_t *writer;
    sen_engine_t *reader;
    double edit_ms[ROUND_COUNT];
    double arrival_ms[ROUND_COUNT];

    open_store(&writer, store);
    fill_store(writer, count);
    sen_source_t *reader_source = open_store(&reader, store);
    wait_for_rule_count(reader_source, count);
    for (size_t i = 0; i < ROUND_COUNT; i++) {
        usleep((useconds_t)(530000 + 10 * count));
        double start_ms = read_clock_ms();
        exit_unless(!sen_rule_add(writer, &(sen_rule_t){ .resource = "new", .count = 1 }, nullptr,
                                  nullptr, &error));
        double stored_ms = read_clock_ms();
        wait_for_rule_count(reader_source, count + i + 1);
        edit_ms[i] = stored_ms - start_ms;
        arrival_ms[i] = read_clock_ms() - stored_ms;
    }
    qsort(edit_ms, ROUND_COUNT, sizeof *edit_ms, compare_doubles);
    qsort(arrival_ms, ROUND_COUNT, sizeof *arrival_ms, compare_doubles);
    printf("%-7s %7zu %9.1f %11.1f\n", store_names[store], count, edit_ms[ROUND_COUNT / 2],
           arrival_ms[ROUND_COUNT / 2]);
    fflush(stdout);

    sen_engine_free(reader);
    exit_unless(sen_rules_replace(writer, SEN_KIND_FLOW, nullptr, 0, nullptr, &error) == 0);
    sen_engine_free(writer);
    usleep(500000); /* Nacos's cache must catch up before the next measurement */
}

int main(int argc, char **argv)
{
    if (argc != 4 || chdir(argv[1]) != 0) {
        fprintf(stderr, "usage: %s DIRECTORY REDIS-URL NACOS-ADDRESS\n", argv[0]);
        return 2;
    }
    locations[REDIS] = argv[2];
    locations[NACOS] = argv[3];

    printf("store     rules   edit ms  arrival ms  (medians of %d)\n", ROUND_COUNT);
    for (enum store_type store = FILE_STORE; store < STORE_COUNT; store++) {
        /* Nacos rejects forms over 2 MB. */
        size_t max_count = store == NACOS ? 1000 : 10000;
        for (size_t count = 100; locations[store][0] && count <= max_count; count *= 10)
            measure_store(store, count);
    }
    return 0;
}
