/* Circuit breakers: their events, their probes, and forcing their state. */
#include "fixture.h"

#include "support/process.h"

static const char opens_on_first_error[] = "degrade: [{resource: db, grade: errorCount, count: 0, "
                                           "timeWindow: 1, minRequestAmount: 1}]";

struct event_recorder {
    struct fixture *f;
    char text[512];
};

static void record_change(void *user, const sen_breaker_event_t *event)
{
    struct event_recorder *recorder = user;
    size_t length = strlen(recorder->text);
    assert_string_equal(event->rule->resource, event->resource);
    (void)snprintf(recorder->text + length, sizeof recorder->text - length, "%s>%s %g%s;",
                   sen_breaker_state_name(event->previous), sen_breaker_state_name(event->state),
                   event->value, event->forced ? " forced" : "");
}

static void start_recording(struct fixture *f,
                            void (*on_breaker)(void *, const sen_breaker_event_t *),
                            struct event_recorder *recorder)
{
    *recorder = (struct event_recorder){ .f = f };
    const sen_listener_t listener = { .on_breaker = on_breaker, .user = recorder };
    assert_int_equal(sen_listener_add(f->engine, &listener, nullptr), 0);
}

static void force_breaker(struct fixture *f, size_t index, sen_breaker_state_t state)
{
    assert_int_equal(sen_breaker_force(f->engine, "db", index, state, nullptr), 0);
}

static void test_each_change_is_reported_once_with_the_value_that_caused_it(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder;
    start_recording(f, record_change, &recorder);
    fixture_load(f, "degrade: [{resource: db, grade: errorRatio, count: 0.199, timeWindow: 1}]");
    fixture_count_passes(f, "db", nullptr, 400);
    for (int i = 0; i < 200; i++)
        assert_int_equal(fixture_call_with_failure(f, "db", nullptr),
                         i < 100 ? SEN_PASS : SEN_BLOCK_DEGRADE);
    fixture_advance_time(f, 1000);
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 1000);
    fixture_count_passes(f, "db", nullptr, 10);
    assert_string_equal(recorder.text, "closed>open 0.2;open>half-open 0;half-open>open 1;"
                                       "open>half-open 0;half-open>closed 0;");
}

/* The calls are frequent enough for the fast path, which caches the block. */
static void test_an_open_breaker_counts_down_to_its_probe_on_a_busy_path(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, opens_on_first_error);
    fixture_call_with_failure(f, "db", nullptr);
    for (uint64_t ms = 0; ms < 1000; ms++) {
        sen_entry_t entry;
        fixture_set_time(f, ms);
        assert_int_equal(fixture_enter(f, "db", nullptr, &entry), SEN_BLOCK_DEGRADE);
        assert_int_equal(entry.retry_after_ms, 1000 - ms);
    }
    fixture_set_time(f, 1000);
    assert_int_equal(fixture_call_with_failure(f, "db", nullptr), SEN_PASS);

    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 0);
    force_breaker(f, 0, SEN_BREAKER_CLOSED);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 100);
}

static void test_a_cancelled_probe_is_replaced_at_once(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, opens_on_first_error);
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 1000);
    for (int i = 0; i < 3; i++) {
        sen_entry_t probe;
        assert_int_equal(fixture_enter(f, "db", nullptr, &probe), SEN_PASS);
        assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_DEGRADE);
        sen_exit(&probe, SEN_CANCELLED);
        assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_HALF_OPEN);
    }
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 5);
}

static void test_a_forked_child_does_not_wait_for_its_parents_probe(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, opens_on_first_error);
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 1000);
    sen_entry_t probe;
    assert_int_equal(fixture_enter(f, "db", nullptr, &probe), SEN_PASS);
    const pid_t child = fork_process();
    if (child == 0)
        _exit(fixture_count_concurrent_passes(f, "db", nullptr, 9) != 1);
    assert_int_equal(wait_for_exit(child), 0);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_DEGRADE);
    sen_exit(&probe, SEN_SUCCESS);
}

static void test_a_call_that_a_later_breaker_blocks_is_not_a_probe(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder;
    fixture_load(f, "degrade:\n"
                    "- &r {resource: db, grade: 2, count: 0, timeWindow: 1, minRequestAmount: 1}\n"
                    "- {<<: *r, timeWindow: 5}");
    fixture_call_with_failure(f, "db", nullptr);
    start_recording(f, record_change, &recorder);
    fixture_advance_time(f, 2000);
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_BLOCK_DEGRADE);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_OPEN);
    assert_string_equal(recorder.text, "");
}

