/* The fixture for tests of sources: an engine, its log and a temporary working directory. */
#ifndef TESTS_DATASOURCE_HARNESS_H
#define TESTS_DATASOURCE_HARNESS_H

#include "support/files.h"
#include "support/process.h"
#include "support/sanitizer.h"
#include "support/test.h"
#include "support/wait.h"

#include <sentinel/sentinel.h>

/* Recreated for each test. The engine's app is "shop". */
extern sen_engine_t *engine;
extern sen_error_t error;

int set_up(void **state);
int tear_down(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* Every engine from this function writes to the same log. */
sen_engine_t *create_logging_engine(const char *app);
bool log_contains(const char *substring);

/* For calls that return 0 or -1, and calls that return a pointer. Each inspects `error`. */
#define assert_ok(call) check_success((call) == 0, __FILE__, __LINE__)
#define assert_created(call) check_success((call) != nullptr, __FILE__, __LINE__)
#define assert_fails(call, code, text) check_failure((call) == -1, code, text, __FILE__, __LINE__)
#define assert_not_created(call, code, text) check_failure(!(call), code, text, __FILE__, __LINE__)
void check_success(bool has_succeeded, const char *file, int line);
void check_failure(bool has_failed, sen_error_code_t expected_code, const char *expected_substring,
                   const char *file, int line);

/* Polls `engine` until `condition` holds. After WAIT_TIMEOUT_MS, prints the log and fails. */
#define poll_engine_until(condition)                                                               \
    for (const int64_t poll_start_ms = sen_task_now_ms(); !(condition);)                           \
    poll_engine_or_time_out(poll_start_ms, #condition, __FILE__, __LINE__)
void poll_engine_or_time_out(int64_t start_ms, const char *condition, const char *file, int line);

/* Polls `engine` for a fixed time, so that an unexpected change has time to occur. */
void poll_engine_for_ms(int duration_ms);

/* Return the `count` or `id` of the first active rule for `resource`, or -1 if there is none. */
double get_threshold_in(sen_engine_t *target, const char *resource);
int64_t get_rule_id_in(sen_engine_t *target, const char *resource);
#define get_threshold(resource) get_threshold_in(engine, resource)
#define get_rule_id(resource) get_rule_id_in(engine, resource)
size_t count_active_rules(sen_engine_t *target);

sen_source_status_t get_source_status(sen_source_t *source);
bool is_source_ok(sen_source_t *source);
bool is_failing_with(sen_source_t *source, const char *substring);

#define RULE(name, threshold) (&(sen_rule_t){ .resource = (name), .count = (threshold) })
#define OPTIONS(...) (&(sen_source_options_t){ __VA_ARGS__ })

/* A document with one flow rule. */
#define ORDERS(count) "{\"flow\": [{\"resource\": \"orders\", \"count\": " #count "}]}"

/* Calls fork_process while no other thread holds the log's lock. */
pid_t fork_with_log(void);

/* Whether a test may fork while the library has a thread, and start one in the child. */
#define THREADS_AFTER_FORK (!has_sanitizer())

#endif
