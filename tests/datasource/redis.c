/* The Redis source, against a real redis-server. */
#include "any_store.h"
#include "server.h"

#include <sentinel/redis.h>

#include <limits.h>

#define KEY "sentinel:shop:rules"
#define SERVER_COMMAND "redis-server --bind 127.0.0.1 --save '' "
#define run_redis_cli(arguments) run_shell_command("redis-cli -p %d %s", port, arguments)

/* Sets the key and publishes the document, as Java Sentinel's documentation recommends. */
#define publish_document(document)                                                                 \
    do {                                                                                           \
        run_redis_cli("SET " KEY " '" document "'");                                               \
        run_redis_cli("PUBLISH " KEY " '" document "'");                                           \
    } while (0)

static pid_t server;
static pid_t second_server;
static int port;
static char url[PATH_MAX + 100];
static sen_redis_source_config_t config;

#define set_url(...) snprintf(url, sizeof url, __VA_ARGS__)

static void start_server(const char *arguments)
{
    kill_process(&server);
    server = start_test_server(port, SERVER_COMMAND "--port %d %s", port, arguments);
}

static int set_up_server(void **state)
{
    int status = set_up(state);
    port = reserve_port();
    set_url("redis://127.0.0.1:%d", port);
    config = (sen_redis_source_config_t){ .url = url, .timeout_ms = 20000 };
    start_server("");
    return status;
}

static int tear_down_server(void **state)
{
    kill_process(&server);
    kill_process(&second_server);
    return tear_down(state);
}

sen_source_t *open_store(sen_engine_t *target, const sen_source_options_t *options)
{
    return sen_rules_watch_redis(target, &config, options, &error);
}

/* Asserts that an edit by another engine reaches `engine`. */
static void assert_round_trip(void)
{
    sen_engine_t *writer = create_logging_engine("shop");
    sen_source_t *source = start_store();

    poll_engine_for_ms(50);
    assert_created(open_store(writer, OPTIONS(.writable = true)));
    assert_ok(sen_rule_add(writer, RULE("trip", 1), nullptr, nullptr, &error));
    poll_engine_until(get_threshold("trip") == 1);
    assert_int_equal(get_source_status(source).errors, 0);
    sen_engine_free(writer);
}

static void test_invalid_values_leave_the_last_valid_rules(void **)
{
    publish_document(ORDERS(1));
    sen_source_t *source = start_store();
    assert_true(get_threshold("orders") == 1);

    publish_document(ORDERS(-1));
    poll_engine_until(is_failing_with(source, "count"));
    publish_document("");
    poll_engine_until(is_failing_with(source, "empty"));
    run_redis_cli("DEL " KEY);
    run_redis_cli("PUBLISH " KEY " gone");
    poll_engine_until(is_failing_with(source, "missing"));
    run_redis_cli("LPUSH " KEY " item");
    run_redis_cli("PUBLISH " KEY " list");
    poll_engine_until(is_failing_with(source, "WRONGTYPE"));
    assert_true(get_threshold("orders") == 1);

    publish_document(ORDERS(2));
    poll_engine_until(get_threshold("orders") == 2 && is_source_ok(source));
    assert_int_equal(count_inheritable_sockets(), 0);
}

static void wait_for_subscriber(const char *channel)
{
    poll_engine_until((run_shell_command("redis-cli -p %d PUBSUB NUMSUB %s", port, channel),
                       file_contains("output", "\n1")));
    poll_engine_for_ms(50);
}

static void test_published_document_is_active_until_the_key_changes(void **)
{
    publish_document(ORDERS(1));
    sen_source_t *source = start_store();
    wait_for_subscriber(KEY);

    run_redis_cli("PUBLISH " KEY " '" ORDERS(2) "'");
    poll_engine_until(get_threshold("orders") == 2);
    run_redis_cli("PUBLISH " KEY " '" ORDERS(-2) "'");
    poll_engine_until(get_source_status(source).errors == 1);
    run_redis_cli("PUBLISH " KEY " reload");
    poll_engine_for_ms(100);
    assert_true(get_threshold("orders") == 2);

    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    assert_true(get_threshold("orders") == 2);
    run_redis_cli("PUBLISH " KEY " '" ORDERS(3) "'");
    poll_engine_until(get_threshold("orders") == 3);
    run_redis_cli("SET " KEY " '" ORDERS(4) "'");
    run_redis_cli("PUBLISH " KEY " reload");
    poll_engine_until(get_threshold("orders") == 4);
}

