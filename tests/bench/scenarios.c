/* The scenarios: what each loads, and the call that it repeats. */
#include "bench.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RESOURCE_COUNT = 5000, VALUE_COUNT = 10000, ORIGIN_COUNT = 1000 };

/* The baseline: one precise clock read and one compare-and-swap loop, at 10^9 tokens a second. */
static bool call_bucket(struct fixture *fixture, uint32_t)
{
    const uint64_t burst_ns = 1000000000;
    uint64_t now_ns = read_clock_ns();
    uint64_t due_ns = atomic_load_explicit(&fixture->bucket_due_ns, memory_order_relaxed);
    uint64_t next_due_ns;

    do {
        next_due_ns = (due_ns > now_ns ? due_ns : now_ns) + 1;
        if (next_due_ns > now_ns + burst_ns)
            return false;
    } while (!atomic_compare_exchange_weak_explicit(&fixture->bucket_due_ns, &due_ns, next_due_ns,
                                                    memory_order_relaxed, memory_order_relaxed));
    return true;
}

static inline bool enter_and_exit(sen_resource_t *resource, const sen_call_t *call,
                                  sen_outcome_t outcome)
{
    sen_entry_t entry;

    if (sen_entry(resource, call, &entry) != SEN_PASS)
        return false;
    sen_exit(&entry, outcome);
    return true;
}

bool call_name(sen_engine_t *engine, const struct name *name)
{
    sen_entry_t entry;

    if (sen_entry_named(engine, name->text, name->length, nullptr, &entry) != SEN_PASS)
        return false;
    sen_exit(&entry, SEN_SUCCESS);
    return true;
}

static bool call_plain(struct fixture *fixture, uint32_t)
{
    return enter_and_exit(fixture->resource, nullptr, SEN_SUCCESS);
}

static bool call_inbound(struct fixture *fixture, uint32_t)
{
    const sen_call_t call = { .origin = "app-a", .entrance = "ctx", .inbound = true };

    return enter_and_exit(fixture->resource, &call, SEN_SUCCESS);
}

static bool call_by_name(struct fixture *fixture, uint32_t random)
{
    return call_name(fixture->engine, &fixture->names[random % RESOURCE_COUNT]);
}

static bool call_with_value(struct fixture *fixture, uint32_t random)
{
    const struct name *value = &fixture->names[random % VALUE_COUNT];
    const sen_call_t call = { .args = &(sen_arg_t){ value->text, value->length }, .arg_count = 1 };

    return enter_and_exit(fixture->resource, &call, SEN_SUCCESS);
}

static bool call_without_sleep(struct fixture *fixture, uint32_t)
{
    return enter_and_exit(fixture->resource, &(sen_call_t){ .no_sleep = true }, SEN_SUCCESS);
}

static bool call_with_random_failure(struct fixture *fixture, uint32_t random)
{
    return enter_and_exit(fixture->resource, nullptr, random % 10 == 0 ? SEN_FAILURE : SEN_SUCCESS);
}

static bool call_from_one_origin(struct fixture *fixture, uint32_t)
{
    return enter_and_exit(fixture->resource, &(sen_call_t){ .origin = "app-a" }, SEN_SUCCESS);
}

static bool call_from_any_origin(struct fixture *fixture, uint32_t random)
{
    const sen_call_t call = { .origin = fixture->names[random % ORIGIN_COUNT].text };

    return enter_and_exit(fixture->resource, &call, SEN_SUCCESS);
}

/* Both entries and both exits count as one call. */
static bool call_nested(struct fixture *fixture, uint32_t)
{
    SEN_GUARD(outer, fixture->resource, nullptr);

    return outer.verdict == SEN_PASS &&
           enter_and_exit(fixture->inner_resource, &(sen_call_t){ .parent = &outer.entry },
                          SEN_SUCCESS);
}

static int do_nothing(void *, const sen_entry_t *)
{
    return 0;
}

static bool call_wrapped(struct fixture *fixture, uint32_t)
{
    return sen_guard_call(fixture->resource, nullptr, &(sen_handlers_t){ .work = do_nothing }) == 0;
}

static void create_resource_names(struct fixture *fixture)
{
    fixture->names = create_names("res-", RESOURCE_COUNT);
}

static void load_resource_limits(struct fixture *fixture)
{
    create_resource_names(fixture);
    load_name_limits(fixture->engine, fixture->names, RESOURCE_COUNT);
}

static void create_value_names(struct fixture *fixture)
{
    fixture->names = create_names("value-", VALUE_COUNT);
}

static void create_origin_names(struct fixture *fixture)
{
    fixture->names = create_names("app-", ORIGIN_COUNT);
}

static void open_breaker(struct fixture *fixture)
{
    for (int i = 0; i < 100; i++)
        enter_and_exit(fixture->resource, nullptr, SEN_FAILURE);
}

