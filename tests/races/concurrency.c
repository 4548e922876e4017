/* Concurrency limits under concurrent calls, exits on other threads, and fork(). */
#include "thread_pool.h"

#include "support/sanitizer.h"

#include <sys/wait.h>
#include <unistd.h>

#define WEB_CALL CALL(.origin = "web", .inbound = true, VALUE("ann"))
#define MAX_LIMIT 64

/* The text before and after the limit. */
static const char *const rule_templates[][2] = {
    { "flow: [{resource: r, grade: concurrency, count: ", "}]" },
    { "flow: [{resource: r, grade: concurrency, limitApp: other, count: ", "}]" },
    { "param: [{resource: r, paramIdx: 0, grade: concurrency, count: ", "}]" },
    { "system: [{maxThread: ", "}]" },
};

/* Entries that any thread may exit. */
struct entry_table {
    char rules[128];
    unsigned limit;
    _Atomic unsigned in_flight_count;
    _Atomic unsigned violation_count;
    struct table_element {
        pthread_mutex_t lock;
        bool is_in_flight;
        sen_entry_t entry;
    } elements[2 * MAX_LIMIT];
};

static struct entry_table *set_up_table(struct thread_pool *pool, size_t template_index,
                                        unsigned limit)
{
    static struct entry_table table;
    table = (struct entry_table){ .limit = limit };
    for (size_t i = 0; i < LENGTH(table.elements); i++)
        pthread_mutex_init(&table.elements[i].lock, nullptr);
    snprintf(table.rules, sizeof table.rules, "%s%u%s", rule_templates[template_index][0], limit,
             rule_templates[template_index][1]);
    fixture_load(pool_recreate_fixture(pool, nullptr), "%s", table.rules);
    return &table;
}

static bool enter_element(struct fixture *f, struct entry_table *table,
                          struct table_element *element)
{
    element->is_in_flight = fixture_enter(f, "r", WEB_CALL, &element->entry) == SEN_PASS;
    if (element->is_in_flight && sen_fetch_add_relaxed(&table->in_flight_count, 1) >= table->limit)
        sen_fetch_add_relaxed(&table->violation_count, 1);
    return element->is_in_flight;
}

static void exit_element(struct entry_table *table, struct table_element *element)
{
    fetch_sub_relaxed(&table->in_flight_count, element->is_in_flight);
    sen_exit(&element->entry, SEN_SUCCESS);
    element->is_in_flight = false;
}

/* Each step enters or exits one of the first `*job_args` elements. Returns the number of passes. */
static uint64_t enter_and_exit_randomly(struct worker *worker)
{
    struct entry_table *table = worker->shared_state;
    const unsigned *element_count = worker->job_args;
    uint64_t pass_count = 0;
    for (int i = 0; i < 4000; i++) {
        struct table_element *element =
            &table->elements[generate_random(&worker->random_state, *element_count)];
        if (pthread_mutex_trylock(&element->lock) != 0)
            continue;
        if (element->is_in_flight)
            exit_element(table, element);
        else
            pass_count += enter_element(worker->f, table, element);
        pthread_mutex_unlock(&element->lock);
        if (generate_random(&worker->random_state, 1000) == 0)
            fixture_advance_time(worker->f, 500);
    }
    return pass_count;
}

/* Returns how many more calls can be in flight, by entering them and then exiting them. */
static unsigned count_available_units(struct fixture *f)
{
    sen_entry_t entries[MAX_LIMIT + 1];
    unsigned unit_count = 0;
    while (unit_count <= MAX_LIMIT &&
           fixture_enter(f, "r", WEB_CALL, &entries[unit_count]) == SEN_PASS)
        unit_count++;
    for (unsigned i = 0; i < unit_count; i++)
        sen_exit(&entries[i], SEN_SUCCESS);
    return unit_count;
}

static void check_limit(struct thread_pool *pool, unsigned limit, unsigned element_count)
{
    for (size_t template_index = 0; template_index < LENGTH(rule_templates); template_index++) {
        struct entry_table *table = set_up_table(pool, template_index, limit);
        uint64_t pass_count =
            pool_run_job(pool, enter_and_exit_randomly, &element_count, table, nullptr);
        pool_restart_threads(pool);
        pass_count +=
            pool_run_job(pool, enter_and_exit_randomly, &element_count, table, table->rules);
        const sen_stats_t stats = fixture_get_stats(pool->f, "r");

        assert_int_equal(table->violation_count, 0);
        assert_int_equal(stats.passes, pass_count);
        assert_int_equal(stats.in_flight, table->in_flight_count);
        assert_int_equal(stats.completions, pass_count - table->in_flight_count);
        if (element_count <= limit / 4)
            assert_int_equal(stats.blocks, 0);
        assert_int_equal(count_available_units(pool->f), limit - table->in_flight_count);
        for (unsigned i = 0; i < element_count; i++)
            exit_element(table, &table->elements[i]);
        assert_int_equal(count_available_units(pool->f), limit);
    }
}

