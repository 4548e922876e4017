/* Handwritten documents, and the errors that are reported for common mistakes. */
#include "expect.h"

static void test_json_may_have_a_bom_comments_and_trailing_commas(void **)
{
    expect_rules(
        "\xEF\xBB\xBF/* a\r\n*/ [ // b\r\n{'resource': 'a//b/*', # c\r\n'count': 1,},\r\n]",
        "flow resource=a//b/* count=1");
    expect_rules("[{'resource': '\\u00e9\\ud83d\\ude00\\/', 'count': 1e3}]",
                 "flow resource=é😀/ count=1000");
}

static void test_keys_and_enum_names_are_normalized(void **)
{
    expect_rules("Flow_Rules:\n- {RESOURCE: 404, Count: '2.50', control-behavior: RATE_LIMITER,\n"
                 "   max_queueing_time_ms: 1_000, shadow: 'Yes', grade: 1.0, limitApp: ''}",
                 "flow resource=404 count=2.5 controlBehavior=2 maxQueueingTimeMs=1000 shadow=true "
                 "limitApp=default");
    expect_rules("flow: [{resource: no, token_bucket: {max_tokens: 0, fill-interval: 250 ms}}]",
                 "flow resource=no tokenBucket.maxTokens=0 tokenBucket.fillInterval=0.25s count=-");
    expect_rules("- {resource: a, count: 1, limitApp: ' Default '}\n"
                 "- {resource: a, count: 1, limitApp: OTHER}",
                 "flow limitApp=default; flow limitApp=other");
    expect_rules("- {resource: a, ｃｏｕｎｔ: 1, limitApp: ｄｅｆａｕｌｔ}\n"
                 "- {resource: a, count: 1, limitApp: other\u3000}",
                 "flow count=1 limitApp=default; flow limitApp=other");
    expect_rules("authority: {resource: a, limitApp: [web, ' app'], strategy: black-list}",
                 "authority limitApp=web,app strategy=1");
}

static void test_a_single_rule_needs_no_array(void **)
{
    expect_rules("{'resource': 'a', 'count': 1}", "flow resource=a");
    expect_rules("resource: a\ncount: 1\ntimeWindow: 0.5", "degrade timeWindow=0.5");
    expect_rules("qps: 10", "system qps=10 maxThread=-");
}

static void test_explicit_keys_override_merged_keys(void **)
{
    expect_rules(
        "base: &base {count: 5, limit-app: web}\nslow: &slow {count: 1, grade: 0}\n"
        "flow:\n- {<<: *base, resource: a}\n- {limitApp: app, <<: [*slow, *base], resource: b}\n"
        "- &c {<<: *base, resource: c, count: 9}\n- {<<: *c, resource: d}\n- *c",
        "flow count=5 limitApp=web; flow count=1 grade=0 limitApp=app; flow count=9;"
        "flow resource=d count=9 limitApp=web; flow resource=c");
    expect_error("flow: &a [*a]", "no complete anchor &a");
    expect_error("flow: [{<<: 3}]", "<< takes a mapping");
}

static void test_all_yaml_documents_of_a_file_load(void **)
{
    expect_rules("---\nflow: [{resource: a, count: 1}]\n---\nsystem: [{qps: 1}]\n---\n",
                 "flow resource=a; system qps=1");
}

static void test_each_of_several_resources_gets_a_rule(void **)
{
    expect_rules("flow: [{resources: [a, b], count: 3, id: 7}]",
                 "flow resource=a count=3 id=7; flow resource=b count=3 id=-");
    expect_error("flow: [{resources: [], count: 3}]", "names no resource");
    expect_error("flow: [{resources: [a, ''], count: 3}]", "flow[0].resources: is required");
    expect_error("flow: [{resources: [a], resource: b, count: 3}]", "either resource or resources");
}

