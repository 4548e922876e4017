/* The Redis backend's time per call and its load on the server, with a dedicated redis-server. */
#include "bench.h"
#include "support/files.h"
#include "support/process.h"

#include <sentinel/redis.h>

#include <hiredis/hiredis.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 7, ROUND_MS = 100, VALUES = 100000, IN_FLIGHT = 256 };

#define FLOW(fields) "flow: [{resource: res, clusterMode: true, " fields "}]"
#define PARAM(fields) "param: [{resource: res, paramIdx: 0, clusterMode: true, " fields "}]"

static char socket_path[64];
static redisContext *monitor_connection;

static bool try_connect(void)
{
    redisFree(monitor_connection);
    monitor_connection = redisConnectUnix(socket_path);
    return monitor_connection && !monitor_connection->err;
}

static pid_t start_server(void)
{
    const pid_t server = fork_process();

    if (server == 0) {
        execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", socket_path, "--save",
               "", "--logfile", "/dev/null", (char *)nullptr);
        err(1, "redis-server");
    }
    wait_until(try_connect());
    return server;
}

static double read_server_metric(const char *name)
{
    redisReply *reply = redisCommand(monitor_connection, "INFO");
    const char *line = reply && reply->str ? strstr(reply->str, name) : nullptr;

    if (!line)
        errx(1, "redis-server does not report %s", name);
    double value = strtod(line + strlen(name), nullptr);
    freeReplyObject(reply);
    return value;
}

static double read_server_cpu_us(void)
{
    return 1e6 * (read_server_metric("used_cpu_sys:") + read_server_metric("used_cpu_user:"));
}

static uint64_t count_round_trips(struct fixture *fixture)
{
    sen_cluster_status_t status;

    sen_cluster_status(fixture->engine, &status);
    if (status.fallbacks > 0)
        errx(1, "%s fell back: %s", fixture->scenario->name, status.last_error);
    return status.round_trips;
}

static void attach_backend_with(struct fixture *fixture, bool no_thread)
{
    const sen_redis_options_t options = { .timeout_ms = 5000, .no_thread = no_thread };
    char url[sizeof socket_path + 8];
    sen_error_t error;

    snprintf(url, sizeof url, "unix://%s", socket_path);
    freeReplyObject(redisCommand(monitor_connection, "FLUSHALL"));
    if (sen_cluster_use_redis_with(fixture->engine, url, &options, &error) != 0)
        errx(1, "%s", error.message);
    fixture->names = create_names("value-", VALUES);
}

static void attach_backend(struct fixture *fixture)
{
    attach_backend_with(fixture, false);
}

static bool call_with(struct fixture *fixture, const sen_call_t *call)
{
    sen_entry_t entry;

    if (sen_entry(fixture->resource, call, &entry) != SEN_PASS)
        return false;
    sen_exit(&entry, SEN_SUCCESS);
    return true;
}

static bool call_plain(struct fixture *fixture, uint32_t)
{
    return call_with(fixture, nullptr);
}

static bool call_with_value(struct fixture *fixture, uint32_t index)
{
    const struct name *value = &fixture->names[index % VALUES];
    return call_with(fixture, &(sen_call_t){ .args = &(sen_arg_t){ value->text, value->length },
                                             .arg_count = 1 });
}

static bool call_with_hot_value(struct fixture *fixture, uint32_t random)
{
    return call_with_value(fixture, random % 64);
}

static const struct scenario busy_scenarios[] = {
    { "qps", 3, call_plain, FLOW("count: 1000000000"), attach_backend, false, 0 },
    { "qps-block", 3, call_plain, FLOW("count: 100"), attach_backend, true, 100 },
    { "token-bucket", 3, call_plain,
      FLOW("tokenBucket: {maxTokens: 1000000000, tokensPerFill: 1000000000, fillInterval: 1s}"),
      attach_backend, false, 0 },
    { "concurrency", 3, call_plain, FLOW("grade: concurrency, count: 64"), attach_backend, false,
      0 },
    { "64 values", 3, call_with_hot_value, PARAM("count: 1000000000"), attach_backend, false, 0 },
};

static void report_busy(const struct scenario *scenario)
{
    struct fixture bucket;
    struct fixture fixture;
    double ns[3][ROUNDS];

    fixture_open(&bucket, &scenarios[0]);
    fixture_open(&fixture, scenario);
    for (size_t round = 0; round < ROUNDS; round++) {
        ns[0][round] = run_round(&bucket, 1, ROUND_MS / 2);
        ns[1][round] = run_round(&fixture, 1, ROUND_MS);
        ns[2][round] = run_round(&fixture, 2, ROUND_MS);
    }
    count_round_trips(&fixture);
    printf("%-15s %7.1f ns %5.2fx the bucket; on 2 threads %7.1f ns\n", scenario->name,
           compute_median(ns[1], ROUNDS),
           compute_median(ns[1], ROUNDS) / compute_median(ns[0], ROUNDS),
           compute_median(ns[2], ROUNDS));
    fixture_close(&fixture);
    fixture_close(&bucket);
}

