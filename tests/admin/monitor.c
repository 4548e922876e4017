/* The history and the block collector: exact, bounded, and without cost for idle resources. */
#include "service.h"

#include "admin/state.h"
#include "support/heap.h"

#include <stdio.h>
#include <string.h>

enum { THREAD_COUNT = 4, EVENTS_PER_THREAD = 20000 };

static void test_minute_and_history_expire_on_time(void **)
{
    start_service("");
    make_calls("a", 4, nullptr);
    for (int second = 0; second < 60; second++)
        end_second();
    send_authorized("GET /api/v1/resource?name=a", nullptr);
    assert_reply("minute.passes", "4");
    end_second();
    send_authorized("GET /api/v1/resource?name=a", nullptr);
    assert_reply("minute.passes", "0");
    assert_reply("total.passes", "4");

    for (int second = 61; second < SEN_MONITOR_SECONDS; second++)
        end_second();
    send_authorized("GET /api/v1/history?seconds=300", nullptr);
    assert_int_equal(json_array_size(get_reply_value("points")), 300);
    assert_reply("points.0.passes", "4");
    end_second();
    send_request("GET /metric?startTime=0", "", nullptr);
    assert_string_equal(reply.body, "");
}

static void test_traffic_from_before_the_start_is_in_no_second(void **)
{
    start_service("");
    make_calls("a", 100, nullptr);
    struct sen_monitor *new_monitor =
        sen_monitor_new(service.engine, &(sen_admin_config_t){ 0 }, nullptr);
    sen_monitor_free(service.admin->monitor);
    service.admin->monitor = new_monitor;
    make_calls("a", 1, nullptr);
    end_second();
    send_authorized("GET /api/v1/resource?name=a", nullptr);
    assert_reply("second.passes", "1");
}

static void test_clock_set_back_records_nothing_twice(void **)
{
    start_service("");
    make_calls("a", 4, nullptr);
    end_second();
    service.admin->monitor->last_second -= 100;
    make_calls("a", 1, nullptr);
    end_second();
    send_authorized("GET /api/v1/history", nullptr);
    assert_int_equal(json_array_size(get_reply_value("points")), 1);
    assert_reply("points.0.passes", "1");
}

static void test_idle_resources_cost_no_history(void **)
{
    start_service("");
    for (int i = 0; i < 5000; i++)
        sen_resource(service.engine, format_text("idle%d", i));
    make_calls("busy", 1, nullptr);
    end_second();

    size_t before = get_heap_bytes();
    for (int second = 0; second < 20; second++) {
        make_calls("busy", 1, nullptr);
        end_second();
    }
    assert_true(get_heap_bytes() < before + 50000);
    send_authorized("GET /api/v1/resource?name=busy", nullptr);
    assert_reply("minute.passes", "21");
}

static void count_point(void *count, const struct sen_history_point *point)
{
    *(uint64_t *)count += point->counts.passes;
}

static void test_evicted_names_leave_the_history_and_may_return(void **)
{
    sen_engine_t *engine = sen_engine_new(&(sen_config_t){ .max_resources = 64 }, nullptr);
    struct sen_history *history = sen_history_new(SEN_BY_RESOURCE, 60);
    uint64_t recorded_passes = 0;
    sen_entry_t entry;

    sen_history_sample(history, engine, 1);
    for (int second = 2; second < 200; second++) {
        for (int i = 0; i < 20; i++) {
            const char *name = format_text("name%d", (second * 20 + i) % 1500);
            sen_entry_named(engine, name, strlen(name), nullptr, &entry);
            sen_exit(&entry, SEN_SUCCESS);
        }
        sen_history_sample(history, engine, second);
    }
    sen_history_visit(history, 0, INT64_MAX, (sen_arg_t){ 0 }, count_point, &recorded_passes);
    assert_in_range(recorded_passes, 1, 60 * 20);
    sen_history_free(history);
    sen_engine_free(engine);
}

static uint64_t read_clock(void *)
{
    return service.now_ns;
}

struct history_totals {
    uint64_t passes;
    uint64_t steady_point_count;
    size_t name_bytes;
};

static void add_to_totals(void *user, const struct sen_history_point *point)
{
    struct history_totals *totals = user;

    totals->passes += point->counts.passes;
    totals->steady_point_count += strcmp(point->resource.data, "steady") == 0;
    totals->name_bytes += point->resource.size;
}

