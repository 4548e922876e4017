/* Connecting to the servers: URLs, logins, TLS, Redis Sentinel and Redis Cluster. */
#include "redis_fixture.h"

#include "io/redis/connection.h"

#include <limits.h>

#define PER_VALUE PARAM("count: 3, durationInSec: 3600")

/* The minimum permissions that docs/redis.md lists. */
#define ACL                                                                                        \
    "on '>p@ss' '~sentinel:*' +eval +evalsha +time +get +set +setrange +zadd +zrem "               \
    "+zrangebyscore +zcard +zrank +pttl +pexpire"

static int attach_backend(const char *url)
{
    return sen_cluster_use_redis_with(engine, url, &deployment.options, &error);
}

static void assert_counts_in_redis(void)
{
    sen_engine_t *members[2];

    add_members(members, 2, HOURLY(5));
    assert_int_equal(count_passes(members[0], nullptr, 4) + count_passes(members[1], nullptr, 4),
                     5);
    assert_int_equal(get_cluster_status(members[0]).fallbacks, 0);
    assert_int_equal(count_inheritable_sockets(), 0);
}

static void test_invalid_urls_and_options_are_rejected_without_secrets(void **)
{
    static const char *const cases[][2] = {
        { "http://127.0.0.1", "must start with" },
        { "http+cluster://127.0.0.1", "must start with" },
        { "redis+sentinel://:secret@127.0.0.1:1", "primary's name" },
        { "redis+sentinel://127.0.0.1:1,/main", "host is missing" },
        { "redis+sentinel://127.0.0.1:1/main/x", "database" },
        { "redis+sentinel://127.0.0.1:1/main?sentinel_pass=secret", "option" },
        { "redis+cluster://127.0.0.1:1,127.0.0.1:70000", "port" },
        { "redis+cluster://127.0.0.1:1/2", "only database 0" },
        { "redis+cluster://", "host is missing" },
        { "redis+cluster://,,,,,,,,,,,,,,,,,", "host is missing" },
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_fails(attach_backend(cases[i][0]), SEN_ERROR_INVALID, cases[i][1]);
        assert_null(strstr(error.message, "secret"));
    }
    assert_fails(attach_backend(nullptr), SEN_ERROR_INVALID, "must start with");
    deployment.options.prefix = "{a}";
    assert_fails(attach_backend("redis://127.0.0.1:1"), SEN_ERROR_INVALID, "no braces");
}

static void test_an_engine_has_one_backend(void **)
{
    start_server(0, "");
    assert_ok(attach_backend(deployment.url));
    assert_fails(attach_backend(deployment.url), SEN_ERROR_CONFLICT, "already");
}

static void test_a_user_needs_the_password_and_only_the_documented_commands(void **)
{
    start_server(0, "");
    run_cli(0, "ACL SETUSER app " ACL);
    run_cli(0, "ACL SETUSER reader on '>p@ss' '~*' +get");
    run_cli(0, "ACL SETUSER default off");

    assert_fails(attach_backend(deployment.url), SEN_ERROR_IO, "NOAUTH");
    set_url("redis://app:wrong@127.0.0.1:%d", deployment.ports[0]);
    assert_fails(attach_backend(deployment.url), SEN_ERROR_IO, "rejected the user or password");
    set_url("redis://reader:p%%40ss@127.0.0.1:%d", deployment.ports[0]);
    assert_fails(attach_backend(deployment.url), SEN_ERROR_IO, "NOPERM");
    set_url("redis://app:p%%40ss@127.0.0.1:%d", deployment.ports[0]);
    assert_counts_in_redis();
}

static void test_tls_needs_a_trusted_certificate(void **)
{
    const int port = reserve_port();
    char arguments[256];

    create_certificate();
    snprintf(
        arguments, sizeof arguments,
        "--tls-port %d --tls-cert-file cert.pem --tls-key-file key.pem --tls-ca-cert-file cert.pem",
        port);
    start_server(0, arguments);
    run_cli(0, "PING");
    set_url("rediss://127.0.0.1:%d", port);
    assert_fails(attach_backend(deployment.url), SEN_ERROR_IO, "TLS");
    set_url("rediss://127.0.0.1:%d/3?cacert=cert.pem&cert=cert.pem&key=key.pem&sni=localhost",
            port);
    assert_counts_in_redis();
    assert_true(cli_output_contains("db3:keys=2", 0, "INFO keyspace"));
}

static void test_a_unix_socket_is_supported(void **)
{
    char directory[PATH_MAX];

    start_server(0, "--unixsocket redis.sock");
    run_cli(0, "PING");
    set_url("unix://%.200s/redis.sock", getcwd(directory, sizeof directory));
    assert_counts_in_redis();
}

static void test_a_reply_with_too_many_nested_values_is_rejected(void **)
{
    static const char rows[] = "local row, all = {}, {} for i = 1, 999 do row[i] = 1 end "
                               "for i = 1, tonumber(ARGV[1]) do all[i] = row end return all";
    struct sen_redis_topology topology;

    start_server(0, "");
    assert_ok(sen_redis_parse_url(&topology, deployment.url, false, &error));
    struct sen_redis_connection *connection =
        sen_redis_open_connection(&topology.server, "", 60000, &error);
    for (int count = 999; count <= 1001; count++) {
        sen_redis_queue_command(connection, "EVAL %s 0 %d", rows, count);
        redisReply *reply = sen_redis_await_reply(connection, &error);
        assert_int_equal(reply ? reply->elements : 0, count <= 1000 ? count : 0);
        freeReplyObject(reply);
    }
    assert_non_null(strstr(error.message, "a reply has more than 1000000 values"));
    sen_redis_close_connection(connection);
    sen_redis_topology_clear(&topology);
}

