/*
 * A million distinct names, origins and values: memory stops growing, and every rule is enforced.
 */
#include "../engine/fixture.h"
#include "support/heap.h"
#include "support/sanitizer.h"

#include <time.h>

#define MB 1000000

enum varying_fields { NAMES = 1, ORIGINS = 2, VALUES = 4 };

struct workload {
    const char *rules; /* pass one call a second for each key */
    enum varying_fields varying_fields;
    int key_length;      /* the minimum length of each key */
    unsigned name_count; /* 0 for one name per key */
};

static const char known_rules[] = "flow: [{resource: known, count: 7}]\n"
                                  "authority: [{resource: /.*, regex: true, strategy: deny,"
                                  " limitApp: bot}]";

/* Calls twice with `key` at the same time. The second call must be blocked. */
static bool call_twice(struct fixture *f, const struct workload *workload, unsigned key)
{
    char name[SEN_NAME_MAX + 1];
    char text[SEN_NAME_MAX + 1];
    const unsigned name_index = workload->name_count ? key % workload->name_count : key;

    snprintf(name, sizeof name, "/%0*u", workload->key_length - 1,
             workload->varying_fields & NAMES ? name_index : 0);
    snprintf(text, sizeof text, "%0*u", workload->key_length, key);
    const char *origin = workload->varying_fields & ORIGINS ? text : nullptr;
    const char *value = workload->varying_fields & VALUES ? text : "";
    const sen_call_t *call = CALL(.origin = origin, .entrance = origin, VALUE(value));

    const bool passed = fixture_call_named(f, name, call) == SEN_PASS;
    assert_int_not_equal(fixture_call_named(f, name, call), SEN_PASS);
    return passed;
}

/*
 * Sends `key_count` keys over five seconds, so that the tables both overflow and evict. Returns the
 * peak heap size.
 */
static size_t send_keys(struct fixture *f, const struct workload *workload, unsigned first_key,
                        unsigned key_count)
{
    size_t peak_bytes = 0;
    unsigned pass_count = 0;

    for (unsigned i = 1; i <= key_count; i++) {
        pass_count += call_twice(f, workload, first_key + i);
        f->now_ns += 5000 * MS / key_count;
        const size_t current_bytes = i % (key_count / 4) == 0 ? get_heap_bytes() : 0;
        peak_bytes = current_bytes > peak_bytes ? current_bytes : peak_bytes;
    }
    assert_true(pass_count > 0);
    return peak_bytes;
}

static void test_memory_is_bounded_and_rules_are_enforced(void **state)
{
    /* Sanitizers are slow and replace the heap, so they run a scaled-down workload. */
    const unsigned scale = has_sanitizer() ? 50 : 1;
    const unsigned half_key_count = 500000 / scale;
    const sen_config_t small_config = { .max_resources = 1000,
                                        .max_routes = 2000,
                                        .max_values = 2000 };
    const size_t initial_bytes = get_heap_bytes();
    const clock_t start_time = clock();
    const struct workload *workload = *state;
    struct fixture *f = fixture_new(has_sanitizer() ? &small_config : nullptr);

    fixture_load(f, "%s", workload->rules);
    assert_int_equal(fixture_load_from(f, "known", known_rules, nullptr), 0);
    const size_t first_half_bytes = send_keys(f, workload, 0, half_key_count) - initial_bytes;
    const size_t second_half_bytes =
        send_keys(f, workload, half_key_count, half_key_count) - initial_bytes;
    print_message("%6.2f s %5zu MB, and %zu MB halfway\n",
                  (double)(clock() - start_time) / CLOCKS_PER_SEC, second_half_bytes / MB,
                  first_half_bytes / MB);

    assert_int_equal(fixture_count_passes(f, "known", nullptr, 20), 7);
    assert_int_equal(fixture_call_named(f, "/new", CALL(.origin = "bot")), SEN_BLOCK_AUTHORITY);
    fixture_free(f);
    assert_in_range(second_half_bytes, 0, first_half_bytes + first_half_bytes / 10);
    /* Each call path stores its whole origin and entrance. */
    const bool has_long_call_paths =
        workload->key_length == SEN_NAME_MAX && workload->varying_fields & ORIGINS;
    assert_in_range(second_half_bytes, 0, (has_long_call_paths ? 600 : 256) * MB);
}

#define EACH_NAME "flow: [{resource: /.*, regex: true, count: 1}]\n"
#define EACH_ORIGIN "flow: [{resource: /.*, regex: true, limitApp: other, count: 1}]\n"
#define EACH_BUCKET                                                                                \
    "flow: [{resource: /.*, regex: true, limitApp: other,"                                         \
    " tokenBucket: {maxTokens: 1, fillInterval: 1s}}]\n"
#define EACH_VALUE "param: [{resource: /.*, regex: true, paramIdx: 0, count: 1}]\n"

#define WORKLOAD(name, ...)                                                                        \
    (struct CMUnitTest)                                                                            \
    {                                                                                              \
        name, test_memory_is_bounded_and_rules_are_enforced, nullptr, nullptr, &(struct workload)  \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest quick_tests[] = {
        WORKLOAD("names", EACH_NAME, NAMES, 8, 0),
        WORKLOAD("values over 1,000 names", EACH_VALUE, NAMES | VALUES, 8, 1000),
    };
    const struct CMUnitTest slow_tests[] = {
        WORKLOAD("names, origins and values", EACH_NAME EACH_VALUE, NAMES | ORIGINS | VALUES, 8, 0),
        WORKLOAD("origins", EACH_ORIGIN, ORIGINS, 8, 0),
        WORKLOAD("values", EACH_VALUE, VALUES, 8, 0),
        WORKLOAD("values over as many names", EACH_VALUE, NAMES | VALUES, 8, 0),
        WORKLOAD("origins' buckets over 1,000 names", EACH_BUCKET, NAMES | ORIGINS, 8, 1000),
        WORKLOAD("the longest names", EACH_NAME, NAMES, SEN_NAME_MAX, 0),
        WORKLOAD("the longest of all three", EACH_BUCKET EACH_VALUE, NAMES | ORIGINS | VALUES,
                 SEN_NAME_MAX, 0),
    };
    const int failed = cmocka_run_group_tests(quick_tests, nullptr, nullptr);
    return getenv("EVERY_CASE") ? failed + cmocka_run_group_tests(slow_tests, nullptr, nullptr)
                                : failed;
}
