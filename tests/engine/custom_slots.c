/* Custom slots: their positions in the chain, their state and their blocks. */
#include "fixture.h"

/* A slot that appends `letter` to `trace`: in lower case on entry, and in upper case on exit. */
struct tracer {
    char letter;
    char *trace;
    sen_verdict_t verdict;
    uint32_t retry_after_ms;
    sen_slot_exit_t last_exit;
};

static void append_letter(char *trace, int letter)
{
    size_t length = strlen(trace);
    trace[length] = (char)letter;
    trace[length + 1] = '\0';
}

static sen_verdict_t trace_entry(void *user, sen_slot_entry_t *entry)
{
    struct tracer *tracer = user;
    append_letter(tracer->trace, tracer->letter);
    entry->state = &tracer->letter;
    if (tracer->retry_after_ms)
        entry->retry_after_ms = tracer->retry_after_ms;
    return tracer->verdict;
}

static void trace_exit(void *user, const sen_slot_exit_t *exit)
{
    struct tracer *tracer = user;
    assert_ptr_equal(exit->state, &tracer->letter);
    append_letter(tracer->trace, tracer->letter - 'a' + 'A');
    tracer->last_exit = *exit;
}

static void add_slot(struct fixture *f, sen_slot_t slot)
{
    assert_int_equal(sen_slot_add(f->engine, &slot, nullptr), 0);
}

static void add_tracer(struct fixture *f, sen_place_t position, struct tracer *tracer)
{
    add_slot(f, (sen_slot_t){ "tracer", position, trace_entry, trace_exit, tracer, { 0 } });
}

static void test_a_slot_runs_only_if_every_earlier_slot_has_passed_the_call(void **state)
{
    struct fixture *f = *state;
    static const sen_place_t positions[] = {
        SEN_PLACE_FIRST,       SEN_PLACE_BEFORE_SYSTEM,  SEN_PLACE_BEFORE_PARAM,
        SEN_PLACE_BEFORE_FLOW, SEN_PLACE_BEFORE_DEGRADE, SEN_PLACE_LAST,
    };
    char trace[32];
    struct tracer tracers[LENGTH(positions)];
    for (size_t i = LENGTH(positions); i-- > 0;) {
        tracers[i] = (struct tracer){ .letter = (char)('a' + i), .trace = trace };
        add_tracer(f, positions[i], &tracers[i]);
    }
    fixture_load(f, "authority: [{resource: db, strategy: deny, limitApp: bot}]\n"
                    "system: [{qps: 0}]\n"
                    "param: [{resource: db, paramIdx: 0, count: 0}]\n"
                    "flow: [{resource: db, count: 0, limitApp: web}]\n"
                    "degrade: [{resource: db, count: 1, timeWindow: 1}]");
    sen_breaker_force(f->engine, "db", 0, SEN_BREAKER_OPEN, nullptr);

    const struct {
        const char *resource;
        const sen_call_t *call;
        sen_verdict_t verdict;
        const char *trace;
    } cases[] = {
        { "db", CALL(.origin = "bot"), SEN_BLOCK_AUTHORITY, "aA" },
        { "db", CALL(.inbound = true), SEN_BLOCK_SYSTEM, "abBA" },
        { "db", CALL(VALUE("ann")), SEN_BLOCK_PARAM, "abcCBA" },
        { "db", CALL(.origin = "web"), SEN_BLOCK_FLOW, "abcdDCBA" },
        { "db", nullptr, SEN_BLOCK_DEGRADE, "abcdeEDCBA" },
        { "free", nullptr, SEN_PASS, "abcdefFEDCBA" },
    };
    for (size_t i = 0; i < 100 * LENGTH(cases); i++) {
        const size_t case_index = i / 100;
        trace[0] = '\0';
        assert_int_equal(fixture_call(f, cases[case_index].resource, cases[case_index].call),
                         cases[case_index].verdict);
        assert_string_equal(trace, cases[case_index].trace);
        assert_int_equal(tracers[0].last_exit.verdict, cases[case_index].verdict);
        assert_int_equal(tracers[0].last_exit.outcome,
                         cases[case_index].verdict == SEN_PASS ? SEN_SUCCESS : SEN_CANCELLED);
    }
    assert_int_equal(fixture_get_stats(f, "db").blocks, 500);
    assert_int_equal(fixture_get_stats(f, "free").passes, 100);
}