static void reload_on_change(void *user, const sen_breaker_event_t *event)
{
    struct event_recorder *recorder = user;
    assert_int_equal(fixture_get_breaker_state(recorder->f, "db", 0), event->state);
    assert_int_equal(fixture_call(recorder->f, "db", nullptr), SEN_BLOCK_DEGRADE);
    for (int i = 0; i < 50; i++)
        fixture_load(recorder->f, "degrade: []");
    record_change(user, event);
}

static void test_a_breaker_listener_may_call_back_and_remove_its_rule(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder;
    start_recording(f, reload_on_change, &recorder);
    fixture_load(f, opens_on_first_error);
    fixture_call_with_failure(f, "db", nullptr);
    assert_string_equal(recorder.text, "closed>open 1;");
    assert_int_equal(fixture_call(f, "db", nullptr), SEN_PASS);
}

static void test_a_breaker_forced_open_stays_open_until_released(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder;
    start_recording(f, record_change, &recorder);
    fixture_load(f, opens_on_first_error);
    fixture_count_passes(f, "db", nullptr, 500);
    force_breaker(f, 0, SEN_BREAKER_OPEN);
    force_breaker(f, 0, SEN_BREAKER_OPEN);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 0);

    fixture_load(f, "degrade: [{resource: db, grade: errorCount, count: 7, timeWindow: 2}]");
    fixture_advance_time(f, 60000);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 0);
    assert_int_equal(sen_breaker_release(f->engine, "db", 0, nullptr), 0);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 5);
    assert_string_equal(recorder.text, "closed>open 0 forced;open>closed 0 forced;");
}

static void test_a_breaker_forced_closed_is_released_with_an_empty_window(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [{resource: db, grade: errorCount, count: 5, timeWindow: 1}]");
    for (int i = 0; i < 4; i++)
        fixture_call_with_failure(f, "db", nullptr);
    force_breaker(f, 0, SEN_BREAKER_CLOSED);
    for (int i = 0; i < 100; i++)
        assert_int_equal(fixture_call_with_failure(f, "db", nullptr), SEN_PASS);
    assert_int_equal(sen_breaker_release(f->engine, "db", 0, nullptr), 0);
    for (int i = 0; i < 10; i++)
        assert_int_equal(fixture_call_with_failure(f, "db", nullptr),
                         i < 6 ? SEN_PASS : SEN_BLOCK_DEGRADE);
}

static void test_a_probe_does_not_undo_forcing(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, opens_on_first_error);
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 1000);
    sen_entry_t probe;
    assert_int_equal(fixture_enter(f, "db", nullptr, &probe), SEN_PASS);
    force_breaker(f, 0, SEN_BREAKER_OPEN);
    sen_exit(&probe, SEN_SUCCESS);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_OPEN);
}

static void record_breaker(void *user, const sen_breaker_info_t *info)
{
    char *text = user;
    (void)snprintf(text + strlen(text), 32, "%s/%zu %d %s%s;", info->resource, info->index,
                   (int)info->rule->id, sen_breaker_state_name(info->state),
                   info->forced ? " forced" : "");
}

static void test_breakers_are_addressed_by_resource_and_document_order(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade:\n"
                    "- {id: 5, resource: db, count: 9, timeWindow: 1}\n"
                    "- {id: 6, resource: cache, count: 9, timeWindow: 1}\n"
                    "- {id: 7, resource: db, grade: errorCount, count: 9, timeWindow: 1}");
    force_breaker(f, 1, SEN_BREAKER_OPEN);
    char text[128] = "";
    assert_int_equal(sen_breaker_each(f->engine, "db", record_breaker, text), 0);
    assert_string_equal(text, "db/0 5 closed;db/1 7 open forced;");
    assert_int_equal(fixture_get_breaker_state(f, "db", SEN_BREAKER_ALL), SEN_BREAKER_OPEN);

    force_breaker(f, SEN_BREAKER_ALL, SEN_BREAKER_OPEN);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_OPEN);
    assert_int_equal(sen_breaker_release(f->engine, "db", SEN_BREAKER_ALL, nullptr), 0);
    assert_int_equal(fixture_get_breaker_state(f, "db", SEN_BREAKER_ALL), SEN_BREAKER_CLOSED);
    assert_int_equal(sen_breaker_each(f->engine, nullptr, record_breaker, text), 0);
    assert_non_null(strstr(text, "cache/0 6 closed;"));
}

