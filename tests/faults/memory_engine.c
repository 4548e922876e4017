/* Each allocation fails in turn while an engine starts, loads rules, checks calls and lists. */
#include "../engine/fixture.h"
#include "allocator.h"
#include "support/files.h"

#include <sentinel/cluster.h>
#include <sentinel/quota.h>

#include <fcntl.h>
#include <unistd.h>

#define OLD_RULES "flow: [{resource: orders, count: 3}, {resource: 'old.*', regex: true, count: 1}]"

/*
 * Valid as both JSON and YAML. The token lengths make a parser's buffer grow both at the end of a
 * 16-byte token and in the middle of others.
 */
static const char new_rules[] =
    "{\"flow\": [{\"resource\": \"fourteen-bytes\", \"count\": 1.00000000000000000000000000000}, "
    "{\"resource\": \"orders\", \"count\": 5, \"runtimeKey\": \"a-switch-with-a-name\"},"
    " {\"resource\": \"orders\", \"limitApp\": \"other\", \"count\": 9, \"statIntervalMs\": 9000},"
    " {\"resource\": \"(reports|exports)/[a-z]+/[0-9]+\", \"regex\": true, \"count\": 1},"
    " {\"resource\": \"search\", \"count\": 9, \"strategy\": 1, \"refResource\": \"orders\"},"
    " {\"resource\": \"mail\", \"count\": 1234567.1234567890123, \"controlBehavior\": 3}],"
    " \"degrade\": [{\"resource\": \"orders\", \"grade\": 1, \"count\": 0.5, \"timeWindow\": 1}],"
    " \"system\": [{\"qps\": 1000}],"
    " \"authority\": [{\"resource\": \"admin\", \"limitApp\": \"ops,billing\"}],"
    " \"param\": [{\"resource\": \"tenant\", \"paramIdx\": 0, \"count\": 2, \"clusterMode\": true,"
    " \"paramFlowItemList\": [{\"object\": \"vip\", \"count\": 4}]}]}";

static sen_error_t error;

/* Returns the active rules as text for the caller to free, or NULL if memory ran out. */
static char *write_rules(struct fixture *f, sen_format_t format)
{
    sen_rules_t *rules = sen_rules_get(f->engine, nullptr, &error);
    char *text = rules ? sen_rules_write(rules, SEN_KIND_ANY, format, &error) : nullptr;
    sen_rules_free(rules);
    return text;
}

static void test_an_engine_is_created_completely_or_not_at_all(void **)
{
    FOR_EACH_FAILURE {
        sen_entry_t entry;
        start_failing();
        sen_engine_t *engine = sen_engine_new(&(sen_config_t){ .app = "shop" }, &error);
        stop_failing();
        assert_despite_failure(engine ? sen_entry_named(engine, "a", 1, nullptr, &entry) == SEN_PASS
                                      : error.code == SEN_ERROR_MEMORY);
        sen_engine_free(engine);
    }
}

static void check_load_is_atomic(void **state, sen_format_t format)
{
    struct fixture *f = *state;
    fixture_load(f, "%s", new_rules);
    char *new_text = write_rules(f, SEN_JSON);
    fixture_load(f, OLD_RULES);
    char *old_text = write_rules(f, SEN_JSON);

    FOR_EACH_FAILURE {
        f = fixture_recreate(state, nullptr);
        fixture_load(f, OLD_RULES);
        fixture_count_passes(f, "orders", CALL(.origin = "web"), 2);
        fixture_call_named(f, "reports/daily/1", nullptr);
        fixture_call(f, "unlimited", nullptr);

        start_failing();
        bool is_loaded =
            !sen_rules_load_text(f->engine, new_rules, strlen(new_rules), format, &error);
        stop_failing();
        char *text = write_rules(f, SEN_JSON);
        assert_despite_failure(is_loaded || error.code == SEN_ERROR_MEMORY);
        assert_despite_failure(strcmp(text, is_loaded ? new_text : old_text) == 0);
        assert_despite_failure(fixture_count_passes(f, "orders", nullptr, 9) ==
                               (is_loaded ? 3 : 1));
        assert_despite_failure(fixture_count_passes(f, "reports/daily/1", nullptr, 9) ==
                               (is_loaded ? 0 : 9));
        assert_despite_failure(fixture_count_passes(f, "unlimited", nullptr, 9) == 9);
        free(text);
    }
    free(old_text);
    free(new_text);
}

