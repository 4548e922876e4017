/* Scenarios for the eviction of call paths and resources. */
#include "fixture.h"

static void call_blocked_from_web(void)
{
    REQUIRE(!call_with_outcome("r", 0, (sen_call_t){ .origin = "web" }, SEN_SUCCESS));
}

static void evict_web(void)
{
    call_with_outcome("r", 9000, (sen_call_t){ .origin = "batch" }, SEN_SUCCESS);
}

static void set_up_call_path(void)
{
    create_engine((sen_rule_t){ .count = SEN_ZERO });
    call_blocked_from_web();
}

static void set_up_cached_call_path(void)
{
    set_up_call_path();
    switch_to_thread(0);
    for (int i = 0; i < WARM_UP_CALL_COUNT; i++)
        call_blocked_from_web();
}

static bool call_from_origin(const char *origin, uint64_t now_ms)
{
    return call_with_outcome("r", now_ms, (sen_call_t){ .origin = origin }, SEN_SUCCESS);
}

static void set_up_origin_limit(void)
{
    create_engine((sen_rule_t){ .count = 1, .limit_app = "other" });
    call_from_origin("web", 0);
}

static void call_from_web(void)
{
    call_from_origin("web", 0);
}

static void call_from_web_later(void)
{
    call_from_origin("web", 9000);
}

static void check_origin_limited(void)
{
    evict_web();
    REQUIRE(!call_from_origin("web", 9000));
    check_and_free_engine();
}

static void set_up_full_resource_table(void)
{
    create_engine((sen_rule_t){ .count = 1 });
    load_rules(
        &(sen_rule_t){
            .resource = "[rs]", .regex = true, .grade = SEN_GRADE_CONCURRENCY, .count = 1 },
        1);
    call_resource(0, 1);
}

static void enter_in_overflow(void)
{
    enter_call("s", 0, (sen_call_t){ 0 }, &history.entries[0]);
}

static void enter_after_expiry(void)
{
    enter_call("s", 9000, (sen_call_t){ 0 }, &history.entries[1]);
}

static void check_single_pass(void)
{
    REQUIRE(history.block_count == 1);
    sen_engine_free(engine);
}

const struct scenario eviction_scenarios[] = {
    SCENARIO("eviction: a stalled block is counted", 2, 3, set_up_call_path, check_and_free_engine,
             call_blocked_from_web, evict_web),
    SCENARIO("eviction: a stalled block in a thread cache is counted", 2, 3,
             set_up_cached_call_path, check_and_free_engine, call_blocked_from_web, evict_web),
    SCENARIO("eviction: a stalled call does not make a busy origin look idle", 2, 3,
             set_up_origin_limit, check_origin_limited, call_from_web, call_from_web_later),
    SCENARIO("eviction: a name is not in flight both in overflow and in its own resource", 2, 3,
             set_up_full_resource_table, check_single_pass, enter_in_overflow, enter_after_expiry),
    { 0 },
};
