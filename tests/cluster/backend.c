/* The engine's side of the backend interface, against a fake backend with preset results. */
#include "../engine/fixture.h"
#include "rule_text.h"
#include "support/thread_group.h"
#include "support/wait.h"

#include <sentinel/backend.h>

#define RECEIPT 42
#define LONG_TIMEOUT_MS 600000

static struct fake_backend {
    sen_token_result_t peek_result, take_result; /* the results of `decide` */
    sen_token_answer_t answer;
    bool grants_immediately;
    uint64_t ask_count, refund_count, release_count, reported_count;
    const sen_token_request_t *request;
    sen_token_done_t *done;
    void *_Atomic user;
    sen_verdict_t verdict;
    int verdict_count;
    uint64_t decide_counts[SEN_TOKEN_REPORT + 1]; /* by mode */
    int64_t last_flow_id;
    struct fixture *competing_fixture; /* if set, another thread calls it during the next take */
} fake;

static uint64_t make_competing_call(void *f, size_t)
{
    return fixture_call(f, "api", nullptr);
}

static sen_token_result_t decide_request(void *, const sen_token_request_t *request,
                                         sen_token_answer_t *answer)
{
    struct fixture *competing_fixture = fake.competing_fixture;
    if (competing_fixture && request->mode == SEN_TOKEN_TAKE) {
        fake.competing_fixture = nullptr;
        run_thread_group(1, make_competing_call, competing_fixture);
    }
    *answer = fake.answer;
    fake.decide_counts[request->mode]++;
    fake.last_flow_id = request->counter.flow_id;
    fake.refund_count += request->mode == SEN_TOKEN_REFUND && request->receipt[0] == RECEIPT;
    fake.reported_count += request->mode == SEN_TOKEN_REPORT ? request->n : 0;
    return request->mode == SEN_TOKEN_PEEK ? fake.peek_result : fake.take_result;
}

static void send_answer(sen_token_result_t result)
{
    const sen_token_answer_t reply = { .receipt = { RECEIPT },
                                       .wait_ns = result == SEN_TOKEN_REFUSED ? 77 * MS : 0 };
    fake.done(atomic_exchange(&fake.user, nullptr), result, &reply);
}

static void ask_server(void *, const sen_token_request_t *request, sen_token_done_t *done,
                       void *user)
{
    fake.ask_count++;
    fake.request = request;
    fake.done = done;
    fake.user = user;
    if (fake.grants_immediately)
        send_answer(SEN_TOKEN_GRANTED);
}

static void release_unit(void *, uint64_t receipt)
{
    fake.release_count += receipt == RECEIPT;
}

static void get_status(void *, sen_cluster_status_t *status)
{
    status->backend = "fake";
}

/* Creates an engine with `rules` and the fake backend. `backend` supplies only the options. */
static struct fixture *attach_backend(void **state, const char *rules, sen_token_result_t result,
                                      sen_backend_t backend)
{
    struct fixture *f = fixture_recreate(state, &(sen_config_t){ .app = "my shop" });
    backend.decide = decide_request;
    backend.ask = ask_server;
    backend.release = release_unit;
    backend.status = get_status;
    fake =
        (struct fake_backend){ .peek_result = result, .take_result = result, .answer.members = 4 };
    fixture_load(f, "%s", rules);
    assert_int_equal(sen_cluster_use(f->engine, &backend, nullptr), 0);
    return f;
}

static struct fixture *attach_fake(void **state, const char *rules, sen_token_result_t result,
                                   uint32_t timeout_ms)
{
    return attach_backend(state, rules, result, (sen_backend_t){ .timeout_ms = timeout_ms });
}

static void record_verdict(void *, sen_verdict_t verdict)
{
    fake.verdict = verdict;
    fake.verdict_count++;
}

static bool enter_async(struct fixture *f, const sen_call_t *call, sen_entry_t *entry)
{
    return sen_entry_async(sen_resource(f->engine, "api"), call, entry, &fake.verdict,
                           record_verdict, nullptr);
}

