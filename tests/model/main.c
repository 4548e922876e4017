/*
 * check quick | deep: explores every scenario, and fails if one of them does.
 * check faulty: for a library with a seeded fault; fails unless a scenario detects the fault.
 */
#include "explore.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct scenario *const scenario_groups[] = {
    leap_array_scenarios, permit_scenarios,   concurrency_scenarios,
    breaker_scenarios,    eviction_scenarios, nullptr,
};

static unsigned scenario_count;
static uint64_t execution_count;

/* Prints the result, and returns whether every execution passed. */
static bool check_scenario(const struct scenario *scenario, unsigned preemption_bound,
                           bool expects_failure)
{
    const struct search_result result = explore_scenario(scenario, preemption_bound);
    scenario_count++;
    execution_count += result.execution_count;
    if (result.failed_condition)
        printf("%s %s: (%s) fails under the schedule%s\n",
               expects_failure ? "ok - caught by:" : "not ok -", scenario->name,
               result.failed_condition, result.schedule);
    else if (!expects_failure && preemption_bound == UNBOUNDED)
        printf("ok - %s (all interleavings, %" PRIu64 " executions)\n", scenario->name,
               result.execution_count);
    else if (!expects_failure)
        printf("ok - %s (preemptions <= %u, %" PRIu64 " executions)\n", scenario->name,
               preemption_bound, result.execution_count);
    fflush(stdout);
    return !result.failed_condition;
}

int main(int argc, char **argv)
{
    const char *mode = argc == 2 ? argv[1] : "";
    const bool is_deep = strcmp(mode, "deep") == 0;
    const bool expects_failure = strcmp(mode, "faulty") == 0;
    if (!is_deep && !expects_failure && strcmp(mode, "quick") != 0)
        errx(2, "usage: check quick | deep | faulty");

    bool all_passed = true;
    for (const struct scenario *const *group = scenario_groups; *group; group++) {
        for (const struct scenario *scenario = *group; scenario->name; scenario++) {
            const unsigned bound = is_deep ? scenario->deep_bound : scenario->quick_bound;
            all_passed &= check_scenario(scenario, bound, expects_failure);
            if (expects_failure && !all_passed)
                return 0;
        }
    }
    if (expects_failure) {
        puts("not ok - no scenario detected the seeded fault");
        return 1;
    }
    printf("# %u scenarios, %" PRIu64 " executions\n", scenario_count, execution_count);
    return !all_passed;
}
