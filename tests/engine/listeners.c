/* Block and load listeners: the events that they receive, and the calls that they may make. */
#include "fixture.h"

#include <inttypes.h>

struct event_recorder {
    struct fixture *f;
    int event_count;
    char last_event[256];
};

static void record_block(void *user, const sen_block_event_t *event)
{
    struct event_recorder *recorder = user;
    recorder->event_count++;
    (void)snprintf(recorder->last_event, sizeof recorder->last_event,
                   "%s%s rule=%" PRId64 " %.*s|%.*s|%.*s count=%" PRIu64 " retry=%" PRIu32,
                   event->shadow ? "shadow " : "", sen_verdict_name(event->verdict),
                   event->rule->id, (int)event->resource.size, (const char *)event->resource.data,
                   (int)event->origin.size, (const char *)event->origin.data,
                   (int)event->detail.size, (const char *)event->detail.data, event->count,
                   event->retry_after_ms);
}

static void record_load(void *user, const sen_load_event_t *event)
{
    struct event_recorder *recorder = user;
    recorder->event_count++;
    if (event->error)
        (void)snprintf(recorder->last_event, sizeof recorder->last_event, "%s bad %s",
                       event->source, event->error->field);
    else
        (void)snprintf(recorder->last_event, sizeof recorder->last_event, "%s %zu", event->source,
                       event->rule_count);
}

static void add_listener(struct fixture *f, sen_listener_t listener)
{
    assert_int_equal(sen_listener_add(f->engine, &listener, nullptr), 0);
}

static void test_each_block_is_reported_once_with_its_rule(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder = { 0 };
    fixture_load(f, "flow: [{id: 1, resource: db, count: 200}]\n"
                    "param: [{id: 2, resource: api, paramIdx: 0, count: 1, statIntervalMs: 5000}]");
    fixture_count_passes(f, "db", CALL(.origin = "web", .count = 2), 300);
    add_listener(f, (sen_listener_t){ .on_block = record_block, .user = &recorder });
    fixture_count_passes(f, "db", CALL(.origin = "web", .count = 2), 300);
    assert_int_equal(recorder.event_count, 300);
    assert_string_equal(recorder.last_event, "flow rule=1 db|web| count=2 retry=1000");

    fixture_count_passes(f, "api", CALL(VALUE("ann")), 2);
    assert_int_equal(recorder.event_count, 301);
    assert_string_equal(recorder.last_event, "param rule=2 api||ann count=1 retry=5000");
}

static void test_a_system_block_reports_its_metric(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder = { 0 };
    add_listener(f, (sen_listener_t){ .on_block = record_block, .user = &recorder });
    sen_readings_set(f->engine, &(sen_readings_t){ .load = 9, .cpu = 0.9 });
    fixture_load(f, "system: [{avgRt: 1000}]");
    sen_entry_t entries[3];
    for (size_t i = 0; i < LENGTH(entries); i++)
        fixture_enter(f, "db", CALL(.inbound = true), &entries[i]);
    fixture_advance_time(f, 100);
    sen_exit(&entries[0], SEN_SUCCESS);

    static const char *const cases[][2] = { { "qps: 3", "|qps " },
                                            { "maxThread: 2", "|thread " },
                                            { "avgRt: 99", "|rt " },
                                            { "highestSystemLoad: 8", "|load " },
                                            { "highestCpuUsage: 0.8", "|cpu " } };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        fixture_load(f, "system: [{%s}]", cases[i][0]);
        assert_int_equal(fixture_call(f, "db", CALL(.inbound = true)), SEN_BLOCK_SYSTEM);
        assert_non_null(strstr(recorder.last_event, cases[i][1]));
    }
    sen_exit(&entries[1], SEN_SUCCESS);
    sen_exit(&entries[2], SEN_SUCCESS);
}

static void test_every_shadow_block_of_a_call_is_reported(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder = { 0 };
    add_listener(f, (sen_listener_t){ .on_block = record_block, .user = &recorder });
    fixture_load(f, "authority: [{id: 1, resource: db, limitApp: web, shadow: true}]\n"
                    "flow: [{id: 2, resource: db, count: 1, shadow: true}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 300), 300);
    assert_int_equal(recorder.event_count, 300 + 299);
    assert_string_equal(recorder.last_event, "shadow flow rule=2 db|| count=1 retry=1000");
}

static void test_each_load_is_reported_with_its_source_and_result(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder = { 0 };
    add_listener(f, (sen_listener_t){ .on_load = record_load, .user = &recorder });
    fixture_load(f, "flow: [{resource: a, count: 1}, {resource: b, count: 1}]");
    assert_string_equal(recorder.last_event, "text 2");
    fixture_load_from(f, "ops", "flow: [{resource: a, count: -5}]", nullptr);
    assert_string_equal(recorder.last_event, "ops bad count");
    sen_rules_load(f->engine, &(sen_rule_t){ .resource = "a", .count = 1 }, 1, nullptr);
    assert_string_equal(recorder.last_event, "code 1");
    sen_rules_load_file(f->engine, "no/such/rules.yaml", nullptr);
    assert_string_equal(recorder.last_event, "no/such/rules.yaml bad ");
    assert_int_equal(recorder.event_count, 4);
}

static void reload_on_block(void *user, const sen_block_event_t *event)
{
    struct event_recorder *recorder = user;
    for (int i = 0; i < 50; i++)
        fixture_load(recorder->f, "flow: [{resource: db, count: %d}]", 1 + i);
    assert_int_equal(fixture_call(recorder->f, "db", nullptr), SEN_PASS);
    record_block(user, event);
}

static void test_a_block_listener_may_reload_and_still_read_its_event(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder = { .f = f };
    add_listener(f, (sen_listener_t){ .on_block = reload_on_block, .user = &recorder });
    fixture_load(f, "flow: [{id: 9, resource: db, count: 1}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 3), 2);
    assert_string_equal(recorder.last_event, "flow rule=9 db|| count=1 retry=1000");
}

static void fall_back_on_failure(void *user, const sen_load_event_t *event)
{
    if (event->error)
        fixture_load(user, "flow: [{resource: db, count: 2}]");
}

static void test_a_load_listener_may_load(void **state)
{
    struct fixture *f = *state;
    add_listener(f, (sen_listener_t){ .on_load = fall_back_on_failure, .user = f });
    assert_int_equal(fixture_load_from(f, nullptr, "flow: 7", nullptr), -1);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 2);
}

static void test_a_removed_listener_gets_no_events_and_can_be_replaced(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 0}]");
    struct event_recorder recorders[SEN_LISTENER_MAX + 1] = { 0 };
    for (size_t i = 0; i < SEN_LISTENER_MAX; i++)
        add_listener(f, (sen_listener_t){ .on_block = record_block, .user = &recorders[i] });
    const sen_listener_t extra_listener = { .on_block = record_block,
                                            .user = &recorders[SEN_LISTENER_MAX] };
    sen_error_t error;
    assert_int_equal(sen_listener_add(f->engine, &extra_listener, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_LIMIT);

    sen_listener_remove(f->engine, &extra_listener);
    sen_listener_remove(f->engine,
                        &(sen_listener_t){ .on_block = record_block, .user = &recorders[3] });
    add_listener(f, extra_listener);
    fixture_call(f, "db", nullptr);
    for (size_t i = 0; i < LENGTH(recorders); i++)
        assert_int_equal(recorders[i].event_count, i != 3);
}

