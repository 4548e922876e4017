/* Parsing text or a file into a list of rules. */
#include "rules/dialects/dialects.h"
#include "rules/file.h"
#include "rules/list.h"

static sen_rules_t *parse_rules(const char *text, size_t length, sen_format_t format,
                                struct sen_diagnostics *diagnostics)
{
    struct sen_parse_context context = { .tree.diagnostics = diagnostics };
    if (sen_tree_parse(&context.tree, text, length, format))
        sen_read_documents(&context);
    const sen_rule_t *array = (const sen_rule_t *)context.rules.data;
    sen_rules_t *rules =
        diagnostics->error_count ? nullptr : sen_rules_copy(array, context.rule_count);
    if (rules)
        sen_rules_add_kinds(rules, context.kind_mask);
    else if (diagnostics->error_count == 0)
        sen_report_out_of_memory(diagnostics);
    free(context.rules.data);
    sen_tree_free(&context.tree);
    return rules;
}

sen_rules_t *sen_rules_parse(const char *text, size_t length, sen_format_t format,
                             const sen_parse_options_t *options, sen_error_t *error)
{
    struct sen_diagnostics diagnostics = sen_make_diagnostics(options, error);
    return parse_rules(text, length, format, &diagnostics);
}

sen_rules_t *sen_rule_parse(const char *text, size_t length, const sen_parse_options_t *options,
                            sen_error_t *error)
{
    struct sen_diagnostics diagnostics = sen_make_diagnostics(options, error);
    sen_rules_t *rules = parse_rules(text, length, SEN_JSON, &diagnostics);
    if (!rules || sen_rules_count(rules) == 1)
        return rules;
    sen_report_problem(&diagnostics, SEN_ERROR_INVALID, 0, nullptr, "expected one rule, got %zu",
                       sen_rules_count(rules));
    sen_rules_free(rules);
    return nullptr;
}

sen_rules_t *sen_rules_parse_file(const char *path, const sen_parse_options_t *options,
                                  sen_error_t *error)
{
    struct sen_diagnostics diagnostics = sen_make_diagnostics(options, error);
    if (!diagnostics.options.name)
        diagnostics.options.name = path;
    size_t length = 0;
    sen_error_t read_error;
    char *text = sen_read_stream(path, &length, &read_error);
    if (!text) {
        sen_report_problem(&diagnostics, read_error.code, 0, nullptr, "%s", read_error.message);
        return nullptr;
    }
    sen_rules_t *rules = parse_rules(text, length, sen_format_of(path, text, length), &diagnostics);
    free(text);
    return rules;
}
