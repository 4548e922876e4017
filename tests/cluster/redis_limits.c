/* Each shape of limit, shared by several engines through a real redis-server. */
#include "redis_fixture.h"

#include "support/sanitizer.h"
#include "support/thread_group.h"

#include <poll.h>
#include <stdatomic.h>

static void test_ten_members_share_a_limit_of_five(void **)
{
    sen_engine_t *members[10];

    start_server(0, "");
    add_members(members, 10, FLOW("count: 5, statIntervalMs: 60000"));
    assert_int_equal(count_round_robin_passes(members, 10, 3), 5);
    assert_string_equal(get_cluster_status(members[0]).backend, "redis");
    assert_int_equal(get_cluster_status(members[0]).fallbacks, 0);
}

static void test_leases_sum_to_the_limit_in_every_shape(void **)
{
    static const char *const rules[] = { HOURLY(20000), BUCKET(20000),
                                         PARAM("count: 20000, durationInSec: 3600"),
                                         PARAM("count: 20000, statIntervalMs: 3600000") };

    start_server(0, "");
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        sen_engine_t *members[3] = { add_member(rules[i]), add_member(rules[i]),
                                     add_member(rules[i]) };
        const sen_call_t *call = WITH_VALUE("tenant", 6);

        /* Member 0 is freed and member 1 becomes idle, each with unused leased permits. */
        unsigned passed =
            count_passes(members[0], call, 3000) + count_passes(members[1], call, 3000);
        assert_int_equal(passed, 6000);
        assert_in_range(get_cluster_status(members[1]).round_trips, 1, 300);
        free_member(members[0]);
        wait_until((passed += count_passes(members[2], call, 5000)) >= 20000);
        passed += count_passes(members[1], call, 100) + count_passes(members[2], call, 100);
        assert_int_equal(passed, 20000);
    }
}

static void test_permits_recover_over_time(void **)
{
    static const char *const rules[] = {
        FLOW("count: 3, statIntervalMs: 200"),
        FLOW("tokenBucket: {maxTokens: 3, tokensPerFill: 3, fillInterval: 0.2s}"),
        PARAM("count: 6"),
    };
    const uint64_t max_per_second[] = { 17, 15, 6 };

    start_server(0, "");
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        sen_engine_t *member = add_member(rules[i]);
        const int64_t start_ms = sen_task_now_ms();
        unsigned passed = 0;
        wait_until((passed += count_passes(member, WITH_VALUE("a", 1), 10)) >= 9);
        assert_true(passed <=
                    6 + max_per_second[i] * (uint64_t)(sen_task_now_ms() - start_ms) / 1000);
    }
}

static void test_a_block_reports_remaining_permits_and_retry_delay(void **)
{
    sen_explanation_t info;
    sen_entry_t entry;

    start_server(0, "");
    assert_int_equal(count_passes(add_member(HOURLY(10)), nullptr, 7), 7);
    sen_resource_t *api = sen_resource(add_member(HOURLY(10)), "api");
    /* The second call gets the cached block. */
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(sen_entry(api, &(sen_call_t){ .count = 4 }, &entry), SEN_BLOCK_FLOW);
        assert_in_range(entry.retry_after_ms, 3000000, 3601000);
        assert_true(sen_entry_explain(&entry, &info));
        assert_int_equal(info.remaining, 3);
        sen_explanation_free(&info);
    }
    assert_int_equal(sen_entry(api, &(sen_call_t){ .count = 11 }, &entry), SEN_BLOCK_FLOW);
    assert_int_equal(entry.retry_after_ms, SEN_RETRY_NEVER);
    assert_int_equal(sen_entry(api, &(sen_call_t){ .count = 3 }, &entry), SEN_PASS);
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_values_never_share_a_key_and_keys_expire(void **)
{
    static char large[2][5000] = { [1][4999] = 1 };
    const sen_arg_t values[] = { { "", 0 },    { "a", 1 },         { "a\0", 2 },
                                 { "a b", 3 }, { "{a}", 3 },       { "}", 1 },
                                 { "%s", 2 },  { large[0], 5000 }, { large[1], 5000 } };
    const size_t count = sizeof values / sizeof *values;
    sen_engine_t *members[2];

    start_server(0, "");
    add_members(members, 2, PARAM("count: 3, durationInSec: 3600"));
    for (size_t i = 0; i < count; i++) {
        const sen_call_t *call = WITH_VALUE(values[i].data, values[i].size);
        assert_int_equal(count_passes(members[0], call, 2) + count_passes(members[1], call, 2), 3);
    }
    assert_true(cli_output_contains("keys=10,expires=10,", 0, "INFO keyspace"));

    deployment.options.prefix = "other:";
    assert_int_equal(
        count_passes(add_member(PARAM("count: 3, durationInSec: 3600")), WITH_VALUE("a", 1), 4), 3);
}

