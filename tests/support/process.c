/* Starting, reading and stopping child processes. */
#include "support/process.h"

#include "support/files.h"
#include "support/network.h"
#include "support/wait.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

pid_t fork_process(void)
{
    fflush(nullptr);
    const pid_t pid = fork();

    require_success(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* Otherwise cmocka would go on to run the remaining tests in the child. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        (void)signal(SIGSEGV, SIG_DFL);
        (void)signal(SIGBUS, SIG_DFL);
    }
    return pid;
}

int wait_for_exit(pid_t pid)
{
    int status = 0;

    require_success(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int kill_process(pid_t *pid)
{
    const pid_t target = *pid;

    if (target <= 0)
        return 0;
    *pid = 0;
    require_success(kill(target, SIGKILL) == 0);
    return wait_for_exit(target);
}

void suspend_process(pid_t pid)
{
    int status = 0;

    require_success(kill(pid, SIGSTOP) == 0);
    require_success(waitpid(pid, &status, WUNTRACED) == pid);
    if (!WIFSTOPPED(status))
        fail_test("process %d ended with wait status %#x", pid, (unsigned)status);
}

/*
 * Runs `prefix` followed by the formatted command in a shell. The child only makes system calls
 * before the exec, so this is safe while other threads hold locks.
 */
[[gnu::format(printf, 4, 0)]] static pid_t
spawn_shell(int stdout_fd, int stderr_fd, const char *prefix, const char *format, va_list arguments)
{
    char *command;
    char *script;

    require_success(vasprintf(&command, format, arguments) >= 0);
    require_success(asprintf(&script, "%s%s", prefix, command) >= 0);
    free(command);

    const pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(stdout_fd, STDOUT_FILENO);
        dup2(stderr_fd, STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", script, nullptr);
        _exit(127);
    }
    free(script);
    require_success(pid > 0);
    return pid;
}

/* Replaces `*text` with the contents of the file `fd`, closes `fd`, and returns the new text. */
static const char *read_captured_output(int fd, char **text)
{
    require_success(lseek(fd, 0, SEEK_SET) == 0);
    free(*text);
    return *text = read_and_close(fd, nullptr);
}

struct command_result run_command(const char *format, ...)
{
    static char *stdout_text;
    static char *stderr_text;
    const int stdout_fd = memfd_create("stdout", MFD_CLOEXEC);
    const int stderr_fd = memfd_create("stderr", MFD_CLOEXEC);
    va_list arguments;

    require_success(stdout_fd >= 0 && stderr_fd >= 0);
    va_start(arguments);
    const int status = wait_for_exit(spawn_shell(stdout_fd, stderr_fd, "", format, arguments));
    va_end(arguments);
    return (struct command_result){ status, read_captured_output(stdout_fd, &stdout_text),
                                    read_captured_output(stderr_fd, &stderr_text) };
}

pid_t start_server_process(int port, const char *log_path, const char *format, ...)
{
    const int log_fd = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    va_list arguments;

    require_success(log_fd >= 0);
    va_start(arguments);
    const pid_t pid = spawn_shell(log_fd, log_fd, "exec ", format, arguments);
    va_end(arguments);
    close(log_fd);
    wait_until(is_port_listening(port));
    return pid;
}

void start_child_process(struct child_process *child, const char *format, ...)
{
    int pipe_fds[2];
    va_list arguments;

    require_success(pipe2(pipe_fds, O_CLOEXEC) == 0);
    va_start(arguments);
    const pid_t pid = spawn_shell(pipe_fds[1], pipe_fds[1], "exec ", format, arguments);
    va_end(arguments);
    close(pipe_fds[1]);
    *child = (struct child_process){ .pid = pid, .output = fdopen(pipe_fds[0], "r") };
    require_success(child->output);
}

const char *read_child_line(struct child_process *child)
{
    if (!fgets(child->text, sizeof child->text, child->output))
        fail_test("process %d closed its output after: %s", child->pid, child->text);
    return child->text;
}

int read_listening_port(struct child_process *child)
{
    static const char banner[] = "listening on 127.0.0.1:";

    if (strncmp(read_child_line(child), banner, strlen(banner)) != 0)
        fail_test("expected \"%s\", got: %s", banner, child->text);
    return (int)strtol(child->text + strlen(banner), nullptr, 10);
}

const char *finish_child_process(struct child_process *child, int signal_number,
                                 int expected_status)
{
    require_success(kill(child->pid, signal_number) == 0);
    child->text[fread(child->text, 1, sizeof child->text - 1, child->output)] = '\0';
    fclose(child->output);

    const int status = wait_for_exit(child->pid);
    if (status != expected_status)
        fail_test("exit status %d, expected %d, after: %s", status, expected_status, child->text);
    return child->text;
}
