/* sentinelctl replay: runs a trace through the real engine on a virtual clock. */
#include "cli/exit_queue.h"
#include "cli/rule_file.h"
#include "cli/summary.h"
#include "cli/trace.h"
#include "platform/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The clock at t = 0. It is a week, so that windows that divide a week start with the trace. */
#define START_NS (UINT64_C(7) * 24 * 3600 * 1000 * SEN_NS_PER_MS)

struct replay {
    sen_engine_t *engine;
    uint64_t now_ns; /* from the start of the trace */
    sen_readings_t system_metrics;
    bool has_calls;
    bool is_shadow_block; /* a shadow rule would have blocked the current call */
    struct sen_trace trace;
    struct sen_exit_queue exits;
    struct sen_summary *summary; /* NULL if verdicts are printed instead */
};

static uint64_t read_clock(void *user)
{
    const struct replay *replay = user;
    return START_NS + replay->now_ns;
}

static void print_log(void *, sen_log_level_t level, const char *message)
{
    if (level != SEN_LOG_INFO)
        sen_cli_print_error("warning: %s", message);
}

static void on_block(void *user, const sen_block_event_t *event)
{
    struct replay *replay = user;
    replay->is_shadow_block |= event->shadow;
}

static void advance_clock(struct replay *replay, uint64_t time_ns)
{
    struct sen_pending_exit pending;

    while (sen_exit_queue_pop(&replay->exits, time_ns, &pending)) {
        replay->now_ns = pending.due_ns;
        sen_exit(pending.entry, pending.outcome);
        free(pending.entry);
    }
    replay->now_ns = time_ns;
}

static void print_verdict(sen_verdict_t verdict, uint64_t wait_ms)
{
    if (verdict != SEN_PASS) {
        fputs("block ", stdout);
        puts(sen_verdict_name(verdict));
    } else if (wait_ms > 0) {
        printf("wait %" PRIu64 "\n", wait_ms);
    } else {
        puts("pass");
    }
}

static void schedule_exit(struct replay *replay, sen_entry_t *entry, uint64_t delay_ns,
                          sen_outcome_t outcome)
{
    if (delay_ns == 0) {
        sen_exit(entry, outcome);
    } else if (replay->exits.count == SEN_MAX_PENDING_EXITS) {
        sen_lines_report_error(&replay->trace.reader,
                               "more than %d calls are in flight; rt is in ms",
                               SEN_MAX_PENDING_EXITS);
    } else {
        struct sen_pending_exit pending = { .due_ns = replay->now_ns + delay_ns,
                                            .line_number = replay->trace.reader.line_number,
                                            .outcome = outcome,
                                            .entry = sen_cli_check_alloc(malloc(sizeof *entry)) };
        *pending.entry = *entry;
        sen_exit_queue_push(&replay->exits, pending);
    }
}

static void replay_call(struct replay *replay, struct sen_trace_event *event)
{
    sen_entry_t entry;

    event->call.no_sleep = true;
    replay->has_calls = true;
    replay->is_shadow_block = false;
    sen_verdict_t verdict = sen_entry_named(replay->engine, event->resource,
                                            strlen(event->resource), &event->call, &entry);
    uint64_t wait_ms = sen_round_up_to_ms(entry.wait_ns);

    if (replay->summary)
        sen_summary_add_call(replay->summary, event->resource, verdict, wait_ms,
                             replay->is_shadow_block);
    else
        print_verdict(verdict, wait_ms);
    if (verdict == SEN_PASS)
        schedule_exit(replay, &entry, wait_ms * SEN_NS_PER_MS + event->response_time_ns,
                      event->is_failure ? SEN_FAILURE : SEN_SUCCESS);
}

/* All rules are loaded as one source, so that each document replaces the previous one. */
static int load_rules(struct replay *replay, const sen_rules_t *rules, sen_error_t *error)
{
    return sen_rules_load(replay->engine, sen_rules_array(rules), sen_rules_count(rules), error);
}

static void print_diagnostic(void *user, const sen_error_t *diagnostic, bool is_warning)
{
    struct sen_line_reader *reader = user;

    if (is_warning)
        sen_cli_print_error("warning: %s:%" PRIu64 ": %s", reader->name, reader->line_number,
                            diagnostic->message);
    else
        sen_lines_report_error(reader, "%s", diagnostic->message);
}

static void replay_rules(struct replay *replay, const char *document)
{
    struct sen_line_reader *reader = &replay->trace.reader;
    sen_parse_options_t options = { .name = "rules",
                                    .report = print_diagnostic,
                                    .report_user = reader };
    sen_error_t error;
    sen_rules_t *rules = sen_rules_parse(document, strlen(document), SEN_JSON, &options, &error);

    if ((!rules || load_rules(replay, rules, &error) != 0) && !reader->failed)
        print_diagnostic(reader, &error, false);
    sen_rules_free(rules);
}