static void test_a_misspelled_key_is_an_error_with_a_suggestion(void **)
{
    expect_error("flow: [{resource: a, cuont: 1}]",
                 "flow[0].cuont: unknown key; did you mean \"count\"");
    expect_error("flow: [{resource: a, count: 1, controlBehaviour: 2}]", "\"controlBehavior\"");
    expect_error("flow: [{resource: a, count: 1, warmUpPeriod: 2}]", "\"warmUpPeriodSec\"");
    expect_error(
        "flow: [{resource: a, tokenBucket: {maxTokens: 1, fillInterval: 1s, tokenPerFill: 2}}]",
        "tokenBucket.tokenPerFill: unknown key; did you mean \"tokensPerFill\"");
    expect_error("flow: []\ndegarde: []", "line 2: degarde: unknown key; did you mean \"degrade\"");
}

static void test_another_unknown_key_is_one_warning(void **)
{
    struct problem_report report;
    expect_list(parse_text("version: 2\nflow:\n- {resource: a, count: 1, remark: x}\n"
                           "- {resource: b, count: 1, remark: y}",
                           &report),
                "flow; flow");
    assert_int_equal(report.warning_count, 2);
    assert_contains(report.warnings, "line 3: flow[0].remark: unknown key");
}

static void test_keys_that_normalize_equally_are_duplicates(void **)
{
    expect_error("[{'resource': 'a', 'count': 1,\n'count': 2}]", "line 2: count: duplicate key");
    expect_error("flow: [{resource: a, count: 1, limitApp: a, limit_app: b}]",
                 "flow[0].limit_app: duplicate key");
    expect_error("flow: []\nflow: []", "line 2: flow: duplicate key");
    expect_error("flow: []\nFlow: []", "line 2: Flow: duplicate key");
}

static void test_an_error_has_name_line_index_field_and_cause(void **)
{
    static const char *const texts[] = {
        [SEN_JSON] = "{\"flow\": [{\"resource\": \"a\", \"count\": 1},\n{\"resource\": \"b\",\n"
                     "\"count\": -5}]}",
        [SEN_YAML] = "flow: [{resource: a, count: 1},\n  {resource: b,\n  count: -5}]",
    };
    for (sen_format_t format = SEN_JSON; format <= SEN_YAML; format++) {
        sen_error_t error;
        assert_null(sen_rules_parse(texts[format], strlen(texts[format]), format,
                                    &(sen_parse_options_t){ .name = "rules" }, &error));
        assert_string_equal(error.message,
                            "rules:3: flow[1].count: must be >= 0, got -5 (resource \"b\")");
        assert_string_equal(error.field, "count");
        assert_int_equal(error.line, 3);
        assert_int_equal(error.code, SEN_ERROR_INVALID);
    }
}

static void test_a_message_stays_on_one_line(void **)
{
    expect_error("[{'resource': 'a\\n\\u001bb', 'count': -1}]", "(resource \"a??b\")");
}

static void test_a_missing_or_unreadable_count_is_never_zero(void **)
{
    static const char *const counts[] = { "",     "~",           "''",    "ten", "'1,000'",
                                          "0x10", ".nan",        "1e999", "50%", "[1]",
                                          "true", "-2147483648", "1e16",  "1 0" };
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        char text[128];
        snprintf(text, sizeof text, "flow:\n- resource: a\n  count: %s", counts[i]);
        expect_error(text, "flow[0].count: ");
    }
    expect_error("[{'resource': 'a'}]", "needs a count");
    expect_error("[{'resource': 'a', 'limitApp': 'default', 'strategy': 0}]", "needs a count");
}

static void test_only_an_explicit_empty_list_clears(void **)
{
    expect_rules("[]", "");
    expect_rules("flow: []", "");
    expect_error("", "the document is empty");
    expect_error("# nothing\n", "the document is empty");
    expect_error("{}", "no rules were found");
    expect_error("flow:", "no rules were found");
    expect_error("server: {port: 80}", "no rules were found");
    expect_error("{'success': false, 'data': []}", "no rules were found");
    expect_error("Not Found", "no rules were found");
    expect_error("flow: {}", "is required");

    struct problem_report report;
    sen_rules_t *rules = parse_text("degrade: []", &report);
    assert_true(sen_rules_names_kind(rules, SEN_KIND_DEGRADE));
    assert_false(sen_rules_names_kind(rules, SEN_KIND_FLOW));
    sen_rules_free(rules);
}

