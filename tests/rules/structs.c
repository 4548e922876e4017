/* Rules as structs: lists, the field tables, and the round trip through both formats. */
#include "expect.h"

#include "datasource/lists.h"
#include "rules/list.h"

#include <sentinel/edit.h>

#include <math.h>

static void expect_rejected(sen_rule_t rule, const char *message)
{
    sen_error_t error;
    assert_null(sen_rules_new(&rule, 1, &error));
    assert_contains(error.message, message);
}

static void test_a_struct_gets_the_same_defaults_as_a_document(void **)
{
    char name[] = "x";
    sen_rules_t *from_struct =
        sen_rules_new(&(sen_rule_t){ .resource = name, .count = 100 }, 1, nullptr);
    name[0] = 'y';
    struct problem_report report;
    sen_rules_t *from_text = parse_text("resource: x\ncount: 100", &report);
    assert_true(sen_compute_rule_fingerprint(sen_rules_array(from_struct)) ==
                sen_compute_rule_fingerprint(sen_rules_array(from_text)));
    sen_rules_free(from_text);
    expect_list(from_struct, "flow resource=x grade=1 count=100 limitApp=default");
}

static void test_an_invalid_struct_is_rejected(void **)
{
    expect_rejected((sen_rule_t){ .resource = "x" }, "flow[0].count: is required");
    expect_rejected((sen_rule_t){ .resource = "x", .count = NAN }, "count: must be >= 0");
    expect_rejected((sen_rule_t){ .resource = "\xFF", .count = 1 }, "must be UTF-8");
    expect_rejected((sen_rule_t){ .resource = "x", .count = 1, .time_window_sec = 1 },
                    "timeWindow: is not a field of a flow rule");
    expect_rejected((sen_rule_t){ .resource = "x", .count = 1, .grade = SEN_GRADE_ERROR_RATIO },
                    "grade: is not one that a flow rule can have");
    expect_rejected(
        (sen_rule_t){
            .kind = SEN_KIND_PARAM, .resource = "x", .count = 1, .param_idx = 1, .item_count = 1 },
        "is NULL");
}

static void test_gathered_rules_outlive_their_list_and_source(void **)
{
    struct problem_report report;
    sen_rules_t *rules = parse_text("resources: [a, b]\ncount: 1", &report);
    char source[] = "file";
    sen_rules_set_source(rules, source);
    const sen_rule_t *selected[] = { sen_rules_array(rules) + 1, sen_rules_array(rules) };
    sen_rules_t *gathered = sen_rules_gather(selected, 2);
    sen_rules_free(rules);
    source[0] = '\0';
    assert_string_equal(sen_rules_array(gathered)[1].source, "file");
    expect_list(gathered, "flow resource=b; flow resource=a");
}

static void test_field_accessors_use_document_values(void **)
{
    sen_rule_t rule = { .kind = SEN_KIND_FLOW };
    const sen_field_t *grade = sen_field_named(SEN_KIND_FLOW, "grade");
    const sen_field_t *tokens = sen_field_named(SEN_KIND_FLOW, "token_bucket.max_tokens");
    assert_false(sen_field_get(grade, &rule).set);
    assert_false(sen_field_applies(tokens, &rule));
    assert_int_equal(sen_field_set(grade, &rule, (sen_value_t){ .set = true }, nullptr), 0);
    assert_int_equal(rule.grade, SEN_GRADE_CONCURRENCY);
    assert_int_equal(sen_field_parse(tokens, &rule, "0", nullptr), 0);
    assert_true(rule.token_bucket.max_tokens == SEN_ZERO);
    assert_int_equal(sen_field_get(tokens, &rule).integer, 0);

    sen_error_t error;
    assert_int_equal(sen_field_parse(grade, &rule, "7", &error), -1);
    assert_string_equal(error.field, "grade");
    assert_null(sen_field_named(SEN_KIND_SYSTEM, "resource"));
    assert_null(sen_field_at(SEN_KIND_ANY, 0));
}

static void test_one_rule_is_written_and_read_as_an_object(void **)
{
    sen_rules_t *rules = sen_rules_new(
        &(sen_rule_t){ .kind = SEN_KIND_AUTHORITY, .resource = "a\"", .limit_app = "web" }, 1,
        nullptr);
    char *text = sen_rule_write(sen_rules_array(rules), nullptr);
    sen_rules_free(rules);
    assert_string_equal(text, "{\"resource\": \"a\\\"\", \"limitApp\": \"web\", \"strategy\": 0, "
                              "\"regex\": false, \"shadow\": false}");
    expect_list(sen_rule_parse(text, strlen(text), nullptr, nullptr), "authority resource=a\"");
    free(text);
    assert_null(sen_rule_parse("[]", 2, nullptr, nullptr));
}

