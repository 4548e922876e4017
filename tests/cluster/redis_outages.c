/* The calls that pass while a redis-server is down, paused, wiped or failing, and afterwards. */
#include "redis_fixture.h"

static void wait_until_degraded(sen_engine_t **members, unsigned count, bool degraded)
{
    for (unsigned i = 0; i < count; i++)
        wait_until(get_cluster_status(members[i]).degraded == degraded);
}

/* Reads the remaining permits from a call that is too large to pass. */
static uint64_t get_remaining(sen_engine_t *member)
{
    sen_explanation_t info;
    sen_entry_t entry;

    assert_int_equal(sen_entry(sen_resource(member, "api"), &(sen_call_t){ .count = 1000 }, &entry),
                     SEN_BLOCK_FLOW);
    assert_true(sen_entry_explain(&entry, &info));
    const uint64_t remaining = info.remaining;
    sen_explanation_free(&info);
    return remaining;
}

static void wait_until_remaining(sen_engine_t **members, unsigned count, uint64_t remaining)
{
    for (unsigned i = 0; i < count; i++)
        wait_until(get_remaining(members[i]) == remaining);
}

static void test_fallbacks_divide_only_the_remaining_permits(void **)
{
    sen_engine_t *members[4];

    start_server(0, "");
    add_members(members, 4, HOURLY(99));
    assert_int_equal(count_passes(members[0], nullptr, 60), 60);
    wait_until_remaining(members, 4, 39);
    kill_process(&deployment.servers[0]);

    const unsigned share = count_passes(members[1], nullptr, 100);
    assert_in_range(share, 9, 10);
    assert_int_equal(share + count_round_robin_passes(members, 4, 100), 39);
    assert_true(get_cluster_status(members[1]).degraded);
}

static void test_a_small_limit_is_shared_exactly(void **)
{
    sen_engine_t *members[10];

    start_server(0, "");
    add_members(members, 10, HOURLY(5));
    kill_process(&deployment.servers[0]);
    assert_int_equal(count_round_robin_passes(members, 10, 3), 5);
}

static void test_an_idle_member_polls_a_long_quota(void **)
{
    sen_engine_t *members[2];

    start_server(0, "");
    add_members(members, 2, HOURLY(50));
    assert_int_equal(count_passes(members[0], nullptr, 1) + count_passes(members[1], nullptr, 60),
                     50);
    /* Heartbeats alone need three seconds for 7 round trips, and a poll is due every second. */
    const uint64_t round_trips = get_cluster_status(members[0]).round_trips;
    sleep_for_ms(1300);
    wait_until(get_cluster_status(members[0]).round_trips >= round_trips + 7);
    kill_process(&deployment.servers[0]);
    assert_int_equal(count_round_robin_passes(members, 2, 50), 0);
}

static void test_a_restart_that_loses_all_data_does_not_reset_the_quota(void **)
{
    sen_engine_t *members[2];

    start_server(0, "");
    add_members(members, 2, HOURLY(99));
    assert_int_equal(count_passes(members[0], nullptr, 60), 60);
    wait_until_remaining(members, 2, 39);
    kill_process(&deployment.servers[0]);
    assert_int_equal(count_round_robin_passes(members, 2, 5), 10);

    start_server(0, "");
    wait_until_degraded(members, 2, false);
    wait_until_remaining(members, 2, 29);
    wait_until(log_contains("count in Redis again"));
    assert_int_equal(count_passes(add_member(HOURLY(99)), nullptr, 100), 29);
}

static void test_calls_stop_waiting_for_a_paused_server(void **)
{
    deployment.options.timeout_ms = 50;
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(20));
    wait_until(!get_cluster_status(member).degraded);
    suspend_process(deployment.servers[0]);

    assert_int_equal(count_passes(member, nullptr, 1), 1);
    wait_until(get_cluster_status(member).degraded);
    assert_non_null(strstr(get_cluster_status(member).last_error, "redis://127.0.0.1"));
    /* If each of these calls waited for the timeout, they would take over an hour. */
    assert_int_equal(count_passes(member, nullptr, 100000) + count_passes(member, NO_SLEEP, 10),
                     19);

    kill(deployment.servers[0], SIGCONT);
    wait_until(!get_cluster_status(member).degraded);
    deployment.options.timeout_ms = 30000;
    sen_engine_t *other = add_member(HOURLY(20));
    wait_until_remaining(&other, 1, 0);
}

