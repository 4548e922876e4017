/* A replacement for malloc, which every library in the process then calls. */
#include "allocator.h"

#include "support/test.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* libmicrohttpd retries until it has memory, so even a persistent failure must end. */
#define MAX_PERSISTENT_FAILURES 5000

/* A sanitizer makes a few allocations to initialize each thread, and aborts if one fails. */
#define SANITIZER_ALLOCATIONS 4

/* These functions run before a sanitizer is initialized. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "undefined")))
#define REPLACEMENT UNINSTRUMENTED __attribute__((visibility("default")))

/* The underlying allocator is the sanitizer's if there is one, and otherwise libc's. */
#define DECLARE_NEXT(name, ...)                                                                    \
    void *__libc_##name(__VA_ARGS__);                                                              \
    void *__interceptor_##name(__VA_ARGS__) __attribute__((weak, visibility("default")))
#define NEXT(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

DECLARE_NEXT(malloc, size_t size);
DECLARE_NEXT(calloc, size_t count, size_t size);
DECLARE_NEXT(realloc, void *block, size_t size);
DECLARE_NEXT(memalign, size_t alignment, size_t size);

static thread_local enum { THREAD_DEFAULT, THREAD_INFALLIBLE, THREAD_FALLIBLE } thread_mode;
static atomic_bool is_default_fallible, is_failing, is_persistent;
static atomic_long failing_index, allocation_count;
static long stride;

UNINSTRUMENTED static bool should_fail(void)
{
    static thread_local long thread_allocation_count;

    if (__interceptor_malloc && thread_allocation_count++ < SANITIZER_ALLOCATIONS)
        return false;
    if (!is_failing || thread_mode == THREAD_INFALLIBLE ||
        (thread_mode == THREAD_DEFAULT && !is_default_fallible))
        return false;
    long index = ++allocation_count;
    if (index != failing_index && !(is_persistent && index > failing_index &&
                                    index < failing_index + MAX_PERSISTENT_FAILURES))
        return false;
    errno = ENOMEM;
    return true;
}

REPLACEMENT void *malloc(size_t size)
{
    return should_fail() ? nullptr : NEXT(malloc)(size);
}

REPLACEMENT void *calloc(size_t nmemb, size_t size)
{
    return should_fail() ? nullptr : NEXT(calloc)(nmemb, size);
}

REPLACEMENT void *realloc(void *ptr, size_t size)
{
    return should_fail() ? nullptr : NEXT(realloc)(ptr, size);
}

REPLACEMENT void *aligned_alloc(size_t alignment, size_t size)
{
    return should_fail() ? nullptr : NEXT(memalign)(alignment, size);
}

__attribute__((constructor)) static void make_main_thread_fallible(void)
{
    thread_mode = THREAD_FALLIBLE;
}

void set_thread_fallible(bool is_fallible)
{
    thread_mode = is_fallible ? THREAD_FALLIBLE : THREAD_INFALLIBLE;
}

void set_other_threads_fallible(bool is_fallible)
{
    is_default_fallible = is_fallible;
}

void begin_failure_sweep(long step)
{
    stride = getenv("EVERY_ALLOCATION") ? 1 : step;
    failing_index = allocation_count = 0;
    is_failing = is_persistent = false;
}

bool has_allocation_failed(void)
{
    return allocation_count >= failing_index;
}

bool advance_failure_sweep(void)
{
    if (!has_allocation_failed()) {
        assert_true(failing_index > 1);
        if (is_persistent)
            return false;
        is_persistent = true;
        failing_index = 0;
    }
    failing_index += failing_index ? stride : 1;
    allocation_count = 0;
    return true;
}

void start_failing(void)
{
    is_failing = true;
}

void stop_failing(void)
{
    is_failing = false;
}

void check_despite_failure(bool condition, const char *description, const char *file, int line)
{
    if (condition)
        return;
    stop_failing();
    print_error("Allocation %ld failed %s.\n", (long)failing_index,
                is_persistent ? "persistently" : "once");
    _assert_true(false, description, file, line);
}