static void replay_system_metrics(struct replay *replay, sen_readings_t update)
{
    if (!isnan(update.load))
        replay->system_metrics.load = update.load;
    if (!isnan(update.cpu))
        replay->system_metrics.cpu = update.cpu;
    sen_readings_set(replay->engine, &replay->system_metrics);
}

static bool replay_trace(struct replay *replay, const char *path)
{
    struct sen_trace_event *event = &replay->trace.event;

    if (!sen_lines_open(&replay->trace.reader, path))
        return false;
    while (!ferror(stdout) && sen_trace_read_event(&replay->trace)) {
        advance_clock(replay, event->time_ns);
        if (event->type == SEN_TRACE_CALL)
            replay_call(replay, event);
        else if (event->type == SEN_TRACE_RULES)
            replay_rules(replay, event->rules);
        else
            replay_system_metrics(replay, event->system_metrics);
    }
    sen_lines_close(&replay->trace.reader);
    return !replay->trace.reader.failed;
}

/* Warns of conditions that make the result misleading. */
static void print_warnings(struct replay *replay)
{
    const char *name = replay->trace.reader.name;
    sen_engine_stats_t stats;

    sen_engine_stats(replay->engine, &stats);
    if (!replay->has_calls)
        sen_cli_print_error("warning: %s holds no calls", name);
    if (stats.overflows > 0)
        sen_cli_print_error(
            "warning: %s has more names or values in use at once than an engine keeps "
            "by default; %" PRIu64 " calls shared counters, which may block early",
            name, stats.overflows);
}

static bool start_engine(struct replay *replay, const sen_rules_t *rules)
{
    sen_config_t config = { .clock_ns = read_clock, .clock_user = replay, .log = print_log };
    sen_listener_t listener = { .on_block = on_block, .user = replay };
    sen_error_t error;

    replay->engine = sen_engine_new(&config, &error);
    if (replay->engine) {
        /* The result must not depend on the load of the machine that runs the replay. */
        replay_system_metrics(replay, (sen_readings_t){ .load = -1, .cpu = -1 });
        if (load_rules(replay, rules, &error) == 0 &&
            (!replay->summary || sen_listener_add(replay->engine, &listener, &error) == 0))
            return true;
    }
    sen_cli_print_error("sentinelctl replay: %s", error.message);
    return false;
}

static enum sen_cli_status run_replay(int argc, char **argv)
{
    static const struct option options[] = {
        { "verdicts", no_argument, nullptr, 'v' },
        { "kind", required_argument, nullptr, 'k' },
        { 0 },
    };
    const struct sen_cli_command *command = &sen_replay_command;
    sen_kind_t kind = SEN_KIND_ANY;
    bool print_verdicts = false;

    for (int option; (option = sen_cli_next_option(command, argc, argv, options)) != -1;) {
        if (option == 'v')
            print_verdicts = true;
        else
            kind = sen_cli_parse_kind(command, optarg);
    }
    if (argc - optind != 2)
        sen_cli_exit_with_usage(command, "give one rule file and one trace");
    if (strcmp(argv[optind], "-") == 0 && strcmp(argv[optind + 1], "-") == 0)
        sen_cli_exit_with_usage(command, "only one of the two files can be standard input");

    sen_rules_t *rules = sen_cli_read_rules(argv[optind], kind, nullptr);
    if (!rules)
        return SEN_CLI_FAILED;

    struct replay replay = { .summary = print_verdicts ? nullptr : sen_summary_new() };
    bool succeeded = start_engine(&replay, rules) && replay_trace(&replay, argv[optind + 1]);
    if (succeeded && replay.summary)
        sen_summary_print(replay.summary);
    if (succeeded)
        print_warnings(&replay);

    sen_summary_free(replay.summary);
    sen_exit_queue_free(&replay.exits);
    sen_engine_free(replay.engine);
    sen_rules_free(rules);
    return succeeded ? SEN_CLI_OK : SEN_CLI_FAILED;
}

const struct sen_cli_command sen_replay_command = {
    .name = "replay",
    .summary = "Show what rules would do to recorded traffic",
    .arguments = "[--verdicts] [--kind KIND] RULES TRACE",
    .help = "Runs the calls in TRACE through the engine on a virtual clock, and prints a summary\n"
            "per resource. Either file may be - for standard input.\n"
            "\n"
            "  --verdicts   Print one line per call instead: pass, wait MS or block KIND\n"
            "  --kind KIND  RULES holds only rules of this kind\n"
            "\n"
            "TRACE has one JSON object a line, in order of t, which is in milliseconds:\n"
            "  {\"t\":120,\"resource\":\"orders\"}    A call. Optional: origin, entrance, count,\n"
            "                                   inbound, prioritized, args, rt (ms), error\n"
            "  {\"t\":500,\"rules\":{...}}          Replaces all rules\n"
            "  {\"t\":500,\"load\":6.5,\"cpu\":0.9}   The system metrics from now on\n",
    .run = run_replay,
};