static void test_a_backend_starts_without_a_server_and_connects_later(void **)
{
    deployment.ports[0] = reserve_port();
    set_url("redis://127.0.0.1:%d", deployment.ports[0]);
    sen_engine_t *member =
        add_member(FLOW("statIntervalMs: 3600000, count: 10, clusterConfig: {fallbackCount: 3}"));
    assert_int_equal(count_passes(member, nullptr, 10), 3);
    assert_true(get_cluster_status(member).degraded);
    wait_until(log_contains("use their fallbacks: redis://127.0.0.1"));

    start_server(0, "");
    wait_until(!get_cluster_status(member).degraded);
    assert_int_equal(count_passes(member, nullptr, 10), 7);
}

static void test_processes_that_start_in_an_outage_each_take_a_tenth(void **)
{
    sen_engine_t *members[10];

    deployment.ports[0] = reserve_port();
    set_url("redis://127.0.0.1:%d", deployment.ports[0]);
    for (int i = 0; i < 10; i++)
        members[i] = add_member(HOURLY(90));
    assert_int_equal(count_round_robin_passes(members, 10, 100), 90);
    assert_int_equal(count_passes(add_member(HOURLY(5)), nullptr, 10), 1);
    deployment.options.assumed_members = 3;
    assert_int_equal(count_passes(add_member(HOURLY(90)), nullptr, 100), 30);
}

static void test_a_child_that_redis_has_not_counted_takes_a_tenth(void **)
{
    deployment.options.no_thread = true;
    start_server(0, "");
    sen_engine_t *parent_member = add_member(HOURLY(90));
    kill_process(&deployment.servers[0]);

    pid_t child = fork_process();
    if (child == 0) {
        assert_ok(sen_engine_after_fork(parent_member, &error));
        _exit((int)count_passes(parent_member, nullptr, 100));
    }
    assert_int_equal(wait_for_exit(child), 9);
}

/* A second heartbeat is sent only after the reply to the first has been processed. */
static void complete_heartbeat(sen_engine_t *member)
{
    const uint64_t round_trips = get_cluster_status(member).round_trips;
    wait_until(
        (sen_engine_poll(member), get_cluster_status(member).round_trips >= round_trips + 2));
}

static void test_the_member_count_is_kept_after_all_members_stall(void **)
{
    deployment.options.no_thread = true;
    start_server(0, "");
    add_member(HOURLY(90));
    sen_engine_t *member = add_member(HOURLY(90));
    assert_int_equal(get_cluster_status(member).members, 2);

    /* Neither member is polled until its registration has expired. */
    sleep_for_ms(4100);
    complete_heartbeat(member);
    kill_process(&deployment.servers[0]);
    wait_until((sen_engine_poll(member), get_cluster_status(member).degraded));
    assert_int_equal(count_passes(member, nullptr, 100), 45);
}

static void test_lost_scripts_and_connections_lose_no_count(void **)
{
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(10));
    assert_int_equal(count_passes(member, nullptr, 3), 3);
    run_cli(0, "SCRIPT FLUSH");
    assert_int_equal(count_passes(member, nullptr, 3), 3);
    assert_int_equal(get_cluster_status(member).failures, 0);

    run_cli(0, "CLIENT KILL TYPE normal");
    wait_until(get_cluster_status(member).failures > 0 && !get_cluster_status(member).degraded);
    assert_int_equal(count_passes(member, nullptr, 10), 4);
}

static void test_a_full_or_read_only_server_counts_as_down(void **)
{
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(10));
    run_cli(0, "CONFIG SET maxmemory 1");
    wait_until(strstr(get_cluster_status(member).last_error, "OOM") &&
               get_cluster_status(member).degraded);
    run_cli(0, "CONFIG SET maxmemory 0");
    wait_until(!get_cluster_status(member).degraded);

    run_cli(0, "REPLICAOF 127.0.0.1 %d", reserve_port());
    assert_int_equal(count_passes(member, nullptr, 20), 10);
    wait_until(strstr(get_cluster_status(member).last_error, "READONLY") &&
               get_cluster_status(member).degraded);
}

