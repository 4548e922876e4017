/* Running one function on several threads. */
#ifndef TESTS_SUPPORT_THREAD_GROUP_H
#define TESTS_SUPPORT_THREAD_GROUP_H

#include <stddef.h>
#include <stdint.h>

/*
 * Returns a count, such as of passed calls. It must not use cmocka's assertions, which work only on
 * the main thread. `thread_index` counts from 0.
 */
typedef uint64_t thread_function_t(void *argument, size_t thread_index);

struct thread_group;

/* Starts `thread_count` threads, each with a 1 MiB stack, or fails the test. */
struct thread_group *start_thread_group(size_t thread_count, thread_function_t *function,
                                        void *argument);

/* Joins the threads, frees `group`, and returns the sum of their results. */
uint64_t join_thread_group(struct thread_group *group);

static inline uint64_t run_thread_group(size_t thread_count, thread_function_t *function,
                                        void *argument)
{
    return join_thread_group(start_thread_group(thread_count, function, argument));
}

#endif
