/* A change that spans two sources is committed in both, rolled back, or reported as partial. */
#include "service.h"

#include <stdio.h>

#define TWO_KINDS "{'flow': [{'id': 1, 'resource': 'a', 'count': 4}], 'system': [{'qps': 600}]}"

static void start_with_two_sources(void)
{
    start_service("flow: [{id: 1, resource: a, count: 2}, {id: 2, resource: b, count: 3}]\n");
    add_store(SEN_KIND_SYSTEM, "[{\"qps\": 500}]");
}

static void assert_file_is_unchanged(void)
{
    restart_service();
    assert_int_equal(make_calls("a", 9, nullptr), 2);
    assert_int_equal(make_calls("b", 9, nullptr), 3);
}

static void test_failure_of_the_second_source_rolls_back_the_first(void **)
{
    start_with_two_sources();
    store.full = true;
    assert_int_equal(send_authorized("PUT /api/v1/rules", TWO_KINDS), 503);
    assert_not_contains(reply.body, "has the change");
    assert_file_is_unchanged();
}

static void test_unseen_change_to_the_second_source_is_not_overwritten(void **)
{
    start_with_two_sources();
    store.text = "[{\"qps\": 7}]";
    assert_int_equal(send_authorized("PUT /api/v1/rules", TWO_KINDS), 409);
    assert_contains(store.text, "7");
    assert_file_is_unchanged();
}

static void edit_rule_file(void)
{
    FILE *file = fopen(service.rule_path, "we");

    if (file) {
        fputs("flow: [{resource: late, count: 1}]\n", file);
        fclose(file);
    }
}

static void test_first_source_is_not_rolled_back_over_a_later_edit(void **)
{
    start_with_two_sources();
    store.full = true;
    store.before_write = edit_rule_file;
    assert_int_equal(send_authorized("PUT /api/v1/rules", TWO_KINDS), 503);
    assert_contains(reply.body, "file has the change, but not every source does: ");
    restart_service();
    assert_int_equal(make_calls("late", 9, nullptr), 1);
}

static void test_push_over_two_sources_is_rolled_back_too(void **)
{
    start_service("flow: [{id: 1, resource: a, count: 2}, {id: 2, resource: b, count: 3}]\n");
    add_store(SEN_KIND_FLOW, "[{\"resource\": \"c\", \"count\": 1}]");
    store.full = true;
    assert_int_equal(
        send_authorized("POST /setRules", "type=flow&data=[{'resource':'c','count':5}]"), 503);
    assert_file_is_unchanged();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_failure_of_the_second_source_rolls_back_the_first),
        SERVICE_TEST(test_unseen_change_to_the_second_source_is_not_overwritten),
        SERVICE_TEST(test_first_source_is_not_rolled_back_over_a_later_edit),
        SERVICE_TEST(test_push_over_two_sources_is_rolled_back_too),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
