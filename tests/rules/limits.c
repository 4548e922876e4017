/* Documents at and past each stated limit, and a failure of each allocation. */
#include "expect.h"

#include "rules/file.h"
#include "rules/list.h"
#include "support/files.h"

#include <sys/stat.h>
#include <unistd.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);

static size_t allocation_count;
static size_t failing_allocation; /* counted from 1; 0 for none */

void *__wrap_malloc(size_t size)
{
    return ++allocation_count == failing_allocation ? nullptr : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return ++allocation_count == failing_allocation ? nullptr : __real_calloc(count, size);
}

void *__wrap_realloc(void *block, size_t size)
{
    return ++allocation_count == failing_allocation ? nullptr : __real_realloc(block, size);
}

/* Returns `head`, `count` copies of `middle` with # replaced by the index, and `tail`. */
static char *repeat_text(const char *head, const char *middle, size_t count, const char *tail)
{
    char *text = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    assert_non_null(stream);
    fputs(head, stream);
    int prefix_length = (int)strcspn(middle, "#");
    for (size_t i = 0; i < count; i++) {
        if (middle[prefix_length])
            fprintf(stream, "%.*s%zu%s", prefix_length, middle, i, middle + prefix_length + 1);
        else
            fputs(middle, stream);
    }
    fputs(tail, stream);
    fclose(stream);
    return text;
}

static void expect_limit_error(char *text, const char *message)
{
    struct problem_report report;
    assert_null(parse_text(text, &report));
    assert_contains(report.first_error.message, message);
    assert_int_equal(report.first_error.code, SEN_ERROR_LIMIT);
    free(text);
}

static void test_deep_nesting_is_rejected(void **)
{
    expect_limit_error(repeat_text("", "[", 100000, ""), "more than 64 levels");
    expect_limit_error(repeat_text("a: ", "[", 100000, ""), "more than 64 levels");
    expect_limit_error(repeat_text("- &a []\n", "- &b [*a]\n- &a [*b]\n", 40, ""), "64 levels");
}

static void test_aliases_count_as_their_expansion(void **)
{
    expect_limit_error(repeat_text("- &a x\n", "- &b [*a, *a, *a]\n- &a [*b, *b, *b]\n", 20, ""),
                       "3500000 values");
    char *long_text = repeat_text("- &a ", "x", 100000, "\n");
    expect_limit_error(repeat_text(long_text, "- *a\n", 1000, ""), "64 MiB of text");
    free(long_text);
}

static void test_too_many_rules_are_rejected(void **)
{
    expect_limit_error(repeat_text("[", "{},", SEN_RULES_MAX + 1, "]"), "200000 entries");
    char *head = repeat_text("{'flow': [{'count': 1, 'resources': [", "'a',", SEN_RULES_MAX, "]},");
    expect_limit_error(repeat_text(head, "{'resource': 'b', 'count': 1}", 1, "]}"), "200000 rules");
    free(head);
}

static void test_names_and_keys_are_bounded(void **)
{
    char *longest = repeat_text("count: 1\nresource: ", "x", SEN_NAME_MAX, "");
    expect_rules(longest, "flow count=1");
    expect_limit_error(repeat_text(longest, "x", 1, ""), "is 1025 bytes long");
    free(longest);
    expect_limit_error(repeat_text("flow: [{", "zz#: 1,", 129, "}]"), "more than 128 keys");
    expect_limit_error(repeat_text("flow:\n", "- {resource: a, count: 1, zz#: 1}\n", 257, ""),
                       "256 unknown keys");
}

static void test_the_number_of_errors_is_bounded(void **)
{
    char *text = repeat_text("{'flow': [", "1,", 20000, "]}");
    struct problem_report report;
    assert_null(parse_text(text, &report));
    assert_int_equal(report.error_count, 10000);
    free(text);
}