static void test_many_names_use_bounded_memory_and_keep_totals_and_steady_names(void **)
{
    enum { SECONDS = 12, NAMES = 3000 };
    struct history_totals totals = { 0 };

    service.engine = sen_engine_new(
        &(sen_config_t){ .max_resources = 2 * NAMES, .clock_ns = read_clock }, nullptr);
    struct sen_history *history = sen_history_new(SEN_BY_RESOURCE, 60);
    sen_resource(service.engine, "steady");
    sen_history_sample(history, service.engine, 1);
    for (int second = 2; second < 2 + SECONDS; second++) {
        service.now_ns += 5000000000;
        make_calls("steady", 1, nullptr);
        for (int i = 0; i < NAMES; i++)
            make_calls(format_text("%01000d", second * NAMES + i), 1, nullptr);
        sen_history_sample(history, service.engine, second);
    }
    sen_history_visit(history, 0, INT64_MAX, (sen_arg_t){ 0 }, add_to_totals, &totals);
    sen_history_free(history);

    assert_int_equal(totals.passes, SECONDS * (NAMES + 1));
    assert_int_equal(totals.steady_point_count, SECONDS);
    assert_in_range(totals.name_bytes, NAMES * 1000,
                    SEN_HISTORY_MAX_EVICTED_BYTES + (size_t)2 * NAMES * 1000);
}

struct drain_totals {
    uint64_t call_count;
    size_t cause_count;
};

static void count_block(void *user, const struct sen_block_cause *block)
{
    struct drain_totals *drained = user;

    drained->call_count += block->event.count;
    drained->cause_count++;
}

static void *record_events(void *collector)
{
    for (int i = 0; i < EVENTS_PER_THREAD; i++)
        sen_block_collector_record(
            collector, &(sen_block_event_t){ .resource = { &"abc"[i % 3], 1 }, .count = 2 });
    return nullptr;
}

static void test_no_block_is_lost_while_threads_race_the_drain(void **)
{
    struct sen_block_collector *collector = sen_block_collector_new(4096);
    pthread_t threads[THREAD_COUNT];
    uint64_t total = 0;

    for (size_t i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, record_events, collector), 0);
    for (size_t joined = 0; joined < THREAD_COUNT;) {
        struct drain_totals drained = { 0 };
        joined += pthread_tryjoin_np(threads[joined], nullptr) == 0;
        total += sen_block_collector_drain(collector, count_block, &drained);
        total += drained.call_count;
        assert_in_range(drained.cause_count, 0, 3);
    }
    assert_int_equal(total, 2 * THREAD_COUNT * EVENTS_PER_THREAD);
    sen_block_collector_free(collector);
}

static void test_many_values_are_bounded_and_evict_no_steady_cause(void **)
{
    start_service(
        "flow: [{resource: steady, count: 0}]\nparam: [{resource: p, paramIdx: 0, count: 0}]\n");
    for (int second = 0; second < 6; second++) {
        make_calls("steady", 5, nullptr);
        for (int i = 0; second > 0 && i < 1000; i++) {
            const char *value = format_text("%d.%d", second, i);
            make_calls(
                "p", 1,
                &(sen_call_t){ .args = &(sen_arg_t){ value, strlen(value) }, .arg_count = 1 });
        }
        end_second();
    }
    send_authorized("GET /api/v1/blocks?limit=1", nullptr);
    assert_reply("total", format_text("%d", SEN_MAX_RECENT_BLOCKS));
    assert_reply("blocks.0.resource", "'steady'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_minute_and_history_expire_on_time),
        SERVICE_TEST(test_traffic_from_before_the_start_is_in_no_second),
        SERVICE_TEST(test_clock_set_back_records_nothing_twice),
        SERVICE_TEST(test_idle_resources_cost_no_history),
        SERVICE_TEST(test_evicted_names_leave_the_history_and_may_return),
        SERVICE_TEST(test_many_names_use_bounded_memory_and_keep_totals_and_steady_names),
        SERVICE_TEST(test_no_block_is_lost_while_threads_race_the_drain),
        SERVICE_TEST(test_many_values_are_bounded_and_evict_no_steady_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
