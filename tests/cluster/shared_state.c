/* Each member reads the statistics of all members, and its controls apply to all. */
#include "shm_fixture.h"

static const char rules[] =
    "flow:\n"
    "- {resource: api, count: 1000, clusterMode: true}\n"
    "- {resource: local, tokenBucket: {maxTokens: 100, fillInterval: 1s}}\n"
    "- {resource: closed, count: 0, runtimeKey: maintenance}\n"
    "degrade:\n"
    "- {resource: db, grade: errorCount, count: 9, timeWindow: 10}\n"
    "- {resource: db, grade: errorRatio, count: 0.9, timeWindow: 10}\n"
    "- {resource: 'host-.*', regex: true, grade: errorCount, count: 9, timeWindow: 10}\n";

static void make_calls(struct cluster *, struct fixture *member)
{
    sen_entry_t outer;
    fixture_count_passes(member, "api", CALL(.origin = "web", .inbound = true), 300);
    fixture_count_passes(member, "api", CALL(.origin = "app", .inbound = true), 100);
    fixture_count_passes(member, "local", nullptr, 150);
    fixture_enter(member, "page", CALL(.entrance = "front"), &outer);
    fixture_call_with_failure(member, "part", CALL(.parent = &outer, .count = 5));
    sen_exit(&outer, SEN_CANCELLED);
}

static void append_row(void *text, const sen_stats_row_t *row)
{
    (void)sprintf(strchr(text, '\0'), "[%s|%s|%s|%s %d]", row->resource, row->origin, row->entrance,
                  row->parent, (int)(row->stats.passes + row->stats.blocks));
}

static void assert_has_row(struct fixture *member, sen_scope_t scope, const char *resource,
                           const char *row)
{
    char text[1024] = "";
    assert_int_equal(sen_stats_each(member->engine, scope, resource, append_row, text), 0);
    assert_contains(text, row);
}

static void test_statistics_include_workers_that_have_exited(void **state)
{
    skip_under_thread_sanitizer();
    struct cluster *cluster = *state;
    struct fixture *parent = create_member(cluster, rules);
    for (int i = 0; i < 4; i++)
        fork_worker(cluster, parent, make_calls);
    wait_for_process_group(&cluster->workers);

    const sen_stats_t api = fixture_get_stats(parent, "api");
    assert_int_equal(api.passes, 1000);
    assert_int_equal(api.completions, 1000);
    assert_int_equal(api.blocks_by[SEN_BLOCK_FLOW], 600);
    assert_int_equal(fixture_get_engine_stats(parent).inbound.blocks, 600);
    assert_int_equal(fixture_get_stats(parent, "local").passes, 400);
    assert_int_equal(fixture_get_stats(parent, "local").rate_limited, 200);
    assert_int_equal(fixture_get_stats(parent, "part").errors, 20);
    assert_int_equal(fixture_get_stats(parent, "page").completions, 0);
    assert_has_row(parent, SEN_BY_RESOURCE, nullptr, "[closed||| 0]");
    assert_has_row(parent, SEN_BY_RESOURCE, nullptr, "[api||| 1600]");
    assert_has_row(parent, SEN_BY_ORIGIN, "api", "[api|web|| 1200]");
    assert_has_row(parent, SEN_BY_ENTRANCE, nullptr, "[page||front| 4]");
    assert_has_row(parent, SEN_BY_PARENT, "part", "[part||front|page 20]");
}

static void test_calls_in_flight_and_response_times_are_summed(void **state)
{
    struct cluster *cluster = *state;
    struct fixture *first = create_member(cluster, rules);
    struct fixture *second = create_member(cluster, rules);
    sen_entry_t entries[2];
    fixture_count_passes(first, "api", nullptr, 100);
    fixture_enter(first, "api", CALL(.count = 9), &entries[0]);
    fixture_enter(second, "api", CALL(.count = 3), &entries[1]);
    assert_int_equal(fixture_get_stats(second, "api").in_flight, 2);
    cluster->now_ns += 7 * MS;
    sen_exit(&entries[0], SEN_SUCCESS);
    assert_int_equal(fixture_get_stats(second, "api").in_flight, 1);
    assert_int_equal(fixture_get_stats(second, "api").response_us, 7000);
    sen_exit(&entries[1], SEN_CANCELLED);
    assert_int_equal(fixture_get_stats(first, "api").in_flight, 0);
}

