/*
 * An engine on a simulated clock, and helpers that load rules and make calls.
 *
 * Any thread may set the clock and make calls. Only the test's own thread may use the functions
 * marked "Asserts", because cmocka's assertions are not thread-safe.
 */
#ifndef TESTS_ENGINE_FIXTURE_H
#define TESTS_ENGINE_FIXTURE_H

#include "support/test.h"

#include <sentinel/sentinel.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MS UINT64_C(1000000)

/* The clock's initial value: a whole number of days, so that every window starts at it. */
#define FIXTURE_START_NS (UINT64_C(86400000) * MS)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* CALL(.origin = "web") describes a call; VALUE("ann") is its only argument. */
#define CALL(...) (&(sen_call_t){ __VA_ARGS__ })
#define VALUE(text) .args = &(sen_arg_t){ (text), strlen(text) }, .arg_count = 1

struct fixture {
    sen_engine_t *engine;
    _Atomic uint64_t now_ns;
};

/* A test whose state is a fixture with the default configuration. */
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)
int fixture_setup(void **state);
int fixture_teardown(void **state);

/* `config` may be NULL. Unless it sets clock_ns, the engine uses `now_ns`. Asserts. */
struct fixture *fixture_new(const sen_config_t *config);
void fixture_free(struct fixture *f);

/* Replaces the test's fixture with a new one that has this configuration. Asserts. */
struct fixture *fixture_recreate(void **state, const sen_config_t *config);

/* Set the clock to `ms` after FIXTURE_START_NS, or advance it by `ms`. */
void fixture_set_time(struct fixture *f, uint64_t ms);
void fixture_advance_time(struct fixture *f, uint64_t ms);

/* Loads YAML into the default source for text. Asserts. */
void fixture_load(struct fixture *f, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Loads YAML into the named source, and returns the library's result. */
int fixture_load_from(struct fixture *f, const char *source, const char *yaml, sen_error_t *error);

/* Calls sen_entry for the declared resource named `resource`, with no_sleep. `call` may be NULL. */
sen_verdict_t fixture_enter(struct fixture *f, const char *resource, const sen_call_t *call,
                            sen_entry_t *entry);

/* Enter and exit immediately, with SEN_SUCCESS or with SEN_FAILURE. */
sen_verdict_t fixture_call(struct fixture *f, const char *resource, const sen_call_t *call);
sen_verdict_t fixture_call_with_failure(struct fixture *f, const char *resource,
                                        const sen_call_t *call);

/* As fixture_call, through sen_entry_named. */
sen_verdict_t fixture_call_named(struct fixture *f, const char *name, const sen_call_t *call);

/* Make the same call `attempt_count` times, and return the number that passed. */
uint64_t fixture_count_passes(struct fixture *f, const char *resource, const sen_call_t *call,
                              uint64_t attempt_count);
uint64_t fixture_count_named_passes(struct fixture *f, const char *name, uint64_t attempt_count);

/*
 * Enters calls until one is blocked or `attempt_count` are in flight, then exits them. Returns the
 * number that passed.
 */
uint64_t fixture_count_concurrent_passes(struct fixture *f, const char *resource,
                                         const sen_call_t *call, uint64_t attempt_count);

/* Returns a name such as "caller7", valid until this thread calls the function again. */
const char *fixture_format_name(const char *prefix, int number);

/* Asserts that the breaker exists. */
sen_breaker_state_t fixture_get_breaker_state(struct fixture *f, const char *resource,
                                              size_t index);

/* Return the statistics of `resource`, which are zeros if it is unknown, and of the engine. */
sen_stats_t fixture_get_stats(struct fixture *f, const char *resource);
sen_engine_stats_t fixture_get_engine_stats(struct fixture *f);

#endif
