/* Quotas in one process, on a simulated clock. */
#include "support/test.h"
#include "support/thread_group.h"

#include <sentinel/quota.h>
#include <sentinel/sentinel.h>
#include <sentinel/stats.h>

#include <stdatomic.h>

#define START_MS UINT64_C(1800000000000) /* a whole number of hours */

static _Atomic uint64_t now_ms;
static sen_engine_t *engine;
static sen_quota_t *quota;

static uint64_t read_clock(void *)
{
    return now_ms * 1000000;
}

static void create_quota(uint32_t window_s, uint32_t max_keys)
{
    now_ms = START_MS;
    engine = sen_engine_new(nullptr, nullptr);
    quota = sen_quota_new(
        engine, &(sen_quota_config_t){ window_s, max_keys, .unix_ns = read_clock }, nullptr);
    assert_non_null(quota);
}

static int free_quota(void **)
{
    sen_quota_free(quota);
    sen_engine_free(engine);
    return 0;
}

static sen_quota_call_t count_permits_for_key(sen_arg_t key, sen_quota_mode_t mode, uint64_t limit,
                                              uint64_t n)
{
    sen_quota_call_t call = { .key = key, .limit = limit, .n = n, .mode = mode };
    call.granted = sen_quota_count(quota, &call) && call.granted;
    return call;
}

static sen_quota_call_t count_permits(sen_quota_mode_t mode, uint64_t limit, uint64_t n)
{
    return count_permits_for_key((sen_arg_t){ "key", 3 }, mode, limit, n);
}

static bool take_for_key_number(uint64_t number, uint64_t limit)
{
    return count_permits_for_key((sen_arg_t){ &number, sizeof number }, SEN_QUOTA_TAKE, limit, 1)
        .granted;
}

static uint64_t get_overflow_count(void)
{
    sen_engine_stats_t stats;
    sen_engine_stats(engine, &stats);
    return stats.overflows;
}

static void test_a_blocked_take_counts_nothing(void **)
{
    create_quota(60, 0);
    assert_int_equal(count_permits(SEN_QUOTA_TAKE, 5, 3).remaining, 2);
    sen_quota_call_t blocked = count_permits(SEN_QUOTA_TAKE, 5, 3);
    assert_false(blocked.granted);
    assert_int_equal(blocked.remaining, 2);
    assert_int_equal(blocked.excess, 1);
    assert_true(count_permits(SEN_QUOTA_TAKE, 5, 2).granted);
}

static void test_a_charge_over_the_limit_is_counted(void **)
{
    create_quota(60, 0);
    assert_true(count_permits(SEN_QUOTA_CHARGE, 5, 5).granted);
    assert_true(count_permits(SEN_QUOTA_CHARGE, 5, 0).granted);
    assert_int_equal(count_permits(SEN_QUOTA_CHARGE, 5, 3).excess, 3);
    assert_false(count_permits(SEN_QUOTA_CHARGE, 5, 0).granted);
    assert_int_equal(count_permits(SEN_QUOTA_PEEK, 10, 0).remaining, 2);
}

static void test_a_peek_and_a_refund_create_no_key(void **)
{
    create_quota(60, 0);
    assert_int_equal(count_permits(SEN_QUOTA_PEEK, 5, 2).remaining, 3);
    assert_int_equal(count_permits(SEN_QUOTA_REFUND, 5, 2).remaining, 5);
    assert_int_equal(sen_quota_keys(quota), 0);
}

static void test_a_refund_stops_at_zero(void **)
{
    create_quota(60, 0);
    count_permits(SEN_QUOTA_CHARGE, 5, 9);
    sen_quota_call_t still_over = count_permits(SEN_QUOTA_REFUND, 5, 1);
    assert_true(still_over.granted);
    assert_int_equal(still_over.remaining, 0);
    assert_int_equal(count_permits(SEN_QUOTA_REFUND, 5, 4).remaining, 1);
    assert_int_equal(count_permits(SEN_QUOTA_REFUND, 5, UINT64_MAX).remaining, 5);
    assert_false(count_permits(SEN_QUOTA_TAKE, 5, 6).granted);
}

static void test_huge_numbers_do_not_wrap(void **)
{
    create_quota(60, 0);
    assert_true(count_permits(SEN_QUOTA_TAKE, UINT64_MAX, UINT64_C(1) << 40).granted);
    for (int i = 0; i < 3; i++)
        assert_false(count_permits(SEN_QUOTA_CHARGE, UINT64_MAX, UINT64_MAX).granted);
    assert_false(count_permits(SEN_QUOTA_TAKE, UINT64_MAX, 1).granted);
}

