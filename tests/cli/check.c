/* sentinelctl check: validation, --json and resource names. */
#include "run.h"

#include <jansson.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define VALID_RULES                                                                                \
    "flow:\n"                                                                                      \
    "  - {resource: orders, count: 100}\n"                                                         \
    "  - {resource: search, count: 20, controlBehavior: pacing}\n"                                 \
    "degrade:\n"                                                                                   \
    "  - {resource: payments, grade: errorRatio, count: 0.5, timeWindow: 10}\n"

#define INVALID_RULES                                                                              \
    "flow:\n"                                                                                      \
    "  - {resource: a, count: -5}\n"                                                               \
    "  - {resource: b}\n"

static int set_up_rule_files(void **state)
{
    if (enter_temp_directory(state) != 0)
        return -1;
    write_text_file("good.yaml", VALID_RULES);
    write_text_file("bad.yaml", INVALID_RULES);
    write_text_file("bare.json", "[{\"resource\": \"carts\", \"count\": 1}]");
    return 0;
}

static void test_valid_file_prints_its_rule_counts(void **)
{
    struct command_result result = run_shell(0, "sentinelctl check good.yaml bare.json");
    assert_string_equal(result.stdout_text, "good.yaml: ok, 3 rules (2 flow, 1 degrade)\n"
                                            "bare.json: ok, 1 rule (1 flow)\n");
    assert_string_equal(result.stderr_text, "");
    assert_contains(run_shell(0, "cat good.yaml | sentinelctl check -").stdout_text, "ok, 3 rules");
}

static void test_every_error_of_every_file_is_listed(void **)
{
    struct command_result result = run_shell(1, "sentinelctl check bad.yaml absent.yaml good.yaml");
    assert_contains(result.stderr_text, "bad.yaml:2: flow[0].count: ");
    assert_contains(result.stderr_text, "bad.yaml:3: flow[1].count: ");
    assert_contains(result.stderr_text, "absent.yaml");
    assert_contains(result.stdout_text, "good.yaml: ok");
}

static void test_warning_does_not_fail(void **)
{
    write_text_file("noted.yaml", "flow: [{resource: a, count: 1, owningTeam: shop}]");
    assert_contains(run_shell(0, "sentinelctl check noted.yaml").stderr_text,
                    "warning: noted.yaml:1: ");
}

static void test_kind_rejects_other_kinds(void **)
{
    assert_contains(run_shell(0, "sentinelctl check --kind flow bare.json").stdout_text, "1 flow");
    assert_contains(run_shell(1, "sentinelctl check --kind=flow good.yaml").stderr_text, "degrade");
}

static void test_json_is_one_document_with_numbers_and_defaults(void **)
{
    const char *text = run_shell(0, "sentinelctl check --json good.yaml bare.json").stdout_text;
    json_t *document = json_loads(text, 0, nullptr);
    int behavior = 0;
    int queue_ms = 0;
    const char *last_resource = nullptr;

    assert_int_equal(json_unpack(document, "{s:[{},{s:i,s:i},{s:s}!],s:[{}!]}", "flow",
                                 "controlBehavior", &behavior, "maxQueueingTimeMs", &queue_ms,
                                 "resource", &last_resource, "degrade"),
                     0);
    assert_int_equal(behavior, 2);
    assert_int_equal(queue_ms, 500);
    assert_string_equal(last_resource, "carts");
    json_decref(document);
}

static void test_json_prints_nothing_if_a_file_is_invalid(void **)
{
    assert_string_equal(run_shell(1, "sentinelctl check --json good.yaml bad.yaml").stdout_text,
                        "");
}

static void test_unknown_resource_is_reported_with_the_nearest_name(void **)
{
    write_text_file("names.txt", "\xef\xbb\xbforders\r\n\r\n  searches \r\n");
    struct command_result result =
        run_shell(1, "sentinelctl check --resources names.txt good.yaml");
    assert_contains(result.stderr_text, "good.yaml");
    assert_contains(result.stderr_text, "flow rule: resource: \"search\"");
    assert_contains(result.stderr_text, "did you mean \"searches\"");
    assert_contains(result.stderr_text, "\"payments\"");
    assert_not_contains(result.stderr_text, "orders");

    run_shell(
        0,
        "sentinelctl check --resources names.txt --resource search --resource payments good.yaml");
    assert_contains(run_shell(1, "sentinelctl check --resources absent good.yaml").stderr_text,
                    "cannot open");
    assert_contains(run_shell(1, "sentinelctl check --resources /dev/null good.yaml").stderr_text,
                    "no resource names");
}

/* A parent process may pass a socket, which cannot be reopened through /dev/stdin. */
static void test_standard_input_may_be_a_socket(void **)
{
    const char *rules = "flow: [{resource: a, count: 1}]\n";
    int saved_stdin = dup(STDIN_FILENO);
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_int_equal(write(fds[1], rules, strlen(rules)), strlen(rules));
    dup2(fds[0], STDIN_FILENO);
    close(fds[0]);
    close(fds[1]);
    assert_string_equal(run_shell(0, "sentinelctl check -").stdout_text,
                        "-: ok, 1 rule (1 flow)\n");
    dup2(saved_stdin, STDIN_FILENO);
    close(saved_stdin);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_valid_file_prints_its_rule_counts),
        cmocka_unit_test(test_every_error_of_every_file_is_listed),
        cmocka_unit_test(test_warning_does_not_fail),
        cmocka_unit_test(test_kind_rejects_other_kinds),
        cmocka_unit_test(test_json_is_one_document_with_numbers_and_defaults),
        cmocka_unit_test(test_json_prints_nothing_if_a_file_is_invalid),
        cmocka_unit_test(test_unknown_resource_is_reported_with_the_nearest_name),
        cmocka_unit_test(test_standard_input_may_be_a_socket),
    };
    return cmocka_run_group_tests(tests, set_up_rule_files, leave_temp_directory);
}