static void test_a_syntax_error_is_reported_with_its_line(void **)
{
    expect_error("[{'resource': 'a'\n'count': 1}]",
                 "line 2: invalid JSON: '}' expected near '\"count\"'; is a comma missing?");
    expect_error("[{'resource': 'a', 'count': 1,000}]", "invalid JSON");
    expect_error("[{'resource': 'a', 'count': 01}]", "invalid JSON");
    expect_error("[{resource: 'a'}]", "a key takes double quotes");
    expect_error("[{'resource': '\\d+'}]", "a backslash is written \\\\");
    expect_error("[,]", "unexpected token near ','");
    expect_error("[] []", "end of file expected");
    expect_error("[\n/* open", "line 2: invalid JSON: this comment is never closed");
    expect_error("[{'resource': '\xE9', 'count': 1}]", "save it as UTF-8");
    expect_error("[{'resource': 'a\\u0000b', 'count': 1}]", "NUL");
    expect_error("flow:\n- {resource: \xE9 x}", "line 2: invalid YAML");
    expect_error("resource:\xC2\xA0x\ncount: 1", "no-break space");
    expect_error("flow:\n\t- a", "line 2: invalid YAML: indent with spaces");
}

static void test_json_truncated_anywhere_is_rejected(void **)
{
    char text[] = "{'flow': [{'resource': 'a\\'é', /* b */ 'count': 10, 'shadow': true}]}";
    for (size_t length = strlen(text); length-- > 0;) {
        struct problem_report report;
        text[length] = '\0';
        assert_null(parse_text(text, &report));
        assert_int_equal(report.error_count, 1);
    }
}

static void test_an_inapplicable_setting_is_rejected(void **)
{
    static const char *const cases[][2] = {
        { "strategy: relate", "refResource: is required" },
        { "grade: 0, statIntervalMs: 60000", "statIntervalMs: applies only" },
        { "controlBehavior: 2, strictWindow: true", "strictWindow: applies only" },
        { "controlBehavior: 1, statIntervalMs: 2000", "warm-up is implemented only" },
        { "controlBehavior: 1, warmUpPeriodSec: 0", "warmUpPeriodSec: must be >= 1" },
        { "controlBehavior: 4", "controlBehavior: must be 0 (reject)" },
        { "statIntervalMs: 0", "statIntervalMs: must be >= 1" },
        { "sampleCount: 3", "must divide" },
        { "maxQueueingTimeMs: 4294967297", "must be <= 2147483647" },
        { "grade: 0, tokenBucket: {maxTokens: 1, fillInterval: 1s}", "grade: must be 1" },
        { "tokenBucket: {maxTokens: 1, fillInterval: 5}", "must be a duration" },
        { "tokenBucket: {fillInterval: 1s}", "tokenBucket.maxTokens: is required" },
        { "clusterMode: true, clusterConfig: {strategy: 1}", "only 0 is implemented" },
        { "paramIdx: 0", "belongs to a param rule" },
        { "timeWindow: 60", "belongs to a degrade rule" },
        { "intervalSec: 60", "gateway" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "flow: [{resource: a, count: 0, %s}]", cases[i][0]);
        expect_error(text, cases[i][1]);
    }
    expect_error("flow: [{resource: '*a', regex: true, count: 1}]", "not a valid pattern");
    expect_error("authority: [{resource: a, limitApp: 10.0.0.0/33}]", "not a CIDR range");
    expect_error("system: [{highestCpuUsage: 80}]", "must be <= 1");
    expect_error("gateway: [{resource: a}]", "not implemented");
}

static void test_defaults_depend_on_other_fields(void **)
{
    expect_rules("flow:\n- {resource: a, count: 1, statIntervalMs: 60000}\n"
                 "- {resource: a, count: 1, statIntervalMs: 1001}\n"
                 "- {resource: a, count: 1, clusterMode: true}\n"
                 "- {resource: a, count: 1, grade: 0, controlBehavior: 1, warmUpPeriodSec: -1}\n"
                 "param:\n- {resource: a, count: 1, paramIdx: 0, controlBehavior: 2}\n"
                 "- {resource: a, count: 1, paramIdx: -1, statIntervalMs: 1000}",
                 "flow sampleCount=10; flow sampleCount=7;"
                 "flow clusterConfig.thresholdType=1 clusterConfig.fallbackToLocalWhenFail=-;"
                 "flow controlBehavior=0 warmUpPeriodSec=10;"
                 "param paramIdx=0 statIntervalMs=- sampleCount=- maxQueueingTimeMs=0 "
                 "durationInSec=1; param paramIdx=-1 sampleCount=2");
}

