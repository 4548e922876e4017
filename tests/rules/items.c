/* The public tree of sentinel/document.h. */
#include "expect.h"

#include <sentinel/document.h>

static sen_items_t *parse_items(const char *text, sen_format_t format, sen_error_t *error)
{
    return sen_items_parse(text, strlen(text), format, nullptr, error);
}

static void print_items(FILE *stream, sen_item_t item)
{
    for (; item.type != SEN_ITEM_NONE; item = sen_item_next(item)) {
        if (item.key)
            fprintf(stream, "%s@%u=", item.key, item.line);
        if (item.type == SEN_ITEM_NULL || item.type == SEN_ITEM_SCALAR) {
            fprintf(stream, "%s ", item.text ? item.text : "-");
            continue;
        }
        fputs(item.type == SEN_ITEM_MAP ? "{ " : "[ ", stream);
        print_items(stream, sen_item_first(item));
        fputs("; ", stream);
    }
}

static void expect_tree(const char *text, sen_format_t format, const char *expected)
{
    sen_items_t *items = parse_items(text, format, nullptr);
    assert_non_null(items);
    char printed[256] = "";
    FILE *stream = fmemopen(printed, sizeof printed, "w");
    print_items(stream, sen_items_first(items));
    assert_int_equal(fclose(stream), 0);
    sen_items_free(items);
    assert_string_equal(printed, expected);
}

static void test_both_formats_give_the_same_tree_with_its_lines(void **)
{
    static const char tree[] = "{ name@1=api ports@2=[ 80 443 ; owner@3=- tags@4={ ; ; ";
    expect_tree("name: api\nports: [80, 443]\nowner:\ntags: {}", SEN_YAML, tree);
    expect_tree("{\"name\": \"api\",\n\"ports\": [80, 443],\n\"owner\": null,\n\"tags\": {}}",
                SEN_JSON, tree);
}

static void test_yaml_documents_follow_each_other_with_their_merges_resolved(void **)
{
    expect_tree("- &base {a: 1}\n- {<<: *base}\n---\n[x]", SEN_YAML,
                "[ { a@1=1 ; { a@1=1 ; ; [ x ; ");
    expect_tree("", SEN_YAML, "");
}

static void test_a_scalar_is_parsed_like_a_rule_field(void **)
{
    sen_items_t *items = parse_items("[1_500.5, 'yes', off, []]", SEN_YAML, nullptr);
    double number = 0;
    bool flag = false;

    sen_item_t item = sen_item_first(sen_items_first(items));
    assert_true(sen_item_number(item, &number) && number == 1500.5 && !item.quoted);
    assert_false(sen_item_bool(item, &flag));
    item = sen_item_next(item);
    assert_true(sen_item_bool(item, &flag) && flag && item.quoted);
    assert_false(sen_item_number(item, &number));
    item = sen_item_next(item);
    assert_true(sen_item_bool(item, &flag) && !flag);
    item = sen_item_next(item);
    assert_false(sen_item_bool(item, &flag) || sen_item_number(item, &number));
    assert_int_equal(sen_item_next(sen_item_next(item)).type, SEN_ITEM_NONE);
    sen_items_free(items);
}

static void test_a_malformed_text_or_a_repeated_key_is_rejected_with_its_line(void **)
{
    static const char *const texts[] = { "a: 1\nb: ]", "a: 1\na: 2" };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        sen_error_t error;
        assert_null(parse_items(texts[i], SEN_YAML, &error));
        assert_int_equal(error.code, SEN_ERROR_INVALID);
        assert_int_equal(error.line, 2);
    }
}

static void test_the_kind_in_the_options_is_ignored(void **)
{
    const sen_parse_options_t options = { .kind = SEN_KIND_COUNT };
    sen_items_t *items = sen_items_parse("[]", 2, SEN_JSON, &options, nullptr);
    assert_non_null(items);
    sen_items_free(items);

    sen_error_t error;
    assert_null(sen_rules_parse("[]", 2, SEN_JSON, &options, &error));
    assert_string_equal(error.message, "there is no such kind of rule");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_both_formats_give_the_same_tree_with_its_lines),
        cmocka_unit_test(test_yaml_documents_follow_each_other_with_their_merges_resolved),
        cmocka_unit_test(test_a_scalar_is_parsed_like_a_rule_field),
        cmocka_unit_test(test_a_malformed_text_or_a_repeated_key_is_rejected_with_its_line),
        cmocka_unit_test(test_the_kind_in_the_options_is_ignored),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
