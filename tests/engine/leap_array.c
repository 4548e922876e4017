/* Compares sen_leap_array_try_acquire, which shared memory uses, with sen_leap_array_apply. */
#include "fixture.h"

#include "limit/leap_array.h"

static void test_try_acquire_grants_only_what_apply_would(void **)
{
    const sen_token_limit_t limit = sen_make_window_limit(SEN_NS_PER_SECOND, 4, false, 20);
    sen_atomic_pair_t *leap_array = calloc(sen_limit_get_pair_count(&limit), sizeof *leap_array);
    sen_atomic_pair_t past_bucket_sum = { .bits = 0 };
    unsigned short seed[3] = { 1 };
    uint64_t fast_path_count = 0;
    for (uint64_t now_ns = 0; now_ns < 300 * SEN_NS_PER_SECOND; now_ns += 30 * MS) {
        const struct sen_acquire_request request = {
            .now_ns = now_ns,
            .permit_count = 1 + (uint64_t)nrand48(seed) % 9,
            .max_wait_ns = SEN_NEVER,
            .bucket_choice = nrand48(seed) % 2 ? SEN_CURRENT_BUCKET : SEN_CURRENT_OR_NEXT_BUCKET
        };
        sen_token_answer_t expected;
        sen_token_answer_t actual;
        const bool is_granted =
            sen_leap_array_apply(leap_array, &limit, &request, SEN_TOKEN_PEEK, &expected);
        if (!sen_leap_array_try_acquire(leap_array, &past_bucket_sum, &limit, &request, &actual)) {
            sen_leap_array_apply(leap_array, &limit, &request, SEN_TOKEN_TAKE, &expected);
            continue;
        }
        fast_path_count++;
        assert_true(is_granted);
        assert_int_equal(actual.wait_ns, expected.wait_ns);
        assert_int_equal(actual.remaining, expected.remaining);
        assert_int_equal(actual.reset_ns, expected.reset_ns);
    }
    assert_true(fast_path_count > 50);
    free(leap_array);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_try_acquire_grants_only_what_apply_would),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