static void test_slots_at_one_position_run_in_insertion_order_up_to_the_limit(void **state)
{
    struct fixture *f = *state;
    char trace[32] = "";
    struct tracer tracers[SEN_SLOT_MAX];
    for (size_t i = 0; i < SEN_SLOT_MAX; i++) {
        tracers[i] = (struct tracer){ .letter = (char)('a' + i), .trace = trace };
        add_tracer(f, SEN_PLACE_BEFORE_FLOW, &tracers[i]);
    }
    sen_error_t error;
    assert_int_equal(sen_slot_add(f->engine, &(sen_slot_t){ .name = "extra" }, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_LIMIT);
    fixture_call(f, "db", nullptr);
    assert_string_equal(trace, "abcdefghHGFEDCBA");
}

static void copy_detail(void *user, const sen_block_event_t *event)
{
    assert_null(event->rule);
    memcpy(user, event->detail.data, event->detail.size);
}

static void test_a_slots_block_is_reported_and_consumes_no_permit(void **state)
{
    struct fixture *f = *state;
    char trace[32] = "";
    char detail[16] = "";
    struct tracer tracer = { .letter = 'a', .trace = trace, .verdict = SEN_BLOCK_CUSTOM };
    add_tracer(f, SEN_PLACE_LAST, &tracer);
    sen_listener_add(f->engine, &(sen_listener_t){ .on_block = copy_detail, .user = detail },
                     nullptr);
    fixture_load(f, "flow: [{resource: db, count: 1},\n"
                    "       {resource: db, count: 1, controlBehavior: pacing}]\n"
                    "param: [{resource: db, paramIdx: 0, count: 1, grade: concurrency}]");
    const sen_call_t *call = CALL(VALUE("ann"));

    sen_entry_t entry;
    assert_int_equal(fixture_enter(f, "db", call, &entry), SEN_BLOCK_CUSTOM);
    assert_int_equal(entry.retry_after_ms, SEN_RETRY_NEVER);
    tracer.retry_after_ms = 250;
    assert_int_equal(fixture_enter(f, "db", call, &entry), SEN_BLOCK_CUSTOM);
    assert_int_equal(entry.retry_after_ms, 250);
    sen_exit(&entry, SEN_SUCCESS);
    assert_string_equal(trace, "aa");
    assert_string_equal(detail, "tracer");
    assert_int_equal(fixture_get_stats(f, "db").blocks_by[SEN_BLOCK_CUSTOM], 2);

    tracer.verdict = SEN_PASS;
    assert_int_equal(fixture_call(f, "db", call), SEN_PASS);
}

static void test_on_exit_runs_only_for_calls_that_the_slot_passed(void **state)
{
    struct fixture *f = *state;
    char trace[32] = "";
    struct tracer last_tracer = { .letter = 'b', .trace = trace };
    struct tracer first_tracer = { .letter = 'a', .trace = trace };
    sen_entry_t before_slots;
    sen_entry_t between_slots;
    fixture_enter(f, "db", nullptr, &before_slots);
    add_tracer(f, SEN_PLACE_LAST, &last_tracer);
    fixture_enter(f, "db", nullptr, &between_slots);
    add_tracer(f, SEN_PLACE_FIRST, &first_tracer);

    fixture_advance_time(f, 12);
    sen_exit(&before_slots, SEN_SUCCESS);
    sen_exit(&between_slots, SEN_FAILURE);
    sen_exit(&between_slots, SEN_SUCCESS);
    assert_string_equal(trace, "bB");
    assert_int_equal(last_tracer.last_exit.outcome, SEN_FAILURE);
    assert_int_equal(last_tracer.last_exit.response_ns, 12 * MS);
}

static sen_verdict_t pass_only_web_origin(void *, sen_slot_entry_t *entry)
{
    const sen_call_t *call = entry->call;
    assert_int_equal(call->count, 1);
    assert_int_equal(entry->resource.size, 2);
    assert_memory_equal(entry->resource.data, "db", 2);
    if (call->parent) {
        assert_int_equal(call->entrance_length, 4);
        assert_memory_equal(call->entrance, "http", 4);
    }
    return call->origin_length == 3 && memcmp(call->origin, "web", 3) == 0 ? SEN_PASS
                                                                           : SEN_BLOCK_AUTHORITY;
}

static void test_a_slot_receives_the_inherited_origin_and_entrance(void **state)
{
    struct fixture *f = *state;
    sen_entry_t page;
    fixture_enter(f, "page", CALL(.origin = "web", .entrance = "http"), &page);
    add_slot(f, (sen_slot_t){ .name = "children", .on_entry = pass_only_web_origin });
    assert_int_equal(fixture_call_named(f, "db", CALL(.parent = &page)), SEN_PASS);
    sen_entry_t entry;
    assert_int_equal(sen_entry(sen_resource(f->engine, "db"), nullptr, &entry),
                     SEN_BLOCK_AUTHORITY);
    sen_exit(&page, SEN_SUCCESS);
}

static sen_verdict_t acquire_last_permit(void *user, sen_slot_entry_t *entry)
{
    if (entry->call->origin_length == 0) {
        fixture_load(user, "flow: [{resource: db, count: 1}]");
        assert_int_equal(fixture_call(user, "db", CALL(.origin = "slot")), SEN_PASS);
    }
    return SEN_PASS;
}

static void test_a_limit_is_enforced_when_a_slot_reloads_and_makes_calls(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 5}]");
    add_slot(f, (sen_slot_t){ .name = "greedy", .on_entry = acquire_last_permit, .user = f });
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_get_stats(f, "db").passes, 1);
}

static void count_shadow_block(void *user, const sen_block_event_t *event)
{
    *(int *)user += event->shadow;
}

static void test_slots_do_not_repeat_a_shadow_rules_report(void **state)
{
    struct fixture *f = *state;
    char trace[32] = "";
    struct tracer tracer = { .letter = 'a', .trace = trace };
    int report_count = 0;
    add_tracer(f, SEN_PLACE_BEFORE_DEGRADE, &tracer);
    add_tracer(f, SEN_PLACE_LAST, &tracer);
    sen_listener_add(f->engine,
                     &(sen_listener_t){ .on_block = count_shadow_block, .user = &report_count },
                     nullptr);
    fixture_load(f, "flow: [{resource: db, count: 0, shadow: true}]");
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_PASS);
    assert_int_equal(report_count, 1);
    assert_int_equal(fixture_get_stats(f, "db").shadow_blocks, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_slot_runs_only_if_every_earlier_slot_has_passed_the_call),
        FIXTURE_TEST(test_slots_at_one_position_run_in_insertion_order_up_to_the_limit),
        FIXTURE_TEST(test_a_slots_block_is_reported_and_consumes_no_permit),
        FIXTURE_TEST(test_on_exit_runs_only_for_calls_that_the_slot_passed),
        FIXTURE_TEST(test_a_slot_receives_the_inherited_origin_and_entrance),
        FIXTURE_TEST(test_a_limit_is_enforced_when_a_slot_reloads_and_makes_calls),
        FIXTURE_TEST(test_slots_do_not_repeat_a_shadow_rules_report),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
