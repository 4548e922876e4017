/* Scenarios for circuit breakers. */
#include "fixture.h"

static void count_event(void *, const sen_breaker_event_t *)
{
    history.event_count++;
}

static void create_breaker(sen_grade_t grade, double threshold)
{
    create_engine((sen_rule_t){ .kind = SEN_KIND_DEGRADE,
                                .grade = grade,
                                .count = threshold,
                                .min_request_amount = 2,
                                .time_window_sec = 1 });
    sen_listener_add(engine, &(sen_listener_t){ .on_breaker = count_event }, nullptr);
}

static void call_with_failure(void)
{
    call_with_outcome("r", 0, (sen_call_t){ 0 }, SEN_FAILURE);
}

static void set_up_error_count(void)
{
    create_breaker(SEN_GRADE_ERROR_COUNT, 1);
}

static void check_breaker_opened(void)
{
    REQUIRE(!call_resource(0, 1) && history.event_count == 1);
    check_and_free_engine();
}

static void set_up_error_ratio(void)
{
    create_breaker(SEN_GRADE_ERROR_RATIO, 0.5);
    call_resource(0, 1);
}

static void succeed_then_fail_twice(void)
{
    for (int i = 0; i < 2; i++) {
        call_resource(0, 1);
        call_with_failure();
    }
}

static void check_breaker_closed(void)
{
    REQUIRE(history.event_count == 0);
    check_and_free_engine();
}

static void set_up_open_breaker(void)
{
    set_up_error_count();
    call_with_failure();
    call_with_failure();
}

static void enter_probe(void)
{
    sen_entry_t entry;
    if (enter_call("r", 1000, (sen_call_t){ 0 }, &entry))
        history.entries[history.in_flight_count++] = entry;
}

static void check_single_probe(void)
{
    REQUIRE(history.in_flight_count == 1 && history.event_count == 2);
    exit_call(&history.entries[0], 1000, SEN_SUCCESS);
    REQUIRE(history.event_count == 3);
    check_and_free_engine();
}

/* Half of the calls succeed, some counted in a thread cache. One more failure opens the breaker. */
static void set_up_success_counter(void)
{
    create_breaker(SEN_GRADE_ERROR_RATIO, 0.5);
    create_thread_cache(0);
    switch_to_thread(MAIN_THREAD);
    for (int i = 0; i < WARM_UP_CALL_COUNT; i++)
        call_with_failure();
    REQUIRE(history.event_count == 0);
}

const struct scenario breaker_scenarios[] = {
    SCENARIO("breaker: racing failures open it once", 2, 3, set_up_error_count,
             check_breaker_opened, call_with_failure, call_with_failure),
    SCENARIO("breaker: a stalled exit does not open it", 2, 3, set_up_error_ratio,
             check_breaker_closed, call_after_rollover, succeed_then_fail_twice),
    SCENARIO("breaker: one of two calls is the probe", 2, 3, set_up_open_breaker,
             check_single_probe, enter_probe, enter_probe),
    SCENARIO("breaker: an ending thread's successes count once", 2, 3, set_up_success_counter,
             check_breaker_opened, end_thread, call_with_failure),
    { 0 },
};
