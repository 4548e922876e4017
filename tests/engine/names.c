/* Untrusted names, origins and entrances: their lengths, and the patterns that they match. */
#include "fixture.h"

/* Returns SEN_NAME_MAX characters followed by `last_character`, in a static buffer. */
static const char *make_long_name(char last_character)
{
    static char name[SEN_NAME_MAX + 2];
    memset(name, 'n', SEN_NAME_MAX);
    name[SEN_NAME_MAX] = last_character;
    return name;
}

static void test_a_name_has_one_resource_however_it_is_given(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 2}]");
    sen_entry_t entry;
    assert_int_equal(sen_entry_named(f->engine, "dbx", 2, nullptr, &entry), SEN_PASS);
    sen_exit(&entry, SEN_SUCCESS);
    sen_resource_t *db = sen_resource_sized(f->engine, "dbx", 2);
    assert_ptr_equal(db, sen_resource(f->engine, "db"));
    assert_string_equal(sen_resource_name(db), "db");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 1);
}

static void test_only_names_of_a_valid_length_can_be_declared(void **state)
{
    struct fixture *f = *state;
    assert_null(sen_resource(f->engine, ""));
    assert_null(sen_resource(f->engine, make_long_name('a')));
    assert_non_null(sen_resource(f->engine, make_long_name('\0')));
}

static void test_an_overlong_or_empty_name_still_matches_patterns(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: '(n+a)?', regex: true, count: 3}]");
    assert_int_equal(fixture_count_named_passes(f, make_long_name('a'), 9), 3);
    assert_int_equal(fixture_count_named_passes(f, make_long_name('b'), 9), 9);
    fixture_advance_time(f, 1000);
    assert_int_equal(fixture_count_named_passes(f, "", 9), 3);
}

static void test_an_overlong_origin_does_not_match_its_prefix(void **state)
{
    struct fixture *f = *state;
    fixture_load(f,
                 "authority: [{resource: vault, limitApp: %s}]\n"
                 "flow: [{resource: db, count: 3, limitApp: other}]",
                 make_long_name('\0'));
    assert_int_equal(fixture_call(f, "vault", CALL(.origin = make_long_name('\0'))), SEN_PASS);
    assert_int_equal(fixture_call(f, "vault", CALL(.origin = make_long_name('a'))),
                     SEN_BLOCK_AUTHORITY);
    assert_int_equal(
        fixture_count_passes(
            f, "db", CALL(.origin = make_long_name('a'), .entrance = make_long_name('a')), 99),
        3);
}

static void test_each_name_that_a_pattern_matches_has_its_own_state(void **state)
{
    struct fixture *f = *state;
    fixture_call_named(f, "/users/0", nullptr);
    fixture_advance_time(f, 1000);
    fixture_load(f, "flow: [{resource: '/users/\\d+', regex: true, count: 3},\n"
                    "       {resource: /users/7, count: 5}]\n"
                    "degrade: [{resource: /users/.*, regex: true, grade: errorCount, count: 0,\n"
                    "           timeWindow: 5, minRequestAmount: 1}]");
    fixture_call_with_failure(f, "/users/9", nullptr);
    for (int i = 0; i < 100; i++)
        assert_int_equal(fixture_count_named_passes(f, fixture_format_name("/users/", i), 9),
                         i == 7   ? 5
                         : i == 9 ? 0
                                  : 3);
    assert_int_equal(fixture_count_named_passes(f, "/users/1/cart", 9), 9);
    assert_int_equal(fixture_count_named_passes(f, "/v2/users/1", 9), 9);
}

static void test_a_pattern_in_go_format_matches_any_substring(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: users, regex: true, threshold: 3}]");
    assert_int_equal(fixture_count_named_passes(f, "/v2/users/1", 9), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_name_has_one_resource_however_it_is_given),
        FIXTURE_TEST(test_only_names_of_a_valid_length_can_be_declared),
        FIXTURE_TEST(test_an_overlong_or_empty_name_still_matches_patterns),
        FIXTURE_TEST(test_an_overlong_origin_does_not_match_its_prefix),
        FIXTURE_TEST(test_each_name_that_a_pattern_matches_has_its_own_state),
        FIXTURE_TEST(test_a_pattern_in_go_format_matches_any_substring),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
