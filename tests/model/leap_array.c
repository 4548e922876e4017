/* Scenarios for a leap array without an engine: two buckets of 500 ms, and a limit of 3. */
#include "limit/leap_array.h"

#include "explore.h"

#include <string.h>

enum { LIMIT = 3, TICK_COUNT = 8 };

static sen_token_limit_t limit;
static sen_atomic_pair_t leap_array[2];
static uint64_t held_permits[TICK_COUNT]; /* by the tick in their receipts */

/* Returns the receipt, or 0 if the limit is reached. */
static uint64_t acquire_permits(uint64_t now_ms, uint64_t permit_count, bool may_occupy)
{
    const struct sen_acquire_request request = { .now_ns = now_ms * SEN_NS_PER_MS,
                                                 .permit_count = permit_count,
                                                 .max_wait_ns = SEN_NEVER,
                                                 .bucket_choice = may_occupy
                                                                      ? SEN_CURRENT_OR_NEXT_BUCKET
                                                                      : SEN_CURRENT_BUCKET };
    sen_token_answer_t result;
    if (!sen_leap_array_apply(leap_array, &limit, &request, SEN_TOKEN_TAKE, &result))
        return 0;
    held_permits[result.receipt[0]] += permit_count;
    return result.receipt[0];
}

static void refund_permits(uint64_t receipt, uint64_t permit_count)
{
    if (receipt == 0)
        return;
    held_permits[receipt] -= permit_count;
    sen_leap_array_apply(leap_array, &limit,
                         &(struct sen_acquire_request){ .permit_count = permit_count },
                         SEN_TOKEN_REFUND, &(sen_token_answer_t){ .receipt = { receipt } });
}

/* Acquires one permit in the third bucket, which is from 1,000 to 1,500 ms. */
static void set_up_window(void)
{
    limit = sen_make_window_limit(SEN_NS_PER_SECOND, 2, false, LIMIT);
    memset(leap_array, 0, sizeof leap_array);
    memset(held_permits, 0, sizeof held_permits);
    acquire_permits(1000, 1, false);
}

static void set_up_full_window(void)
{
    set_up_window();
    acquire_permits(1000, 1, false);
    acquire_permits(1500, 1, false);
}

/* Fills the newest window, which must then hold exactly LIMIT: no permit was lost. */
static void check_window(void)
{
    const struct sen_leap_array_head head = sen_leap_array_unpack_head(sen_pair_load(leap_array));
    const uint64_t newest_tick = head.tick + head.is_sealed + (!head.is_sealed && head.occupied);
    while (acquire_permits((newest_tick - 1) * 500, 1, false)) {
    }
    REQUIRE(held_permits[newest_tick - 1] + held_permits[newest_tick] == LIMIT);
    for (size_t tick = 1; tick < TICK_COUNT; tick++)
        REQUIRE(held_permits[tick - 1] + held_permits[tick] <= LIMIT);
}

static void acquire_before_rollover(void)
{
    acquire_permits(1499, 1, false);
}

static void acquire_after_rollover(void)
{
    acquire_permits(1500, 2, false);
}

static void acquire_after_two_rollovers(void)
{
    acquire_permits(2000, 2, false);
}

static void refund_initial_permit(void)
{
    refund_permits(3, 1);
}

static void occupy_next_bucket(void)
{
    acquire_permits(1900, 1, true);
}

static void occupy_and_refund(void)
{
    refund_permits(acquire_permits(1900, 2, true), 2);
}

#define WINDOW_SCENARIO(name, set_up, quick_bound, ...)                                            \
    SCENARIO(name, quick_bound, (quick_bound) < 3 ? 3 : UNBOUNDED, set_up, check_window,           \
             __VA_ARGS__)

const struct scenario leap_array_scenarios[] = {
    WINDOW_SCENARIO("leap array: a stale acquisition races a rollover", set_up_window, UNBOUNDED,
                    acquire_before_rollover, acquire_after_rollover),
    WINDOW_SCENARIO("leap array: a refund races a rollover", set_up_window, UNBOUNDED,
                    refund_initial_permit, acquire_after_rollover),
    WINDOW_SCENARIO("leap array: occupying the next bucket races a rollover", set_up_full_window, 3,
                    occupy_and_refund, acquire_after_two_rollovers),
    WINDOW_SCENARIO("leap array: acquisitions at three times", set_up_window, 2,
                    acquire_before_rollover, acquire_after_rollover, acquire_after_two_rollovers),
    WINDOW_SCENARIO("leap array: a stale acquisition, a refund and a rollover", set_up_window, 2,
                    acquire_before_rollover, refund_initial_permit, acquire_after_rollover),
    WINDOW_SCENARIO("leap array: two occupying calls and a rollover", set_up_full_window, 2,
                    occupy_next_bucket, occupy_and_refund, acquire_after_two_rollovers),
    { 0 },
};