static void test_values_beyond_max_counters_keep_their_limits(void **)
{
    deployment.options.max_counters = 64;
    start_server(0, "");
    sen_engine_t *member = add_member(PARAM("count: 1, durationInSec: 3600"));
    for (unsigned round = 0; round < 2; round++)
        for (unsigned value = 0; value < 300; value++)
            assert_int_equal(count_passes(member, WITH_VALUE(&value, sizeof value), 1), round == 0);
    assert_int_equal(get_cluster_status(member).fallbacks, 0);
}

static void test_a_per_member_limit_scales_with_the_member_count(void **)
{
    sen_engine_t *members[3];

    start_server(0, "");
    add_members(members, 3,
                FLOW("statIntervalMs: 3600000, count: 4, clusterConfig: {thresholdType: 0}"));
    assert_int_equal(count_passes(members[0], nullptr, 20), 12);
    free_member(members[2]);
    wait_until(get_cluster_status(members[0]).members == 2);
}

static void test_a_call_that_another_rule_blocks_consumes_nothing(void **)
{
    static const char rules[] = HOURLY(6) "\n" PARAM("count: 2, durationInSec: 3600");
    unsigned passed = 0;

    start_server(0, "");
    assert_int_equal(count_passes(add_member(rules), WITH_VALUE("a", 1), 2), 2);
    for (int i = 0; i < 3; i++) {
        sen_engine_t *member = add_member(rules);
        assert_int_equal(count_passes(member, WITH_VALUE("a", 1), 1), 0);
        free_member(member);
    }
    sen_engine_t *member = add_member(rules);
    wait_until((passed += count_passes(member, nullptr, 10)) >= 4);
    assert_int_equal(passed, 4);
}

static void test_lowering_the_limit_invalidates_the_lease(void **)
{
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(100000));
    assert_int_equal(count_passes(member, nullptr, 1000), 1000);
    load_rules(member, HOURLY(1010));
    assert_int_equal(count_passes(member, nullptr, 1000), 10);
}

static void test_a_related_resource_is_counted_across_members(void **)
{
    static const char rules[] =
        FLOW("statIntervalMs: 3600000, count: 5, strategy: 1, refResource: db");
    sen_engine_t *members[2];
    sen_entry_t entry;

    start_server(0, "");
    add_members(members, 2, rules);
    assert_int_equal(count_passes(members[0], nullptr, 10), 10);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(sen_entry(sen_resource(members[1], "db"), nullptr, &entry), SEN_PASS);
        sen_exit(&entry, SEN_SUCCESS);
    }
    wait_until(count_passes(members[0], nullptr, 1) == 0);
}

static void store_verdict(void *user, sen_verdict_t verdict)
{
    *(int *)user = (int)verdict;
}

/* Polls `member` as an application's event loop would. */
static sen_verdict_t enter_async(sen_engine_t *member, sen_entry_t *entry)
{
    struct pollfd ready = { .fd = sen_engine_fd(member, &error), .events = POLLIN };
    sen_verdict_t verdict;
    int async_verdict = -1;

    if (sen_entry_async(sen_resource(member, "api"), nullptr, entry, &verdict, store_verdict,
                        &async_verdict))
        return verdict;
    while (async_verdict < 0) {
        assert_int_equal(poll(&ready, 1, 40000), 1);
        sen_engine_poll(member);
    }
    return (sen_verdict_t)async_verdict;
}

static void test_async_calls_are_exact_and_share_one_pacing_queue(void **)
{
    static const char paced[] =
        FLOW("count: 0.01, controlBehavior: pacing, maxQueueingTimeMs: 250000");
    sen_entry_t entry;

    deployment.options.no_thread = true;
    start_server(0, "");
    sen_engine_t *members[] = { add_member(HOURLY(3)), add_member(HOURLY(3)) };
    for (unsigned i = 0; i < 6; i++) {
        assert_int_equal(enter_async(members[i % 2], &entry), i < 3 ? SEN_PASS : SEN_BLOCK_FLOW);
        sen_exit(&entry, SEN_SUCCESS);
    }

    load_rules(members[0], paced);
    load_rules(members[1], paced);
    for (unsigned i = 0; i < 4; i++) {
        assert_int_equal(enter_async(members[i % 2], &entry), i < 3 ? SEN_PASS : SEN_BLOCK_FLOW);
        assert_int_equal((entry.wait_ns / 1000000000 + 50) / 100, i % 3);
        sen_exit(&entry, SEN_SUCCESS);
    }
}

static void test_a_pacer_key_is_retained_for_a_large_calls_interval(void **)
{
    const sen_call_t large = { .count = 1000000 };

    start_server(0, "");
    sen_engine_t *member = add_member(FLOW("count: 1000, controlBehavior: pacing"));
    assert_int_equal(count_passes(member, &large, 1), 1);
    sleep_for_ms(1200); /* longer than the key's TTL after a call for one permit */
    assert_int_equal(
        count_passes(add_member(FLOW("count: 1000, controlBehavior: pacing")), &large, 1), 0);
}

