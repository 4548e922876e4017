/* Every kind of limit, shared through the file. */
#include "rule_text.h"
#include "shm_fixture.h"

#include "support/thread_group.h"

enum { WORKER_COUNT = 8, LIMIT = 3600, VALUE_COUNT = 500 };

/* The workers' call counts are in the ratio 1:2:...:8, and sum to twice the limit. */
static void make_uneven_calls(struct cluster *cluster, struct fixture *member)
{
    const uint64_t rank = ++cluster->ready_count;
    poll_until(cluster->ready_count >= WORKER_COUNT, usleep(100));
    cluster->pass_count +=
        fixture_count_passes(member, "api", CALL(VALUE("ann")), rank * 2 * LIMIT / 36);
}

static void test_eight_processes_pass_exactly_the_limit_in_each_window(void **state)
{
    skip_under_thread_sanitizer();
    static const char *const rules[] = {
        FLOW("count: 3600"),
        FLOW("count: 3600, statIntervalMs: 60000, sampleCount: 60"),
        FLOW("count: 3600, statIntervalMs: 100000, sampleCount: 1000, strictWindow: true"),
        FLOW("tokenBucket: {maxTokens: 3600, tokensPerFill: 3600, fillInterval: 1s}"),
        FLOW("count: 3600, controlBehavior: pacing, maxQueueingTimeMs: 999, limitApp: other"),
        PARAM("count: 3600"),
        PARAM("count: 3600, statIntervalMs: 60000"),
    };
    struct cluster *cluster = *state;
    struct fixture *parent = create_member(cluster, nullptr);
    for (size_t i = 0; i < 2 * LENGTH(rules); i++) {
        fixture_load(parent, "%s", rules[i / 2]);
        cluster->now_ns += 200000 * MS;
        cluster->pass_count = cluster->ready_count = 0;
        for (int worker = 0; worker < WORKER_COUNT; worker++)
            fork_worker(cluster, parent, make_uneven_calls);
        wait_for_process_group(&cluster->workers);
        /* A queue of 999 ms holds the call that is due at once, and 3,596 more. */
        assert_int_equal(cluster->pass_count, strstr(rules[i / 2], "pacing") ? 3597 : LIMIT);
    }
}

static void attach_and_call_each_value(struct cluster *cluster, struct fixture *member)
{
    cluster->ready_count++;
    poll_until(cluster->ready_count >= WORKER_COUNT, usleep(100));
    if (sen_cluster_use_shared_memory(member->engine, cluster->path, nullptr) != 0)
        _exit(1);
    for (unsigned value = 0; value < VALUE_COUNT; value++)
        cluster->pass_count += count_value_passes(member, value, 2);
    cluster->done_count++;
    wait_until(cluster->done_count == WORKER_COUNT);
}

static void test_unrelated_processes_race_to_create_the_file_and_each_value(void **state)
{
    skip_under_thread_sanitizer();
    struct cluster *cluster = *state;
    struct fixture *unattached = create_engine(cluster, PARAM("count: 5, durationInSec: 60"));
    for (int worker = 0; worker < WORKER_COUNT; worker++)
        fork_worker(cluster, unattached, attach_and_call_each_value);
    wait_for_process_group(&cluster->workers);
    assert_int_equal(cluster->pass_count, 5 * VALUE_COUNT);
}

static uint64_t call_each_value(void *member, size_t)
{
    uint64_t passes = 0;
    for (unsigned value = 0; value < VALUE_COUNT; value++)
        passes += count_value_passes(member, value, 2);
    return passes;
}

static void test_threads_of_one_member_race_to_create_and_evict_each_value(void **state)
{
    struct cluster *cluster = *state;
    cluster->options.max_values = VALUE_COUNT + 100;
    struct fixture *member = create_member(cluster, nullptr);
    for (int round = 0; round < 4; round++, cluster->now_ns += 5000 * MS) {
        fixture_load(member, PARAM("count: 5, statIntervalMs: %d"), 2000 + 100 * round);
        const uint64_t passes = run_thread_group(4, call_each_value, member);
        /* Rarely, the hash function fills one set with busy values. */
        assert_in_range(
            passes, fixture_get_engine_stats(member).overflows ? 4 * VALUE_COUNT : 5 * VALUE_COUNT,
            5 * VALUE_COUNT);
    }
    assert_true(fixture_get_engine_stats(member).evictions > 0);
}

