/* Quotas on a fake token backend, whose answers the tests supply. */
#include "support/test.h"

#include <sentinel/backend.h>
#include <sentinel/quota.h>
#include <sentinel/sentinel.h>

static struct fixture {
    sen_engine_t *engine;
    sen_quota_t *quota;
    uint64_t now_s;
    bool is_down;
    bool grants_immediately; /* `ask` grants before it returns */
    uint64_t refunded_count, reported_count;
    const sen_token_request_t *pending_request;
    sen_token_done_t *done;
    void *done_user;
    int answer_count;
} fixture;

static uint64_t read_clock(void *)
{
    return fixture.now_s * 1000000000;
}

static sen_token_result_t decide_request(void *, const sen_token_request_t *request,
                                         sen_token_answer_t *answer)
{
    fixture.refunded_count += request->mode == SEN_TOKEN_REFUND ? request->n : 0;
    fixture.reported_count += request->mode == SEN_TOKEN_REPORT ? request->n : 0;
    answer->members = 2;
    return fixture.is_down ? SEN_TOKEN_UNAVAILABLE : SEN_TOKEN_ASK;
}

static void send_answer(sen_token_result_t result, uint64_t remaining)
{
    fixture.done(fixture.done_user, result,
                 &(sen_token_answer_t){ .remaining = remaining, .members = 2 });
}

static void ask_server(void *, const sen_token_request_t *request, sen_token_done_t *done,
                       void *user)
{
    fixture.pending_request = request;
    fixture.done = done;
    fixture.done_user = user;
    if (fixture.grants_immediately)
        send_answer(SEN_TOKEN_GRANTED, 6);
}

static void release_unit(void *, uint64_t)
{
}

static void get_status(void *, sen_cluster_status_t *status)
{
    status->backend = "test";
}

static int set_up(void **)
{
    fixture = (struct fixture){ .engine = sen_engine_new(nullptr, nullptr), .now_s = 1800000000 };
    fixture.quota =
        sen_quota_new(fixture.engine, &(sen_quota_config_t){ 60, .unix_ns = read_clock }, nullptr);
    const sen_backend_t backend = { decide_request, ask_server, release_unit, get_status,
                                    .timeout_ms = 20 };
    return sen_cluster_use(fixture.engine, &backend, nullptr);
}

static int tear_down(void **)
{
    sen_quota_free(fixture.quota);
    sen_engine_free(fixture.engine);
    return 0;
}

static void count_answer(sen_quota_call_t *)
{
    fixture.answer_count++;
}

static sen_quota_call_t make_call(sen_quota_mode_t mode, uint64_t n)
{
    return (sen_quota_call_t){ { "key", 3 }, 10, n, mode, .done = count_answer };
}

static int count_grants_in_outage(void)
{
    int grant_count = 0;
    fixture.is_down = true;
    for (int i = 0; i < 20; i++) {
        sen_quota_call_t call = make_call(SEN_QUOTA_TAKE, 1);
        assert_true(sen_quota_count(fixture.quota, &call));
        assert_true(call.degraded);
        grant_count += call.granted;
    }
    return grant_count;
}

static void test_the_answer_is_delivered_asynchronously(void **)
{
    sen_quota_call_t call = make_call(SEN_QUOTA_CHARGE, 3);
    assert_false(sen_quota_count(fixture.quota, &call));
    assert_int_equal(fixture.answer_count, 0);
    assert_int_equal(fixture.pending_request->mode, SEN_TOKEN_CHARGE);
    assert_int_equal(fixture.pending_request->limit.capacity, 10);
    assert_int_equal(fixture.pending_request->limit.period_ns, UINT64_C(60000000000));
    assert_int_equal(fixture.pending_request->wall_ns, read_clock(nullptr));
    send_answer(SEN_TOKEN_GRANTED, 4);
    assert_int_equal(fixture.answer_count, 1);
    assert_true(call.granted && !call.degraded);
    assert_int_equal(call.remaining, 4);
}

static void test_a_call_without_done_waits(void **)
{
    sen_quota_call_t call = make_call(SEN_QUOTA_TAKE, 1);
    call.done = nullptr;
    fixture.grants_immediately = true;
    assert_true(sen_quota_count(fixture.quota, &call));
    assert_int_equal(call.remaining, 6);
}

static void test_a_refund_reports_what_remains(void **)
{
    sen_quota_call_t call = make_call(SEN_QUOTA_REFUND, 3);
    assert_false(sen_quota_count(fixture.quota, &call));
    assert_int_equal(fixture.refunded_count, 3);
    assert_int_equal(fixture.pending_request->n, 0);
    send_answer(SEN_TOKEN_REFUSED, 0);
    assert_true(call.granted);
}

static void test_an_outage_grants_a_share_of_the_remaining_permits(void **)
{
    sen_quota_call_t call = make_call(SEN_QUOTA_TAKE, 1);
    sen_quota_count(fixture.quota, &call);
    send_answer(SEN_TOKEN_GRANTED, 4);
    assert_int_equal(count_grants_in_outage(), 2);
    assert_int_equal(fixture.reported_count, 2);
    fixture.now_s += 60;
    assert_int_equal(count_grants_in_outage(), 5);
}

static void test_a_second_outage_does_not_count_the_first_twice(void **)
{
    assert_int_equal(count_grants_in_outage(), 5);
    fixture.is_down = false;
    sen_quota_call_t call = make_call(SEN_QUOTA_TAKE, 1);
    sen_quota_count(fixture.quota, &call);
    send_answer(SEN_TOKEN_GRANTED, 4);
    assert_int_equal(count_grants_in_outage(), 2);
}

static void test_a_stale_answer_adds_no_permits(void **)
{
    sen_quota_call_t call = make_call(SEN_QUOTA_TAKE, 0);
    sen_quota_count(fixture.quota, &call);
    assert_int_equal(count_grants_in_outage(), 5);
    send_answer(SEN_TOKEN_GRANTED, 10);
    assert_int_equal(count_grants_in_outage(), 0);
}

static void test_a_request_that_times_out_is_counted_locally(void **)
{
    sen_quota_call_t call = make_call(SEN_QUOTA_TAKE, 4);
    sen_quota_count(fixture.quota, &call);
    send_answer(SEN_TOKEN_UNAVAILABLE, 0);
    assert_true(call.granted && call.degraded);
    assert_int_equal(count_grants_in_outage(), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_answer_is_delivered_asynchronously),
        TEST(test_a_call_without_done_waits),
        TEST(test_a_refund_reports_what_remains),
        TEST(test_an_outage_grants_a_share_of_the_remaining_permits),
        TEST(test_a_second_outage_does_not_count_the_first_twice),
        TEST(test_a_stale_answer_adds_no_permits),
        TEST(test_a_request_that_times_out_is_counted_locally),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