struct shared_traffic {
    sen_engine_t *members[2];
    atomic_uint in_flight_count, max_in_flight_count, pass_count;
};

static uint64_t make_overlapping_calls(void *argument, size_t thread_index)
{
    struct shared_traffic *traffic = argument;
    sen_resource_t *api = sen_resource(traffic->members[thread_index % 2], "api");
    sen_entry_t entry;

    while (traffic->pass_count < 2000) {
        if (sen_entry(api, nullptr, &entry) != SEN_PASS) {
            usleep(100);
            continue;
        }
        const unsigned in_flight_count = ++traffic->in_flight_count;
        for (unsigned maximum = traffic->max_in_flight_count; in_flight_count > maximum;)
            atomic_compare_exchange_weak(&traffic->max_in_flight_count, &maximum, in_flight_count);
        usleep(50);
        traffic->pass_count++;
        traffic->in_flight_count--;
        sen_exit(&entry, SEN_SUCCESS);
    }
    return 0;
}

static void test_concurrency_stays_within_the_limit_and_all_units_return(void **)
{
    struct shared_traffic traffic = { 0 };
    sen_entry_t entries[7];

    start_server(0, "");
    add_members(traffic.members, 2, FLOW("grade: concurrency, count: 6"));
    run_thread_group(12, make_overlapping_calls, &traffic);
    assert_in_range(traffic.max_in_flight_count, 1, 6);

    sen_resource_t *api = sen_resource(add_member(FLOW("grade: concurrency, count: 6")), "api");
    for (int i = 0; i < 6; i++)
        wait_until(sen_entry(api, nullptr, &entries[i]) == SEN_PASS);
    assert_int_equal(sen_entry(api, nullptr, &entries[6]), SEN_BLOCK_FLOW);
    assert_int_equal(count_round_robin_passes(traffic.members, 2, 2), 0);
    for (int i = 0; i < 6; i++)
        sen_exit(&entries[i], SEN_SUCCESS);
    wait_until(count_passes(traffic.members[0], nullptr, 1) == 1);
}

static uint64_t spend_quota(void *argument, size_t thread_index)
{
    struct shared_traffic *traffic = argument;
    sen_engine_t *member = traffic->members[thread_index % 2];
    const sen_call_t call = { .no_sleep = thread_index >= 4 };

    for (const int64_t until_ms = sen_task_now_ms() + 40000;
         traffic->pass_count < 100000 && sen_task_now_ms() < until_ms; usleep(100))
        traffic->pass_count += count_passes(member, &call, 100);
    return 0;
}

static void test_racing_threads_spend_a_leased_quota_exactly(void **)
{
    struct shared_traffic traffic = { 0 };

    start_server(0, "");
    add_members(traffic.members, 2, HOURLY(100000));
    run_thread_group(6, spend_quota, &traffic);
    assert_int_equal(traffic.pass_count + count_round_robin_passes(traffic.members, 2, 100),
                     100000);
}

static void test_a_forked_child_has_no_lease_and_becomes_a_member(void **)
{
    if (has_sanitizer())
        skip();
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(3000));
    unsigned passed = count_passes(member, nullptr, 500);

    pid_t child = fork_process();
    if (child == 0) {
        assert_true(get_cluster_status(member).degraded);
        assert_ok(sen_engine_after_fork(member, &error));
        wait_until(!get_cluster_status(member).degraded);
        assert_int_equal(get_cluster_status(member).members, 2);
        assert_int_equal(count_passes(member, nullptr, 500), 500);
        sen_engine_free(member);
        _exit(0);
    }
    assert_int_equal(wait_for_exit(child), 0);
    wait_until((passed += count_passes(member, nullptr, 3000)) >= 2500);
    assert_int_equal(passed, 2500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_ten_members_share_a_limit_of_five),
        REDIS_TEST(test_leases_sum_to_the_limit_in_every_shape),
        REDIS_TEST(test_permits_recover_over_time),
        REDIS_TEST(test_a_block_reports_remaining_permits_and_retry_delay),
        REDIS_TEST(test_values_never_share_a_key_and_keys_expire),
        REDIS_TEST(test_values_beyond_max_counters_keep_their_limits),
        REDIS_TEST(test_a_per_member_limit_scales_with_the_member_count),
        REDIS_TEST(test_a_call_that_another_rule_blocks_consumes_nothing),
        REDIS_TEST(test_lowering_the_limit_invalidates_the_lease),
        REDIS_TEST(test_a_related_resource_is_counted_across_members),
        REDIS_TEST(test_async_calls_are_exact_and_share_one_pacing_queue),
        REDIS_TEST(test_a_pacer_key_is_retained_for_a_large_calls_interval),
        REDIS_TEST(test_concurrency_stays_within_the_limit_and_all_units_return),
        REDIS_TEST(test_racing_threads_spend_a_leased_quota_exactly),
        REDIS_TEST(test_a_forked_child_has_no_lease_and_becomes_a_member),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
