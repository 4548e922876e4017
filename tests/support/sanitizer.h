/* Detecting sanitizers, from the SANITIZE variable that make passes to each test. */
#ifndef TESTS_SUPPORT_SANITIZER_H
#define TESTS_SUPPORT_SANITIZER_H

#include <stdlib.h>
#include <string.h>

/*
 * A sanitized test must not fork while another thread may be allocating: the child can inherit the
 * sanitizer's allocator in a locked state, and then hangs in malloc.
 */
static inline bool has_sanitizer(void)
{
    const char *sanitizers = getenv("SANITIZE");
    return sanitizers && *sanitizers;
}

static inline bool has_thread_sanitizer(void)
{
    const char *sanitizers = getenv("SANITIZE");
    return sanitizers && strstr(sanitizers, "thread");
}

#endif
