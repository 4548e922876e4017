/*
 * Scenarios for rate limits. Under a flow rule, thread 0 starts with a reservation, which a call
 * for the remaining permits must revoke.
 */
#include "fixture.h"

enum { LIMIT = 4096 }; /* large enough for reservations */

static void set_up_flow_rule(void)
{
    create_engine((sen_rule_t){ .count = LIMIT });
    create_thread_cache(0);
}

static void set_up_param_rule(void)
{
    create_engine((sen_rule_t){ .kind = SEN_KIND_PARAM, .param_idx = SEN_ZERO, .count = LIMIT });
    create_thread_cache(0);
}

static void check_permit_total(void)
{
    REQUIRE(history.pass_count <= LIMIT);
    REQUIRE(history.pass_count >= LIMIT || call_resource(500, LIMIT - history.pass_count));
    REQUIRE(!call_resource(500, 1));
    check_and_free_engine();
}

static void call_twice(void)
{
    call_resource(0, 1);
    call_resource(0, 1);
}

static void exceed_reservation(void)
{
    call_resource(0, 100);
}

static void acquire_remainder(void)
{
    call_resource(0, LIMIT - WARM_UP_CALL_COUNT - 1);
}

static void acquire_remainder_later(void)
{
    call_resource(500, LIMIT - WARM_UP_CALL_COUNT - 1);
}

static void set_up_burst(void)
{
    create_engine((sen_rule_t){
        .kind = SEN_KIND_PARAM, .param_idx = SEN_ZERO, .count = 1, .burst_count = LIMIT - 1 });
    create_thread_cache(0);
}

static void call_after_refill(void)
{
    call_resource(1001, 1);
}

static void check_refill(void)
{
    REQUIRE(call_resource(1001, LIMIT + 1 - history.pass_count) && !call_resource(1001, 1));
    check_and_free_engine();
}

static void set_up_several_rules(void)
{
    create_engine((sen_rule_t){ .count = LIMIT });
    load_rules(
        (sen_rule_t[]){
            { .resource = "r", .count = 2 * LIMIT },
            { .kind = SEN_KIND_PARAM, .param_idx = SEN_ZERO, .resource = "r", .count = 3 * LIMIT },
            { .resource = "r", .count = LIMIT, .stat_interval_ms = 60000 } },
        3);
    create_thread_cache(0);
}

static void load_flow_and_param_rules(void)
{
    load_rules((sen_rule_t[]){ { .resource = "r", .count = LIMIT },
                               { .kind = SEN_KIND_PARAM,
                                 .param_idx = SEN_ZERO,
                                 .resource = "r",
                                 .count = 3 * LIMIT } },
               2);
}

/* The param rule is the only limiter besides the reservation, so the fast path acquires from it. */
static void set_up_single_limiter(void)
{
    create_engine((sen_rule_t){ .count = LIMIT });
    load_flow_and_param_rules();
    create_thread_cache(0);
}

static void check_each_rule(void)
{
    REQUIRE(history.pass_count <= LIMIT);
    load_flow_and_param_rules();
    REQUIRE(history.pass_count >= LIMIT || call_resource(0, LIMIT - history.pass_count));
    load_rules(
        &(sen_rule_t){
            .kind = SEN_KIND_PARAM, .param_idx = SEN_ZERO, .resource = "r", .count = 3 * LIMIT },
        1);
    REQUIRE(call_resource(0, 2 * LIMIT) && !call_resource(0, 1));
    check_and_free_engine();
}

static void load_blocking_rules(void)
{
    load_rules((sen_rule_t[]){ { .resource = "q", .count = SEN_ZERO },
                               { .resource = "r", .count = SEN_ZERO } },
               2);
}

static void call_both_resources(void)
{
    call_resource(0, 1);
    sen_entry_t entry;
    const bool is_loaded = sen_entry_named(engine, "q", 1, nullptr, &entry) != SEN_PASS;
    exit_call(&entry, 0, SEN_SUCCESS);
    REQUIRE(!call_resource(0, 1) || !is_loaded);
}

const struct scenario permit_scenarios[] = {
    SCENARIO("reservation: its use races a revocation", 2, 3, set_up_flow_rule, check_permit_total,
             call_twice, acquire_remainder),
    SCENARIO("reservation: its stale use races a rollover", 2, 3, set_up_flow_rule,
             check_permit_total, call_twice, acquire_remainder_later),
    SCENARIO("reservation: its renewal races a revocation", 2, 3, set_up_flow_rule,
             check_permit_total, exceed_reservation, acquire_remainder),
    SCENARIO("reservation: its renewal in the next bucket races a stale revocation", 2, 3,
             set_up_flow_rule, check_permit_total, call_after_rollover, acquire_remainder),
    SCENARIO("reservation: its use races two revocations", 1, 2, set_up_flow_rule,
             check_permit_total, call_twice, acquire_remainder, acquire_remainder_later),
    SCENARIO("reservation: the end of its thread races a revocation", 2, 3, set_up_flow_rule,
             check_permit_total, end_thread, acquire_remainder),
    SCENARIO("param: two calls race a call for the remainder", 2, 3, set_up_param_rule,
             check_permit_total, call_twice, acquire_remainder),
    SCENARIO("param: a large call races a call for the remainder", 2, 3, set_up_param_rule,
             check_permit_total, exceed_reservation, acquire_remainder),
    SCENARIO("burst: racing refills lose no token", 2, 3, set_up_burst, check_refill,
             call_after_refill, call_after_refill),
    SCENARIO("rollback: a call that loses at the last rule refunds the others", 2, 3,
             set_up_several_rules, check_each_rule, call_twice, acquire_remainder),
    SCENARIO("rollback: a fast-path call that loses its reservation refunds its limiter", 2, 3,
             set_up_single_limiter, check_each_rule, call_twice, acquire_remainder),
    SCENARIO("load: a thread that has observed it uses no earlier reservation", 2, 3,
             set_up_flow_rule, check_and_free_engine, call_both_resources, load_blocking_rules),
    { 0 },
};
