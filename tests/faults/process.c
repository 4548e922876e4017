/* The libraries' effects on the process: signals, descriptors, fork() and the file system. */
#include "stores.h"

#include <sentinel/admin.h>
#include <sentinel/redis.h>

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mount.h>

static volatile sig_atomic_t sigpipe_count;
static atomic_bool is_stopping;

static sen_source_t *watch_and_edit(const struct store_type *store, bool no_thread)
{
    sen_source_t *source = store->watch(engine, OPTIONS(.writable = true, .no_thread = no_thread));
    assert_created(source);
    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
    return source;
}

static sen_verdict_t call_resource(const char *name)
{
    sen_entry_t entry;
    sen_verdict_t verdict = sen_entry_named(engine, name, strlen(name), nullptr, &entry);
    sen_exit(&entry, SEN_SUCCESS);
    return verdict;
}

static int count_inheritable_fds(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

static void use_redis_backend(void)
{
    char url[64];
    sen_rule_t rule = { .resource = "shared", .count = 1, .cluster_mode = true };

    snprintf(url, sizeof url, "redis://127.0.0.1:%d", store_port);
    assert_ok(sen_cluster_use_redis_with(engine, url, &(sen_redis_options_t){ .no_thread = true },
                                         &error));
    assert_ok(sen_rules_load(engine, &rule, 1, &error));
}

static void test_source_and_backend_descriptors_are_close_on_exec(void **state)
{
    int before = count_inheritable_fds();

    watch_and_edit(*state, false);
    if (*state == &redis_store)
        use_redis_backend();
    else
        assert_ok(sen_cluster_use_shared_memory(engine, "shared", &error));
    poll_engine_for_ms(300);
    assert_int_equal(count_inheritable_fds(), before);
}

static void test_heartbeat_descriptors_are_close_on_exec(void **)
{
    int before = count_inheritable_fds();
    int port = reserve_port();
    int listener_fd = bind_loopback(port);
    char dashboard[32];

    assert_int_equal(listen(listener_fd, 1), 0);
    snprintf(dashboard, sizeof dashboard, "localhost:%d", port);
    sen_admin_config_t config = { .port = SEN_ADMIN_ANY_PORT,
                                  .dashboard = dashboard,
                                  .log_dir = "." };
    sen_admin_t *admin = sen_admin_start(engine, &config, &error);
    assert_created(admin);
    int heartbeat_fd = accept4(listener_fd, nullptr, nullptr, SOCK_CLOEXEC);
    int during = count_inheritable_fds();
    sen_admin_stop(admin);
    close(heartbeat_fd);
    close(listener_fd);
    assert_int_equal(during, before);
}

static void count_sigpipe(int)
{
    sigpipe_count++;
}

/* All I/O runs on this thread, which blocks no signal. The document exceeds a socket buffer. */
static void test_killed_server_raises_no_sigpipe(void **state)
{
    static sen_rule_t rules[3000];
    sen_source_t *source = watch_and_edit(*state, true);

    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        rules[i] = *RULE("orders", 1.0 + (double)i);
    if (*state == &redis_store)
        use_redis_backend();
    poll_engine_for_ms(100);
    signal(SIGPIPE, count_sigpipe);
    kill_process(&store_server);
    for (int i = 0; i < 3; i++) {
        assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, rules, 3000, nullptr, &error),
                     SEN_ERROR_IO, "");
        poll_engine_for_ms(20);
    }
    poll_engine_until(!is_source_ok(source));
    sen_engine_free(engine);
    engine = nullptr;
    signal(SIGPIPE, SIG_DFL);
    assert_int_equal(sigpipe_count, 0);
}

static void test_disconnecting_clients_raise_no_sigpipe(void **)
{
    static const char request[] = "GET /api/v1/openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n";
    sen_admin_t *admin =
        sen_admin_start(engine, &(sen_admin_config_t){ .port = SEN_ADMIN_ANY_PORT }, &error);
    char status[13] = "";

    signal(SIGPIPE, count_sigpipe);
    for (int remaining = 20; remaining-- > 0;) {
        int fd = connect_loopback(sen_admin_port(admin));
        assert_true(fd >= 0);
        for (int i = 0; i < 3; i++)
            send(fd, request, sizeof request - 1, MSG_NOSIGNAL);
        if (remaining == 0)
            recv(fd, status, sizeof status - 1, MSG_WAITALL);
        close(fd);
    }
    sen_admin_stop(admin);
    signal(SIGPIPE, SIG_DFL);
    assert_string_equal(status, "HTTP/1.1 200");
    assert_int_equal(sigpipe_count, 0);
}

