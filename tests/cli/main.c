/* sentinelctl's help, version and usage errors. */
#include "run.h"

#include <sentinel/base.h>

static void test_version_matches_the_library(void **)
{
    assert_string_equal(run_shell(0, "sentinelctl --version").stdout_text,
                        "sentinelctl " SEN_VERSION "\n");
}

static void test_help_lists_commands_and_their_options(void **)
{
    assert_contains(run_shell(0, "sentinelctl --help").stdout_text, "\n  replay ");
    assert_contains(run_shell(0, "sentinelctl check --help").stdout_text, "\n  --json ");
    assert_contains(run_shell(0, "sentinelctl check --help").stdout_text,
                    "KIND is flow, degrade, ");
    assert_contains(run_shell(0, "sentinelctl replay a b -h").stdout_text, "\n  --verdicts ");
    assert_contains(run_shell(0, "sentinelctl help replay").stdout_text, "\n  --verdicts ");
}

static void test_usage_error_exits_with_2_and_names_the_cause(void **)
{
    assert_contains(run_shell(2, "sentinelctl").stderr_text, "Usage:");
    assert_contains(run_shell(2, "sentinelctl chekc").stderr_text, "unknown command \"chekc\"");
    assert_contains(run_shell(2, "sentinelctl check").stderr_text, "Usage: sentinelctl check");
    assert_contains(run_shell(2, "sentinelctl check --jsno a").stderr_text,
                    "unknown option --jsno");
    assert_contains(run_shell(2, "sentinelctl check -xy a").stderr_text, "unknown option -x");
    assert_contains(run_shell(2, "sentinelctl check a --kind").stderr_text, "--kind needs a value");
    assert_contains(run_shell(2, "sentinelctl check --kind flwo a").stderr_text, "got \"flwo\"");
    assert_contains(run_shell(2, "sentinelctl replay a").stderr_text,
                    "one rule file and one trace");
    assert_contains(run_shell(2, "sentinelctl replay - -").stderr_text, "standard input");
}

static void test_write_error_is_a_failure(void **)
{
    assert_contains(run_shell(1, "sentinelctl --help >/dev/full").stderr_text, "cannot write");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_matches_the_library),
        cmocka_unit_test(test_help_lists_commands_and_their_options),
        cmocka_unit_test(test_usage_error_exits_with_2_and_names_the_cause),
        cmocka_unit_test(test_write_error_is_a_failure),
    };
    return cmocka_run_group_tests(tests, enter_temp_directory, leave_temp_directory);
}
