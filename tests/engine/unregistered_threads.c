/* A thread that cannot register, as when all thread records are in use, is still limited. */
#include "fixture.h"

#include <errno.h>
#include <pthread.h>

/* Replaces pthread_setspecific in the library, so that every thread registration fails. */
int fail_setspecific(pthread_key_t key, const void *value) __asm__("__wrap_pthread_setspecific");

int fail_setspecific(pthread_key_t, const void *)
{
    return ENOMEM;
}

static void test_each_limit_is_exact_across_a_reload(void **state)
{
    static const char *const rules[] = {
        "flow: [{resource: db, count: 3000}]",
        "flow: [{resource: db, count: 3000, limitApp: other, statIntervalMs: 60000}]",
        "param: [{resource: db, paramIdx: 0, count: 3000}]",
        "system: [{qps: 3000}]",
    };
    const sen_call_t *call = CALL(.origin = "web", .inbound = true, VALUE("ann"));
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", rules[i]);
        assert_int_equal(fixture_count_passes(f, "db", call, 1000), 1000);
        fixture_load(f, "%s", rules[i]);
        assert_int_equal(fixture_count_passes(f, "db", call, 2500), 2000);

        const sen_engine_stats_t totals = fixture_get_engine_stats(f);
        assert_int_equal(totals.lanes, 0);
        assert_int_equal(totals.inbound.completions, 3000);
        assert_int_equal(totals.inbound.blocks, 500);
    }
}

static void test_a_breaker_counts_every_exit(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [{resource: db, grade: errorRatio, count: 0.5, timeWindow: 1}]");
    fixture_count_passes(f, "db", nullptr, 100);
    for (int i = 0; i < 110; i++)
        assert_int_equal(fixture_call_with_failure(f, "db", nullptr),
                         i <= 100 ? SEN_PASS : SEN_BLOCK_DEGRADE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_each_limit_is_exact_across_a_reload),
        FIXTURE_TEST(test_a_breaker_counts_every_exit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
