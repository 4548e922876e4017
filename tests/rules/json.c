/* Parsing JSON in chunks, and through sen_json_parse, gives the same result as plain jansson. */
#include "expect.h"

#include "document/json_text.h"

#include <sentinel/document.h>

#define RULE "{\"resource\": \"r%zu\", \"count\": %zu}"

enum { RULE_COUNT = 3000 };

/* Changes one byte of `text`, or truncates it. Returns the new length. */
static size_t corrupt_text(char *text, size_t length, unsigned *seed)
{
    static const char bytes[] = "[]{},:\"\\ \n1ae.-\xE9";
    const size_t index = (size_t)rand_r(seed) % length;
    if (rand_r(seed) % 8 == 0)
        return index;
    text[index] = bytes[(size_t)rand_r(seed) % (sizeof bytes - 1)];
    return length;
}

static void test_the_wrapper_accepts_and_rejects_the_same_text_as_jansson(void **)
{
    static const char *const samples[] = {
        " {\"a\": [1, -2.5e3, \"x\\\"y\"],\n\"é\": {}, \"c\": null} ",
        "[[], true,\n[\"a long string, with a comma\"]]", "\"text\"", " 1234 "
    };
    unsigned seed = 1;
    for (size_t round = 0; round < 40000; round++) {
        char text[80];
        const size_t flags = round % 8 < 4 ? JSON_DECODE_ANY : 0;
        size_t length = (size_t)(stpcpy(text, samples[round % COUNT_OF(samples)]) - text);
        for (size_t i = 0; length > 0 && i < round % 3; i++)
            length = corrupt_text(text, length, &seed);

        json_error_t actual_error;
        json_error_t expected_error;
        json_t *value = sen_json_parse(text, length, flags, &actual_error);
        json_t *expected = json_loadb(text, length, flags, &expected_error);
        if (expected ? !json_equal(value, expected)
                     : value || sen_json_is_out_of_memory(&actual_error))
            fail_msg("%.*s", (int)length, text);
        /* Text before or after the value is rejected with the wrapper's own message. */
        if (!expected && strchr("[{", text[0]) &&
            !strstr(actual_error.text, "end of file expected") && length > 0) {
            assert_string_equal(actual_error.text, expected_error.text);
            assert_int_equal(actual_error.line, expected_error.line);
            assert_int_equal(actual_error.column, expected_error.column);
            assert_int_equal(actual_error.position, expected_error.position);
        }
        json_decref(value);
        json_decref(expected);
    }
}

/* Returns a document with RULE_COUNT rules, one per line from line 2, followed by `last`. */
static char *make_long_document(const char *first, const char *last)
{
    char *text = malloc((size_t)RULE_COUNT * 64 + 256);
    assert_non_null(text);
    char *end = text + sprintf(text, "{\"flow\": [%s\n", first);
    for (size_t i = 0; i < RULE_COUNT; i++)
        end += sprintf(end, RULE ",\n", i, i);
    stpcpy(end, last);
    return text;
}

static void test_a_long_list_keeps_its_order_and_lines(void **)
{
    struct problem_report report;
    char *text = make_long_document("/* , */", "], \"system\": [{\"qps\": 1}],}");
    sen_rules_t *rules = parse_text(text, &report);
    assert_int_equal(sen_rules_count(rules), RULE_COUNT + 1);
    for (size_t i = 0; i < RULE_COUNT; i++)
        assert_true(sen_number(sen_rules_array(rules)[i].count) == (double)i);
    sen_rules_free(rules);
    free(text);

    expect_error(text = make_long_document("", "{'resource': 'a', 'count': -1}]}"),
                 "line 3002: flow[3000].count");
    free(text);
    expect_error(text = make_long_document("", "{} {}]}"), "line 3002: invalid JSON: ']' expected");
    free(text);
    expect_error(text = make_long_document("], 'a' 'b': [1 2,", "]}"),
                 "line 1: invalid JSON: ':' expected");
    free(text);
}

static void test_a_key_is_a_duplicate_however_far_from_the_first(void **)
{
    char *text = make_long_document("", "],\n'x-a': 1,\n'flow': []}");
    expect_error(text, "line 3004: flow: duplicate key");
    char *end = stpcpy(text, "{'flow': [],\n");
    for (size_t i = 0; i < RULE_COUNT; i++)
        end += sprintf(end, "'x-%zu': 1,\n", i);
    stpcpy(end, "'x-0': 2}");
    expect_error(text, "line 3002: x-0: duplicate key");
    free(text);
}

static void test_corruption_anywhere_in_a_long_text_is_detected(void **)
{
    char *original = make_long_document("", "{}]}");
    char *const truncation = strstr(original, "{\"resource\": \"r200\"");
    stpcpy(truncation, "[]]}");
    unsigned seed = 2;
    for (int round = 0; round < 300; round++) {
        char *text = strdup(original);
        assert_non_null(text);
        const size_t length = corrupt_text(text, strlen(text), &seed);
        json_error_t expected_error;
        sen_error_t actual_error = { 0 };
        json_t *expected = json_loadb(text, length, JSON_REJECT_DUPLICATES, &expected_error);
        sen_items_t *items = sen_items_parse(text, length, SEN_JSON, nullptr, &actual_error);
        const bool has_trailing_comma = strstr(text, ",}") || strstr(text, ",\n]");
        assert_true((items != nullptr) == (expected != nullptr) || has_trailing_comma);
        if (!expected && !has_trailing_comma &&
            json_error_code(&expected_error) != json_error_premature_end_of_input)
            assert_int_equal(actual_error.line, expected_error.line);
        sen_items_free(items);
        json_decref(expected);
        free(text);
    }
    free(original);
}

static void test_every_level_may_buffer_nearly_a_chunk(void **)
{
    static char text[64 * 1100];
    for (size_t zero_count = 500; zero_count < 520; zero_count++) {
        char *end = text;
        for (int level = 0; level < 64; level++) {
            *end++ = '[';
            for (size_t i = 0; i < zero_count; i++)
                end = stpcpy(end, "0,");
        }
        memset(end, ']', 64);
        sen_items_t *items =
            sen_items_parse(text, (size_t)(end + 64 - text), SEN_JSON, nullptr, nullptr);
        assert_non_null(items);
        sen_items_free(items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_wrapper_accepts_and_rejects_the_same_text_as_jansson),
        cmocka_unit_test(test_a_long_list_keeps_its_order_and_lines),
        cmocka_unit_test(test_a_key_is_a_duplicate_however_far_from_the_first),
        cmocka_unit_test(test_corruption_anywhere_in_a_long_text_is_detected),
        cmocka_unit_test(test_every_level_may_buffer_nearly_a_chunk),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