static void enter_repeatedly(struct cluster *cluster, struct fixture *member)
{
    for (int i = 0; i < 3000; i++) {
        sen_entry_t entry;
        if (fixture_enter(member, "api", CALL(VALUE("ann")), &entry) != SEN_PASS)
            continue;
        cluster->violation_count += ++cluster->in_flight_count > 3;
        if (i % 64 == 0)
            usleep(1);
        cluster->in_flight_count--;
        sen_exit(&entry, SEN_SUCCESS);
    }
}

static void test_calls_in_flight_never_exceed_the_limit_and_leak_no_unit(void **state)
{
    skip_under_thread_sanitizer();
    static const char *const rules[] = { FLOW("grade: concurrency, count: 3"),
                                         PARAM("grade: concurrency, count: 3") };
    struct cluster *cluster = *state;
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *member = create_member(cluster, rules[i]);
        struct fixture *other = create_member(cluster, rules[i]);
        for (int worker = 0; worker < WORKER_COUNT; worker++)
            fork_worker(cluster, member, enter_repeatedly);
        wait_for_process_group(&cluster->workers);
        assert_int_equal(cluster->violation_count, 0);

        sen_entry_t held[3];
        for (size_t k = 0; k < LENGTH(held); k++)
            assert_int_equal(fixture_enter(member, "api", CALL(VALUE("ann")), &held[k]), SEN_PASS);
        assert_int_not_equal(fixture_call(other, "api", CALL(VALUE("ann"))), SEN_PASS);
        sen_exit(&held[1], SEN_SUCCESS);
        assert_int_equal(fixture_call(other, "api", CALL(VALUE("ann"))), SEN_PASS);
    }
}

static void test_paced_calls_queue_behind_those_of_other_members(void **state)
{
    const char *rules = FLOW("count: 10, controlBehavior: pacing");
    struct fixture *members[] = { create_member(*state, rules), create_member(*state, rules) };
    for (uint64_t i = 0; i < 6; i++) {
        sen_entry_t entry;
        assert_int_equal(fixture_enter(members[i % 2], "api", nullptr, &entry), SEN_PASS);
        assert_int_equal(entry.wait_ns, i * 100 * MS);
    }
    assert_int_equal(fixture_call(members[0], "api", nullptr), SEN_BLOCK_FLOW);
}

static void test_a_count_per_member_follows_the_live_members(void **state)
{
    struct cluster *cluster = *state;
    const char *rules = FLOW("count: 10, clusterConfig: {thresholdType: 0}");
    struct fixture *first = create_member(cluster, rules);
    struct fixture *second = create_member(cluster, rules);
    create_member(cluster, rules);
    assert_int_equal(fixture_count_passes(first, "api", nullptr, 100), 30);
    free_member(second);
    cluster->now_ns += 1000 * MS;
    assert_int_equal(fixture_count_passes(first, "api", nullptr, 100), 20);
}

static void test_the_cluster_window_averages_the_count_per_second(void **state)
{
    struct cluster *cluster = *state;
    struct fixture *member =
        create_member(cluster, FLOW("count: 10, clusterConfig: {windowIntervalMs: 3000}"));
    sen_entry_t entry;
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 100), 30);
    cluster->now_ns += 2900 * MS;
    assert_int_equal(fixture_enter(member, "api", nullptr, &entry), SEN_BLOCK_FLOW);
    assert_int_equal(entry.retry_after_ms, 100);
    cluster->now_ns += 100 * MS;
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 100), 30);
}