static void test_windows_are_fixed_on_the_wall_clock(void **)
{
    create_quota(60, 0);
    now_ms += 45000;
    assert_int_equal(count_permits(SEN_QUOTA_TAKE, 1, 1).reset_ms, 15000);
    now_ms += 14999;
    assert_false(count_permits(SEN_QUOTA_TAKE, 1, 1).granted);
    now_ms += 1;
    sen_quota_call_t next = count_permits(SEN_QUOTA_TAKE, 1, 1);
    assert_true(next.granted);
    assert_int_equal(next.reset_ms, 60000);
}

static void test_a_clock_set_back_does_not_freeze_the_counters(void **)
{
    create_quota(1, 0);
    assert_true(count_permits(SEN_QUOTA_TAKE, 1, 1).granted);
    now_ms -= 3600000;
    assert_false(count_permits(SEN_QUOTA_TAKE, 1, 1).granted);
    now_ms += 1000;
    assert_true(count_permits(SEN_QUOTA_TAKE, 1, 1).granted);
    assert_false(count_permits(SEN_QUOTA_TAKE, 1, 1).granted);
}

static void test_keys_differ_in_any_byte(void **)
{
    create_quota(60, 0);
    char key[2000] = { 0 };
    for (int round = 0; round < 2; round++) {
        for (size_t size = 0; size < sizeof key; size++)
            assert_int_equal(
                count_permits_for_key((sen_arg_t){ key, size }, SEN_QUOTA_TAKE, 1, 1).granted,
                round == 0);
    }
}

static void test_a_full_table_never_exceeds_the_limit(void **)
{
    create_quota(60, 100);
    for (uint64_t key = 0; key < 1000; key++) {
        int grant_count =
            take_for_key_number(key, 2) + take_for_key_number(key, 2) + take_for_key_number(key, 2);
        assert_in_range(grant_count, key < 100 ? 2 : 0, 2);
    }
    assert_int_equal(sen_quota_keys(quota), 100);
    assert_true(get_overflow_count() > 0);
}

static void test_short_lived_keys_do_not_fill_the_table(void **)
{
    create_quota(1, 0);
    for (uint64_t key = 0; key < 100000; key++) {
        now_ms += key % 200 ? 0 : 1000;
        assert_true(take_for_key_number(key, 1));
        assert_false(take_for_key_number(key, 1));
    }
    assert_in_range(sen_quota_keys(quota), 200, 4000);
}

enum { THREAD_COUNT = 4, KEY_COUNT = 500, LIMIT = 7 };
static _Atomic uint64_t grant_counts[KEY_COUNT];

static uint64_t take_from_each_key(void *first_key, size_t)
{
    for (uint64_t i = 0; i < KEY_COUNT * LIMIT; i++)
        grant_counts[i % KEY_COUNT] +=
            take_for_key_number(*(uint64_t *)first_key + i % KEY_COUNT, LIMIT);
    return 0;
}

static void test_racing_threads_get_exactly_the_limit(void **)
{
    create_quota(1, 0);
    for (uint64_t first_key = 0; first_key < 20 * KEY_COUNT;
         first_key += KEY_COUNT, now_ms += 1000) {
        run_thread_group(THREAD_COUNT, take_from_each_key, &first_key);
        for (int key = 0; key < KEY_COUNT; key++)
            assert_int_equal(atomic_exchange(&grant_counts[key], 0), LIMIT);
    }
}

static void test_a_window_over_ten_years_is_rejected(void **)
{
    create_quota(0, 0);
    sen_error_t error;
    assert_null(sen_quota_new(engine, &(sen_quota_config_t){ .window_s = UINT32_MAX }, &error));
    assert_contains(error.message, "window_s");
}

#define TEST(name) cmocka_unit_test_teardown(name, free_quota)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_blocked_take_counts_nothing),
        TEST(test_a_charge_over_the_limit_is_counted),
        TEST(test_a_peek_and_a_refund_create_no_key),
        TEST(test_a_refund_stops_at_zero),
        TEST(test_huge_numbers_do_not_wrap),
        TEST(test_windows_are_fixed_on_the_wall_clock),
        TEST(test_a_clock_set_back_does_not_freeze_the_counters),
        TEST(test_keys_differ_in_any_byte),
        TEST(test_a_full_table_never_exceeds_the_limit),
        TEST(test_short_lived_keys_do_not_fill_the_table),
        TEST(test_racing_threads_get_exactly_the_limit),
        TEST(test_a_window_over_ten_years_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