static void *edit_and_list(void *unused)
{
    for (int64_t id; !is_stopping; call_resource("orders")) {
        if (sen_rule_add(engine, RULE("temporary", 1), nullptr, &id, nullptr) == 0)
            sen_rule_delete(engine, SEN_KIND_FLOW, id, nullptr, nullptr);
        free(sen_metrics_text(engine, nullptr, nullptr, nullptr));
        sen_engine_free(sen_engine_new(nullptr, nullptr));
    }
    return unused;
}

/* A lock inherited in the locked state would block the child until its alarm. */
static void test_child_forked_during_edits_and_listings_has_a_working_engine(void **state)
{
    pthread_t editor;
    int failure_count = 0;

    if (has_sanitizer())
        skip(); /* the child may inherit the sanitizer's allocator locked */
    watch_and_edit(*state, true);
    is_stopping = false;
    assert_int_equal(pthread_create(&editor, nullptr, edit_and_list, nullptr), 0);
    for (int i = 0; i < 20 && failure_count == 0; i++) {
        pid_t child = fork_with_log();
        if (child == 0) {
            alarm(60);
            assert_ok(sen_engine_after_fork(engine, &error));
            assert_ok(sen_rules_load(engine, RULE("closed", SEN_ZERO), 1, &error));
            sen_engine_poll(engine);
            assert_true(call_resource("closed") == SEN_BLOCK_FLOW && get_threshold("orders") == 1);
            sen_engine_free(engine);
            _exit(0);
        }
        failure_count += wait_for_exit(child) != 0;
    }
    is_stopping = true;
    pthread_join(editor, nullptr);
    assert_int_equal(failure_count, 0);
}

/* Affects only the test's directory, in a private mount namespace. */
static void make_directory_read_only(void)
{
    char directory[256];

    if (!getcwd(directory, sizeof directory) || unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
        mount(directory, directory, nullptr, MS_BIND, nullptr) != 0 ||
        mount(nullptr, directory, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr) != 0 ||
        chdir(directory) != 0)
        _exit(ENOSYS);
}

static void use_read_only_directory(const struct store_type *store)
{
    const char *cause = "Read-only file system";

    engine = create_logging_engine("shop");
    assert_created(store->watch(
        engine, OPTIONS(.writable = true, .no_thread = true, .snapshot_path = "snapshot")));
    assert_true(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error) != 0);
    assert_true(strstr(error.message, cause) || strstr(error.message, "readonly"));
    assert_fails(sen_cluster_use_shared_memory(engine, "shared", &error), SEN_ERROR_IO, cause);
    sen_admin_config_t logging = { .port = SEN_ADMIN_NO_PORT, .log_dir = "logs" };
    assert_not_created(sen_admin_start(engine, &logging, &error), SEN_ERROR_IO, cause);
    assert_true(count_active_rules(engine) == 1 && get_threshold("orders") == 1);
    sen_engine_free(engine);
}

static void test_read_only_file_system_loads_rules_and_rejects_edits(void **state)
{
    watch_and_edit(*state, true);
    sen_engine_free(engine);
    engine = nullptr;
    pid_t child = fork_with_log();
    if (child == 0) {
        make_directory_read_only();
        use_read_only_directory(*state);
        _exit(0);
    }
    int status = wait_for_exit(child);
    if (status == ENOSYS)
        skip();
    assert_int_equal(status, 0);
}

#define LOCAL(test) STORE_TEST(test, file_store), STORE_TEST(test, sqlite_store)
#define REMOTE(test) STORE_TEST(test, redis_store), STORE_TEST(test, nacos_store)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOCAL(test_read_only_file_system_loads_rules_and_rejects_edits),
        LOCAL(test_source_and_backend_descriptors_are_close_on_exec),
        REMOTE(test_source_and_backend_descriptors_are_close_on_exec),
        TEST(test_heartbeat_descriptors_are_close_on_exec),
        REMOTE(test_killed_server_raises_no_sigpipe),
        TEST(test_disconnecting_clients_raise_no_sigpipe),
        LOCAL(test_child_forked_during_edits_and_listings_has_a_working_engine),
        REMOTE(test_child_forked_during_edits_and_listings_has_a_working_engine),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
