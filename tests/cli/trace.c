/* The trace syntax that is accepted, and the errors for invalid traces. */
#include "run.h"

#include <stdio.h>
#include <string.h>

#define REPLAY "sentinelctl replay --verdicts rules.yaml "

static int set_up_rule_file(void **state)
{
    if (enter_temp_directory(state) != 0)
        return -1;
    write_text_file("rules.yaml", "flow: [{resource: caf\xc3\xa9/1, count: 2}]\n"
                                  "param: [{resource: p, paramIdx: 1, count: 1}]\n");
    return 0;
}

/* Writes the trace with " for each ', which keeps the cases readable. */
static void write_trace(const char *text)
{
    char trace[1024];
    snprintf(trace, sizeof trace, "%s", text);
    for (char *quote = trace; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_text_file("trace", trace);
}

static void test_formatting_changes_no_verdict(void **)
{
    static const char *const traces[] = {
        "{'t':0,'resource':'café/1','count':2}\n{'t':1,'resource':'café/1'}",
        "\xef\xbb\xbf{'t':0,'resource':'café/1','count':2}\r\n\r\n \r\n"
        "{'t':1,'resource':'café/1'}\r\n\r\n",
        "// exported today\n# by hand\n"
        "\t{ 'count' : 2.0 , 'resource' : 'caf\\u00e9\\/1' , 't' : 0e0 } \n"
        "{'T':'1','Resource':'café/1','origin':null,'args':[],'error':'False','inbound':1}\n",
    };
    for (size_t i = 0; i < sizeof traces / sizeof traces[0]; i++) {
        write_trace(traces[i]);
        assert_string_equal(run_shell(0, REPLAY "trace").stdout_text, "pass\nblock flow\n");
    }
}

static void test_argument_is_its_text_and_null_is_absent(void **)
{
    write_trace("{'t':0,'resource':'p','args':[null,'42']}\n"
                "{'t':0,'resource':'p','args':['x',42]}\n"
                "{'t':0,'resource':'p','args':['42',null]}\n"
                "{'t':0,'resource':'p','args':['42',null]}\n");
    assert_string_equal(run_shell(0, REPLAY "trace").stdout_text,
                        "pass\nblock param\npass\npass\n");
}

static void test_error_names_the_line_and_the_cause(void **)
{
    static const char *const cases[][2] = {
        { "{'resource':'a'}", "t: is missing" },
        { "{'t':4,'resource':'a'}", "t: goes back from 5 to 4" },
        { "{'t':-1}", "t: must be milliseconds from 0 to 5e12, got -1" },
        { "{'t':1700000000000000}", "t: must be milliseconds" },
        { "{'t':'12:00'}", "got \"12:00\"" },
        { "{'t':0x10}", "column " },
        { "{'t':5,'T':6}", "t: is given twice" },
        { "{'t':5,'t':6}", "duplicate object key" },
        { "{'t':5,'resource':''}", "resource: is missing or empty" },
        { "{'t':5,'resource':7}", "resource: must be a string" },
        { "{'t':5,'resource':'a\\u0000'}", "may not hold \\u0000" },
        { "{'t':5,'resource':'caf\xe9'}", "must be UTF-8" },
        { "{'t':5,'resource':'a", "premature end" },
        { "{'t':5,'orign':'a'}", "unknown key \"orign\"; the keys are: t resource origin" },
        { "{'t':5,'count':0}", "count: must be a whole number from 1" },
        { "{'t':5,'count':1.5}", "count: must be a whole number, got 1.5" },
        { "{'t':5,'error':'timeout'}", "error: must be true or false" },
        { "{'t':5,'args':'x'}", "args: must be an array" },
        { "{'t':5,'args':[['x']]}", "args: must be strings" },
        { "{'t':5,'args':[1.50]}", "args: must be strings in double quotes, got 1.5" },
        { "{'t':5,'cpu':90}", "cpu: must be a fraction from 0 to 1" },
        { "{'t':5,'resource':'a','load':1}", "not two of them" },
        { "{'t':5,'rules':{'flow':[{'resource':'a'}]}}", "flow[0].count" },
        { "{'t':5 'resource':'a'}", "'}' expected near" },
        { "{'t':5,'resource':'a'}{'t':6}", "write one object a line" },
        { "{'t':5}\r{'t':6}", "lines end in CR alone" },
        { "{'t':5,'rt ':1}", "unknown key" },
        { "{", "write one object a line" },
        { "[{'t':5,'resource':'a'}]", "expected one JSON object a line" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char trace[256];
        snprintf(trace, sizeof trace, "{'t':5,'resource':'a'}\n\n%s\n{'t':9,'resource':'a'}\n",
                 cases[i][0]);
        write_trace(trace);
        struct command_result result = run_shell(1, REPLAY "trace");
        assert_string_equal(result.stdout_text, "pass\n");
        assert_contains(result.stderr_text, "trace:3: ");
        assert_contains(result.stderr_text, cases[i][1]);
    }
}

static void test_unreadable_or_binary_file_is_reported(void **)
{
    assert_contains(run_shell(1, REPLAY "absent").stderr_text, "absent: cannot open");
    assert_contains(run_shell(1, REPLAY ".").stderr_text, "cannot read");
    assert_contains(run_shell(1, "echo '{}' | iconv -t UTF-16 | " REPLAY "-").stderr_text,
                    "must be UTF-8");
}

static void test_input_past_a_limit_is_rejected_with_the_limit(void **)
{
    assert_contains(run_shell(1, "printf '{\"origin\":\"%01025d\"}' 0 | " REPLAY "-").stderr_text,
                    "stdin:1: origin: is longer than 1024 bytes");
    assert_contains(
        run_shell(1, "echo \"{\\\"args\\\":[$(seq -s, 257)]}\" | " REPLAY "-").stderr_text,
        "args: has more than 256");
    assert_contains(run_shell(1, "tr '\\0' x </dev/zero | " REPLAY "-").stderr_text,
                    "longer than 16 MiB");
    assert_contains(
        run_shell(1,
                  "{ printf '{\"args\":['; yes {}, | head -1000000 | tr -d '\\n'; } | " REPLAY "-")
            .stderr_text,
        "stdin:1: the line has too many values");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_formatting_changes_no_verdict),
        cmocka_unit_test(test_argument_is_its_text_and_null_is_absent),
        cmocka_unit_test(test_error_names_the_line_and_the_cause),
        cmocka_unit_test(test_unreadable_or_binary_file_is_reported),
        cmocka_unit_test(test_input_past_a_limit_is_rejected_with_the_limit),
    };
    return cmocka_run_group_tests(tests, set_up_rule_file, leave_temp_directory);
}
