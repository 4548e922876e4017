/* Helpers for tests of sources that run a server on loopback. */
#ifndef TESTS_DATASOURCE_SERVER_H
#define TESTS_DATASOURCE_SERVER_H

#include "harness.h"

#include "support/network.h"

#include <netinet/in.h>

/* Runs a shell command, which must succeed, with its stdout and stderr in the file "output". */
#define run_shell_command(format, ...)                                                             \
    assert_int_equal(run_command("exec >output 2>&1; " format __VA_OPT__(, ) __VA_ARGS__).status, 0)

/* Calls start_server_process with the log file "server.log". */
#define start_test_server(port, ...) start_server_process(port, "server.log", __VA_ARGS__)

/* Writes cert.pem and key.pem: a self-signed certificate for "localhost". */
void create_certificate(void);

/* Returns the number of the process's IPv4 sockets that are not close-on-exec. */
int count_inheritable_sockets(void);

#endif