static void test_a_json_load_leaves_the_old_rules_or_the_new(void **state)
{
    check_load_is_atomic(state, SEN_JSON);
}

static void test_a_yaml_load_leaves_the_old_rules_or_the_new(void **state)
{
    check_load_is_atomic(state, SEN_YAML);
}

static void test_rules_are_written_completely_or_not_at_all(void **state)
{
    fixture_load(*state, "%s", new_rules);
    for (sen_format_t format = SEN_JSON; format <= SEN_YAML; format++) {
        char *expected = write_rules(*state, format);
        FOR_EACH_FAILURE {
            start_failing();
            char *text = write_rules(*state, format);
            stop_failing();
            assert_despite_failure(text ? !strcmp(text, expected) : error.code == SEN_ERROR_MEMORY);
            free(text);
        }
        free(expected);
    }
}

/* A call whose name, origin or value the engine has not seen, and so must allocate state for. */
struct first_call {
    const char *rules;
    const char *name;
    sen_call_t call;
    uint64_t limit;
    bool is_exact; /* exactly `limit` calls pass even if an allocation fails */
};

static const sen_arg_t ann_value = { "ann", 3 };
#define ANN_ARGS .args = &ann_value, .arg_count = 1

static const struct first_call first_calls[] = {
    { "flow: [{resource: a, count: 3}]", "a", { .origin = "web", .entrance = "/" }, 3, true },
    { "flow: [{resource: a, count: 700}]", "a", { .inbound = true }, 700, true },
    { "flow: [{resource: a, count: 3, limitApp: web}]", "a", { .origin = "web" }, 3, false },
    { "flow: [{resource: a, count: 3, limitApp: other}]", "a", { .origin = "web" }, 3, false },
    { "flow: [{resource: a, count: 3, limitApp: other, statIntervalMs: 9000}]",
      "a",
      { .origin = "web" },
      3,
      false },
    { "flow: [{resource: a, count: 3, strategy: chain, refResource: /}]",
      "a",
      { .entrance = "/" },
      3,
      false },
    { "flow: [{resource: a, grade: concurrency, count: 3}]", "a", { .origin = "web" }, 3, true },
    { "flow: [{resource: '(a|b)+c?', regex: true, count: 3}]",
      "ab",
      { .origin = "web" },
      3,
      false },
    { "flow: [{resource: 'a.*', regex: true, count: 3, statIntervalMs: 9000}]",
      "ab",
      { .origin = "web" },
      3,
      false },
    { "param: [{resource: a, paramIdx: 0, count: 3}]", "a", { ANN_ARGS }, 3, false },
    { "param: [{resource: a, paramIdx: 0, grade: concurrency, count: 3}]",
      "a",
      { ANN_ARGS },
      3,
      false },
    { "param: [{resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{object: ann, count: 3}]}]",
      "a",
      { ANN_ARGS },
      3,
      false },
    { "authority: [{resource: 'x.*', regex: true, limitApp: ops}]\nflow: [{resource: 'a.*', regex: "
      "true, count: 3}]",
      "ab",
      { 0 },
      3,
      false },
    { "param: [{resource: 'a.*', regex: true, paramIdx: 0, count: 3}]",
      "ab",
      { ANN_ARGS },
      3,
      false },
    { "authority: [{resource: 'a.*', regex: true, limitApp: ops}]",
      "ab",
      { .origin = "web" },
      0,
      true },
    { "system: [{qps: 3}]", "new", { .origin = "web", .inbound = true }, 3, false },
};

#define CALL_COUNT 750

static uint64_t enter_all(struct fixture *f, const struct first_call *first_call,
                          sen_entry_t *entries, size_t count)
{
    uint64_t passes = 0;
    for (size_t i = 0; i < count; i++)
        passes += sen_entry_named(f->engine, first_call->name, strlen(first_call->name),
                                  &first_call->call, &entries[i]) == SEN_PASS;
    return passes;
}

static void add_in_flight(void *user, const sen_stats_row_t *row)
{
    *(uint64_t *)user += row->stats.in_flight;
}