static void test_switches_apply_to_current_and_future_members(void **state)
{
    struct fixture *admin = create_member(*state, nullptr);
    struct fixture *worker = create_member(*state, rules);
    assert_int_equal(fixture_count_passes(worker, "closed", nullptr, 100), 0);
    assert_int_equal(sen_switch_set(admin->engine, "maintenance", SEN_SWITCH_OFF, nullptr), 0);
    assert_int_equal(fixture_count_passes(worker, "closed", nullptr, 100), 100);

    struct fixture *late_member = create_member(*state, rules);
    assert_int_equal(sen_switch_get(late_member->engine, "maintenance"), SEN_SWITCH_OFF);
    assert_int_equal(
        sen_switch_set(late_member->engine, "maintenance", SEN_SWITCH_DEFAULT, nullptr), 0);
    assert_int_equal(fixture_count_passes(worker, "closed", nullptr, 100), 0);

    sen_engine_set_enabled(admin->engine, false);
    assert_false(sen_engine_enabled(late_member->engine));
    assert_int_equal(fixture_count_passes(worker, "closed", nullptr, 100), 100);
    sen_engine_set_enabled(admin->engine, true);
    assert_int_equal(fixture_count_passes(worker, "closed", nullptr, 100), 0);
}

static void test_forced_breakers_apply_to_all_members(void **state)
{
    struct fixture *admin = create_member(*state, rules);
    struct fixture *worker = create_member(*state, rules);
    struct fixture *late_member = create_member(*state, nullptr);
    assert_int_equal(fixture_count_passes(worker, "db", nullptr, 100), 100);
    assert_int_equal(
        sen_breaker_force(admin->engine, "db", SEN_BREAKER_ALL, SEN_BREAKER_OPEN, nullptr), 0);
    assert_int_equal(fixture_call(worker, "db", nullptr), SEN_BLOCK_DEGRADE);
    assert_int_equal(fixture_call(late_member, "db", nullptr), SEN_PASS);
    fixture_load(late_member, "%s", rules);
    assert_int_equal(fixture_call(late_member, "db", nullptr), SEN_BLOCK_DEGRADE);

    assert_int_equal(sen_breaker_release(admin->engine, "db", 0, nullptr), 0);
    assert_int_equal(fixture_call(worker, "db", nullptr), SEN_BLOCK_DEGRADE);
    assert_int_equal(sen_breaker_release(late_member->engine, "db", 1, nullptr), 0);
    assert_int_equal(fixture_call(worker, "db", nullptr), SEN_PASS);

    /* After the release, each member's breaker is independent again. */
    for (int i = 0; i < 10; i++)
        fixture_call_with_failure(worker, "db", nullptr);
    assert_int_equal(sen_switch_set(admin->engine, "maintenance", SEN_SWITCH_ON, nullptr), 0);
    assert_int_equal(fixture_call(worker, "db", nullptr), SEN_BLOCK_DEGRADE);
    assert_int_equal(fixture_call(admin, "db", nullptr), SEN_PASS);
}

static void test_a_patterns_breaker_can_be_forced_from_a_member_that_never_used_it(void **state)
{
    struct fixture *admin = create_member(*state, rules);
    struct fixture *worker = create_member(*state, rules);
    struct fixture *other = create_member(*state, rules);
    assert_int_equal(fixture_call_named(worker, "host-1", nullptr), SEN_PASS);
    assert_int_equal(sen_breaker_force(admin->engine, "host-1", 0, SEN_BREAKER_OPEN, nullptr), 0);
    assert_int_equal(fixture_call_named(worker, "host-1", nullptr), SEN_BLOCK_DEGRADE);
    assert_int_equal(fixture_call_named(other, "host-1", nullptr), SEN_BLOCK_DEGRADE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_statistics_include_workers_that_have_exited),
        CLUSTER_TEST(test_calls_in_flight_and_response_times_are_summed),
        CLUSTER_TEST(test_switches_apply_to_current_and_future_members),
        CLUSTER_TEST(test_forced_breakers_apply_to_all_members),
        CLUSTER_TEST(test_a_patterns_breaker_can_be_forced_from_a_member_that_never_used_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
