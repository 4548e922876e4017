/* Parsing a trace's lines. jansson runs in an arena, so its results need no checking or freeing. */
#include "cli/trace.h"

#include "cli/command.h"
#include "document/json_arena.h"
#include "platform/clock.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Above any Unix time of this century, yet three such times in ns still add up within 64 bits. */
#define MAX_TIME_MS 5000000000000
#define ARENA_MIB 96

/* One member of a line's JSON object. */
struct trace_member {
    struct sen_trace *trace;
    const char *key;
    json_t *value;
};

static bool reject_value(const struct trace_member *member, const char *expected)
{
    char *actual =
        json_dumps(member->value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    return sen_lines_report_error(&member->trace->reader, "%s: must be %s, got %.40s", member->key,
                                  expected, actual);
}

/* Returns NaN unless `value` is a number, or a string that holds one. */
static double convert_to_number(const json_t *value)
{
    if (json_is_string(value))
        value = json_loads(json_string_value(value), JSON_DECODE_ANY, nullptr);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static bool parse_number(const struct trace_member *member, const char *expected, double min,
                         double max, double *number)
{
    *number = convert_to_number(member->value);
    return (*number >= min && *number <= max) || reject_value(member, expected);
}

static bool parse_time(const struct trace_member *member, void *time_ns)
{
    double time_ms;
    if (!parse_number(member, "milliseconds from 0 to 5e12", 0, MAX_TIME_MS, &time_ms))
        return false;
    /* Convert the fraction separately, because a double cannot hold a Unix time in nanoseconds. */
    uint64_t whole_ms = (uint64_t)time_ms;
    *(uint64_t *)time_ns =
        whole_ms * SEN_NS_PER_MS + (uint64_t)llround((time_ms - (double)whole_ms) * SEN_NS_PER_MS);
    return true;
}

static bool parse_count(const struct trace_member *member, void *count)
{
    double number;
    if (!parse_number(member, "a whole number from 1 to 1e18", 1, 1e18, &number))
        return false;
    *(uint64_t *)count = (uint64_t)number;
    return number == floor(number) || reject_value(member, "a whole number");
}

static bool parse_load(const struct trace_member *member, void *load)
{
    return parse_number(member, "a load average, or -1 for unknown", -1, 1e9, load);
}

static bool parse_cpu(const struct trace_member *member, void *cpu)
{
    return parse_number(member, "a fraction from 0 to 1, or -1 for unknown", -1, 1, cpu);
}

static bool equals_boolean(const json_t *value, bool flag)
{
    if (json_is_boolean(value))
        return json_is_true(value) == flag;
    return convert_to_number(value) == flag ||
           (json_is_string(value) &&
            strcasecmp(json_string_value(value), flag ? "true" : "false") == 0);
}

static bool parse_flag(const struct trace_member *member, void *flag)
{
    *(bool *)flag = equals_boolean(member->value, true);
    return *(bool *)flag || equals_boolean(member->value, false) ||
           reject_value(member, "true or false");
}

static bool parse_name(const struct trace_member *member, void *name)
{
    if (!json_is_string(member->value))
        return reject_value(member, "a string in double quotes");
    *(const char **)name = json_string_value(member->value);
    return json_string_length(member->value) <= SEN_NAME_MAX ||
           sen_lines_report_error(&member->trace->reader, "%s: is longer than %d bytes",
                                  member->key, SEN_NAME_MAX);
}

static const char *format_json(const json_t *value)
{
    return json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
}

static bool parse_args(const struct trace_member *member, void *target)
{
    sen_call_t *call = target;
    if (!json_is_array(member->value))
        return reject_value(member, "an array of strings");
    if (json_array_size(member->value) > SEN_TRACE_MAX_ARGS)
        return sen_lines_report_error(&member->trace->reader, "args: has more than %d",
                                      SEN_TRACE_MAX_ARGS);

    call->args = member->trace->args;
    call->arg_count = json_array_size(member->value);
    for (size_t i = 0; i < call->arg_count; i++) {
        /* Rules compare values as text. Integers and booleans have only one representation. */
        json_t *arg = json_array_get(member->value, i);
        const char *text = json_is_integer(arg) || json_is_boolean(arg) ? format_json(arg)
                                                                        : json_string_value(arg);
        if (!text && !json_is_null(arg))
            return reject_value(&(struct trace_member){ member->trace, "args", arg },
                                "strings in double quotes");
        member->trace->args[i] = (sen_arg_t){ text, text ? strlen(text) : 0 };
    }
    return true;
}

static bool parse_rules(const struct trace_member *member, void *document)
{
    if (!json_is_object(member->value) && !json_is_array(member->value))
        return reject_value(member, "a rule document");
    *(const char **)document = format_json(member->value);
    return true;
}

#define FIELD(member) offsetof(struct sen_trace_event, member)

/* `t` must be first. Its type is unused, because every event has it. */
static const struct trace_field {
    const char *key;
    enum sen_trace_event_type type;
    bool (*parse)(const struct trace_member *member, void *target);
    size_t offset;
} fields[] = {
    { "t", SEN_TRACE_CALL, parse_time, FIELD(time_ns) },
    { "resource", SEN_TRACE_CALL, parse_name, FIELD(resource) },
    { "origin", SEN_TRACE_CALL, parse_name, FIELD(call.origin) },
    { "entrance", SEN_TRACE_CALL, parse_name, FIELD(call.entrance) },
    { "count", SEN_TRACE_CALL, parse_count, FIELD(call.count) },
    { "inbound", SEN_TRACE_CALL, parse_flag, FIELD(call.inbound) },
    { "prioritized", SEN_TRACE_CALL, parse_flag, FIELD(call.prioritized) },
    { "args", SEN_TRACE_CALL, parse_args, FIELD(call) },
    { "rt", SEN_TRACE_CALL, parse_time, FIELD(response_time_ns) },
    { "error", SEN_TRACE_CALL, parse_flag, FIELD(is_failure) },
    { "rules", SEN_TRACE_RULES, parse_rules, FIELD(rules) },
    { "load", SEN_TRACE_SYSTEM_METRICS, parse_load, FIELD(system_metrics.load) },
    { "cpu", SEN_TRACE_SYSTEM_METRICS, parse_cpu, FIELD(system_metrics.cpu) },
};

#define FIELD_COUNT (sizeof fields / sizeof fields[0])
#define TIME_BIT 1U

/* Ignoring a misspelt key would give wrong verdicts. */
static bool reject_key(struct sen_line_reader *reader, const char *key)
{
    char keys[256] = "";
    size_t length = 0;

    for (size_t i = 0; i < FIELD_COUNT; i++)
        length += (size_t)snprintf(keys + length, sizeof keys - length, " %s", fields[i].key);
    return sen_lines_report_error(reader, "unknown key \"%.40s\"; the keys are:%s", key, keys);
}

/* `seen_mask` has a bit for each element of `fields` that the line has set. */
static bool parse_member(const struct trace_member *member, unsigned *seen_mask,
                         struct sen_trace_event *event)
{
    struct sen_line_reader *reader = &member->trace->reader;
    const struct trace_field *field = fields;
    while (strcasecmp(member->key, field->key) != 0)
        if (++field == fields + FIELD_COUNT)
            return reject_key(reader, member->key);
    if (json_is_null(member->value))
        return true;

    unsigned bit = 1U << (field - fields);
    if (*seen_mask & bit)
        return sen_lines_report_error(reader, "%s: is given twice", field->key);
    if (bit != TIME_BIT) {
        if ((*seen_mask & ~TIME_BIT) && field->type != event->type)
            return sen_lines_report_error(
                reader, "%s: a line is a call, rules or system metrics, not two of them",
                field->key);
        event->type = field->type;
    }
    *seen_mask |= bit;
    return field->parse(member, (char *)event + field->offset);
}

static bool reject_syntax(struct sen_line_reader *reader, const json_error_t *error)
{
    const enum json_error_code code = json_error_code(error);
    const char *cause = code == json_error_null_character ? "a string may not hold \\u0000"
                        : code == json_error_invalid_utf8 ? "the file must be UTF-8 text"
                                                          : error->text;
    bool is_not_one_value =
        code == json_error_premature_end_of_input || code == json_error_end_of_input_expected;
    return sen_lines_report_error(reader, "column %d: %s%s", error->column, cause,
                                  is_not_one_value ? "; write one object a line" : "");
}

static bool parse_event(struct sen_trace *trace)
{
    struct sen_line_reader *reader = &trace->reader;
    struct sen_trace_event *event = &trace->event;
    const uint64_t previous_ns = event->time_ns;
    json_error_t error;
    json_t *line =
        json_loadb(reader->line, reader->length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!json_is_object(line))
        return line ? sen_lines_report_error(reader, "expected one JSON object a line")
                    : reject_syntax(reader, &error);

    *event = (struct sen_trace_event){ .system_metrics = { NAN, NAN } };
    unsigned seen_mask = 0;
    struct trace_member member = { .trace = trace };
    json_object_foreach (line, member.key, member.value)
        if (!parse_member(&member, &seen_mask, event))
            return false;

    if (!(seen_mask & TIME_BIT))
        return sen_lines_report_error(reader, "t: is missing");
    if (event->time_ns < previous_ns)
        return sen_lines_report_error(
            reader, "t: goes back from %.15g to %.15g; sort the trace by time",
            (double)previous_ns / SEN_NS_PER_MS, (double)event->time_ns / SEN_NS_PER_MS);
    if (event->type == SEN_TRACE_CALL && !(event->resource && *event->resource))
        return sen_lines_report_error(reader, "resource: is missing or empty");
    return true;
}

static void parse_in_arena(void *trace)
{
    parse_event(trace);
}

bool sen_trace_read_event(struct sen_trace *trace)
{
    static void *arena_buffer; /* its untouched pages use no memory */
    struct sen_line_reader *reader = &trace->reader;
    do {
        if (!sen_lines_read_next(reader))
            return false;
    } while (reader->line[0] == '#' || strncmp(reader->line, "//", 2) == 0);

    if (!arena_buffer) {
        arena_buffer = sen_cli_check_alloc(malloc(ARENA_MIB << 20));
        sen_json_install_arena_allocator();
    }
    struct sen_arena_budget no_heap = { .max_bytes = 0 };
    struct sen_arena arena = sen_arena_from_buffer(arena_buffer, ARENA_MIB << 20, &no_heap);
    if (!sen_json_run_in_arena(&arena, parse_in_arena, trace))
        sen_lines_report_error(reader, "the line has too many values: they would take over %d MiB",
                               ARENA_MIB);
    return !reader->failed;
}
