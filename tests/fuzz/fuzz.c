/* The assertions and the engine that the fuzz targets share. */
#include "fuzz.h"

#include <sanitizer/common_interface_defs.h>
#include <stdio.h>

#define MS UINT64_C(1000000)
#define MAX_CALLED_RULES 8
#define CALLS_PER_RULE 6

static uint64_t now_ns;

void fail_requirement(const char *condition, const char *file, int line)
{
    char summary[512];

    /* libFuzzer closes the target's stderr, but not the sanitizer's. */
    snprintf(summary, sizeof summary, "%s:%d: assertion failed: %s", file, line, condition);
    __sanitizer_report_error_summary(summary);
    abort();
}

void require_valid_error(const sen_error_t *error)
{
    require(error->code != SEN_OK && error->code != SEN_ERROR_MEMORY);
    require(error->message[0] && memchr(error->message, '\0', sizeof error->message));
}

static uint64_t read_clock(void *)
{
    return now_ns;
}

static void check_message(void *, sen_log_level_t, const char *message)
{
    require(!strpbrk(message, "\n\r\033"));
}

sen_engine_t *create_fuzz_engine(void)
{
    sen_config_t config = { .app = "shop",
                            .clock_ns = read_clock,
                            .log = check_message,
                            .max_resources = 16,
                            .max_routes = 64,
                            .max_values = 4 };
    now_ns = 1000000 * MS;
    sen_engine_t *engine = sen_engine_new(&config, nullptr);

    require(engine);
    sen_readings_set(engine, &(sen_readings_t){ .load = 2, .cpu = 0.5 });
    return engine;
}

static void enter_call(sen_engine_t *engine, const sen_rule_t *rule, size_t call_index,
                       sen_entry_t *entry)
{
    const char *name = rule->resource ? rule->resource : "orders";
    const char *value =
        rule->item_count && call_index % 2 ? rule->items[0].object : &"abcdef"[call_index];
    sen_arg_t args[] = { { value, strlen(value) }, { "b", 1 } };
    sen_call_t call = { .origin = call_index % 3 ? rule->limit_app : "web",
                        .entrance = rule->ref_resource,
                        .count = call_index == 4 ? 1000 : 1,
                        .inbound = true,
                        .prioritized = call_index == 3,
                        .no_sleep = true,
                        .args = args,
                        .arg_count = 2 };
    sen_explanation_t explanation;

    sen_verdict_t verdict = sen_entry_named(engine, name, strlen(name), &call, entry);
    require((verdict == SEN_PASS) == (entry->retry_after_ms == 0));
    sen_entry_explain(entry, &explanation);
    sen_explanation_free(&explanation);
}

void call_rule_resources(sen_engine_t *engine)
{
    sen_rules_t *rules = sen_rules_get(engine, nullptr, nullptr);
    sen_entry_t entries[CALLS_PER_RULE];

    require(rules);
    for (size_t i = 0; i < sen_rules_count(rules) && i < MAX_CALLED_RULES; i++) {
        for (size_t call_index = 0; call_index < CALLS_PER_RULE; call_index++) {
            enter_call(engine, &sen_rules_array(rules)[i], call_index, &entries[call_index]);
            now_ns += call_index * call_index * 20 * MS;
            if (call_index % 2)
                sen_exit(&entries[call_index], SEN_FAILURE);
        }
        for (size_t call_index = 0; call_index < CALLS_PER_RULE; call_index++)
            sen_exit(&entries[call_index], SEN_SUCCESS);
    }
    sen_rules_free(rules);
}

char *write_active_rules(sen_engine_t *engine)
{
    sen_rules_t *rules = sen_rules_get(engine, nullptr, nullptr);
    require(rules);
    char *text = sen_rules_write(rules, SEN_KIND_ANY, SEN_JSON, nullptr);
    require(text);
    sen_rules_free(rules);
    return text;
}

char *split_text(char **text, const char *separator)
{
    char *start = *text;
    char *end = start ? strstr(start, separator) : nullptr;

    if (end)
        *end = '\0';
    *text = end ? end + strlen(separator) : nullptr;
    return start;
}
