/* Runs sentinelctl replay on each input. A trace can set its own rules, times and counts. */
#include "cli/command.h"
#include "cli/line_reader.h"
#include "fuzz.h"

static char *trace;
static size_t trace_size;

bool __wrap_sen_lines_open(struct sen_line_reader *reader, const char *path);

/* Reads the trace from memory, with a buffer that is only as large as the trace. */
bool __wrap_sen_lines_open(struct sen_line_reader *reader, const char *path)
{
    *reader = (struct sen_line_reader){ .name = path,
                                        .stream = fmemopen(trace, trace_size, "r"),
                                        .buffer = malloc(trace_size + 1) };
    require(reader->stream && reader->buffer);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *arguments[] = { "replay", "examples/first.yaml", "trace", "--verdicts", nullptr };

    trace = (char *)data;
    trace_size = size;
    optind = 0;
    require(sen_replay_command.run(size % 4 ? 3 : 4, arguments) != SEN_CLI_USAGE_ERROR);
    return 0;
}
