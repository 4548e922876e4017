/*
 * A TCP server on loopback that closes a connection right after accept if it is over the limit, as
 * Envoy's listener rate limit does. Usage: tcp-server LISTENER-FILE PORT (0 selects a free port)
 */
#include "../serving.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <sentinel/sentinel.h>

enum { WORKER_COUNT = 4 };

static sen_resource_t *greeter;
static int listener;

static void serve_connection(int connection)
{
    static const char greeting[] = "hello\n";
    SEN_GUARD(guard, greeter, &(sen_call_t){ .inbound = true });

    if (guard.verdict != SEN_PASS)
        return;
    if (send(connection, greeting, sizeof greeting - 1, MSG_NOSIGNAL) < 0)
        guard.outcome = SEN_FAILURE;
}

/* All workers share one token bucket. */
static void *run_worker(void *unused)
{
    for (;;) {
        int connection = accept(listener, NULL, NULL);

        if (connection >= 0) {
            serve_connection(connection);
            close(connection);
        } else if (errno == EINVAL) { /* the listener has been shut down */
            return unused;
        }
    }
}

static void serve_until_signal(uint16_t port)
{
    pthread_t workers[WORKER_COUNT];
    const sigset_t stop_signals = block_stop_signals();
    int signal_number;

    listener = open_listener(port);
    for (int i = 0; i < WORKER_COUNT; i++)
        if (pthread_create(&workers[i], NULL, run_worker, NULL) != 0)
            errx(1, "cannot start a thread");
    sigwait(&stop_signals, &signal_number);
    shutdown(listener, SHUT_RDWR);
    for (int i = 0; i < WORKER_COUNT; i++)
        pthread_join(workers[i], NULL);
    close(listener);
}

static void print_counter(void *user, const char *name, uint64_t value)
{
    (void)user;
    printf("%s: %" PRIu64 "\n", name, value);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: tcp-server LISTENER-FILE PORT");
    const uint16_t port = parse_port(argv[2]);
    sen_error_t error;

    sen_engine_t *engine = sen_engine_new(NULL, &error);
    if (!engine || sen_rules_load_file(engine, argv[1], &error) != 0) {
        warnx("%s", error.message);
        sen_engine_free(engine);
        return 1;
    }
    greeter = sen_resource(engine, "greeter"); /* the filter's stat_prefix */

    serve_until_signal(port);
    sen_counter_each(engine, print_counter, NULL);
    sen_engine_free(engine);
    return 0;
}