static void test_removing_one_listener_does_not_affect_the_others(void **state)
{
    struct fixture *f = *state;
    struct event_recorder load_recorder = { 0 };
    struct event_recorder block_recorder = { 0 };
    const sen_listener_t load_listener = { .on_load = record_load, .user = &load_recorder };
    add_listener(f, load_listener);
    add_listener(f, (sen_listener_t){ .on_block = record_block, .user = &block_recorder });
    sen_listener_remove(f->engine, &load_listener);
    fixture_load(f, "flow: [{resource: db, count: 0}]");
    fixture_call(f, "db", nullptr);
    assert_int_equal(load_recorder.event_count, 0);
    assert_int_equal(block_recorder.event_count, 1);
}

static void record_warning(void *user, sen_log_level_t level, const char *message)
{
    struct event_recorder *recorder = user;
    if (level == SEN_LOG_WARNING)
        (void)snprintf(recorder->last_event, sizeof recorder->last_event, "%s", message);
}

static void test_a_warning_about_a_document_is_one_line_in_the_log(void **state)
{
    struct event_recorder recorder = { 0 };
    struct fixture *f =
        fixture_recreate(state, &(sen_config_t){ .log = record_warning, .log_user = &recorder });
    fixture_load(f, "flow: [{resource: db, count: 1, \"owning\\nteam\": payments}]");
    assert_non_null(strstr(recorder.last_event, "owning"));
    assert_null(strchr(recorder.last_event, '\n'));
    sen_log(f->engine, SEN_LOG_WARNING, "%s", "two\nlines");
    assert_string_equal(recorder.last_event, "two\\x0alines");
    fixture_recreate(state, nullptr);
}

struct block_counter {
    const char *detail;
    uint64_t event_count;
};

static void count_expected_block(void *user, const sen_block_event_t *event)
{
    struct block_counter *counter = user;
    counter->event_count += event->rule->id == 7 && event->retry_after_ms > 0 &&
                            event->count == 1 && event->resource.size == 2 &&
                            event->origin.size == 3 &&
                            event->detail.size == strlen(counter->detail) &&
                            memcmp(event->detail.data, counter->detail, event->detail.size) == 0;
}

/* A busy thread is blocked on the fast path, which must report the same event as the chain. */
static void test_the_fast_path_reports_the_same_block_events_as_the_chain(void **state)
{
    static const char *const cases[][2] = {
        { "flow: [{id: 7, resource: db, count: 50}]", "" },
        { "flow: [{id: 7, resource: db, tokenBucket: {maxTokens: 50, fillInterval: 1s}}]", "" },
        { "system: [{id: 7, qps: 50}]", "qps" },
        { "param: [{id: 7, resource: db, paramIdx: 0, count: 50}]", "ann" },
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        struct block_counter counter = { .detail = cases[i][1] };
        const sen_listener_t listener = { .on_block = count_expected_block, .user = &counter };
        assert_int_equal(sen_listener_add(f->engine, &listener, nullptr), 0);
        fixture_load(f, "%s", cases[i][0]);
        const sen_call_t *call = CALL(.origin = "web", .inbound = true, VALUE("ann"));
        assert_int_equal(fixture_count_passes(f, "db", call, 1000), 50);
        assert_int_equal(counter.event_count, 950);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_each_block_is_reported_once_with_its_rule),
        FIXTURE_TEST(test_a_system_block_reports_its_metric),
        FIXTURE_TEST(test_every_shadow_block_of_a_call_is_reported),
        FIXTURE_TEST(test_each_load_is_reported_with_its_source_and_result),
        FIXTURE_TEST(test_a_block_listener_may_reload_and_still_read_its_event),
        FIXTURE_TEST(test_a_load_listener_may_load),
        FIXTURE_TEST(test_a_removed_listener_gets_no_events_and_can_be_replaced),
        FIXTURE_TEST(test_removing_one_listener_does_not_affect_the_others),
        FIXTURE_TEST(test_a_warning_about_a_document_is_one_line_in_the_log),
        FIXTURE_TEST(test_the_fast_path_reports_the_same_block_events_as_the_chain),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
