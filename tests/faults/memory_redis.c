/* Failing each allocation of a Redis backend, including those on its task's thread. */
#include "../cluster/redis_fixture.h"
#include "allocator.h"

#define LIMIT 3

/* Most failures cause a retry delay, so only every STEP-th allocation fails. */
#define STEP 11

static char prefix[32];

/* Returns an engine, and selects a new prefix so that it is the only member. */
static sen_engine_t *create_isolated_member(const char *rules)
{
    static unsigned next_prefix;
    sen_engine_t *member = create_logging_engine("shop");

    load_rules(member, rules);
    snprintf(prefix, sizeof prefix, "%u:", next_prefix++);
    deployment.options.prefix = prefix;
    deployment.options.assumed_members = 1;
    return member;
}

/* Attaches once first, because OpenSSL does not retry its initialization after a failure. */
static void start_deployment(void)
{
    start_server(0, "");
    free_member(add_member(HOURLY(3)));
    set_other_threads_fallible(true);
}

static void test_the_limit_is_enforced_whether_or_not_attaching_fails(void **)
{
    start_deployment();
    FOR_SOME_FAILURES (STEP) {
        sen_engine_t *member = create_isolated_member(HOURLY(3));

        start_failing();
        const int status =
            sen_cluster_use_redis_with(member, deployment.url, &deployment.options, &error);
        stop_failing();
        if (status == 0)
            wait_until(!get_cluster_status(member).degraded);
        const unsigned passed = count_passes(member, nullptr, 8);
        sen_engine_free(member);
        assert_despite_failure(status == 0 || error.code == SEN_ERROR_MEMORY);
        assert_despite_failure(passed == LIMIT);
    }
}

static void call_while_failing(const char *rules, const sen_call_t *call)
{
    start_deployment();
    FOR_SOME_FAILURES (STEP) {
        sen_engine_t *member = create_isolated_member(rules);
        assert_ok(sen_cluster_use_redis_with(member, deployment.url, &deployment.options, &error));
        assert_non_null(sen_resource(member, "api"));

        start_failing();
        unsigned passed = count_passes(member, call, 2 * LIMIT);
        stop_failing();
        wait_until(!get_cluster_status(member).degraded);
        passed += count_passes(member, call, 2 * LIMIT);
        const bool used_fallback = get_cluster_status(member).fallbacks > 0;
        sen_engine_free(member);

        /* As in any outage, Redis and the fallback may each pass the limit once. */
        assert_despite_failure(passed <= (used_fallback ? 2 * LIMIT : LIMIT));
        assert_despite_failure(passed == LIMIT || has_allocation_failed());
    }
}

static void test_a_limit_is_enforced_and_the_backend_recovers(void **)
{
    call_while_failing(HOURLY(3), nullptr);
}

static void test_a_new_values_limit_is_enforced_and_the_backend_recovers(void **)
{
    call_while_failing(PARAM("count: 3, durationInSec: 3600"), WITH_VALUE("ann", 3));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        REDIS_TEST(test_the_limit_is_enforced_whether_or_not_attaching_fails),
        REDIS_TEST(test_a_limit_is_enforced_and_the_backend_recovers),
        REDIS_TEST(test_a_new_values_limit_is_enforced_and_the_backend_recovers),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
