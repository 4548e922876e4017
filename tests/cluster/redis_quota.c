/* Quotas by key, which Redis counts with a script of their own. */
#include "redis_fixture.h"

#include <sentinel/quota.h>

#define WINDOW_S (10 * 365 * 86400)

static sen_quota_t *create_quota(sen_engine_t *member, uint32_t window_s)
{
    sen_quota_t *quota =
        sen_quota_new(member, &(sen_quota_config_t){ .window_s = window_s }, &error);
    assert_non_null(quota);
    return quota;
}

static sen_quota_call_t count_quota(sen_quota_t *quota, sen_quota_mode_t mode, uint64_t n,
                                    uint64_t limit)
{
    sen_quota_call_t call = { .key = { "key", 3 }, .mode = mode, .n = n, .limit = limit };
    assert_true(sen_quota_count(quota, &call));
    return call;
}

static void test_redis_quota_matches_an_in_process_quota(void **)
{
    sen_engine_t *members[2];
    uint32_t random = 1;

    start_server(0, "");
    add_members(members, 2, "flow: []");
    sen_quota_t *shared[] = { create_quota(members[0], WINDOW_S),
                              create_quota(members[1], WINDOW_S) };
    sen_quota_t *local = create_quota(engine, WINDOW_S);
    for (int i = 0, member_index = 0; i < 1000; i++) {
        random = random * 1664525 + 1013904223;
        const sen_quota_mode_t mode = (sen_quota_mode_t)(random >> 30);
        const uint64_t n = (random >> 20) % (mode == SEN_QUOTA_REFUND ? 24 : 12);
        const uint64_t limit = (random >> 10) % 40;
        const sen_quota_call_t expected = count_quota(local, mode, n, limit);
        const sen_quota_call_t actual = count_quota(shared[member_index], mode, n, limit);
        assert_false(actual.degraded);
        assert_int_equal(actual.granted, expected.granted);
        assert_int_equal(actual.remaining, expected.remaining);
        assert_int_equal(actual.excess, expected.excess);
        /* A refund is asynchronous: only the same member's next call is ordered after it. */
        member_index ^= mode != SEN_QUOTA_REFUND;
    }
    sen_quota_free(shared[0]);
    sen_quota_free(shared[1]);
    sen_quota_free(local);
}

static void test_a_window_ends_and_its_key_expires(void **)
{
    start_server(0, "");
    sen_quota_t *quota = create_quota(add_member("flow: []"), 1);
    wait_until(!count_quota(quota, SEN_QUOTA_CHARGE, 1, 1).granted);
    wait_until(count_quota(quota, SEN_QUOTA_CHARGE, 1, 1).granted);
    wait_until(cli_output_contains("1", 0, "DBSIZE"));
    sen_quota_free(quota);
}

static void test_a_count_survives_a_restart_that_loses_all_data(void **)
{
    start_server(0, "");
    sen_engine_t *member = add_member("flow: []");
    sen_quota_t *quota = create_quota(member, WINDOW_S);
    assert_true(count_quota(quota, SEN_QUOTA_TAKE, 6, 10).granted);
    kill_process(&deployment.servers[0]);
    const sen_quota_call_t fallback_call = count_quota(quota, SEN_QUOTA_TAKE, 3, 10);
    assert_true(fallback_call.granted && fallback_call.degraded);

    start_server(0, "");
    wait_until(!get_cluster_status(member).degraded);
    assert_int_equal(count_quota(quota, SEN_QUOTA_PEEK, 0, 10).remaining, 1);
    sen_quota_free(quota);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_redis_quota_matches_an_in_process_quota),
        REDIS_TEST(test_a_window_ends_and_its_key_expires),
        REDIS_TEST(test_a_count_survives_a_restart_that_loses_all_data),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
