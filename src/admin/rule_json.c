/* Converting rules to and from JSON values. */
#include "admin/rule_json.h"

#include <sentinel/fields.h>

#include <stdio.h>

static json_t *parse_and_free(char *text)
{
    json_t *value = text ? sen_json_parse(text, strlen(text), 0, nullptr) : nullptr;

    free(text);
    return value;
}

json_t *sen_rules_to_json(sen_admin_request_t *request, const sen_rules_t *rules, sen_kind_t kind)
{
    return sen_request_adopt_json(request,
                                  parse_and_free(sen_rules_write(rules, kind, SEN_JSON, nullptr)));
}

json_t *sen_rule_to_json(const sen_rule_t *rule)
{
    if (!rule)
        return json_null();
    return sen_json_merge(json_pack("{s:s, s:o}", "kind", sen_kind_name(rule->kind), "source",
                                    sen_json_from_string(rule->source)),
                          parse_and_free(sen_rule_write(rule, nullptr)));
}

struct error_filter {
    sen_kind_t kind;
    bool strict;
    sen_error_t first_error;
};

static void record_first_error(void *user, const sen_error_t *diagnostic, bool is_warning)
{
    struct error_filter *filter = user;
    const bool is_unknown = *diagnostic->field && !sen_field_named(filter->kind, diagnostic->field);

    if (filter->first_error.code == SEN_OK && (!is_warning || (filter->strict && is_unknown)))
        filter->first_error = *diagnostic;
}

/* Removes the line number, which refers to generated text, and a warning's "; ignored". */
static void trim_message(sen_error_t *error)
{
    char *suffix = strstr(error->message, "; ignored");
    const char *prefix_end = error->line ? strstr(error->message, ": ") : nullptr;

    if (suffix)
        *suffix = '\0';
    if (prefix_end)
        memmove(error->message, prefix_end + 2, strlen(prefix_end + 2) + 1);
    error->line = 0;
}

const sen_rules_t *sen_rules_from_json(sen_admin_request_t *request, const json_t *array,
                                       sen_kind_t kind, bool strict)
{
    struct error_filter filter = { .kind = kind, .strict = strict };
    sen_parse_options_t options = { .kind = kind,
                                    .report = record_first_error,
                                    .report_user = &filter };
    char *text = sen_json_print(array, JSON_COMPACT);
    if (!text) {
        sen_set_out_of_memory(&request->error);
        return nullptr;
    }
    sen_rules_t *rules = sen_rules_parse(text, strlen(text), SEN_JSON, &options, &request->error);
    free(text);
    if (filter.first_error.code == SEN_OK)
        return sen_request_adopt_rules(request, rules);

    request->error = filter.first_error;
    trim_message(&request->error);
    sen_rules_free(rules);
    return nullptr;
}

struct sen_kind_names sen_list_kind_names(void)
{
    struct sen_kind_names names = { "" };

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        const size_t length = strlen(names.text);
        const char *separator = length == 0 ? "" : kind + 1 < SEN_KIND_COUNT ? ", " : " or ";
        (void)snprintf(names.text + length, sizeof names.text - length, "%s%s", separator,
                       sen_kind_name(kind));
    }
    return names;
}