static void test_a_quota_follows_a_sentinel_failover(void **)
{
    sen_engine_t *members[2];

    start_sentinel("requirepass watch");
    assert_fails(attach_backend(deployment.url), SEN_ERROR_IO, "NOAUTH");
    snprintf(deployment.url + strlen(deployment.url), 40, "?sentinel_password=watch");
    add_members(members, 2, HOURLY(50));
    assert_int_equal(count_round_robin_passes(members, 2, 10), 20);
    wait_until(cli_output_contains(":flow:", 1, "KEYS '*'"));

    wait_until(cli_output_contains("OK", 2, "--no-auth-warning -a watch SENTINEL FAILOVER main"));
    for (int i = 0; i < 2; i++)
        wait_until(strstr(get_cluster_status(members[i]).last_error, "no longer the primary") &&
                   !get_cluster_status(members[i]).degraded);
    kill_process(&deployment.servers[0]);
    assert_int_equal(count_round_robin_passes(members, 2, 50), 30);
    assert_int_equal(get_cluster_status(members[0]).fallbacks, 0);
}

static unsigned count_passes_over_values(sen_engine_t *member, unsigned call_count)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < 60; i++) {
        char value[16];
        int length = snprintf(value, sizeof value, i % 2 ? "{%u}x" : "{}%u", i);
        passed += count_passes(member, WITH_VALUE(value, (size_t)length), call_count);
    }
    return passed;
}

/* Migrates the hash slot of the value "{move}" to the next server, with calls at each step. */
static void assert_counts_while_a_slot_moves(sen_engine_t *member)
{
    const long slot = strtol(run_cli(0, "CLUSTER KEYSLOT {move}"), nullptr, 10);
    const int from = (int)(slot * 3 / 16384);
    const int to = (from + 1) % 3;
    const sen_call_t *call = WITH_VALUE("{move}", 6);
    char ids[2][41];

    snprintf(ids[0], sizeof ids[0], "%.40s", run_cli(from, "CLUSTER MYID"));
    snprintf(ids[1], sizeof ids[1], "%.40s", run_cli(to, "CLUSTER MYID"));
    assert_true(cli_output_contains("OK", to, "CLUSTER SETSLOT %ld IMPORTING %s", slot, ids[0]));
    assert_true(cli_output_contains("OK", from, "CLUSTER SETSLOT %ld MIGRATING %s", slot, ids[1]));
    assert_int_equal(count_passes(member, call, 2), 2);
    assert_true(cli_output_contains("OK", to, "CLUSTER SETSLOT %ld NODE %s", slot, ids[1]));
    assert_true(cli_output_contains("OK", from, "CLUSTER SETSLOT %ld NODE %s", slot, ids[1]));
    assert_int_equal(count_passes(member, call, 2), 1);
    assert_true(cli_output_contains("{move}", to, "KEYS '*move*'"));
}

static void test_a_cluster_distributes_counters_and_isolates_a_failed_node(void **)
{
    start_cluster(false);
    for (int i = 0; i < 3; i++)
        run_cli(i, "ACL SETUSER app " ACL " +asking '+cluster|slots'");
    set_url("redis+cluster://app:p%%40ss@127.0.0.1:%d,127.0.0.1:%d", reserve_port(),
            deployment.ports[1]);
    sen_engine_t *member = add_member(PER_VALUE);
    wait_until(!get_cluster_status(member).degraded);
    assert_int_equal(count_passes_over_values(member, 1), 60);
    for (int i = 0; i < 3; i++) {
        assert_true(cli_output_contains(":param:", i, "KEYS '*'"));
        assert_false(cli_output_contains("MOVED", i, "INFO errorstats"));
    }

    /* The redis:// URL of one node also works. */
    set_url("redis://127.0.0.1:%d", deployment.ports[2]);
    sen_engine_t *other = add_member(PER_VALUE);
    assert_int_equal(count_passes_over_values(other, 1), 60);
    assert_counts_while_a_slot_moves(member);
    assert_int_equal(get_cluster_status(member).fallbacks + get_cluster_status(other).fallbacks, 0);

    kill_process(&deployment.servers[1]);
    assert_in_range(count_passes_over_values(other, 1), 30, 60);
    assert_true(get_cluster_status(other).degraded);
    assert_in_range(get_cluster_status(other).fallbacks, 5, 35);
    assert_int_equal(count_passes_over_values(other, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_invalid_urls_and_options_are_rejected_without_secrets),
        REDIS_TEST(test_an_engine_has_one_backend),
        REDIS_TEST(test_a_user_needs_the_password_and_only_the_documented_commands),
        REDIS_TEST(test_tls_needs_a_trusted_certificate),
        REDIS_TEST(test_a_unix_socket_is_supported),
        REDIS_TEST(test_a_reply_with_too_many_nested_values_is_rejected),
        REDIS_TEST(test_a_quota_follows_a_sentinel_failover),
        REDIS_TEST(test_a_cluster_distributes_counters_and_isolates_a_failed_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