static void test_without_a_backend_the_rule_is_local_and_degraded(void **state)
{
    struct fixture *f = *state;
    sen_cluster_status_t status;
    sen_cluster_status(f->engine, &status);
    assert_false(status.degraded);
    fixture_load(f, FLOW("count: 50"));
    fixture_set_time(f, 450);
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 50);
    fixture_set_time(f, 1050); /* a local rule has two buckets, and the first has expired */
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 50);
    sen_cluster_status(f->engine, &status);
    assert_true(status.degraded);
    assert_string_equal(status.backend, "none");
}

static void test_each_fallback_passes_its_configured_count(void **state)
{
    static const struct {
        const char *rules;
        uint64_t passes;
    } cases[] = {
        { FLOW("count: 100"), 25 },
        { FLOW("count: 102"), 26 },
        { FLOW("count: 100, clusterConfig: {fallbackCount: 7}"), 7 },
        { FLOW("count: 100, clusterConfig: {fallbackCount: 0}"), 0 },
        { FLOW("count: 100, clusterConfig: {fallbackToLocalWhenFail: true}"), 100 },
        { FLOW("count: 100, clusterConfig: {fallbackToLocalWhenFail: false}"), 200 },
        { FLOW("count: 100, clusterConfig: {thresholdType: 0}"), 100 },
        { FLOW("count: 100, controlBehavior: pacing, maxQueueingTimeMs: 999"), 25 },
        { FLOW("tokenBucket: {maxTokens: 40, fillInterval: 1s}"), 10 },
        { "param: [{resource: api, paramIdx: 0, count: 20, clusterMode: true}]", 5 },
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture *f = attach_fake(state, cases[i].rules, SEN_TOKEN_UNAVAILABLE, 0);
        sen_cluster_status_t status;
        assert_int_equal(fixture_count_passes(f, "api", CALL(VALUE("ann")), 200), cases[i].passes);
        assert_int_equal(fake.reported_count, cases[i].passes);
        sen_cluster_status(f->engine, &status);
        assert_int_equal(status.fallbacks, 200);
    }
}

static void test_an_outage_starts_from_the_last_known_remaining_permits(void **state)
{
    struct fixture *f =
        attach_fake(state, FLOW("count: 100, statIntervalMs: 60000"), SEN_TOKEN_UNAVAILABLE, 0);
    fake.answer = (sen_token_answer_t){ .members = 4, .remaining = 40, .reset_ns = MS };
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 10);
    fixture_advance_time(f, 60000);
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 5), 5);
    fake.answer.outage++;
    fake.answer.remaining = 8;
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 2);
}

static void test_a_share_counts_a_burst_for_the_backends_whole_window(void **state)
{
    struct fixture *f = attach_fake(state, FLOW("count: 100"), SEN_TOKEN_UNAVAILABLE, 0);
    fixture_set_time(f, 1450);
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 25);
    fixture_set_time(f, 2350);
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 0);
    fixture_set_time(f, 2450);
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 25);
}

static void test_calls_in_flight_count_against_the_share_in_an_outage(void **state)
{
    struct fixture *f =
        attach_fake(state, FLOW("grade: concurrency, count: 8"), SEN_TOKEN_GRANTED, 0);
    sen_entry_t held[3];
    fake.answer.receipt[0] = RECEIPT;
    for (size_t i = 0; i < LENGTH(held); i++)
        assert_int_equal(fixture_enter(f, "api", nullptr, &held[i]), SEN_PASS);
    fake.peek_result = fake.take_result = SEN_TOKEN_UNAVAILABLE;
    sen_exit(&held[0], SEN_SUCCESS);
    assert_int_equal(fixture_call(f, "api", nullptr), SEN_BLOCK_FLOW);
    sen_exit(&held[1], SEN_SUCCESS);
    assert_int_equal(fixture_call(f, "api", nullptr), SEN_PASS);
    assert_int_equal(fake.release_count, 2);
}

static uint64_t block_when_asked(void *, size_t)
{
    wait_until(fake.user);
    send_answer(SEN_TOKEN_REFUSED);
    return 0;
}