static void test_a_resource_reports_the_most_restrictive_state_of_its_breakers(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade:\n"
                    "- {resource: db, count: 9, timeWindow: 1}\n"
                    "- {resource: db, grade: 2, count: 0, timeWindow: 1, minRequestAmount: 1}");
    fixture_call_with_failure(f, "db", nullptr);
    fixture_advance_time(f, 1000);
    sen_entry_t probe;
    fixture_enter(f, "db", nullptr, &probe);
    assert_int_equal(fixture_get_breaker_state(f, "db", SEN_BREAKER_ALL), SEN_BREAKER_HALF_OPEN);
    force_breaker(f, 0, SEN_BREAKER_OPEN);
    assert_int_equal(fixture_get_breaker_state(f, "db", SEN_BREAKER_ALL), SEN_BREAKER_OPEN);
    sen_exit(&probe, SEN_SUCCESS);
}

static void test_a_missing_breaker_or_an_invalid_state_is_an_error(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, opens_on_first_error);
    sen_error_t error;
    sen_breaker_state_t breaker_state;
    assert_int_equal(sen_breaker_get(f->engine, "cache", SEN_BREAKER_ALL, &breaker_state, &error),
                     -1);
    assert_int_equal(error.code, SEN_ERROR_NOT_FOUND);
    assert_int_equal(sen_breaker_force(f->engine, "db", 0, SEN_BREAKER_HALF_OPEN, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_INVALID);
    assert_int_equal(sen_breaker_release(f->engine, "db", 1, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_NOT_FOUND);
}

static void test_a_shadow_breaker_opens_but_blocks_no_call(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [{resource: db, grade: errorCount, count: 0, timeWindow: 1,\n"
                    "           minRequestAmount: 1, shadow: true}]");
    fixture_call_with_failure(f, "db", nullptr);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 100), 100);
    assert_int_equal(fixture_get_stats(f, "db").shadow_blocks, 100);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_OPEN);
}

static void test_a_probe_from_an_earlier_open_generation_does_not_change_the_state(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, opens_on_first_error);
    fixture_call_with_failure(f, "db", nullptr);
    sen_entry_t stale;
    sen_entry_t probe;
    fixture_set_time(f, 1000);
    assert_int_equal(fixture_enter(f, "db", nullptr, &stale), SEN_PASS);
    fixture_set_time(f, 2000);
    assert_int_equal(fixture_call_with_failure(f, "db", nullptr), SEN_PASS);
    fixture_set_time(f, 3000);
    assert_int_equal(fixture_enter(f, "db", nullptr, &probe), SEN_PASS);
    sen_exit(&stale, SEN_SUCCESS);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_HALF_OPEN);
    sen_exit(&probe, SEN_SUCCESS);
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_CLOSED);
}

static void test_a_call_is_slow_only_above_the_response_time_threshold(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "degrade: [{resource: db, count: 5000, slowRatioThreshold: 0, timeWindow: 1,\n"
                    "           minRequestAmount: 1}]");
    static const uint64_t response_times_ms[] = { 1, 5000, 5001 };
    for (size_t i = 0; i < LENGTH(response_times_ms); i++) {
        sen_entry_t entry;
        assert_int_equal(fixture_enter(f, "db", nullptr, &entry), SEN_PASS);
        fixture_advance_time(f, response_times_ms[i]);
        sen_exit(&entry, SEN_FAILURE);
    }
    assert_int_equal(fixture_get_breaker_state(f, "db", 0), SEN_BREAKER_OPEN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_each_change_is_reported_once_with_the_value_that_caused_it),
        FIXTURE_TEST(test_an_open_breaker_counts_down_to_its_probe_on_a_busy_path),
        FIXTURE_TEST(test_a_cancelled_probe_is_replaced_at_once),
        FIXTURE_TEST(test_a_forked_child_does_not_wait_for_its_parents_probe),
        FIXTURE_TEST(test_a_call_that_a_later_breaker_blocks_is_not_a_probe),
        FIXTURE_TEST(test_a_breaker_listener_may_call_back_and_remove_its_rule),
        FIXTURE_TEST(test_a_breaker_forced_open_stays_open_until_released),
        FIXTURE_TEST(test_a_breaker_forced_closed_is_released_with_an_empty_window),
        FIXTURE_TEST(test_a_probe_does_not_undo_forcing),
        FIXTURE_TEST(test_breakers_are_addressed_by_resource_and_document_order),
        FIXTURE_TEST(test_a_resource_reports_the_most_restrictive_state_of_its_breakers),
        FIXTURE_TEST(test_a_missing_breaker_or_an_invalid_state_is_an_error),
        FIXTURE_TEST(test_a_shadow_breaker_opens_but_blocks_no_call),
        FIXTURE_TEST(test_a_probe_from_an_earlier_open_generation_does_not_change_the_state),
        FIXTURE_TEST(test_a_call_is_slow_only_above_the_response_time_threshold),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
