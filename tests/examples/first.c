/* examples/first.c. */
#include "support/files.h"
#include "support/process.h"
#include "support/test.h"

static const char expected_prefix[] =
    "order 1: placed\norder 2: placed\norder 3: placed\norder 4: blocked, retry in ";

/* Returns the program's output, which is valid until the next call. */
static const char *run_example(const char *rules_path, int expected_status)
{
    static struct child_process example;

    start_child_process(&example, "'%s/examples/first' %s", get_build_directory(), rules_path);
    return finish_child_process(&example, 0, expected_status);
}

static void test_three_of_five_orders_are_placed(void **)
{
    const char *output = run_example("tests/examples/rules/daily.yaml", 0);

    assert_memory_equal(output, expected_prefix, strlen(expected_prefix));
    assert_contains(output, "\norder 5: blocked, retry in ");
}

static void test_example_rules_pass_the_first_three_orders(void **)
{
    const char *output = run_example("examples/first.yaml", 0);

    assert_memory_equal(output, expected_prefix, 3 * strlen("order 1: placed\n"));
}

static void test_error_names_the_missing_rule_file(void **)
{
    assert_contains(run_example("absent.yaml", 1), "absent.yaml");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_three_of_five_orders_are_placed),
        cmocka_unit_test(test_example_rules_pass_the_first_three_orders),
        cmocka_unit_test(test_error_names_the_missing_rule_file),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
