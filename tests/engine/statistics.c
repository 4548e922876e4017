/* Statistics by resource, origin, entrance and parent, and of the whole engine. */
#include "fixture.h"

#include <inttypes.h>

struct table {
    char rows[16][96];
    size_t count;
};

static void add_row(void *user, const sen_stats_row_t *row)
{
    struct table *table = user;
    assert_true(table->count < LENGTH(table->rows));
    (void)snprintf(table->rows[table->count++], sizeof table->rows[0],
                   "%s|%s|%s|%s %" PRIu64 "+%" PRIu64, row->resource, row->origin, row->entrance,
                   row->parent, row->stats.passes, row->stats.blocks);
}

static int compare_rows(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* `rows` is sorted and NULL-terminated. Each is "resource|origin|entrance|parent passes+blocks". */
static void assert_rows(struct fixture *f, sen_scope_t scope, const char *resource,
                        const char *const *rows)
{
    struct table table = { .count = 0 };
    assert_int_equal(sen_stats_each(f->engine, scope, resource, add_row, &table), 0);
    qsort(table.rows, table.count, sizeof table.rows[0], compare_rows);
    size_t count = 0;
    for (; rows[count]; count++)
        assert_string_equal(table.rows[count], rows[count]);
    assert_int_equal(table.count, count);
}

#define ROWS(...) ((const char *const[]){ __VA_ARGS__, nullptr })

static void test_a_call_adds_its_count_to_the_totals_and_one_to_in_flight(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 1000}]");
    for (uint64_t round = 1; round <= 100; round++) {
        sen_entry_t successful;
        sen_entry_t failed;
        fixture_enter(f, "db", CALL(.count = 3), &successful);
        fixture_enter(f, "db", CALL(.count = 2), &failed);
        fixture_call(f, "db", CALL(.count = 1001));
        assert_int_equal(fixture_get_stats(f, "db").in_flight, 2);
        fixture_advance_time(f, 4);
        sen_exit(&successful, SEN_SUCCESS);
        fixture_advance_time(f, 3);
        sen_exit(&failed, SEN_FAILURE);

        const sen_stats_t expected = { .passes = 5 * round,
                                       .blocks = 1001 * round,
                                       .blocks_by[SEN_BLOCK_FLOW] = 1001 * round,
                                       .completions = 5 * round,
                                       .errors = 2 * round,
                                       .response_us = 11000 * round };
        const sen_stats_t stats = fixture_get_stats(f, "db");
        assert_memory_equal(&stats, &expected, sizeof stats);
    }
}

static void test_blocks_are_counted_by_verdict(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 0, limitApp: web}]\n"
                    "degrade: [{resource: db, count: 1, timeWindow: 1}]\n"
                    "param: [{resource: db, paramIdx: 0, count: 0}]\n"
                    "system: [{qps: 0}]\n"
                    "authority: [{resource: db, strategy: deny, limitApp: bot}]");
    assert_int_equal(sen_breaker_force(f->engine, "db", 0, SEN_BREAKER_OPEN, nullptr), 0);
    fixture_count_passes(f, "db", CALL(.origin = "web"), 100);
    fixture_count_passes(f, "db", nullptr, 200);
    fixture_count_passes(f, "db", CALL(.inbound = true), 300);
    fixture_count_passes(f, "db", CALL(.origin = "bot"), 400);
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 500);

    const sen_stats_t stats = fixture_get_stats(f, "db");
    assert_int_equal(stats.blocks, 1500);
    for (unsigned verdict = SEN_PASS; verdict <= SEN_BLOCK_PARAM; verdict++)
        assert_int_equal(stats.blocks_by[verdict], 100 * verdict);
}