static void test_a_yaml_comma_never_truncates_a_value(void **)
{
    expect_error("flow: [{resource: a, count: 1,000}]", "\"000\" has no value; inside {}, a comma");
    expect_error("authority:\n- {resource: a, limitApp: web,app, strategy: deny}",
                 "line 2: \"app\" has no value");
    expect_error("flow: [{resource: f(a,b), count: 1}]", "\"b)\" has no value");
    expect_error("flow: [{resource: a, count: 1, grade:0}]", "put a space after the colon");
    expect_error("flow: [{resources: 'a, b', count: 1}]", "resources: must be a list");
    expect_rules("flow: [{resource: 'f(a,b)', refResource: , count: 1, }]",
                 "flow resource=f(a,b) count=1");
}

#define ONE_FLOW "[{resource: a, count: 1}]"
#define BREAKER "{resource: a, count: 1, timeWindow: 1}"

static void test_misplaced_rules_are_never_dropped(void **)
{
    expect_error("flow: " ONE_FLOW "\nbreakers: [" BREAKER "]", "line 2: breakers: holds rules");
    expect_error("flow: " ONE_FLOW "\ndegarde: [&b " BREAKER "]", "did you mean \"degrade\"");
    expect_error("sentinel: {flow: " ONE_FLOW ", gateway: " ONE_FLOW "}", "gateway: holds rules");
    expect_error("flow: {rules: " ONE_FLOW ", degrade: [" BREAKER "]}", "degrade: holds rules");
    expect_error("flow: {rules: [], Rules: " ONE_FLOW "}", "Rules: duplicate key");
    expect_error("flow: " ONE_FLOW "\n---\nresource b", "line 3: this document is plain text");
    expect_error("authority: [{resource: a, limitApp: default, count: 5}]", "count: means nothing");
    expect_rules("flow: " ONE_FLOW "\nrules: " BREAKER, "flow count=1; degrade timeWindow=1");
    expect_rules("flow: " ONE_FLOW "\nx-old: [" BREAKER "]", "flow count=1");
    expect_error("flow: []\nbreakers: [&b " BREAKER ", *b]", "breakers: holds rules");
    expect_rules("templates: [&b " BREAKER "]\ndegrade: [*b]", "degrade count=1");
    expect_rules("all: &all " ONE_FLOW "\nflow: *all", "flow count=1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json_may_have_a_bom_comments_and_trailing_commas),
        cmocka_unit_test(test_keys_and_enum_names_are_normalized),
        cmocka_unit_test(test_a_single_rule_needs_no_array),
        cmocka_unit_test(test_explicit_keys_override_merged_keys),
        cmocka_unit_test(test_all_yaml_documents_of_a_file_load),
        cmocka_unit_test(test_each_of_several_resources_gets_a_rule),
        cmocka_unit_test(test_a_misspelled_key_is_an_error_with_a_suggestion),
        cmocka_unit_test(test_another_unknown_key_is_one_warning),
        cmocka_unit_test(test_keys_that_normalize_equally_are_duplicates),
        cmocka_unit_test(test_an_error_has_name_line_index_field_and_cause),
        cmocka_unit_test(test_a_message_stays_on_one_line),
        cmocka_unit_test(test_a_missing_or_unreadable_count_is_never_zero),
        cmocka_unit_test(test_only_an_explicit_empty_list_clears),
        cmocka_unit_test(test_a_syntax_error_is_reported_with_its_line),
        cmocka_unit_test(test_json_truncated_anywhere_is_rejected),
        cmocka_unit_test(test_an_inapplicable_setting_is_rejected),
        cmocka_unit_test(test_defaults_depend_on_other_fields),
        cmocka_unit_test(test_a_yaml_comma_never_truncates_a_value),
        cmocka_unit_test(test_misplaced_rules_are_never_dropped),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