static void test_a_blocking_call_waits_for_the_answer(void **state)
{
    struct fixture *f = attach_fake(state, FLOW("count: 100"), SEN_TOKEN_ASK, LONG_TIMEOUT_MS);
    sen_entry_t entry;
    struct thread_group *server = start_thread_group(1, block_when_asked, nullptr);
    assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry), SEN_BLOCK_FLOW);
    join_thread_group(server);
    assert_int_equal(entry.retry_after_ms, 77);

    fake.grants_immediately = true;
    assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry), SEN_PASS);
    assert_int_equal(fake.ask_count, 2);
    assert_int_equal(fake.refund_count, 0);
    assert_int_equal(fixture_get_stats(f, "api").passes, 1);
    assert_int_equal(fixture_get_stats(f, "api").blocks, 1);
}

static void test_a_call_that_times_out_falls_back_and_a_late_grant_is_refunded(void **state)
{
    struct fixture *f = attach_fake(state, FLOW("count: 4"), SEN_TOKEN_ASK, 1);
    sen_entry_t entry;
    for (uint64_t i = 1; i <= 2; i++) {
        assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry) == SEN_PASS, i == 1);
        send_answer(SEN_TOKEN_GRANTED);
        assert_int_equal(fake.refund_count, i);
    }
}

static void test_no_sleep_calls_shadow_rules_and_blocked_calls_never_ask(void **state)
{
    struct fixture *f = attach_fake(state, FLOW("count: 100"), SEN_TOKEN_ASK, LONG_TIMEOUT_MS);
    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "api", nullptr, &entry), SEN_BLOCK_FLOW);
    assert_int_equal(entry.retry_after_ms, 1);
    fixture_load(f, FLOW("count: 100, shadow: true"));
    assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry), SEN_PASS);
    fixture_load(f,
                 "flow: [{resource: api, count: 9, clusterMode: true}, {resource: api, count: 0}]");
    assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry), SEN_BLOCK_FLOW);
    assert_int_equal(fake.ask_count, 0);
}

static void test_an_event_loop_gets_the_exact_answer_by_callback(void **state)
{
    struct fixture *f =
        attach_fake(state, "param: [{resource: api, paramIdx: 0, count: 9, clusterMode: true}]",
                    SEN_TOKEN_ASK, LONG_TIMEOUT_MS);
    sen_entry_t entry;
    char *value = strdup("ann");
    assert_false(enter_async(f, CALL(VALUE(value), .origin = value, .count = 3), &entry));
    free(value);
    assert_string_equal(fake.request->counter.name,
                        "my%20shop:param:api:::0:burst.1000000000.0:1:0");
    assert_memory_equal(fake.request->counter.value.data, "ann", 3);
    assert_int_equal(fake.request->n, 3);
    assert_int_equal(fake.verdict_count, 0);

    send_answer(SEN_TOKEN_GRANTED);
    assert_int_equal(fake.verdict_count, 1);
    assert_int_equal(fake.verdict, SEN_PASS);
    assert_int_equal(fixture_get_stats(f, "api").in_flight, 1);
    assert_int_equal(fixture_get_stats(f, "api").blocks, 0);
    sen_exit(&entry, SEN_SUCCESS);

    fake.grants_immediately = true;
    assert_true(enter_async(f, CALL(VALUE("bob")), &entry));
    fake.peek_result = SEN_TOKEN_REFUSED;
    assert_true(enter_async(f, CALL(VALUE("bob")), &entry));
    assert_int_equal(fake.verdict, SEN_BLOCK_PARAM);
    assert_int_equal(fake.verdict_count, 1);
}

static void test_a_permit_is_refunded_if_a_rule_blocks_after_the_answer(void **state)
{
    static const char *const grades[] = { "qps", "concurrency" };
    for (size_t i = 0; i < LENGTH(grades); i++) {
        struct fixture *f = attach_fake(state, "flow: []", SEN_TOKEN_ASK, LONG_TIMEOUT_MS);
        sen_entry_t entry;
        fixture_load(
            f, "degrade: [{resource: api, count: 9, timeWindow: 1}]\n" FLOW("count: 9, grade: %s"),
            grades[i]);
        assert_false(enter_async(f, nullptr, &entry));
        assert_int_equal(sen_breaker_force(f->engine, "api", 0, SEN_BREAKER_OPEN, nullptr), 0);
        send_answer(SEN_TOKEN_GRANTED);
        assert_int_equal(fake.verdict, SEN_BLOCK_DEGRADE);
        assert_int_equal(i == 0 ? fake.refund_count : fake.release_count, 1);
    }
}

