/* Fails each allocation in the life cycle of each type of source, one at a time. */
#include "allocator.h"
#include "stores.h"

#include <limits.h>

#define NEW_RESOURCE "a-resource-whose-name-makes-buffers-grow"

static sen_source_t *watch_store(const struct store_type *store, sen_engine_t *target)
{
    return store->watch(target, OPTIONS(.writable = true, .no_thread = true));
}

/* SQLite makes thousands of allocations, and the fake Nacos server is slow. */
static long get_failure_step(const struct store_type *store)
{
    return store == &sqlite_store ? 29 : store == &nacos_store ? 13 : 1;
}

static long get_reload_failure_step(const struct store_type *store)
{
    return store == &sqlite_store ? 1999 : store == &nacos_store ? 251 : 79;
}

static void recreate_engine(void)
{
    sen_engine_free(engine);
    engine = create_logging_engine("shop");
}

/* Leaves the store with one rule, and the engine watching it. */
static sen_source_t *reset_store(const struct store_type *store)
{
    recreate_engine();
    sen_source_t *source = watch_store(store, engine);
    assert_created(source);
    if (count_active_rules(engine) != 1 || get_threshold("orders") != 1)
        assert_ok(sen_rules_replace(engine, SEN_KIND_FLOW, RULE("orders", 1), 1, nullptr, &error));
    return source;
}

/* A store's client library may report a failed allocation as an I/O error. */
static bool is_resource_error(void)
{
    return error.code == SEN_ERROR_MEMORY || error.code == SEN_ERROR_IO;
}

static void test_start_loads_all_or_nothing(void **state)
{
    reset_store(*state);
    FOR_SOME_FAILURES (get_failure_step(*state)) {
        recreate_engine();
        start_failing();
        sen_source_t *source = watch_store(*state, engine);
        stop_failing();
        assert_despite_failure(source || is_resource_error());
        assert_despite_failure(source ? get_threshold("orders") == 1
                                      : count_active_rules(engine) == 0);
    }
}

/* Only a remote store may hold an edit that failed, because its response may have been lost. */
static void test_edit_is_stored_and_applied_or_neither(void **state)
{
    const struct store_type *store = *state;

    FOR_SOME_FAILURES (get_failure_step(*state)) {
        reset_store(store);
        start_failing();
        bool was_added = sen_rule_add(engine, RULE(NEW_RESOURCE, 7), nullptr, nullptr, &error) == 0;
        stop_failing();
        assert_despite_failure(was_added || is_resource_error());
        assert_despite_failure(get_threshold("orders") == 1);
        if (was_added)
            poll_engine_until(get_threshold(NEW_RESOURCE) == 7);

        recreate_engine();
        assert_despite_failure(watch_store(store, engine));
        bool is_stored = get_threshold(NEW_RESOURCE) == 7;
        assert_despite_failure(is_stored == was_added || (is_stored && store->command));
        assert_despite_failure(get_threshold("orders") == 1 &&
                               count_active_rules(engine) == 1U + is_stored);
    }
}

/* The engine's thread reloads. Each iteration waits for its next poll or the end of a backoff. */
static void reload_while_failing(const struct store_type *store, long step, int max_iterations)
{
    sen_engine_t *reader = create_logging_engine("shop");
    double count = 1;

    reset_store(store);
    assert_created(store->watch(reader, nullptr));
    set_thread_fallible(false);
    set_other_threads_fallible(true);
    FOR_SOME_FAILURES (step) {
        if (count++ > max_iterations)
            break;
        start_failing();
        assert_ok(
            sen_rules_replace(engine, SEN_KIND_FLOW, RULE("orders", count), 1, nullptr, &error));
        poll_engine_until(has_allocation_failed() || get_threshold_in(reader, "orders") == count);
        poll_engine_for_ms(10);
        stop_failing();
        assert_despite_failure(get_threshold_in(reader, "orders") >= count - 1);
        poll_engine_until(get_threshold_in(reader, "orders") == count);
    }
    set_other_threads_fallible(false);
    set_thread_fallible(true);
    sen_engine_free(reader);
}

static void test_failed_reload_keeps_the_old_rules_and_is_retried(void **state)
{
    reload_while_failing(*state, get_reload_failure_step(*state), INT_MAX);
}

/* The first allocations cache the text, which `watch` delivers only once. */
static void test_document_that_could_not_be_cached_is_read_again(void **state)
{
    reload_while_failing(*state, 1, 4);
}

#define TESTS(store)                                                                               \
    STORE_TEST(test_start_loads_all_or_nothing, store),                                            \
        STORE_TEST(test_edit_is_stored_and_applied_or_neither, store),                             \
        STORE_TEST(test_failed_reload_keeps_the_old_rules_and_is_retried, store)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TESTS(file_store),
        TESTS(sqlite_store),
        TESTS(redis_store),
        TESTS(nacos_store),
        STORE_TEST(test_document_that_could_not_be_cached_is_read_again, file_store),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
