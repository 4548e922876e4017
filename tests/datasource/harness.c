/* The fixture for tests of sources. */
#include "harness.h"

#include <poll.h>
#include <pthread.h>

sen_engine_t *engine;
sen_error_t error;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[1 << 16];

static void append_to_log(void *, sen_log_level_t, const char *message)
{
    pthread_mutex_lock(&log_lock);
    const size_t length = strlen(log_text);
    snprintf(log_text + length, sizeof log_text - length, "%s\n", message);
    pthread_mutex_unlock(&log_lock);
}

bool log_contains(const char *substring)
{
    pthread_mutex_lock(&log_lock);
    const bool is_found = strstr(log_text, substring) != nullptr;
    pthread_mutex_unlock(&log_lock);
    return is_found;
}

sen_engine_t *create_logging_engine(const char *app)
{
    sen_engine_t *created =
        sen_engine_new(&(sen_config_t){ .app = app, .log = append_to_log }, &error);
    assert_non_null(created);
    return created;
}

int set_up(void **state)
{
    enter_temp_directory(state);
    log_text[0] = '\0';
    error = (sen_error_t){ 0 };
    engine = create_logging_engine("shop");
    return 0;
}

int tear_down(void **state)
{
    sen_engine_free(engine);
    return leave_temp_directory(state);
}

void check_success(bool has_succeeded, const char *file, int line)
{
    if (!has_succeeded)
        _assert_true(false, error.message, file, line);
}

void check_failure(bool has_failed, sen_error_code_t expected_code, const char *expected_substring,
                   const char *file, int line)
{
    _assert_true(has_failed, "the call fails", file, line);
    _assert_true(strstr(error.message, expected_substring) && error.code == expected_code,
                 error.message, file, line);
}

static void poll_engine(void)
{
    struct pollfd readable = { .fd = sen_engine_fd(engine, &error), .events = POLLIN };
    if (poll(&readable, 1, 5) > 0)
        sen_engine_poll(engine);
}

void poll_engine_or_time_out(int64_t start_ms, const char *condition, const char *file, int line)
{
    if (sen_task_now_ms() - start_ms > WAIT_TIMEOUT_MS)
        print_error("The log:\n%s", log_text);
    check_wait_timeout(start_ms, condition, file, line);
    poll_engine();
}

void poll_engine_for_ms(int duration_ms)
{
    for (const int64_t end_ms = sen_task_now_ms() + duration_ms; sen_task_now_ms() < end_ms;)
        poll_engine();
}

/* The pointers in the result are dangling. */
static sen_rule_t find_rule(sen_engine_t *target, const char *resource)
{
    sen_rules_t *rules = sen_rules_get(target, nullptr, &error);
    sen_rule_t match = { .count = -1, .id = -1 };

    assert_non_null(rules);
    for (size_t i = sen_rules_count(rules); i-- > 0;) {
        const sen_rule_t *rule = &sen_rules_array(rules)[i];
        if (rule->resource && strcmp(rule->resource, resource) == 0)
            match = *rule;
    }
    sen_rules_free(rules);
    return match;
}

double get_threshold_in(sen_engine_t *target, const char *resource)
{
    return sen_number(find_rule(target, resource).count);
}

int64_t get_rule_id_in(sen_engine_t *target, const char *resource)
{
    return find_rule(target, resource).id;
}

size_t count_active_rules(sen_engine_t *target)
{
    sen_rules_t *rules = sen_rules_get(target, nullptr, &error);
    assert_non_null(rules);
    const size_t count = sen_rules_count(rules);
    sen_rules_free(rules);
    return count;
}

sen_source_status_t get_source_status(sen_source_t *source)
{
    sen_source_status_t status;
    sen_source_status(source, &status);
    return status;
}

bool is_source_ok(sen_source_t *source)
{
    return get_source_status(source).state == SEN_SOURCE_OK;
}

bool is_failing_with(sen_source_t *source, const char *substring)
{
    const sen_source_status_t status = get_source_status(source);
    return status.state != SEN_SOURCE_OK && strstr(status.last_error.message, substring);
}

pid_t fork_with_log(void)
{
    pthread_mutex_lock(&log_lock);
    const pid_t child = fork_process();
    pthread_mutex_unlock(&log_lock);
    return child;
}