static void test_a_take_may_have_a_different_result_from_its_peek(void **state)
{
    const char *rules = "flow:\n"
                        "- {resource: api, count: 8, clusterMode: true}\n"
                        "- {resource: api, count: 80, clusterMode: true}\n";
    struct fixture *f = attach_fake(state, rules, SEN_TOKEN_GRANTED, LONG_TIMEOUT_MS);
    sen_entry_t entry;
    fake.take_result = SEN_TOKEN_REFUSED;
    assert_int_equal(fixture_call(f, "api", nullptr), SEN_BLOCK_FLOW);
    fake.take_result = SEN_TOKEN_UNAVAILABLE;
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 9), 2);
    fake.take_result = SEN_TOKEN_ASK;
    fake.grants_immediately = true;
    assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry), SEN_PASS);
    assert_int_equal(fake.ask_count, 2);
}

static sen_verdict_t count_entry(void *open_count, sen_slot_entry_t *)
{
    ++*(int *)open_count;
    return SEN_PASS;
}

static void count_exit(void *open_count, const sen_slot_exit_t *)
{
    --*(int *)open_count;
}

static void test_a_custom_slot_receives_one_exit_for_each_entry(void **state)
{
    struct fixture *f = attach_fake(state, FLOW("count: 9"), SEN_TOKEN_ASK, LONG_TIMEOUT_MS);
    sen_entry_t entry;
    int open_count = 0;
    const sen_slot_t slot = { .on_entry = count_entry, .on_exit = count_exit, .user = &open_count };
    assert_int_equal(sen_slot_add(f->engine, &slot, nullptr), 0);
    assert_false(enter_async(f, nullptr, &entry));
    send_answer(SEN_TOKEN_GRANTED);
    assert_int_equal(open_count, 1);
    sen_exit(&entry, SEN_SUCCESS);
    assert_int_equal(open_count, 0);
}

static void test_no_peek_backend_receives_only_takes(void **state)
{
    struct fixture *f = attach_backend(state, FLOW("count: 100"), SEN_TOKEN_GRANTED,
                                       (sen_backend_t){ .no_peek = true });
    sen_entry_t entry;
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 200), 200);
    assert_int_equal(fake.decide_counts[SEN_TOKEN_TAKE], 200);

    fake.take_result = SEN_TOKEN_REFUSED;
    fake.answer.wait_ns = 77 * MS;
    assert_int_equal(fixture_enter(f, "api", nullptr, &entry), SEN_BLOCK_FLOW);
    assert_int_equal(entry.retry_after_ms, 77);

    fake.take_result = SEN_TOKEN_UNAVAILABLE;
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 25);
    assert_int_equal(fake.decide_counts[SEN_TOKEN_PEEK], 0);
}

static void test_no_peek_backend_is_asked_if_a_take_needs_the_server(void **state)
{
    struct fixture *f =
        attach_backend(state, FLOW("count: 100"), SEN_TOKEN_ASK,
                       (sen_backend_t){ .no_peek = true, .timeout_ms = LONG_TIMEOUT_MS });
    sen_entry_t entry;
    assert_false(enter_async(f, nullptr, &entry));
    assert_int_equal(fake.request->mode, SEN_TOKEN_TAKE);
    send_answer(SEN_TOKEN_GRANTED);
    assert_int_equal(fake.verdict, SEN_PASS);
    sen_exit(&entry, SEN_SUCCESS);
    assert_int_equal(fake.ask_count, 1);
    assert_int_equal(fake.decide_counts[SEN_TOKEN_PEEK], 0);
}

static void test_no_peek_backend_loses_no_permit_to_a_blocked_call(void **state)
{
    const char *rules = "flow: [{resource: api, count: 9, clusterMode: true},"
                        "       {resource: api, count: 2}]";
    struct fixture *f =
        attach_backend(state, rules, SEN_TOKEN_GRANTED, (sen_backend_t){ .no_peek = true });
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 99), 2);
    assert_int_equal(fake.decide_counts[SEN_TOKEN_TAKE] - fake.decide_counts[SEN_TOKEN_REFUND], 2);
}

