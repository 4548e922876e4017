/* The traffic of one interval, and arithmetic on it. */
#ifndef SEN_ADMIN_METRICS_TRAFFIC_COUNTS_H
#define SEN_ADMIN_METRICS_TRAFFIC_COUNTS_H

#include <sentinel/stats.h>

struct sen_traffic_counts {
    uint64_t passes;
    uint64_t blocks;
    uint64_t completions;
    uint64_t errors;
    uint64_t response_us;
};

static inline struct sen_traffic_counts sen_traffic_from_stats(const sen_stats_t *stats)
{
    return (struct sen_traffic_counts){ stats->passes, stats->blocks, stats->completions,
                                        stats->errors, stats->response_us };
}

/* Returns a - b. If a count decreased, the totals were reset, so it returns `a`. */
static inline struct sen_traffic_counts sen_traffic_subtract(struct sen_traffic_counts a,
                                                             struct sen_traffic_counts b)
{
    if (a.passes < b.passes || a.blocks < b.blocks || a.completions < b.completions ||
        a.errors < b.errors || a.response_us < b.response_us)
        return a;
    return (struct sen_traffic_counts){ a.passes - b.passes, a.blocks - b.blocks,
                                        a.completions - b.completions, a.errors - b.errors,
                                        a.response_us - b.response_us };
}

static inline void sen_traffic_add(struct sen_traffic_counts *sum,
                                   const struct sen_traffic_counts *counts)
{
    sum->passes += counts->passes;
    sum->blocks += counts->blocks;
    sum->completions += counts->completions;
    sum->errors += counts->errors;
    sum->response_us += counts->response_us;
}

/* Returns the mean response time, or 0 without completions. */
static inline uint64_t sen_traffic_get_mean_us(const struct sen_traffic_counts *counts)
{
    return counts->completions > 0 ? counts->response_us / counts->completions : 0;
}

/* Java Sentinel's formats use whole milliseconds. */
static inline uint64_t sen_traffic_get_mean_ms(const struct sen_traffic_counts *counts)
{
    return (sen_traffic_get_mean_us(counts) + 500) / 1000;
}

#endif
