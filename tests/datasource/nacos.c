/*
 * The Nacos source, against a fake server that imitates 2.x, 3.0, and the v3 API alone. If
 * NACOS_SERVER is set (host:port, with NACOS_PASSWORD for the user nacos), the tests that need no
 * control over the server run against that server instead.
 */
#include "any_store.h"
#include "server.h"

#include <sentinel/nacos.h>

#include <limits.h>
#include <time.h>

static char fake_server_path[PATH_MAX];
static const char *version_arguments = "";
static const char *real_server;
static pid_t server;
static int port;
static char servers[200];
static char group[64];
static sen_nacos_config_t config;

#define set_servers(...) snprintf(servers, sizeof servers, __VA_ARGS__)

static void start_fake_server(const char *arguments)
{
    kill_process(&server);
    server = start_test_server(port, "python3 '%s' %d --password 'a&secret' %s %s",
                               fake_server_path, port, version_arguments, arguments);
}

static int set_up_server(void **state)
{
    static int count;
    int status = set_up(state);

    port = reserve_port();
    snprintf(group, sizeof group, "TEST_%lld_%d", (long long)time(nullptr), count++);
    config = (sen_nacos_config_t){ .servers = real_server ? real_server : servers,
                                   .group = group,
                                   .username = "nacos",
                                   .password = real_server ? getenv("NACOS_PASSWORD") : "a&secret",
                                   .timeout_ms = 20000,
                                   .poll_ms = 50 };
    set_servers("127.0.0.1:%d", port);
    if (!real_server)
        start_fake_server("");
    return status;
}

static int tear_down_server(void **state)
{
    kill_process(&server);
    return tear_down(state);
}

sen_source_t *open_store(sen_engine_t *target, const sen_source_options_t *options)
{
    return sen_rules_watch_nacos(target, &config, options, &error);
}

/* Publishes with curl, through whichever API the server has. A NULL `content` deletes. */
static void publish_document(const char *data_id, const char *type, const char *content)
{
    const char *namespace_id = config.namespace_id ? config.namespace_id : "";

    write_text_file("content", content ? content : "");
    write_text_file("publish.sh",
                    "url=http://$1/nacos password=$2 method=$3 names=$4\n"
                    "for api in v3/auth/user,v3/admin/cs/config v1/auth/users,v1/cs/configs; do\n"
                    "  token=$(curl -s --noproxy '*' -d username=nacos --data-urlencode \\\n"
                    "    \"password=$password\" $url/${api%,*}/login |\n"
                    "    sed -n 's/.*\"accessToken\": *\"\\([^\"]*\\).*/\\1/p')\n"
                    "  curl -sf --noproxy '*' -H \"Authorization: Bearer $token\" -X $method \\\n"
                    "    --data-urlencode content@content \"$url/${api#*,}?$names\" && exit\n"
                    "done; exit 1\n");
    run_shell_command(
        "sh publish.sh %s '%s' %s 'dataId=%s&group=%s&groupName=%s&tenant=%s&namespaceId=%s"
        "&type=%s'",
        config.servers, config.password, content ? "POST" : "DELETE", data_id,
        config.group ? config.group : "SENTINEL_GROUP",
        config.group ? config.group : "SENTINEL_GROUP", namespace_id, namespace_id, type);
}

#define FLOW(count) "[{\"resource\": \"orders\", \"count\": " #count "}]"
#define publish_flow(content) publish_document("shop-flow-rules", "json", content)

static void test_each_kind_has_its_own_document_and_errors(void **)
{
    sen_source_t *source = start_store();
    assert_true(is_source_ok(source));
    publish_flow(FLOW(1));
    poll_engine_until(get_threshold("orders") == 1);

    publish_flow(FLOW(-1));
    poll_engine_until(is_failing_with(source, "count"));
    publish_document("shop-degrade-rules", "yaml", "- {resource: pay, count: 30, timeWindow: 5}\n");
    poll_engine_until(get_threshold("pay") == 30);
    assert_true(is_failing_with(source, "(flow)"));

    publish_flow(nullptr);
    poll_engine_until(is_failing_with(source, "missing"));
    assert_true(get_threshold("orders") == 1);
    publish_flow("[]");
    poll_engine_until(is_source_ok(source) && count_active_rules(engine) == 1);
    assert_int_equal(count_inheritable_sockets(), 0);
}