/* Allocations succeed again halfway, which must not grant the limit a second time. */
static void test_a_first_call_never_exceeds_its_limit(void **state)
{
    static sen_entry_t entries[2][CALL_COUNT];

    for (const struct first_call *first_call = first_calls;
         first_call < first_calls + LENGTH(first_calls); first_call++) {
        FOR_EACH_FAILURE {
            struct fixture *f = fixture_recreate(state, nullptr);
            uint64_t in_flight = 0;
            fixture_load(f, "%s", first_call->rules);

            start_failing();
            uint64_t passes = enter_all(f, first_call, entries[0], CALL_COUNT);
            stop_failing();
            passes += enter_all(f, first_call, entries[1], CALL_COUNT);
            bool is_correct = first_call->is_exact || !has_allocation_failed()
                                  ? passes == first_call->limit
                                  : passes <= first_call->limit;
            if (!is_correct)
                print_error("%s: %d passed.\n", first_call->rules, (int)passes);
            assert_despite_failure(is_correct);

            for (size_t i = 0; i < CALL_COUNT; i++) {
                sen_exit(&entries[0][i], SEN_SUCCESS);
                sen_exit(&entries[1][i], SEN_SUCCESS);
            }
            sen_stats_each(f->engine, SEN_BY_RESOURCE, nullptr, add_in_flight, &in_flight);
            fixture_advance_time(f, 10000);
            assert_despite_failure(in_flight == 0);
            assert_despite_failure(enter_all(f, first_call, entries[0], CALL_COUNT) ==
                                   first_call->limit);
        }
    }
}

static void test_a_breaker_opens_despite_failed_allocations(void **state)
{
    FOR_EACH_FAILURE {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "degrade: [{resource: a, grade: errorRatio, count: 0.5, timeWindow: 1}]");
        int failure_count = 0;
        start_failing();
        fixture_count_passes(f, "a", nullptr, 500);
        while (failure_count < 900 && fixture_call_with_failure(f, "a", nullptr) == SEN_PASS)
            failure_count++;
        stop_failing();
        assert_despite_failure(failure_count == 501);
    }
}

static void checksum_row(void *user, const sen_stats_row_t *row)
{
    *(uint64_t *)user += 1000 + row->stats.passes;
}

static void checksum_value(void *user, const sen_hot_value_t *value)
{
    *(uint64_t *)user += 1000 + value->used;
}

static void checksum_breaker(void *user, const sen_breaker_info_t *info)
{
    *(uint64_t *)user += strlen(info->resource);
}

static void checksum_switch(void *user, const char *key, sen_switch_t position)
{
    *(uint64_t *)user += strlen(key) + position;
}

/* Returns a checksum of all listings, or 0 if one has failed. */
static uint64_t list_all(sen_engine_t *engine)
{
    uint64_t checksum = 0;
    int status = sen_hot_values(engine, "tenant", 5, checksum_value, &checksum) |
                 sen_breaker_each(engine, nullptr, checksum_breaker, &checksum) |
                 sen_switch_each(engine, checksum_switch, &checksum);
    for (sen_scope_t scope = SEN_BY_RESOURCE; scope <= SEN_BY_PARENT; scope++)
        status |= sen_stats_each(engine, scope, nullptr, checksum_row, &checksum);
    sen_rules_t *unmatched = sen_rules_unmatched(engine, nullptr);
    checksum = unmatched && status == 0 ? checksum + sen_rules_count(unmatched) : 0;
    sen_rules_free(unmatched);
    return checksum;
}

static void test_a_listing_is_complete_or_fails(void **state)
{
    struct fixture *f = *state;
    sen_entry_t blocked;

    fixture_load(f, "%s", new_rules);
    fixture_count_passes(f, "tenant", CALL(.origin = "web", .entrance = "/", ANN_ARGS), 2);
    fixture_enter(f, "tenant", CALL(ANN_ARGS), &blocked);
    uint64_t expected = list_all(f->engine);
    FOR_EACH_FAILURE {
        sen_explanation_t info;
        start_failing();
        uint64_t checksum = list_all(f->engine);
        sen_entry_explain(&blocked, &info);
        stop_failing();
        assert_despite_failure(checksum == expected || (checksum == 0 && has_allocation_failed()));
        assert_despite_failure(info.verdict == SEN_BLOCK_PARAM);
        sen_explanation_free(&info);
    }
}

