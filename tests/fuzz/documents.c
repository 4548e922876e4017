/*
 * Fuzzes rule documents, in the format that the program's name gives. An accepted document must
 * survive a round trip through both formats, load, and decide calls.
 */
#include "fuzz.h"

#include <errno.h>

static void check_problem(void *user, const sen_error_t *problem, bool warning)
{
    *(bool *)user |= !warning;
    if (!warning)
        require_valid_error(problem);
}

static void require_round_trip(const sen_rules_t *rules, sen_format_t format, const char *json)
{
    char *text = sen_rules_write(rules, SEN_KIND_ANY, format, nullptr);
    require(text);
    sen_rules_t *parsed = sen_rules_parse(text, strlen(text), format, nullptr, nullptr);
    require(parsed);
    char *parsed_json = sen_rules_write(parsed, SEN_KIND_ANY, SEN_JSON, nullptr);
    require(parsed_json && strcmp(json, parsed_json) == 0);
    free(parsed_json);
    sen_rules_free(parsed);
    free(text);
}

static void check_rules(const sen_rules_t *rules)
{
    char *json = sen_rules_write(rules, SEN_KIND_ANY, SEN_JSON, nullptr);
    require(json);
    require_round_trip(rules, SEN_JSON, json);
    require_round_trip(rules, SEN_YAML, json);
    free(json);

    /* The second load inherits the state of the first. */
    sen_engine_t *engine = create_fuzz_engine();
    for (int i = 0; i < 2; i++) {
        require(sen_rules_load(engine, sen_rules_array(rules), sen_rules_count(rules), nullptr) ==
                0);
        call_rule_resources(engine);
    }
    sen_engine_free(engine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool has_error = false;
    sen_format_t format = strcmp(program_invocation_short_name, "yaml") == 0 ? SEN_YAML : SEN_JSON;
    sen_parse_options_t options = { .report = check_problem, .report_user = &has_error };
    sen_error_t error = { 0 };
    sen_rules_t *rules = sen_rules_parse((const char *)data, size, format, &options, &error);

    require(!rules || !has_error);
    if (rules)
        check_rules(rules);
    else
        require_valid_error(&error);
    sen_rules_free(rules);
    return 0;
}
