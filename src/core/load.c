/* The public functions that load rules, and reporting each load. */
#include "core/engine_impl.h"
#include "core/extension.h"
#include "core/rule_manager.h"

static void log_warning(void *engine, const sen_error_t *diagnostic, bool is_warning)
{
    if (is_warning)
        sen_log(engine, SEN_LOG_WARNING, "%s", diagnostic->message);
}

sen_parse_options_t sen_make_parse_options(sen_engine_t *engine, const char *name, sen_kind_t kind)
{
    return (sen_parse_options_t){
        .name = name, .kind = kind, .report = log_warning, .report_user = engine
    };
}

void sen_report_load(sen_engine_t *engine, const char *source, size_t rule_count,
                     const sen_error_t *failure)
{
    sen_fetch_add_relaxed(failure ? &engine->rules.failed_load_count : &engine->rules.load_count,
                          1);
    if (failure) {
        sen_log(engine, SEN_LOG_ERROR, "the rules are unchanged: %s", failure->message);
    } else {
        sen_notify_extensions_of_load(engine);
        sen_log(engine, SEN_LOG_INFO, "%s: %zu rule%s active", source, rule_count,
                rule_count == 1 ? "" : "s");
    }
    const sen_load_event_t event = { source, failure, failure ? 0 : rule_count };
    sen_notify_listeners(&engine->listeners, &(struct sen_event){ SEN_LOAD_EVENT, .load = event });
}

static sen_load_options_t add_default_source(const sen_load_options_t *options, const char *source)
{
    sen_load_options_t filled = options ? *options : (sen_load_options_t){ 0 };
    filled.source = filled.source ? filled.source : source;
    return filled;
}

/* `rules` is NULL if they could not be read, in which case `cause` holds the error. */
static int finish_load(sen_engine_t *engine, const char *source, sen_rules_t *rules,
                       sen_error_t *cause, sen_error_t *error)
{
    size_t count = rules ? sen_rules_count(rules) : 0;
    int status = rules ? sen_commit_rules(engine, source, rules, cause) : -1;
    sen_report_load(engine, source, count, status == 0 ? nullptr : cause);
    if (status != 0 && error)
        *error = *cause;
    return status;
}

int sen_rules_load_file_with(sen_engine_t *engine, const char *path,
                             const sen_load_options_t *options, sen_error_t *error)
{
    if (!path)
        return sen_error_set(error, SEN_ERROR_INVALID, "the rule file's path is NULL");
    const sen_load_options_t load = add_default_source(options, path);
    const sen_parse_options_t parse = sen_make_parse_options(engine, path, load.kind);
    sen_error_t cause;
    return finish_load(engine, load.source, sen_rules_parse_file(path, &parse, &cause), &cause,
                       error);
}

int sen_rules_load_text_with(sen_engine_t *engine, const char *text, size_t length,
                             sen_format_t format, const sen_load_options_t *options,
                             sen_error_t *error)
{
    const sen_load_options_t load = add_default_source(options, "text");
    const sen_parse_options_t parse = sen_make_parse_options(engine, load.source, load.kind);
    sen_error_t cause;
    return finish_load(engine, load.source, sen_rules_parse(text, length, format, &parse, &cause),
                       &cause, error);
}

int sen_rules_load_with(sen_engine_t *engine, const sen_rule_t *rules, size_t count,
                        const sen_load_options_t *options, sen_error_t *error)
{
    sen_error_t cause;
    return finish_load(engine, add_default_source(options, "code").source,
                       sen_rules_new(rules, count, &cause), &cause, error);
}

int sen_rules_load_file(sen_engine_t *engine, const char *path, sen_error_t *error)
{
    return sen_rules_load_file_with(engine, path, nullptr, error);
}

int sen_rules_load_text(sen_engine_t *engine, const char *text, size_t length, sen_format_t format,
                        sen_error_t *error)
{
    return sen_rules_load_text_with(engine, text, length, format, nullptr, error);
}

int sen_rules_load(sen_engine_t *engine, const sen_rule_t *rules, size_t count, sen_error_t *error)
{
    return sen_rules_load_with(engine, rules, count, nullptr, error);
}

uint64_t sen_get_load_count(sen_engine_t *engine)
{
    return sen_load_relaxed(&engine->rules.load_count);
}