static void test_a_switch_or_a_forced_state_takes_effect_or_fails(void **state)
{
    FOR_EACH_FAILURE {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "degrade: [{resource: a, count: 5, timeWindow: 1}]");
        start_failing();
        bool is_off = sen_switch_set(f->engine, "sale", SEN_SWITCH_OFF, nullptr) == 0;
        bool is_open = sen_breaker_force(f->engine, "a", 0, SEN_BREAKER_OPEN, nullptr) == 0;
        stop_failing();
        assert_despite_failure(is_off == (sen_switch_get(f->engine, "sale") == SEN_SWITCH_OFF));
        assert_despite_failure(is_open == (fixture_call(f, "a", nullptr) == SEN_BLOCK_DEGRADE));
    }
}

static void test_a_shared_limit_is_enforced_despite_failed_allocations(void **state)
{
    struct temp_directory directory = create_temp_directory();

    FOR_EACH_FAILURE {
        char path[64];
        struct fixture *f = fixture_recreate(state, nullptr);
        sen_shared_memory_options_t options = { .max_members = 2, .max_values = 8 };
        snprintf(path, sizeof path, "%s/limits", directory.path);
        assert_int_equal(close(creat(path, 0600)), 0);
        fixture_load(f, "param: [{resource: a, paramIdx: 0, count: 3, clusterMode: true}]");
        start_failing();
        int status = sen_cluster_use_shared_memory_with(f->engine, path, &options, &error);
        uint64_t passes = fixture_count_passes(f, "a", CALL(.origin = "web", ANN_ARGS), 5);
        stop_failing();
        unlink(path);
        passes += fixture_count_passes(f, "a", CALL(ANN_ARGS), 5);
        assert_despite_failure(status == 0 || error.code == SEN_ERROR_MEMORY);
        assert_despite_failure(passes == 3);
    }
    remove_temp_directory(&directory);
}

static uint64_t count_granted(sen_quota_t *quota)
{
    uint64_t granted = 0;
    for (int i = 0; i < 5; i++) {
        sen_quota_call_t call = { .key = ann_value, .limit = 3, .n = 1 };
        sen_quota_count(quota, &call);
        granted += call.granted;
    }
    return granted;
}

static void test_a_quota_is_enforced_despite_failed_allocations(void **state)
{
    struct fixture *f = *state;
    sen_quota_config_t config = { .window_s = 300000000, .max_keys = 8 };

    FOR_EACH_FAILURE {
        start_failing();
        sen_quota_t *quota = sen_quota_new(f->engine, &config, &error);
        uint64_t granted = quota ? count_granted(quota) : 0;
        stop_failing();
        assert_despite_failure(quota ? granted + count_granted(quota) == 3
                                     : error.code == SEN_ERROR_MEMORY);
        sen_quota_free(quota);
    }
}

static void test_invalid_json_is_rejected_despite_failed_allocations(void **)
{
    static const char *const texts[] = { "[\"fourteen-bytes\" 1]", "[100000000000001 1]",
                                         "[\"fourteen-bytes\"] 1", "[abcdefghijklmno]" };
    for (size_t i = 0; i < LENGTH(texts); i++) {
        FOR_EACH_FAILURE {
            start_failing();
            sen_rules_t *rules =
                sen_rules_parse(texts[i], strlen(texts[i]), SEN_JSON, nullptr, &error);
            stop_failing();
            assert_despite_failure(!rules && (error.code == SEN_ERROR_MEMORY ||
                                              strstr(error.message, "line 1: invalid JSON")));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_engine_is_created_completely_or_not_at_all),
        FIXTURE_TEST(test_a_yaml_load_leaves_the_old_rules_or_the_new),
        FIXTURE_TEST(test_rules_are_written_completely_or_not_at_all),
        FIXTURE_TEST(test_a_first_call_never_exceeds_its_limit),
        FIXTURE_TEST(test_a_breaker_opens_despite_failed_allocations),
        FIXTURE_TEST(test_a_listing_is_complete_or_fails),
        FIXTURE_TEST(test_a_switch_or_a_forced_state_takes_effect_or_fails),
        FIXTURE_TEST(test_a_shared_limit_is_enforced_despite_failed_allocations),
        FIXTURE_TEST(test_a_quota_is_enforced_despite_failed_allocations),
        FIXTURE_TEST(test_a_json_load_leaves_the_old_rules_or_the_new),
        FIXTURE_TEST(test_invalid_json_is_rejected_despite_failed_allocations),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