static void test_one_document_in_a_namespace_stays_yaml(void **)
{
    sen_engine_t *other_namespace_engine = create_logging_engine("shop");

    config.data_id = "limits:all";
    assert_created(open_store(other_namespace_engine, nullptr));
    config.namespace_id = "staging";
    start_store();
    publish_document("limits:all", "yaml",
                     "{flow: [{resource: orders, count: 1}], system: [{qps: 9}]}");
    poll_engine_until(count_active_rules(engine) == 2);

    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
    assert_int_equal(count_active_rules(other_namespace_engine), 0);
    sen_source_t *second_source = open_store(other_namespace_engine, nullptr);
    assert_created(second_source);
    poll_engine_until(count_active_rules(other_namespace_engine) == 3);
    sen_engine_free(other_namespace_engine);
}

static void test_wrong_password_or_path_is_reported_without_secrets(void **)
{
    char wrong_path[300];

    config.password = "wrong-secret";
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO,
                       "check the user and the password");
    assert_false(log_contains("secret"));

    snprintf(wrong_path, sizeof wrong_path, "%s/elsewhere", config.servers);
    config.servers = wrong_path;
    config.username = nullptr;
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "check the path");
}

static void test_unreachable_server_is_skipped(void **)
{
    char server_list[300];

    snprintf(server_list, sizeof server_list, "127.0.0.1:%d, http://%s/nacos/", reserve_port(),
             config.servers);
    config.servers = server_list;
    sen_source_t *source = start_store();
    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
    assert_int_equal(get_source_status(source).errors, 0);
}

/* A real server must be configured with a token lifetime under 6 s. */
static void test_token_is_renewed(void **)
{
    if (!real_server)
        start_fake_server("--token-ttl 1");
    start_store();
    poll_engine_for_ms(real_server ? 7000 : 1100);
    publish_flow(FLOW(1));
    poll_engine_until(get_threshold("orders") == 1);
    assert_ok(sen_rule_add(engine, RULE("search", 1), nullptr, nullptr, &error));
}

static void test_outage_keeps_the_rules_and_a_restart_uses_the_snapshot(void **)
{
    sen_source_options_t *options = OPTIONS(.snapshot_path = "snapshot.json", .no_thread = true);
    sen_engine_t *second_engine = create_logging_engine("shop");

    config.group = nullptr;
    sen_source_t *source = open_store(engine, options);
    assert_created(source);
    publish_flow(FLOW(1));
    poll_engine_until(get_threshold("orders") == 1);

    kill_process(&server);
    poll_engine_until(is_failing_with(source, "onnect"));
    assert_not_created(open_store(second_engine, nullptr), SEN_ERROR_IO, "onnect");
    assert_created(open_store(second_engine, options));
    assert_true(get_threshold("orders") == 1 && get_threshold_in(second_engine, "orders") == 1);
    sen_engine_free(second_engine);

    /* The restart invalidates the access token too. */
    start_fake_server("");
    publish_flow(FLOW(2));
    poll_engine_until(get_threshold("orders") == 2 && is_source_ok(source));
}

static void test_lagging_cache_reverts_no_acknowledged_write(void **)
{
    start_fake_server("--lag 0.3");
    sen_source_t *source = start_store();
    for (int i = 0; i < 3; i++)
        assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
    poll_engine_for_ms(500);
    assert_int_equal(count_active_rules(engine), 3);
    assert_int_equal(get_source_status(source).loads, 3);
    assert_int_equal(get_source_status(source).errors, 0);
}

static void test_server_without_cas_requires_unguarded_writes(void **)
{
    start_fake_server("--version 2.2.3");
    sen_source_t *source = start_store();
    assert_fails(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error),
                 SEN_ERROR_READ_ONLY, "2.2.3");
    sen_source_remove(source);
    config.unguarded_writes = true;
    start_store();
    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error));
}

