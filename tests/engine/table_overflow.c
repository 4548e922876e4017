/*
 * Seeded traffic through tables that are far too small. Names, origins and values keep moving
 * between their own state and overflow state, and none may pass more than its rule allows.
 */
#include "fixture.h"

enum {
    NAME_COUNT = 12,
    KEY_COUNT = 6,
    OPEN_ENTRY_COUNT = 8,
    HISTORY_LENGTH = 64,
    STEP_COUNT = 4000,
    SEED_COUNT = 8
};

/* A rule, and the limit that it imposes on the start times of one key's calls. */
struct limit {
    const char *rule;
    bool is_keyed;
    uint64_t count;                   /* a concurrency limit if the fields below are all 0 */
    uint64_t bucket_ms, bucket_count; /* for a sliding window */
    uint64_t spacing_ms;              /* for a pacer: the time per permit */
    uint64_t refill_ms;               /* for a token bucket: the time per permit */
};

#define FLOW "flow: [{resource: 'n.*', regex: true, "
#define OTHER FLOW "limitApp: other, "
#define PARAM "param: [{resource: 'n.*', regex: true, paramIdx: 0, "
#define PACED "controlBehavior: pacing, count: 1, "

static const struct limit limits[] = {
    { FLOW "count: 3", false, 3, .bucket_ms = 500, .bucket_count = 2 },
    { OTHER "count: 3", true, 3, .bucket_ms = 500, .bucket_count = 2 },
    { FLOW "count: 3, statIntervalMs: 8000, sampleCount: 2", false, 3, .bucket_ms = 4000,
      .bucket_count = 2 },
    { OTHER "count: 3, statIntervalMs: 8000, sampleCount: 2", true, 3, .bucket_ms = 4000,
      .bucket_count = 2 },
    { FLOW "count: 3, controlBehavior: warmUp", false, 3, .bucket_ms = 500, .bucket_count = 2 },
    { FLOW PACED "statIntervalMs: 2000", false, .spacing_ms = 2000 },
    { OTHER PACED "statIntervalMs: 2000", true, .spacing_ms = 2000 },
    { PARAM PACED "durationInSec: 2", true, .spacing_ms = 2000 },
    { PARAM "count: 3, durationInSec: 6", true, 3, .refill_ms = 2000 },
    { PARAM "count: 2, durationInSec: 4, paramFlowItemList: [{object: k0, count: 2}]", true, 2,
      .refill_ms = 2000 },
    { FLOW "grade: 0, count: 3", false, .count = 3 },
    { OTHER "grade: 0, count: 3", true, .count = 3 },
    { PARAM "grade: 0, count: 3", true, .count = 3 },
};

struct history {
    struct pass {
        uint64_t start_ms, permit_count;
    } passes[HISTORY_LENGTH];
    size_t count;
    uint64_t in_flight;
};

struct traffic {
    struct fixture *f;
    const struct limit *limit;
    unsigned seed;
    struct history histories[NAME_COUNT][KEY_COUNT];
    struct open_entry {
        sen_entry_t entry;
        struct history *history;
    } open_entries[OPEN_ENTRY_COUNT];
};

static unsigned draw_random(struct traffic *traffic, unsigned bound)
{
    return (unsigned)rand_r(&traffic->seed) % bound;
}

/* Returns whether the latest pass in `history` is within `limit`, given the earlier ones. */
static bool is_allowed(const struct limit *limit, const struct history *history)
{
    const struct pass last = history->passes[(history->count - 1) % HISTORY_LENGTH];
    uint64_t permits = last.permit_count;
    for (size_t age = 2; age <= history->count && age <= HISTORY_LENGTH; age++) {
        const struct pass pass = history->passes[(history->count - age) % HISTORY_LENGTH];
        const uint64_t interval_ms = last.start_ms - pass.start_ms;
        /* After an eviction, the spacing may follow the earlier call's count. */
        const uint64_t min_permit_count =
            last.permit_count < pass.permit_count ? last.permit_count : pass.permit_count;
        if (limit->spacing_ms)
            return last.start_ms >= pass.start_ms + limit->spacing_ms * min_permit_count;
        if (limit->bucket_count &&
            last.start_ms / limit->bucket_ms - pass.start_ms / limit->bucket_ms >=
                limit->bucket_count)
            continue;
        permits += pass.permit_count;
        /* A refill adds a whole period's tokens at once. */
        if (limit->refill_ms && permits > 2 * limit->count + interval_ms / limit->refill_ms)
            return false;
    }
    if (limit->bucket_count)
        return permits <= limit->count;
    return limit->spacing_ms || limit->refill_ms || history->in_flight <= limit->count;
}

