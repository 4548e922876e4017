/* The cost of the admin library: per call while it is scraped, per scrape, and in memory. */
#include "../bench/bench.h"
#include "support/heap.h"
#include "support/http.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sentinel/admin.h>

enum { ROUNDS = 9, ROUND_MS = 1000 };

static sen_admin_t *start_admin(sen_engine_t *engine)
{
    sen_error_t error;
    sen_admin_t *admin =
        sen_admin_start(engine, &(sen_admin_config_t){ .port = SEN_ADMIN_ANY_PORT }, &error);

    if (!admin)
        errx(1, "%s", error.message);
    return admin;
}

/* Returns the milliseconds from connecting to the last byte. */
static double measure_request_ms(const sen_admin_t *admin, const char *path)
{
    char line[160];

    snprintf(line, sizeof line, "GET /%s", path);
    const uint64_t start_ns = sen_read_clock_ns(CLOCK_MONOTONIC);
    struct http_response response =
        send_http_request(sen_admin_port(admin), line, nullptr, nullptr);
    const double elapsed_ms = (double)(sen_read_clock_ns(CLOCK_MONOTONIC) - start_ns) / 1e6;
    if (response.status != 200)
        errx(1, "%s: status %d", line, response.status);
    free_http_response(&response);
    return elapsed_ms;
}

static void *scrape_midway(void *admin)
{
    sleep_for_ms(ROUND_MS / 2);
    measure_request_ms(admin, "metrics");
    return nullptr;
}

/* A round lasts a second, so it includes one sample and one scrape. */
static void report_calls(const char *name)
{
    struct fixture fixture;
    double baseline_ns[ROUNDS];
    double scraped_ns[ROUNDS];

    fixture_open(&fixture, find_scenario(name));
    for (size_t round = 0; round < ROUNDS; round++) {
        baseline_ns[round] = run_round(&fixture, 1, ROUND_MS);
        sen_admin_t *admin = start_admin(fixture.engine);
        pthread_t scraper = start_bench_thread(scrape_midway, admin);
        scraped_ns[round] = run_round(&fixture, 1, ROUND_MS);
        pthread_join(scraper, nullptr);
        sen_admin_stop(admin);
    }
    double before = compute_median(baseline_ns, ROUNDS);
    double after = compute_median(scraped_ns, ROUNDS);
    printf("%s: %.1f ns alone, %.1f ns sampled and scraped each second (%+.1f%%)\n", name, before,
           after, 100 * (after / before - 1));
    fixture_close(&fixture);
}

static void call_for_seconds(sen_engine_t *engine, const struct name *names, size_t count,
                             int seconds)
{
    for (int second = 0; second < seconds; second++) {
        for (size_t i = 0; i < count; i++)
            call_name(engine, &names[i]);
        sleep_for_ms(1000);
    }
}

static void report_resources(size_t count)
{
    static const char *const paths[] = { "metrics", "api/v1/resources?sort=calls&limit=50",
                                         "api/v1/rules?limit=50", "getRules?type=flow",
                                         "jsonTree" };
    sen_engine_t *engine = create_default_engine();
    struct name *names = create_names("res", count);

    load_name_limits(engine, names, count);
    sen_admin_t *admin = start_admin(engine);
    double start = (double)get_heap_bytes();
    sleep_for_ms(2000);
    double idle = (double)get_heap_bytes();
    call_for_seconds(engine, names, count, 2);
    double busy = (double)get_heap_bytes();
    call_for_seconds(engine, names, count, 4);
    printf("%zu resources with a rule each: history grows by %.0f bytes while idle, and by %.0f "
           "per busy resource and second\n",
           count, idle - start, ((double)get_heap_bytes() - busy) / 4 / (double)count);

    for (size_t path = 0; path < sizeof paths / sizeof *paths; path++) {
        double ms[ROUNDS];
        for (size_t round = 0; round < ROUNDS; round++)
            ms[round] = measure_request_ms(admin, paths[path]);
        printf("  /%-40s %7.1f ms\n", paths[path], compute_median(ms, ROUNDS));
    }
    sen_admin_stop(admin);
    sen_engine_free(engine);
    free(names);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        report_resources(strtoul(argv[1], nullptr, 10));
        return 0;
    }
    report_calls("qps-pass");
    report_calls("qps-block");
    report_resources(10000);
    return 0;
}
