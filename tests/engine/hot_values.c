/* sen_hot_values: the most used values of param rules. */
#include "fixture.h"

#include <inttypes.h>

static void record_value(void *user, const sen_hot_value_t *hot)
{
    char *text = user;
    (void)snprintf(text + strlen(text), 32, "%d:%.*s %" PRIu64 "+%" PRIu64 ";", (int)hot->rule->id,
                   (int)hot->value.size, (const char *)hot->value.data, hot->used, hot->blocks);
}

static void assert_hot_values(struct fixture *f, const char *resource, size_t max_count,
                              const char *expected)
{
    char text[256] = "";
    assert_int_equal(sen_hot_values(f->engine, resource, max_count, record_value, text), 0);
    assert_string_equal(text, expected);
}

static void test_the_hottest_values_of_each_rule_are_listed_first(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{id: 1, resource: db, paramIdx: 0, count: 1000},\n"
                    "        {id: 2, resource: db, paramIdx: 1, count: 5, grade: concurrency}]");
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 300);
    fixture_count_passes(f, "db", CALL(VALUE("bob")), 1200);
    fixture_count_passes(f, "db", CALL(VALUE("cy")), 700);
    sen_entry_t open_entry;
    fixture_enter(f, "db", CALL(.args = (sen_arg_t[]){ { 0 }, { "eu", 2 } }, .arg_count = 2),
                  &open_entry);

    assert_hot_values(f, "db", 2, "1:bob 1000+200;1:cy 700+0;2:eu 1+0;");
    assert_hot_values(f, "db", SIZE_MAX, "1:bob 1000+200;1:cy 700+0;1:ann 300+0;2:eu 1+0;");
    assert_hot_values(f, "db", 0, "");
    assert_hot_values(f, "unknown", 5, "");
    sen_exit(&open_entry, SEN_SUCCESS);
}

static void test_a_paced_value_is_ranked_by_its_queue_length(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{id: 1, resource: db, paramIdx: 0, count: 10,\n"
                    "         controlBehavior: pacing, maxQueueingTimeMs: 300}]");
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 5);
    fixture_count_passes(f, "db", CALL(VALUE("bob")), 9);
    fixture_count_passes(f, "db", CALL(VALUE("cy")), 2);
    assert_hot_values(f, "db", 9, "1:bob 4+5;1:ann 4+1;1:cy 2+0;");
}

static void test_idle_and_overflow_values_are_not_listed(void **state)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .max_values = 2 });
    fixture_load(f, "param: [{id: 1, resource: db, paramIdx: 0, count: 3, statIntervalMs: 5000,\n"
                    "         paramFlowItemList: [{object: vip, count: 50}]}]");
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 2);
    fixture_count_passes(f, "db", CALL(VALUE("bob")), 4);
    fixture_count_passes(f, "db", CALL(VALUE("cy")), 9);
    fixture_count_passes(f, "db", CALL(VALUE("vip")), 20);
    assert_hot_values(f, "db", 9, "1:vip 20+0;1:bob 3+1;1:ann 2+0;");
    fixture_set_time(f, 5000);
    assert_hot_values(f, "db", 9, "1:bob 0+1;");
}

static void copy_value(void *user, const sen_hot_value_t *hot)
{
    memcpy(user, hot->value.data, hot->value.size);
}

static void test_a_long_value_is_listed_by_its_prefix(void **state)
{
    struct fixture *f = *state;
    char value[1000] = "";
    char listed_value[sizeof value] = "";
    memset(value, 'v', sizeof value - 1);
    fixture_load(f, "param: [{resource: db, paramIdx: 0, count: 3}]");
    fixture_call(f, "db", CALL(VALUE(value)));
    assert_int_equal(sen_hot_values(f->engine, "db", 1, copy_value, listed_value), 0);
    assert_in_range(strlen(listed_value), 200, 256);
    assert_memory_equal(listed_value, value, strlen(listed_value));
}

static void test_items_of_another_algorithm_are_ranked_with_the_other_values(void **state)
{
    struct fixture *f = *state;
    fixture_load(f,
                 "param: [{id: 1, resource: db, paramIdx: 0, count: 0.5, statIntervalMs: 60000,\n"
                 "         paramFlowItemList: [{object: vip, count: 3}]}]");
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 1);
    fixture_count_passes(f, "db", CALL(VALUE("vip")), 5);
    assert_hot_values(f, "db", 1, "1:vip 3+2;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_items_of_another_algorithm_are_ranked_with_the_other_values),
        FIXTURE_TEST(test_the_hottest_values_of_each_rule_are_listed_first),
        FIXTURE_TEST(test_a_paced_value_is_ranked_by_its_queue_length),
        FIXTURE_TEST(test_idle_and_overflow_values_are_not_listed),
        FIXTURE_TEST(test_a_long_value_is_listed_by_its_prefix),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