static void test_edit_is_not_reverted_by_old_messages_or_seen_in_another_database(void **)
{
    sen_engine_t *other_database_engine = create_logging_engine("shop");
    assert_created(open_store(other_database_engine, nullptr));
    set_url("redis://127.0.0.1:%d/1", port);
    start_store();
    wait_for_subscriber(KEY);
    wait_for_subscriber(KEY "@1");

    for (size_t count = 1; count <= 40; count++) {
        assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
        if (count % 4 == 0)
            poll_engine_for_ms(5);
        assert_int_equal(count_active_rules(engine), count);
    }
    poll_engine_for_ms(100);
    assert_int_equal(count_active_rules(engine), 40);
    assert_int_equal(count_active_rules(other_database_engine), 0);
    sen_engine_free(other_database_engine);
}

static void test_key_is_read_again_after_a_reconnection(void **)
{
    publish_document(ORDERS(1));
    sen_source_t *source = start_store();
    poll_engine_for_ms(100);

    run_redis_cli("SET " KEY " '" ORDERS(2) "'");
    run_redis_cli("CLIENT KILL TYPE pubsub");
    poll_engine_until(get_threshold("orders") == 2);

    kill_process(&server);
    poll_engine_until(is_failing_with(source, "cannot connect"));
    assert_fails(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error), SEN_ERROR_IO,
                 "refused");
    start_server("");
    poll_engine_until(is_failing_with(source, "missing"));
    assert_true(get_threshold("orders") == 2 && count_active_rules(engine) == 1);
    publish_document(ORDERS(3));
    poll_engine_until(get_threshold("orders") == 3 && is_source_ok(source));
}

static void test_start_with_the_server_down_uses_the_snapshot(void **)
{
    publish_document(ORDERS(1));
    assert_created(open_store(engine, OPTIONS(.snapshot_path = "snapshot.json")));
    sen_engine_free(engine);
    engine = create_logging_engine("shop");
    kill_process(&server);

    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "cannot connect");
    assert_created(open_store(engine, OPTIONS(.snapshot_path = "snapshot.json")));
    assert_true(get_threshold("orders") == 1);
    start_server("");
    publish_document(ORDERS(2));
    poll_engine_until(get_threshold("orders") == 2);
}

static void test_stalled_server_blocks_neither_the_loop_nor_removal(void **)
{
    assert_stalled_server_blocks_nothing(server, &config.timeout_ms);
}

static void test_single_kind_is_a_json_array_under_a_custom_key_and_channel(void **)
{
    config.key = "flow rules";
    config.channel = "updates";
    assert_created(open_store(engine, OPTIONS(.kind = SEN_KIND_FLOW, .writable = true)));
    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
    run_redis_cli("GETRANGE 'flow rules' 0 0");
    assert_true(file_contains("output", "["));

    run_redis_cli("SET 'flow rules' '[]'");
    run_redis_cli("PUBLISH updates '[]'");
    poll_engine_until(count_active_rules(engine) == 0);
}

static void test_login_and_database_are_used_and_secrets_stay_out_of_messages(void **)
{
    run_redis_cli("ACL SETUSER app on '>right@secret' '~*' '&*' +@all");
    run_redis_cli("ACL SETUSER reader on '>reader-secret' '~*' '&*' +@all -set");
    run_redis_cli("CONFIG SET requirepass admin-secret");
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "NOAUTH");
    set_url("redis://app:wrong-secret@127.0.0.1:%d", port);
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "rejected the user or password");
    set_url("redis://:admin-secret@127.0.0.1:%d/99", port);
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "rejected the database");

    set_url("redis://reader:reader-secret@127.0.0.1:%d", port);
    start_store();
    assert_fails(sen_rule_add(engine, RULE("x", 1), nullptr, nullptr, &error), SEN_ERROR_IO,
                 "NOPERM");
    assert_int_equal(count_active_rules(engine), 0);

    set_url("redis://app:right%%40secret@localhost:%d/3", port);
    assert_round_trip();
    run_redis_cli("-a admin-secret -n 3 GET " KEY);
    assert_true(file_contains("output", "trip"));
    assert_false(log_contains("secret"));
}