static void test_members_with_different_versions_of_a_rule_share_its_counter(void **state)
{
    struct fixture *old =
        create_member(*state, FLOW("count: 10, id: 1, clusterConfig: {flowId: 1}"));
    struct fixture *new =
        create_member(*state, FLOW("count: 15, id: 2, clusterConfig: {flowId: 2}"));
    assert_int_equal(fixture_count_passes(old, "api", nullptr, 100), 10);
    assert_int_equal(fixture_count_passes(new, "api", nullptr, 100), 5);

    fixture_load(old, PARAM("count: 4, statIntervalMs: 60000"));
    fixture_load(new,
                 PARAM("count: 4, statIntervalMs: 60000, "
                       "paramFlowItemList: [{object: '7', count: 6}, {object: '8', count: 2}]"));
    assert_int_equal(count_value_passes(old, 7, 10), 4);
    assert_int_equal(count_value_passes(new, 7, 10), 2);
    assert_int_equal(count_value_passes(new, 8, 10), 2);
    assert_int_equal(count_value_passes(old, 8, 10), 2);
}

static void test_a_faster_refill_rate_is_not_retroactive(void **state)
{
    struct cluster *cluster = *state;
    struct fixture *slow =
        create_member(cluster, FLOW("tokenBucket: {maxTokens: 99, fillInterval: 1s}"));
    struct fixture *fast = create_member(
        cluster, FLOW("tokenBucket: {maxTokens: 99, tokensPerFill: 10, fillInterval: 0.5s}"));
    assert_int_equal(fixture_count_passes(slow, "api", nullptr, 200), 99);
    cluster->now_ns += 3000 * MS;
    assert_int_equal(fixture_count_passes(fast, "api", nullptr, 200), 3);
    cluster->now_ns += 1000 * MS;
    assert_int_equal(fixture_count_passes(fast, "api", nullptr, 200), 20);
}

static void test_rules_with_different_identities_have_separate_counters(void **state)
{
    struct cluster *cluster = *state;
    const char *rules = "flow:\n"
                        "- {resource: 'r.*', regex: true, count: 3, clusterMode: true}\n"
                        "- {resource: twice, count: 9, clusterMode: true}\n"
                        "- {resource: twice, count: 8, clusterMode: true}\n"
                        "- {resource: 'a:b', limitApp: c, count: 2, clusterMode: true}\n"
                        "- {resource: a, limitApp: 'b:c', count: 2, clusterMode: true}\n"
                        "- {resource: local, count: 5}\n";
    struct fixture *first = create_member(cluster, rules);
    struct fixture *second = create_member(cluster, rules);
    assert_int_equal(fixture_count_passes(first, "r1", nullptr, 10), 3);
    assert_int_equal(fixture_count_passes(second, "r1", nullptr, 10), 0);
    assert_int_equal(fixture_count_passes(second, "r2", nullptr, 10), 3);
    assert_int_equal(fixture_count_passes(first, "twice", nullptr, 20), 8);
    assert_int_equal(fixture_count_passes(first, "a:b", CALL(.origin = "c"), 10), 2);
    assert_int_equal(fixture_count_passes(first, "a", CALL(.origin = "b:c"), 10), 2);
    assert_int_equal(fixture_count_passes(first, "local", nullptr, 10), 5);
    assert_int_equal(fixture_count_passes(second, "local", nullptr, 10), 5);

    struct fixture *other_app = fixture_new(&(sen_config_t){ .app = "bank" });
    fixture_load(other_app, "%s", rules);
    assert_int_equal(sen_cluster_use_shared_memory(other_app->engine, cluster->path, nullptr), 0);
    assert_int_equal(fixture_count_passes(other_app, "r1", nullptr, 10), 3);
    fixture_free(other_app);
}

static void test_long_values_have_the_same_distinct_keys_in_every_member(void **state)
{
    struct fixture *first = create_member(*state, PARAM("count: 3"));
    struct fixture *second = create_member(*state, PARAM("count: 3"));
    char value[1000] = "";
    memset(value, 'v', sizeof value - 1);
    assert_int_equal(fixture_count_passes(first, "api", CALL(VALUE(value)), 2), 2);
    assert_int_equal(fixture_count_passes(second, "api", CALL(VALUE(value)), 9), 1);
    value[900] = 'w';
    assert_int_equal(fixture_count_passes(second, "api", CALL(VALUE(value)), 9), 3);
}

