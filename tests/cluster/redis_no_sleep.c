/* no_sleep calls against a real redis-server: prefetched leases, credit and pacing. */
#include "redis_fixture.h"

static void test_no_sleep_calls_never_exceed_a_small_limit(void **)
{
    sen_engine_t *members[4];
    unsigned passed = 0;
    unsigned call_index = 0;

    start_server(0, "");
    add_members(members, 4, HOURLY(5));
    wait_until((passed += count_passes(members[call_index++ % 4], NO_SLEEP, 1)) >= 5);
    for (call_index = 0; call_index < 40; call_index++, sleep_for_ms(2))
        passed += count_passes(members[call_index % 4], NO_SLEEP, 1);
    assert_int_equal(passed, 5);
}

static void test_a_new_members_no_sleep_calls_never_exceed_a_spent_quota(void **)
{
    static const char *const rules[] = { HOURLY(1000), BUCKET(1000),
                                         PARAM("count: 1000, durationInSec: 3600") };

    start_server(0, "");
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        sen_call_t call = *WITH_VALUE("tenant", 6);
        call.count = 999;
        assert_int_equal(count_passes(add_member(rules[i]), &call, 1), 1);

        call.count = 1;
        call.no_sleep = true;
        sen_engine_t *member = add_member(rules[i]);
        unsigned passed = 0;
        wait_until((passed += count_passes(member, &call, 20)) > 0);
        assert_int_equal(passed + count_passes(add_member(rules[i]), &call, 20), 1);
    }
}

/* With no_thread and no polling, nothing is fetched after attaching or loading has returned. */
static void test_the_first_no_sleep_calls_pass_under_a_large_limit(void **)
{
    static const char *const rules[] = {
        FLOW("count: 10000"), FLOW("grade: concurrency, count: 10000"),
        FLOW("tokenBucket: {maxTokens: 10000, tokensPerFill: 10000, fillInterval: 1s}")
    };
    sen_engine_t *member = nullptr;

    deployment.options.no_thread = true;
    start_server(0, "");
    /* A lease expires after a second, so retry in case the machine stalls for that long. */
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        wait_until(
            (free_member(member), count_passes(member = add_member(rules[i]), NO_SLEEP, 20) == 20));
    wait_until((free_member(member), load_rules(member = add_member(rules[0]), FLOW("count: 9000")),
                count_passes(member, NO_SLEEP, 20) == 20));
}

static void test_idle_members_prefetch_at_most_one_percent(void **)
{
    sen_engine_t *members[4];
    sen_entry_t entry;

    start_server(0, "");
    add_members(members, 4, "flow: []");
    for (int i = 0; i < 4; i++)
        load_rules(members[i], FLOW("count: 400"));
    sleep_for_ms(100);
    sen_resource_t *api = sen_resource(members[0], "api");
    assert_int_equal(sen_entry(api, &(sen_call_t){ .count = 396 }, &entry), SEN_PASS);
    sen_exit(&entry, SEN_SUCCESS);
}

/* The first lease has one permit. The pause after each call allows the next lease to arrive. */
static uint64_t count_round_trips_of_fifty_calls(void)
{
    sen_engine_t *member = add_member(FLOW("count: 199"));

    for (int i = 0; i < 50; i++, usleep(2000))
        count_passes(member, nullptr, 1);
    const uint64_t round_trips = get_cluster_status(member).round_trips;
    free_member(member);
    return round_trips;
}

static void test_a_prefetched_lease_grows_with_demand(void **)
{
    start_server(0, "");
    wait_until(count_round_trips_of_fifty_calls() < 25);
}

static unsigned count_first_passes_in_child(sen_engine_t *member)
{
    pid_t child = fork_process();

    if (child == 0) {
        assert_ok(sen_engine_after_fork(member, &error));
        _exit((int)count_passes(member, NO_SLEEP, 20));
    }
    const int pass_count = wait_for_exit(child);
    assert_in_range(pass_count, 0, 20);
    return (unsigned)pass_count;
}

static void test_a_new_rule_and_a_forked_child_get_a_lease_before_any_call(void **)
{
    deployment.options.no_thread = true;
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(10000));
    assert_false(cli_output_contains(":flow:", 0, "KEYS '*'"));
    load_rules(member, FLOW("count: 10000"));
    wait_until((sen_engine_poll(member), cli_output_contains(":flow:", 0, "KEYS '*'")));
    wait_until(count_first_passes_in_child(member) == 20);

    load_rules(member, "flow: []");
    wait_until((sen_engine_poll(member), !cli_output_contains(":flow:", 0, "KEYS '*'")));
}

static void test_credit_passes_and_counts_the_first_no_sleep_call(void **)
{
    deployment.options.credit = true;
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(100));
    assert_int_equal(count_passes(member, NO_SLEEP, 1), 1);
    free_member(member);
    assert_int_equal(count_passes(add_member(HOURLY(100)), nullptr, 200), 99);
}

static void test_a_quota_that_is_known_to_be_spent_gives_no_credit(void **)
{
    deployment.options.credit = true;
    start_server(0, "");
    sen_engine_t *member = add_member(PARAM("count: 1000, durationInSec: 3600"));
    sen_call_t call = *WITH_VALUE("tenant", 6);
    call.count = 1000;
    assert_int_equal(count_passes(member, &call, 1), 1);

    /* Credit requires the counter's last reply to be over ten seconds old. */
    sleep_for_ms(10300);
    call.count = 1;
    call.no_sleep = true;
    assert_int_equal(count_passes(member, &call, 10), 0);
}

static void test_no_sleep_calls_are_paced_at_the_members_share_of_the_rate(void **)
{
    sen_engine_t *members[2];
    sen_entry_t entry;

    start_server(0, "");
    add_members(members, 2,
                FLOW("count: 0.01, controlBehavior: pacing, maxQueueingTimeMs: 300000"));
    for (unsigned i = 0; i < 3; i++) {
        assert_int_equal(sen_entry(sen_resource(members[0], "api"), NO_SLEEP, &entry),
                         i < 2 ? SEN_PASS : SEN_BLOCK_FLOW);
        assert_int_equal((entry.wait_ns / 1000000000 + 50) / 100, i == 1 ? 2 : 0);
        sen_exit(&entry, SEN_SUCCESS);
    }
    assert_int_equal(get_cluster_status(members[0]).fallbacks, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_no_sleep_calls_never_exceed_a_small_limit),
        REDIS_TEST(test_a_new_members_no_sleep_calls_never_exceed_a_spent_quota),
        REDIS_TEST(test_the_first_no_sleep_calls_pass_under_a_large_limit),
        REDIS_TEST(test_idle_members_prefetch_at_most_one_percent),
        REDIS_TEST(test_a_prefetched_lease_grows_with_demand),
        REDIS_TEST(test_a_new_rule_and_a_forked_child_get_a_lease_before_any_call),
        REDIS_TEST(test_credit_passes_and_counts_the_first_no_sleep_call),
        REDIS_TEST(test_a_quota_that_is_known_to_be_spent_gives_no_credit),
        REDIS_TEST(test_no_sleep_calls_are_paced_at_the_members_share_of_the_rate),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
