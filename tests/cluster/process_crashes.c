/* Workers that are killed or stopped, or that drop root privileges. */
#include "shm_fixture.h"

#define NOBODY_ID 65534

static const char one_unit_rules[] =
    "flow: [{resource: api, grade: concurrency, count: 1, clusterMode: true}]";

static void hold_unit(struct cluster *cluster, struct fixture *member)
{
    sen_entry_t entry;
    cluster->pass_count += fixture_enter(member, "api", nullptr, &entry) == SEN_PASS;
    cluster->ready_count++;
    pause();
}

/* A worker holds its concurrency unit while it is stopped, and loses it when it is killed. */
static void assert_unit_held_until_killed(struct cluster *cluster, struct fixture *member,
                                          worker_function_t *function)
{
    const pid_t worker = fork_worker(cluster, member, function);
    wait_until(cluster->ready_count == 1);
    assert_int_equal(cluster->pass_count, 1);
    suspend_process(worker);
    assert_int_equal(get_status(member).members, 2);
    assert_int_equal(fixture_get_stats(member, "api").in_flight, 1);
    assert_int_equal(fixture_call(member, "api", nullptr), SEN_BLOCK_FLOW);

    kill_group_process(&cluster->workers, worker);
    wait_until(fixture_call(member, "api", nullptr) == SEN_PASS);
    assert_int_equal(get_status(member).members, 1);
    assert_int_equal(fixture_get_stats(member, "api").in_flight, 0);
}

static void test_a_stopped_worker_keeps_its_unit_and_a_killed_one_loses_it(void **state)
{
    assert_unit_held_until_killed(*state, create_member(*state, one_unit_rules), hold_unit);
}

static void drop_root_and_hold_unit(struct cluster *cluster, struct fixture *member)
{
    if (setgid(NOBODY_ID) != 0 || setuid(NOBODY_ID) != 0)
        _exit(1);
    hold_unit(cluster, member);
}

static void test_a_worker_may_drop_root(void **state)
{
    if (geteuid() != 0)
        skip();
    assert_unit_held_until_killed(*state, create_member(*state, one_unit_rules),
                                  drop_root_and_hold_unit);
}

static void test_a_worker_that_cannot_open_the_file_again_is_a_member_too(void **state)
{
    struct cluster *cluster = *state;
    struct fixture *member = create_member(cluster, one_unit_rules);
    assert_int_equal(unlink(cluster->path), 0);
    assert_unit_held_until_killed(cluster, member, hold_unit);
}

static void hold_unit_and_fork(struct cluster *cluster, struct fixture *member)
{
    sen_entry_t entry;
    cluster->pass_count += fixture_enter(member, "api", nullptr, &entry) == SEN_PASS;
    if (fork() == 0) {
        sen_exit(&entry, SEN_SUCCESS); /* the entry is the parent's, so this must release nothing */
        alarm(100);
        for (cluster->ready_count++; cluster->done_count == 0;)
            sleep_for_ms(1);
        _exit(0);
    }
    pause();
}

static void test_a_child_does_not_retain_its_dead_parents_membership(void **state)
{
    struct cluster *cluster = *state;
    assert_unit_held_until_killed(cluster, create_member(cluster, one_unit_rules),
                                  hold_unit_and_fork);
    cluster->done_count = 1;
}

static void test_a_reused_member_index_inherits_no_unit(void **state)
{
    struct cluster *cluster = *state;
    cluster->options.max_members = 2;
    struct fixture *member = create_member(cluster, one_unit_rules);
    for (uint64_t round = 1; round <= 3; round++) {
        const pid_t worker = fork_worker(cluster, member, hold_unit);
        wait_until(cluster->ready_count == round);
        assert_int_equal(cluster->pass_count, round);
        kill_group_process(&cluster->workers, worker);
    }
}

static const char mixed_rules[] =
    "flow:\n"
    "- {resource: api, grade: concurrency, count: 50, clusterMode: true}\n"
    "- {resource: api, count: 1000000000, clusterMode: true}\n"
    "param:\n"
    "- {resource: api, paramIdx: 0, grade: concurrency, count: 50, clusterMode: true}\n"
    "- {resource: api, paramIdx: 0, count: 3, statIntervalMs: 10000, clusterMode: true}\n";

/* A new value gets exactly three permits, whatever locks, pins and units dead workers held. */
static void assert_exact_limits(struct cluster *cluster, struct fixture *member, unsigned value)
{
    cluster->now_ns += 20000 * MS;
    const uint64_t overflows = fixture_get_engine_stats(member).overflows;
    assert_int_equal(count_value_passes(member, value, 5), 3);
    assert_int_equal(fixture_get_engine_stats(member).overflows, overflows);
    assert_int_equal(fixture_get_stats(member, "api").in_flight, 0);

    sen_entry_t held[51];
    for (size_t i = 0; i < LENGTH(held); i++)
        assert_int_equal(fixture_enter(member, "api", nullptr, &held[i]) == SEN_PASS, i < 50);
    for (size_t i = 0; i < LENGTH(held); i++)
        sen_exit(&held[i], SEN_SUCCESS);
}

static void call_values_forever(struct cluster *cluster, struct fixture *member)
{
    for (unsigned value = (unsigned)getpid() << 10;; value++) {
        cluster->now_ns += 1000 * MS;
        count_value_passes(member, value % 100, 1);
        cluster->pass_count++;
    }
}

static void test_workers_killed_and_stopped_under_load_leave_the_limits_exact(void **state)
{
    skip_under_thread_sanitizer();
    struct cluster *cluster = *state;
    cluster->options.max_values = 1;
    struct fixture *member = create_member(cluster, mixed_rules);
    for (unsigned round = 0; round < 25; round++) {
        const pid_t stopped = fork_worker(cluster, member, call_values_forever);
        const pid_t killed = fork_worker(cluster, member, call_values_forever);
        const pid_t survivor = fork_worker(cluster, member, call_values_forever);
        wait_until(cluster->pass_count > 100);
        suspend_process(stopped);
        kill_group_process(&cluster->workers, killed);
        cluster->pass_count = 0;
        wait_until(cluster->pass_count > 100);
        kill_group_process(&cluster->workers, survivor);
        kill_group_process(&cluster->workers, stopped);
        cluster->pass_count = 0;
        assert_exact_limits(cluster, member, 1000 + round);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_a_stopped_worker_keeps_its_unit_and_a_killed_one_loses_it),
        CLUSTER_TEST(test_a_worker_may_drop_root),
        CLUSTER_TEST(test_a_worker_that_cannot_open_the_file_again_is_a_member_too),
        CLUSTER_TEST(test_a_child_does_not_retain_its_dead_parents_membership),
        CLUSTER_TEST(test_a_reused_member_index_inherits_no_unit),
        CLUSTER_TEST(test_workers_killed_and_stopped_under_load_leave_the_limits_exact),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