static void test_a_call_that_another_rule_blocks_consumes_no_shared_permit(void **state)
{
    struct fixture *strict =
        create_member(*state, "flow:\n"
                              "- {resource: api, count: 10, clusterMode: true}\n"
                              "- {resource: api, count: 2}\n");
    struct fixture *other = create_member(*state, FLOW("count: 10"));
    assert_int_equal(fixture_count_passes(strict, "api", nullptr, 100), 2);
    assert_int_equal(fixture_count_passes(other, "api", nullptr, 100), 8);
}

static void test_later_rules_still_apply_after_a_long_block(void **state)
{
    struct cluster *cluster = *state;
    const char *rules = "degrade: [{resource: api, count: 9, timeWindow: 60}]\n" FLOW(
        "count: 200, statIntervalMs: 2000, sampleCount: 20");
    struct fixture *member = create_member(cluster, rules);
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 200), 200);
    assert_int_equal(sen_breaker_force(member->engine, "api", 0, SEN_BREAKER_OPEN, nullptr), 0);
    cluster->now_ns += 1900 * MS;
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 100), 0);
    cluster->now_ns += 100 * MS;
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 100), 0);
    assert_int_equal(fixture_get_stats(member, "api").blocks_by[SEN_BLOCK_FLOW], 100);
    assert_int_equal(sen_breaker_release(member->engine, "api", 0, nullptr), 0);
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 300), 200);
}

static void test_a_related_rule_reads_the_traffic_of_all_members(void **state)
{
    const char *rules = FLOW("count: 5, strategy: relate, refResource: write");
    struct fixture *reader = create_member(*state, rules);
    struct fixture *writer = create_member(*state, rules);
    assert_int_equal(fixture_count_passes(writer, "write", nullptr, 4), 4);
    assert_int_equal(fixture_count_passes(reader, "api", nullptr, 50), 50);
    assert_int_equal(fixture_count_passes(writer, "write", nullptr, 1), 1);
    assert_int_equal(fixture_count_passes(reader, "api", nullptr, 50), 0);
}

static void test_the_traffic_of_one_member_warms_up_the_others(void **state)
{
    struct cluster *cluster = *state;
    const char *rules = FLOW("count: 90, controlBehavior: warmUp, warmUpPeriodSec: 3");
    struct fixture *members[6];
    uint64_t passes = 0;
    for (size_t i = 0; i < LENGTH(members); i++)
        members[i] = create_member(cluster, rules);
    for (int step = 0; step < 120; step++, cluster->now_ns += 100 * MS) {
        if (step == 10)
            assert_int_equal(passes, 30);
        passes = step == 110 ? 0 : passes;
        for (size_t i = 0; i < 2 * LENGTH(members); i++)
            passes += fixture_count_passes(members[(i + (size_t)step) % LENGTH(members)], "api",
                                           nullptr, 1);
    }
    assert_int_equal(passes, 90);
}

static void test_a_full_table_never_exceeds_the_limit_and_evicts_idle_values(void **state)
{
    struct cluster *cluster = *state;
    cluster->options.max_values = 20;
    struct fixture *first = create_member(cluster, PARAM("count: 3, durationInSec: 60"));
    struct fixture *second = create_member(cluster, PARAM("count: 3, durationInSec: 60"));
    for (unsigned value = 0; value < 2000; value++)
        assert_in_range(count_value_passes(first, value, 2) + count_value_passes(second, value, 2),
                        value < 20 ? 3 : 0, 3);
    for (unsigned value = 0; value < 2000; value++)
        assert_int_equal(count_value_passes(second, value, 1), 0);
    assert_true(fixture_get_engine_stats(second).overflows > 0);
    assert_int_equal(fixture_get_engine_stats(second).evictions, 0);

    cluster->now_ns += 200000 * MS;
    for (unsigned value = 5000; value < 5020; value++)
        assert_int_equal(count_value_passes(first, value, 2) + count_value_passes(second, value, 9),
                         3);
    assert_int_equal(fixture_get_engine_stats(second).evictions, 20);
}

