/* Each allocation of sentinel-rls fails in turn: during a start, a reload and a request. */
#include "../datasource/harness.h"
#include "../fuzz/grpc_client.h"
#include "allocator.h"
#include "rls/config/options.h"
#include "rls/service/endpoints.h"

#define LIMIT 2
#define RULES(limit)                                                                               \
    "domain: shop\n"                                                                               \
    "descriptors:\n"                                                                               \
    "- {key: user, detailed_metric: true, metadata: {tags: [1, a]},\n"                             \
    "   rate_limit: {name: users, unit: year, requests_per_unit: " #limit "}}\n"                   \
    "- {key: path, value: /a/*, descriptors: [{key: verb, rate_limit: {unlimited: true}}]}\n"

static struct rls_settings settings;
static struct rls_service service;

static bool open_service(void)
{
    service = (struct rls_service){ .is_healthy = true };
    return sen_rls_service_open(&service, engine, &settings, &error) == 0;
}

/* Replaces the engine too, so that each iteration makes the same allocations. */
static void close_service(void)
{
    sen_rls_service_close(&service);
    sen_engine_free(engine);
    engine = create_logging_engine("shop");
}

static int set_up_rules(void **state)
{
    const int status = set_up(state);

    write_text_file("rules.yaml", RULES(2));
    assert_ok(
        sen_rls_parse_options(&settings, (char *[]){ "--rules", "rules.yaml", nullptr }, &error));
    settings.max_keys = 4096;
    settings.dynamic_metadata = settings.response_headers = true;
    return status;
}

static int tear_down_rules(void **state)
{
    sen_arena_free(&settings.strings);
    return tear_down(state);
}

/* Returns four hexadecimal digits that no earlier call has returned. */
static const char *generate_user(void)
{
    static unsigned counter;
    static char user[5];

    snprintf(user, sizeof user, "%04x", counter++ % 0x10000);
    return user;
}

static bool post_request(const char *user)
{
    char body[128];

    snprintf(body, sizeof body,
             "{\"domain\":\"shop\",\"descriptors\":[{\"entries\":[{\"key\":\"user\","
             "\"value\":\"%s\"}]}]}",
             user);
    const struct rls_http_response response =
        sen_rls_endpoints[0].handle_request(&service, rls_make_bytes(body));
    const bool passed = response.body && response.status == 200;
    assert_despite_failure(!passed || strstr(response.body, "\"currentLimit\""));
    /* In dynamic metadata, null stands only for a string that is not UTF-8. */
    assert_despite_failure(!passed || !strstr(response.body, "null"));
    free(response.body);
    return passed;
}

static unsigned count_passed_posts(const char *user)
{
    unsigned passed = 0;
    for (int i = 0; i < 3 * LIMIT; i++)
        passed += post_request(user);
    return passed;
}

static void test_a_start_loads_all_or_nothing(void **)
{
    FOR_EACH_FAILURE {
        start_failing();
        const bool opened = open_service();
        stop_failing();
        assert_despite_failure(opened ? count_passed_posts(generate_user()) == LIMIT
                                      : has_allocation_failed());
        close_service();
    }
}

/* A change is loaded once the file is the same in two consecutive polls. */
static void poll_rule_files(void)
{
    for (int i = 0; i < 3; i++)
        sen_rls_reload_rules(&service);
}

static void replace_rule_file(const char *rules)
{
    write_text_file("rules.tmp", rules);
    assert_int_equal(rename("rules.tmp", "rules.yaml"), 0);
}

static void test_a_failed_reload_keeps_the_old_rules_and_is_retried(void **)
{
    FOR_SOME_FAILURES (3) {
        replace_rule_file(RULES(2));
        assert_true(open_service());
        replace_rule_file(RULES(3));
        start_failing();
        poll_rule_files();
        stop_failing();
        const unsigned passed = count_passed_posts(generate_user());
        assert_despite_failure(passed == 2 || passed == 3);
        poll_rule_files();
        assert_despite_failure(count_passed_posts(generate_user()) == 3);
        close_service();
    }
}

static void test_posts_never_exceed_the_limit(void **)
{
    FOR_EACH_FAILURE {
        const char *user = generate_user();
        assert_true(open_service());
        start_failing();
        unsigned passed = post_request(user);
        stop_failing();
        passed += count_passed_posts(user);
        assert_despite_failure(has_allocation_failed() ? passed <= LIMIT : passed == LIMIT);
        close_service();
    }
}

static bool send_grpc_call(struct rls_worker *worker, const char *user)
{
    static struct grpc_client client;
    uint8_t steps[] = "\0\1\0\2\33\0\0\0\0\26\n\4shop\22\16\n\14\n\4user\22\4....";

    memcpy(steps + sizeof steps - 5, user, 4);
    encode_steps(&client, steps, sizeof steps - 1);
    assert_despite_failure(exchange_frames(worker, &client));
    /* The response's first field is overall_code, and its second a status. */
    return memmem(client.bytes, client.size, "\10\1\22", 3) &&
           !memmem(client.bytes, client.size, "\10\2\22", 3);
}

static void test_calls_never_exceed_the_limit_and_leak_nothing(void **)
{
    set_other_threads_fallible(true);
    FOR_EACH_FAILURE {
        const char *user = generate_user();
        assert_true(open_service());
        struct rls_worker *worker = sen_rls_worker_start(&service, &error);
        assert_created(worker);

        start_failing();
        unsigned passed = send_grpc_call(worker, user);
        stop_failing();
        for (int i = 0; i <= LIMIT; i++)
            passed += send_grpc_call(worker, user);
        assert_despite_failure(has_allocation_failed() ? passed <= LIMIT : passed == LIMIT);
        assert_despite_failure(send_grpc_call(worker, generate_user()));
        sen_rls_wake_worker(worker, true);
        sen_rls_worker_join(worker);
        close_service();
    }
}

#define RLS_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_rules, tear_down_rules)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RLS_TEST(test_a_start_loads_all_or_nothing),
        RLS_TEST(test_a_failed_reload_keeps_the_old_rules_and_is_retried),
        RLS_TEST(test_posts_never_exceed_the_limit),
        RLS_TEST(test_calls_never_exceed_the_limit_and_leak_nothing),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
