/*
 * Makes allocations fail, including those inside libc and other libraries. The AddressSanitizer
 * build detects the resulting leaks.
 */
#ifndef TESTS_FAULTS_ALLOCATOR_H
#define TESTS_FAULTS_ALLOCATOR_H

/*
 * Runs its body with the first allocation failing, then the second, and so on until no allocation
 * fails. Then repeats the sweep with persistent failures, where the later allocations fail too.
 */
#define FOR_EACH_FAILURE for (begin_failure_sweep(1); advance_failure_sweep();)

/* As FOR_EACH_FAILURE, but tries only every `step`th allocation unless EVERY_ALLOCATION is set. */
#define FOR_SOME_FAILURES(step) for (begin_failure_sweep(step); advance_failure_sweep();)

void begin_failure_sweep(long step);
bool advance_failure_sweep(void);

/*
 * In the body, only a fallible thread's allocations between these calls are counted and can fail.
 */
void start_failing(void);
void stop_failing(void);

/* Sets whether the calling thread's allocations can fail. Initially only the main thread's can. */
void set_thread_fallible(bool is_fallible);

/* Sets the default for threads that have not called set_thread_fallible, such as the library's. */
void set_other_threads_fallible(bool is_fallible);

/* Returns whether an allocation has failed in this run of the body. */
bool has_allocation_failed(void);

/* Asserts `condition`, and on failure prints the index of the allocation that failed. */
#define assert_despite_failure(condition)                                                          \
    check_despite_failure(condition, #condition, __FILE__, __LINE__)
void check_despite_failure(bool condition, const char *description, const char *file, int line);

#endif
