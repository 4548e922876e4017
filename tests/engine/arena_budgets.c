/* The budgets that cap the heap memory of arenas. */
#include "base/arena.h"
#include "support/test.h"

#define KIB ((size_t)1024)

static void test_failed_allocation_charges_no_budget(void **)
{
    struct sen_arena_budget parent = { .max_bytes = 64 * KIB };
    struct sen_arena_budget child = { .max_bytes = 1024 * KIB, .parent = &parent };
    struct sen_arena arena = { .budget = &child };

    assert_non_null(sen_arena_alloc(&arena, 40 * KIB));
    assert_false(arena.out_of_memory);
    assert_null(sen_arena_alloc(&arena, 40 * KIB));
    assert_true(arena.out_of_memory);
    assert_int_equal(child.used_bytes, 40 * KIB);
    assert_int_equal(parent.used_bytes, 40 * KIB);

    sen_arena_free(&arena);
    assert_int_equal(child.used_bytes, 0);
    assert_int_equal(parent.used_bytes, 0);
}

static void test_last_eighth_is_reserved_for_small_allocations(void **)
{
    struct sen_arena_budget budget = { .max_bytes = 64 * KIB };
    struct sen_arena arena = { .budget = &budget };

    assert_null(sen_arena_alloc(&arena, 57 * KIB));
    assert_non_null(sen_arena_alloc(&arena, 56 * KIB));
    assert_non_null(sen_arena_alloc(&arena, 4 * KIB));
    assert_non_null(sen_arena_alloc(&arena, 4 * KIB));
    assert_null(sen_arena_alloc(&arena, 1));
    sen_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_failed_allocation_charges_no_budget),
        cmocka_unit_test(test_last_eighth_is_reserved_for_small_allocations),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
