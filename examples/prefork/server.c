/*
 * A prefork server on loopback whose workers share one limit, and one admin port that shows them
 * all. Usage: prefork-server RULE-FILE SHARED-FILE PORT (0 selects a free port)
 */
#include "../serving.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sentinel/admin.h>
#include <sentinel/sentinel.h>

enum { WORKER_COUNT = 8 };

static void serve_connection(sen_resource_t *hello, int connection)
{
    const struct timeval timeout = { .tv_sec = 5 };
    char request[4096];

    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (recv(connection, request, sizeof request, 0) <= 0)
        return;

    SEN_GUARD(guard, hello, &(sen_call_t){ .inbound = true });
    if (guard.verdict != SEN_PASS)
        dprintf(connection, "HTTP/1.0 429 Too Many Requests\r\n\r\nover the limit\n");
    else if (dprintf(connection, "HTTP/1.0 200 OK\r\n\r\nhello from %d\n", (int)getpid()) < 0)
        guard.outcome = SEN_FAILURE;
}

/* A worker needs no setup, because it inherits the engine and its shared-memory file. */
static pid_t start_worker(sen_resource_t *hello, sen_admin_t *admin, int listener)
{
    pid_t worker = fork();
    sigset_t no_signals;

    if (worker < 0)
        err(1, "cannot start a worker");
    if (worker > 0)
        return worker;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigemptyset(&no_signals);
    pthread_sigmask(SIG_SETMASK, &no_signals, NULL);
    sen_admin_stop(admin); /* closes only this process's copy of the socket */
    for (;;) {
        int connection = accept(listener, NULL, NULL);

        if (connection >= 0) {
            serve_connection(hello, connection);
            close(connection);
        }
    }
}

/* Starts the workers, and restarts any that exits, until SIGINT or SIGTERM. */
static void supervise_workers(sen_resource_t *hello, sen_admin_t *admin, uint16_t port)
{
    pid_t workers[WORKER_COUNT] = { 0 };
    sigset_t signals = block_stop_signals();

    sigaddset(&signals, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    const int listener = open_listener(port);
    printf("console at %s\n", sen_admin_url(admin));
    fflush(stdout);

    for (int signal_number = SIGCHLD; signal_number == SIGCHLD; sigwait(&signals, &signal_number))
        for (int i = 0; i < WORKER_COUNT; i++)
            if (workers[i] == 0 || waitpid(workers[i], NULL, WNOHANG) != 0)
                workers[i] = start_worker(hello, admin, listener);
    for (int i = 0; i < WORKER_COUNT; i++) {
        kill(workers[i], SIGTERM);
        waitpid(workers[i], NULL, 0);
    }
    close(listener);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: prefork-server RULE-FILE SHARED-FILE PORT");
    const uint16_t port = parse_port(argv[3]);
    const sen_admin_config_t admin_config = { .port = port ? 0 : SEN_ADMIN_ANY_PORT,
                                              .token = getenv("SENTINEL_ADMIN_TOKEN") };
    sen_admin_t *admin = NULL;
    sen_stats_t stats;
    sen_error_t error;

    signal(SIGPIPE, SIG_IGN);

    sen_engine_t *engine = sen_engine_new(NULL, &error);
    if (!engine || sen_rules_load_file(engine, argv[1], &error) != 0 ||
        sen_cluster_use_shared_memory(engine, argv[2], &error) != 0 ||
        !(admin = sen_admin_start(engine, &admin_config, &error))) {
        warnx("%s", error.message);
        sen_engine_free(engine);
        return 1;
    }

    supervise_workers(sen_resource(engine, "hello"), admin, port);
    sen_stats_get(engine, "hello", &stats);
    printf("all workers: %" PRIu64 " passed, %" PRIu64 " blocked\n", stats.passes, stats.blocks);
    sen_admin_stop(admin);
    sen_engine_free(engine);
    return 0;
}
