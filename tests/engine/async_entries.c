/* sen_entry_async and sen_entry_named_async without a backend, where each returns its verdict. */
#include "fixture.h"

#include <sentinel/cluster.h>

static void fail_if_called(void *, sen_verdict_t verdict)
{
    fail_msg("`done` was called, with the verdict %s", sen_verdict_name(verdict));
}

static void test_named_call_is_decided_immediately(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 2}]");
    for (int i = 0; i < 3; i++) {
        sen_entry_t entry;
        sen_verdict_t verdict;
        assert_true(sen_entry_named_async(f->engine, "dbx", 2, nullptr, &entry, &verdict,
                                          fail_if_called, nullptr));
        assert_int_equal(verdict, i < 2 ? SEN_PASS : SEN_BLOCK_FLOW);
        sen_exit(&entry, SEN_SUCCESS);
    }
    assert_int_equal(fixture_get_stats(f, "db").completions, 2);
}

static void test_null_resource_is_blocked(void **)
{
    sen_entry_t entry;
    sen_verdict_t verdict;
    assert_true(sen_entry_async(nullptr, nullptr, &entry, &verdict, fail_if_called, nullptr));
    assert_int_equal(verdict, SEN_BLOCK_SYSTEM);
    assert_int_equal(entry.retry_after_ms, SEN_RETRY_NEVER);
    sen_exit(&entry, SEN_SUCCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_named_call_is_decided_immediately),
        cmocka_unit_test(test_null_resource_is_blocked),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
