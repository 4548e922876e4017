/* Running the built sentinelctl from a shell, as a user would. */
#ifndef TESTS_CLI_RUN_H
#define TESTS_CLI_RUN_H

#include "support/files.h"
#include "support/process.h"
#include "support/test.h"

/* Runs `command` with the built programs on PATH, and asserts its exit status. */
struct command_result run_shell(int expected_status, const char *command);

#endif
