/* An edit changes the rules in a document, and preserves the rest of its text. */
#include "harness.h"

#include "datasource/document_editor.h"
#include "datasource/lists.h"

static sen_rules_t *parse_sorted_rules(const char *text, sen_format_t format)
{
    sen_rules_t *parsed = sen_rules_parse(text, strlen(text), format, nullptr, &error);
    assert_created(parsed);
    sen_rules_t *with_ids = sen_lists_assign_ids(parsed);
    sen_rules_t *sorted = sen_lists_merge(nullptr, sen_get_kind_mask(SEN_KIND_ANY), with_ids);
    sen_rules_free(parsed);
    sen_rules_free(with_ids);
    return sorted;
}

static char edited_text[1 << 16];

/* Edits `text` to have the rules of the YAML `new_yaml`. Returns NULL if the edit is rejected. */
static const char *edit_document(const char *text, const char *new_yaml)
{
    sen_format_t format = sen_format_of(nullptr, text, strlen(text));
    sen_rules_t *old_rules = parse_sorted_rules(text, format);
    sen_rules_t *new_rules = parse_sorted_rules(new_yaml, SEN_YAML);
    char *result = sen_edit_rule_document(text, format, &(sen_parse_options_t){ .name = "rules" },
                                          old_rules, new_rules, &error);
    bool is_edited = result != nullptr;

    if (is_edited) {
        sen_rules_t *actual = parse_sorted_rules(result, format);
        assert_true(sen_lists_equal(actual, new_rules, SEN_KIND_ANY));
        sen_rules_free(actual);
        snprintf(edited_text, sizeof edited_text, "%s", result);
    }
    free(result);
    sen_rules_free(old_rules);
    sen_rules_free(new_rules);
    return is_edited ? edited_text : nullptr;
}

static void assert_edit_result(const char *text, const char *new_yaml, const char *expected)
{
    const char *result = edit_document(text, new_yaml);
    assert_created(result);
    assert_string_equal(result, expected);
}

#define HEAD "# Owner: 支付 team\nowner: payments\nflow:\n  # See the incident.\n"
#define A "  - id: 1\n    resource: a # the old name\n    count: 1   # per second\n"
#define B "  - {id: 2, resource: 订单, count: 2} # hot\n"
#define TAIL "\n# Breakers come later.\n"
#define RULE_A "{id: 1, resource: a, count: 1}"
#define RULE_B "{id: 2, resource: 订单, count: 2}"

static void test_update_changes_only_the_fields_that_differ(void **)
{
    assert_edit_result(
        HEAD A B TAIL, "[{id: 1, resource: a, count: 0.1, shadow: true}, " RULE_B "]",
        HEAD "  - id: 1\n    resource: a # the old name\n    count: 0.1   # per second\n"
             "    shadow: true\n" B TAIL);
    assert_edit_result(HEAD A B TAIL, "[" RULE_A ", {id: 2, resource: 订单, count: 7, grade: 0}]",
                       HEAD A
                       "  - {id: 2, resource: 订单, count: 7, grade: concurrency} # hot\n" TAIL);
    assert_edit_result("/* x */ [{\"id\": 1, \"resource\": \"a\", \"count\": 1 /* y */},]",
                       "[{id: 1, resource: a, count: 5}]",
                       "/* x */ [{\"id\": 1, \"resource\": \"a\", \"count\": 5 /* y */},]");
}

static void test_deletion_removes_only_the_lines_of_the_rule(void **)
{
    assert_edit_result(HEAD A B TAIL, "[" RULE_B "]", HEAD B TAIL);
    assert_edit_result(HEAD A B TAIL, "[" RULE_A "]", HEAD A TAIL);
    assert_edit_result(HEAD A B TAIL, "[]", HEAD "  []\n" TAIL);
    assert_edit_result("[\n  {\"id\": 1, \"resource\": \"a\", \"count\": 1}, // one\n"
                       "  {\"id\": 2, \"resource\": \"b\", \"count\": 1} // two\n]",
                       "[" RULE_A "]",
                       "[\n  {\"id\": 1, \"resource\": \"a\", \"count\": 1} // one\n]");
}

static void test_insertion_uses_the_indent_and_line_ends_of_the_document(void **)
{
    const char *text = edit_document(HEAD A TAIL, "[" RULE_A ", " RULE_B "]");
    assert_non_null(strstr(text, HEAD A "  - "));
    assert_non_null(strstr(text, "\n    count: 2\n"));
    assert_non_null(strstr(text, TAIL));

    text =
        edit_document("\xEF\xBB\xBF# c\r\n- " RULE_A, "{flow: [" RULE_A "], system: [{qps: 5}]}");
    assert_ptr_equal(strstr(text, "\xEF\xBB\xBF# c\r\nflow:\r\n- " RULE_A "\r\nsystem:\r\n  - "),
                     text);
    for (const char *end = text; (end = strchr(end, '\n')); end++)
        assert_int_equal(end[-1], '\r');
}

static void test_envoy_configuration_is_not_overwritten(void **)
{
    assert_not_created(
        edit_document("stat_prefix: tcp\ntoken_bucket: {max_tokens: 5, fill_interval: 1s}\n",
                      "[" RULE_A "]"),
        SEN_ERROR_READ_ONLY, "cannot keep");
}

