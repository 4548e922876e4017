/* Matching the items of two lists by key. */
#include "expect.h"

#include "rules/diff.h"

enum { TRACE_SIZE = 64 };

/* An item is a string whose first character is its key. */
static int compare_keys(const void *a, const void *b)
{
    return *(const char *)a - *(const char *)b;
}

static int record_items(void *trace, const void *old_item, const void *new_item)
{
    const size_t length = strlen(trace);
    snprintf((char *)trace + length, TRACE_SIZE - length, "%s>%s ",
             old_item ? (const char *)old_item : "", new_item ? (const char *)new_item : "");
    return 0;
}

static void test_items_with_equal_keys_match_in_array_order(void **)
{
    static const char items[][3] = { "b1", "a1", "b2", "b3", "c1", "b4", "b5" };
    const void *old_items[] = { items[3], items[2], items[1], items[0] };
    const void *new_items[] = { items[4], items[5], items[6] };
    char trace[TRACE_SIZE] = "";
    assert_int_equal(sen_diff_lists((struct sen_diff_list){ old_items, COUNT_OF(old_items) },
                                    (struct sen_diff_list){ new_items, COUNT_OF(new_items) },
                                    compare_keys, record_items, trace),
                     0);
    assert_string_equal(trace, "a1> b1>b4 b2>b5 b3> >c1 ");
}

static int record_rules(void *trace, const void *old_item, const void *new_item)
{
    const sen_rule_t *old_rule = old_item;
    const sen_rule_t *new_rule = new_item;
    if (old_rule && new_rule && sen_rule_equals(old_rule, new_rule))
        return 0;
    return record_items(trace, old_rule ? old_rule->resource : nullptr,
                        new_rule ? new_rule->resource : nullptr);
}

static void test_rules_of_one_kind_match_by_id(void **)
{
    struct problem_report report;
    sen_rules_t *old_rules = parse_text("flow: [{id: 3, resource: c, count: 1},\n"
                                        "       {id: 2, resource: b, count: 1},\n"
                                        "       {id: 1, resource: a, count: 1}]",
                                        &report);
    sen_rules_t *new_rules = parse_text("system: [{id: 1, qps: 1}]\n"
                                        "flow: [{id: 2, resource: b, count: 1},\n"
                                        "       {id: 3, resource: x, count: 1},\n"
                                        "       {id: 4, resource: d, count: 1}]",
                                        &report);
    char trace[TRACE_SIZE] = "";
    assert_int_equal(
        sen_diff_rules(old_rules, new_rules, SEN_KIND_FLOW, record_rules, trace, nullptr), 0);
    assert_string_equal(trace, "a> c>x >d ");
    sen_rules_free(old_rules);
    sen_rules_free(new_rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_items_with_equal_keys_match_in_array_order),
        cmocka_unit_test(test_rules_of_one_kind_match_by_id),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
