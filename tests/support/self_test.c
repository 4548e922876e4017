/* The C test helpers. */
#include "support/files.h"
#include "support/http.h"
#include "support/network.h"
#include "support/process_group.h"
#include "support/test.h"
#include "support/thread_group.h"
#include "support/wait.h"

#include <stdlib.h>
#include <sys/socket.h>

static void test_temp_directory_is_removed_with_its_contents(void **)
{
    struct temp_directory directory = create_temp_directory();
    const struct temp_directory copy = directory;

    assert_int_equal(run_command("cd %s && mkdir a && touch a/b c", directory.path).status, 0);
    assert_int_equal(count_directory_entries(directory.path), 2);
    remove_temp_directory(&directory);
    assert_int_equal(access(copy.path, F_OK), -1);
}

static void test_command_result_separates_stdout_from_stderr(void **)
{
    write_text_file("input", "first");
    const struct command_result result = run_command("cat input; echo second >&2; exit 3");

    assert_int_equal(result.status, 3);
    assert_string_equal(result.stdout_text, "first");
    assert_string_equal(result.stderr_text, "second\n");
}

static void test_failed_assertion_ends_a_forked_process(void **)
{
    const pid_t pid = fork_process();
    if (pid == 0) {
        dup2(fileno(fopen("log", "we")), STDERR_FILENO);
        fail_test("on purpose");
    }
    assert_int_equal(wait_for_exit(pid), 128 + SIGABRT);
    assert_true(file_contains("log", "on purpose"));
}

static void test_killed_process_leaves_its_group(void **)
{
    struct process_group group = { 0 };
    const pid_t pid = fork_group_process(&group);

    if (pid == 0) {
        write_text_file("state", "started");
        pause();
    }
    wait_until(file_contains("state", "started"));
    suspend_process(pid);
    kill_process_group(&group);
    wait_for_process_group(&group);
}

static uint64_t add_thread_index(void *base, size_t thread_index)
{
    return *(uint64_t *)base + thread_index;
}

static void test_thread_group_sums_its_results(void **)
{
    assert_int_equal(run_thread_group(4, add_thread_index, &(uint64_t){ 10 }), 46);
}

static uint64_t serve_one_request(void *listener, size_t)
{
    static const char response[] = "HTTP/1.1 429 Too Many\r\nRetry-After: 7\r\n\r\nbusy";
    char request[256];
    const int fd = accept4(*(int *)listener, nullptr, nullptr, SOCK_CLOEXEC);
    const bool succeeded =
        recv(fd, request, sizeof request, 0) > 0 && send(fd, response, strlen(response), 0) > 0;

    close(fd);
    return succeeded;
}

static void test_reserved_port_refuses_connections_until_a_server_listens(void **)
{
    const int port = reserve_port();
    struct http_response response = send_http_request(port, "GET /", nullptr, nullptr);

    assert_false(is_port_listening(port));
    assert_int_equal(response.status, 0);
    free_http_response(&response);

    int listener = bind_loopback(port);
    assert_int_equal(listen(listener, 1), 0);
    struct thread_group *server = start_thread_group(1, serve_one_request, &listener);
    response = send_http_request(port, "GET /", nullptr, nullptr);
    assert_int_equal(join_thread_group(server), 1);
    assert_int_equal(response.status, 429);
    assert_string_equal(find_http_header(&response, "retry-after"), "7\r\n");
    assert_string_equal(response.body, "busy");
    free_http_response(&response);
    close(listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_temp_directory_is_removed_with_its_contents),
        cmocka_unit_test(test_command_result_separates_stdout_from_stderr),
        cmocka_unit_test(test_failed_assertion_ends_a_forked_process),
        cmocka_unit_test(test_killed_process_leaves_its_group),
        cmocka_unit_test(test_thread_group_sums_its_results),
        cmocka_unit_test(test_reserved_port_refuses_connections_until_a_server_listens),
    };
    return cmocka_run_group_tests(tests, enter_temp_directory, leave_temp_directory);
}