static void test_limit_of_four_never_has_five_calls_in_flight(void **state)
{
    check_limit(*state, 4, 16);
}

static void test_no_unit_is_duplicated_or_lost_near_a_limit(void **state)
{
    check_limit(*state, MAX_LIMIT, 2 * MAX_LIMIT);
}

static void test_no_call_is_blocked_far_from_a_limit(void **state)
{
    check_limit(*state, MAX_LIMIT, MAX_LIMIT / 4);
}

/* Returns whether a forked child has the whole limit, before and after it exits `inherited`. */
static bool check_forked_child(struct fixture *f, const struct entry_table *table,
                               sen_entry_t *inherited)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        bool is_correct = count_available_units(f) == table->limit;
        sen_exit(inherited, SEN_SUCCESS);
        is_correct &= has_sanitizer() || fixture_load_from(f, nullptr, table->rules, nullptr) == 0;
        is_correct &=
            count_available_units(f) == table->limit && fixture_get_stats(f, "r").in_flight == 0;
        _exit(!is_correct);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static uint64_t enter_once(struct worker *worker)
{
    struct entry_table *table = worker->shared_state;
    return enter_element(worker->f, table, &table->elements[worker->index]);
}

static void test_child_forked_at_the_limit_has_no_calls_in_flight(void **state)
{
    struct thread_pool *pool = *state;
    for (size_t template_index = 0; template_index < LENGTH(rule_templates); template_index++) {
        struct entry_table *table = set_up_table(pool, template_index, 4);
        struct table_element *main_element = &table->elements[THREAD_COUNT];
        assert_int_equal(fixture_count_passes(pool->f, "r", WEB_CALL, 100), 100);
        assert_true(enter_element(pool->f, table, main_element));
        assert_int_equal(pool_run_job(pool, enter_once, nullptr, table, nullptr), 3);

        assert_true(check_forked_child(pool->f, table, &main_element->entry));
        assert_int_equal(count_available_units(pool->f), 0);
        for (size_t i = 0; i <= THREAD_COUNT; i++)
            exit_element(table, &table->elements[i]);
        assert_int_equal(count_available_units(pool->f), 4);
    }
}

static uint64_t call_or_reload(struct worker *worker)
{
    const atomic_bool *should_stop = worker->job_args;
    struct entry_table *table = worker->shared_state;
    struct table_element *element = &table->elements[worker->index];
    uint64_t failure_count = 0;
    for (unsigned i = 1; !sen_load_relaxed(should_stop); i++) {
        if (worker->index == 0)
            failure_count += fixture_load_from(worker->f, nullptr, table->rules, nullptr) != 0;
        enter_element(worker->f, table, element);
        if (worker->index == 0 || i % 256 == 0)
            usleep(20);
        exit_element(table, element);
    }
    return failure_count;
}

static void test_child_forked_during_calls_and_reloads_has_no_calls_in_flight(void **state)
{
    struct thread_pool *pool = *state;
    for (size_t i = 0; i < 2 * LENGTH(rule_templates); i++) {
        struct entry_table *table = set_up_table(pool, i / 2, i % 2 ? MAX_LIMIT : 4);
        assert_int_equal(fixture_count_passes(pool->f, "r", WEB_CALL, 100), 100);
        atomic_bool should_stop = false;
        int success_count = 0;
        pool_start_job(pool, call_or_reload, &should_stop, table);
        for (int fork_count = 0; fork_count < 5; fork_count++)
            success_count += check_forked_child(pool->f, table, &(sen_entry_t){ 0 });
        should_stop = true;

        assert_int_equal(pool_wait_for_job(pool), 0);
        assert_int_equal(success_count, 5);
        assert_int_equal(table->violation_count, 0);
        assert_int_equal(count_available_units(pool->f), table->limit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(test_limit_of_four_never_has_five_calls_in_flight),
        POOL_TEST(test_no_unit_is_duplicated_or_lost_near_a_limit),
        POOL_TEST(test_no_call_is_blocked_far_from_a_limit),
        POOL_TEST(test_child_forked_at_the_limit_has_no_calls_in_flight),
        POOL_TEST(test_child_forked_during_calls_and_reloads_has_no_calls_in_flight),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
