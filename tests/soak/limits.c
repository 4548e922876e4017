/* The soak test's rules, and counts of their passes that are independent of the library. */
#include "soak.h"

#define COARSE CLOCK_MONOTONIC_COARSE
#define PER_SECOND "statIntervalMs: 1000"

const struct limit limits[] = {
    { "window", "flow", "count: 200", 200, COARSE, .store = IN_FILE },
    { "stored", "flow", "count: 100", 100, COARSE, .store = IN_REDIS },
    { "batched", "flow", "count: 20000", 20000, COARSE, .burst = 64 },
    { "paced", "flow", "count: 50, controlBehavior: pacing, maxQueueingTimeMs: 0", 50,
      .clock = CLOCK_MONOTONIC },
    { "bucket", "flow", "tokenBucket: {maxTokens: 10, tokensPerFill: 90, fillInterval: 1s}", 100,
      .clock = CLOCK_MONOTONIC },
    { "concurrent", "flow", "count: 2, grade: concurrency", 2, .in_flight = true },
    { "names/.*", "flow", "count: 2, regex: true", 2, COARSE, .key_type = NEW_NAMES },
    { "origins", "flow", "count: 2, limitApp: other", 2, COARSE, .key_type = NEW_ORIGINS },
    { "values", "param", "count: 2, paramIdx: 0, " PER_SECOND, 2, COARSE, .key_type = NEW_VALUES },
    { "shared", "flow", "count: 50, clusterMode: true", 50, CLOCK_REALTIME, .shared = true },
    { "shared leases", "flow", "count: 2000, clusterMode: true", 2000, CLOCK_REALTIME, .burst = 8,
      .shared = true },
    { "shared values", "param", "count: 2, paramIdx: 0, clusterMode: true, " PER_SECOND, 2,
      CLOCK_REALTIME, NEW_VALUES, .shared = true },
};
const size_t limit_count = LENGTH(limits);

/* Far more than the keys that are in use at once. */
#define MAX_KEY_COUNTS 4096

/* An outage may have an effect this long before and after it is detected. */
#define OUTAGE_MARGIN_S 2
#define HISTORY_S 64

/* In the second of a restart, the old server, the fallbacks and the new one each have a limit. */
#define OUTAGE_FACTOR 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_near_outage[HISTORY_S];
static int64_t newest_second[HISTORY_S];

static struct limit_stats {
    struct key_count {
        uint64_t key;
        int64_t second;
        unsigned passes;
    } key_counts[MAX_KEY_COUNTS];
    unsigned recent_peaks[HISTORY_S]; /* of a shared limit: the largest count of each second */
    unsigned in_flight_count;
    unsigned peak;
    unsigned outage_peak;
} limit_stats[LENGTH(limits)];

char *format_document(enum store store, unsigned version)
{
    static const char *const kinds[] = { "flow", "param" };
    char *text = nullptr;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);

    assert_non_null(out);
    for (size_t k = 0; k < LENGTH(kinds); k++) {
        fprintf(out, "%s:\n", kinds[k]);
        for (const struct limit *limit = limits; limit < limits + limit_count; limit++)
            if (limit->store == store && strcmp(limit->kind, kinds[k]) == 0)
                fprintf(out, "- {resource: '%s', %s}\n", limit->resource, limit->fields);
        for (unsigned i = 0; i < 10; i++)
            fprintf(out,
                    "- {resource: transient-%u-%06u-%u, count: 5, regex: %d, clusterMode: %d%s}\n",
                    store, version, i, i == 0, i == 1, k ? ", paramIdx: 0" : "");
    }
    fprintf(out, "degrade: [{resource: window, grade: errorCount, count: %u, timeWindow: 1}]\n",
            1000 + version % 7);
    fprintf(out, "authority: [{resource: origins, strategy: deny, limitApp: bot-%06u}]\n", version);
    fclose(out);
    return text;
}

static void update_maximum(unsigned *maximum, unsigned value)
{
    *maximum = value > *maximum ? value : *maximum;
}

/* A shared limit's second is classified only after all outages near it have been recorded. */
static void finalize_second(size_t index)
{
    for (struct limit_stats *stats = limit_stats; stats < limit_stats + limit_count; stats++) {
        update_maximum(is_near_outage[index] ? &stats->outage_peak : &stats->peak,
                       stats->recent_peaks[index]);
        stats->recent_peaks[index] = 0;
    }
    is_near_outage[index] = false;
}

static size_t get_history_index(int64_t second)
{
    const size_t index = (size_t)second % HISTORY_S;

    if (newest_second[index] != second)
        finalize_second(index);
    newest_second[index] = second;
    return index;
}

void record_pass(const struct limit *limit, uint64_t key, int64_t second)
{
    struct limit_stats *stats = &limit_stats[limit - limits];
    struct key_count *key_count =
        &stats->key_counts[(4 * key + (uint64_t)second % 4) % MAX_KEY_COUNTS];

    pthread_mutex_lock(&lock);
    if (key_count->key != key || key_count->second != second)
        *key_count = (struct key_count){ .key = key, .second = second };
    update_maximum(limit->shared ? &stats->recent_peaks[get_history_index(second)] : &stats->peak,
                   ++key_count->passes);
    pthread_mutex_unlock(&lock);
}

void record_in_flight(const struct limit *limit, int change)
{
    struct limit_stats *stats = &limit_stats[limit - limits];

    pthread_mutex_lock(&lock);
    stats->in_flight_count += (unsigned)change;
    update_maximum(&stats->peak, stats->in_flight_count);
    pthread_mutex_unlock(&lock);
}

void record_outage(void)
{
    const int64_t now = time(nullptr);

    pthread_mutex_lock(&lock);
    for (int64_t second = now - OUTAGE_MARGIN_S; second <= now + OUTAGE_MARGIN_S; second++)
        is_near_outage[get_history_index(second)] = true;
    pthread_mutex_unlock(&lock);
}

void check_limits(bool must_be_approached)
{
    unsigned failure_count = 0;

    for (size_t index = 0; index < HISTORY_S; index++)
        finalize_second(index);
    print_message("%-14s %8s %8s %13s\n", "resource", "limit", "peak", "in an outage");
    for (size_t i = 0; i < limit_count; i++) {
        const struct limit_stats *stats = &limit_stats[i];
        const unsigned max_passes = limits[i].max_passes;
        const bool is_exceeded =
            stats->peak > max_passes || stats->outage_peak > OUTAGE_FACTOR * max_passes;
        const bool is_untested = must_be_approached && 4 * stats->peak < 3 * max_passes;

        print_message("%-14s %8u %8u %13.0u%s%s\n", limits[i].resource, max_passes, stats->peak,
                      stats->outage_peak, is_exceeded ? "  EXCEEDED" : "",
                      is_untested ? "  NEVER APPROACHED" : "");
        failure_count += is_exceeded || is_untested;
    }
    assert_int_equal(failure_count, 0);
}