static void attach_shared_memory(struct fixture *fixture)
{
    char path[] = "/dev/shm/sentinel-bench-XXXXXX";
    sen_error_t error;

    if (close(mkstemp(path)) != 0)
        err(1, "%s", path);
    int status = sen_cluster_use_shared_memory(fixture->engine, path, &error);
    unlink(path);
    if (status != 0)
        errx(1, "%s", error.message);
    create_value_names(fixture);
}

#define FLOW(fields) "flow: [{resource: res, " fields "}]"
#define BREAKER(fields) "degrade: [{resource: res, grade: errorRatio, count: 0.5, " fields "}]"
#define HIGH_COUNT "count: 1000000000"

static const char full_rules[] =
    "flow:\n"
    "  - {resource: res, " HIGH_COUNT "}\n"
    "  - {resource: res, grade: concurrency, count: 1000000}\n"
    "degrade:\n"
    "  - {resource: res, grade: errorRatio, count: 0.5, timeWindow: 10}\n"
    "  - {resource: res, grade: slowRatio, count: 1000, slowRatioThreshold: 0.5, timeWindow: 10}\n"
    "authority: [{resource: res, strategy: allow, limitApp: 'app-a,app-b'}]\n"
    "system: [{qps: 1000000000}]\n";

#define SCENARIO(label, max_cost, ...) { .name = (label), .goal = (max_cost), .call = __VA_ARGS__ }

const struct scenario scenarios[] = {
    SCENARIO("bucket", 0, call_bucket),
    SCENARIO("norule", 0.9, call_plain),
    SCENARIO("qps-pass", 1.0, call_plain, FLOW(HIGH_COUNT)),
    SCENARIO("qps-block", 0.8, call_plain, FLOW("count: 100"), .expects_blocks = true,
             .passes_per_second = 100),
    SCENARIO("full", 2.5, call_inbound, full_rules),
    SCENARIO("many", 2.5, call_by_name, .prepare = load_resource_limits),
    SCENARIO("param", 2.5, call_with_value, "param: [{resource: res, paramIdx: 0, " HIGH_COUNT "}]",
             create_value_names),
    SCENARIO(
        "token-bucket", 2.5, call_plain,
        FLOW("tokenBucket: {maxTokens: 1000000000, tokensPerFill: 1000000000, fillInterval: 1s}")),
    SCENARIO("pacing", 2.5, call_without_sleep, FLOW(HIGH_COUNT ", controlBehavior: pacing")),
    SCENARIO("warm-up", 2.5, call_plain, FLOW(HIGH_COUNT ", controlBehavior: warmUp")),
    SCENARIO("breaker-open", 2.5, call_plain, BREAKER("timeWindow: 3600"), open_breaker,
             .expects_blocks = true),
    /*
     * With the default minRequestAmount of 5, random failures would open it early in some window.
     */
    SCENARIO("breaker-errors", 2.5, call_with_random_failure,
             BREAKER("timeWindow: 10, minRequestAmount: 100")),
    SCENARIO("other", 2.5, call_from_any_origin, FLOW(HIGH_COUNT ", limitApp: other"),
             create_origin_names),
    SCENARIO("nested", 2.5, call_nested, "flow: [{resources: [res, inner], " HIGH_COUNT "}]"),
    SCENARIO("shm-qps", 2.5, call_plain, FLOW(HIGH_COUNT ", clusterMode: true"),
             attach_shared_memory),
    SCENARIO("shm-block", 2.5, call_plain, FLOW("count: 100, clusterMode: true"),
             attach_shared_memory, .expects_blocks = true, .passes_per_second = 100),
    SCENARIO("shm-param", 0, call_with_value,
             "param: [{resource: res, paramIdx: 0, clusterMode: true, " HIGH_COUNT "}]",
             attach_shared_memory),
    SCENARIO("shm-concurrency", 0, call_plain,
             FLOW("grade: concurrency, count: 64, clusterMode: true"), attach_shared_memory),
    SCENARIO("shm-local", 0, call_plain, FLOW(HIGH_COUNT), attach_shared_memory),
    SCENARIO("pattern", 0, call_by_name,
             "flow: [{resource: 'res-[0-9]+', regex: true, " HIGH_COUNT "}]",
             create_resource_names),
    SCENARIO("concurrency", 0, call_plain, FLOW("grade: concurrency, count: 64")),
    SCENARIO("per-minute", 0, call_plain, FLOW("count: 60000000000, statIntervalMs: 60000")),
    SCENARIO("qps-origin", 0, call_from_one_origin, FLOW(HIGH_COUNT)),
    SCENARIO("wrapper", 0, call_wrapped, FLOW(HIGH_COUNT)),
};

const size_t scenario_count = sizeof scenarios / sizeof *scenarios;

const struct scenario *find_scenario(const char *name)
{
    for (size_t i = 0; i < scenario_count; i++)
        if (strcmp(scenarios[i].name, name) == 0)
            return &scenarios[i];
    return nullptr;
}
