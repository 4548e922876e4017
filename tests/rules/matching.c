/* Matching names: patterns, authority lists, and a program's resources. */
#include "expect.h"

#include <sentinel/names.h>

#include "rules/origin_list.h"
#include "rules/pattern.h"

static bool pattern_matches(const char *resource, bool is_partial, const char *name)
{
    struct sen_pattern *pattern = sen_pattern_new(
        &(sen_rule_t){ .resource = resource, .partial_match = is_partial }, nullptr);
    assert_non_null(pattern);
    bool matched = sen_pattern_matches(pattern, name, strlen(name), &(bool){ false });
    sen_pattern_free(pattern);
    return matched;
}

static bool list_contains(const char *list, const char *origin)
{
    struct sen_origin_list *origins = sen_origin_list_new(list, nullptr);
    assert_non_null(origins);
    bool is_contained = sen_origin_list_contains(origins, origin, strlen(origin));
    sen_origin_list_free(origins);
    return is_contained;
}

static void test_a_pattern_matches_the_whole_name_unless_partial(void **)
{
    assert_true(pattern_matches("a|ab", false, "ab"));
    assert_true(pattern_matches("/窑/.", false, "/窑/炉"));
    assert_false(pattern_matches("/api", false, "/api/x"));
    assert_false(pattern_matches("api", false, "/api"));
    assert_true(pattern_matches("api", true, "/api/x"));
    assert_false(pattern_matches("^api", true, "/api/x"));
}

static void test_newlines_and_invalid_utf8_do_not_evade_a_pattern(void **)
{
    assert_true(pattern_matches("/api/.*", false, "/api/x\ny"));
    assert_true(pattern_matches("/窑/.*", false, "/窑/\xFF\xE7\xAA"));
    assert_false(pattern_matches("/api/.*", false, "/other/\xFF"));
}

static void test_exceeding_the_step_limit_counts_as_a_match(void **)
{
    char name[200] = "";
    memset(name, 'a', sizeof name - 2);
    name[sizeof name - 2] = '!';
    assert_true(pattern_matches("(a+)+", false, name));
    assert_true(pattern_matches("(a|aa)+$", true, name));
}

static void test_origins_match_whole_trimmed_names(void **)
{
    assert_true(list_contains(" web ,, my app,spiffe://a/b", "web"));
    assert_true(list_contains(" web ,, my app,spiffe://a/b", "my app"));
    assert_true(list_contains(" web ,, my app,spiffe://a/b", "spiffe://a/b"));
    assert_false(list_contains("webhook", "web"));
    assert_false(list_contains("web,,", ""));
    assert_null(sen_origin_list_new(" , ", nullptr));
    assert_null(sen_origin_list_new("10.0.0/8", nullptr));
    assert_null(sen_origin_list_new("web，app", nullptr));
}

static void test_ranges_match_addresses_in_any_notation(void **)
{
    static const char list[] = "10.1.2.3/15, 10.0.5.0/24, 192.0.2.7, 2001:db8::/33, fe80::/10";
    static const char *const inside[] = { "10.0.0.0",         "10.1.255.255",     "::ffff:10.0.9.1",
                                          "::FFFF:c000:0207", "2001:DB8:7fff::1", "fe80::1%eth0" };
    static const char *const outside[] = { "9.255.255.255",   "10.2.0.0",  "192.0.2.70",
                                           "2001:db8:8000::", "10.0.0.1x", "::10.0.0.1" };
    for (size_t i = 0; i < COUNT_OF(inside); i++) {
        assert_true(list_contains(list, inside[i]));
        assert_false(list_contains(list, outside[i]));
    }
    assert_true(list_contains("0.0.0.0/0", "203.0.113.1"));
    assert_false(list_contains("0.0.0.0/0", "::1"));
    assert_false(list_contains("::/0", "203.0.113.1"));
}

static void test_a_long_list_contains_each_of_its_origins(void **)
{
    enum { ORIGIN_COUNT = 10000 };
    static char list[ORIGIN_COUNT * 32];
    char *end = list;
    for (int i = 0; i < ORIGIN_COUNT; i += 2)
        end += sprintf(end, "app%d,10.%d.%d.0/24,", i, i / 256, i % 256);
    struct sen_origin_list *origins = sen_origin_list_new(list, nullptr);
    for (int i = 0; i < ORIGIN_COUNT; i++) {
        char origin[32];
        size_t length = (size_t)sprintf(origin, "app%d", i);
        assert_int_equal(sen_origin_list_contains(origins, origin, length), i % 2 == 0);
        length = (size_t)sprintf(origin, "10.%d.%d.9", i / 256, i % 256);
        assert_int_equal(sen_origin_list_contains(origins, origin, length), i % 2 == 0);
    }
    sen_origin_list_free(origins);
}

static void record_unmatched(void *user, const sen_rule_t *rule, const char *field,
                             const char *nearest)
{
    char *unmatched = user;
    sprintf(unmatched + strlen(unmatched), "%s %s %s;", rule->resource, field,
            nearest ? nearest : "-");
}

static void test_rules_that_match_no_resource_get_the_nearest_name(void **)
{
    static const char *const names[] = { "search", "orders", "order-items", "/api/x" };
    struct problem_report report;
    sen_rules_t *rules =
        parse_text("flow:\n- {resources: [orders, ordres, SEARCH, billing], count: 1}\n"
                   "- {resources: [/api/.*, /v2/.*], regex: true, count: 1}\n"
                   "- {resource: search, count: 1, strategy: 1, refResource: order}\n"
                   "system: {qps: 1}",
                   &report);
    char unmatched[256] = "";
    assert_int_equal(
        sen_rules_check_names(rules, names, COUNT_OF(names), record_unmatched, unmatched, nullptr),
        0);
    assert_string_equal(unmatched,
                        "ordres resource orders;SEARCH resource search;billing resource -;"
                        "/v2/.* resource -;search refResource orders;");
    sen_rules_free(rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pattern_matches_the_whole_name_unless_partial),
        cmocka_unit_test(test_newlines_and_invalid_utf8_do_not_evade_a_pattern),
        cmocka_unit_test(test_exceeding_the_step_limit_counts_as_a_match),
        cmocka_unit_test(test_origins_match_whole_trimmed_names),
        cmocka_unit_test(test_ranges_match_addresses_in_any_notation),
        cmocka_unit_test(test_a_long_list_contains_each_of_its_origins),
        cmocka_unit_test(test_rules_that_match_no_resource_get_the_nearest_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
