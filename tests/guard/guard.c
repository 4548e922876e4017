/* The scoped guard and the call wrapper. This file is compiled both as C and as C++. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <sentinel/sentinel.h>

SEN_BEGIN_DECLS
#include <cmocka.h>
SEN_END_DECLS

static sen_engine_t *engine;
static sen_resource_t *open_resource;
static sen_resource_t *closed_resource;

static int set_up(void **)
{
    static const char rules[] = "flow: [{resource: closed, count: 0}]";

    engine = sen_engine_new(nullptr, nullptr);
    open_resource = sen_resource(engine, "open");
    closed_resource = sen_resource(engine, "closed");
    return sen_rules_load_text(engine, rules, strlen(rules), SEN_YAML, nullptr);
}

static int tear_down(void **)
{
    sen_engine_free(engine);
    return 0;
}

static sen_stats_t get_stats(const char *resource)
{
    sen_stats_t stats;

    assert_true(sen_stats_get(engine, resource, &stats));
    return stats;
}

static void assert_all_exited(uint64_t successes, uint64_t failures, uint64_t cancellations)
{
    sen_stats_t stats = get_stats("open");

    assert_int_equal(stats.in_flight, 0);
    assert_int_equal(stats.passes, successes + failures + cancellations);
    assert_int_equal(stats.completions, successes + failures);
    assert_int_equal(stats.errors, failures);
}

enum scope_exit { FALL_THROUGH, CONTINUE, BREAK, GOTO, RETURN };

static void leave_scope(int scope_exit)
{
    for (int once = 0; once < 1; once++) {
        SEN_GUARD(guard, open_resource, nullptr);

        assert_int_equal(guard.verdict, SEN_PASS);
        assert_int_equal(get_stats("open").in_flight, 1);
        if (scope_exit == CONTINUE)
            continue;
        if (scope_exit == BREAK)
            break;
        if (scope_exit == GOTO)
            goto out;
        if (scope_exit == RETURN)
            return;
    }
out:
    assert_int_equal(get_stats("open").in_flight, 0);
}

static void test_guard_exits_however_its_scope_ends(void **)
{
    for (int scope_exit = FALL_THROUGH; scope_exit <= RETURN; scope_exit++)
        leave_scope(scope_exit);
    assert_all_exited(5, 0, 0);
}

static void test_guard_reports_the_outcome_that_was_set(void **)
{
    {
        SEN_GUARD(failed, open_resource, nullptr);
        SEN_GUARD_NAMED(cancelled, engine, "open-suffix", 4, nullptr);

        failed.outcome = SEN_FAILURE;
        cancelled.outcome = SEN_CANCELLED;
    }
    assert_all_exited(0, 1, 1);
}

static void test_guard_that_exited_early_does_not_exit_again(void **)
{
    {
        SEN_GUARD(guard, open_resource, nullptr);

        sen_exit(&guard.entry, SEN_FAILURE);
    }
    assert_all_exited(0, 1, 0);
}

static void test_blocked_guard_does_not_exit(void **)
{
    {
        SEN_GUARD(guard, closed_resource, nullptr);

        assert_int_equal(guard.verdict, SEN_BLOCK_FLOW);
        assert_true(guard.entry.retry_after_ms > 0);
    }
    assert_int_equal(get_stats("closed").blocks, 1);
    assert_int_equal(get_stats("closed").completions, 0);
    assert_int_equal(get_stats("closed").in_flight, 0);
}

enum { BAD_REQUEST = 4, SERVER_ERROR = 5, ABANDONED = 6, BLOCKED = 100, FELL_BACK = 200 };

struct job {
    int result;
    int run_count;
    int fallback_result;
};

static int run_job(void *user, const sen_entry_t *entry)
{
    struct job *job = (struct job *)user;

    assert_int_equal(entry->retry_after_ms, 0);
    assert_int_equal(get_stats("open").in_flight, 1);
    job->run_count++;
    return job->result;
}

static int handle_block(void *, sen_verdict_t verdict, const sen_entry_t *entry)
{
    assert_int_equal(verdict, SEN_BLOCK_FLOW);
    assert_true(entry->retry_after_ms > 0);
    return BLOCKED;
}

static int handle_fallback(void *user, int result)
{
    assert_int_equal(get_stats("open").in_flight, 0);
    ((struct job *)user)->fallback_result = result;
    return FELL_BACK;
}

static sen_outcome_t classify_result(void *, int result)
{
    if (result == ABANDONED)
        return SEN_CANCELLED;
    return result == SERVER_ERROR ? SEN_FAILURE : SEN_SUCCESS;
}

static void test_wrapper_falls_back_after_a_failure_only(void **)
{
    struct job job = { 0, 0, 0 };
    sen_handlers_t handlers = { run_job, handle_block, handle_fallback, nullptr, &job };

    assert_int_equal(sen_guard_call(open_resource, nullptr, &handlers), 0);
    job.result = SERVER_ERROR;
    assert_int_equal(sen_guard_call(open_resource, nullptr, &handlers), FELL_BACK);
    assert_int_equal(job.fallback_result, SERVER_ERROR);
    handlers.fallback = nullptr;
    assert_int_equal(sen_guard_call(open_resource, nullptr, &handlers), SERVER_ERROR);
    assert_all_exited(1, 2, 0);
}

static void test_wrapper_passes_a_block_to_on_block_or_else_to_the_fallback(void **)
{
    struct job job = { 0, 0, 0 };
    sen_handlers_t handlers = { run_job, handle_block, handle_fallback, nullptr, &job };

    assert_int_equal(sen_guard_call(closed_resource, nullptr, &handlers), BLOCKED);
    handlers.on_block = nullptr;
    assert_int_equal(sen_guard_call(closed_resource, nullptr, &handlers), FELL_BACK);
    assert_int_equal(job.fallback_result, SEN_REFUSED);
    handlers.fallback = nullptr;
    assert_int_equal(sen_guard_call(closed_resource, nullptr, &handlers), SEN_REFUSED);
    assert_int_equal(job.run_count, 0);
}

static void test_wrapper_uses_classify_to_choose_the_outcome(void **)
{
    struct job job = { BAD_REQUEST, 0, 0 };
    const sen_handlers_t handlers = { run_job, handle_block, handle_fallback, classify_result,
                                      &job };

    assert_int_equal(sen_guard_call(open_resource, nullptr, &handlers), BAD_REQUEST);
    job.result = ABANDONED;
    assert_int_equal(sen_guard_call(open_resource, nullptr, &handlers), ABANDONED);
    job.result = SERVER_ERROR;
    assert_int_equal(sen_guard_call(open_resource, nullptr, &handlers), FELL_BACK);
    assert_all_exited(1, 1, 1);
}

#ifdef __cplusplus
struct calls_while_unwinding {
    ~calls_while_unwinding()
    {
        SEN_GUARD(guard, open_resource, nullptr);
    }
};

static void test_exception_fails_only_the_calls_whose_scope_it_unwinds(void **)
{
    sen_handlers_t handlers{};
    int caught = 0;

    handlers.work = [](void *, const sen_entry_t *) -> int { throw 7; };
    try
    {
        SEN_GUARD(guard, open_resource, nullptr);
        calls_while_unwinding calls_in_destructor;

        sen_guard_call(open_resource, nullptr, &handlers);
    }
    catch(int thrown)
    {
        caught = thrown;
    }
    assert_int_equal(caught, 7);
    assert_all_exited(1, 2, 0);
}
#else
static void test_guard_accepts_a_compound_literal(void **)
{
    {
        SEN_GUARD(guard, open_resource, &(sen_call_t){ .origin = "web", .count = 3 });
    }
    assert_all_exited(3, 0, 0);
}
#endif

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_guard_exits_however_its_scope_ends),
        TEST(test_guard_reports_the_outcome_that_was_set),
        TEST(test_guard_that_exited_early_does_not_exit_again),
        TEST(test_blocked_guard_does_not_exit),
        TEST(test_wrapper_falls_back_after_a_failure_only),
        TEST(test_wrapper_passes_a_block_to_on_block_or_else_to_the_fallback),
        TEST(test_wrapper_uses_classify_to_choose_the_outcome),
#ifdef __cplusplus
        TEST(test_exception_fails_only_the_calls_whose_scope_it_unwinds),
#else
        TEST(test_guard_accepts_a_compound_literal),
#endif
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