static void test_unix_socket_works(void **)
{
    char directory[PATH_MAX];

    start_server("--unixsocket redis.sock");
    poll_engine_until(access("redis.sock", F_OK) == 0);
    set_url("unix://%s/redis.sock", getcwd(directory, sizeof directory));
    assert_round_trip();
}

static void test_tls_verifies_the_ca_and_the_host_name(void **)
{
    static sen_rule_t rules[2000];

    create_certificate();
    kill_process(&server);
    server = start_test_server(port,
                               SERVER_COMMAND "--port 0 --tls-port %d --tls-cert-file cert.pem"
                                              " --tls-key-file key.pem --tls-ca-cert-file cert.pem",
                               port);
    set_url("rediss://localhost:%d?cert=cert.pem&key=key.pem", port);
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "signed certificate");
    set_url("rediss://127.0.0.1:%d?cacert=cert.pem&cert=cert.pem&key=key.pem", port);
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "mismatch");
    set_url("rediss://localhost:%d?cacert=cert.pem&cert=cert.pem&key=key.pem", port);
    assert_round_trip();

    /* The document spans many TLS records. */
    sen_engine_t *writer = create_logging_engine("shop");
    assert_created(open_store(writer, OPTIONS(.writable = true)));
    for (size_t i = 0; i < 2000; i++)
        rules[i] = *RULE("orders", 1);
    assert_ok(sen_rules_replace(writer, SEN_KIND_FLOW, rules, 2000, nullptr, &error));
    poll_engine_until(count_active_rules(engine) == 2000);
    sen_engine_free(writer);
}

static bool is_cluster_up(int node_port)
{
    poll_engine_for_ms(100);
    run_shell_command("redis-cli -p %d CLUSTER INFO", node_port);
    return file_contains("output", "cluster_state:ok");
}

static void test_cluster_redirection_is_followed(void **)
{
    static const char command[] = SERVER_COMMAND "--port %d --cluster-enabled yes --cluster-port %d"
                                                 " --cluster-config-file %d.conf";
    kill_process(&server);
    server = start_test_server(port, command, port, reserve_port(), port);
    int owner_port = reserve_port();
    int bus_port = reserve_port();
    second_server = start_test_server(owner_port, command, owner_port, bus_port, owner_port);

    run_shell_command("redis-cli -p %d CLUSTER ADDSLOTSRANGE 0 16383", owner_port);
    run_shell_command("redis-cli -p %d CLUSTER MEET 127.0.0.1 %d %d", port, owner_port, bus_port);
    poll_engine_until(is_cluster_up(owner_port) && is_cluster_up(port));
    assert_round_trip();
}

#define REDIS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_server, tear_down_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ANY_STORE_TESTS(REDIS_TEST),
        REDIS_TEST(test_invalid_values_leave_the_last_valid_rules),
        REDIS_TEST(test_published_document_is_active_until_the_key_changes),
        REDIS_TEST(test_edit_is_not_reverted_by_old_messages_or_seen_in_another_database),
        REDIS_TEST(test_key_is_read_again_after_a_reconnection),
        REDIS_TEST(test_start_with_the_server_down_uses_the_snapshot),
        REDIS_TEST(test_stalled_server_blocks_neither_the_loop_nor_removal),
        REDIS_TEST(test_single_kind_is_a_json_array_under_a_custom_key_and_channel),
        REDIS_TEST(test_login_and_database_are_used_and_secrets_stay_out_of_messages),
        REDIS_TEST(test_unix_socket_works),
        REDIS_TEST(test_tls_verifies_the_ca_and_the_host_name),
        REDIS_TEST(test_cluster_redirection_is_followed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
