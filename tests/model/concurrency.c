/*
 * Scenarios for a concurrency limit of 4. Two calls stay in flight throughout, and thread 0 has
 * reserved a third unit.
 */
#include "core/chain/entry_impl.h"
#include "fixture.h"

static sen_entry_t long_entries[2];

static bool enter_and_count(sen_entry_t *entry)
{
    const bool passed = enter_call("r", 0, (sen_call_t){ 0 }, entry);
    trace_shared_access(&history.in_flight_count);
    history.in_flight_count += passed;
    REQUIRE(history.in_flight_count <= 4);
    return passed;
}

static void exit_and_count(sen_entry_t *entry)
{
    trace_shared_access(&history.in_flight_count);
    history.in_flight_count -= sen_is_entry_in_flight(sen_get_entry_impl(entry));
    exit_call(entry, 0, SEN_SUCCESS);
}

static void set_up_limit(void)
{
    create_engine((sen_rule_t){ .grade = SEN_GRADE_CONCURRENCY, .count = 4 });
    create_thread_cache(0);
    switch_to_thread(MAIN_THREAD);
    REQUIRE(enter_and_count(&long_entries[0]) && enter_and_count(&long_entries[1]));
}

static void set_up_reserved_entry(void)
{
    set_up_limit();
    switch_to_thread(0);
    REQUIRE(enter_and_count(&history.entries[2]));
}

static void enter_once(void)
{
    enter_and_count(&history.entries[0]);
}

static void enter_twice(void)
{
    sen_entry_t first;
    enter_and_count(&first);
    enter_and_count(&history.entries[1]);
    exit_and_count(&first);
}

static void exit_foreign_entry(void)
{
    exit_and_count(&history.entries[2]);
}

static void check_available_units(void)
{
    sen_entry_t entries[3];
    for (size_t i = 0; i < MAX_THREADS; i++)
        exit_and_count(&history.entries[i]);
    REQUIRE(enter_and_count(&entries[0]) && enter_and_count(&entries[1]) &&
            !enter_and_count(&entries[2]));
    for (size_t i = 0; i < 2; i++) {
        exit_and_count(&entries[i]);
        exit_and_count(&long_entries[i]);
    }
    check_and_free_engine();
}

const struct scenario concurrency_scenarios[] = {
    SCENARIO("concurrency: an entry on a reservation races a revocation", 2, 3, set_up_limit,
             check_available_units, enter_once, enter_twice),
    SCENARIO("concurrency: a foreign exit races an entry and a revocation", 2, 2,
             set_up_reserved_entry, check_available_units, enter_once, enter_twice,
             exit_foreign_entry),
    { 0 },
};
