/* Parsing a document, and asserting the result. */
#include "expect.h"

static void record_problem(void *user, const sen_error_t *problem, bool warning)
{
    struct problem_report *report = user;
    char *lines = warning ? report->warnings : report->errors;
    size_t length = strlen(lines);
    snprintf(lines + length, sizeof report->errors - length, "%s\n", problem->message);
    if (!warning && report->error_count == 0)
        report->first_error = *problem;
    ++*(warning ? &report->warning_count : &report->error_count);
}

sen_parse_options_t make_reporting_options(struct problem_report *report)
{
    *report = (struct problem_report){ 0 };
    return (sen_parse_options_t){ .report = record_problem, .report_user = report };
}

sen_rules_t *parse_text(const char *text, struct problem_report *report)
{
    size_t length = strlen(text);
    sen_format_t format = sen_format_of(nullptr, text, length);
    /* The copy has no NUL, so that AddressSanitizer sees a read past the end. */
    char *copy = malloc(length ? length : 1);
    assert_non_null(copy);
    for (size_t i = 0; copy && i < length; i++)
        copy[i] = (char)(format == SEN_JSON && text[i] == '\'' ? '"' : text[i]);
    sen_parse_options_t options = make_reporting_options(report);
    sen_rules_t *rules = sen_rules_parse(copy, length, format, &options, nullptr);
    free(copy);
    return rules;
}

static void expect_rule(const sen_rule_t *rule, char *expected)
{
    assert_string_equal(sen_kind_name(rule->kind), strtok_r(expected, " ", &expected));
    for (char *assignment; (assignment = strtok_r(nullptr, " ", &expected));) {
        const char *name = strsep(&assignment, "=");
        const sen_field_t *field = sen_field_named(rule->kind, name);
        assert_non_null(field);
        char buffer[SEN_FIELD_TEXT_SIZE];
        const char *value = sen_field_format(field, rule, buffer);
        if (strcmp(value ? value : "-", assignment) != 0)
            fail_msg("%s is %s, not %s, in %s", name, value ? value : "-", assignment,
                     sen_rule_write(rule, nullptr));
    }
}

void expect_list(sen_rules_t *rules, const char *expected)
{
    assert_non_null(rules);
    char copy[2048];
    snprintf(copy, sizeof copy, "%s", expected);
    size_t count = 0;
    for (char *rest = copy, *expected; (expected = strtok_r(rest, ";", &rest)); count++) {
        assert_true(count < sen_rules_count(rules));
        expect_rule(&sen_rules_array(rules)[count], expected);
    }
    assert_int_equal(sen_rules_count(rules), count);
    sen_rules_free(rules);
}

void expect_rules(const char *text, const char *expected)
{
    struct problem_report report;
    sen_rules_t *rules = parse_text(text, &report);
    if (report.error_count + report.warning_count > 0)
        fail_msg("%s\ngave %s%s", text, report.errors, report.warnings);
    expect_list(rules, expected);
}

void expect_error(const char *text, const char *message)
{
    struct problem_report report;
    if (parse_text(text, &report))
        fail_msg("%.300s\nwas not rejected", text);
    assert_contains(report.first_error.message, message);
}