/* A `relate` rule only peeks at the counter of its refResource. */
static void test_no_peek_backend_makes_a_related_rule_use_its_fallback(void **state)
{
    struct fixture *f = attach_backend(state,
                                       FLOW("count: 5, strategy: relate, refResource: write, "
                                            "clusterConfig: {fallbackToLocalWhenFail: true}"),
                                       SEN_TOKEN_GRANTED, (sen_backend_t){ .no_peek = true });
    assert_int_equal(fixture_call(f, "api", nullptr), SEN_PASS);
    assert_int_equal(fixture_count_passes(f, "write", nullptr, 5), 5);
    assert_int_equal(fixture_call(f, "api", nullptr), SEN_BLOCK_FLOW);
    assert_int_equal(fake.decide_counts[SEN_TOKEN_PEEK], 0);
}

static void test_no_refund_backend_receives_no_refund_of_a_late_grant(void **state)
{
    struct fixture *f = attach_backend(state, FLOW("count: 4"), SEN_TOKEN_ASK,
                                       (sen_backend_t){ .no_refund = true, .timeout_ms = 1 });
    sen_entry_t entry;
    assert_int_equal(sen_entry_named(f->engine, "api", 3, nullptr, &entry), SEN_PASS);
    send_answer(SEN_TOKEN_GRANTED);
    assert_int_equal(fake.decide_counts[SEN_TOKEN_REFUND], 0);
}

static void test_no_refund_backend_still_releases_concurrency_units(void **state)
{
    struct fixture *f = attach_backend(state, FLOW("grade: concurrency, count: 8"),
                                       SEN_TOKEN_GRANTED, (sen_backend_t){ .no_refund = true });
    fake.answer.receipt[0] = RECEIPT;
    assert_int_equal(fixture_count_passes(f, "api", nullptr, 3), 3);
    assert_int_equal(fake.release_count, 3);
}

/*
 * A competing call runs during the backend's first take. Had that take preceded the local rule's,
 * the competing call would get the only local permit, and the backend would lose one of two.
 */
static void test_no_refund_backend_is_taken_from_after_local_limiters(void **state)
{
#define LOCAL_BUCKET "{resource: api, tokenBucket: {maxTokens: 1, fillInterval: 1s}}"
#define CLUSTER_RULE "{resource: api, count: 9, clusterMode: true}"
    static const char *const rules[] = { "flow: [" LOCAL_BUCKET ", " CLUSTER_RULE "]",
                                         "flow: [" CLUSTER_RULE ", " LOCAL_BUCKET "]" };
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct fixture *f = attach_backend(state, rules[i], SEN_TOKEN_GRANTED,
                                           (sen_backend_t){ .no_refund = true });
        fake.competing_fixture = f;
        assert_int_equal(fixture_call(f, "api", nullptr), SEN_PASS);
        assert_null(fake.competing_fixture);
        assert_int_equal(fake.decide_counts[SEN_TOKEN_TAKE], 1);
    }
}

static void test_each_request_carries_its_rules_flow_id(void **state)
{
    const char *rules =
        "flow:\n"
        "- {resource: a, count: 9, clusterMode: true, clusterConfig: {flowId: 5000000000}}\n"
        "- {resource: b, count: 9, clusterMode: true}\n"
        "param:\n"
        "- {resource: api, paramIdx: 0, count: 9, clusterMode: true, clusterConfig: {flowId: 7}}\n";
    struct fixture *f = attach_fake(state, rules, SEN_TOKEN_GRANTED, LONG_TIMEOUT_MS);
    sen_entry_t entry;
    assert_int_equal(fixture_call(f, "a", nullptr), SEN_PASS);
    assert_int_equal(fake.last_flow_id, 5000000000);
    assert_int_equal(fixture_call(f, "b", nullptr), SEN_PASS);
    assert_int_equal(fake.last_flow_id, 0);

    fake.peek_result = fake.take_result = SEN_TOKEN_ASK;
    assert_false(enter_async(f, CALL(VALUE("ann")), &entry));
    assert_int_equal(fake.request->counter.flow_id, 7);
    send_answer(SEN_TOKEN_REFUSED);
}