static void test_a_foreign_key_affects_only_its_counter(void **)
{
    start_server(0, "");
    sen_engine_t *member = add_member(PARAM("count: 2, durationInSec: 3600"));
    assert_int_equal(count_passes(member, WITH_VALUE("a", 1), 1), 1);
    run_cli(0, "EVAL \"redis.call('SET', redis.call('KEYS', '* a')[1], 'text')\" 0");

    assert_int_equal(count_passes(member, WITH_VALUE("a", 1), 5), 1);
    wait_until(count_passes(member, WITH_VALUE("a", 1), 1) == 0 &&
               log_contains("use their fallbacks"));
    const uint64_t fallbacks = get_cluster_status(member).fallbacks;
    assert_int_equal(count_passes(member, WITH_VALUE("b", 1), 5), 2);
    assert_int_equal(get_cluster_status(member).fallbacks, fallbacks);
}

static void test_only_a_killed_process_loses_its_concurrency_units(void **)
{
    static const char rules[] = FLOW("grade: concurrency, count: 3");
    sen_entry_t entries[3];

    start_server(0, "");
    pid_t child = fork_process();
    if (child == 0) {
        sen_resource_t *api = sen_resource(add_member(rules), "api");
        for (int i = 0; i < 2; i++)
            assert_int_equal(sen_entry(api, nullptr, &entries[i]), SEN_PASS);
        raise(SIGKILL);
    }
    sen_resource_t *api = sen_resource(add_member(rules), "api");
    assert_int_equal(sen_entry(api, nullptr, &entries[0]), SEN_PASS);
    assert_int_equal(wait_for_exit(child), 128 + SIGKILL);

    sen_engine_t *other = add_member(rules);
    for (int i = 1; i < 3; i++)
        wait_until(sen_entry(sen_resource(other, "api"), nullptr, &entries[i]) == SEN_PASS);
    wait_until(get_cluster_status(other).members == 2);
    assert_int_equal(count_passes(other, nullptr, 1), 0);
    for (int i = 0; i < 3; i++)
        sen_exit(&entries[i], SEN_SUCCESS);
}

/* Adds 1 for a pass and 100 for a block. */
static void count_verdict(void *user, sen_verdict_t verdict)
{
    *(unsigned *)user += verdict == SEN_PASS ? 1 : 100;
}

static void test_freeing_the_engine_completes_pending_calls(void **)
{
    sen_entry_t entries[3];
    sen_verdict_t verdict;
    unsigned verdicts = 0;

    deployment.options = (sen_redis_options_t){ .no_thread = true, .timeout_ms = 500 };
    start_server(0, "");
    sen_engine_t *member = add_member(HOURLY(2));
    kill(deployment.servers[0], SIGSTOP);
    for (int i = 0; i < 3; i++)
        if (sen_entry_async(sen_resource(member, "api"), nullptr, &entries[i], &verdict,
                            count_verdict, &verdicts))
            count_verdict(&verdicts, verdict);
    free_member(member);
    assert_int_equal(verdicts, 102);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_fallbacks_divide_only_the_remaining_permits),
        REDIS_TEST(test_a_small_limit_is_shared_exactly),
        REDIS_TEST(test_an_idle_member_polls_a_long_quota),
        REDIS_TEST(test_a_restart_that_loses_all_data_does_not_reset_the_quota),
        REDIS_TEST(test_calls_stop_waiting_for_a_paused_server),
        REDIS_TEST(test_a_backend_starts_without_a_server_and_connects_later),
        REDIS_TEST(test_processes_that_start_in_an_outage_each_take_a_tenth),
        REDIS_TEST(test_a_child_that_redis_has_not_counted_takes_a_tenth),
        REDIS_TEST(test_the_member_count_is_kept_after_all_members_stall),
        REDIS_TEST(test_lost_scripts_and_connections_lose_no_count),
        REDIS_TEST(test_a_full_or_read_only_server_counts_as_down),
        REDIS_TEST(test_a_foreign_key_affects_only_its_counter),
        REDIS_TEST(test_freeing_the_engine_completes_pending_calls),
        REDIS_TEST(test_only_a_killed_process_loses_its_concurrency_units),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