static void test_a_huge_file_or_a_pipe_is_rejected_without_blocking(void **)
{
    struct temp_directory directory = create_temp_directory();
    char path[sizeof directory.path + sizeof "/rules"];
    snprintf(path, sizeof path, "%s/rules", directory.path);
    write_text_file(path, "");
    assert_int_equal(truncate(path, (off_t)SEN_DOCUMENT_MAX + 1), 0);
    sen_error_t error;
    assert_null(sen_rules_parse_file(path, nullptr, &error));
    unlink(path);
    assert_int_equal(error.code, SEN_ERROR_LIMIT);

    size_t length = 0;
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_null(sen_read_rule_file(path, &length, &error));
    remove_temp_directory(&directory);
    assert_contains(error.message, "is not a regular file");
}

static void test_any_allocation_may_fail(void **)
{
    static const char text[] =
        "flow: [{resources: [a, b.*], regex: true, count: 1}]\n"
        "authority: [{resource: a, limitApp: [web, 10.0.0.0/8]}]\n"
        "param: [{resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{object: x, count: 2}]}]";
    for (size_t attempt = 1;; attempt++) {
        sen_error_t error = { 0 };
        allocation_count = 0;
        failing_allocation = attempt;
        sen_rules_t *rules = sen_rules_parse(text, strlen(text), SEN_YAML, nullptr, &error);
        sen_rules_t *copy =
            rules ? sen_rules_new(sen_rules_array(rules), sen_rules_count(rules), &error) : nullptr;
        char *json = copy ? sen_rules_write(copy, SEN_KIND_ANY, SEN_JSON, &error) : nullptr;
        char *yaml = json ? sen_rules_write(copy, SEN_KIND_ANY, SEN_YAML, &error) : nullptr;
        failing_allocation = 0;
        bool finished = yaml != nullptr;
        free(yaml);
        free(json);
        sen_rules_free(copy);
        sen_rules_free(rules);
        assert_int_equal(error.code, finished ? SEN_OK : SEN_ERROR_MEMORY);
        assert_int_equal(finished, allocation_count < attempt);
        if (finished)
            break;
    }
}

static void test_too_many_rules_are_rejected_before_any_is_read(void **)
{
    char *head = repeat_text("flow:\n", "- {}\n", SEN_RULES_MAX - 1, "");
    expect_limit_error(repeat_text(head, "system: [{}]\nparam: {}\n", 1, ""),
                       "line 200002: more than 200000 rules");
    free(head);
}

static void test_patterns_count_as_their_compiled_size(void **)
{
    expect_limit_error(
        repeat_text("regex: true\ncount: 1\nresources:\n", "- '#([a-z]b){1200}'\n", 4000, ""),
        "128 MiB");
}

static void test_one_value_is_bounded(void **)
{
    char *value = repeat_text("", "0123456789abcdef", 1 << 20, "x");
    expect_limit_error(repeat_text("['", value, 1, "']"), "longer than 16 MiB");
    expect_limit_error(repeat_text("- ", value, 1, ""), "longer than 16 MiB");
    free(value);
}

static void test_many_tokens_without_a_value_are_rejected(void **)
{
    char *text = repeat_text("[]", ",", 1000000, "");
    expect_error(text, "end of file expected");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_deep_nesting_is_rejected),
        cmocka_unit_test(test_aliases_count_as_their_expansion),
        cmocka_unit_test(test_too_many_rules_are_rejected),
        cmocka_unit_test(test_too_many_rules_are_rejected_before_any_is_read),
        cmocka_unit_test(test_patterns_count_as_their_compiled_size),
        cmocka_unit_test(test_one_value_is_bounded),
        cmocka_unit_test(test_many_tokens_without_a_value_are_rejected),
        cmocka_unit_test(test_names_and_keys_are_bounded),
        cmocka_unit_test(test_the_number_of_errors_is_bounded),
        cmocka_unit_test(test_a_huge_file_or_a_pipe_is_rejected_without_blocking),
        cmocka_unit_test(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
