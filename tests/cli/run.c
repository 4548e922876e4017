/* Running a shell command, and checking its exit status and sanitizer output. */
#include "run.h"

struct command_result run_shell(int expected_status, const char *command)
{
    const struct command_result result =
        run_command("PATH='%s/bin':$PATH; %s", get_build_directory(), command);

    /* A sanitizer exits with 1, as rejected input does, so check the output too. */
    if (result.status != expected_status || strstr(result.stderr_text, "Sanitizer") ||
        strstr(result.stderr_text, "runtime error"))
        fail_msg("%s\nexited with %d, expected %d:\n%s", command, result.status, expected_status,
                 result.stderr_text);
    return result;
}
