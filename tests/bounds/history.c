/* A million distinct names and origins, which stay in the admin's history after their eviction. */
#include "../admin/service.h"
#include "support/heap.h"

#include <stdio.h>

#define MB 1000000
#define NAMES_PER_SECOND 10000
#define SECONDS 100

static void assert_memory_is_bounded(int name_length, size_t max_mb)
{
    char name[SEN_NAME_MAX + 1];
    const size_t initial_bytes = get_heap_bytes();
    size_t peak_bytes = 0;

    start_service("flow: [{resource: known, count: 7}]");
    for (int second = 0; second < SECONDS; second++) {
        for (int i = 0; i < NAMES_PER_SECOND; i++) {
            snprintf(name, sizeof name, "%0*d", name_length, second * NAMES_PER_SECOND + i);
            make_calls(name, 1, &(sen_call_t){ .origin = name + name_length - 8 });
        }
        assert_int_equal(make_calls("known", 20, nullptr), 7);
        service.now_ns += 1000000000;
        end_second();
        peak_bytes = get_heap_bytes() - initial_bytes > peak_bytes
                         ? get_heap_bytes() - initial_bytes
                         : peak_bytes;
    }
    print_message("%5zu MB\n", peak_bytes / MB);
    assert_in_range(peak_bytes, 0, max_mb * MB);
}

static void test_short_names_leave_memory_bounded(void **)
{
    assert_memory_is_bounded(8, 256);
}

/* Each scope of the history has its own copy of each name that the engine has not evicted. */
static void test_the_longest_names_leave_memory_bounded(void **)
{
    assert_memory_is_bounded(SEN_NAME_MAX, 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_short_names_leave_memory_bounded),
        SERVICE_TEST(test_the_longest_names_leave_memory_bounded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