static void exit_entry(struct open_entry *open_entry)
{
    sen_exit(&open_entry->entry, SEN_SUCCESS);
    if (open_entry->history)
        open_entry->history->in_flight--;
    open_entry->history = nullptr;
}

/* Returns false if the call passed although it exceeds the limit. */
static bool make_random_call(struct traffic *traffic)
{
    const unsigned name = draw_random(traffic, 1 + draw_random(traffic, NAME_COUNT));
    const unsigned key = draw_random(traffic, KEY_COUNT);
    const char resource[] = { 'n', (char)('a' + name) };
    const char text[] = { 'k', (char)('0' + key), '\0' };
    const sen_call_t call = { .origin = text,
                              VALUE(text),
                              .count = draw_random(traffic, 3) ? 1 : 3,
                              .prioritized = draw_random(traffic, 4) == 0,
                              .no_sleep = true };
    struct open_entry *open_entry = &traffic->open_entries[draw_random(traffic, OPEN_ENTRY_COUNT)];
    exit_entry(open_entry);
    if (sen_entry_named(traffic->f->engine, resource, 2, &call, &open_entry->entry) != SEN_PASS)
        return true;

    struct history *history = &traffic->histories[name][traffic->limit->is_keyed ? key : 0];
    open_entry->history = history;
    history->in_flight++;
    history->passes[history->count++ % HISTORY_LENGTH] =
        (struct pass){ (traffic->f->now_ns + open_entry->entry.wait_ns) / MS, call.count };
    const bool allowed = is_allowed(traffic->limit, history);
    if (draw_random(traffic, 4))
        exit_entry(open_entry);
    return allowed;
}

static void exit_all_entries(struct traffic *traffic)
{
    for (size_t i = 0; i < OPEN_ENTRY_COUNT; i++)
        exit_entry(&traffic->open_entries[i]);
}

static void load_rule(struct traffic *traffic)
{
    fixture_load(traffic->f, "%s, maxQueueingTimeMs: %u}]", traffic->limit->rule,
                 draw_random(traffic, 2) * 20000);
}

static void run_traffic(void **state, const struct limit *limit, unsigned seed)
{
    static struct traffic traffic;
    const sen_config_t config = { .max_resources = 1 + seed % 3,
                                  .max_routes = 1 + seed % 7,
                                  .max_values = 1 + seed % 5 };
    traffic =
        (struct traffic){ .f = fixture_recreate(state, &config), .limit = limit, .seed = seed };
    load_rule(&traffic);
    for (unsigned step = 0; step < STEP_COUNT; step++) {
        if (draw_random(&traffic, 100) == 0)
            load_rule(&traffic);
        if (draw_random(&traffic, 30) == 0) {
            exit_all_entries(&traffic);
            fixture_advance_time(traffic.f, draw_random(&traffic, 9000));
        }
        fixture_advance_time(traffic.f, draw_random(&traffic, 1 + seed % 4 * 100));
        if (!make_random_call(&traffic))
            fail_msg("%s: seed %u exceeds the limit at step %u", limit->rule, seed, step);
    }
    exit_all_entries(&traffic);
    assert_true(fixture_get_engine_stats(traffic.f).overflows > 0);
}

static void test_no_key_exceeds_its_rule_when_the_tables_overflow(void **state)
{
    for (size_t i = 0; i < LENGTH(limits); i++)
        for (unsigned seed = 0; seed < SEED_COUNT; seed++)
            run_traffic(state, &limits[i], seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_no_key_exceeds_its_rule_when_the_tables_overflow),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