static void test_every_form_accepts_every_edit_and_keeps_its_other_text(void **)
{
    static const char *const forms[] = {
        "# kept\n[]",
        "flow: [] # kept",
        "# kept\nflow:\nsystem: []\n",
        "# kept\nresource: a\ncount: 1\n",
        "# kept\nflow: {resource: a, count: 1}\n",
        "# kept\nflow:\n-\n  resource: a\n  count: 1\n- resource: a\n  count: 2\n",
        "# kept\n{flow: [{resource: a, count: 1}, {resource: b, count: 2}]}",
        "x-kept: &d {count: 1}\nflow:\n  - <<: *d\n    resource: a\n  - {<<: *d, resource: b}\n",
        "# kept\nflow:\n  - &first {resource: a, count: 1}\n  - {<<: *first, resource: b}\n",
        "# kept\nflow:\n  - {resources: [a, b], count: 1}\n",
        "# kept\nflow: [{resource: a, threshold: 1, tokenCalculateStrategy: 0}]\n",
        "kept: 1\nspring:\n  cloud:\n    sentinel:\n      flow:\n      - {resource: a, count: 1}\n",
        "# kept\n---\nsystem: [{qps: 1}]\n---\nflow: [{resource: a, count: 1}]\n",
        "{\"kept\":1,\"flow\":[{\"resource\":\"a\",\"count\":1},{\"resource\":\"b\",\"count\":2}]}",
        "// kept\n[\n\t{\n\t\t\"resource\": \"a\",\n\t\t\"count\": 1,\n\t},\n]\n",
        "{\n  \"kept\": 1,\n  \"rules\": [{\"resource\": \"a\", \"count\": 1}]\n}\n",
    };
    static const char *const edits[] = {
        "[{resource: a, count: 9}]",
        "[{resource: a, count: 1}, {resource: b, count: 1}, {resource: c, count: 3}]",
        "[{resource: c, count: 3}, {resource: b, count: 2}, {resource: a, count: 1}]",
        "[{resource: a, count: 1, statIntervalMs: 60000}]",
        "[{resource: a, tokenBucket: {maxTokens: 5, fillInterval: 1s}}]",
        "{flow: [{resource: b, count: 2}], system: [{qps: 5}]}",
        "param: [{resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{object: x, count: 2}]}]",
        "[]",
    };
    enum { EDIT_COUNT = sizeof edits / sizeof *edits };

    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
        for (size_t pair = 0; pair < (size_t)EDIT_COUNT * EDIT_COUNT; pair++) {
            const char *first = edit_document(forms[form], edits[pair / EDIT_COUNT]);
            char *text = strdup(first ? first : "rejected");
            if (!first || !edit_document(text, edits[pair % EDIT_COUNT]) ||
                !strstr(edited_text, "kept"))
                fail_msg("%s\nform %zu, edits %zu and %zu:\n%s", error.message, form,
                         pair / EDIT_COUNT, pair % EDIT_COUNT, text);
            free(text);
        }
    }
}

enum { LONG_LIST_LENGTH = 60 };

/* Returns JSON of several chunks. The rule at `changed_index` has `count`, or is omitted if 0. */
static char *make_long_list(char text[8192], int changed_index, int count, bool has_comments)
{
    char *end = stpcpy(text, "{\"flow\": [\n");
    for (int i = 0; i < LONG_LIST_LENGTH; i++)
        if (i != changed_index || count > 0)
            end += sprintf(end, "  {\"id\": %d, \"resource\": \"é\", \"count\": %d},%s\n", i + 1,
                           i == changed_index ? count : 1, has_comments ? " // ], \"" : "");
    stpcpy(end, "  {\"id\": 99, \"resource\": \"last\", \"count\": 1}\n]}");
    return text;
}

static void test_any_rule_of_long_json_can_be_edited(void **)
{
    char text[8192];
    char new_yaml[8192];
    char expected[8192];
    for (int i = 0; i < LONG_LIST_LENGTH; i++)
        for (int count = 0; count <= 20; count += 20)
            assert_edit_result(make_long_list(text, -1, 0, true),
                               make_long_list(new_yaml, i, count, false),
                               make_long_list(expected, i, count, true));
}

static void test_deleting_a_rule_keeps_the_id_of_another_with_the_same_target(void **)
{
    write_text_file("rules.yaml", "- {resource: a, count: 1}\n- {resource: a, count: 2} # kept\n");
    assert_created(
        sen_rules_watch_file_with(engine, "rules.yaml", OPTIONS(.writable = true), &error));
    assert_ok(sen_rule_delete(engine, SEN_KIND_FLOW, get_rule_id("a"), nullptr, &error));
    int64_t id = get_rule_id("a");

    sen_engine_t *restarted = create_logging_engine("shop");
    assert_created(sen_rules_watch_file(restarted, "rules.yaml", &error));
    assert_true(get_rule_id_in(restarted, "a") == id && get_threshold_in(restarted, "a") == 2);
    assert_true(file_contains("rules.yaml", "# kept"));
    sen_engine_free(restarted);
}

static void test_utf16_file_is_not_modified(void **)
{
    static const char text[] = "\xFF\xFE[\0]\0\n\0";
    FILE *file = fopen("rules.yaml", "we");
    assert_non_null(file);
    fwrite(text, 1, sizeof text - 1, file);
    fclose(file);

    assert_created(
        sen_rules_watch_file_with(engine, "rules.yaml", OPTIONS(.writable = true), &error));
    assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, nullptr, 0, nullptr, &error),
                 SEN_ERROR_READ_ONLY, "UTF-8");
    assert_ok(sen_rules_load_file(engine, "rules.yaml", &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_update_changes_only_the_fields_that_differ),
        TEST(test_deletion_removes_only_the_lines_of_the_rule),
        TEST(test_insertion_uses_the_indent_and_line_ends_of_the_document),
        TEST(test_envoy_configuration_is_not_overwritten),
        TEST(test_every_form_accepts_every_edit_and_keeps_its_other_text),
        TEST(test_any_rule_of_long_json_can_be_edited),
        TEST(test_deleting_a_rule_keeps_the_id_of_another_with_the_same_target),
        TEST(test_utf16_file_is_not_modified),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