static void test_each_scope_groups_the_same_calls_by_its_key(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 150, limitApp: web}]");
    fixture_count_passes(f, "db", CALL(.origin = "web", .entrance = "http"), 100);
    fixture_count_passes(f, "db", CALL(.origin = "web", .entrance = "rpc", .inbound = true), 200);
    fixture_count_passes(f, "db",
                         CALL(.origin = "application", .origin_length = 3, .entrance = "http/2",
                              .entrance_length = 4),
                         7);
    fixture_count_passes(f, "db", CALL(.origin = ""), 3);
    fixture_call(f, "cache", CALL(.origin = "web"));

    assert_rows(f, SEN_BY_RESOURCE, nullptr, ROWS("cache||| 1+0", "db||| 160+150"));
    assert_rows(f, SEN_BY_ORIGIN, "db", ROWS("db|app|| 7+0", "db|web|| 150+150", "db||| 3+0"));
    assert_rows(f, SEN_BY_ENTRANCE, "db", ROWS("db||http| 107+0", "db||rpc| 50+150", "db||| 3+0"));
    assert_rows(f, SEN_BY_RESOURCE, "unknown", ROWS(nullptr));
}

static void test_parents_build_the_call_tree(void **state)
{
    struct fixture *f = *state;
    sen_entry_t page;
    sen_entry_t cart;
    fixture_enter(f, "page", CALL(.entrance = "http"), &page);
    fixture_enter(f, "cart", CALL(.parent = &page), &cart);
    fixture_count_passes(f, "db", CALL(.parent = &page), 100);
    fixture_count_passes(f, "db", CALL(.parent = &cart), 200);
    fixture_call(f, "db", nullptr);
    sen_exit(&page, SEN_SUCCESS);
    sen_exit(&cart, SEN_SUCCESS);
    assert_rows(f, SEN_BY_PARENT, nullptr,
                ROWS("cart||http|page 1+0", "db||http|cart 200+0", "db||http|page 100+0",
                     "db||| 1+0", "page||http| 1+0"));
}

static void test_a_child_inherits_the_names_that_it_omits(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "authority: [{resource: db, limitApp: web}]\n"
                    "flow: [{resource: db, count: 1, strategy: chain, refResource: http}]");
    char origin[] = "web";
    sen_entry_t page;
    fixture_enter(f, "page", CALL(.origin = origin, .entrance = "http"), &page);
    memset(origin, 'x', 3);

    assert_int_equal(fixture_call(f, "db", CALL(.parent = &page)), SEN_PASS);
    assert_int_equal(fixture_call(f, "db", CALL(.parent = &page)), SEN_BLOCK_FLOW);
    assert_int_equal(fixture_call(f, "db", CALL(.parent = &page, .entrance = "rpc")), SEN_PASS);
    assert_int_equal(fixture_call(f, "db", CALL(.parent = &page, .origin = "app")),
                     SEN_BLOCK_AUTHORITY);
    sen_exit(&page, SEN_SUCCESS);
}

static void test_nothing_is_inherited_from_a_parent_that_is_not_in_flight(void **state)
{
    struct fixture *f = *state;
    sen_entry_t page = { 0 };
    fixture_call(f, "db", CALL(.parent = &page));
    fixture_enter(f, "page", CALL(.entrance = "http"), &page);
    sen_exit(&page, SEN_SUCCESS);
    fixture_call(f, "db", CALL(.parent = &page));
    assert_rows(f, SEN_BY_PARENT, "db", ROWS("db||| 2+0"));
}

static void test_an_entry_may_be_its_own_parents_storage(void **state)
{
    struct fixture *f = *state;
    sen_entry_t entry;
    fixture_enter(f, "page", CALL(.origin = "web"), &entry);
    sen_entry_t page = entry;
    fixture_enter(f, "db", CALL(.parent = &entry), &entry);
    sen_exit(&page, SEN_SUCCESS);
    sen_exit(&entry, SEN_SUCCESS);
    assert_rows(f, SEN_BY_ORIGIN, "db", ROWS("db|web|| 1+0"));
}

