/* The fixture of the scenarios that use a whole engine: the engine, and its call history. */
#ifndef TESTS_MODEL_FIXTURE_H
#define TESTS_MODEL_FIXTURE_H

#include "explore.h"

#include <sentinel/sentinel.h>

/* After this many calls, a thread has a thread cache with a reservation. */
enum { WARM_UP_CALL_COUNT = 18 };

extern sen_engine_t *engine;

/* The functions below maintain the first two fields, in permits. Scenarios maintain the others. */
extern struct call_history {
    uint64_t pass_count;
    uint64_t block_count;
    unsigned in_flight_count;
    unsigned event_count;
    sen_entry_t entries[MAX_THREADS];
} history;

/* Creates an engine with `rule` on the resource "r", and clears `history`. */
void create_engine(sen_rule_t rule);
void load_rules(const sen_rule_t *rules, size_t count);

/*
 * These set the clock to `now_ms`. The library reads it before the first preemption point, so a
 * call sees its own `now_ms`. A result of true means that the call passed.
 */
bool enter_call(const char *name, uint64_t now_ms, sen_call_t call, sen_entry_t *entry);
void exit_call(sen_entry_t *entry, uint64_t now_ms, sen_outcome_t outcome);
bool call_with_outcome(const char *name, uint64_t now_ms, sen_call_t call, sen_outcome_t outcome);
bool call_resource(uint64_t now_ms, uint64_t permit_count); /* on "r" */

/* Switches to the thread, and makes WARM_UP_CALL_COUNT calls on "r". */
void create_thread_cache(unsigned thread_index);

/* Requires that the statistics of "r" match `history`, and frees the engine. */
void check_and_free_engine(void);

/* Thread functions that several scenarios use. */
void call_after_rollover(void);
void end_thread(void);

#endif
