/* Reading the events of a trace, whose format is in docs/sentinelctl.md. */
#ifndef SEN_CLI_TRACE_H
#define SEN_CLI_TRACE_H

#include "cli/line_reader.h"

#include <sentinel/sentinel.h>

#define SEN_TRACE_MAX_ARGS 256

enum sen_trace_event_type { SEN_TRACE_CALL, SEN_TRACE_RULES, SEN_TRACE_SYSTEM_METRICS };

struct sen_trace_event {
    enum sen_trace_event_type type;
    uint64_t time_ns;

    const char *resource;
    sen_call_t call;
    uint64_t response_time_ns;
    bool is_failure;

    const char *rules;             /* a JSON document */
    sen_readings_t system_metrics; /* NaN for a value that the line omits */
};

/* Starts zeroed. The caller opens and closes `reader`. */
struct sen_trace {
    struct sen_line_reader reader;
    struct sen_trace_event event; /* its strings last until the next line is read */
    sen_arg_t args[SEN_TRACE_MAX_ARGS];
};

/* Reads the next line into `event`. Returns false at the end, or if `reader.failed` is set. */
bool sen_trace_read_event(struct sen_trace *trace);

#endif