static void test_a_reload_that_changes_only_the_flow_id_takes_effect(void **state)
{
    struct fixture *f = attach_fake(state, "flow: []", SEN_TOKEN_GRANTED, 0);
    for (int flow_id = 1; flow_id <= 2; flow_id++) {
        fixture_load(f, FLOW("count: 9, clusterConfig: {flowId: %d}"), flow_id);
        assert_int_equal(fixture_count_passes(f, "api", nullptr, 200), 200);
        assert_int_equal(fake.last_flow_id, flow_id);
    }
}

static int allocations_until_failure = -1;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size)
{
    return allocations_until_failure >= 0 && allocations_until_failure-- == 0 ? nullptr
                                                                              : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations_until_failure >= 0 && allocations_until_failure-- == 0
               ? nullptr
               : __real_calloc(count, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void test_no_call_passes_without_a_permit_if_an_allocation_fails(void **state)
{
    static char value[3000];
    const sen_rule_t rule = { .kind = SEN_KIND_PARAM,
                              .resource = "api",
                              .count = 9,
                              .param_idx = SEN_ZERO,
                              .cluster_mode = true };
    const sen_call_t call = { .args = &(sen_arg_t){ value, sizeof value }, .arg_count = 1 };
    bool has_failed = true;
    for (int failure_index = 0; has_failed; failure_index++) {
        struct fixture *f = attach_fake(state, "flow: []", SEN_TOKEN_ASK, LONG_TIMEOUT_MS);
        sen_entry_t entries[2];
        fake.grants_immediately = true;
        assert_non_null(sen_resource(f->engine, "api"));
        allocations_until_failure = failure_index;
        if (sen_rules_load(f->engine, &rule, 1, nullptr) == 0) {
            assert_true(enter_async(f, &call, &entries[0]));
            const uint64_t passes =
                (uint64_t)(fake.verdict == SEN_PASS) +
                (sen_entry_named(f->engine, "api", 3, &call, &entries[1]) == SEN_PASS);
            assert_int_equal(fake.ask_count - fake.refund_count, passes);
            assert_in_range(passes, allocations_until_failure < 0 ? 1 : 2, 2);
            sen_exit(&entries[0], SEN_SUCCESS);
            sen_exit(&entries[1], SEN_SUCCESS);
        }
        has_failed = allocations_until_failure < 0;
        allocations_until_failure = -1;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_without_a_backend_the_rule_is_local_and_degraded),
        FIXTURE_TEST(test_each_fallback_passes_its_configured_count),
        FIXTURE_TEST(test_an_outage_starts_from_the_last_known_remaining_permits),
        FIXTURE_TEST(test_a_share_counts_a_burst_for_the_backends_whole_window),
        FIXTURE_TEST(test_calls_in_flight_count_against_the_share_in_an_outage),
        FIXTURE_TEST(test_a_blocking_call_waits_for_the_answer),
        FIXTURE_TEST(test_a_call_that_times_out_falls_back_and_a_late_grant_is_refunded),
        FIXTURE_TEST(test_no_sleep_calls_shadow_rules_and_blocked_calls_never_ask),
        FIXTURE_TEST(test_an_event_loop_gets_the_exact_answer_by_callback),
        FIXTURE_TEST(test_a_permit_is_refunded_if_a_rule_blocks_after_the_answer),
        FIXTURE_TEST(test_a_take_may_have_a_different_result_from_its_peek),
        FIXTURE_TEST(test_a_custom_slot_receives_one_exit_for_each_entry),
        FIXTURE_TEST(test_no_peek_backend_receives_only_takes),
        FIXTURE_TEST(test_no_peek_backend_is_asked_if_a_take_needs_the_server),
        FIXTURE_TEST(test_no_peek_backend_loses_no_permit_to_a_blocked_call),
        FIXTURE_TEST(test_no_peek_backend_makes_a_related_rule_use_its_fallback),
        FIXTURE_TEST(test_no_refund_backend_receives_no_refund_of_a_late_grant),
        FIXTURE_TEST(test_no_refund_backend_still_releases_concurrency_units),
        FIXTURE_TEST(test_no_refund_backend_is_taken_from_after_local_limiters),
        FIXTURE_TEST(test_each_request_carries_its_rules_flow_id),
        FIXTURE_TEST(test_a_reload_that_changes_only_the_flow_id_takes_effect),
        FIXTURE_TEST(test_no_call_passes_without_a_permit_if_an_allocation_fails),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
