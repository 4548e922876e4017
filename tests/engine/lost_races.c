/*
 * A call that loses a race between checking a limiter and acquiring from it rolls back all its
 * other acquisitions. The linker wraps the limiters, so that a competing call always wins that
 * race.
 */
#include "fixture.h"

#include "limit/limit.h"

sen_limiter_fn real_leap_array __asm__("__real_sen_leap_array_apply");
sen_limiter_fn real_pacer __asm__("__real_sen_pacer_apply");
sen_limiter_fn wrap_leap_array __asm__("__wrap_sen_leap_array_apply");
sen_limiter_fn wrap_pacer __asm__("__wrap_sen_pacer_apply");

/* The `count` that identifies the rule whose limiter the competing call exhausts. */
#define CONTESTED_LIMIT 77777

static bool is_competing_call_armed;

/* If set, a competing call starts the next bucket between a call and its reservation. */
static bool is_rollover_armed;

static void run_competing_call(sen_limiter_fn *apply, sen_atomic_pair_t *state,
                               const sen_token_limit_t *limit,
                               const struct sen_acquire_request *request, sen_token_mode_t mode)
{
    if (!is_competing_call_armed || mode != SEN_TOKEN_TAKE)
        return;
    is_competing_call_armed = false;
    const struct sen_acquire_request whole_limit = { .now_ns = request->now_ns,
                                                     .permit_count = CONTESTED_LIMIT };
    for (int i = 0; i < 2; i++) /* a pacer passes its first call of any size */
        apply(state, limit, &whole_limit, SEN_TOKEN_CHARGE, &(sen_token_answer_t){ 0 });
}

bool wrap_leap_array(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                     const struct sen_acquire_request *request, sen_token_mode_t mode,
                     sen_token_answer_t *result)
{
    if (limit->capacity == CONTESTED_LIMIT)
        run_competing_call(real_leap_array, state, limit, request, mode);
    if (is_rollover_armed && mode == SEN_TOKEN_TAKE && request->permit_count > 1) {
        is_rollover_armed = false;
        const struct sen_acquire_request next_bucket_request = {
            .now_ns = request->now_ns + limit->period_ns, .permit_count = 1
        };
        real_leap_array(state, limit, &next_bucket_request, SEN_TOKEN_TAKE,
                        &(sen_token_answer_t){ 0 });
    }
    return real_leap_array(state, limit, request, mode, result);
}

bool wrap_pacer(sen_atomic_pair_t *state, const sen_token_limit_t *limit,
                const struct sen_acquire_request *request, sen_token_mode_t mode,
                sen_token_answer_t *result)
{
    if (limit->rate == CONTESTED_LIMIT)
        run_competing_call(real_pacer, state, limit, request, mode);
    return real_pacer(state, limit, request, mode, result);
}

static const sen_call_t call = {
    .origin = "web", .inbound = true, .args = &(sen_arg_t){ "ann", 3 }, .arg_count = 1
};

/*
 * A call acquires from these limiters in this order. Of two pacers, it acquires from the earlier
 * rule's last.
 */
static const char *const contested_rules[] = {
    "system: [{qps: 77777}]",
    "flow: [{resource: db, count: 77777, statIntervalMs: 60000}]",
    "param: [{resource: db, paramIdx: 0, count: 77777, controlBehavior: 2, maxQueueingTimeMs: 99}]",
};

static void load_contested_rules(struct fixture *f, const char *rules)
{
    assert_int_equal(fixture_load_from(f, "contested", rules, nullptr), 0);
}

static void lose_race(struct fixture *f, const sen_call_t *losing_call)
{
    is_competing_call_armed = true;
    assert_int_not_equal(fixture_call(f, "db", losing_call), SEN_PASS);
    assert_false(is_competing_call_armed);
    load_contested_rules(f, "flow: []");
}

static void test_lost_race_refunds_permits_tokens_and_queue_positions(void **state)
{
    static const char *const refunded_rules[] = {
        "flow: [{resource: db, count: 5000}]",
        "flow: [{resource: db, count: 5000, limitApp: web}]",
        "flow: [{resource: db, count: 5000, limitApp: other, statIntervalMs: 60000}]",
        "flow: [{resource: db, tokenBucket: {maxTokens: 5000, fillInterval: 1s}}]",
        "flow: [{resource: db, count: 1000, controlBehavior: pacing, maxQueueingTimeMs: 4999}]",
        "param: [{resource: db, paramIdx: 0, count: 5000}]",
    };
    for (size_t i = 0; i < LENGTH(refunded_rules) * LENGTH(contested_rules); i++) {
        /* After 100 calls, the thread acquires its permits from a reservation. */
        for (uint64_t earlier_call_count = 0;
             earlier_call_count <= (i % LENGTH(contested_rules) ? 100 : 0);
             earlier_call_count += 100) {
            struct fixture *f = fixture_recreate(state, nullptr);
            fixture_load(f, "%s\nsystem: [{qps: 9000, shadow: true}]",
                         refunded_rules[i / LENGTH(contested_rules)]);
            load_contested_rules(f, contested_rules[i % LENGTH(contested_rules)]);
            assert_int_equal(fixture_count_passes(f, "db", &call, earlier_call_count),
                             earlier_call_count);
            lose_race(f, &call);
            assert_int_equal(fixture_count_passes(f, "db", &call, 5010), 5000 - earlier_call_count);
        }
    }
}

static void test_lost_race_releases_concurrency_units(void **state)
{
    for (size_t i = 0; i < LENGTH(contested_rules); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "flow: [{resource: db, count: 3, grade: concurrency}]\n"
                        "param: [{resource: db, paramIdx: 0, count: 3, grade: concurrency}]");
        load_contested_rules(f, contested_rules[i]);
        lose_race(f, &call);
        assert_int_equal(fixture_count_concurrent_passes(f, "db", &call, 9), 3);
    }
}

static void test_lost_race_refunds_occupied_permits(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 5}]");
    fixture_count_passes(f, "db", nullptr, 5);
    fixture_set_time(f, 700);
    load_contested_rules(f, contested_rules[2]);
    lose_race(f, CALL(.prioritized = true, VALUE("ann")));
    fixture_set_time(f, 1000);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 9), 5);
}

static void test_lost_race_releases_the_probe(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [{resource: db, grade: errorCount, count: 0, timeWindow: 1,\n"
                    "           minRequestAmount: 1}]");
    fixture_call_with_failure(f, "db", nullptr);
    fixture_set_time(f, 1000);
    load_contested_rules(f, contested_rules[2]);
    lose_race(f, &call);
    assert_int_equal(fixture_count_concurrent_passes(f, "db", &call, 9), 1);
}

static void test_reservation_that_races_a_rollover_leaves_the_new_bucket_unchanged(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 5000}]");
    is_rollover_armed = true;
    for (int i = 0; i < 100 && is_rollover_armed; i++)
        fixture_call(f, "db", nullptr);
    assert_false(is_rollover_armed);
    fixture_set_time(f, 1000);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5010), 4999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_lost_race_refunds_permits_tokens_and_queue_positions),
        FIXTURE_TEST(test_lost_race_releases_concurrency_units),
        FIXTURE_TEST(test_lost_race_refunds_occupied_permits),
        FIXTURE_TEST(test_lost_race_releases_the_probe),
        FIXTURE_TEST(test_reservation_that_races_a_rollover_leaves_the_new_bucket_unchanged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