struct load {
    const char *name;
    const char *rules;
    unsigned rate; /* calls a second */
    bool no_sleep;
    unsigned members; /* all except one are only entries in the members key */
};

#define LARGE_LIMIT FLOW("count: 2000000")

static const struct load loads[] = {
    { "no calls", LARGE_LIMIT, 0, false, 1 },
    { "5 calls/s", LARGE_LIMIT, 5, false, 1 },
    { "100 calls/s", LARGE_LIMIT, 100, false, 1 },
    { "100,000 calls/s", LARGE_LIMIT, 100000, false, 1 },
    { "100,000 calls/s, no_sleep", LARGE_LIMIT, 100000, true, 1 },
    { "100,000 calls/s, twice the limit", FLOW("count: 50000"), 100000, false, 1 },
    { "100 calls/s, one of 1,000", LARGE_LIMIT, 100, false, 1000 },
    { "100 calls/s, one of 10,000", LARGE_LIMIT, 100, false, 10000 },
};

static void report_server_load(const struct load *load)
{
    const struct scenario scenario = { .name = load->name, .rules = load->rules };
    struct fixture fixture;
    uint64_t calls = 0;
    uint64_t round_trips_before = 0;

    fixture_open(&fixture, &scenario);
    attach_backend(&fixture);
    freeReplyObject(redisCommand(monitor_connection, "EVAL %s 1 sentinel:members{%s} %u",
                                 "for i = 2, tonumber(ARGV[1]) do redis.call('ZADD', KEYS[1], -i, "
                                 "'id:' .. i, '+inf', i) end",
                                 sen_engine_config(fixture.engine)->app, load->members));
    const uint64_t start_ns = read_clock_ns();
    for (uint64_t ms = 0; ms < 6000; ms = (read_clock_ns() - start_ns) / 1000000, sleep_for_ms(1)) {
        if (ms >= 2000 && round_trips_before == 0)
            round_trips_before = count_round_trips(&fixture);
        for (; calls < ms * load->rate / 1000; calls++)
            call_with(&fixture, &(sen_call_t){ .no_sleep = load->no_sleep });
    }
    printf("%-34s %6.1f round trips/s\n", load->name,
           (double)(count_round_trips(&fixture) - round_trips_before) / 4);
    fixture_close(&fixture);
}

static void count_verdict(void *user, sen_verdict_t)
{
    ++*(size_t *)user;
}

/* Every call has a new value, and so its own script call. `in_flight` calls are pipelined. */
static void report_exact(const char *name, const char *rules, size_t in_flight)
{
    const struct scenario scenario = { .name = name, .rules = rules };
    const size_t calls = in_flight > 1 ? VALUES / in_flight * in_flight : VALUES / 5;
    static sen_entry_t entries[IN_FLIGHT];
    struct fixture fixture;
    size_t completed_count = 0;

    fixture_open(&fixture, &scenario);
    attach_backend_with(&fixture, in_flight > 1);
    const double memory = read_server_metric("used_memory:");
    const double cpu_us = read_server_cpu_us();
    const uint64_t start_ns = read_clock_ns();
    for (size_t call = 0; in_flight == 1 && call < calls; call++)
        call_with_value(&fixture, (uint32_t)call);
    for (size_t call = 0; in_flight > 1 && call < calls;) {
        for (size_t i = 0; i < in_flight; i++, call++) {
            const sen_arg_t value = { fixture.names[call].text, fixture.names[call].length };
            sen_verdict_t verdict;
            completed_count +=
                sen_entry_async(fixture.resource, &(sen_call_t){ .args = &value, .arg_count = 1 },
                                &entries[i], &verdict, count_verdict, &completed_count);
        }
        while (completed_count < call) {
            sen_wait_t wait = { .timeout_ms = -1 };
            sen_wait_for_fd(&wait, sen_engine_fd(fixture.engine, nullptr), true, false);
            sen_wait_block(&wait);
            sen_engine_poll(fixture.engine);
        }
        for (size_t i = 0; i < in_flight; i++)
            sen_exit(&entries[i], SEN_SUCCESS);
    }
    count_round_trips(&fixture);
    printf("%-24s %6.1f us a call; in Redis %5.1f us of CPU and %3.0f bytes\n", name,
           (double)(read_clock_ns() - start_ns) / 1000 / (double)calls,
           (read_server_cpu_us() - cpu_us) / (double)calls,
           (read_server_metric("used_memory:") - memory) / (double)calls);
    fixture_close(&fixture);
}

int main(void)
{
    struct temp_directory directory = create_temp_directory();

    snprintf(socket_path, sizeof socket_path, "%s/redis.sock", directory.path);
    pid_t server = start_server();

    for (size_t i = 0; i < sizeof busy_scenarios / sizeof *busy_scenarios; i++)
        report_busy(&busy_scenarios[i]);
    report_exact("exact, one at a time", PARAM("count: 50, statIntervalMs: 60000"), 1);
    report_exact("exact, 256 in flight", PARAM("count: 50, statIntervalMs: 60000"), IN_FLIGHT);
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++)
        report_server_load(&loads[i]);

    redisFree(monitor_connection);
    kill_process(&server);
    remove_temp_directory(&directory);
    return 0;
}
