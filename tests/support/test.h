/* cmocka with the headers that it requires, and assertions that it lacks. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Fails if `text` is NULL. */
static inline void assert_contains(const char *text, const char *substring)
{
    if (!text || !strstr(text, substring))
        fail_msg("expected \"%s\" in:\n%s", substring, text ? text : "(null)");
}

static inline void assert_not_contains(const char *text, const char *substring)
{
    if (strstr(text, substring))
        fail_msg("unexpected \"%s\" in:\n%s", substring, text);
}

#endif