static uint64_t seed = 20270102;

static uint64_t get_random_below(uint64_t bound)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (seed >> 8) % bound;
}

static sen_kind_t get_random_kind(void)
{
    return (sen_kind_t)(SEN_KIND_FLOW + get_random_below(SEN_KIND_COUNT - 1));
}

static const char *get_random_text(void)
{
    static const char *const texts[] = {
        "orders",    "null",     "~",         "No",           "007",          "1e3",   "a: b",
        "# c",       "- d",      "*e",        "&f",           "<<",           " pad ", "x\ny\r\n",
        "\"q\" 'r'", "b\\s\t",   "窑炉:预热", "😀",           "//g",          "/*h",   "{i",
        "other",     "\x7F\x01", "\xC2\x85",  "\xEF\xBB\xBF", "a,10.0.0.0/8",
    };
    return texts[get_random_below(COUNT_OF(texts))];
}

static sen_value_t get_random_value(const sen_field_t *field)
{
    static const double round_numbers[] = { 0, 1, 2, 10, 1000, 60000 };
    double max = fmin(field->max, 9e18);
    double in_range = field->min + (max - field->min) * ldexp((double)get_random_below(1ULL << 53),
                                                              -53 - (int)get_random_below(60));
    double number =
        get_random_below(2) ? round_numbers[get_random_below(COUNT_OF(round_numbers))] : in_range;
    if (get_random_below(16) == 0)
        number = max;
    sen_value_t value = { true, (int64_t)number, number, get_random_text() };
    if (field->type == SEN_FIELD_BOOL || field->type == SEN_FIELD_ENUM)
        value.integer = (int64_t)get_random_below(field->type == SEN_FIELD_BOOL ? 2 : 4);
    if (field->type == SEN_FIELD_DURATION)
        value.integer -= (int64_t)get_random_below(4);
    return value;
}

/* Sets random fields from the kind's table until the rule is valid, so new fields are covered. */
static sen_rule_t make_random_rule(sen_kind_t kind, sen_param_item_t items[2])
{
    for (;;) {
        sen_rule_t rule = { .kind = kind };
        bool is_bucket = get_random_below(4) == 0;
        const sen_field_t *field = nullptr;
        for (size_t i = 0; (field = sen_field_at(kind, i)); i++)
            if ((is_bucket || !strstr(field->name, "tokenBucket")) &&
                (field->required || get_random_below(3) == 0))
                sen_field_set(field, &rule, get_random_value(field), nullptr);
        if (kind == SEN_KIND_PARAM) {
            items[0] = (sen_param_item_t){ get_random_text(), nullptr, SEN_ZERO };
            items[1] = (sen_param_item_t){ "", get_random_text(), 0.1 };
            rule.items = items;
            rule.item_count = (uint32_t)get_random_below(3);
        }
        sen_rules_t *valid = sen_rules_new(&rule, 1, nullptr);
        bool is_valid = valid != nullptr;
        sen_rules_free(valid);
        if (is_valid)
            return rule;
    }
}

static void expect_equal_rules(const sen_rule_t *before, const sen_rule_t *after)
{
    assert_int_equal(before->kind, after->kind);
    const sen_field_t *field = nullptr;
    for (size_t i = 0; (field = sen_field_at(before->kind, i)); i++) {
        sen_value_t left = sen_field_get(field, before);
        sen_value_t right = sen_field_get(field, after);
        if (left.set != right.set || left.integer != right.integer || left.number != right.number ||
            (left.text && strcmp(left.text, right.text) != 0))
            fail_msg("%s changed in %s", field->name, sen_rule_write(before, nullptr));
    }
    assert_int_equal(before->cluster_config.fallback, after->cluster_config.fallback);
    assert_true(sen_compute_rule_fingerprint(before) == sen_compute_rule_fingerprint(after));
}

