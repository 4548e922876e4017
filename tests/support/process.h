/*
 * Child processes: forked copies of the test, shell commands and servers. Each is killed when the
 * thread that started it exits. A failed system call fails the test.
 */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <signal.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

/* As fork. A crash or a failed assertion ends the child, which must otherwise end with _exit. */
pid_t fork_process(void);

/* Returns the exit status, or 128 plus the number of the signal that ended the process. */
int wait_for_exit(pid_t pid);

/* Unless `*pid` is 0: sends SIGKILL, sets `*pid` to 0, and returns as wait_for_exit does. */
int kill_process(pid_t *pid);

/* Sends SIGSTOP, and returns once the process has stopped. */
void suspend_process(pid_t pid);

/* The strings are valid until the next run_command. */
struct command_result {
    int status; /* as wait_for_exit returns it */
    const char *stdout_text;
    const char *stderr_text;
};

/* Runs a shell command to completion. Only one thread may use it. */
[[gnu::format(printf, 1, 2)]] struct command_result run_command(const char *format, ...);

/*
 * Starts a simple shell command, with its output in the file `log_path`, and waits until `port`
 * accepts connections.
 */
[[gnu::format(printf, 3, 4)]] pid_t start_server_process(int port, const char *log_path,
                                                         const char *format, ...);

/* A program whose output the test reads while it runs. */
struct child_process {
    pid_t pid;
    FILE *output;    /* its stdout and stderr */
    char text[4096]; /* the output that was read last */
};

/* Starts a simple shell command. `child->pid` is that of the program, not of a shell. */
[[gnu::format(printf, 2, 3)]] void start_child_process(struct child_process *child,
                                                       const char *format, ...);

/* Waits for the next line, and returns it with its newline. Fails the test at end of file. */
const char *read_child_line(struct child_process *child);

/* Reads the next line, which must be "listening on 127.0.0.1:PORT", and returns PORT. */
int read_listening_port(struct child_process *child);

/*
 * Sends `signal_number` unless it is 0, waits for the exit, and returns the remaining output. Fails
 * the test unless the exit status is `expected_status`.
 */
const char *finish_child_process(struct child_process *child, int signal_number,
                                 int expected_status);

#endif