static void test_oversized_edit_is_rejected(void **)
{
    static sen_rule_t rules[20000];

    start_store();
    for (size_t i = 0; i < 20000; i++)
        rules[i] = *RULE("orders", 1);
    for (size_t count = 8000; count <= 20000; count += 12000)
        assert_fails(sen_rules_replace(engine, SEN_KIND_FLOW, rules, count, nullptr, &error),
                     SEN_ERROR_LIMIT, count == 8000 ? "forms of 2 MB" : "the limit is");
    assert_int_equal(count_active_rules(engine), 0);
}

static void test_tls_verifies_the_ca_and_the_host_name(void **state)
{
    create_certificate();
    start_fake_server("--tls");
    set_servers("https://localhost:%d", port);
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "certificate");
    config.ca_file = "cert.pem";
    set_servers("https://127.0.0.1:%d", port);
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "127.0.0.1");
    set_servers("https://localhost:%d", port);
    test_forked_child_and_parent_both_keep_watching(state);
}

static void test_stalled_server_blocks_neither_the_loop_nor_removal(void **)
{
    assert_stalled_server_blocks_nothing(server, &config.timeout_ms);
}

static void test_invalid_configuration_is_rejected(void **)
{
    static const struct {
        sen_nacos_config_t config;
        const char *expected_message;
    } cases[] = {
        { { .servers = " , " }, "no server" },
        { { .servers = "http://nacos:secret@127.0.0.1" }, "no user, password" },
        { { .servers = "ftp://127.0.0.1" }, "http or https" },
        { { .servers = "127.0.0.1", .data_id = "a&group=b" }, "data id" },
        { { .servers = "127.0.0.1", .group = "" }, "group" },
        { { .servers = "127.0.0.1", .namespace_id = "my space" }, "namespace" },
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        config = cases[i].config;
        assert_not_created(open_store(engine, nullptr), SEN_ERROR_INVALID,
                           cases[i].expected_message);
        assert_null(strstr(error.message, "secret"));
    }
}

#define NACOS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_server, tear_down_server)

static void test_oversized_response_is_rejected(void **)
{
    start_fake_server("--version 3.0.3 --v3-only --padding 20000");
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "HTTP 200");
    start_fake_server("--version 3.0.3 --v3-only --padding 5000000");
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "over 16 MiB");
}

int main(void)
{
    const struct CMUnitTest protocol_tests[] = {
        ANY_STORE_TESTS(NACOS_TEST),
        NACOS_TEST(test_each_kind_has_its_own_document_and_errors),
        NACOS_TEST(test_one_document_in_a_namespace_stays_yaml),
        NACOS_TEST(test_wrong_password_or_path_is_reported_without_secrets),
        NACOS_TEST(test_unreachable_server_is_skipped),
        NACOS_TEST(test_token_is_renewed),
    };
    const struct CMUnitTest fault_tests[] = {
        NACOS_TEST(test_outage_keeps_the_rules_and_a_restart_uses_the_snapshot),
        NACOS_TEST(test_lagging_cache_reverts_no_acknowledged_write),
        NACOS_TEST(test_server_without_cas_requires_unguarded_writes),
        NACOS_TEST(test_tls_verifies_the_ca_and_the_host_name),
        NACOS_TEST(test_stalled_server_blocks_neither_the_loop_nor_removal),
        NACOS_TEST(test_oversized_edit_is_rejected),
        NACOS_TEST(test_oversized_response_is_rejected),
        TEST(test_invalid_configuration_is_rejected),
    };
    const struct CMUnitTest race_tests[] = { NACOS_TEST(test_concurrent_writers_lose_no_edit) };

    real_server = getenv("NACOS_SERVER");
    if (real_server)
        return cmocka_run_group_tests(protocol_tests, nullptr, nullptr);
    if (!realpath("tests/datasource/fake_nacos_server.py", fake_server_path))
        return 1;

    int failure_count = cmocka_run_group_tests(protocol_tests, nullptr, nullptr);
    failure_count += cmocka_run_group_tests(fault_tests, nullptr, nullptr);
    version_arguments = "--version 3.0.3";
    failure_count += cmocka_run_group_tests(race_tests, nullptr, nullptr);
    version_arguments = "--version 3.0.3 --v3-only";
    return failure_count + cmocka_run_group_tests(protocol_tests, nullptr, nullptr);
}