static void test_random_rules_round_trip_through_json_and_yaml(void **)
{
    enum { RULES_PER_KIND = 3, RULE_COUNT = (SEN_KIND_COUNT - 1) * RULES_PER_KIND };
    for (int round = 0; round < 100; round++) {
        sen_rule_t random_rules[RULE_COUNT];
        sen_param_item_t items[RULE_COUNT][2];
        for (size_t i = 0; i < RULE_COUNT; i++)
            random_rules[i] =
                make_random_rule((sen_kind_t)(SEN_KIND_FLOW + i / RULES_PER_KIND), items[i]);
        sen_rules_t *rules = sen_rules_new(random_rules, RULE_COUNT, nullptr);

        for (sen_format_t format = SEN_JSON; format <= SEN_YAML; format++) {
            sen_kind_t kind = get_random_below(2) ? SEN_KIND_ANY : get_random_kind();
            char *text = sen_rules_write(rules, kind, format, nullptr);
            sen_error_t error;
            sen_rules_t *parsed = sen_rules_parse(text, strlen(text), format, nullptr, &error);
            if (!parsed)
                fail_msg("%s\n%s", error.message, text);
            assert_int_equal(sen_rules_count(parsed), kind ? RULES_PER_KIND : RULE_COUNT);
            const sen_rule_t *first =
                sen_rules_array(rules) + (kind ? (kind - 1) * RULES_PER_KIND : 0);
            for (size_t i = 0; i < sen_rules_count(parsed); i++)
                expect_equal_rules(&first[i], &sen_rules_array(parsed)[i]);
            sen_rules_free(parsed);
            free(text);
        }
        sen_rules_free(rules);
    }
}

static void test_an_empty_list_round_trips(void **)
{
    sen_rules_t *empty = sen_rules_new(nullptr, 0, nullptr);
    for (sen_format_t format = SEN_JSON; format <= SEN_YAML; format++) {
        for (sen_kind_t kind = SEN_KIND_ANY; kind <= SEN_KIND_FLOW; kind++) {
            char *text = sen_rules_write(empty, kind, format, nullptr);
            expect_list(sen_rules_parse(text, strlen(text), format, nullptr, nullptr), "");
            free(text);
        }
    }
    sen_rules_free(empty);
}

static void test_a_fingerprint_depends_on_every_field(void **)
{
    for (int round = 0; round < 200; round++) {
        sen_param_item_t items[2];
        sen_rule_t rule = make_random_rule(get_random_kind(), items);
        rule.item_count = 0;
        const sen_field_t *field = nullptr;
        for (size_t i = 0; (field = sen_field_at(rule.kind, i)); i++) {
            sen_rule_t changed = rule;
            sen_field_set(field, &changed, (sen_value_t){ 0 }, nullptr);
            sen_value_t old_value = sen_field_get(field, &rule);
            sen_value_t new_value = sen_field_get(field, &changed);
            assert_int_equal(
                sen_compute_rule_fingerprint(&rule) == sen_compute_rule_fingerprint(&changed),
                old_value.set == new_value.set && old_value.integer == new_value.integer);
        }
    }
}

/* Clients and stores keep these values across upgrades. */
static void test_derived_ids_and_revisions_have_fixed_values(void **)
{
    static const struct {
        const char *text;
        int64_t id;
        uint64_t revision;
    } cases[] = {
        { "flow: [{resource: a, count: 1, limitApp: web, strategy: 1, refResource: b}]",
          469702897876772, 6106944480578957 },
        { "degrade: [{resource: a, count: 1, timeWindow: 2}]", 195616199936035, 6758614151830161 },
        { "system: [{qps: 5}]", 531257994841481, 3798686859275797 },
        { "authority: [{resource: a, limitApp: web}]", 674136936963983, 8658183440339221 },
        { "param: [{resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{object: x, count: "
          "2}]}]",
          316473453660678, 1504847394640201 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem_report report;
        sen_rules_t *parsed = parse_text(cases[i].text, &report);
        sen_rules_t *rules = sen_lists_assign_ids(parsed);
        assert_int_equal(sen_rules_array(rules)->id, cases[i].id);
        assert_int_equal(sen_rules_revision(sen_rules_array(rules), 1, SEN_KIND_ANY),
                         cases[i].revision);
        sen_rules_free(rules);
        sen_rules_free(parsed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_struct_gets_the_same_defaults_as_a_document),
        cmocka_unit_test(test_an_invalid_struct_is_rejected),
        cmocka_unit_test(test_gathered_rules_outlive_their_list_and_source),
        cmocka_unit_test(test_field_accessors_use_document_values),
        cmocka_unit_test(test_one_rule_is_written_and_read_as_an_object),
        cmocka_unit_test(test_random_rules_round_trip_through_json_and_yaml),
        cmocka_unit_test(test_an_empty_list_round_trips),
        cmocka_unit_test(test_a_fingerprint_depends_on_every_field),
        cmocka_unit_test(test_derived_ids_and_revisions_have_fixed_values),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
