/* An engine on a simulated clock. */
#include "fixture.h"

static uint64_t read_clock(void *user)
{
    struct fixture *f = user;
    /* Relaxed, so that ThreadSanitizer sees no ordering that a real clock would not provide. */
    return atomic_load_explicit(&f->now_ns, memory_order_relaxed);
}

struct fixture *fixture_new(const sen_config_t *config)
{
    struct fixture *f = malloc(sizeof *f);
    assert_non_null(f);
    atomic_init(&f->now_ns, FIXTURE_START_NS);

    sen_config_t engine_config = config ? *config : (sen_config_t){ 0 };
    if (!engine_config.clock_ns) {
        engine_config.clock_ns = read_clock;
        engine_config.clock_user = f;
    }
    f->engine = sen_engine_new(&engine_config, nullptr);
    assert_non_null(f->engine);
    return f;
}

void fixture_free(struct fixture *f)
{
    sen_engine_free(f->engine);
    free(f);
}

int fixture_setup(void **state)
{
    *state = fixture_new(nullptr);
    return 0;
}

int fixture_teardown(void **state)
{
    fixture_free(*state);
    return 0;
}

struct fixture *fixture_recreate(void **state, const sen_config_t *config)
{
    struct fixture *f = fixture_new(config);
    fixture_free(*state);
    *state = f;
    return f;
}

void fixture_set_time(struct fixture *f, uint64_t ms)
{
    atomic_store_explicit(&f->now_ns, FIXTURE_START_NS + ms * MS, memory_order_relaxed);
}

void fixture_advance_time(struct fixture *f, uint64_t ms)
{
    atomic_fetch_add_explicit(&f->now_ns, ms * MS, memory_order_relaxed);
}

int fixture_load_from(struct fixture *f, const char *source, const char *yaml, sen_error_t *error)
{
    return sen_rules_load_text_with(f->engine, yaml, strlen(yaml), SEN_YAML,
                                    &(sen_load_options_t){ .source = source }, error);
}

void fixture_load(struct fixture *f, const char *format, ...)
{
    char *yaml;
    va_list arguments;
    va_start(arguments);
    int length = vasprintf(&yaml, format, arguments);
    va_end(arguments);
    assert_true(length >= 0);

    sen_error_t error;
    int result = fixture_load_from(f, nullptr, yaml, &error);
    free(yaml);
    if (result != 0)
        fail_msg("%s", error.message);
}

static sen_call_t add_no_sleep(const sen_call_t *call)
{
    sen_call_t no_sleep_call = call ? *call : (sen_call_t){ 0 };
    no_sleep_call.no_sleep = true;
    return no_sleep_call;
}

sen_verdict_t fixture_enter(struct fixture *f, const char *resource, const sen_call_t *call,
                            sen_entry_t *entry)
{
    const sen_call_t no_sleep_call = add_no_sleep(call);
    return sen_entry(sen_resource(f->engine, resource), &no_sleep_call, entry);
}

static sen_verdict_t call_with_outcome(struct fixture *f, const char *resource,
                                       const sen_call_t *call, sen_outcome_t outcome)
{
    sen_entry_t entry;
    sen_verdict_t verdict = fixture_enter(f, resource, call, &entry);
    sen_exit(&entry, outcome);
    return verdict;
}

sen_verdict_t fixture_call(struct fixture *f, const char *resource, const sen_call_t *call)
{
    return call_with_outcome(f, resource, call, SEN_SUCCESS);
}

sen_verdict_t fixture_call_with_failure(struct fixture *f, const char *resource,
                                        const sen_call_t *call)
{
    return call_with_outcome(f, resource, call, SEN_FAILURE);
}

sen_verdict_t fixture_call_named(struct fixture *f, const char *name, const sen_call_t *call)
{
    const sen_call_t no_sleep_call = add_no_sleep(call);
    sen_entry_t entry;
    sen_verdict_t verdict = sen_entry_named(f->engine, name, strlen(name), &no_sleep_call, &entry);
    sen_exit(&entry, SEN_SUCCESS);
    return verdict;
}

uint64_t fixture_count_passes(struct fixture *f, const char *resource, const sen_call_t *call,
                              uint64_t attempt_count)
{
    uint64_t pass_count = 0;
    for (uint64_t i = 0; i < attempt_count; i++)
        pass_count += fixture_call(f, resource, call) == SEN_PASS;
    return pass_count;
}

uint64_t fixture_count_named_passes(struct fixture *f, const char *name, uint64_t attempt_count)
{
    uint64_t pass_count = 0;
    for (uint64_t i = 0; i < attempt_count; i++)
        pass_count += fixture_call_named(f, name, nullptr) == SEN_PASS;
    return pass_count;
}

uint64_t fixture_count_concurrent_passes(struct fixture *f, const char *resource,
                                         const sen_call_t *call, uint64_t attempt_count)
{
    sen_entry_t entry;
    if (attempt_count == 0 || fixture_enter(f, resource, call, &entry) != SEN_PASS)
        return 0;
    const uint64_t in_flight_count =
        1 + fixture_count_concurrent_passes(f, resource, call, attempt_count - 1);
    sen_exit(&entry, SEN_SUCCESS);
    return in_flight_count;
}

const char *fixture_format_name(const char *prefix, int number)
{
    static thread_local char name[64];
    (void)snprintf(name, sizeof name, "%s%d", prefix, number);
    return name;
}

sen_breaker_state_t fixture_get_breaker_state(struct fixture *f, const char *resource, size_t index)
{
    sen_breaker_state_t state;
    assert_int_equal(sen_breaker_get(f->engine, resource, index, &state, nullptr), 0);
    return state;
}

sen_stats_t fixture_get_stats(struct fixture *f, const char *resource)
{
    sen_stats_t stats;
    sen_stats_get(f->engine, resource, &stats);
    return stats;
}

sen_engine_stats_t fixture_get_engine_stats(struct fixture *f)
{
    sen_engine_stats_t totals;
    sen_engine_stats(f->engine, &totals);
    return totals;
}
