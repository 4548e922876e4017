/* How the test helpers report a failure, both in cmocka tests and in benchmarks. */
#ifndef TESTS_SUPPORT_FAILURE_H
#define TESTS_SUPPORT_FAILURE_H

#include <errno.h>
#include <string.h>

/*
 * Prints the message and fails the running cmocka test. On any thread but the main one, or in a
 * program without cmocka, it ends the process with status 1.
 */
#define fail_test(...) fail_test_at(__FILE__, __LINE__, __VA_ARGS__)
[[noreturn, gnu::format(printf, 3, 4)]] void fail_test_at(const char *file, int line,
                                                          const char *format, ...);

/* Calls fail_test, with the text of errno, unless `condition` holds. */
#define require_success(condition)                                                                 \
    ((condition) ? (void)0 : fail_test("%s: %s", #condition, strerror(errno)))

#endif
