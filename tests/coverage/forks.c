/*
 * Makes gcov count the code that a forked child runs, and only that. Each measured test links it.
 */
#include <pthread.h>

/* gcov and the linker choose these names. */
void reset_counts(void) __asm__("__gcov_reset");
void write_counts(void) __asm__("__gcov_dump");
[[noreturn]] void real_exit(int status) __asm__("__real__exit");
[[noreturn]] void wrapped_exit(int status) __asm__("__wrap__exit");

/*
 * In the child, the parent's other threads are stopped inside functions, and from their counts gcov
 * would infer branches that were never taken. This fork handler is registered first, so the
 * library's handlers run after the reset and are counted.
 */
__attribute__((constructor)) static void register_fork_handler(void)
{
    pthread_atfork(nullptr, nullptr, reset_counts);
}

[[noreturn]] void wrapped_exit(int status)
{
    write_counts();
    real_exit(status);
}