static void check_flags(void *user, const sen_stats_row_t *row)
{
    *(int *)user += 1;
    assert_int_equal(row->declared, row->resource[0] == 'D');
    assert_int_equal(row->ruled, row->resource[1] == 'R');
    assert_int_equal(row->resource_length, row->resource[2] == '!' ? 5 : 2);
}

static void test_rows_flag_declared_resources_and_those_with_rules(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: DR, count: 1}, {resource: -R, regex: true, count: 1}]\n"
                    "system: [{qps: 5}]");
    sen_resource(f->engine, "DR");
    sen_resource(f->engine, "D-");
    fixture_call_named(f, "-R", nullptr);
    sen_entry_t entry;
    sen_entry_named(f->engine, "--!\0x", 5, nullptr, &entry);
    sen_exit(&entry, SEN_SUCCESS);

    int row_count = 0;
    assert_int_equal(sen_stats_each(f->engine, SEN_BY_RESOURCE, nullptr, check_flags, &row_count),
                     0);
    assert_int_equal(row_count, 4);
    sen_stats_t stats = { .passes = 1 };
    assert_false(sen_stats_get(f->engine, "--!", &stats));
    assert_int_equal(stats.passes, 0);
}

static void test_the_engine_sums_inbound_calls_and_counts_loads(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 60}, {resource: db, count: 70}]");
    assert_int_equal(fixture_load_from(f, nullptr, "flow: [{resource: db}]", nullptr), -1);
    fixture_count_passes(f, "db", CALL(.inbound = true), 100);
    fixture_count_passes(f, "cache", nullptr, 100);
    sen_entry_t entry;
    fixture_enter(f, "cache", CALL(.inbound = true), &entry);

    const sen_engine_stats_t totals = fixture_get_engine_stats(f);
    assert_int_equal(totals.inbound.passes, 61);
    assert_int_equal(totals.inbound.blocks, 40);
    assert_int_equal(totals.inbound.completions, 60);
    assert_int_equal(totals.inbound.in_flight, 1);
    assert_int_equal(totals.resources, 2);
    assert_int_equal(totals.rules, 2);
    assert_int_equal(totals.loads, 1);
    assert_int_equal(totals.failed_loads, 1);
    sen_exit(&entry, SEN_SUCCESS);
}

static void print_counter(void *user, const char *name, uint64_t value)
{
    (void)fprintf(user, "%s=%" PRIu64 ";", name, value);
}

static void test_a_token_bucket_counts_its_blocks_under_envoys_name(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {resource: edge, tokenBucket: {maxTokens: 3, fillInterval: 3s}}\n"
                    "- {resource: edge, count: 0, limitApp: bot}\n"
                    "- {resource: db, count: 0}");
    fixture_count_passes(f, "edge", nullptr, 100);
    fixture_count_passes(f, "edge", CALL(.origin = "bot"), 10);
    fixture_call(f, "db", nullptr);

    char text[128];
    FILE *stream = fmemopen(text, sizeof text, "w");
    assert_int_equal(sen_counter_each(f->engine, print_counter, stream), 0);
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(text, "listener_local_ratelimit.edge.rate_limited=97;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_call_adds_its_count_to_the_totals_and_one_to_in_flight),
        FIXTURE_TEST(test_blocks_are_counted_by_verdict),
        FIXTURE_TEST(test_each_scope_groups_the_same_calls_by_its_key),
        FIXTURE_TEST(test_parents_build_the_call_tree),
        FIXTURE_TEST(test_a_child_inherits_the_names_that_it_omits),
        FIXTURE_TEST(test_nothing_is_inherited_from_a_parent_that_is_not_in_flight),
        FIXTURE_TEST(test_an_entry_may_be_its_own_parents_storage),
        FIXTURE_TEST(test_rows_flag_declared_resources_and_those_with_rules),
        FIXTURE_TEST(test_the_engine_sums_inbound_calls_and_counts_loads),
        FIXTURE_TEST(test_a_token_bucket_counts_its_blocks_under_envoys_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