static void test_a_value_that_moves_from_overflow_to_an_entry_keeps_its_count(void **state)
{
    struct cluster *cluster = *state;
    cluster->options.max_values = 1;
    struct fixture *member = create_member(cluster, PARAM("count: 3, statIntervalMs: 60000"));
    for (unsigned value = 0; value < 31; value++)
        assert_int_equal(count_value_passes(member, value, 1), 1);
    cluster->now_ns += 50000 * MS;
    assert_int_equal(count_value_passes(member, 99, 2), 2);
    assert_int_equal(fixture_get_engine_stats(member).overflows, 2);
    cluster->now_ns += 20000 * MS;
    assert_int_equal(count_value_passes(member, 99, 9), 1);
    assert_int_equal(fixture_get_engine_stats(member).evictions, 1);
}

static void test_a_paced_value_is_retained_for_the_duration_of_a_large_call(void **state)
{
    struct cluster *cluster = *state;
    cluster->options.max_values = 1;
    struct fixture *member = create_member(cluster, PARAM("count: 1, controlBehavior: pacing"));
    const sen_call_t *large = CALL(.count = 600, VALUE("ann"));
    assert_int_equal(fixture_call(member, "api", large), SEN_PASS);
    for (unsigned value = 0; value < 500; value++, cluster->now_ns += 1000 * MS)
        count_value_passes(member, value, 1);
    assert_true(fixture_get_engine_stats(member).evictions > 0);
    assert_int_equal(fixture_call(member, "api", large), SEN_BLOCK_PARAM);
}

static void record_hot_value(void *used, const sen_hot_value_t *value)
{
    *(uint64_t *)used = value->used;
}

static void test_explanations_and_hot_values_show_the_shared_count(void **state)
{
    struct fixture *first = create_member(*state, FLOW("count: 100"));
    struct fixture *second = create_member(*state, FLOW("count: 100"));
    sen_entry_t entry;
    sen_explanation_t explanation;
    fixture_count_passes(first, "api", nullptr, 30);
    fixture_count_passes(second, "api", nullptr, 40);
    assert_int_equal(fixture_enter(second, "api", nullptr, &entry), SEN_PASS);
    assert_true(sen_entry_explain(&entry, &explanation));
    assert_int_equal(explanation.remaining, 29);
    sen_explanation_free(&explanation);

    uint64_t used = 0;
    fixture_load(first, PARAM("count: 100"));
    fixture_load(second, PARAM("count: 100"));
    assert_int_equal(count_value_passes(first, 1, 30) + count_value_passes(second, 1, 40), 70);
    assert_int_equal(sen_hot_values(first->engine, "api", 1, record_hot_value, &used), 0);
    assert_int_equal(used, 70);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_eight_processes_pass_exactly_the_limit_in_each_window),
        CLUSTER_TEST(test_unrelated_processes_race_to_create_the_file_and_each_value),
        CLUSTER_TEST(test_threads_of_one_member_race_to_create_and_evict_each_value),
        CLUSTER_TEST(test_calls_in_flight_never_exceed_the_limit_and_leak_no_unit),
        CLUSTER_TEST(test_paced_calls_queue_behind_those_of_other_members),
        CLUSTER_TEST(test_a_count_per_member_follows_the_live_members),
        CLUSTER_TEST(test_the_cluster_window_averages_the_count_per_second),
        CLUSTER_TEST(test_members_with_different_versions_of_a_rule_share_its_counter),
        CLUSTER_TEST(test_a_faster_refill_rate_is_not_retroactive),
        CLUSTER_TEST(test_rules_with_different_identities_have_separate_counters),
        CLUSTER_TEST(test_long_values_have_the_same_distinct_keys_in_every_member),
        CLUSTER_TEST(test_a_call_that_another_rule_blocks_consumes_no_shared_permit),
        CLUSTER_TEST(test_later_rules_still_apply_after_a_long_block),
        CLUSTER_TEST(test_a_related_rule_reads_the_traffic_of_all_members),
        CLUSTER_TEST(test_the_traffic_of_one_member_warms_up_the_others),
        CLUSTER_TEST(test_a_full_table_never_exceeds_the_limit_and_evicts_idle_values),
        CLUSTER_TEST(test_a_value_that_moves_from_overflow_to_an_entry_keeps_its_count),
        CLUSTER_TEST(test_a_paced_value_is_retained_for_the_duration_of_a_large_call),
        CLUSTER_TEST(test_explanations_and_hot_values_show_the_shared_count),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
