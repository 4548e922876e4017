/* sen_record_calls: counting calls whose verdicts were decided outside the engine. */
#include "fixture.h"

#include "core/stats.h"

struct event_recorder {
    unsigned event_count;
    sen_block_event_t last_event; /* its strings are not valid after the callback */
    char last_names[64];          /* "resource/detail" */
};

static void record_block(void *user, const sen_block_event_t *event)
{
    struct event_recorder *recorder = user;
    recorder->event_count++;
    recorder->last_event = *event;
    snprintf(recorder->last_names, sizeof recorder->last_names, "%.*s/%.*s",
             (int)event->resource.size, (const char *)event->resource.data, (int)event->detail.size,
             (const char *)event->detail.data);
}

/* The name is the first two bytes, to check that it needs no terminator. */
static void record_calls(struct fixture *f, uint64_t pass_count, uint64_t block_count)
{
    sen_record_calls(f->engine, (sen_arg_t){ "dbx", 2 },
                     &(struct sen_call_counts){ pass_count, block_count, "quota" });
}

static void assert_counts(sen_stats_t stats, uint64_t pass_count, uint64_t block_count)
{
    assert_int_equal(stats.passes, pass_count);
    assert_int_equal(stats.completions, pass_count);
    assert_int_equal(stats.errors, 0);
    assert_int_equal(stats.blocks, block_count);
    assert_int_equal(stats.blocks_by[SEN_BLOCK_FLOW], block_count);
    assert_int_equal(stats.in_flight, 0);
}

static void test_passes_and_blocks_count_as_inbound_calls(void **state)
{
    struct fixture *f = *state;
    record_calls(f, 7, 0);
    assert_counts(fixture_get_stats(f, "db"), 7, 0);
    record_calls(f, 0, 3);
    assert_counts(fixture_get_stats(f, "db"), 7, 3);
    record_calls(f, 20, 10);
    assert_counts(fixture_get_stats(f, "db"), 27, 13);
    assert_counts(fixture_get_engine_stats(f).inbound, 27, 13);
}

static void test_zero_counts_create_no_resource(void **state)
{
    struct fixture *f = *state;
    record_calls(f, 0, 0);
    assert_false(sen_stats_get(f->engine, "db", &(sen_stats_t){ 0 }));
}

/* A cached pass must not override a recorded block, nor a recorded block affect later passes. */
static void test_counts_are_exact_with_a_thread_cache(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i < 1000; i++) {
        record_calls(f, 2, 1);
        fixture_advance_time(f, 1);
    }
    assert_int_equal(fixture_get_engine_stats(f).lanes, 1);
    assert_counts(fixture_get_stats(f, "db"), 2000, 1000);
}

static void test_blocks_are_reported_to_listeners_as_one_event(void **state)
{
    struct fixture *f = *state;
    struct event_recorder recorder = { 0 };
    const sen_listener_t listener = { .on_block = record_block, .user = &recorder };
    assert_int_equal(sen_listener_add(f->engine, &listener, nullptr), 0);
    record_calls(f, 5, 0);
    record_calls(f, 5, 4);
    sen_listener_remove(f->engine, &listener);

    assert_int_equal(recorder.event_count, 1);
    assert_string_equal(recorder.last_names, "db/quota");
    assert_int_equal(recorder.last_event.verdict, SEN_BLOCK_FLOW);
    assert_int_equal(recorder.last_event.count, 4);
    assert_int_equal(recorder.last_event.retry_after_ms, SEN_RETRY_NEVER);
    assert_null(recorder.last_event.rule);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_passes_and_blocks_count_as_inbound_calls),
        FIXTURE_TEST(test_zero_counts_create_no_resource),
        FIXTURE_TEST(test_counts_are_exact_with_a_thread_cache),
        FIXTURE_TEST(test_blocks_are_reported_to_listeners_as_one_event),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
