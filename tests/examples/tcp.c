/* examples/tcp/server.c, tested over TCP. */
#include "support/files.h"
#include "support/network.h"
#include "support/process.h"
#include "support/test.h"

#include <sys/socket.h>

/* Returns the server's port. */
static int start_server(struct child_process *server, const char *rules_path)
{
    start_child_process(server, "'%s/examples/tcp-server' %s 0", get_build_directory(), rules_path);
    return read_listening_port(server);
}

/* Opens all the connections before reading any, so that the server's workers race for them. */
static int count_greetings(int port, int connection_count)
{
    int sockets[connection_count];
    int greeting_count = 0;

    for (int i = 0; i < connection_count; i++) {
        sockets[i] = connect_loopback(port);
        assert_true(sockets[i] >= 0);
    }
    for (int i = 0; i < connection_count; i++) {
        char text[16] = "";

        if (recv(sockets[i], text, sizeof text - 1, MSG_WAITALL) != 0) {
            assert_string_equal(text, "hello\n");
            greeting_count++;
        }
        close(sockets[i]);
    }
    return greeting_count;
}

static void test_sockets_over_the_limit_are_closed_and_counted(void **)
{
    struct child_process server;
    const int port = start_server(&server, "tests/examples/rules/listener.yaml");

    assert_int_equal(count_greetings(port, 50), 7);
    assert_string_equal(finish_child_process(&server, SIGTERM, 0),
                        "listener_local_ratelimit.greeter.rate_limited: 43\n");
}

static void test_example_listener_file_allows_a_burst(void **)
{
    struct child_process server;
    const int port = start_server(&server, "examples/tcp/listener.yaml");

    assert_int_equal(count_greetings(port, 10), 10);
    assert_string_equal(finish_child_process(&server, SIGINT, 0),
                        "listener_local_ratelimit.greeter.rate_limited: 0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sockets_over_the_limit_are_closed_and_counted),
        cmocka_unit_test(test_example_listener_file_allows_a_burst),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
